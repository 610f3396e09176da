"""From candidates' scores to choices. It needs no torch, so the baselines can use it too."""

import numpy as np

from rllib_parse.core.packed import Rows
from rllib_parse.utils.compiled import jit
from rllib_parse.utils.errors import DivergedError


def best_choices(scores: np.ndarray, candidates: Rows[np.ndarray]) -> np.ndarray:
    """[states]: the choice with the highest of `scores` [candidates]. The first wins a tie."""
    choices, is_finite = _best(np.ascontiguousarray(scores), candidates.offsets)
    if not is_finite:
        raise DivergedError("the model's scores are not finite: training has diverged. Try a lower --lr")
    return choices


@jit(boundscheck=True)
def _best(scores: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, bool]:
    choices, is_finite = np.zeros(len(offsets) - 1, np.int64), True
    for state in range(len(choices)):
        own = scores[offsets[state] : offsets[state + 1]]
        best = own[0]
        for choice in range(1, len(own)):
            if not own[choice] <= best:
                is_finite &= not np.isnan(best)
                choices[state], best = choice, own[choice]
        is_finite &= np.isfinite(best)
    return choices, is_finite
