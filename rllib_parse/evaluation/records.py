"""An evaluation's figures, together with the record by sentence that intervals and comparisons need."""

import hashlib
import inspect
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rllib_parse.core.abilities import SignsScores
from rllib_parse.core.family import Family, Results
from rllib_parse.core.metrics import Metrics
from rllib_parse.core.protocol import PackedEnv
from rllib_parse.core.registry import built_in_names, reference_to
from rllib_parse.core.summary import Summary, summarise
from rllib_parse.core.task import BaseTask
from rllib_parse.utils.cache import remembered

Episodes = Sequence[Mapping[str, float]]
Columns = dict[str, list[float | None]]  # By measure, its value on each sentence. None where it has none.


class Evaluation(dict[str, Any]):
    """The figures that `evaluate` returns.

    `records` has one entry for each task that was played: its `name`, a digest of each of its `sentences`,
    their `words`, and the `Columns` of the `agent` and of each of the `baselines`.
    """

    def __init__(self, figures: Mapping[str, Any], records: list[dict[str, Any]], episodes: Episodes) -> None:
        super().__init__(figures)
        self.records, self.episodes = records, episodes


def evaluation_of(
    task: BaseTask, env: PackedEnv, split: str, agent: str, episodes: Episodes, per_sentence: bool = False
) -> Evaluation:
    """`episodes` has one for each example of `env`, whose baselines are played here."""
    family, examples = task.family, [task.examples[index] for index in env.examples]
    by_source: dict[str, list[Mapping[str, float]]] = {}
    for example, episode in zip(examples, episodes, strict=True):
        by_source.setdefault(example.source, []).append(episode)
    baselines = baselines_of(task, env)
    figures = {
        **{"name": task.name, "env": reference_to(family), "split": split, "agent": agent},
        **summarise(episodes, family.metrics),
        **(family.about_scores() if isinstance(family, SignsScores) else {}),
        "by_source": {source: summarise(own, family.metrics) for source, own in by_source.items()},
        "baselines": baselines,
    }
    if per_sentence:
        figures["sentences"] = [
            {"words": one.words, **own} for one, own in zip(examples, episodes, strict=True)
        ]
    record = {
        "name": task.name,
        "sentences": digests_of([example.words for example in examples]),
        "words": [len(example.words) for example in examples],
        "agent": _columns(episodes, len(examples), family.metrics),
        "baselines": {
            name: _columns(own.episodes, len(examples), family.metrics)
            for name, own in baselines.items()
            if isinstance(own, Summary) and len(own.episodes) % len(examples) == 0
        },
    }
    return Evaluation(figures, [record], episodes)


def joined(parts: Sequence[Evaluation], family: Family) -> Evaluation:
    """One agent on several tasks. Each sentence counts once, and `by_task` has the parts."""
    episodes = [episode for part in parts for episode in part.episodes]
    figures = {
        **parts[0],
        "name": "; ".join(part["name"] for part in parts),
        **summarise(episodes, family.metrics),
        "baselines": joined_baselines([part.records[0]["baselines"] for part in parts], family.metrics),
        "by_task": {part["name"]: part for part in parts},
    }
    del figures["by_source"]
    figures.pop("sentences", None)
    return Evaluation(figures, [record for part in parts for record in part.records], episodes)


def joined_baselines(parts: Sequence[Mapping[str, Columns]], metrics: Metrics) -> dict[str, Results]:
    return {
        name: summarise([one for part in parts for one in rows_of(part[name])], metrics) for name in parts[0]
    }


def rows_of(columns: Columns) -> list[dict[str, float]]:
    rows = zip(*columns.values(), strict=True)
    return [{name: one for name, one in zip(columns, row, strict=True) if one is not None} for row in rows]


def baselines_of(task: BaseTask, env: PackedEnv) -> dict[str, Results]:
    """They can take as long as a small run, and every seed would play the same ones, so they are cached.

    Only a built-in family's are, since a change to another's code would go unnoticed.
    """
    family = task.family
    if reference_to(family) not in built_in_names():
        return family.baselines(env)
    rules = {name: value for name, value in env.arguments.items() if name != "task"}

    def play_them() -> dict[str, Episodes]:
        return {name: getattr(own, "episodes", ()) for name, own in family.baselines(env).items()}

    played = remembered("baselines", inspect.getfile(type(family)), f"{rules} {task.json_text}", play_them)
    return {name: summarise(episodes, family.metrics) for name, episodes in played.items()}


def digests_of(sentences: Sequence[Sequence[str]]) -> list[str]:
    """They pair two results' sentences, and publish no corpus. A repeat is told apart by its count."""
    seen, digests = Counter[str](), []
    for text in map("\n".join, sentences):
        seen[text] += 1
        digests.append(hashlib.sha256(f"{seen[text]} {text}".encode()).hexdigest()[:10])
    return digests


def _columns(episodes: Episodes, count: int, metrics: Metrics) -> Columns:
    """Where the sentences were played several times over, as at random, each gets its mean."""
    tallies = (tally for score in metrics.scores for tally in score.tallies)
    columns: Columns = {}
    for name in dict.fromkeys(["return", "steps", "optimal_return", "regret", "unfinished", *tallies]):
        means = (
            np.array([episode.get(name, np.nan) for episode in episodes], float).reshape(-1, count).mean(0)
        )
        if not np.isnan(means).all():
            columns[name] = [_compact(value) for value in means.tolist()]
    return columns


def _compact(value: float) -> float | None:
    return None if np.isnan(value) else int(value) if value.is_integer() else round(value, 4)
