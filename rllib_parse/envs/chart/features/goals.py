"""Reconstructs a stack of goals from the order in which a chart's edges were added.

A *goal* is a constituent that has been begun: an incomplete edge. An edge *serves* a goal by extending it, or
by starting where it ends. An edge that does not serve the top goal gives that goal up. Beneath all the goals
is the sentence, which any edge from the first word serves.
"""

import numpy as np

from rllib_parse.envs.chart.kernels.dots import symbol_after_dot
from rllib_parse.envs.chart.kernels.edges import DOT, END, KIND, PREDICT, RULE, SCAN, START, SYMBOL
from rllib_parse.envs.chart.kernels.views import (
    CANDIDATES_FROM,
    CANDIDATES_TO,
    EDGES_FROM,
    EDGES_TO,
    WORDS_FROM,
    WORDS_TO,
    FlatBatch,
)
from rllib_parse.utils.compiled import NONE, Record, jit

# The role of an action for the goal that it serves.
(
    LOOKS_AHEAD,  # A scan of a word that the top goal does not need yet.
    READS,  # A scan of the word that the top goal needs.
    TAGS,  # A predict that gives a word its category.
    BEGINS,  # Any other predict. It chooses a constituent, which is the manager's job.
    EXTENDS,  # A complete that extends the goal.
    RESUMES,  # A complete that extends some other edge.
) = range(6)
MOST_GIVEN_UP = 3  # Giving up more goals than this counts as the same relation.
# A *relation* is a role, a count of goals given up, whether the edge is wanted, and whether a goal is left.
RELATIONS = (RESUMES + 1) * (MOST_GIVEN_UP + 1) * 4


@jit(boundscheck=True)
def _extends(goal: np.ndarray, edge: np.ndarray) -> bool:
    return edge[START] == goal[START] and edge[RULE] == goal[RULE] and edge[DOT] == goal[DOT] + 1


@jit(boundscheck=True)
def _goals_kept(edges: np.ndarray, stack: np.ndarray, depth: int, edge: np.ndarray) -> int:
    """Returns how many of the first `depth` goals are left once those that `edge` gives up are popped."""
    while depth:
        top = stack[depth - 1]
        if edge[START] == edges[top, END] or _extends(edges[top], edge):
            break
        depth -= 1
    return depth


@jit(boundscheck=True)
def goal_stack(tables: Record, edges: np.ndarray) -> np.ndarray:
    """Returns the rows of `edges` that are the current goals, the outermost first."""
    stack = np.empty(len(edges), np.int64)
    depth = 0
    for row in range(len(edges)):
        if edges[row, RULE] != NONE:
            depth = _goals_kept(edges, stack, depth, edges[row])
            if depth and _extends(edges[stack[depth - 1]], edges[row]):
                depth -= 1
            if symbol_after_dot(tables, edges[row]) != NONE:
                stack[depth] = row
                depth += 1
    return stack[:depth]


@jit(boundscheck=True)
def goal_inputs(tables: Record, batch: FlatBatch) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Describes each state's top goal, and what each candidate does to the goals.

    Returns:
        The goals [2, states]: the top goal's category, and the category that it waits for. Then three arrays
        [candidates]: the role, the number of goals given up, and the index among the `RELATIONS`.
    """
    _, all_edges, views, candidates = batch
    goals = np.full((2, len(views)), tables.start, np.int64)
    roles, given_up_counts, relations = np.zeros((3, len(candidates)), np.int64)
    for state, view in enumerate(views):
        edges = all_edges[view[EDGES_FROM] : view[EDGES_TO]]
        stack = goal_stack(tables, edges)
        goal_end = 0
        if len(stack):
            top = edges[stack[-1]]
            goal_end = top[END]
            awaited = symbol_after_dot(tables, top)
            goals[0, state] = top[SYMBOL]
            goals[1, state] = awaited if awaited < tables.category_count else top[SYMBOL]
        for row in range(view[CANDIDATES_FROM], view[CANDIDATES_TO]):
            edge = candidates[row]
            kept, given_up, is_wanted = len(stack), 0, False
            if edge[KIND] == SCAN:
                role = READS if goal_end == view[WORDS_TO] - view[WORDS_FROM] else LOOKS_AHEAD
            else:
                kept = _goals_kept(edges, stack, len(stack), edge)
                gives_up_sentence = not kept and edge[START] > 0
                given_up = len(stack) - kept + gives_up_sentence
                wanted = symbol_after_dot(tables, edges[stack[kept - 1]]) if kept else tables.start
                is_wanted = edge[SYMBOL] == wanted
                role = _role(tables, edge, kept > 0 and _extends(edges[stack[kept - 1]], edge))
            roles[row] = role
            given_up_counts[row] = given_up
            role_and_loss = role * (MOST_GIVEN_UP + 1) + min(given_up, MOST_GIVEN_UP)
            relations[row] = 4 * role_and_loss + 2 * is_wanted + (kept > 0)
    return goals, roles, given_up_counts, relations


@jit(boundscheck=True)
def _role(tables: Record, edge: np.ndarray, extends_goal: bool) -> int:
    """Returns the role of a predict or a complete."""
    if edge[KIND] != PREDICT:
        return EXTENDS if extends_goal else RESUMES
    is_over_word = tables.last_symbol[tables.first_item[edge[RULE]]] >= tables.category_count
    return TAGS if is_over_word and symbol_after_dot(tables, edge) == NONE else BEGINS
