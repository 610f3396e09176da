"""Classic left-corner cues for each candidate.

They are computed from an observation and the grammar alone, so they can tell nothing that is unread.
They ask only whether rules exist, never how often one was used.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from rllib_parse.parsing.compiled import NONE, checked, inlined, look_up, new_table, pasted, put
from rllib_parse.parsing.edges import DOT, END, KIND, RULE, SCAN, START, SYMBOL
from rllib_parse.parsing.grammar import Grammar

# Each cue's name and number of values. A scan is cued as the start symbol over the words read.
CUES = {
    "kind": 3,
    "wanted": 4,  # At its start: not; by an unanchored edge; as a left corner of what is wanted; itself.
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
UNWANTED, LOOSELY, AS_CORNER, DIRECTLY = range(4)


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
    for _ in range(size.bit_length()):  # Each squaring doubles the depth that is reached.
        begins, ends = np.sign(begins[:, :size] @ begins), np.sign(ends[:, :size] @ ends)
    follows = ends[:, :size].T @ (adjacent + adjacent[:, :size] @ begins)
    return begins > 0, follows > 0


@checked
def candidate_cues(
    tables: Any,
    corners: tuple[np.ndarray, np.ndarray],
    words: np.ndarray,
    edges: np.ndarray,
    views: np.ndarray,
    candidates: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of cues, and each candidate's index into them.

    A state's row of `views` holds the first and the stop of its words, edges and candidates, and `end_seen`.
    """
    begins, follows = corners
    first_item, next_symbol, categories = tables.first_item, tables.next_symbol, tables.category_count
    positions = 1 + (views[:, 1] - views[:, 0]).max()
    wanted = np.empty((positions, categories), np.int8)
    # These hold the number of the last state to find such an edge, so they need no clearing.
    spans = np.zeros((positions, positions, categories), np.int32)
    starts, covered = np.zeros((positions, categories), np.int32), np.zeros(positions, np.int32)
    distinct, count = np.empty((len(candidates), CUE_COUNT), np.int8), 0
    index, seen = np.empty(len(candidates), np.int64), new_table(min(len(candidates), 1 << 15))

    for state in range(len(views)):
        read, chart = words[views[state, 0] : views[state, 1]], edges[views[state, 2] : views[state, 3]]
        stamp, frontier = state + 1, find_wanted(tables, begins, chart, wanted[: len(read) + 1])
        for edge in range(len(chart)):
            start, end, symbol, rule = (
                chart[edge, START],
                chart[edge, END],
                chart[edge, SYMBOL],
                chart[edge, RULE],
            )
            if rule != NONE and next_symbol[first_item[rule] + chart[edge, DOT] - 1] == NONE:
                spans[start, end, symbol] = starts[start, symbol] = covered[end] = stamp

        for row in range(views[state, 4], views[state, 5]):
            kind, start, end = candidates[row, KIND], candidates[row, START], candidates[row, END]
            symbol, rule = candidates[row, SYMBOL], candidates[row, RULE]
            left, following, second = 0, NONE, NONE
            if kind == SCAN:
                symbol, start, end = tables.start, 0, len(read)
            else:
                item = first_item[rule] + candidates[row, DOT] - 1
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
                np.int64(views[state, 6]),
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


@inlined
def _can_begin(begins: np.ndarray, symbol: int, word: int) -> bool:
    return begins[symbol, word] if symbol < len(begins) else symbol == word


@pasted
def find_wanted(tables: Any, begins: np.ndarray, chart: np.ndarray, wanted: np.ndarray) -> int:
    """Fills `wanted` [positions, categories], and returns the furthest end of an anchored edge.

    The start symbol is wanted at 0. An edge is anchored if its category is wanted at its start, itself
    or as a left corner, and an anchored edge makes its next symbol wanted at its end.
    """
    first_item, next_symbol, categories = tables.first_item, tables.next_symbol, len(begins)
    for position in range(len(wanted)):
        for category in range(categories):
            wanted[position, category] = UNWANTED
    _want(begins, wanted, 0, tables.start)
    frontier = 0
    for end in range(1, len(wanted)):
        for edge in range(len(chart)):
            if chart[edge, END] != end or chart[edge, RULE] == NONE:
                continue
            symbol = next_symbol[first_item[chart[edge, RULE]] + chart[edge, DOT] - 1]
            if symbol != NONE and wanted[chart[edge, START], chart[edge, SYMBOL]] >= AS_CORNER:
                frontier = end
                if symbol < categories and wanted[end, symbol] != DIRECTLY:
                    _want(begins, wanted, end, symbol)
            elif 0 <= symbol < categories:
                wanted[end, symbol] = max(wanted[end, symbol], LOOSELY)
    return frontier


@pasted
def _want(begins: np.ndarray, wanted: np.ndarray, position: int, symbol: int) -> None:
    for category in range(len(begins)):
        wanted[position, category] = max(wanted[position, category], AS_CORNER * begins[symbol, category])
    wanted[position, symbol] = DIRECTLY
