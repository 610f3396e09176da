"""Draws and softmaxes within each state's group of candidates."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rllib_parse.core.choices import best_choices as best_choices
from rllib_parse.core.packed import Rows
from rllib_parse.models.fused import array_of, is_compiled, vectorised
from rllib_parse.utils.compiled import checked


def sampled_choices(
    logits: np.ndarray, candidates: Rows[np.ndarray], stream: np.random.Generator
) -> np.ndarray:
    """[states]: a draw from the softmax of `logits` [candidates]."""
    best = logits[candidates.offsets[:-1] + best_choices(logits, candidates)]
    odds = np.exp(logits - np.repeat(best, candidates.sizes))
    return _drawn(odds, candidates.offsets, stream.random(len(best)))


@checked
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
    shifted = logits - _spread(np.maximum.reduceat(logits, first), candidates.offsets)
    return shifted[first + choices] - np.log(_sums(np.exp(shifted), candidates.offsets))


def softmax(logits: np.ndarray, candidates: Rows[np.ndarray]) -> np.ndarray:
    first, group = candidates.offsets[:-1], candidates.group
    weights = np.exp(logits.astype(float) - logits[first + best_choices(logits, candidates)][group])
    return weights / np.add.reduceat(weights, first)[group]


def group_sum(values: Tensor, candidates: Rows[Tensor]) -> Tensor:
    """[states], from `values` [candidates]."""
    if is_compiled(values):
        return _GroupSum.apply(values, _offsets(values, candidates))
    return values.new_zeros(len(candidates.sizes)).index_add(0, candidates.group, values)


def group_max(values: Tensor, candidates: Rows[Tensor]) -> Tensor:
    """[states], from `values` [candidates], with no gradient."""
    if is_compiled(values):
        return torch.from_numpy(np.maximum.reduceat(array_of(values), _offsets(values, candidates)[:-1]))
    lowest = values.new_full((len(candidates.sizes),), -torch.inf)
    return lowest.scatter_reduce(0, candidates.group, values.detach(), "amax")


def best_rows(scores: Tensor, candidates: Rows[Tensor]) -> Tensor:
    """By state, the row of its best candidate, found on the scores' own device. The oldest wins a tie."""
    if is_compiled(scores):
        groups: Rows[np.ndarray] = Rows(array_of(scores), _offsets(scores, candidates), ())
        return torch.from_numpy(groups.offsets[:-1] + best_choices(groups.values, groups))
    is_best = scores == group_max(scores, candidates).index_select(0, candidates.group)
    rows = torch.where(is_best, torch.arange(len(scores), device=scores.device), len(scores))
    return (candidates.offsets[1:] - 1).scatter_reduce(0, candidates.group, rows, "amin")


def log_softmax(logits: Tensor, candidates: Rows[Tensor]) -> Tensor:
    """[candidates]: normalised over each state's own."""
    if is_compiled(logits):
        return _LogSoftmax.apply(logits, _offsets(logits, candidates))
    shifted = logits - group_max(logits, candidates).index_select(0, candidates.group)
    return shifted - group_sum(shifted.exp(), candidates).log().index_select(0, candidates.group)


def _offsets(values: Tensor, candidates: Rows[Tensor]) -> np.ndarray:
    offsets = candidates.offsets.numpy()
    if values.shape != (offsets[-1],):
        raise IndexError(f"values of shape {tuple(values.shape)} were given for {offsets[-1]} candidates")
    return offsets


class _GroupSum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, offsets: np.ndarray) -> Tensor:
        context.offsets = offsets
        return torch.from_numpy(_sums(array_of(values), offsets))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return torch.from_numpy(_spread(array_of(gradients[0]), context.offsets)), None


class _LogSoftmax(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, logits: Tensor, offsets: np.ndarray) -> Tensor:
        given = array_of(logits)
        shifted = given - _spread(np.maximum.reduceat(given, offsets[:-1]), offsets)
        odds = np.exp(shifted)
        totals = _sums(odds, offsets)
        context.arrays = odds, totals, offsets
        shifted -= _spread(np.log(totals), offsets)
        return torch.from_numpy(shifted)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        (odds, totals, offsets), outer = context.arrays, array_of(gradients[0])
        return torch.from_numpy(outer - odds * _spread(_sums(outer, offsets) / totals, offsets)), None


@vectorised
def _sums(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(offsets) - 1, np.float32)
    for state in range(len(sums)):
        own, summed = values[offsets[state] : offsets[state + 1]], np.float32(0)
        for row in range(len(own)):
            summed += own[row]
        sums[state] = summed
    return sums


@vectorised
def _spread(by_state: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    by_row = np.empty(offsets[-1], np.float32)
    for state in range(len(by_state)):
        by_row[offsets[state] : offsets[state + 1]] = by_state[state]
    return by_row
