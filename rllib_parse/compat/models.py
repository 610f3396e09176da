"""Released functions around models and kernels, which the package itself no longer uses."""

import numpy as np
from torch import Tensor

from rllib_parse.compat.names import ENCODERS, MODELS
from rllib_parse.core.common_options import ModelOptions
from rllib_parse.core.compiled import Record, checked, compiled
from rllib_parse.core.options import find_class
from rllib_parse.core.packed import Packed
from rllib_parse.core.task import BaseTask
from rllib_parse.families.chart.env.task import Task
from rllib_parse.families.chart.grammar.grammar import Grammar
from rllib_parse.families.chart.kernels import anchoring
from rllib_parse.families.chart.kernels.edges import KIND, SCAN
from rllib_parse.families.chart.kernels.views import host_views
from rllib_parse.families.dependency.task import DependencyTask
from rllib_parse.families.dependency.vocabulary import Vocabulary
from rllib_parse.models import building
from rllib_parse.models.interface import Encoder, Model
from rllib_parse.models.transfer import host_of


def _task_over(grammar: Grammar | Vocabulary) -> BaseTask:
    return DependencyTask(grammar) if isinstance(grammar, Vocabulary) else Task(grammar)


def build_model(
    grammar: Grammar | Vocabulary, options: ModelOptions, word_vectors: np.ndarray | None = None
) -> Model:
    return building.build_model(_task_over(grammar), options, word_vectors)


def check_fit(name: str, grammar: Grammar | Vocabulary) -> None:
    building.model_class(_task_over(grammar), name)


def encoder_class(name: str) -> type:
    return find_class(name, ENCODERS | MODELS, Model if name in MODELS else Encoder, "encoder")


def state_views(batch: Packed[Tensor]) -> tuple[np.ndarray, ...]:
    return host_views(host_of(batch))


def compile_tables(grammar: Grammar) -> Record:
    return grammar.tables


def first_slot(candidates: np.ndarray) -> int:
    return int(not len(candidates) or candidates[0, KIND] != SCAN)


@checked
def unite(members: np.ndarray, more: np.ndarray) -> None:
    members |= more


@checked
def find_wanted(tables: Record, begins: np.ndarray, chart: np.ndarray, wanted: np.ndarray) -> int:
    anchors, scratch = np.empty(len(wanted), np.int64), np.empty(len(chart), np.int64)
    return anchoring.find_anchors(tables, chart, False, wanted, anchors, scratch)


@checked
def find_anchors(
    tables: Record, chart: np.ndarray, size: int, wanted: np.ndarray, anchors: np.ndarray
) -> None:
    levels = np.empty((size + 1, tables.category_count), np.int8)
    anchoring.find_anchors(tables, chart, True, levels, anchors, np.empty(len(chart), np.int64))
    wanted[: size + 1] = levels >= anchoring.AS_CORNER


@compiled
def rules_with_corner(tables: Record, symbol: int) -> np.ndarray:
    return tables.corner_rules[tables.corner_offsets[symbol] : tables.corner_offsets[symbol + 1]]
