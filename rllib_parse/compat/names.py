"""Released functions and constants that the package itself no longer uses. These need no torch."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from rllib_parse.cli.flags import Command, fields_of, flag_for, with_parameters
from rllib_parse.core.family import Family
from rllib_parse.core.family_options import foreign_group, without_foreign
from rllib_parse.core.files import StrPath
from rllib_parse.core.options import Options
from rllib_parse.core.registry import family_named
from rllib_parse.core.run_files import SHARED_IMPLIED_OPTIONS
from rllib_parse.corpora.sheets import read_sheet
from rllib_parse.evaluation import summary
from rllib_parse.families import register_built_in
from rllib_parse.families.chart.env.options import EpisodeOptions, PracticeOptions, TaskOptions
from rllib_parse.families.chart.family import CHART
from rllib_parse.families.chart.models.options import VectorOptions
from rllib_parse.families.chart.treebank import scores
from rllib_parse.families.dependency.family import DEPENDENCY
from rllib_parse.families.dependency.options import DependencyOptions
from rllib_parse.training.config import options

DEFAULT_FAMILY, FAMILIES = CHART.name, {family.name: family for family in (CHART, DEPENDENCY)}
CHART_ID, DEPENDENCY_ID, PRESETS = CHART.env_id, DEPENDENCY.env_id, CHART.presets
IMPLIED_OPTIONS = {"env": DEFAULT_FAMILY, "labels": True, **SHARED_IMPLIED_OPTIONS, **CHART.implied_options}
READ_OPTIONS = frozenset({*TaskOptions.model_fields, "env", "vectors", "init_from"})
SHAPING_OPTIONS = CHART.model_options.shaping
ACCURACIES = ("f1", "uas", "las")
TALLIES = (*scores.BRACKET_TALLIES, "tokens", "right_heads", "right_arcs")
RESULT_COLUMNS = ("regret", "return", "steps", *ACCURACIES, "unfinished")
METRIC = "validation_regret"
MEASURES = (METRIC, "validation_uas", "validation_las")
SELECTING_SOURCE = ("corpora/*.py", "families/chart/treebank/*.py", "families/chart/grammar/*.py")

ALGORITHMS = {
    name.lower(): f"rllib_parse.training.algorithms.{name.lower().replace('dagger', 'lols')}:{name}"
    for name in ("DQN", "PPO", "A2C", "Tabular", "LOLS", "DAgger")
}
_MODELS = "rllib_parse.families.chart.models"
ENCODERS = {
    **{
        name.lower(): f"{_MODELS}.recurrent:{name}Encoder"
        for name in ("RNN", "GRU", "LSTM", "BiRNN", "BiGRU", "BiLSTM")
    },
    "attention": f"{_MODELS}.attention:AttentionEncoder",
    "boundary": f"{_MODELS}.boundary:BoundaryEncoder",
}
MODELS = {
    "reader": f"{_MODELS}.reader:ReaderModel",
    "window": "rllib_parse.families.dependency.model:WindowModel",
}


class AgentOptions(options.AgentOptions, VectorOptions):
    pass


class TrainOptions(
    PracticeOptions, EpisodeOptions, DependencyOptions, AgentOptions, TaskOptions, options.TrainOptions
):
    """The options of both released families in one class."""

    @model_validator(mode="before")
    @classmethod
    def _family_defaults(cls, values: dict[str, object]) -> dict[str, object]:
        return {**family_named(values.get("env")).defaults, **values}

    @model_validator(mode="after")
    def _fits_family(self) -> Self:
        without_foreign(self.family, {name: getattr(self, name) for name in self.model_fields_set}, ())
        return self


def takes(family: Family, option: str) -> bool:
    return foreign_group(family, option) is None


def register_ids() -> None:
    register_built_in()


def with_flags(*groups: type[Options], without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    flags = [
        flag_for(name, one, one.default, "Options")
        for name, one in fields_of(*groups, without=without).items()
    ]
    return partial(with_parameters, flags=flags)


def source_digest(*patterns: str) -> str:
    paths = sorted(path for pattern in patterns for path in Path(__file__).parents[1].glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:16]


def read_sentences(path: StrPath) -> list[str]:
    sheet = read_sheet(path)
    return [row[sheet.chosen[0]] for row in sheet.rows]


def f1_of(matched: float, built: float, gold: float) -> float | None:
    return float(scores.f1(matched, built, gold)) if built + gold else None


def accuracies(tallies: Mapping[str, Sequence[float]]) -> dict[str, float | None]:
    totals = {name: sum(tallies[name]) for name in TALLIES if len(tallies[name])}
    attachment = DEPENDENCY.metrics.scores[1:] if totals.get("tokens") else ()
    return {score.name: score.over([totals]) for score in (*CHART.metrics.scores, *attachment)}


def summarise(episodes: Sequence[dict[str, float]]) -> dict[str, Any]:
    family = DEPENDENCY if any("tokens" in episode for episode in episodes) else CHART
    return summary.summarise(episodes, family.metrics)
