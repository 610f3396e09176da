"""What the benchmarks share."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import NamedTuple

HEADER = "| What | Ours | Baseline | Ratio | Reach | Note |\n|---|---|---|---|---|---|"


class Row(NamedTuple):
    what: str
    ours: float
    baseline_name: str
    baseline: float | None
    unit: str
    reach: str
    note: str = ""

    def markdown(self) -> str:
        def number(value: float) -> str:
            return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

        baseline = f"{self.baseline_name}: {number(self.baseline)}" if self.baseline else ""
        ratio = f"{number(self.ours / self.baseline)}x" if self.baseline else ""
        cells = [self.what, f"{number(self.ours)} {self.unit}", baseline, ratio, self.reach, self.note]
        return f"| {' | '.join(cells)} |"


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(*measures: Callable[[], float], repeats: int = 5) -> list[float]:
    """After a warm-up the measures take turns, so that a machine that changes speed treats them alike."""
    for measure in measures:
        measure()
    rounds = [[measure() for measure in measures] for _ in range(repeats)]
    return [median(found) for found in zip(*rounds, strict=True)]


def median_seconds(*works: Callable[[], object], repeats: int = 5) -> list[float]:
    return medians(*[partial(seconds, work) for work in works], repeats=repeats)
