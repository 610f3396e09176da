"""What a family measures, and which measure ranks its agents."""

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from rllib_parse.core.protocol import Status


def episode_metrics(
    total: float, steps: int, optimal: float, status: int, masked_actions: int
) -> dict[str, float]:
    """What every episode reports. Where no optimum is known, `optimal` is NaN, and so is the regret.

    So is that of an episode that was cut short, since the steps that it was spared would have cost more.
    """
    return {
        "return": total,
        "steps": steps,
        "optimal_return": optimal,
        "regret": math.nan if status >= Status.STEP_LIMIT else optimal - total,
        "unfinished": int(status != Status.PARSED),
        "masked_actions": masked_actions,
    }


def measured(episodes: Sequence[Mapping[str, float]], name: str) -> list[float]:
    """One metric, from the episodes that have it."""
    return [episode[name] for episode in episodes if not math.isnan(episode.get(name, math.nan))]


class Score(NamedTuple):
    """A figure for a whole split, such as F1. Episodes report `tallies`, and `formula` takes their sums."""

    name: str
    tallies: tuple[str, ...]
    formula: Callable[..., float] | None  # With none, it is the mean of its one tally.
    higher_is_better: bool | None = True  # None for a figure that describes, and does not rank.

    def over(self, episodes: Sequence[Mapping[str, float]]) -> float | None:
        """None if no episode has its tallies, or if they give nothing to divide by."""
        values = [measured(episodes, name) for name in self.tallies]
        if not self.formula:
            return fmean(values[0]) if values[0] else None
        try:
            return float(self.formula(*(float(sum(own)) for own in values))) if all(values) else None
        except ZeroDivisionError:
            return None


def percentage(part: float, whole: float) -> float:
    return 100 * part / whole


class Metrics(NamedTuple):
    scores: tuple[Score, ...] = ()
    counts: tuple[str, ...] = ()  # Episodes' own flags, which results add up.
    objective: str = "regret"  # What sweeps rank by: `regret`, `return` or a score.
    higher_is_better: bool = False

    def is_higher_better(self, measure: str) -> bool | None:
        if measure == self.objective:
            return self.higher_is_better
        return {"return": True, **{one.name: one.higher_is_better for one in self.scores}}.get(measure, False)

    @property
    def score_names(self) -> tuple[str, ...]:
        return tuple(score.name for score in self.scores)
