"""The metrics of an episode and the scores of a split, and how the former are aggregated into the latter."""

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from rllib_parse.core.protocol import Status
from rllib_parse.utils.types import Results


def episode_metrics(
    total_reward: float, steps: int, optimal_return: float, status: int, masked_actions: int
) -> dict[str, float]:
    """Returns the metrics that every episode reports.

    Where no optimum is known, `optimal_return` is NaN, and so is the regret. The regret of a truncated
    episode is NaN too, since the steps that it did not take would have cost more.
    """
    return {
        "return": total_reward,
        "steps": steps,
        "optimal_return": optimal_return,
        "regret": math.nan if status >= Status.STEP_LIMIT else optimal_return - total_reward,
        "unfinished": int(status != Status.PARSED),
        "masked_actions": masked_actions,
    }


def measured(episodes: Sequence[Mapping[str, float]], name: str) -> list[float]:
    """Returns the values of one metric, leaving out the episodes in which it is missing or NaN."""
    return [episode[name] for episode in episodes if not math.isnan(episode.get(name, math.nan))]


class Score(NamedTuple):
    """A figure for a whole split, such as F1 or BLEU, which is computed from sums over its episodes.

    For example, `Score("accuracy", ("right", "tokens"), percentage)`.

    Attributes:
        name: Its key in results.
        tallies: The names of the counts that episodes report in their detailed metrics.
        formula: Takes the sum of each tally, in order. If it is None, the score is the mean of its one tally.
        higher_is_better: Its direction, or None for a figure that describes agents but does not rank them.
    """

    name: str
    tallies: tuple[str, ...]
    formula: Callable[..., float] | None
    higher_is_better: bool | None = True

    def over(self, episodes: Sequence[Mapping[str, float]]) -> float | None:
        """Computes the score.

        Args:
            episodes: The detailed metrics of each episode.

        Returns:
            The score, or None if no episode has one of its tallies, or if the formula divides by zero.
        """
        values_by_tally = [measured(episodes, name) for name in self.tallies]
        if not self.formula:
            return fmean(values_by_tally[0]) if values_by_tally[0] else None
        if not all(values_by_tally):
            return None
        sums = [float(sum(values)) for values in values_by_tally]
        try:
            return float(self.formula(*sums))
        except ZeroDivisionError:
            return None


def percentage(part: float, whole: float) -> float:
    """Computes a percentage. It is the `formula` of a `Score` such as accuracy.

    Args:
        part: The sum of the first tally.
        whole: The sum of the second.

    Returns:
        `100 * part / whole`.

    Raises:
        ZeroDivisionError: If `whole` is 0. A `Score` then reports None.
    """
    return 100 * part / whole


class Metrics(NamedTuple):
    """What a family measures beyond the return and the regret, and which measure ranks its agents.

    Attributes:
        scores: The figures that are computed over a whole split.
        counts: The names of further metrics of episodes, such as flags, which results add up.
        objective: What sweeps and validation rank by: `regret`, `return` or the name of a score.
        higher_is_better: The direction of the objective.
    """

    scores: tuple[Score, ...] = ()
    counts: tuple[str, ...] = ()
    objective: str = "regret"
    higher_is_better: bool = False

    def is_higher_better(self, measure: str) -> bool | None:
        """Returns the direction of a measure, or None for a score that does not rank.

        Lower is better for all but the return, the scores and the objective.
        """
        if measure == self.objective:
            return self.higher_is_better
        directions = {"return": True, **{score.name: score.higher_is_better for score in self.scores}}
        return directions.get(measure, False)

    @property
    def score_names(self) -> tuple[str, ...]:
        """The name of each of `scores`."""
        return tuple(score.name for score in self.scores)


NO_SCORES = Metrics()  # For a summary of only what every family measures.


class Summary(Results):
    """Figures by name, which also keep the metrics of their `episodes`, for confidence intervals."""

    def __init__(self, figures: Mapping[str, object], episodes: Sequence[Mapping[str, float]] = ()) -> None:
        super().__init__(figures)
        self.episodes = episodes


def summarise(episodes: Sequence[Mapping[str, float]], metrics: Metrics = NO_SCORES) -> Results:
    """Returns means and counts over episodes, and the family's scores. What cannot be measured is None."""

    def aggregate(name: str, statistic: Callable[[list[float]], np.floating] = np.mean) -> float | None:
        values = measured(episodes, name)
        return float(statistic(values)) if values else None

    # An episode with no optimal return is on a sentence with no parse, unless the family knows no optima.
    episodes_with_optimum = len(measured(episodes, "optimal_return"))
    knows_optima = episodes_with_optimum > 0 or metrics.objective == "regret"
    figures = {
        "episodes": len(episodes),
        **{name: aggregate(name) for name in ("return", "steps", "optimal_return", "regret")},
        "regret_median": aggregate("regret", np.median),
        "regret_p95": aggregate("regret", lambda values: np.percentile(values, 95)),
        "unfinished": int(sum(measured(episodes, "unfinished"))),
        "no_parse": len(episodes) - episodes_with_optimum if knows_optima else 0,
        "masked_actions": int(sum(measured(episodes, "masked_actions"))),
        **{score.name: score.over(episodes) for score in metrics.scores},
    }
    for name in metrics.counts:
        if counts := measured(episodes, name):
            figures[name] = int(sum(counts))
    return Summary(figures, episodes)
