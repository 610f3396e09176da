"""All that a run reads from files. The driver reads it, so that no worker has to."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from rllib_parse.corpora.options import SPLITS, Split
from rllib_parse.corpora.vectors import load_vectors
from rllib_parse.envs.base_task import BaseTask
from rllib_parse.envs.options import TaskOptions
from rllib_parse.models.policy import Policy
from rllib_parse.training.options import TrainOptions
from rllib_parse.training.saved import open_policy

READ_OPTIONS = frozenset({*TaskOptions.model_fields, "env", "vectors", "init_from"})


class Materials(NamedTuple):
    task: BaseTask
    word_vectors: np.ndarray | None = None
    start: Policy | None = None  # The run whose weights it begins with.


def materials_key(options: TrainOptions) -> str:
    return options.model_dump_json(include=set(READ_OPTIONS))


def wanted_splits(options: TrainOptions) -> list[Split]:
    return [split for split, share in zip(SPLITS, options.shares, strict=True) if share or split == "train"]


def read_materials(options: TrainOptions, task: BaseTask | None = None) -> Materials:
    task = task or options.family.build_task(options)
    for split in wanted_splits(options):
        task.indices(split)  # An empty split is an error now, not after training.
    grammar = task.grammar
    return Materials(
        task,
        load_vectors(options.vectors, grammar.words, len(grammar.categories)) if options.vectors else None,
        open_policy(Path(options.init_from).expanduser()) if options.init_from else None,
    )
