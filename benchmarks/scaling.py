"""Training with sampling overlapped, against one process.

The sides of a row take turns, a part of the budget at a time, so that a machine that changes speed treats
them alike.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import harmonic_mean, median
from typing import Any

import numpy as np

from benchmarks.common import Row
from rllib_parse.evaluation.intervals import mean_over_runs

CHECKOUT = Path(__file__).parents[1]
SEEDS, STEPS, TURNS = (0, 1, 2), 40_960, 3
DAGGER = {"dropout": 0.2, "cost_loss": "logistic", "average_fraction": 0.3}
JOBS: dict[str, tuple[dict[str, Any], float]] = {  # The flags, and the regret to reach.
    "DAgger, height 5": ({"algo": "dagger", "height": 5, **DAGGER}, 5),
    "A2C, height 6": ({"algo": "a2c", "height": 6}, 30),
    "PPO, height 6": ({"algo": "ppo", "height": 6}, 30),
    "DQN, height 5": ({"algo": "dqn", "height": 5}, 15),
}
Results = list[dict[str, Any]]  # By seed, from `one_run.Run.finish`.


class Trainer:
    """A process that runs one_run.py."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.one_run"],
            cwd=CHECKOUT,
            env=os.environ | {"PYTHONWARNINGS": "ignore"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def tell(self, order: str, **keywords: Any) -> None:
        print(json.dumps([order, keywords]), file=self._process.stdin, flush=True)

    def answer(self) -> Any:
        return json.loads(self._process.stdout.readline())

    def close(self) -> None:
        self._process.communicate()


def _together(trainers: list[Trainer], order: str, **keywords: Any) -> list[Any]:
    for trainer in trainers:
        trainer.tell(order, **keywords)
    return [trainer.answer() for trainer in trainers]


def _race(corpus: str, job: str, sides: list[tuple[list[Trainer], dict[str, Any]]]) -> list[Results]:
    """A side is its trainers, which run at once, and its own flags. Returns each trainer's results."""
    (flags, goal), found = JOBS[job], []
    everyone = [trainer for trainers, _ in sides for trainer in trainers]
    for seed in SEEDS:
        for trainers, own in sides:
            for trainer in trainers:
                trainer.tell("begin", corpus=corpus, seed=seed, steps=STEPS, **flags, **own)
        for trainer in everyone:
            trainer.answer()
        for turn in range(1, TURNS + 1):
            for trainers, _ in sides:
                _together(trainers, "train", until=turn / TURNS)
        found.append(_together(everyone, "finish", goal=goal))
    return [list(own) for own in zip(*found, strict=True)]


def _rate(results: Results) -> float:
    return harmonic_mean([one["rate"] for one in results])


def _row(what: str, job: str, ours: Results, name: str, theirs: Results, reach: str) -> Row:
    def to_goal(results: Results) -> str:
        seconds = median(one["seconds_to_goal"] or np.inf for one in results)
        return f"{seconds:.1f} s" if seconds < np.inf else "not reached"

    def regret(results: Results) -> str:
        regrets = [np.array(one["regrets"]) for one in results]
        _, low, high = mean_over_runs(regrets)
        return f"{np.mean(regrets):.1f} ({low:.1f} to {high:.1f})"

    ratios = [one["rate"] / other["rate"] for one, other in zip(ours, theirs, strict=True)]
    note = (
        f"by seed {min(ratios):.2f}x to {max(ratios):.2f}x; to regret {JOBS[job][1]}: {to_goal(ours)} "
        f"against {to_goal(theirs)}; final regret {regret(ours)} against {regret(theirs)}"
    )
    return Row(what, _rate(ours), name, _rate(theirs), "steps/s", reach, note)


def overlapped(corpus: str) -> Iterator[Row]:
    with ExitStack() as stack:
        ahead, alone, *pair = (stack.enter_context(closing(Trainer())) for _ in range(4))
        for job in JOBS:
            is_main = job == next(iter(JOBS))
            sides = [([ahead], {"overlap": True, "env_runners": 1}), ([alone], {})]
            ours, theirs, *both = _race(corpus, job, sides + [(pair, {})] * is_main)
            reach = "1.4x, or 0.9 of the next row" if is_main else ""
            yield _row(f"{job}, overlapped", job, ours, "one process", theirs, reach)
            if both:
                total = sum(map(_rate, both))
                yield Row(f"{job}, two independent runs", total, "one", _rate(theirs), "steps/s", "")
