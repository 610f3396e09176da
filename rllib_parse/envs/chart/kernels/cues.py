"""Classic left-corner cues for each candidate.

They are computed from an observation and the grammar alone, so they can tell nothing that is unread.
They ask only whether rules exist, never how often one was used.
"""

from itertools import pairwise

import numpy as np

from rllib_parse.envs.chart.grammar.grammar import Grammar, closure
from rllib_parse.envs.chart.grammar.tables import item_of
from rllib_parse.envs.chart.kernels.anchoring import find_anchors
from rllib_parse.envs.chart.kernels.edges import DOT, END, KIND, RULE, SCAN, START, SYMBOL
from rllib_parse.envs.chart.kernels.views import (
    CANDIDATES_FROM,
    CANDIDATES_TO,
    EDGES_FROM,
    EDGES_TO,
    END_SEEN,
    WORDS_FROM,
    WORDS_TO,
)
from rllib_parse.utils.compiled import (
    NONE,
    Record,
    jit,
    jit_no_alloc,
    look_up,
    new_table,
    put,
)

# Each cue's name and number of values. A scan is cued as the start symbol over the words read.
CUES = {
    "kind": 3,
    "wanted": 4,  # At its start, by the levels of `anchoring`.
    "next": 4,  # Its next symbol (if complete, its follower) against the next word: see below.
    "second": 4,  # Whether the symbol after that can begin with any later word.
    "ready": 2,  # Whether the chart has its next symbol at its end.
    "known": 2,  # Whether its span has its category already.
    "passed": 3,  # Whether an anchored edge ends before its end at the furthest, at it, or beyond it.
    "covered": 2,  # Whether its last word has a category already.
    "left": 4,  # The symbols after its dot.
    "lag": 5,  # The words read beyond its end.
    "first": 2,  # Whether it starts the sentence.
    "end_seen": 2,
}
CUE_COUNT = len(CUES)
NOT_ASKED, UNREAD, NO, YES = range(4)


def corner_tables(grammar: Grammar) -> tuple[np.ndarray, np.ndarray]:
    """[categories, symbols] each: what a category can begin with, and what can begin right after it."""
    size = len(grammar.categories)
    begins, ends, adjacent = (np.eye(size, grammar.symbol_count, dtype=np.float32) for _ in range(3))
    adjacent[:] = 0
    for lhs, rhs in grammar.rules:
        begins[lhs, rhs[0]] = ends[lhs, rhs[-1]] = 1
        for before, after in pairwise(rhs):
            if before < size:
                adjacent[before, after] = 1
    begins, ends = closure(begins), closure(ends)
    follows = ends[:, :size].T @ (adjacent + adjacent[:, :size] @ begins)
    return begins > 0, follows > 0


@jit(boundscheck=True)
def candidate_cues(
    tables: Record,
    corners: tuple[np.ndarray, np.ndarray],
    words: np.ndarray,
    edges: np.ndarray,
    views: np.ndarray,
    candidates: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Distinct rows of cues, and each candidate's index into them. It takes what `host_views` gives."""
    begins, follows = corners
    first_item, next_symbol, categories = tables.first_item, tables.next_symbol, tables.category_count
    positions = 1 + (views[:, WORDS_TO] - views[:, WORDS_FROM]).max()
    wanted = np.empty((positions, categories), np.int8)
    anchors, scratch = np.empty(positions, np.int64), np.empty(len(edges), np.int64)
    # These hold the number of the last state to find such an edge, so they need no clearing.
    spans = np.zeros((positions, positions, categories), np.int32)
    starts, covered = np.zeros((positions, categories), np.int32), np.zeros(positions, np.int32)
    distinct, count = np.empty((len(candidates), CUE_COUNT), np.int8), 0
    index, seen = np.empty(len(candidates), np.int64), new_table(min(len(candidates), 1 << 15))

    for state in range(len(views)):
        read, chart = (
            words[views[state, WORDS_FROM] : views[state, WORDS_TO]],
            edges[views[state, EDGES_FROM] : views[state, EDGES_TO]],
        )
        stamp, frontier = (
            state + 1,
            find_anchors(tables, chart, False, wanted[: len(read) + 1], anchors, scratch),
        )
        for edge in range(len(chart)):
            start, end, symbol, rule = (
                chart[edge, START],
                chart[edge, END],
                chart[edge, SYMBOL],
                chart[edge, RULE],
            )
            if rule != NONE and next_symbol[item_of(first_item, rule, chart[edge, DOT])] == NONE:
                spans[start, end, symbol] = starts[start, symbol] = covered[end] = stamp

        for row in range(views[state, CANDIDATES_FROM], views[state, CANDIDATES_TO]):
            kind, start, end = candidates[row, KIND], candidates[row, START], candidates[row, END]
            symbol, rule = candidates[row, SYMBOL], candidates[row, RULE]
            left, following, second = 0, NONE, NONE
            if kind == SCAN:
                symbol, start, end = tables.start, 0, len(read)
            else:
                item = item_of(first_item, rule, candidates[row, DOT])
                left, following = first_item[rule + 1] - 1 - item, next_symbol[item]
                second = next_symbol[item + 1] if left else NONE

            next_cue, second_cue = UNREAD, UNREAD if second != NONE else NOT_ASKED
            if end < len(read):
                fits = _can_begin(begins, following, read[end]) if left else follows[symbol, read[end]]
                next_cue = YES if fits else NO
            for later in range(end + 1, len(read) if second != NONE else 0):
                second_cue = max(second_cue, YES if _can_begin(begins, second, read[later]) else NO)
            cues = (
                np.int64(kind),
                np.int64(wanted[start, symbol]),
                np.int64(next_cue),
                np.int64(second_cue),
                np.int64(0 <= following < categories and starts[end, following] == stamp),
                np.int64(spans[start, end, symbol] == stamp),
                np.int64(1 + np.sign(frontier - end)),
                np.int64(covered[end] == stamp),
                np.int64(min(left, 3)),
                np.int64(min(len(read) - end, 4)),
                np.int64(start == 0),
                np.int64(views[state, END_SEEN]),
            )
            key = 0
            for cue in cues:
                key = 8 * key + int(cue)
            index[row] = look_up(seen, key)
            if index[row] == NONE:
                if 2 * count < len(seen):  # Past that, a repeated row costs only a little time.
                    put(seen, key, count)
                for column in range(CUE_COUNT):
                    distinct[count, column] = cues[column]
                index[row], count = count, count + 1
    return distinct[:count], index


@jit_no_alloc(forceinline=True)
def _can_begin(begins: np.ndarray, symbol: int, word: int) -> bool:
    return begins[symbol, word] if symbol < len(begins) else symbol == word
