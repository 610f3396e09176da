"""Reads results off a chart: the tree under an edge, and how incrementally the chart was built."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import spliced
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.grammar.tables import item_index
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START, SYMBOL
from rllib_parse.utils.compiled import NONE, Record, jit, jit_no_alloc

LAST_EDGE = -1


def read_tree(chart: Record, grammar: Grammar, words: Sequence[str]) -> Tree:
    """Returns the parse in a finished chart, without any root that the grammar added."""
    tree = read_edge(chart, grammar, words, LAST_EDGE)
    return cast(Tree, tree.children[0]) if grammar.has_added_root else tree


def read_edge(chart: Record, grammar: Grammar, words: Sequence[str], edge: int) -> Tree:
    """Returns the tree under an edge, with the children that it has so far.

    The chart keeps no back-pointers. Each edge takes the pair of edges that most recently came to license it
    and makes no cycle, so a later analysis of a span replaces an earlier one.
    """
    stack: list[Tree | str] = []
    names = grammar.names
    for start, _, symbol, _, child_count in reversed(tree_rows(chart, edge).tolist()):
        if child_count:
            stack[-child_count:] = [Tree(names[symbol], spliced(stack[-child_count:]))]
        else:
            stack.append(words[start])
    return cast(Tree, stack[0])


@jit
def tree_rows(chart: Record, top: int) -> np.ndarray:
    """Returns the rows of the edge `top`, and of the complete edges and leaves in the tree under it.

    Each node comes before its children, and those come from right to left.
    """
    edges = chart.edges
    # Only a chain of unary edges can make a cycle, and a tree has one such chain over any span. So a
    # depth-first search down each chain, which visits no edge twice, avoids all cycles.
    visited = np.zeros(chart.edge_count, np.bool_)
    preorder = np.empty(chart.edge_count, np.int64)
    last = -1  # The index of the latest entry in `preorder`.
    stack = np.empty(chart.edge_count, np.int64)
    stack[0] = top % chart.edge_count
    stack_size = 1
    while stack_size:
        stack_size -= 1
        last += 1
        preorder[last] = stack[stack_size]
        visited[preorder[last]] = True
        while edges[preorder[last], DOT] == 1:
            _, child = _latest_sources(chart, preorder[last], visited)
            if child == NONE:  # Every way down from here is a cycle, so backtrack.
                last -= 1
            else:
                last += 1
                preorder[last] = child
                visited[child] = True
        edge = preorder[last]
        child_count = edges[edge, DOT]
        for index in range(child_count - 1, -1, -1):
            edge, child = _latest_sources(chart, edge, visited)
            stack[stack_size + index] = child
        stack_size += child_count
    return edges[preorder[: last + 1]]


@jit_no_alloc
def _latest_sources(chart: Record, edge: int, visited: np.ndarray) -> tuple[int, int]:
    """Returns the (extended edge or NONE, unvisited child) that most recently came to license `edge`."""
    edges, tables = chart.edges, chart.tables
    next_symbol, first_item = tables.next_symbol, tables.first_item
    start, end, rule, dot = edges[edge, START], edges[edge, END], edges[edge, RULE], edges[edge, DOT]
    child_symbol = tables.last_symbol[item_index(first_item, rule, dot)]
    latest = (NONE, NONE)
    latest_time = NONE  # Edges are numbered in the order in which they were added.
    for child in range(chart.edge_count):
        if edges[child, SYMBOL] != child_symbol or edges[child, END] != end or visited[child]:
            continue
        child_rule = edges[child, RULE]
        if child_rule != NONE and next_symbol[item_index(first_item, child_rule, edges[child, DOT])] != NONE:
            continue  # It is incomplete.
        split = edges[child, START]
        if dot == 1 and split == start:
            latest = (NONE, child)
        elif dot > 1:
            for extended in range(chart.edge_count):
                if (
                    edges[extended, RULE] == rule
                    and edges[extended, DOT] == dot - 1
                    and edges[extended, START] == start
                    and edges[extended, END] == split
                    and max(extended, child) >= latest_time
                ):
                    latest = (extended, child)
                    latest_time = max(extended, child)
    return latest


@jit
def pace(chart: Record) -> tuple[float, float]:
    """Returns two measures of incrementality over the predict and complete steps, or NaNs if there are none.

    The first is the lag: the mean number of words that had been read beyond the end of the new edge. The
    second is the share of those steps that came after the last word.
    """
    words_read = total_lag = steps_after_last_word = 0
    for edge in range(chart.edge_count):
        if chart.edges[edge, RULE] == NONE:
            words_read += 1
        else:
            total_lag += words_read - chart.edges[edge, END]
            steps_after_last_word += words_read == len(chart.sentence)
    step_count = chart.edge_count - words_read
    return total_lag / step_count, steps_after_last_word / step_count
