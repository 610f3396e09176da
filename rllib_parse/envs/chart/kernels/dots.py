"""Reads the symbol after an edge's dot from the grammar's tables."""

import numpy as np

from rllib_parse.envs.chart.grammar.tables import item_index
from rllib_parse.envs.chart.kernels.edges import DOT, RULE
from rllib_parse.utils.compiled import NONE, Record, jit


@jit(boundscheck=True)
def symbol_after_dot(tables: Record, edge: np.ndarray) -> int:
    """Returns the symbol that an edge needs next, or NONE for a complete edge or a leaf."""
    if edge[RULE] == NONE:
        return NONE
    return tables.next_symbol[item_index(tables.first_item, edge[RULE], edge[DOT])]
