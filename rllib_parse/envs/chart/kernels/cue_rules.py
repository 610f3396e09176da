"""The grammar tables that the boundary cues read, and the validation that replaces their bounds checks."""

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
    FlatBatch,
)
from rllib_parse.utils.compiled import NONE, jit_inline, jit_no_alloc


class CueRules(NamedTuple):
    """The fields of `grammar.tables.TABLES` that the cues need, and the table of `lookahead.word_roles`."""

    start: int
    category_count: int
    first_item: np.ndarray
    next_symbol: np.ndarray
    last_symbol: np.ndarray
    symbols_left: np.ndarray
    corners: np.ndarray
    roles: np.ndarray


@jit_no_alloc
def is_well_formed(rules: CueRules, batch: FlatBatch) -> bool:
    """Returns whether every index that the cues take from the batch lies inside its array.

    One pass over the batch costs less than a bounds check at each use.
    """
    words, edges, views, candidates = batch
    if edges.shape[1] != len(EDGE_COLUMNS) or candidates.shape[1] != len(CANDIDATE_COLUMNS):
        return False
    for word in words:
        if not 0 <= word < len(rules.roles):
            return False
    for view in views:
        word_count = view[WORDS_TO] - view[WORDS_FROM]
        if not (
            0 <= view[WORDS_FROM] <= view[WORDS_TO] <= len(words)
            and 0 <= view[EDGES_FROM] <= view[EDGES_TO] <= len(edges)
            and 0 <= view[CANDIDATES_FROM] <= view[CANDIDATES_TO] <= len(candidates)
        ):
            return False
        if not (
            _rows_fit(rules, edges[view[EDGES_FROM] : view[EDGES_TO]], word_count)
            and _rows_fit(rules, candidates[view[CANDIDATES_FROM] : view[CANDIDATES_TO]], word_count)
        ):
            return False
    return True


@jit_inline
def _rows_fit(rules: CueRules, rows: np.ndarray, word_count: int) -> bool:
    """Returns whether the rule, span, dot and symbol of each edge or candidate are in range."""
    first_item = rules.first_item
    fits = True
    for row in range(len(rows)):
        start, end, symbol, rule = rows[row, START], rows[row, END], rows[row, SYMBOL], rows[row, RULE]
        if rule == NONE:
            continue
        if not 0 <= rule < len(first_item) - 1:
            return False
        fits &= (start >= 0) & (start <= end) & (end <= word_count)
        fits &= (rows[row, DOT] > 0) & (rows[row, DOT] <= first_item[rule + 1] - first_item[rule])
        fits &= (symbol >= 0) & (symbol < rules.category_count)
    return fits
