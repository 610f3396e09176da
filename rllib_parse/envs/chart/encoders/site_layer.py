"""The reader's output layer: a hidden vector for each site, and a score for each (site, outcome) pair.

A site's hidden vector is the ReLU of a sum of looked-up rows. The compiled form holds one such vector at a
time, and its backward pass skips the pairs that have no gradient.
"""

from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from rllib_parse.envs.chart.features.sites import OUTCOME, SITE
from rllib_parse.nn.fused import can_use_kernels, contiguous_array, zeros_like_table
from rllib_parse.nn.lanes import (
    Lanes,
    empty_aligned_table,
    filled,
    lanes_for,
    load,
    store,
    total,
    where_positive,
)
from rllib_parse.nn.sparse import sum_rows
from rllib_parse.utils.compiled import jit_no_alloc

Indices = np.ndarray | Tensor
FADED = -30.0  # The score of a pair that has no site.


class _SiteTables(NamedTuple):
    """The three tables of `score_sites`, or their gradients."""

    words: np.ndarray
    features: np.ndarray
    outputs: np.ndarray


class _SiteIndices(NamedTuple):
    """The three indices of `score_sites`."""

    words: np.ndarray
    features: np.ndarray
    pairs: np.ndarray


class _Context(Protocol):
    """What the forward pass saves for the backward pass."""

    tables: _SiteTables
    indices: _SiteIndices


def score_sites(
    words: Tensor,
    features: Tensor,
    outputs: Tensor,
    word_index: Indices,
    feature_index: Indices,
    pairs: Indices,
) -> Tensor:
    """Returns each pair's score [pairs]: the dot product of its site's vector and its row of `outputs`.

    Args:
        words: A table [any, width].
        features: A table [any, width].
        outputs: A table [outcomes, width].
        word_index: [sites, any]: the rows of `words` that each site sums. An index of -1 is left out.
        feature_index: [sites, any]: the rows of `features` that each site sums.
        pairs: [pairs, 2 or more]. A row starts with its site, or -1 for none, and its row of `outputs`.
    """
    if not can_use_kernels(words):
        return score_sites_in_torch(words, features, outputs, word_index, feature_index, pairs)
    indices = _SiteIndices(np.asarray(word_index), np.asarray(feature_index), np.asarray(pairs))
    return _ScoreSites.apply(words, features, outputs, indices)


def score_sites_in_torch(
    words: Tensor,
    features: Tensor,
    outputs: Tensor,
    word_index: Indices,
    feature_index: Indices,
    pairs: Indices,
) -> Tensor:
    """Computes `score_sites` with torch's own operations, on any device."""
    word_rows, feature_rows, pair_rows = (
        torch.as_tensor(index).to(words.device, torch.int64) for index in (word_index, feature_index, pairs)
    )
    hidden = (sum_rows(words, word_rows) + sum_rows(features, feature_rows)).relu()
    sites, outcomes = pair_rows[:, SITE], pair_rows[:, OUTCOME]
    scores = (hidden @ outputs.T).flatten().index_select(0, sites.clamp(min=0) * len(outputs) + outcomes)
    return torch.where(sites >= 0, scores, FADED)


