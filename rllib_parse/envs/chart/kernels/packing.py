"""Writes charts out as observations, packed or padded, from live episodes or from recorded choices.

`buffers` are the zeroed arrays of an observation, in the alphabetical order of their keys: `action_mask`,
`candidates`, `edge_count`, `edges`, `end_seen`, `word_count` and `words`.
"""

import numpy as np
from numba import types
from numba.experimental import structref

from rllib_parse.core.packed import Packed, Rows
from rllib_parse.envs.chart.kernels.chart import (
    CANDIDATE_WIDTH,
    EDGE_WIDTH,
    new_chart,
    replay_choice,
    write_scan,
)
from rllib_parse.envs.chart.kernels.edges import CANDIDATE_COLUMNS, EDGE_COLUMNS
from rllib_parse.envs.chart.kernels.stepping import CANDIDATE_COUNT, EDGE_COUNT
from rllib_parse.utils.compiled import (
    INT,
    MATRIX,
    VECTOR,
    Record,
    copy_rows,
    grown,
    jit,
    jit_no_alloc,
    record,
)

STATE_COLUMNS = ("words", "edges", "end_seen")  # The first two are counts.
WORDS, EDGES, STATES = range(3)  # The rows of a packer's `offsets`.


class PackerType(types.StructRef):
    """The Numba type of `PACKER`."""


# A packed batch while it is being written. A chart only grows, so an episode's words and edges are written
# once, and each of its states records how many of them it has.
PACKER = record(
    PackerType,
    words=VECTOR,
    edges=MATRIX,
    states=MATRIX,
    candidates=MATRIX,
    offsets=types.int64[:, ::1],  # [3, episodes + 1]: where each episode's words, edges and states start.
    candidate_offsets=types.int64[::1],  # [states + 1].
    episode_count=INT,
    state_count=INT,
)


@jit
def new_packer(episode_count: int, state_count: int, max_edges: int, candidate_capacity: int) -> Record:
    """Returns an empty packer. Only the candidates' array can grow. `max_edges` bounds the words too."""
    packer = structref.new(PACKER)
    packer.words = np.empty(max_edges, np.int32)
    packer.edges = np.empty((max_edges, EDGE_WIDTH), np.int32)
    packer.states = np.empty((state_count, len(STATE_COLUMNS)), np.int32)
    packer.candidates = np.empty((candidate_capacity, CANDIDATE_WIDTH), np.int32)
    packer.offsets = np.zeros((3, episode_count + 1), np.int64)
    packer.candidate_offsets = np.zeros(state_count + 1, np.int64)
    packer.episode_count = packer.state_count = 0
    return packer


@jit
def packer_arrays(packer: Record) -> tuple[np.ndarray, ...]:
    """Returns a full packer's arrays, trimmed to the rows in use, for `as_packed`."""
    offsets, candidate_offsets = packer.offsets, packer.candidate_offsets
    words = packer.words[: offsets[WORDS, -1]]
    edges = packer.edges[: offsets[EDGES, -1]]
    candidates = packer.candidates[: candidate_offsets[-1]]
    return words, edges, packer.states, candidates, offsets, candidate_offsets


def as_packed(arrays: tuple[np.ndarray, ...]) -> Packed[np.ndarray]:
    """Wraps a packer's arrays as a `Packed` batch, without copying them."""
    words, edges, states, candidates, offsets, candidate_offsets = arrays
    return Packed(
        {
            "words": Rows(words[:, None], offsets[WORDS], ("symbol",)),
            "edges": Rows(edges, offsets[EDGES], EDGE_COLUMNS),
        },
        Rows(states, offsets[STATES], STATE_COLUMNS),
        Rows(candidates, candidate_offsets, CANDIDATE_COLUMNS),
    )


@jit
def observe(pool: Record, slots: np.ndarray) -> tuple[np.ndarray, ...]:
    """Returns the current state of each slot, as arrays for `as_packed`."""
    edge_count, candidate_count = _count_rows(pool.sizes, slots)
    packer = new_packer(len(slots), len(slots), edge_count, candidate_count)
    episodes = pool.episodes
    for slot in slots:
        _pack_episode(packer, episodes[slot])
    return packer_arrays(packer)


@jit(boundscheck=True)
def _count_rows(sizes: np.ndarray, slots: np.ndarray) -> tuple[int, int]:
    """Returns the slots' total numbers of edges and of packed candidates. A bad slot raises IndexError."""
    edge_count = candidate_count = 0
    for slot in slots:
        edge_count += sizes[slot, EDGE_COUNT]
        candidate_count += max(sizes[slot, CANDIDATE_COUNT], 1)
    return edge_count, candidate_count


@jit
def replay(
    packer: Record, pool: Record, tables: Record, words: np.ndarray, choices: np.ndarray, sizes: np.ndarray
) -> None:
    """Replays trajectories under one grammar, and packs their states, the final ones included.

    `words` and `choices` are concatenated over the trajectories. `sizes` [trajectories, 3] has each one's
    number of words, its number of choices, and the first step whose state is packed.
    """
    word_offset = choice_offset = 0
    for trajectory in range(len(sizes)):
        word_count, choice_count, first_step = (
            sizes[trajectory, 0],
            sizes[trajectory, 1],
            sizes[trajectory, 2],
        )
        sentence = words[word_offset : word_offset + word_count]
        chart = new_chart(tables, sentence, pool.end_is_marked, pool.word_budget)
        for step in range(choice_count):
            if step >= first_step:
                _pack_state(packer, chart)
            replay_choice(chart, choices[choice_offset + step])
        _pack_state(packer, chart)
        _pack_sequences(packer, chart)
        word_offset += word_count
        choice_offset += choice_count


@jit_no_alloc(forceinline=True)
def _pack_episode(packer: Record, episode: Record) -> None:
    _pack_state(packer, episode.chart)
    _pack_sequences(packer, episode.chart)


@jit_no_alloc(forceinline=True)
def _pack_state(packer: Record, chart: Record) -> None:
    """Appends the chart's current state and its candidates."""
    state, states = packer.state_count, packer.states
    states[state, 0], states[state, 1], states[state, 2] = chart.words_read, chart.edge_count, chart.end_seen
    first_row = packer.candidate_offsets[state]
    stop_row = first_row + max(chart.candidate_count, 1)
    if stop_row > len(packer.candidates):
        _grow_candidates(packer, stop_row)
    copy_rows(chart.candidates, 0, chart.candidate_count, packer.candidates, first_row)
    if chart.candidate_count == 0:  # A final state may license nothing, but models need a candidate.
        write_scan(packer.candidates[first_row], chart.words_read)
    packer.candidate_offsets[state + 1] = stop_row
    packer.state_count += 1


@jit
def _grow_candidates(packer: Record, rows: int) -> None:
    packer.candidates = grown(packer.candidates, rows)


@jit_no_alloc(forceinline=True)
def _pack_sequences(packer: Record, chart: Record) -> None:
    """Appends the chart's words and edges, which ends the episode whose states were just packed."""
    episode, offsets = packer.episode_count, packer.offsets
    copy_rows(chart.sentence, 0, chart.words_read, packer.words, offsets[WORDS, episode])
    copy_rows(chart.edges, 0, chart.edge_count, packer.edges, offsets[EDGES, episode])
    offsets[WORDS, episode + 1] = offsets[WORDS, episode] + chart.words_read
    offsets[EDGES, episode + 1] = offsets[EDGES, episode] + chart.edge_count
    offsets[STATES, episode + 1] = packer.state_count
    packer.episode_count += 1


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
