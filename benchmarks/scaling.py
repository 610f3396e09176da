"""Training against the first release, and with sampling overlapped.

The sides of a row take turns, a part of the budget at a time, so that a machine that changes speed treats
them alike.
"""

import json
import os
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from io import BytesIO
from pathlib import Path
from statistics import harmonic_mean, median
from typing import Any

import numpy as np

from benchmarks.common import Row
from rllib_parse.core.files import cache_folder
from rllib_parse.evaluation.intervals import bootstrap_interval

CHECKOUT, RELEASE = Path(__file__).parents[1], "e085a33"
SEEDS, STEPS, TURNS = (0, 1, 2), 40_960, 3
BOUNDARY = {"encoder": "boundary", "hidden_size": 48}
JOBS: dict[str, tuple[dict[str, Any], float]] = {  # The flags, and the regret to reach.
    "`best`, height 5": ({"config": "best", "height": 5}, 5),
    "A2C, height 6": ({"algo": "a2c", "height": 6, **BOUNDARY}, 30),
    "PPO, height 6": ({"algo": "ppo", "height": 6, **BOUNDARY}, 30),
    "DQN, height 5": ({"algo": "dqn", "height": 5, **BOUNDARY}, 15),
}
Results = list[dict[str, Any]]  # By seed, from `one_run.Run.finish`.


class Trainer:
    """A process that runs one_run.py on the package in `source`."""

    def __init__(self, source: Path) -> None:
        self._process = subprocess.Popen(
            [sys.executable, CHECKOUT / "benchmarks/one_run.py"],
            cwd=source,
            env=os.environ | {"PYTHONPATH": str(source), "PYTHONWARNINGS": "ignore"},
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
        low, high = bootstrap_interval(regrets, same_sentences=True)
        return f"{np.mean(regrets):.1f} ({low:.1f} to {high:.1f})"

    ratios = [one["rate"] / other["rate"] for one, other in zip(ours, theirs, strict=True)]
    note = (
        f"by seed {min(ratios):.2f}x to {max(ratios):.2f}x; to regret {JOBS[job][1]}: {to_goal(ours)} "
        f"against {to_goal(theirs)}; final regret {regret(ours)} against {regret(theirs)}"
    )
    return Row(what, _rate(ours), name, _rate(theirs), "steps/s", reach, note)


def _released_source() -> Path:
    folder = cache_folder() / f"release-{RELEASE}"
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", RELEASE, "rllib_parse"], cwd=CHECKOUT)
        with tarfile.open(fileobj=BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


def against_the_release(corpus: str) -> Iterator[Row]:
    with closing(Trainer(CHECKOUT)) as today, closing(Trainer(_released_source())) as release:
        for job in list(JOBS)[:3]:
            ours, theirs = _race(corpus, job, [([today], {}), ([release], {})])
            yield _row(job, job, ours, "the release", theirs, "2x")


def overlapped(corpus: str) -> Iterator[Row]:
    with ExitStack() as stack:
        ahead, alone, *pair = (stack.enter_context(closing(Trainer(CHECKOUT))) for _ in range(4))
        for job in JOBS:
            is_main = job == next(iter(JOBS))
            sides = [([ahead], {"overlap": True, "env_runners": 1}), ([alone], {})]
            ours, theirs, *both = _race(corpus, job, sides + [(pair, {})] * is_main)
            reach = "1.4x, or 0.9 of the next row" if is_main else ""
            yield _row(f"{job}, overlapped", job, ours, "one process", theirs, reach)
            if both:
                total = sum(map(_rate, both))
                yield Row(f"{job}, two independent runs", total, "one", _rate(theirs), "steps/s", "")
