"""A stack of goals, read off the order of a chart's edges.

A goal is a constituent that has been begun: an incomplete edge. An edge *serves* it by extending it, or by
starting where it ends. An edge that does not serve the top goal gives that goal up. Beneath them all is the
sentence, which any edge from the first word serves.
"""

import numpy as np

from rllib_parse.envs.chart.grammar.tables import item_of
from rllib_parse.envs.chart.kernels.edges import DOT, END, KIND, PREDICT, RULE, SCAN, START, SYMBOL
from rllib_parse.envs.chart.kernels.views import (
    CANDIDATES_FROM,
    CANDIDATES_TO,
    EDGES_FROM,
    EDGES_TO,
    WORDS_FROM,
    WORDS_TO,
)
from rllib_parse.utils.compiled import NONE, Record, jit

# What an action does for the goal that it serves. BEGINS chooses a constituent, and is the manager's.
LOOKS_AHEAD, READS, TAGS, BEGINS, EXTENDS, RESUMES = range(6)
MOST_GIVEN_UP = 3  # More than this look alike.
RELATIONS = (RESUMES + 1) * (MOST_GIVEN_UP + 1) * 4


@jit(boundscheck=True)
def _extends(goal: np.ndarray, edge: np.ndarray) -> bool:
    return edge[START] == goal[START] and edge[RULE] == goal[RULE] and edge[DOT] == goal[DOT] + 1


@jit(boundscheck=True)
def _kept(edges: np.ndarray, stack: np.ndarray, depth: int, edge: np.ndarray) -> int:
    """How many of the goals outlast `edge`."""
    while (
        depth and edge[START] != edges[stack[depth - 1], END] and not _extends(edges[stack[depth - 1]], edge)
    ):
        depth -= 1
    return depth


@jit(boundscheck=True)
def _wanted(tables: Record, edge: np.ndarray) -> int:
    return tables.next_symbol[item_of(tables.first_item, edge[RULE], edge[DOT])]


@jit(boundscheck=True)
def goal_stack(tables: Record, edges: np.ndarray) -> np.ndarray:
    """The goals' rows among `edges`, the outermost first."""
    stack, depth = np.empty(len(edges), np.int64), 0
    for row in range(len(edges)):
        if edges[row, RULE] != NONE:
            depth = _kept(edges, stack, depth, edges[row])
            if depth and _extends(edges[stack[depth - 1]], edges[row]):
                depth -= 1
            if _wanted(tables, edges[row]) != NONE:
                stack[depth], depth = row, depth + 1
    return stack[:depth]


@jit(boundscheck=True)
def goal_inputs(
    tables: Record, all_edges: np.ndarray, views: np.ndarray, candidates: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """By state [2, states]: the top goal's category, and the one that it waits for.
    By candidate: its role, how many goals it gives up, and its kind among the `RELATIONS`."""
    goals = np.full((2, len(views)), tables.start, np.int64)
    found = np.zeros((3, len(candidates)), np.int64)
    for state, view in enumerate(views):
        edges = all_edges[view[EDGES_FROM] : view[EDGES_TO]]
        stack, reached = goal_stack(tables, edges), 0
        if len(stack):
            top = edges[stack[-1]]
            reached, wanted = top[END], _wanted(tables, top)
            goals[0, state], goals[1, state] = (
                top[SYMBOL],
                wanted if wanted < tables.category_count else top[SYMBOL],
            )
        for row in range(view[CANDIDATES_FROM], view[CANDIDATES_TO]):
            edge, kept, given_up, is_wanted = candidates[row], len(stack), 0, False
            if edge[KIND] == SCAN:
                role = READS if reached == view[WORDS_TO] - view[WORDS_FROM] else LOOKS_AHEAD
            else:
                kept = _kept(edges, stack, len(stack), edge)
                given_up = len(stack) - kept + (not kept and edge[START] > 0)
                is_wanted = edge[SYMBOL] == (
                    _wanted(tables, edges[stack[kept - 1]]) if kept else tables.start
                )
                role = _role(tables, edge, kept > 0 and _extends(edges[stack[kept - 1]], edge))
            kind = role * (MOST_GIVEN_UP + 1) + min(given_up, MOST_GIVEN_UP)
            found[0, row], found[1, row], found[2, row] = (
                role,
                given_up,
                4 * kind + 2 * is_wanted + (kept > 0),
            )
    return goals, found[0], found[1], found[2]


@jit(boundscheck=True)
def _role(tables: Record, edge: np.ndarray, extends_goal: bool) -> int:
    if edge[KIND] != PREDICT:
        return EXTENDS if extends_goal else RESUMES
    is_over_word = tables.last_symbol[tables.first_item[edge[RULE]]] >= tables.category_count
    return TAGS if is_over_word and _wanted(tables, edge) == NONE else BEGINS
