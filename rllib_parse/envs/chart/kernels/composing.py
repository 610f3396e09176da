"""Translates between composed actions, which are rows `(kind, edge, other)`, and the licensed candidates."""

import numpy as np

from rllib_parse.envs.chart.kernels.dots import symbol_after_dot
from rllib_parse.envs.chart.kernels.edges import (
    CHILD,
    COMPLETE,
    DOT,
    END,
    EXTENDS,
    KIND,
    PREDICT,
    RULE,
    SCAN,
    START,
    SYMBOL,
)
from rllib_parse.utils.compiled import NONE, Record, jit


def composed_actions(candidates: np.ndarray) -> np.ndarray:
    """Returns one composed action for each candidate [candidates, 3]."""
    kinds = candidates[:, KIND]
    edges = np.where(kinds == COMPLETE, candidates[:, EXTENDS], candidates[:, CHILD])
    others = np.where(kinds == COMPLETE, candidates[:, CHILD], candidates[:, RULE])
    return np.stack([kinds, edges, others], 1).clip(min=0)  # A scan has no sources.


@jit(boundscheck=True)
def composed_choices(pool: Record, slots: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Returns the choice that each of the slots' `actions` [slots, 3] stands for, or NONE if none."""
    choices = np.full(len(actions), NONE, np.int64)
    for index, slot in enumerate(slots):
        chart = pool.episodes[slot].chart
        kind, edge, other = actions[index]
        new_edge = _resulting_edge(chart.tables, chart.edges[: chart.edge_count], kind, edge, other)
        for choice, row in enumerate(chart.candidates[: chart.candidate_count]):
            if row[KIND] == kind and (
                kind == SCAN or (row[START], row[END], row[RULE], row[DOT]) == new_edge
            ):
                choices[index] = choice
                break
    return choices


@jit(boundscheck=True)
def _resulting_edge(
    tables: Record, edges: np.ndarray, kind: int, edge: int, other: int
) -> tuple[int, int, int, int]:
    """Returns the start, end, rule and dot of the edge that an action would add, or else all NONE."""
    if 0 <= edge < len(edges):
        start, end, symbol, rule, dot = edges[edge].astype(np.int64)
        needed = symbol_after_dot(tables, edges[edge])
        if kind == PREDICT and 0 <= other < len(tables.first_item) - 1 and needed == NONE:
            if tables.last_symbol[tables.first_item[other]] == symbol:
                return start, end, other, 1
        elif kind == COMPLETE and 0 <= other < len(edges):
            child = edges[other].astype(np.int64)
            if symbol_after_dot(tables, child) == NONE and child[START] == end and child[SYMBOL] == needed:
                return start, child[END], rule, dot + 1
    return NONE, NONE, NONE, NONE
