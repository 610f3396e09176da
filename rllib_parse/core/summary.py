"""Aggregates the metrics of many episodes into the figures that results report."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from rllib_parse.core.metrics import Metrics, measured
from rllib_parse.utils.types import Results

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
