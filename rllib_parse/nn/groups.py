"""Draws and softmaxes within each state's group of candidates."""

import numpy as np
import torch
from torch import Tensor

from rllib_parse.core.choices import best_choices as best_choices
from rllib_parse.core.packed import Rows
from rllib_parse.utils.compiled import jit


def sampled_choices(
    logits: np.ndarray, candidates: Rows[np.ndarray], stream: np.random.Generator
) -> np.ndarray:
    """[states]: a draw from the softmax of `logits` [candidates]."""
    best = logits[candidates.offsets[:-1] + best_choices(logits, candidates)]
    odds = np.exp(logits - np.repeat(best, candidates.sizes))
    return _drawn(odds, candidates.offsets, stream.random(len(best)))


@jit(boundscheck=True)
def _drawn(odds: np.ndarray, offsets: np.ndarray, draws: np.ndarray) -> np.ndarray:
    choices = np.empty(len(draws), np.int64)
    for state in range(len(draws)):
        own = odds[offsets[state] : offsets[state + 1]]
        left = draws[state] * own.sum()
        for choice in range(len(own)):
            if own[choice] > 0:  # Rounding must not let a draw run on to an impossible choice.
                choices[state], left = choice, left - own[choice]
                if left < 0:
                    break
    return choices


def chosen_log_probabilities(
    logits: np.ndarray, candidates: Rows[np.ndarray], choices: np.ndarray
) -> np.ndarray:
    """[states]: the log-probability of each of `choices`, under `logits` [candidates]."""
    first = candidates.offsets[:-1]
    shifted = logits - np.repeat(np.maximum.reduceat(logits, first), candidates.sizes)
    return shifted[first + choices] - np.log(np.add.reduceat(np.exp(shifted), first))


def softmax(logits: np.ndarray, candidates: Rows[np.ndarray]) -> np.ndarray:
    first, group = candidates.offsets[:-1], candidates.group
    weights = np.exp(logits.astype(float) - logits[first + best_choices(logits, candidates)][group])
    return weights / np.add.reduceat(weights, first)[group]


def group_sum(values: Tensor, candidates: Rows[Tensor]) -> Tensor:
    """[states], from `values` [candidates]."""
    return values.new_zeros(len(candidates.sizes)).index_add(0, candidates.group, values)


def group_max(values: Tensor, candidates: Rows[Tensor]) -> Tensor:
    """[states], from `values` [candidates], with no gradient."""
    lowest = values.new_full((len(candidates.sizes),), -torch.inf)
    return lowest.scatter_reduce(0, candidates.group, values.detach(), "amax")


def best_rows(scores: Tensor, candidates: Rows[Tensor]) -> Tensor:
    """By state, the row of its best candidate, found on the scores' own device. The oldest wins a tie."""
    is_best = scores == group_max(scores, candidates).index_select(0, candidates.group)
    rows = torch.where(is_best, torch.arange(len(scores), device=scores.device), len(scores))
    return (candidates.offsets[1:] - 1).scatter_reduce(0, candidates.group, rows, "amin")


def log_softmax(logits: Tensor, candidates: Rows[Tensor]) -> Tensor:
    """[candidates]: normalised over each state's own."""
    shifted = logits - group_max(logits, candidates).index_select(0, candidates.group)
    return shifted - group_sum(shifted.exp(), candidates).log().index_select(0, candidates.group)
