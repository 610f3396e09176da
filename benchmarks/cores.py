"""Measures what one training run gains from more cores, or from a GPU.

make benchmark ROWS=cores

Every layout trains for the same time, with the batch sizes that `train` gives it in a long run. So each
worker or runner adds its episodes to the batch. This measures steps a second, and not what is learned.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import joblib
import numpy as np
import torch

import rllib_parse
from benchmarks.common import Row
from benchmarks.one_run import configured
from rllib_parse.rllib.cluster import quiet_logs
from rllib_parse.utils.types import Settings

SECONDS = 9  # The training time of each layout.
PARTS = 3  # A run is timed in this many parts, to show how much its speed varies.
PAPER_GRU = {"track": "paper", "height": 5, "encoder": "gru", "inputs": "paper", "hidden_size": 256}
LARGE_BATCH = {"envs_per_runner": 256, "batch_size": 1024}
# The keywords of `rllib_parse.train` for each job. The first is timed in more layouts than the others.
JOBS: dict[str, Settings] = {
    "`paper-tuned` at height 7": {"config": "paper-tuned", "track": "paper", "height": 7},
    "PPO, GRU of 256": {"algo": "ppo", **PAPER_GRU, **LARGE_BATCH},
    "DQN, GRU of 256": {"algo": "dqn", **PAPER_GRU, **LARGE_BATCH},
    "`best` on `treebank`": {"config": "best", "track": "treebank"},
}


class Layout(NamedTuple):
    """The processes and the GPUs that a run uses. The default is one process, on a CPU."""

    workers: int = 0
    runners: int = 0  # Remote ones, which sample while the learner learns.
    gpus: int = 0  # Over all workers.

    def __str__(self) -> str:
        return f"workers {self.workers}, remote runners {self.runners}, GPUs {self.gpus}"


def speeds_by_part(flags: Settings, layout: Layout) -> np.ndarray:
    """Trains for `SECONDS`, and returns the steps a second in each of `PARTS` equal times."""
    config = configured(
        **flags,
        minutes=SECONDS / 60,
        workers=layout.workers,
        env_runners=layout.runners,
        overlap=layout.runners > 0,
    )
    algorithm = config.learners(num_gpus_per_learner=layout.gpus / max(1, layout.workers)).build_algo()
    try:
        # These rounds are not timed. They load the compiled code and CUDA's libraries in every process.
        while "loss" not in algorithm.iterate(until=0).learning:
            pass
        algorithm.counters.seconds = 0.0
        marks = [(algorithm.counters.steps, 0.0)]
        while algorithm.progress < 1:
            algorithm.train()
            marks.append((algorithm.counters.steps, algorithm.counters.seconds))
    finally:
        algorithm.stop()
    steps, times = np.transpose(marks)
    part_ends = np.linspace(0, times[-1], PARTS + 1)
    return np.diff(np.interp(part_ends, times, steps)) / np.diff(part_ends)


def against_one_core(job: str, layouts: Sequence[Layout]) -> Iterator[Row]:
    """Yields a row with a job's steps a second on one core, and then a row for each layout."""
    baseline = None
    for layout in [Layout(), *layouts]:
        speeds = speeds_by_part(JOBS[job], layout)
        note = f"by part {speeds.min():,.0f} to {speeds.max():,.0f}"
        yield Row(f"{job}, {layout}", speeds.mean(), "one core", baseline, "steps/s", "", note)
        baseline = baseline or speeds.mean()


def speed_rows(gpus: int) -> Iterator[Row]:
    """Yields the speed of each job with all of this machine's cores, and with that many GPUs."""
    cores = joblib.cpu_count()  # As many as the local Ray has.
    layouts = [Layout(workers=cores)]
    further_layouts = [Layout(workers=2**power) for power in range(1, (cores - 1).bit_length())]
    if gpus:
        layouts += [Layout(gpus=1), Layout(workers=gpus * max(1, cores // gpus // 2), gpus=gpus)]
        further_layouts += [Layout(runners=max(1, cores // 2), gpus=1)]
    if gpus > 1:
        further_layouts += [Layout(workers=gpus, gpus=gpus)]
    first_job, *other_jobs = JOBS
    yield from against_one_core(first_job, further_layouts + layouts)
    for job in other_jobs:
        yield from against_one_core(job, layouts)


def spread(_: str) -> Iterator[Row]:
    """Yields the benchmark's rows, with any GPUs that the machine has."""
    with quiet_logs(), rllib_parse.local_ray():
        yield from speed_rows(torch.cuda.device_count())
