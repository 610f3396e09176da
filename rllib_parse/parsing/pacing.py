"""Self-paced reading: which of a chart's edges are anchored, and so whether the reader may go on."""

from typing import Any

import numpy as np

from rllib_parse.parsing.compiled import NONE, borrowing, inlined
from rllib_parse.parsing.edges import END, START, SYMBOL


@borrowing
def unite(members: np.ndarray, more: np.ndarray) -> None:
    for place in range(len(members)):
        members[place] |= more[place]


@inlined
def want(chart: Any, position: int, symbol: int) -> bool:
    """Makes the symbol and its left corners wanted at `position`. Returns whether any of that is new."""
    if symbol >= chart.tables.category_count or chart.wanted[position, symbol]:
        return False
    unite(chart.wanted[position], chart.tables.corners[symbol])
    return True


@borrowing
def anchor(chart: Any, first: int) -> None:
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