class _ScoreSites(torch.autograd.Function):
    """The compiled form of `score_sites`, for a CPU."""

    @staticmethod
    def forward(
        context: _Context, words: Tensor, features: Tensor, outputs: Tensor, indices: _SiteIndices
    ) -> Tensor:
        context.tables = _SiteTables(
            contiguous_array(words), contiguous_array(features), contiguous_array(outputs)
        )
        context.indices = indices
        width = words.shape[1]
        scores = np.full(len(indices.pairs), FADED, np.float32)
        _forward(context.tables, indices, empty_aligned_table(1, width), scores, lanes_for(width))
        return torch.from_numpy(scores)

    @staticmethod
    def backward(context: _Context, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        tables, indices = context.tables, context.indices
        width = tables.words.shape[1]
        table_gradients = _SiteTables(*map(zeros_like_table, tables))
        scratch = empty_aligned_table(1, width), np.empty(len(indices.pairs), np.int64)
        _backward(tables, indices, contiguous_array(gradients[0]), scratch, table_gradients, lanes_for(width))
        return *map(torch.from_numpy, table_gradients), None


@jit_no_alloc(forceinline=True)
def _fill_hidden(
    tables: _SiteTables, indices: _SiteIndices, site: int, hidden: np.ndarray, lanes: Lanes
) -> None:
    """Writes the site's hidden vector into `hidden` [1, width]."""
    words, features, _ = tables
    word_index, feature_index, _ = indices
    for unit in range(0, words.shape[1], len(lanes)):
        summed = filled(0, lanes)
        for column in range(word_index.shape[1]):
            if word_index[site, column] >= 0:
                summed = summed + load(words, word_index[site, column], unit, lanes)
        for column in range(feature_index.shape[1]):
            summed = summed + load(features, feature_index[site, column], unit, lanes)
        store(hidden, 0, unit, where_positive(summed, summed))


@jit_no_alloc
def _forward(
    tables: _SiteTables, indices: _SiteIndices, hidden: np.ndarray, scores: np.ndarray, lanes: Lanes
) -> None:
    """Writes the scores of the pairs that have a site. Consecutive pairs of a site share its vector."""
    outputs, pairs = tables.outputs, indices.pairs
    site = -1
    for pair in range(len(pairs)):
        if pairs[pair, SITE] < 0:
            continue
        if pairs[pair, SITE] != site:
            site = pairs[pair, SITE]
            _fill_hidden(tables, indices, site, hidden, lanes)
        score = filled(0, lanes)
        for unit in range(0, outputs.shape[1], len(lanes)):
            score = score + load(hidden, 0, unit, lanes) * load(outputs, pairs[pair, OUTCOME], unit, lanes)
        scores[pair] = total(score)


@jit_no_alloc
def _backward(
    tables: _SiteTables,
    indices: _SiteIndices,
    score_gradients: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray],
    gradients: _SiteTables,
    lanes: Lanes,
) -> None:
    """Adds the tables' gradients to `gradients`, one site at a time.

    `scratch` has room for a hidden vector [1, width], and for a list of pairs [pairs].
    """
    outputs, pairs = tables.outputs, indices.pairs
    hidden, active_pairs = scratch
    stop = 0
    while stop < len(pairs):
        site = pairs[stop, SITE]
        if site < 0:
            stop += 1
            continue
        # List the site's pairs that have a gradient, without a branch for each.
        active_count = 0
        while stop < len(pairs) and (pairs[stop, SITE] == site or pairs[stop, SITE] < 0):
            active_pairs[active_count] = stop
            active_count += (pairs[stop, SITE] == site) & (score_gradients[stop] != 0)
            stop += 1
        if not active_count:
            continue
        _fill_hidden(tables, indices, site, hidden, lanes)
        for unit in range(0, outputs.shape[1], len(lanes)):
            activations = load(hidden, 0, unit, lanes)
            hidden_gradient = filled(0, lanes)
            for pair in active_pairs[:active_count]:
                score_gradient = filled(score_gradients[pair], lanes)
                row = pairs[pair, OUTCOME]
                output_gradient = load(gradients.outputs, row, unit, lanes) + score_gradient * activations
                store(gradients.outputs, row, unit, output_gradient)
                hidden_gradient = hidden_gradient + score_gradient * load(outputs, row, unit, lanes)
            hidden_gradient = where_positive(activations, hidden_gradient)
            for row in indices.words[site]:
                if row >= 0:
                    store(
                        gradients.words, row, unit, load(gradients.words, row, unit, lanes) + hidden_gradient
                    )
            for row in indices.features[site]:
                store(
                    gradients.features,
                    row,
                    unit,
                    load(gradients.features, row, unit, lanes) + hidden_gradient,
                )
