"""Writes charts out as packed observations, from live episodes or from their recorded choices."""

import numba
import numpy as np
from numba import types
from numba.experimental import structref

from rllib_parse.core.packed import Packed, Rows
from rllib_parse.envs.chart.kernels.chart import (
    CANDIDATE_WIDTH,
    EDGE_WIDTH,
    apply_choice,
    new_chart,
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

STATE_COLUMNS = ("words", "edges", "end_seen")
WORDS, EDGES, STATES = range(3)


class PackerType(types.StructRef):
    pass


PACKER = record(
    PackerType,
    words=VECTOR,
    edges=MATRIX,
    states=MATRIX,
    candidates=MATRIX,
    offsets=types.int64[:, ::1],  # For the words, the edges and the states, by episode.
    candidate_offsets=types.int64[::1],
    episode_count=INT,
    state_count=INT,
)


def as_packed(arrays: tuple[np.ndarray, ...]) -> Packed[np.ndarray]:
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
    edge_count, candidate_count = _totals(pool.sizes, slots)
    packer, episodes = new_packer(len(slots), len(slots), edge_count, candidate_count), pool.episodes
    for slot in slots:
        _pack_episode(packer, episodes[slot])
    return arrays_of(packer)


@jit(boundscheck=True)
def _totals(sizes: np.ndarray, slots: np.ndarray) -> tuple[int, int]:
    edges = candidates = 0
    for slot in slots:
        edges, candidates = edges + sizes[slot, EDGE_COUNT], candidates + max(sizes[slot, CANDIDATE_COUNT], 1)
    return edges, candidates


@jit_no_alloc(forceinline=True)
def _pack_episode(packer: Record, episode: Record) -> None:
    _pack_state(packer, episode.chart)
    _pack_sequences(packer, episode.chart)


@jit
def replay(
    packer: Record, pool: Record, tables: Record, words: np.ndarray, choices: np.ndarray, sizes: np.ndarray
) -> None:
    """`sizes` has each trajectory's number of words, its number of choices, and its first observed step."""
    word_at = choice_at = 0
    for trajectory in range(len(sizes)):
        word_count, choice_count, first = sizes[trajectory, 0], sizes[trajectory, 1], sizes[trajectory, 2]
        chart = new_chart(tables, words[word_at : word_at + word_count], pool.end_is_marked, pool.word_budget)
        for step in range(choice_count):
            if step >= first:
                _pack_state(packer, chart)
            choice = numba.int64(choices[choice_at + step])
            if choice >= chart.candidate_count:
                raise ValueError("a recorded choice is not licensed: the trajectory is from another task")
            if choice >= 0:
                apply_choice(chart, choice)
        _pack_state(packer, chart)
        _pack_sequences(packer, chart)
        word_at, choice_at = word_at + word_count, choice_at + choice_count


@jit
def new_packer(episodes: int, states: int, most_edges: int, candidates: int) -> Record:
    packer = structref.new(PACKER)
    packer.words = np.empty(most_edges, np.int32)
    packer.edges = np.empty((most_edges, EDGE_WIDTH), np.int32)
    packer.states = np.empty((states, len(STATE_COLUMNS)), np.int32)
    packer.candidates = np.empty((candidates, CANDIDATE_WIDTH), np.int32)
    packer.offsets = np.zeros((3, episodes + 1), np.int64)
    packer.candidate_offsets = np.zeros(states + 1, np.int64)
    packer.episode_count = packer.state_count = 0
    return packer


@jit_no_alloc(forceinline=True)
def _pack_state(packer: Record, chart: Record) -> None:
    state, states = packer.state_count, packer.states
    states[state, 0], states[state, 1], states[state, 2] = chart.words_read, chart.edge_count, chart.end_seen
    at = packer.candidate_offsets[state]
    stop = at + max(chart.candidate_count, 1)
    if stop > len(packer.candidates):
        _grow_candidates(packer, stop)
    copy_rows(chart.candidates, 0, chart.candidate_count, packer.candidates, at)
    if chart.candidate_count == 0:  # A last state may license nothing, but no model should meet that.
        write_scan(packer.candidates[at], chart.words_read)
    packer.candidate_offsets[state + 1] = stop
    packer.state_count += 1


@jit
def _grow_candidates(packer: Record, rows: int) -> None:
    packer.candidates = grown(packer.candidates, rows)


@jit_no_alloc(forceinline=True)
def _pack_sequences(packer: Record, chart: Record) -> None:
    episode, offsets = packer.episode_count, packer.offsets
    copy_rows(chart.sentence, 0, chart.words_read, packer.words, offsets[WORDS, episode])
    copy_rows(chart.edges, 0, chart.edge_count, packer.edges, offsets[EDGES, episode])
    offsets[WORDS, episode + 1] = offsets[WORDS, episode] + chart.words_read
    offsets[EDGES, episode + 1] = offsets[EDGES, episode] + chart.edge_count
    offsets[STATES, episode + 1] = packer.state_count
    packer.episode_count += 1


@jit
def arrays_of(packer: Record) -> tuple[np.ndarray, ...]:
    offsets, candidate_offsets = packer.offsets, packer.candidate_offsets
    words, edges = packer.words[: offsets[WORDS, -1]], packer.edges[: offsets[EDGES, -1]]
    return words, edges, packer.states, packer.candidates[: candidate_offsets[-1]], offsets, candidate_offsets
