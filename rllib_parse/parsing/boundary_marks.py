"""What a chart says of each boundary between words."""

from typing import Any

import numpy as np

from rllib_parse.parsing.compiled import NONE, checked
from rllib_parse.parsing.edges import DOT, END, RULE, START, SYMBOL

# What is marked at a boundary, by category.
ENDS_HERE, STARTS_HERE, AWAITED, UNDER_WAY = range(4)


@checked
def boundary_marks(tables: Any, edges: np.ndarray, views: np.ndarray) -> np.ndarray:
    """[boundaries of all states, 4, categories]: the chart's edges, summed up at their two ends."""
    first_item, categories = tables.first_item, tables.category_count
    marks, first = np.zeros(((1 + views[:, 1] - views[:, 0]).sum(), 4, categories), np.float32), 0
    for view in views:
        for edge in edges[view[2] : view[3]]:
            if edge[RULE] != NONE:
                start, end = first + edge[START], first + edge[END]
                following = tables.next_symbol[first_item[edge[RULE]] + edge[DOT] - 1]
                if following == NONE:
                    marks[end, ENDS_HERE, edge[SYMBOL]] = marks[start, STARTS_HERE, edge[SYMBOL]] = 1
                else:
                    marks[end, UNDER_WAY, edge[SYMBOL]] = 1
                    if following < categories:
                        marks[end, AWAITED, following] = 1
        first += 1 + view[1] - view[0]
    return marks
