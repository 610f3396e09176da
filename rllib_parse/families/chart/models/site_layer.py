"""A hidden layer for each site, and an output for each pair of a site and an outcome.

A site's hidden vector is `relu` of a sum of looked-up rows. The compiled form keeps one such vector at a
time, and skips the pairs that have no gradient.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rllib_parse.models.fused import is_compiled, vectorised

Indices = np.ndarray | Tensor
FADED = -30.0  # The output of a pair that has no site.


def score_sites(words: Tensor, features: Tensor, outputs: Tensor, *indices: Indices) -> Tensor:
    """By pair. `indices` are [sites, any] into `words`, [sites, any] into `features`, and [pairs, 2 or more].

    A word of -1 is left out. A pair starts with its site, or -1, and its row of `outputs`.
    """
    if is_compiled(words):
        return _Sites.apply(words, features, outputs, *map(np.asarray, indices))
    return score_sites_in_torch(words, features, outputs, *indices)


def score_sites_in_torch(words: Tensor, features: Tensor, outputs: Tensor, *indices: Indices) -> Tensor:
    word_index, feature_index, pairs = (torch.as_tensor(one).to(words.device, torch.int64) for one in indices)
    present = (word_index >= 0).to(words.dtype)
    hidden = functional.embedding_bag(word_index.clamp(min=0), words, mode="sum", per_sample_weights=present)
    hidden = (hidden + functional.embedding_bag(feature_index, features, mode="sum")).relu()
    return torch.where(pairs[:, 0] >= 0, (hidden @ outputs.T)[pairs[:, 0], pairs[:, 1]], FADED)


class _Sites(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *arguments: Any) -> Tensor:
        context.arrays = *(tensor.detach().contiguous().numpy() for tensor in arguments[:3]), *arguments[3:]
        return torch.from_numpy(_forward(*context.arrays))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        found = _backward(*context.arrays, gradients[0].contiguous().numpy())
        return *map(torch.from_numpy, found), None, None, None


@numba.njit(inline="always")
def _add_rows(table: np.ndarray, index: np.ndarray, site: int, total: np.ndarray) -> None:
    for place in range(index.shape[1]):
        if index[site, place] >= 0:
            row = np.uint64(index[site, place])
            for unit in range(len(total)):
                total[unit] += table[row, unit]


@numba.njit(inline="always")
def _spread(gradient: np.ndarray, index: np.ndarray, site: int, table: np.ndarray) -> None:
    for place in range(index.shape[1]):
        if index[site, place] >= 0:
            row = np.uint64(index[site, place])
            for unit in range(len(gradient)):
                table[row, unit] += gradient[unit]


@numba.njit(inline="always")
def _fill_hidden(
    words: np.ndarray,
    features: np.ndarray,
    word_index: np.ndarray,
    feature_index: np.ndarray,
    site: int,
    hidden: np.ndarray,
) -> None:
    hidden[:] = 0
    _add_rows(words, word_index, site, hidden)
    _add_rows(features, feature_index, site, hidden)
    for unit in range(len(hidden)):
        hidden[unit] = np.float32(0) if hidden[unit] < 0 else hidden[unit]


@vectorised
def _forward(
    words: np.ndarray,
    features: np.ndarray,
    outputs: np.ndarray,
    word_index: np.ndarray,
    feature_index: np.ndarray,
    pairs: np.ndarray,
) -> np.ndarray:
    scores, hidden, site = np.full(len(pairs), FADED, np.float32), np.empty_like(outputs[0]), -1
    for pair in range(len(pairs)):
        if pairs[pair, 0] < 0:
            continue
        if pairs[pair, 0] != site:
            site = pairs[pair, 0]
            _fill_hidden(words, features, word_index, feature_index, site, hidden)
        score, row = np.float32(0), np.uint64(pairs[pair, 1])
        for unit in range(len(hidden)):
            score += hidden[unit] * outputs[row, unit]
        scores[pair] = score
    return scores


@vectorised
def _backward(
    words: np.ndarray,
    features: np.ndarray,
    outputs: np.ndarray,
    word_index: np.ndarray,
    feature_index: np.ndarray,
    pairs: np.ndarray,
    gradient: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    for_words, for_features, for_outputs = (
        np.zeros_like(words),
        np.zeros_like(features),
        np.zeros_like(outputs),
    )
    hidden, passed, site = np.empty_like(outputs[0]), np.zeros_like(outputs[0]), -1
    for pair in range(len(pairs) + 1):  # The last turn only finishes the last site.
        is_last = pair == len(pairs)
        if not is_last and (gradient[pair] == 0 or pairs[pair, 0] < 0):
            continue
        if is_last or pairs[pair, 0] != site:
            if site >= 0:
                for unit in range(len(hidden)):
                    passed[unit] = passed[unit] if hidden[unit] > 0 else np.float32(0)
                _spread(passed, word_index, site, for_words)
                _spread(passed, feature_index, site, for_features)
            if is_last:
                break
            site, passed[:] = pairs[pair, 0], 0
            _fill_hidden(words, features, word_index, feature_index, site, hidden)
        outer, row = gradient[pair], np.uint64(pairs[pair, 1])
        for unit in range(len(hidden)):
            for_outputs[row, unit] += outer * hidden[unit]
            passed[unit] += outer * outputs[row, unit]
    return for_words, for_features, for_outputs
