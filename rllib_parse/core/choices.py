"""Greedy choice among each state's candidates. It needs no torch, so that the baselines can use it too."""

import numpy as np

from rllib_parse.core.packed import Rows
from rllib_parse.utils.compiled import jit
from rllib_parse.utils.errors import DivergedError


def best_choices(scores: np.ndarray, candidates: Rows[np.ndarray]) -> np.ndarray:
    """Returns the choices, [states], that have the highest of `scores`, [candidates]. The first wins a tie.

    Raises:
        DivergedError: If a score is NaN, or a state's highest score is infinite.
    """
    choices, is_finite = _argmax_by_state(np.ascontiguousarray(scores), candidates.offsets)
    if not is_finite:
        raise DivergedError("the model's scores are not finite: training has diverged. Try a lower --lr")
    return choices


@jit(boundscheck=True)
def _argmax_by_state(scores: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, bool]:
    choices = np.zeros(len(offsets) - 1, np.int64)
    is_finite = True
    for state in range(len(choices)):
        state_scores = scores[offsets[state] : offsets[state + 1]]
        best_score = state_scores[0]
        for choice in range(1, len(state_scores)):
            if not state_scores[choice] <= best_score:  # Unlike `>`, this is true if either is NaN.
                is_finite &= not np.isnan(best_score)
                choices[state] = choice
                best_score = state_scores[choice]
        is_finite &= np.isfinite(best_score)
    return choices, is_finite
