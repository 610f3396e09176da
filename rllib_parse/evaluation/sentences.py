"""Parses a user's own sentences, with a trained agent or with the oracle."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from rllib_parse.envs.packed import PackedChartEnv
from rllib_parse.envs.rendering import episode_steps
from rllib_parse.envs.task import Sentence, Task, as_words
from rllib_parse.errors import InputError
from rllib_parse.evaluation.baselines import oracle
from rllib_parse.evaluation.play import PlayerMaker, play_out
from rllib_parse.files import StrPath, read_text
from rllib_parse.parsing.grammar import Grammar


def parse(
    sentences: str | Iterable[Sentence] = (),
    *,
    run: StrPath | None = None,
    grammar: Grammar | StrPath | None = None,
    file: StrPath | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """Each sentence's `words`, `tree`, `steps`, `parses` and `actions`; or with no tree, the `reason`.

    The keywords are the fields of `EpisodeOptions`.
    """
    if (run is None) == (grammar is None):
        raise InputError("give either a run (--run) or a grammar (--grammar)")
    sentences = [sentences] if isinstance(sentences, str) else list(sentences)
    sentences += read_sentences(file) if file else []
    if not sentences:
        raise InputError("give at least one sentence, or a --file of them")
    if grammar is not None:
        task = Task(grammar if isinstance(grammar, Grammar) else Grammar.from_file(grammar))
        return [_parse_one(PackedChartEnv(task, **options), oracle, sentence) for sentence in sentences]
    from rllib_parse.models.policy import load_policy

    policy = load_policy(str(run))
    env = policy.make_env(split="all", **options)
    return [_parse_one(env, policy.player, sentence) for sentence in sentences]


def read_sentences(path: StrPath) -> list[str]:
    if Path(path).suffix.lower() in (".csv", ".tsv", ".xlsx"):
        raise InputError(f"{path}: found a table; give plain text with one sentence on each line")
    sentences = [line for line in read_text(path).split("\n") if line.strip()]
    if not sentences:
        raise InputError(f"{path}: found no sentences")
    return sentences


def _parse_one(env: PackedChartEnv, make_player: PlayerMaker, sentence: Sentence) -> dict[str, Any]:
    words = as_words(sentence)
    env.reset_to_sentence(0, words)
    problem = env.playing(0)
    row: dict[str, Any] = {
        "words": list(words),
        "tree": None,
        "steps": None,
        "parses": problem.forest.count_parses(),
    }
    if not row["parses"]:
        return row | {"reason": problem.why_no_parse()}
    play_out(env, np.arange(1), make_player(env))
    measured = {name: env.metrics(0)[name] for name in ("steps", "return", "regret")}
    return (
        row
        | measured
        | {"tree": str(env.tree(0)), "actions": [step._asdict() for step in episode_steps(env, 0)]}
    )
