"""Writes charts out as padded observations.

`buffers` are the zeroed arrays of an observation, in the alphabetical order of their keys: `action_mask`,
`candidates`, `edge_count`, `edges`, `end_seen`, `word_count` and `words`.
"""

import numpy as np

from rllib_parse.envs.chart.kernels.chart import write_scan
from rllib_parse.utils.compiled import Record, jit, jit_no_alloc


@jit
def pad_one(pool: Record, slot: int, is_last: bool, *buffers: np.ndarray) -> int:
    """Writes one slot's observation, and returns its first licensed action."""
    return _write_observation(pool.episodes[slot], is_last, buffers)


@jit
def pad_all(pool: Record, is_last: np.ndarray, *buffers: np.ndarray) -> None:
    """Writes the observations of the first `len(is_last)` slots, into buffers [slots, ...]."""
    episodes = pool.episodes
    for slot in range(len(is_last)):
        _write_slot(episodes[slot], slot, is_last[slot], buffers)


@jit_no_alloc(forceinline=True)
def _write_slot(episode: Record, slot: int, is_last: bool, buffers: tuple[np.ndarray, ...]) -> None:
    mask, candidates, edge_count, edges, end_seen, word_count, words = buffers
    slot_buffers = (
        mask[slot],
        candidates[slot],
        edge_count[slot],
        edges[slot],
        end_seen[slot],
        word_count[slot],
        words[slot],
    )
    _write_observation(episode, is_last, slot_buffers)


@jit_no_alloc
def _write_observation(episode: Record, is_last: bool, buffers: tuple[np.ndarray, ...]) -> int:
    """Writes an observation. Returns the first licensed action: 0, which is always scan, or else 1."""
    mask, candidates, edge_count, edges, end_seen, word_count, words = buffers
    chart = episode.chart
    capacity = len(mask)
    first_action = int(not chart.can_scan)
    action_count = min(chart.candidate_count, capacity - first_action)
    # Giving up on words can add several edges in a step, and overshoot the capacity that ends the episode.
    word_count[0] = min(chart.words_read, capacity)
    edge_count[0] = min(chart.edge_count, capacity)
    cast_rows(chart.sentence, word_count[0], words)
    cast_rows(chart.edges, edge_count[0], edges)
    cast_rows(chart.candidates, action_count, candidates[first_action:])
    mask[first_action : first_action + action_count] = 1
    end_seen[0] = chart.end_seen
    if is_last and first_action:  # A final state may license nothing, but models need a non-empty mask.
        mask[0] = 1
        write_scan(candidates[0], chart.words_read)
    return first_action


@jit_no_alloc(forceinline=True)
def cast_rows(source: np.ndarray, row_count: int, target: np.ndarray) -> None:
    """Copies the first rows to an array of another integer type, in one flat loop that can be vectorised."""
    flat_source, flat_target = source.flat, target.flat
    for index in range(row_count * source.strides[0] // source.itemsize):
        flat_target[index] = flat_source[index]
