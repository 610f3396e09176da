"""The way out of a sentence whose end has been seen: closing what is open, with nothing taken back."""

import numpy as np

from rllib_parse.families.chart.grammar.tables import item_of
from rllib_parse.families.chart.kernels.edges import DOT, END, RULE, START, SYMBOL
from rllib_parse.families.chart.kernels.views import (
    CANDIDATES_FROM,
    CANDIDATES_TO,
    EDGES_FROM,
    EDGES_TO,
    END_SEEN,
    WORDS_FROM,
    WORDS_TO,
)
from rllib_parse.utils.compiled import NONE, Record, checked

FAR = 1 << 30


@checked
def closing_candidates(
    tables: Record, unary: np.ndarray, edges: np.ndarray, views: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """The rows of the candidates that begin a shortest such way. `unary` has each (parent, only child)."""
    first_item, next_symbol = tables.first_item, tables.next_symbol
    is_closing = np.zeros(len(candidates), np.bool_)
    for view in views:
        if not view[END_SEEN]:
            continue
        size, own = view[WORDS_TO] - view[WORDS_FROM], candidates[view[CANDIDATES_FROM] : view[CANDIDATES_TO]]
        steps, left = (
            _steps_to_finish(tables, unary, edges[view[EDGES_FROM] : view[EDGES_TO]], size),
            np.full(len(own), FAR),
        )
        for row in range(len(own)):
            rule = own[row, RULE]
            if (
                own[row, END] == size
                and rule != NONE
                and next_symbol[item_of(first_item, rule, own[row, DOT])] == NONE
            ):
                left[row] = steps[own[row, START], own[row, SYMBOL]]
        is_closing[view[CANDIDATES_FROM] : view[CANDIDATES_TO]] = left == min(left.min(), FAR - 1)
    return np.flatnonzero(is_closing)


@checked
def _steps_to_finish(tables: Record, unary: np.ndarray, chart: np.ndarray, size: int) -> np.ndarray:
    """By position and category: the steps left, once that category runs from there to the end."""
    first_item, next_symbol, categories = tables.first_item, tables.next_symbol, tables.category_count
    steps = np.full((size + 1, categories), FAR)
    steps[0, tables.start] = 0
    for position in range(size):
        for edge in range(len(chart)):
            if chart[edge, END] == position and chart[edge, RULE] != NONE:
                item = item_of(first_item, chart[edge, RULE], chart[edge, DOT])
                last = next_symbol[item]
                if 0 <= last < categories and next_symbol[item + 1] == NONE:
                    above = steps[chart[edge, START], chart[edge, SYMBOL]]
                    steps[position, last] = min(steps[position, last], above + 1)
        own, changed = steps[position], True
        while changed:
            changed = False
            for rule in range(len(unary)):
                if own[unary[rule, 0]] + 1 < own[unary[rule, 1]]:
                    own[unary[rule, 1]], changed = own[unary[rule, 0]] + 1, True
    return steps
