"""Says where each state's words, edges and candidates lie in a packed batch, for compiled code."""

import numpy as np

from rllib_parse.core.packed import Packed
from rllib_parse.utils.compiled import (
    NONE,
    jit,
    jit_no_alloc,
    mixed,
)

# The columns of `views`, [states, 7]: the first row and the one past the last, of each table.
WORDS_FROM, WORDS_TO, EDGES_FROM, EDGES_TO, CANDIDATES_FROM, CANDIDATES_TO, END_SEEN = range(7)


def host_views(observations: Packed[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The words [rows], the edges [rows, 5], the views [states, 7] and the candidates [rows, 8]."""
    states, candidates = observations.states, observations.candidates
    words, edges = observations.sequences["words"], observations.sequences["edges"]
    seen = states["words"], states["edges"], states["end_seen"]
    views = _views(states.offsets, words.offsets, edges.offsets, candidates.offsets, *seen)
    return words.values.ravel(), edges.values, views, candidates.values


@jit(boundscheck=True)
def _views(
    states: np.ndarray,
    words: np.ndarray,
    edges: np.ndarray,
    candidates: np.ndarray,
    words_seen: np.ndarray,
    edges_seen: np.ndarray,
    end_seen: np.ndarray,
) -> np.ndarray:
    """The first four are offsets, and the others are by state."""
    views = np.empty((len(end_seen), END_SEEN + 1), np.int64)
    for episode in range(len(states) - 1):
        for state in range(states[episode], states[episode + 1]):
            views[state, WORDS_FROM], views[state, WORDS_TO] = (
                words[episode],
                words[episode] + words_seen[state],
            )
            views[state, EDGES_FROM], views[state, EDGES_TO] = (
                edges[episode],
                edges[episode] + edges_seen[state],
            )
            views[state, CANDIDATES_FROM], views[state, CANDIDATES_TO] = (
                candidates[state],
                candidates[state + 1],
            )
            views[state, END_SEEN] = end_seen[state]
    return views


@jit(boundscheck=True)
def view_digests(
    words: np.ndarray, edges: np.ndarray, views: np.ndarray, candidates: np.ndarray, seeds: np.ndarray
) -> np.ndarray:
    """[states, 3]: hashes of a state's seed with its words but the last, with its words, and with all."""
    digests = np.empty((len(views), 3), np.int64)
    for state in range(len(views)):
        view, before = views[state], seeds[state]
        digest = before
        for word in words[view[WORDS_FROM] : view[WORDS_TO]]:
            before, digest = digest, mixed(digest, word)
        digest = mixed(digest, NONE) if view[END_SEEN] else digest
        digests[state, 0], digests[state, 1] = before, digest
        digest = rows_digest(digest, edges[view[EDGES_FROM] : view[EDGES_TO]])
        digests[state, 2] = rows_digest(digest, candidates[view[CANDIDATES_FROM] : view[CANDIDATES_TO]])
    return digests


@jit_no_alloc
def rows_digest(digest: int, rows: np.ndarray) -> int:
    for row in range(len(rows)):
        key = 0  # One row's key waits for no other's, so the processor works on several at once.
        for column in range(rows.shape[1]):
            key = key * 1_000_003 + rows[row, column]
        digest = mixed(digest, key)
    return mixed(digest, len(rows))
