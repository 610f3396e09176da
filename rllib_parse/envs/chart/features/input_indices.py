"""The table rows that `encoders.inputs` looks up for each edge and each action.

An edge has four indices: its *form* (its dotted rule, or a leaf's word), and the rows of its start, its end
and its dot in one table of numbers. `first_item` always holds each rule's first form, and then the empty form
of a scan, which the leaves' forms follow.
"""

import numpy as np

from rllib_parse.envs.chart.grammar.tables import item_index
from rllib_parse.envs.chart.kernels.edges import (
    CHILD,
    COMPLETE,
    DOT,
    END,
    EXTENDS,
    KIND,
    PREDICT,
    RULE,
    START,
    SYMBOL,
)
from rllib_parse.envs.chart.kernels.views import (
    CANDIDATES_FROM,
    CANDIDATES_TO,
    END_SEEN,
    WORDS_FROM,
    WORDS_TO,
)
from rllib_parse.utils.compiled import NONE, jit, jit_no_alloc


@jit_no_alloc(forceinline=True, boundscheck=True)
def _form_of(edges: np.ndarray, edge: int, first_item: np.ndarray) -> int:
    if edges[edge, RULE] == NONE:
        return first_item[-1] + 1 + edges[edge, SYMBOL]  # A scan's symbol is -1.
    return item_index(first_item, edges[edge, RULE], edges[edge, DOT])


@jit(boundscheck=True)
def edge_indices(edges: np.ndarray, first_item: np.ndarray, positions: int, longest_rule: int) -> np.ndarray:
    """Returns the four indices of each edge [edges, 4].

    The table of numbers has `positions` rows for starts, as many for ends, and `longest_rule + 1` for dots.
    """
    indices = np.empty((len(edges), 4), np.int64)
    for edge in range(len(edges)):
        indices[edge, 0] = _form_of(edges, edge, first_item)
        indices[edge, 1] = min(edges[edge, START], positions - 1)
        indices[edge, 2] = positions + min(edges[edge, END], positions - 1)
        indices[edge, 3] = 2 * positions + min(edges[edge, DOT], longest_rule)
    return indices


@jit(boundscheck=True)
def candidate_forms(candidates: np.ndarray, first_item: np.ndarray) -> np.ndarray:
    """Returns the form of the edge that each candidate adds [candidates]."""
    forms = np.empty(len(candidates), np.int64)
    for row in range(len(candidates)):
        forms[row] = _form_of(candidates, row, first_item)
    return forms


@jit(boundscheck=True)
def action_parts(
    candidates: np.ndarray, first_edges: np.ndarray, edge_count: int, first_item: np.ndarray
) -> np.ndarray:
    """Returns the two parts of each action [2, candidates].

    The parts are numbered through the batch's edges, then the rules, and then one number for no part.
    `first_edges` [candidates] has the first row of each candidate's chart.
    """
    no_part = edge_count + len(first_item) - 1
    parts = np.full((2, len(candidates)), no_part)
    for row in range(len(candidates)):
        child = first_edges[row] + candidates[row, CHILD]
        if candidates[row, KIND] == COMPLETE:
            parts[0, row] = first_edges[row] + candidates[row, EXTENDS]
            parts[1, row] = child
        elif candidates[row, KIND] == PREDICT:
            parts[0, row] = child
            parts[1, row] = edge_count + candidates[row, RULE]
    return parts


@jit(boundscheck=True)
def distinct_parts(
    parts: np.ndarray, indices_by_edge: np.ndarray, first_item: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the indices of the distinct parts [distinct, 4], and each part's row among those.

    A rule has only a form, and NONE for its three numbers.
    """
    edge_count = len(indices_by_edge)
    row_of_part = np.full(edge_count + len(first_item), NONE)
    indices = np.full((min(len(parts), len(row_of_part)), 4), NONE)
    rows = np.empty(len(parts), np.int64)
    count = 0
    for candidate, part in enumerate(parts):
        if row_of_part[part] == NONE:
            row_of_part[part] = count
            if part < edge_count:
                for column in range(4):
                    indices[count, column] = indices_by_edge[part, column]
            else:
                indices[count, 0] = first_item[part - edge_count]
            count += 1
        rows[candidate] = row_of_part[part]
    return indices[:count], rows


@jit(boundscheck=True)
def next_word_indices(views: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Returns for each candidate 2 + the row of the word after its edge, or `end_seen` if that is unread."""
    indices = np.empty(len(candidates), np.int64)
    for view in views:
        for row in range(view[CANDIDATES_FROM], view[CANDIDATES_TO]):
            word_row = view[WORDS_FROM] + candidates[row, END]
            indices[row] = 2 + word_row if word_row < view[WORDS_TO] else view[END_SEEN]
    return indices
