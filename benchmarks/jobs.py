"""The speed of the jobs that users run, and what a whole command adds to it."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import torch

import rllib_parse
from benchmarks.common import Row, median_seconds, seconds
from benchmarks.training import in_rllib, our_config
from rllib_parse.nn import recurrence
from rllib_parse.nn.products import multiply
from rllib_parse.rllib.array_config import ArrayConfig
from rllib_parse.utils.types import Settings

SMALL_STEPS = 512
PAPER = {"track": "paper", "height": 5, "inputs": "paper", "hidden_size": 128}
WINDOW_PARSER = {
    "env": "dependency",
    "corpus": "ewt",
    "algo": "dagger",
    "lr": 0.003,
    "dropout": 0.3,
    "envs_per_runner": 128,
    "rollout_length": 4,
    "average_fraction": 0.3,
}


class Job(NamedTuple):
    """The arguments of one `train`."""

    preset: str | None
    steps: int
    options: Settings


DEMO = Job("demo", 30_000, {})
WIDE = Job("best", 60_000, {"track": "grammars", "tier": "wide"})
INTERFACES = {"the command": True, "Python": False}
JOBS = {
    "`demo`": DEMO,
    "`best` on `easy`": Job("best", 60_000, {"track": "grammars"}),
    "`best` on `wide`": WIDE,
    "`best-rewards` at height 5": Job("best-rewards", 30_000, {"track": "paper", "height": 5}),
    "The same, generating its actions": Job(
        "best-rewards", 30_000, {"track": "paper", "height": 5, "actions": "generate"}
    ),
    "`best` at height 7": Job("best", 30_000, {"track": "paper", "height": 7}),
    "Paper, PPO with `gru`": Job(None, 30_000, PAPER | {"algo": "ppo", "encoder": "gru"}),
    "Paper, A2C with `gru`": Job(None, 30_000, PAPER | {"algo": "a2c", "encoder": "gru"}),
    "The same PPO at height 7": Job(None, 30_000, PAPER | {"algo": "ppo", "encoder": "gru", "height": 7}),
    "Paper, DQN with `attention`": Job(None, 20_000, PAPER | {"algo": "dqn", "encoder": "attention"}),
    "Paper, DQN with `bigru`": Job(None, 20_000, PAPER | {"algo": "dqn", "encoder": "bigru"}),
    "`paper-dqn`": Job("paper-dqn", 10_000, {"track": "paper", "height": 5}),
    "`best-rewards` on `treebank`": Job("best-rewards", 30_000, {"track": "treebank"}),
    "`best` on `treebank`, with no validation": Job("best", 30_000, {"track": "treebank", "validations": 0}),
    "Dependency parsing, by DAgger with `window`": Job(None, 30_000, WINDOW_PARSER),
    "Latent trees": Job("best", 30_000, {"env": "latent", "corpus": "sst"}),
    "Translation, on its sample": Job(None, 10_000, {"env": "translation", "algo": "a2c"}),
    "The searcher, on its sample": Job(None, 10_000, {"env": "agenda", "algo": "a2c"}),
}


class Timing(NamedTuple):
    whole: float  # Seconds, from start to end.
    training: float  # Of those, the seconds of sampling and learning.


def _timed(job: Job, as_command: bool, cache: str | None = None) -> Timing:
    """Runs the job as a command or in this process. `cache` replaces a command's cache folder."""
    with tempfile.TemporaryDirectory() as out, open(os.devnull, "w") as nowhere, redirect_stderr(nowhere):
        options = job.options | {"steps": job.steps, "out": out}
        if as_command:
            flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
            preset = [job.preset] if job.preset else []
            command = [sys.executable, "-m", "rllib_parse", "train", *preset, *flags]
            variables = os.environ | ({"RLLIB_PARSE_CACHE": cache} if cache else {})
            whole = seconds(partial(subprocess.run, command, check=True, capture_output=True, env=variables))
        else:
            whole = seconds(partial(rllib_parse.train, job.preset, **options))
        training = json.loads(Path(out, "results.json").read_text())["training"]
    return Timing(whole, training["seconds"])


def whole_jobs(_: str) -> Iterator[Row]:
    """Times each job, short and long and through each interface, against the training in it."""
    for name, job in JOBS.items():
        _timed(job._replace(steps=2048), as_command=False)  # Fills the caches of code, tasks and baselines.
        for steps in (SMALL_STEPS, job.steps):
            for interface, as_command in INTERFACES.items():
                whole, training = _timed(job._replace(steps=steps), as_command)
                what = f"{name}, {steps:,} steps, through {interface}"
                note = f"{steps / training:,.0f} steps/s"
                yield Row(what, whole, "its training", training, "s", "", note)


def first_commands(_: str) -> Iterator[Row]:
    """Times commands that find no compiled code in the cache, or no baselines' results."""
    demo = DEMO._replace(steps=SMALL_STEPS)
    with tempfile.TemporaryDirectory() as cache:
        first, second = (_timed(demo, True, cache).whole for _ in range(2))
        yield Row("The first `train demo --steps 512`, which compiles", first, "the second", second, "s", "")
        _timed(WIDE._replace(steps=2048, options={"track": "grammars"}), True, cache)
        whole, training = _timed(WIDE, True, cache)
    yield Row(
        "The first `best` on `wide`, which plays the baselines", whole, "its training", training, "s", "1.5x"
    )


def share_of_the_core(corpus: str) -> Iterator[Row]:
    """Compares the rate of the GRU's matrix products in training with one core's rate on them alone."""
    torch.set_num_threads(1)
    left, right, product = (torch.rand(shape).numpy() for shape in ((256, 128), (128, 384), (256, 384)))
    times = median_seconds(
        lambda: [multiply(left, right, product) for _ in range(200)],
        lambda: [torch.from_numpy(left) @ torch.from_numpy(right) for _ in range(200)],
    )
    peak = 200 * 2 * left.size * right.shape[1] / min(times) / 1e9
    for algo in ("a2c", "ppo"):
        rate = _recurrent_gigaflops(our_config(corpus, algo, inputs="paper", hidden_size=128))
        yield Row(f"The paper's GRU in {algo.upper()}", rate, "bare products", peak, "GFLOP/s", "")


def _recurrent_gigaflops(config: ArrayConfig) -> float:
    """Returns the GFLOP/s of the recurrent products, over nine iterations of training.

    It counts one product for each row that is read, and two more for its gradients in learning.
    """
    forward = recurrence._forward
    operations = []

    def counted(
        gates: np.ndarray,
        weight: np.ndarray,
        bias: np.ndarray,
        carries: np.ndarray,
        steps: recurrence.TimeSteps,
        for_learning: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        products_per_row = 3 if for_learning else 1
        operations.append(2 * weight.size * len(steps.rows) * products_per_row)
        return forward(gates, weight, bias, carries, steps, for_learning)

    training = in_rllib(config)
    next(training)  # Sets up.
    next(training)  # Loads the compiled code.
    with mock.patch.object(recurrence, "_forward", counted):
        spent = seconds(lambda: [next(training) for _ in range(9)])
    training.close()
    return sum(operations) / spent / 1e9
