"""What a chart says of each boundary between words."""

import numpy as np

from rllib_parse.families.chart.grammar.tables import item_of
from rllib_parse.families.chart.kernels.edges import DOT, END, RULE, START, SYMBOL
from rllib_parse.families.chart.kernels.views import EDGES_FROM, EDGES_TO, WORDS_FROM, WORDS_TO
from rllib_parse.utils.compiled import NONE, Record, checked

# What is marked at a boundary, by category.
ENDS_HERE, STARTS_HERE, AWAITED, UNDER_WAY = range(4)


@checked
def boundary_marks(tables: Record, edges: np.ndarray, views: np.ndarray) -> np.ndarray:
    """[boundaries of all states, 4, categories]: the chart's edges, summed up at their two ends."""
    first_item, categories = tables.first_item, tables.category_count
    marks, first = (
        np.zeros(((1 + views[:, WORDS_TO] - views[:, WORDS_FROM]).sum(), 4, categories), np.float32),
        0,
    )
    for view in views:
        for edge in edges[view[EDGES_FROM] : view[EDGES_TO]]:
            if edge[RULE] != NONE:
                start, end = first + edge[START], first + edge[END]
                following = tables.next_symbol[item_of(first_item, edge[RULE], edge[DOT])]
                if following == NONE:
                    marks[end, ENDS_HERE, edge[SYMBOL]] = marks[start, STARTS_HERE, edge[SYMBOL]] = 1
                else:
                    marks[end, UNDER_WAY, edge[SYMBOL]] = 1
                    if following < categories:
                        marks[end, AWAITED, following] = 1
        first += 1 + view[WORDS_TO] - view[WORDS_FROM]
    return marks
