"""Measures how the speed of one training run grows with more cores, or with a GPU.

make benchmark ROWS=cores

Every layout plays the same number of episodes at once, and takes the same number of gradient steps, so that
none looks faster by learning less. Remote runners always sample while the learner learns (`--overlap`).
"""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

import rllib_parse
from benchmarks.common import Row, seconds
from rllib_parse.rllib.cluster import quiet_logs
from rllib_parse.runs.build import algorithm_config
from rllib_parse.runs.presets import read_config
from rllib_parse.runs.resolving import train_options
from rllib_parse.utils.types import Settings

EPISODES = 256  # The episodes that are played at once, over all processes.
LENGTH = 16  # The steps that each of those takes in a round.
BATCH = 1024  # The steps in each gradient step's minibatch.
PARTS = 3  # A run is timed in this many parts, to show how much its speed varies.
UNTIMED_ROUNDS = 3  # These load the compiled code in every process, and fill the remote runners' queue.


class Layout(NamedTuple):
    """The processes and the device that a run uses. The default is one process, on a CPU."""

    workers: int = 0
    runners: int = 0  # Remote ones.
    device: str = "cpu"

    def __str__(self) -> str:
        return f"workers {self.workers}, remote runners {self.runners}, on {self.device}"


class Job(NamedTuple):
    """A training configuration to be timed."""

    name: str
    preset: str | None
    flags: Settings
    rounds: int  # In each timed part.
    is_validated: bool = True  # Whether to report the validation regret that the run reaches.


BEST = Job("`best` on `long`", "best", {"track": "grammars", "tier": "long"}, rounds=12)
GRU = Job("PPO, GRU of 256", None, {"algo": "ppo", "encoder": "gru", "height": 5}, rounds=2)
# Validating a reader that has barely trained would take longer than all the rest of the benchmark.
READER = Job("`best` on `treebank`", "best", {"track": "treebank"}, rounds=3, is_validated=False)
WORKER_COUNTS = (2, 4, 8, 16, 32)  # On CPUs.
GPU_COUNTS = (1, 2, 4, 8)  # With a worker for each.
RUNNER_COUNTS = (0, 1, 2, 4, 8)  # For a driver that learns on a GPU.


def _time_job(job: Job, layout: Layout, corpus: str) -> tuple[np.ndarray, str]:
    """Trains a job, and returns the seconds of each timed part, and a note of any validation regret."""
    options = train_options(
        read_config(job.preset, job.flags) if job.preset else {},
        **job.flags,
        **({} if "tier" in job.flags else {"corpus": corpus}),
        # The budget outlasts the timed rounds, so that remote runners are still sampling ahead at their end.
        steps=EPISODES * LENGTH * (2 * UNTIMED_ROUNDS + PARTS * job.rounds),
        envs_per_runner=EPISODES // max(1, layout.runners),
        rollout_length=LENGTH,
        batch_size=BATCH,
        env_runners=layout.runners,
        workers=layout.workers,
        overlap=layout.runners > 0,
        max_lag=2,
        average_fraction=0,
        validations=0,
    )
    config = algorithm_config(options, options.family.build_task(options))
    config.steps_per_iteration = 1  # Each call of `train()` is then one round.
    algorithm = config.learners(num_gpus_per_learner=int(layout.device == "cuda")).build_algo()

    def time_rounds(rounds: int) -> float:
        return seconds(lambda: [algorithm.train() for _ in range(rounds)])

    try:
        time_rounds(UNTIMED_ROUNDS)
        part_seconds = np.array([time_rounds(job.rounds) for _ in range(PARTS)])
        if not job.is_validated:
            return part_seconds, ""
        regret = algorithm.validate(to_the_end=False)["validation_regret"]
        return part_seconds, f"validation regret {regret:.1f}"
    finally:
        algorithm.stop()


def against_one_core(job: Job, layouts: Sequence[Layout], corpus: str) -> Iterator[Row]:
    """Yields a row with a job's steps a second on one core, and then a row for each layout."""
    steps = EPISODES * LENGTH * PARTS * job.rounds
    baseline_seconds, regret_note = _time_job(job, Layout(), corpus)
    baseline_speed = steps / baseline_seconds.sum()
    yield Row(f"{job.name}, one core", baseline_speed, "", None, "steps/s", "", regret_note)
    for layout in layouts:
        part_seconds, regret_note = _time_job(job, layout, corpus)
        speedups = baseline_seconds / part_seconds
        notes = [f"by part {speedups.min():.2f}x to {speedups.max():.2f}x"]
        if regret_note:
            notes.append(regret_note)
        if layout.runners + layout.workers > os.cpu_count():
            notes.append("more workers than cores")
        speed = steps / part_seconds.sum()
        yield Row(f"{job.name}, {layout}", speed, "one core", baseline_speed, "steps/s", "", "; ".join(notes))


def layouts_here(device: str) -> list[Layout]:
    """Returns the layouts to measure on this machine.

    Those are workers on its cores and, if `device` is "cuda", a worker on each of several GPUs, and one
    learner on a GPU with several numbers of remote runners.
    """
    layouts = [Layout(workers=count) for count in WORKER_COUNTS if count <= os.cpu_count()]
    if device == "cuda":
        gpus = torch.cuda.device_count()
        layouts += [Layout(workers=count, device=device) for count in GPU_COUNTS if count <= gpus]
        layouts += [Layout(runners=count, device=device) for count in RUNNER_COUNTS]
    return layouts


def spread(corpus: str) -> Iterator[Row]:
    """Yields the benchmark's rows: the speed of two jobs in each of this machine's layouts."""
    layouts = layouts_here("cuda" if torch.cuda.is_available() else "cpu")
    with quiet_logs(), rllib_parse.local_ray(max(os.cpu_count(), *RUNNER_COUNTS)):
        for job in (BEST, READER):
            yield from against_one_core(job, layouts, corpus)
