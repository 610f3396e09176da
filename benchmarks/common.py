"""The row that every benchmark reports, and functions for timing."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import NamedTuple

HEADER = "| What | Ours | Baseline | Ratio | Reach | Note |\n|---|---|---|---|---|---|"


class Row(NamedTuple):
    """A measurement beside its baseline, as a row of the table under `HEADER`."""

    what: str
    ours: float
    baseline_name: str
    baseline: float | None
    unit: str
    reach: str  # The target, usually for the ratio of `ours` to `baseline`.
    note: str = ""

    def markdown(self) -> str:
        def number(value: float) -> str:
            return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

        baseline = f"{self.baseline_name}: {number(self.baseline)}" if self.baseline else ""
        ratio = f"{number(self.ours / self.baseline)}x" if self.baseline else ""
        cells = [self.what, f"{number(self.ours)} {self.unit}", baseline, ratio, self.reach, self.note]
        return f"| {' | '.join(cells)} |"


def seconds(work: Callable[[], object]) -> float:
    """Returns the wall-clock time of one call."""
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(*measures: Callable[[], float], repeats: int = 5) -> list[float]:
    """Returns the median of each measure, after a call that warms it up.

    The measures take turns, so that a machine that changes speed treats them alike.
    """
    for measure in measures:
        measure()
    rounds = [[measure() for measure in measures] for _ in range(repeats)]
    return [median(samples) for samples in zip(*rounds, strict=True)]


def median_seconds(*works: Callable[[], object], repeats: int = 5) -> list[float]:
    """Returns the median wall-clock time of each function."""
    return medians(*[partial(seconds, work) for work in works], repeats=repeats)
