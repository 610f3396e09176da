"""The grammar as the boundary cues read it, and the check that lets them index it freely."""

from typing import NamedTuple

import numpy as np

from rllib_parse.envs.chart.kernels.edges import (
    CANDIDATE_COLUMNS,
    DOT,
    EDGE_COLUMNS,
    END,
    RULE,
    START,
    SYMBOL,
)
from rllib_parse.envs.chart.kernels.views import (
    CANDIDATES_FROM,
    CANDIDATES_TO,
    EDGES_FROM,
    EDGES_TO,
    WORDS_FROM,
    WORDS_TO,
)
from rllib_parse.utils.compiled import NONE, jit_inline, jit_no_alloc


class Rules(NamedTuple):
    """What is needed of the grammar's tables, and the roles of its categories."""

    start: int
    category_count: int
    first_item: np.ndarray
    next_symbol: np.ndarray
    last_symbol: np.ndarray
    symbols_left: np.ndarray
    corners: np.ndarray
    roles: np.ndarray


@jit_no_alloc
def is_well_formed(
    rules: Rules, words: np.ndarray, edges: np.ndarray, views: np.ndarray, candidates: np.ndarray
) -> bool:
    """Whether every index of the cues stays inside its array. One pass costs less than checking each use."""
    if edges.shape[1] != len(EDGE_COLUMNS) or candidates.shape[1] != len(CANDIDATE_COLUMNS):
        return False
    for word in words:
        if not 0 <= word < len(rules.roles):
            return False
    for view in views:
        size = view[WORDS_TO] - view[WORDS_FROM]
        if not (
            0 <= view[WORDS_FROM] <= view[WORDS_TO] <= len(words)
            and 0 <= view[EDGES_FROM] <= view[EDGES_TO] <= len(edges)
            and 0 <= view[CANDIDATES_FROM] <= view[CANDIDATES_TO] <= len(candidates)
        ):
            return False
        if not (
            _rows_fit(rules, edges[view[EDGES_FROM] : view[EDGES_TO]], size)
            and _rows_fit(rules, candidates[view[CANDIDATES_FROM] : view[CANDIDATES_TO]], size)
        ):
            return False
    return True


@jit_inline
def _rows_fit(rules: Rules, rows: np.ndarray, size: int) -> bool:
    first_item, fits = rules.first_item, True
    for row in range(len(rows)):
        rule, symbol = rows[row, RULE], rows[row, SYMBOL]
        if rule == NONE:
            continue
        if not 0 <= rule < len(first_item) - 1:
            return False
        fits &= (rows[row, START] >= 0) & (rows[row, START] <= rows[row, END]) & (rows[row, END] <= size)
        fits &= (rows[row, DOT] > 0) & (rows[row, DOT] <= first_item[rule + 1] - first_item[rule])
        fits &= (symbol >= 0) & (symbol < rules.category_count)
    return fits
