"""A packed batch as the flat arrays that compiled code reads, and hashes of its states.

The states of an episode share its words and edges, and each sees a prefix of them. A state's *view* gives the
ranges of rows that belong to it.
"""

from typing import NamedTuple

import numpy as np

from rllib_parse.core.packed import Packed
from rllib_parse.utils.compiled import NONE, hash_combine, jit, jit_no_alloc

# The columns of a view: for each table, the state's first row and the row past its last.
WORDS_FROM, WORDS_TO, EDGES_FROM, EDGES_TO, CANDIDATES_FROM, CANDIDATES_TO, END_SEEN = range(7)


class FlatBatch(NamedTuple):
    """The tables of a batch of chart observations, and each state's view of them."""

    words: np.ndarray  # [words]
    edges: np.ndarray  # [edges, 5]
    views: np.ndarray  # [states, 7]
    candidates: np.ndarray  # [candidates, 8]


class _RowOffsets(NamedTuple):
    """Where the rows of each episode begin, or for the candidates, those of each state."""

    states: np.ndarray
    words: np.ndarray
    edges: np.ndarray
    candidates: np.ndarray


def host_views(observations: Packed[np.ndarray]) -> FlatBatch:
    """Returns the observations as flat arrays, with a view for each state. The tables are not copied."""
    states, candidates = observations.states, observations.candidates
    words, edges = observations.sequences["words"], observations.sequences["edges"]
    offsets = _RowOffsets(states.offsets, words.offsets, edges.offsets, candidates.offsets)
    views = _build_views(offsets, states["words"], states["edges"], states["end_seen"])
    return FlatBatch(words.values.ravel(), edges.values, views, candidates.values)


@jit(boundscheck=True)
def _build_views(
    offsets: _RowOffsets, word_counts: np.ndarray, edge_counts: np.ndarray, end_seen: np.ndarray
) -> np.ndarray:
    """Returns the views [states, 7], from the three columns of the states."""
    first_state, first_word, first_edge, first_candidate = offsets
    views = np.empty((len(end_seen), END_SEEN + 1), np.int64)
    for episode in range(len(first_state) - 1):
        for state in range(first_state[episode], first_state[episode + 1]):
            views[state, WORDS_FROM] = first_word[episode]
            views[state, WORDS_TO] = first_word[episode] + word_counts[state]
            views[state, EDGES_FROM] = first_edge[episode]
            views[state, EDGES_TO] = first_edge[episode] + edge_counts[state]
            views[state, CANDIDATES_FROM] = first_candidate[state]
            views[state, CANDIDATES_TO] = first_candidate[state + 1]
            views[state, END_SEEN] = end_seen[state]
    return views


@jit(boundscheck=True)
def view_digests(batch: FlatBatch, seeds: np.ndarray) -> np.ndarray:
    """Returns three hashes for each state [states, 3], which all start from the state's seed.

    They cover its words without the last; all its words and `end_seen`; and the whole state.
    """
    words, edges, views, candidates = batch
    digests = np.empty((len(views), 3), np.int64)
    for state in range(len(views)):
        view = views[state]
        digest = without_last_word = seeds[state]
        for word in words[view[WORDS_FROM] : view[WORDS_TO]]:
            without_last_word = digest
            digest = hash_combine(digest, word)
        if view[END_SEEN]:
            digest = hash_combine(digest, NONE)
        digests[state, 0] = without_last_word
        digests[state, 1] = digest
        digest = rows_digest(digest, edges[view[EDGES_FROM] : view[EDGES_TO]])
        digests[state, 2] = rows_digest(digest, candidates[view[CANDIDATES_FROM] : view[CANDIDATES_TO]])
    return digests


@jit_no_alloc
def rows_digest(digest: int, rows: np.ndarray) -> int:
    """Returns the hash `digest`, extended by the rows of a matrix."""
    for row in range(len(rows)):
        key = 0  # The rows' keys are independent, so the processor works on several at once.
        for column in range(rows.shape[1]):
            key = key * 1_000_003 + rows[row, column]
        digest = hash_combine(digest, key)
    return hash_combine(digest, len(rows))
