"""Finds which of a chart's edges are *anchored*: connected top-down to the start of the sentence.

The start symbol is *wanted* at position 0. An edge is anchored if its category is wanted at its start,
directly or as a left corner, and an anchored edge makes its next symbol wanted at its end. `find_anchors`
works this out from an observation. `want` and `anchor` keep it up to date in a self-paced episode.
"""

import numpy as np

from rllib_parse.envs.chart.grammar.tables import item_index
from rllib_parse.envs.chart.kernels.cue_rules import CueRules
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START, SYMBOL
from rllib_parse.utils.compiled import NONE, Record, jit, jit_inline, jit_no_alloc

# How a category is wanted at a position: not at all; only by an unanchored edge; as a left corner; directly.
UNWANTED, LOOSELY, AS_CORNER, DIRECTLY = range(4)


@jit_inline
def find_anchors(
    tables: Record | CueRules,
    chart: np.ndarray,
    restarts: bool,
    wanted: np.ndarray,
    anchors: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Fills `wanted` and `anchors`, and returns the *frontier*: the furthest end of an anchored edge.

    Args:
        tables: The grammar's tables.
        chart: The state's edges [edges, 5].
        restarts: Whether the start symbol is also wanted before each word at which no anchored edge waits.
            Such a word follows one that the parser gave up on.
        wanted: [words + 1, categories]. Receives the level at which each category is wanted.
        anchors: [words + 1 or more]. Receives the latest anchored incomplete edge that ends at each position,
            or NONE.
        scratch: [edges or more].
    """
    first_item, next_symbol, corners = tables.first_item, tables.next_symbol, tables.corners
    word_count, category_count = len(wanted) - 1, tables.category_count
    for position in range(len(anchors)):
        anchors[position] = NONE
    # Link the incomplete edges by their end, oldest first: `anchors` has the heads, and `scratch` the links.
    for edge in range(len(chart) - 1, -1, -1):
        rule, end = chart[edge, RULE], chart[edge, END]
        if rule != NONE and next_symbol[item_index(first_item, rule, chart[edge, DOT])] != NONE:
            scratch[edge] = anchors[end]
            anchors[end] = edge

    frontier = 0
    for end in range(word_count + 1):
        for category in range(category_count):
            wanted[end, category] = UNWANTED
        edge = anchors[end]
        anchors[end] = NONE
        while edge != NONE:
            symbol = next_symbol[item_index(first_item, chart[edge, RULE], chart[edge, DOT])]
            if wanted[chart[edge, START], chart[edge, SYMBOL]] >= AS_CORNER:
                anchors[end] = edge
                frontier = end
                if symbol < category_count:
                    _want_directly(wanted, corners, end, symbol)
            elif symbol < category_count:
                wanted[end, symbol] = max(wanted[end, symbol], LOOSELY)
            edge = scratch[edge]
        if end == 0 or (restarts and anchors[end] == NONE and end < word_count):
            _want_directly(wanted, corners, end, tables.start)
    return frontier


@jit_no_alloc(forceinline=True)
def _want_directly(wanted: np.ndarray, corners: np.ndarray, position: int, symbol: int) -> None:
    if wanted[position, symbol] < AS_CORNER:  # Otherwise its left corners are wanted already.
        _raise_to(wanted[position], corners[symbol], np.int8(AS_CORNER))
    wanted[position, symbol] = DIRECTLY


@jit_no_alloc
def _raise_to(levels: np.ndarray, is_member: np.ndarray, level: int | np.integer) -> None:
    """Raises the levels of the member categories to at least `level`, in a loop that vectorises."""
    for category in range(len(levels)):
        levels[category] = level if is_member[category] & (levels[category] < level) else levels[category]


@jit_no_alloc(forceinline=True)
def want(chart: Record, position: int, symbol: int) -> bool:
    """Makes the symbol and its left corners wanted at `position`. Returns whether any of that is new."""
    if symbol >= chart.tables.category_count or chart.wanted[position, symbol]:
        return False
    _raise_to(chart.wanted[position], chart.tables.corners[symbol], True)
    return True


@jit_no_alloc
def anchor(chart: Record, first_edge: int) -> None:
    """Updates a live chart's `wanted` and `anchored_to` for the edges from `first_edge` on.

    A category that is newly wanted before the last word read may anchor older edges, so all the edges are
    then visited again.
    """
    edges, symbol_count = chart.edges, chart.tables.symbol_count
    while first_edge < chart.edge_count:
        must_revisit = False
        for edge in range(first_edge, chart.edge_count):
            if chart.wants[edge] != NONE and chart.wanted[edges[edge, START], edges[edge, SYMBOL]]:
                end = edges[edge, END]
                chart.anchored_to = max(chart.anchored_to, end)
                is_new = want(chart, end, chart.wants[edge] - end * symbol_count)
                must_revisit |= is_new and end < chart.words_read
        first_edge = 0 if must_revisit else chart.edge_count


@jit(boundscheck=True)
def wanted_categories(tables: Record, chart: np.ndarray, word_count: int) -> np.ndarray:
    """Returns booleans [word_count + 1, categories]: what an anchored edge, or a restart, makes wanted."""
    wanted = np.empty((word_count + 1, tables.category_count), np.int8)
    anchors = np.empty(word_count + 1, np.int64)
    find_anchors(tables, chart, True, wanted, anchors, np.empty(len(chart), np.int64))
    return wanted >= AS_CORNER
