"""An evaluation's figures, with the per-sentence records that intervals and comparisons need."""

import hashlib
import inspect
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np

from rllib_parse.core.abilities import DescribesScoring
from rllib_parse.core.family import Family
from rllib_parse.core.metrics import Metrics, Summary, summarise
from rllib_parse.core.protocol import PackedEnv
from rllib_parse.core.registry import built_in_names, reference_to
from rllib_parse.core.task import BaseTask
from rllib_parse.utils.cache import disk_cached
from rllib_parse.utils.types import Results

Episodes = Sequence[Mapping[str, float]]  # Each episode's metrics.
Columns = dict[str, list[float | None]]  # By measure, its value on each sentence. None where it has none.


class TaskRecord(TypedDict):
    """How an agent and the baselines did on each sentence of one task. Runs store it as JSON."""

    name: str
    sentences: list[str]  # As `sentence_digests` gives them.
    words: list[int]  # The length of each sentence.
    agent: Columns
    baselines: dict[str, Columns]


class Evaluation(Results):
    """The dictionary of figures that `evaluate` returns, with the data behind them as attributes.

    Attributes:
        records: A record for each task that was played.
        episodes: The metrics of each of the agent's episodes.
        step_microseconds: For a function, the mean CPU time that it took for a step. Otherwise None.
    """

    step_microseconds: float | None = None

    def __init__(self, figures: Results, records: list[TaskRecord], episodes: Episodes) -> None:
        super().__init__(figures)
        self.records = records
        self.episodes = episodes


def build_evaluation(
    task: BaseTask, env: PackedEnv, split: str, agent: str, episodes: Episodes, per_sentence: bool = False
) -> Evaluation:
    """Summarises an agent's `episodes`, one for each example of `env`, and adds the baselines on `env`."""
    family = task.family
    examples = [task.examples[index] for index in env.examples]
    by_source: dict[str, list[Mapping[str, float]]] = {}
    for example, episode in zip(examples, episodes, strict=True):
        by_source.setdefault(example.source, []).append(episode)
    baselines = cached_baselines(task, env)
    figures = {
        "name": task.name,
        "env": reference_to(family),
        "split": split,
        "agent": agent,
        **summarise(episodes, family.metrics),
        **(family.scoring_details() if isinstance(family, DescribesScoring) else {}),
        "by_source": {
            source: summarise(source_episodes, family.metrics)
            for source, source_episodes in by_source.items()
        },
        "baselines": baselines,
    }
    if per_sentence:
        figures["sentences"] = [
            {"words": example.words, **episode} for example, episode in zip(examples, episodes, strict=True)
        ]
    record = TaskRecord(
        name=task.name,
        sentences=sentence_digests([example.words for example in examples]),
        words=[len(example.words) for example in examples],
        agent=_columns(episodes, len(examples), family.metrics),
        baselines={
            name: _columns(summary.episodes, len(examples), family.metrics)
            for name, summary in baselines.items()
            if isinstance(summary, Summary) and len(summary.episodes) % len(examples) == 0
        },
    )
    return Evaluation(figures, [record], episodes)


def join_evaluations(parts: Sequence[Evaluation], family: Family) -> Evaluation:
    """Joins one agent's evaluations on several tasks. Each sentence counts once. `by_task` has the parts."""
    episodes = [episode for part in parts for episode in part.episodes]
    task_baselines = [part.records[0]["baselines"] for part in parts]
    baselines = {}
    for name in task_baselines[0]:
        baseline_episodes = [row for columns in task_baselines for row in rows_of(columns[name])]
        baselines[name] = summarise(baseline_episodes, family.metrics)
    figures = {
        **parts[0],
        "name": "; ".join(part["name"] for part in parts),
        **summarise(episodes, family.metrics),
        "baselines": baselines,
        "by_task": {part["name"]: part for part in parts},
    }
    del figures["by_source"]
    figures.pop("sentences", None)
    return Evaluation(figures, [record for part in parts for record in part.records], episodes)


def rows_of(columns: Mapping[str, Sequence[float | None]]) -> list[dict[str, float]]:
    """Returns each sentence's metrics from columns by measure, leaving out the missing values."""
    return [
        {name: value for name, value in zip(columns, row, strict=True) if value is not None}
        for row in zip(*columns.values(), strict=True)
    ]


def cached_baselines(task: BaseTask, env: PackedEnv) -> dict[str, Results]:
    """Returns the summary of each of the family's baselines on `env`, from the disk cache if possible.

    They can take as long as a small run, and every seed would play the same ones. Only a built-in family's
    are cached, since a change to another package's code would go unnoticed.
    """
    family = task.family
    if reference_to(family) not in built_in_names():
        return family.baselines(env)

    def play_baselines() -> dict[str, Episodes]:
        return {name: getattr(summary, "episodes", ()) for name, summary in family.baselines(env).items()}

    rules = {name: value for name, value in env.arguments.items() if name != "task"}
    family_file = inspect.getfile(type(family))
    played = disk_cached("baselines", family_file, f"{rules} {task.json_text}", play_baselines)
    return {name: summarise(episodes, family.metrics) for name, episodes in played.items()}


def sentence_digests(sentences: Sequence[Sequence[str]]) -> list[str]:
    """Returns a short hash of each sentence, which pairs it across results without publishing the corpus.

    Each repeat of a sentence gets a different hash.
    """
    occurrences = Counter[str]()
    digests = []
    for text in map("\n".join, sentences):
        occurrences[text] += 1
        digests.append(hashlib.sha256(f"{occurrences[text]} {text}".encode()).hexdigest()[:10])
    return digests


def _columns(episodes: Episodes, sentence_count: int, metrics: Metrics) -> Columns:
    """Returns each measure's value on each sentence.

    If the sentences were played several times over, as by the random baseline, each gets its mean.
    """
    tallies = (tally for score in metrics.scores for tally in score.tallies)
    columns: Columns = {}
    for name in dict.fromkeys(["return", "steps", "optimal_return", "regret", "unfinished", *tallies]):
        values = np.array([episode.get(name, np.nan) for episode in episodes], float)
        means = values.reshape(-1, sentence_count).mean(0)
        if not np.isnan(means).all():
            columns[name] = [_compact(value) for value in means.tolist()]
    return columns


def _compact(value: float) -> float | None:
    """Returns a value in the form that is shortest in JSON, to four decimal places."""
    if np.isnan(value):
        return None
    return int(value) if value.is_integer() else round(value, 4)
