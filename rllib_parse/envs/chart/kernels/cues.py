"""Classic left-corner cues for each candidate, which `CueInputs` feeds to the edge encoders.

A *cue* is a hand-made categorical feature. The cues are computed from an observation and the grammar alone,
so they reveal nothing about unread words. They depend on which rules exist, never on rule frequencies.
"""

from itertools import pairwise

import numpy as np

from rllib_parse.envs.chart.grammar.grammar import Grammar, closure
from rllib_parse.envs.chart.grammar.tables import item_index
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
    FlatBatch,
)
from rllib_parse.utils.compiled import NONE, Record, jit, jit_no_alloc, look_up, new_table, put

# Each cue's name and number of values. A scan is described as the start symbol over the words read.
CUES = {
    "kind": 3,
    "wanted": 4,  # How its category is wanted at its start, by the levels of `anchoring`.
    "next": 4,  # Whether the next word can begin its next symbol or, if it is complete, can follow it.
    "second": 4,  # Whether the symbol after its next one can begin with any later word.
    "ready": 2,  # Whether the chart has its next symbol at its end.
    "known": 2,  # Whether its span has its category already.
    "passed": 3,  # Whether the furthest anchored edge ends before its end, at it, or beyond it.
    "covered": 2,  # Whether its last word has a category already.
    "left": 4,  # The number of symbols after its dot.
    "lag": 5,  # The number of words read beyond its end.
    "first": 2,  # Whether it starts the sentence.
    "end_seen": 2,
}
CUE_COUNT = len(CUES)
NOT_ASKED, UNREAD, NO, YES = range(4)  # The values of "next" and "second".


def corner_tables(grammar: Grammar) -> tuple[np.ndarray, np.ndarray]:
    """Returns the FIRST and FOLLOW sets, each as booleans [categories, symbols].

    The first holds what a category can begin with, and the second what can begin right after it.
    """
    category_count = len(grammar.categories)
    begins = np.eye(category_count, grammar.symbol_count, dtype=np.float32)
    ends = begins.copy()
    adjacent = np.zeros_like(begins)
    for lhs, rhs in grammar.rules:
        begins[lhs, rhs[0]] = ends[lhs, rhs[-1]] = 1
        for before, after in pairwise(rhs):
            if before < category_count:
                adjacent[before, after] = 1
    begins, ends = closure(begins), closure(ends)
    follows = ends[:, :category_count].T @ (adjacent + adjacent[:, :category_count] @ begins)
    return begins > 0, follows > 0


@jit(boundscheck=True)
def candidate_cues(
    tables: Record, corners: tuple[np.ndarray, np.ndarray], batch: FlatBatch
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distinct rows of cues [rows, CUE_COUNT], and each candidate's index into them.

    `corners` is the result of `corner_tables`.
    """
    begins, follows = corners
    all_words, edges, views, candidates = batch
    first_item, next_symbol, category_count = tables.first_item, tables.next_symbol, tables.category_count
    positions = 1 + (views[:, WORDS_TO] - views[:, WORDS_FROM]).max()
    wanted = np.empty((positions, category_count), np.int8)
    anchors = np.empty(positions, np.int64)
    scratch = np.empty(len(edges), np.int64)
    # These three hold the stamp of the last state that had such a complete edge, so they need no clearing.
    built_on = np.zeros((positions, positions, category_count), np.int32)
    built_from = np.zeros((positions, category_count), np.int32)
    built_to = np.zeros(positions, np.int32)
    distinct = np.empty((len(candidates), CUE_COUNT), np.int8)
    distinct_count = 0
    index = np.empty(len(candidates), np.int64)
    row_of_key = new_table(min(len(candidates), 1 << 15))

    for state in range(len(views)):
        stamp = state + 1
        words = all_words[views[state, WORDS_FROM] : views[state, WORDS_TO]]
        chart = edges[views[state, EDGES_FROM] : views[state, EDGES_TO]]
        frontier = find_anchors(tables, chart, False, wanted[: len(words) + 1], anchors, scratch)
        for edge in range(len(chart)):
            start, end = chart[edge, START], chart[edge, END]
            symbol, rule = chart[edge, SYMBOL], chart[edge, RULE]
            if rule != NONE and next_symbol[item_index(first_item, rule, chart[edge, DOT])] == NONE:
                built_on[start, end, symbol] = built_from[start, symbol] = built_to[end] = stamp

        for row in range(views[state, CANDIDATES_FROM], views[state, CANDIDATES_TO]):
            kind, start, end = candidates[row, KIND], candidates[row, START], candidates[row, END]
            symbol, rule = candidates[row, SYMBOL], candidates[row, RULE]
            symbols_left, needed, needed_second = 0, NONE, NONE
            if kind == SCAN:
                symbol, start, end = tables.start, 0, len(words)
            else:
                item = item_index(first_item, rule, candidates[row, DOT])
                symbols_left = first_item[rule + 1] - 1 - item
                needed = next_symbol[item]
                needed_second = next_symbol[item + 1] if symbols_left else NONE

            next_cue = UNREAD
            if end < len(words):
                fits = _can_begin(begins, needed, words[end]) if symbols_left else follows[symbol, words[end]]
                next_cue = YES if fits else NO
            cues = (  # In the order of `CUES`.
                np.int64(kind),
                np.int64(wanted[start, symbol]),
                np.int64(next_cue),
                np.int64(_second_cue(begins, needed_second, words, end)),
                np.int64(0 <= needed < category_count and built_from[end, needed] == stamp),
                np.int64(built_on[start, end, symbol] == stamp),
                np.int64(1 + np.sign(frontier - end)),
                np.int64(built_to[end] == stamp),
                np.int64(min(symbols_left, 3)),
                np.int64(min(len(words) - end, 4)),
                np.int64(start == 0),
                np.int64(views[state, END_SEEN]),
            )
            key = 0
            for cue in cues:
                key = 8 * key + int(cue)
            index[row] = look_up(row_of_key, key)
            if index[row] == NONE:
                # Once the hash table is half full, new rows are not entered. A repeated row only costs time.
                if 2 * distinct_count < len(row_of_key):
                    put(row_of_key, key, distinct_count)
                for column in range(CUE_COUNT):
                    distinct[distinct_count, column] = cues[column]
                index[row] = distinct_count
                distinct_count += 1
    return distinct[:distinct_count], index


@jit_no_alloc(forceinline=True, boundscheck=True)
def _second_cue(begins: np.ndarray, symbol: int, words: np.ndarray, end: int) -> int:
    """Returns whether `symbol` can begin with any word after the one at `end`, as a value of "second"."""
    if symbol == NONE:
        return NOT_ASKED
    cue = UNREAD
    for position in range(end + 1, len(words)):
        cue = max(cue, YES if _can_begin(begins, symbol, words[position]) else NO)
    return cue


@jit_no_alloc(forceinline=True)
def _can_begin(begins: np.ndarray, symbol: int, word: int) -> bool:
    return begins[symbol, word] if symbol < len(begins) else symbol == word
