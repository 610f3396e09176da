"""Reads all that a run needs from files. The driver does this, so that workers need no access to them."""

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
    """What a run reads from files."""

    task: BaseTask
    word_vectors: np.ndarray | None = None
    start: Policy | None = None  # The policy whose weights the run starts from.


def data_option_names(family: Family) -> set[str]:
    """Returns the names of the options that decide a run's `RunData`."""
    return {*family.task_options.model_fields, *family.vector_options.model_fields, "env", "init_from"}


def run_data_key(options: TrainOptions) -> str:
    """Returns a key that is equal for runs that can share their `RunData`."""
    return options.model_dump_json(include=data_option_names(options.family))


def wanted_splits(options: TrainOptions) -> list[Split]:
    """Returns the splits that the run plays. Its results are on the last of them."""
    shares = dict(zip(SPLITS, options.shares, strict=True)) | {"train": 1}
    present = [split for split in SPLITS if shares[split] or options.fold is not None]
    return [split for split in present if options.test or split != "test"]


def read_run_data(options: TrainOptions, task: BaseTask | None = None) -> RunData:
    """Builds the task, unless it is passed, and reads any word vectors and the policy of `init_from`."""
    family = options.family
    task = task or family.build_task(options.part(family.task_options))
    for split in wanted_splits(options):
        task.indices(split)  # This raises for an empty split now, and not after training.
    word_vectors = family.read_word_vectors(task, options) if isinstance(family, ReadsWordVectors) else None
    start = open_policy(Path(options.init_from).expanduser()) if options.init_from else None
    return RunData(task, word_vectors, start)
