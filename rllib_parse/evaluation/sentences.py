"""Parses a user's own sentences, with a trained agent or with the oracle."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rllib_parse.corpora.sheets import read_sheet
from rllib_parse.corpora.tokens import straightened
from rllib_parse.envs.packed import PackedChartEnv
from rllib_parse.envs.rendering import episode_steps
from rllib_parse.envs.task import Sentence, Task, as_words
from rllib_parse.errors import InputError
from rllib_parse.evaluation.baselines import oracle
from rllib_parse.evaluation.play import PlayerMaker, play_out
from rllib_parse.evaluation.stimuli import sentences_of
from rllib_parse.files import StrPath
from rllib_parse.parsing.grammar import Grammar


def parse(
    sentences: str | Iterable[Sentence] = (),
    *,
    run: StrPath | None = None,
    grammar: Grammar | StrPath | None = None,
    file: StrPath | None = None,
    columns: Sequence[str] = (),
    **options: Any,
) -> list[dict[str, Any]]:
    """Each sentence's `words`, `tree`, `steps`, `parses` and `actions`; or with no tree, the `reason`.

    A row of a `file` that is a table also has its `fields`. The keywords are the fields of `EpisodeOptions`.
    """
    if (run is None) == (grammar is None):
        raise InputError("give either a run (--run) or a grammar (--grammar)")
    given = [sentences] if isinstance(sentences, str) else sentences
    items: list[tuple[Sentence, dict[str, Any]]] = [(sentence, {}) for sentence in given]
    if file:
        rows, _, chosen = read_sheet(file, columns)
        items += [(row[name], {"fields": row} if len(row) > 1 else {}) for row in rows for name in chosen]
    if not items:
        raise InputError("give at least one sentence, or a --file of them")
    if grammar is not None:
        task = Task(grammar if isinstance(grammar, Grammar) else Grammar.from_file(grammar))
        env, player = PackedChartEnv(task, **options), oracle
    else:
        from rllib_parse.models.policy import load_policy

        policy = load_policy(str(run))
        env, player = policy.make_env(split="all", **options), policy.player
    return [_parse_one(env, player, sentence) | fields for sentence, fields in items]


def read_sentences(path: StrPath) -> list[str]:
    sheet = read_sheet(path)
    return [row[sheet.chosen[0]] for row in sheet.rows]


def _tokens(sentence: Sentence, grammar: Grammar) -> Sequence[str]:
    """Text for an open vocabulary is tokenised. Otherwise only quotes that the grammar lacks are changed."""
    if grammar.is_open and isinstance(sentence, str):
        return [token for one in sentences_of(sentence.split(), grammar) for token in one.tokens]
    return [word if word in grammar.word_numbers else straightened(word) for word in as_words(sentence)]


def _parse_one(env: PackedChartEnv, make_player: PlayerMaker, sentence: Sentence) -> dict[str, Any]:
    words = _tokens(sentence, env.grammar)
    row: dict[str, Any] = {"words": list(words), "tree": None, "steps": None, "parses": None}
    if not words:
        return row | {"reason": "it has no words"}
    env.reset_to_sentence(0, words)
    if env.options.target == "forest":
        row["parses"] = env.playing(0).forest.count_parses()
    if row["parses"] == 0:
        return row | {"reason": env.playing(0).why_no_parse()}
    play_out(env, np.arange(1), make_player(env))
    if not (tree := env.tree(0)):
        return row | {"reason": env.why_unfinished(0)}
    measured = {name: env.metrics(0)[name] for name in ("steps", "return", "regret")}
    return row | measured | {"tree": str(tree), "actions": [step._asdict() for step in episode_steps(env, 0)]}
