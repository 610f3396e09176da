"""Parses a user's own sentences, with a trained agent or with the oracle."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rllib_parse.corpora.sheets import read_sheet
from rllib_parse.corpora.tokens import straightened
from rllib_parse.envs.packed import PackedChartEnv
from rllib_parse.envs.rendering import Step, as_table, episode_steps
from rllib_parse.envs.task import Sentence, Task, as_words
from rllib_parse.errors import InputError
from rllib_parse.evaluation.baselines import oracle
from rllib_parse.evaluation.play import PlayerMaker, play_out
from rllib_parse.evaluation.stimuli import sentences_of
from rllib_parse.files import StrPath
from rllib_parse.parsing.grammar import Grammar

Item = tuple[Sentence, dict[str, Any]]  # With the `fields` of its row, if it is from a table.


class Parses(list[dict[str, Any]]):
    """A row for each sentence. `text` is what the command writes: for people, or as a file format."""

    def __init__(self, rows: Iterable[dict[str, Any]] = (), text: str = "", is_format: bool = False) -> None:
        super().__init__(rows)
        self.text, self.is_format = text, is_format


def parse(
    sentences: str | Iterable[Sentence] = (),
    *,
    run: StrPath | None = None,
    grammar: Grammar | StrPath | None = None,
    file: StrPath | None = None,
    columns: Sequence[str] = (),
    **options: Any,
) -> Parses:
    """Each sentence's `words`, `tree`, `steps`, `parses` and `actions`; or with no tree, the `reason`.

    A dependency run's `tree` is CoNLL-U, and comes with `heads` and `labels`. A row of a `file` that is a
    table also has its `fields`. The keywords are the fields of `EpisodeOptions`.
    """
    if (run is None) == (grammar is None):
        raise InputError("give either a run (--run) or a grammar (--grammar)")
    items: list[Item] = [(one, {}) for one in ([sentences] if isinstance(sentences, str) else sentences)]
    if not (items or file):
        raise InputError("give at least one sentence, or a --file of them")
    if grammar is not None:
        task = Task(grammar if isinstance(grammar, Grammar) else Grammar.from_file(grammar))
        return _parse_all(PackedChartEnv(task, **options), oracle, items + items_in(file, columns))
    from rllib_parse.models.policy import load_policy

    policy = load_policy(str(run))
    return policy.task.family.parse(policy, items, file, columns, options)


def items_in(file: StrPath | None, columns: Sequence[str]) -> list[Item]:
    if not file:
        return []
    rows, _, chosen = read_sheet(file, columns)
    if not rows:
        raise InputError(f"{file}: found no sentences")
    return [(row[name], {"fields": row} if len(row) > 1 else {}) for row in rows for name in chosen]


def chart_parses(
    policy: Any, items: list[Item], file: StrPath | None, columns: Sequence[str], options: dict[str, Any]
) -> Parses:
    return _parse_all(policy.make_env(split="all", **options), policy.player, items + items_in(file, columns))


def _parse_all(env: PackedChartEnv, make_player: PlayerMaker, items: list[Item]) -> Parses:
    rows = [_parse_one(env, make_player, sentence) | fields for sentence, fields in items]
    return Parses(rows, "".join(map(_shown, rows)))


def _shown(row: dict[str, Any]) -> str:
    words = " ".join(row["words"])
    if row["tree"] is None:
        return f"{words}\nNo parse: {row['reason']}.\n\n"
    table = as_table([Step(**step) for step in row["actions"]])
    parses = f" Parses under the grammar: {row['parses']}." if row["parses"] else ""
    return f"{words}\n{table}{row['tree']}\nSteps: {row['steps']}.{parses}\n\n"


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
