"""One run spread over more cores, and a GPU.

Every layout plays as many episodes at once and takes as many updates, so that none gains by learning less.
Remote runners are always overlapped.
"""

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

import rllib_parse
from benchmarks.common import Row, seconds
from rllib_parse.rllib.cluster import quiet_logs
from rllib_parse.runs.build import algorithm_config
from rllib_parse.runs.presets import read_config
from rllib_parse.runs.resolving import train_options

EPISODES, LENGTH, BATCH = 256, 16, 1024  # A round's shape, and the steps in each of its updates.
PARTS = 3  # Of a run, which are timed apart.
UNTIMED_ROUNDS = 3  # They load the compiled code in every worker, and fill the queue.


class Layout(NamedTuple):
    workers: int = 0
    runners: int = 0
    device: str = "cpu"

    def __str__(self) -> str:
        return f"workers {self.workers}, remote runners {self.runners}, on {self.device}"


class Job(NamedTuple):
    name: str
    preset: str | None
    flags: dict[str, Any]
    rounds: int  # In each timed part.
    is_validated: bool = True


BEST = Job("`best` on `long`", "best", {"track": "grammars", "tier": "long"}, 12)
GRU = Job("PPO, GRU of 256", None, {"algo": "ppo", "encoder": "gru", "height": 5}, 2)
# An untrained reader takes longer to play the validation sentences than all the rest does.
READER = Job("`best` on `treebank`", "best", {"track": "treebank"}, 3, False)
ON_CORES = [Layout(workers) for workers in (2, 4, 8, 16, 32)]
RUNNERS = (0, 1, 2, 4, 8)  # For a driver that learns on a GPU.


def _timed(job: Job, layout: Layout, corpus: str) -> tuple[np.ndarray, str]:
    """The seconds of each part, and what was learnt."""
    options = train_options(
        read_config(job.preset, job.flags) if job.preset else {},
        **job.flags,
        **({} if "tier" in job.flags else {"corpus": corpus}),
        # A further stretch keeps the runners busy to the end of the timing, as they were at its start.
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
    config.steps_per_iteration = 1
    algorithm = config.learners(num_gpus_per_learner=int(layout.device == "cuda")).build_algo()

    def train(rounds: int) -> float:
        return seconds(lambda: [algorithm.train() for _ in range(rounds)])

    try:
        train(UNTIMED_ROUNDS)
        parts = np.array([train(job.rounds) for _ in range(PARTS)])
        if not job.is_validated:
            return parts, ""
        return parts, f"validation regret {algorithm.validate(to_the_end=False)['validation_regret']:.1f}"
    finally:
        algorithm.stop()


def against_one_core(job: Job, layouts: Sequence[Layout], corpus: str) -> Iterator[Row]:
    steps = EPISODES * LENGTH * PARTS * job.rounds
    alone, learnt = _timed(job, Layout(), corpus)
    yield Row(f"{job.name}, one core", steps / alone.sum(), "", None, "steps/s", "", learnt)
    for layout in layouts:
        parts, learnt = _timed(job, layout, corpus)
        ratios = alone / parts
        crowded = "more workers than cores" * (layout.runners + layout.workers > os.cpu_count())
        note = "; ".join(
            filter(None, [f"by part {ratios.min():.2f}x to {ratios.max():.2f}x", learnt, crowded])
        )
        yield Row(
            f"{job.name}, {layout}", steps / parts.sum(), "one core", steps / alone.sum(), "steps/s", "", note
        )


def layouts_here(device: str) -> list[Layout]:
    """Workers on the cores; then on `device`, a worker for each GPU, and one learner with runners."""
    layouts = [one for one in ON_CORES if one.workers <= os.cpu_count()]
    if device == "cuda":
        layouts += [Layout(count, 0, device) for count in (1, 2, 4, 8) if count <= torch.cuda.device_count()]
        layouts += [Layout(0, runners, device) for runners in RUNNERS]
    return layouts


def spread(corpus: str) -> Iterator[Row]:
    layouts = layouts_here("cuda" if torch.cuda.is_available() else "cpu")
    with quiet_logs(), rllib_parse.local_ray(max(os.cpu_count(), RUNNERS[-1])):
        for job in (BEST, READER):
            yield from against_one_core(job, layouts, corpus)
