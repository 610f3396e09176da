"""All that a run reads from files. The driver reads it, so that no worker has to."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from rllib_parse.core.abilities import ReadsWordVectors
from rllib_parse.core.family import Family
from rllib_parse.core.splits import SPLITS, Split
from rllib_parse.core.task import BaseTask
from rllib_parse.nn.policy import Policy
from rllib_parse.runs.loading import open_policy
from rllib_parse.runs.options import TrainOptions


class RunData(NamedTuple):
    task: BaseTask
    word_vectors: np.ndarray | None = None
    start: Policy | None = None  # The run whose weights it begins with.


def read_options(family: Family) -> set[str]:
    """The options that decide what is read."""
    return {*family.task_options.model_fields, *family.vector_options.model_fields, "env", "init_from"}


def run_data_key(options: TrainOptions) -> str:
    return options.model_dump_json(include=read_options(options.family))


def wanted_splits(options: TrainOptions) -> list[Split]:
    """The run's results are on the last of them."""
    shares = dict(zip(SPLITS, options.shares, strict=True)) | {"train": 1}
    present = [split for split in SPLITS if shares[split] or options.fold is not None]
    return [split for split in present if options.test or split != "test"]


def read_run_data(options: TrainOptions, task: BaseTask | None = None) -> RunData:
    family = options.family
    task = task or family.build_task(options.part(family.task_options))
    for split in wanted_splits(options):
        task.indices(split)  # An empty split is an error now, not after training.
    return RunData(
        task,
        family.read_word_vectors(task, options) if isinstance(family, ReadsWordVectors) else None,
        open_policy(Path(options.init_from).expanduser()) if options.init_from else None,
    )
