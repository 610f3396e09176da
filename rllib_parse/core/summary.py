"""Sums episodes up."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rllib_parse.core.family import Results
from rllib_parse.core.metrics import Metrics, measured

NO_SCORES = Metrics()


class Summary(dict[str, Any]):
    """Figures as JSON holds them, with the `episodes` behind them for intervals."""

    def __init__(self, figures: Mapping[str, Any], episodes: Sequence[Mapping[str, float]] = ()) -> None:
        super().__init__(figures)
        self.episodes = episodes


def summarise(episodes: Sequence[Mapping[str, float]], metrics: Metrics = NO_SCORES) -> Results:
    """Means over episodes, and a family's scores over them all. What cannot be measured is None."""

    def over(name: str, statistic: Callable[[list[float]], np.floating] = np.mean) -> float | None:
        return float(statistic(values)) if (values := measured(episodes, name)) else None

    with_optimum = len(measured(episodes, "optimal_return"))  # A family may know none.
    figures = {
        "episodes": len(episodes),
        **{name: over(name) for name in ("return", "steps", "optimal_return", "regret")},
        "regret_median": over("regret", np.median),
        "regret_p95": over("regret", lambda values: np.percentile(values, 95)),
        "unfinished": int(sum(measured(episodes, "unfinished"))),
        "no_parse": len(episodes) - with_optimum if with_optimum or metrics.objective == "regret" else 0,
        "masked_actions": int(sum(measured(episodes, "masked_actions"))),
        **{score.name: score.over(episodes) for score in metrics.scores},
        **{name: int(sum(values)) for name in metrics.counts if (values := measured(episodes, name))},
    }
    return Summary(figures, episodes)
