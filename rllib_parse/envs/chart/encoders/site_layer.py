"""A hidden layer for each site, and an output for each pair of a site and an outcome.

A site's hidden vector is `relu` of a sum of looked-up rows. The compiled form keeps one such vector at a
time, and skips the pairs that have no gradient.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rllib_parse.nn.fused import array_of, is_compiled, zeros_like_table
from rllib_parse.nn.lanes import Lanes, empty_table, filled, lanes_for, load, store, total, where_positive
from rllib_parse.utils.compiled import jit_no_alloc

Indices = np.ndarray | Tensor
Tables = tuple[np.ndarray, ...]  # The words, the features and the outputs.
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
        tables, (word_index, feature_index, pairs) = tuple(map(array_of, arguments[:3])), arguments[3:]
        context.arrays = tables, word_index, feature_index, pairs
        width, scores = tables[0].shape[1], np.full(len(pairs), FADED, np.float32)
        _forward(tables, word_index, feature_index, pairs, empty_table(1, width), scores, lanes_for(width))
        return torch.from_numpy(scores)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        tables, word_index, feature_index, pairs = context.arrays
        gradient, width = array_of(gradients[0]), tables[0].shape[1]
        scratch, learnt = empty_table(1, width), np.empty(len(pairs), np.int64)
        for_tables = tuple(map(zeros_like_table, tables))
        _backward(
            tables, word_index, feature_index, pairs, gradient, scratch, learnt, for_tables, lanes_for(width)
        )
        return *map(torch.from_numpy, for_tables), None, None, None


@jit_no_alloc(forceinline=True)
def _fill_hidden(
    tables: Tables,
    word_index: np.ndarray,
    feature_index: np.ndarray,
    site: int,
    scratch: np.ndarray,
    lanes: Lanes,
) -> None:
    """Writes the site's hidden vector into `scratch` [1, width]."""
    words, features, _ = tables
    for unit in range(0, words.shape[1], len(lanes)):
        summed = filled(0, lanes)
        for place in range(word_index.shape[1]):
            if word_index[site, place] >= 0:
                summed = summed + load(words, word_index[site, place], unit, lanes)
        for place in range(feature_index.shape[1]):
            summed = summed + load(features, feature_index[site, place], unit, lanes)
        store(scratch, 0, unit, where_positive(summed, summed))


@jit_no_alloc
def _forward(
    tables: Tables,
    word_index: np.ndarray,
    feature_index: np.ndarray,
    pairs: np.ndarray,
    scratch: np.ndarray,
    scores: np.ndarray,
    lanes: Lanes,
) -> None:
    outputs, site = tables[2], -1
    for pair in range(len(pairs)):
        if pairs[pair, 0] < 0:
            continue
        if pairs[pair, 0] != site:
            site = pairs[pair, 0]
            _fill_hidden(tables, word_index, feature_index, site, scratch, lanes)
        score = filled(0, lanes)
        for unit in range(0, outputs.shape[1], len(lanes)):
            score = score + load(scratch, 0, unit, lanes) * load(outputs, pairs[pair, 1], unit, lanes)
        scores[pair] = total(score)


@jit_no_alloc
def _backward(
    tables: Tables,
    word_index: np.ndarray,
    feature_index: np.ndarray,
    pairs: np.ndarray,
    gradient: np.ndarray,
    scratch: np.ndarray,
    learnt: np.ndarray,
    for_tables: Tables,
    lanes: Lanes,
) -> None:
    outputs, (for_words, for_features, for_outputs), stop = tables[2], for_tables, 0
    while stop < len(pairs):
        site = pairs[stop, 0]
        if site < 0:
            stop += 1
            continue
        count = 0  # Of the site's pairs that have a gradient, which go into `learnt`.
        while stop < len(pairs) and (pairs[stop, 0] == site or pairs[stop, 0] < 0):
            learnt[count] = stop
            count, stop = count + ((pairs[stop, 0] == site) & (gradient[stop] != 0)), stop + 1
        if not count:
            continue
        _fill_hidden(tables, word_index, feature_index, site, scratch, lanes)
        for unit in range(0, outputs.shape[1], len(lanes)):
            hidden, passed = load(scratch, 0, unit, lanes), filled(0, lanes)
            for pair in learnt[:count]:
                outer, row = filled(gradient[pair], lanes), pairs[pair, 1]
                store(for_outputs, row, unit, load(for_outputs, row, unit, lanes) + outer * hidden)
                passed = passed + outer * load(outputs, row, unit, lanes)
            passed = where_positive(hidden, passed)
            for row in word_index[site]:
                if row >= 0:
                    store(for_words, row, unit, load(for_words, row, unit, lanes) + passed)
            for row in feature_index[site]:
                store(for_features, row, unit, load(for_features, row, unit, lanes) + passed)
