"""The rows that `encoders.relation_inputs` looks up for each candidate.

A candidate's *waiting edge* is the newest incomplete edge that ends where the candidate starts.
"""

import numpy as np

from rllib_parse.envs.chart.features.batch_grammars import Grammars
from rllib_parse.envs.chart.features.lattice_layout import grammar_rows, is_last_child, open_items_before
from rllib_parse.envs.chart.grammar import tables
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, SCAN, START
from rllib_parse.envs.chart.kernels.views import (
    CANDIDATES_FROM,
    CANDIDATES_TO,
    EDGES_FROM,
    EDGES_TO,
    END_SEEN,
    WORDS_FROM,
    WORDS_TO,
    FlatBatch,
)
from rllib_parse.utils.compiled import NONE, jit, jit_inline

# The rows of its sentence's table that a candidate reads. Three are cells at its end: of its node, of the
# waiting edge's node, and of the node after that. The last pairs the wanted category with its left side.
CANDIDATE_CELL, WAITING_CELL, SUCCESSOR_CELL, CATEGORY_PAIR = range(4)
TABLE_LOOKUPS = CATEGORY_PAIR + 1
POSITION_LOOKUPS = 7  # The small numbers that say where a candidate and its sources are.
POSITION_VALUES = 16  # Each of those is below this.


@jit(boundscheck=True)
def candidate_lookups(batch: FlatBatch, grammars: Grammars) -> tuple[np.ndarray, np.ndarray]:
    """Returns each candidate's rows of its sentence's table, and the values of its positions.

    They are [candidates, TABLE_LOOKUPS] and [candidates, POSITION_LOOKUPS]. A missing row is NONE,
    as for a scan, and until the end of the sentence is seen.
    """
    table_rows = np.full((len(batch.candidates), TABLE_LOOKUPS), NONE, np.int64)
    positions = np.zeros((len(batch.candidates), POSITION_LOOKUPS), np.int64)
    for state, view in enumerate(batch.views):
        rows = grammar_rows(grammars, state)
        category_count, start_symbol = grammars.headers[grammars.of_state[state]]
        node_count = category_count + open_items_before(rows, len(rows) - 1)
        word_count, end_seen = view[WORDS_TO] - view[WORDS_FROM], view[END_SEEN]
        edges = batch.edges[view[EDGES_FROM] : view[EDGES_TO]]
        first_item = tables.first_items(rows)
        waiting_at, newest_end = _waiting_edges(edges, first_item, word_count)

        for candidate in range(view[CANDIDATES_FROM], view[CANDIDATES_TO]):
            start, end, lhs, rule, dot, kind, extends, child = batch.candidates[candidate]
            if kind == SCAN:
                positions[candidate, 0] = POSITION_VALUES - 1 - end_seen
                continue
            row = tables.item_index(first_item, rule, dot)
            symbols_left = min(first_item[rule + 1] - row - 1, 3)
            waiting, newest = waiting_at[start], len(edges) - 1
            extends_waiting = extends != NONE and extends == waiting_at[edges[child, START]]
            # In order: the kind of action, the words after it, the child's age, the length, the distance
            # from the newest edge, the waiting edge's age, and the extended edge's. The first four each
            # share their number with the symbols left, or with a flag.
            positions[candidate] = (
                4 * (0 if edges[child, RULE] == NONE else kind) + symbols_left,
                4 * min(word_count - end, 3) + symbols_left,
                8 * (1 - end_seen) + min(newest - child, 7),
                8 * extends_waiting + min(end - start, 7),
                7 + max(-7, min(end - newest_end, 4)),
                12 + (start > 0) if waiting == NONE else min(newest - waiting, 11),
                12 if extends == NONE else min(newest - extends, 11),
            )
            if not end_seen:
                continue
            cells = (word_count - end) * node_count
            table_rows[candidate, CANDIDATE_CELL] = cells + _node(rows, row, category_count)
            wanted = start_symbol if start == 0 else category_count
            if waiting != NONE:
                waiting_row = tables.item_index(first_item, edges[waiting, RULE], edges[waiting, DOT])
                table_rows[candidate, WAITING_CELL] = cells + _node(rows, waiting_row, category_count)
                table_rows[candidate, SUCCESSOR_CELL] = cells + _node(rows, waiting_row + 1, category_count)
                wanted = rows[waiting_row + 1, tables.SYMBOL]
            if wanted < category_count:
                pairs = (word_count + 1) * node_count
                table_rows[candidate, CATEGORY_PAIR] = pairs + wanted * category_count + lhs
    return table_rows, positions


@jit_inline
def _node(rows: np.ndarray, row: int, category_count: int) -> int:
    """Returns the node of the dotted rule whose dot is after a row's child."""
    if is_last_child(rows, row):
        return rows[row, tables.LHS]
    return category_count + open_items_before(rows, row)


@jit(boundscheck=True)
def _waiting_edges(edges: np.ndarray, first_item: np.ndarray, word_count: int) -> tuple[np.ndarray, int]:
    """Returns the newest incomplete edge that ends at each position, and where the newest non-leaf ends."""
    waiting_at = np.full(word_count + 1, NONE)
    newest_end = 0
    for edge in range(len(edges)):
        rule = edges[edge, RULE]
        if rule != NONE:
            newest_end = edges[edge, END]
            if first_item[rule] + edges[edge, DOT] < first_item[rule + 1]:
                waiting_at[newest_end] = edge
    return waiting_at, newest_end
