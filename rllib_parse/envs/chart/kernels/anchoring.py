"""Which of a chart's edges are anchored: connected to the start of the sentence.

The start symbol is wanted at 0. An edge is anchored if its category is wanted at its start, itself or as a
left corner, and an anchored edge makes its next symbol wanted at its end. `find_anchors` reads that off an
observation. `want` and `anchor` keep it up to date in a self-paced episode, one step at a time.
"""

import numpy as np

from rllib_parse.envs.chart.grammar.tables import item_of
from rllib_parse.envs.chart.kernels.cue_rules import Rules
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START, SYMBOL
from rllib_parse.utils.compiled import (
    NONE,
    Record,
    jit,
    jit_inline,
    jit_no_alloc,
)

# How a category is wanted at a position: not; only by an unanchored edge; as a left corner; itself.
UNWANTED, LOOSELY, AS_CORNER, DIRECTLY = range(4)


@jit_inline
def find_anchors(
    tables: Record | Rules,
    chart: np.ndarray,
    restarts: bool,
    wanted: np.ndarray,
    anchors: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Returns the furthest end of an anchored edge, and fills two arrays. `scratch` is [edges or more].

    `wanted` [words + 1, categories] gets the levels above. `anchors` [words + 1 or more] gets the latest
    anchored incomplete edge that ends at each position, or NONE. With `restarts`, a word that was read with
    nothing wanted before it follows one that was given up on, so the start symbol is wanted there.
    """
    first_item, next_symbol, corners = tables.first_item, tables.next_symbol, tables.corners
    size, categories, frontier = len(wanted) - 1, tables.category_count, 0
    for position in range(len(anchors)):
        anchors[position] = NONE
    # The incomplete edges that end at a position form a chain in `scratch`, from the oldest in `anchors`.
    for edge in range(len(chart) - 1, -1, -1):
        rule, end = chart[edge, RULE], chart[edge, END]
        if rule != NONE and next_symbol[item_of(first_item, rule, chart[edge, DOT])] != NONE:
            scratch[edge], anchors[end] = anchors[end], edge
    for end in range(size + 1):
        for category in range(categories):
            wanted[end, category] = UNWANTED
        edge, anchors[end] = anchors[end], NONE
        while edge != NONE:
            symbol = next_symbol[item_of(first_item, chart[edge, RULE], chart[edge, DOT])]
            if wanted[chart[edge, START], chart[edge, SYMBOL]] >= AS_CORNER:
                anchors[end], frontier = edge, end
                if symbol < categories:
                    _want_directly(wanted, corners, end, symbol)
            elif symbol < categories:
                wanted[end, symbol] = max(wanted[end, symbol], LOOSELY)
            edge = scratch[edge]
        if end == 0 or (restarts and anchors[end] == NONE and end < size):
            _want_directly(wanted, corners, end, tables.start)
    return frontier


@jit_no_alloc(forceinline=True)
def _want_directly(wanted: np.ndarray, corners: np.ndarray, position: int, symbol: int) -> None:
    if wanted[position, symbol] < AS_CORNER:
        _raise_to(wanted[position], corners[symbol], np.int8(AS_CORNER))
    wanted[position, symbol] = DIRECTLY


@jit_no_alloc
def _raise_to(levels: np.ndarray, members: np.ndarray, level: int | np.integer) -> None:
    for category in range(len(levels)):
        levels[category] = level if members[category] & (levels[category] < level) else levels[category]


@jit_no_alloc(forceinline=True)
def want(chart: Record, position: int, symbol: int) -> bool:
    """Makes the symbol and its left corners wanted at `position`. Returns whether any of that is new."""
    if symbol >= chart.tables.category_count or chart.wanted[position, symbol]:
        return False
    _raise_to(chart.wanted[position], chart.tables.corners[symbol], True)
    return True


@jit_no_alloc
def anchor(chart: Record, first: int) -> None:
    """Anchors what it can of the edges from `first` on, and then any older ones that those make wanted."""
    edges, symbol_count = chart.edges, chart.tables.symbol_count
    while first < chart.edge_count:
        is_news = False
        for edge in range(first, chart.edge_count):
            if chart.wants[edge] != NONE and chart.wanted[edges[edge, START], edges[edge, SYMBOL]]:
                end = edges[edge, END]
                chart.anchored_to = max(chart.anchored_to, end)
                is_news |= want(chart, end, chart.wants[edge] - end * symbol_count) and end < chart.words_read
        first = 0 if is_news else chart.edge_count


@jit(boundscheck=True)
def wanted_categories(tables: Record, chart: np.ndarray, size: int) -> np.ndarray:
    """[size + 1, categories]: what an anchored edge, or a restart, makes wanted."""
    wanted = np.empty((size + 1, tables.category_count), np.int8)
    find_anchors(tables, chart, True, wanted, np.empty(size + 1, np.int64), np.empty(len(chart), np.int64))
    return wanted >= AS_CORNER
