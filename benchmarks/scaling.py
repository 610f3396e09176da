"""Training with two workers against one process, and on long sentences against short ones.

The sides of a row take turns, a few thousand steps at a time, so that a machine that changes speed treats
them alike.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.common import Row
from rllib_parse.utils.types import Settings

CHECKOUT = Path(__file__).parents[1]
SEEDS = 0, 1, 2
GRAMMARS = {"track": "grammars", "encoder": "merit"}
# Their speed is taken early in a run of the track's small budget, after a turn that is not counted.
ALGORITHMS: dict[str, Settings] = {
    "DAgger": GRAMMARS | {"config": "best"},
    "Hindsight": GRAMMARS | {"config": "best-rewards"},
    **{name: GRAMMARS | {"algo": name.lower()} for name in ("DQN", "A2C", "PPO")},
}
TURN = 8192
# On generated grammars an agent levels off within a few seconds, so these are on a treebank, at height 6.
GOALS: dict[str, tuple[Settings, float]] = {
    "`best`": ({"config": "best"}, 0.85),
    "PPO": ({"algo": "ppo"}, 0.5),
}
GOAL_TURNS = range(4096, 32_769, 4096)
WHOLE_RUNS: dict[str, Settings] = {
    "`best` on `long`": GRAMMARS | {"config": "best", "tier": "long"},
    "PPO, self-paced on `easy`": GRAMMARS | {"config": "best", "reading": "self-paced"},
}
WHOLE_TURNS = (25_000, 50_000, *range(100_000, 1_000_001, 100_000))
NEAR = 0.01  # A whole run's goal is this far below where one process ends.


class Trainer:
    """A subprocess that runs one_run.py. `tell` sends it a command, and `answer` waits for the reply."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.one_run"],
            cwd=CHECKOUT,
            env=os.environ | {"PYTHONWARNINGS": "ignore"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def tell(self, command: str, **keywords: object) -> None:
        print(json.dumps([command, keywords]), file=self._process.stdin, flush=True)

    def answer(self) -> object:
        return json.loads(self._process.stdout.readline())

    def close(self) -> None:
        self._process.communicate()


def _together(trainers: list[Trainer], command: str, **keywords: object) -> list[object]:
    """Has the trainers carry out a command at the same time, and returns their replies."""
    for trainer in trainers:
        trainer.tell(command, **keywords)
    return [trainer.answer() for trainer in trainers]


class Side(NamedTuple):
    """Trainers that run at the same time, and their flags."""

    trainers: list[Trainer]
    flags: Settings


class Race(NamedTuple):
    """The measurements of each turn. Each array is [trainers, seeds, turns]."""

    steps: np.ndarray
    seconds: np.ndarray
    efficiencies: np.ndarray  # Zeros, unless the race was validated.

    def rates(self) -> np.ndarray:
        """Returns the steps a second, [trainers, seeds], without the first turn."""
        return self.steps[..., 1:].sum(-1) / self.seconds[..., 1:].sum(-1)


def _race(sides: list[Side], turns: Sequence[int], validates: bool = False) -> Race:
    """Trains the sides by turns, on each seed. `turns` has the step at which each turn ends."""
    trainers = [trainer for side in sides for trainer in side.trainers]
    race = Race(*np.zeros((3, len(trainers), len(SEEDS), len(turns))))
    for seed in SEEDS:
        for side in sides:
            for trainer in side.trainers:
                trainer.tell("begin", seed=seed, **side.flags)
        for trainer in trainers:
            trainer.answer()
        for turn, until in enumerate(turns):
            replies = [reply for side in sides for reply in _together(side.trainers, "train", until=until)]
            race.steps[:, seed, turn], race.seconds[:, seed, turn] = np.transpose(replies)
        if validates:
            race.efficiencies[:, seed] = _together(trainers, "efficiencies")
        _together(trainers, "stop")
    return race


def _by_seed(ratios: np.ndarray) -> str:
    return f"by seed {ratios.min():.2f}x to {ratios.max():.2f}x"


def _seconds_to(goal: float, seconds: np.ndarray, efficiencies: np.ndarray) -> float:
    """Returns when the efficiency first reaches the goal, interpolated within a turn, or else infinity."""
    times = np.append(0, seconds.cumsum())
    scores = np.append(0, efficiencies)
    first = int(np.argmax(scores >= goal))
    if not first:
        return np.inf
    return float(np.interp(goal, scores[first - 1 : first + 1], times[first - 1 : first + 1]))


def _goal_row(name: str, goal: float, race: Race) -> Row:
    """Compares the times to a goal, in a race whose sides are two workers and then one process."""
    mean_times, seed_times = [], []
    for seconds, efficiencies in zip(race.seconds, race.efficiencies, strict=True):
        mean_times.append(_seconds_to(goal, seconds.mean(0), efficiencies.mean(0)))
        seed_times.append([_seconds_to(goal, seconds[seed], efficiencies[seed]) for seed in SEEDS])
    with_workers, alone = mean_times
    final_efficiencies = race.efficiencies[..., -1].mean(1)
    total_seconds = race.seconds.sum((1, 2))
    note = (
        f"{_by_seed(np.divide(seed_times[1], seed_times[0]))}; "
        f"the whole run {total_seconds[1] / total_seconds[0]:.2f}x, "
        f"to {final_efficiencies[1]:.3f} alone and {final_efficiencies[0]:.3f} with workers"
    )
    what = f"{name} to efficiency {goal}, one process"
    return Row(what, alone, "two workers", with_workers, "s", "1.4x", note)


def workers(corpus: str) -> Iterator[Row]:
    """Compares two workers with one process, in steps a second and in the time to a goal.

    Two independent runs at once show the most that this machine could gain from a second process.
    """
    with ExitStack() as stack:
        driver, alone, *pair = (stack.enter_context(closing(Trainer())) for _ in range(4))
        for name, flags in ALGORITHMS.items():
            sides = [Side([driver], flags | {"workers": 2}), Side([alone], flags), Side(pair, flags)]
            worker_rates, alone_rates, *pair_rates = _race(sides, range(TURN, 4 * TURN + 1, TURN)).rates()
            worker_rate, alone_rate = worker_rates.mean(), alone_rates.mean()
            ceiling = sum(pair_rates).mean()
            gain = f"two independent runs, at {ceiling / alone_rate:.2f}x"
            note = f"{_by_seed(worker_rates / alone_rates)}; {worker_rate / ceiling:.0%} of {gain}"
            yield Row(f"{name}, two workers", worker_rate, "one process", alone_rate, "steps/s", "90%", note)
        for name, (agent_flags, goal) in GOALS.items():
            flags = agent_flags | {"corpus": corpus, "height": 6, "steps": GOAL_TURNS[-1]}
            sides = [Side([driver], flags | {"workers": 2}), Side([alone], flags)]
            yield _goal_row(name, goal, _race(sides, GOAL_TURNS, validates=True))


def whole_runs(_: str) -> Iterator[Row]:
    """Compares two workers with one process over runs of a million steps."""
    with closing(Trainer()) as driver, closing(Trainer()) as alone:
        for name, flags in WHOLE_RUNS.items():
            sides = [Side([driver], flags | {"workers": 2}), Side([alone], flags)]
            race = _race(sides, WHOLE_TURNS, validates=True)
            final_efficiency_alone = race.efficiencies[1, :, -1].mean()
            yield _goal_row(name, round(final_efficiency_alone - NEAR, 3), race)


def tiers(_: str) -> Iterator[Row]:
    """Compares the time of a training step on long sentences and on short ones."""
    # An early handover has the agent itself play, as it does for most of a run.
    flags = ALGORITHMS["DAgger"] | {"handover_fraction": 0.01}
    with closing(Trainer()) as first, closing(Trainer()) as second:
        sides = [Side([first], flags | {"tier": "long"}), Side([second], flags)]
        long, easy = 1e6 / _race(sides, range(2 * TURN, 6 * TURN + 1, TURN)).rates()
    note = _by_seed(long / easy)
    yield Row("A training step on `long`", long.mean(), "on `easy`", easy.mean(), "µs", "1.5x at most", note)
