"""Writes charts out as padded observations, into `blanks`: zeroed arrays, in the order of their names."""

import numpy as np

from rllib_parse.envs.chart.kernels.chart import write_scan
from rllib_parse.utils.compiled import (
    Record,
    jit,
    jit_no_alloc,
)


@jit
def pad_one(pool: Record, slot: int, is_last: bool, *blanks: np.ndarray) -> int:
    return _pad(pool.episodes[slot], is_last, blanks)


@jit
def pad_all(pool: Record, is_last: np.ndarray, *blanks: np.ndarray) -> None:
    episodes = pool.episodes
    for slot in range(len(is_last)):
        _pad_copy(episodes[slot], slot, is_last[slot], blanks)


@jit_no_alloc(forceinline=True)
def _pad_copy(episode: Record, slot: int, is_last: bool, blanks: tuple[np.ndarray, ...]) -> None:
    own = blanks[0][slot], blanks[1][slot], blanks[2][slot], blanks[3][slot], blanks[4][slot]
    _pad(episode, is_last, (*own, blanks[5][slot], blanks[6][slot]))


@jit_no_alloc
def _pad(episode: Record, is_last: bool, blanks: tuple[np.ndarray, ...]) -> int:
    """Returns the first licensed action."""
    mask, candidates, edge_count, edges, end_seen, word_count, words = blanks
    chart, capacity = episode.chart, len(mask)
    first = int(not chart.can_scan)
    count = min(chart.candidate_count, capacity - first)
    # A step that gives words up can add several edges, and so pass the capacity that ends the episode.
    word_count[0], edge_count[0] = min(chart.words_read, capacity), min(chart.edge_count, capacity)
    narrow(chart.sentence, word_count[0], words)
    narrow(chart.edges, edge_count[0], edges)
    narrow(chart.candidates, count, candidates[first:])
    mask[first : first + count] = 1
    end_seen[0] = chart.end_seen
    if is_last and first:  # No model should meet an empty mask.
        mask[0] = 1
        write_scan(candidates[0], chart.words_read)
    return first


@jit_no_alloc(forceinline=True)
def narrow(source: np.ndarray, rows: int, target: np.ndarray) -> None:
    """Copies the first rows to an array of another integer type, in one flat loop that can be vectorised."""
    values, places = source.flat, target.flat
    for place in range(rows * source.strides[0] // source.itemsize):
        places[place] = values[place]
