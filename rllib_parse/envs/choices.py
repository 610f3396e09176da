"""From candidates' scores to choices. It needs no torch, so the baselines can use it too."""

import numpy as np

from rllib_parse.envs.protocol import Rows
from rllib_parse.errors import DivergedError


def best_choices(scores: np.ndarray, candidates: Rows[np.ndarray]) -> np.ndarray:
    """By state, the choice with the highest score. The oldest wins a tie."""
    first = candidates.offsets[:-1]
    best = np.maximum.reduceat(scores, first)
    if not np.isfinite(best).all():
        raise DivergedError("the model's scores are not finite: training has diverged. Try a lower --lr")
    winners = np.flatnonzero(scores == np.repeat(best, candidates.sizes))
    return winners[np.searchsorted(winners, first)] - first
