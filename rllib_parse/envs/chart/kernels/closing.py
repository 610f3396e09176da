"""Finds the shortest way to finish a parse once the sentence's end has been seen.

It only closes the constituents that are open, by completing edges and applying unary rules over the last
word. It revises no earlier decision.
"""

from typing import NamedTuple

import numba
import numpy as np

from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.grammar.tables import item_index
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START, SYMBOL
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
from rllib_parse.utils.compiled import NONE, Record, jit, jit_no_alloc

UNREACHABLE = 1 << 30  # The number of steps where there is no way to finish.


class UnaryRules(NamedTuple):
    """The rules whose only child is a category, grouped by their parent."""

    offsets: np.ndarray  # [categories + 1]: each parent's range of `children`.
    children: np.ndarray


def unary_rules(grammar: Grammar) -> UnaryRules:
    """Returns the grammar's rules whose only child is a category, grouped by their parent."""
    category_count = len(grammar.categories)
    pairs = sorted((lhs, rhs[0]) for lhs, rhs in grammar.rules if len(rhs) == 1 and rhs[0] < category_count)
    parents, children = np.array(pairs, np.int64).reshape(-1, 2).T
    return UnaryRules(parents.searchsorted(np.arange(category_count + 1)), children.copy())


@jit(boundscheck=True)
def closing_candidates(tables: Record, unary: UnaryRules, batch: FlatBatch) -> np.ndarray:
    """Returns the rows of the candidates that begin a shortest way to finish, over all the batch's states."""
    _, edges, views, candidates = batch
    first_item, next_symbol = tables.first_item, tables.next_symbol
    closing = np.empty(len(candidates), np.int64)
    count = 0
    for view in views:
        if not view[END_SEEN]:
            continue
        word_count = view[WORDS_TO] - view[WORDS_FROM]
        steps = _steps_to_finish(tables, unary, edges[view[EDGES_FROM] : view[EDGES_TO]], word_count)
        count_before_state = count
        fewest = UNREACHABLE - 1
        for row in range(view[CANDIDATES_FROM], view[CANDIDATES_TO]):
            rule = candidates[row, RULE]
            if candidates[row, END] != word_count or rule == NONE:
                continue
            steps_left = steps[candidates[row, START], candidates[row, SYMBOL]]
            if (
                steps_left <= fewest
                and next_symbol[item_index(first_item, rule, candidates[row, DOT])] == NONE
            ):
                if steps_left < fewest:
                    count = count_before_state
                    fewest = steps_left
                closing[count] = row
                count += 1
    return closing[:count]


@jit(boundscheck=True)
def _steps_to_finish(tables: Record, unary: UnaryRules, chart: np.ndarray, word_count: int) -> np.ndarray:
    """Returns [positions, categories]: the steps left once that category spans from there to the end."""
    first_item, next_symbol, category_count = tables.first_item, tables.next_symbol, tables.category_count
    # Link the edges that lack only one category, by their end.
    first_edge = np.full(word_count + 1, NONE)
    next_edge = np.empty(len(chart), np.int64)
    for edge in range(len(chart)):
        if chart[edge, RULE] != NONE:
            item = item_index(first_item, chart[edge, RULE], chart[edge, DOT])
            if 0 <= next_symbol[item] < category_count and next_symbol[item + 1] == NONE:
                next_edge[edge] = first_edge[chart[edge, END]]
                first_edge[chart[edge, END]] = edge

    steps = np.full((word_count + 1, category_count), UNREACHABLE, np.int32)
    queue = np.empty(category_count, np.int64)
    _relax(steps[0], unary, queue, tables.start, numba.int64(0))
    for position in range(1, word_count):
        edge = first_edge[position]
        while edge != NONE:
            last_child = next_symbol[item_index(first_item, chart[edge, RULE], chart[edge, DOT])]
            parent_steps = steps[chart[edge, START], chart[edge, SYMBOL]]
            _relax(steps[position], unary, queue, numba.int64(last_child), parent_steps + 1)
            edge = next_edge[edge]
    return steps


@jit_no_alloc(boundscheck=True)
def _relax(steps: np.ndarray, unary: UnaryRules, queue: np.ndarray, category: int, step_count: int) -> None:
    """Lowers the category's steps to `step_count`, then those of its unary descendants, breadth first."""
    if step_count >= steps[category]:
        return
    steps[category] = step_count
    queue[0] = category
    head, tail = 0, 1
    while head < tail:
        parent = queue[head]
        head += 1
        for rule in range(unary.offsets[parent], unary.offsets[parent + 1]):
            child = unary.children[rule]
            if steps[parent] + 1 < steps[child]:
                steps[child] = steps[parent] + 1
                queue[tail] = child
                tail += 1
