"""The way out of a sentence whose end has been seen: closing what is open, with nothing taken back."""

import numba
import numpy as np

from rllib_parse.envs.chart.grammar.tables import item_of
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START, SYMBOL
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
)

FAR = 1 << 30


@jit(boundscheck=True)
def closing_candidates(
    tables: Record, unary: np.ndarray, edges: np.ndarray, views: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """Returns the rows of the candidates that begin a shortest such way.

    `unary` has each (parent, only child), sorted by parent.
    """
    first_item, next_symbol = tables.first_item, tables.next_symbol
    first_unary = np.zeros(tables.category_count + 1, np.int64)  # By parent: its first row of `unary`.
    for rule in range(len(unary)):
        first_unary[unary[rule, 0] + 1] += 1
    first_unary = first_unary.cumsum()
    closing, count = np.empty(len(candidates), np.int64), 0
    for view in views:
        if not view[END_SEEN]:
            continue
        size, chart = view[WORDS_TO] - view[WORDS_FROM], edges[view[EDGES_FROM] : view[EDGES_TO]]
        steps = _steps_to_finish(tables, unary, first_unary, chart, size)
        first, fewest = count, FAR - 1
        for row in range(view[CANDIDATES_FROM], view[CANDIDATES_TO]):
            rule = candidates[row, RULE]
            if candidates[row, END] != size or rule == NONE:
                continue
            steps_left = steps[candidates[row, START], candidates[row, SYMBOL]]
            if steps_left <= fewest and next_symbol[item_of(first_item, rule, candidates[row, DOT])] == NONE:
                if steps_left < fewest:
                    count, fewest = first, steps_left
                closing[count], count = row, count + 1
    return closing[:count]


@jit(boundscheck=True)
def _steps_to_finish(
    tables: Record, unary: np.ndarray, first_unary: np.ndarray, chart: np.ndarray, size: int
) -> np.ndarray:
    """By position and category: the steps left, once that category runs from there to the end."""
    first_item, next_symbol, categories = tables.first_item, tables.next_symbol, tables.category_count
    # The edges that lack only one category form a chain for each position that they end at.
    first_edge, next_edge = np.full(size + 1, NONE), np.empty(len(chart), np.int64)
    for edge in range(len(chart)):
        if chart[edge, RULE] != NONE:
            item = item_of(first_item, chart[edge, RULE], chart[edge, DOT])
            if 0 <= next_symbol[item] < categories and next_symbol[item + 1] == NONE:
                next_edge[edge], first_edge[chart[edge, END]] = first_edge[chart[edge, END]], edge
    steps, queue = np.full((size + 1, categories), FAR, np.int32), np.empty(categories, np.int64)
    _lower(steps[0], unary, first_unary, queue, tables.start, numba.int64(0))
    for position in range(1, size):
        edge = first_edge[position]
        while edge != NONE:
            last = next_symbol[item_of(first_item, chart[edge, RULE], chart[edge, DOT])]
            above = steps[chart[edge, START], chart[edge, SYMBOL]]
            _lower(steps[position], unary, first_unary, queue, numba.int64(last), above + 1)
            edge = next_edge[edge]
    return steps


@jit_no_alloc(boundscheck=True)
def _lower(
    steps: np.ndarray,
    unary: np.ndarray,
    first_unary: np.ndarray,
    queue: np.ndarray,
    category: int,
    count: int,
) -> None:
    """Lowers the category's steps to `count`, and then, breadth first, those of its unary descendants."""
    if count >= steps[category]:
        return
    steps[category], queue[0], head, tail = count, category, 0, 1
    while head < tail:
        parent, head = queue[head], head + 1
        for rule in range(first_unary[parent], first_unary[parent + 1]):
            if steps[parent] + 1 < steps[unary[rule, 1]]:
                steps[unary[rule, 1]], queue[tail], tail = steps[parent] + 1, unary[rule, 1], tail + 1
