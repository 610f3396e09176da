"""The rows that an encoder's inputs look up for each edge and each action.

An edge has four: its form, and its start, end and dot in one table of numbers.
"""

import numpy as np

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
from rllib_parse.utils.compiled import NONE, jit


@jit(boundscheck=True)
def edge_indices(edges: np.ndarray, first_item: np.ndarray, positions: int, longest_rule: int) -> np.ndarray:
    """Returns [edges, 4]. `first_item` has each rule's first form, and then the empty form.

    A candidate may stand for the edge that it adds.
    """
    indices = np.empty((len(edges), 4), np.int64)
    for edge in range(len(edges)):
        rule, dot = edges[edge, RULE], edges[edge, DOT]
        is_leaf = rule == NONE
        indices[edge, 0] = first_item[-1] + 1 + edges[edge, SYMBOL] if is_leaf else first_item[rule] + dot - 1
        indices[edge, 1] = min(edges[edge, START], positions - 1)
        indices[edge, 2] = positions + min(edges[edge, END], positions - 1)
        indices[edge, 3] = 2 * positions + min(dot, longest_rule)
    return indices


@jit(boundscheck=True)
def action_parts(
    candidates: np.ndarray, first_edges: np.ndarray, edge_count: int, first_item: np.ndarray
) -> np.ndarray:
    """Returns [2, candidates]: the two parts of each action. `first_edges` has each one's chart's first row.

    A part is a row of the edges, or past those a rule, or past those nothing.
    """
    nothing = edge_count + len(first_item) - 1
    parts = np.full((2, len(candidates)), nothing)
    for row in range(len(candidates)):
        child = first_edges[row] + candidates[row, CHILD]
        if candidates[row, KIND] == COMPLETE:
            parts[0, row], parts[1, row] = first_edges[row] + candidates[row, EXTENDS], child
        elif candidates[row, KIND] == PREDICT:
            parts[0, row], parts[1, row] = child, edge_count + candidates[row, RULE]
    return parts


@jit(boundscheck=True)
def distinct_parts(
    parts: np.ndarray, edges: np.ndarray, first_item: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the indices [distinct parts, 4], and each part's place among those. A rule has no numbers."""
    places = np.full(len(edges) + len(first_item), NONE)
    indices, index = np.full((min(len(parts), len(places)), 4), NONE), np.empty(len(parts), np.int64)
    count = 0
    for row, part in enumerate(parts):
        if places[part] == NONE:
            places[part] = count
            if part < len(edges):
                for column in range(4):
                    indices[count, column] = edges[part, column]
            else:
                indices[count, 0] = first_item[part - len(edges)]
            count += 1
        index[row] = places[part]
    return indices[:count], index


@jit(boundscheck=True)
def next_word_indices(views: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Returns, by candidate, 2 + the row of the word after its edge, or `end_seen` if that is unread."""
    index = np.empty(len(candidates), np.int64)
    for view in views:
        for row in range(view[CANDIDATES_FROM], view[CANDIDATES_TO]):
            word = view[WORDS_FROM] + candidates[row, END]
            index[row] = 2 + word if word < view[WORDS_TO] else view[END_SEEN]
    return index
