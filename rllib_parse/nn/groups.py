"""Sampling, softmax and reductions over each state's candidates.

Scores are flat, [candidates], and the `Rows` of the candidates says which belong to each state. A *choice* is
a candidate's position within its state's group. The NumPy functions serve acting, and the torch ones losses.
"""

import numpy as np
import torch
from torch import Tensor

from rllib_parse.core.packed import Rows
from rllib_parse.core.references import best_choices as best_choices
from rllib_parse.utils.compiled import jit


def sampled_choices(logits: np.ndarray, candidates: Rows[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Returns a choice for each state, [states], sampled from the softmax of `logits` [candidates]."""
    max_logits = logits[candidates.offsets[:-1] + best_choices(logits, candidates)]
    weights = np.exp(logits - np.repeat(max_logits, candidates.sizes))
    return _sample_by_weight(weights, candidates.offsets, rng.random(len(max_logits)))


@jit(boundscheck=True)
def _sample_by_weight(weights: np.ndarray, offsets: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Samples each state's choice in proportion to `weights`, by inverting their cumulative sum."""
    choices = np.empty(len(uniforms), np.int64)
    for state in range(len(uniforms)):
        state_weights = weights[offsets[state] : offsets[state + 1]]
        remaining = uniforms[state] * state_weights.sum()
        for choice in range(len(state_weights)):
            if state_weights[choice] > 0:  # Even with rounding errors, a weight of zero is never chosen.
                choices[state] = choice
                remaining = remaining - state_weights[choice]
                if remaining < 0:
                    break
    return choices


def chosen_log_probabilities(
    logits: np.ndarray, candidates: Rows[np.ndarray], choices: np.ndarray
) -> np.ndarray:
    """Returns the log-probabilities [states] of `choices` [states], under `logits` [candidates]."""
    starts = candidates.offsets[:-1]
    shifted = logits - np.repeat(np.maximum.reduceat(logits, starts), candidates.sizes)
    return shifted[starts + choices] - np.log(np.add.reduceat(np.exp(shifted), starts))


def softmax(logits: np.ndarray, candidates: Rows[np.ndarray]) -> np.ndarray:
    """Returns probabilities [candidates] in float64, which sum to 1 within each state."""
    starts = candidates.offsets[:-1]
    max_logits = logits[starts + best_choices(logits, candidates)]
    weights = np.exp(logits.astype(float) - max_logits[candidates.group])
    return weights / np.add.reduceat(weights, starts)[candidates.group]


def group_sum(values: Tensor, candidates: Rows[Tensor]) -> Tensor:
    """Returns each state's sum, [states], of `values` [candidates]."""
    return values.new_zeros(len(candidates.sizes)).index_add(0, candidates.group, values)


def group_max(values: Tensor, candidates: Rows[Tensor]) -> Tensor:
    """Returns each state's maximum, [states], of `values` [candidates], with no gradient."""
    lowest = values.new_full((len(candidates.sizes),), -torch.inf)
    return lowest.scatter_reduce(0, candidates.group, values.detach(), "amax")


def best_rows(scores: Tensor, candidates: Rows[Tensor]) -> Tensor:
    """Returns [states], the index into `scores` of each state's best candidate. The first wins a tie.

    It runs on the scores' device, so a GPU is not made to wait.
    """
    is_best = scores == group_max(scores, candidates).index_select(0, candidates.group)
    rows = torch.where(is_best, torch.arange(len(scores), device=scores.device), len(scores))
    last_rows = candidates.offsets[1:] - 1
    return last_rows.scatter_reduce(0, candidates.group, rows, "amin")


def log_softmax(logits: Tensor, candidates: Rows[Tensor]) -> Tensor:
    """Returns log-probabilities [candidates], normalised within each state."""
    shifted = logits - group_max(logits, candidates).index_select(0, candidates.group)
    return shifted - group_sum(shifted.exp(), candidates).log().index_select(0, candidates.group)
