"""How incrementally a chart was built.

Reads the tree off a finished chart.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np

from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import spliced
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.grammar.tables import item_of
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START, SYMBOL
from rllib_parse.utils.compiled import (
    NONE,
    Record,
    jit,
    jit_no_alloc,
)

LAST = -1


def read_tree(chart: Record, grammar: Grammar, words: Sequence[str]) -> Tree:
    """The parse in a finished chart."""
    tree = read_edge(chart, grammar, words, LAST)
    return tree.children[0] if grammar.has_added_root else tree  # type: ignore[return-value]


def read_edge(chart: Record, grammar: Grammar, words: Sequence[str], edge: int) -> Tree:
    """The tree under an edge, with the children that it has so far.

    Each edge takes the pair that most recently came to license it and makes no cycle, so a later
    analysis of a span replaces an earlier one.
    """
    built: list[Tree | str] = []
    names = grammar.names
    for start, _, symbol, _, child_count in reversed(tree_rows(chart, edge).tolist()):
        if child_count:
            built[-child_count:] = [Tree(names[symbol], spliced(built[-child_count:]))]
        else:
            built.append(words[start])
    return cast(Tree, built[0])


@jit
def tree_rows(chart: Record, top: int) -> np.ndarray:
    """The tree's complete edges and leaves: each node before its children, and those from the right."""
    edges = chart.edges
    # Only a chain of unary edges can make a cycle, and a tree has one such chain over any span. So a
    # depth-first search for each chain's way down, which tries no edge twice, avoids them all.
    tried = np.zeros(chart.edge_count, np.bool_)
    order, pending = np.empty(chart.edge_count, np.int64), np.empty(chart.edge_count, np.int64)
    pending[0], pending_count, last = top % chart.edge_count, 1, NONE
    while pending_count:
        pending_count -= 1
        last += 1
        order[last] = pending[pending_count]
        tried[order[last]] = True
        while edges[order[last], DOT] == 1:
            child = _latest_pair(chart, order[last], tried)[1]
            if child == NONE:
                last -= 1
            else:
                last += 1
                order[last], tried[child] = child, True
        edge, child_count = order[last], edges[order[last], DOT]
        for place in range(child_count - 1, -1, -1):
            edge, pending[pending_count + place] = _latest_pair(chart, edge, tried)
        pending_count += child_count
    return edges[order[: last + 1]]


@jit_no_alloc
def _latest_pair(chart: Record, edge: int, tried: np.ndarray) -> tuple[int, int]:
    """The (extended edge or NONE, untried child) that most recently came to license `edge`."""
    edges, tables = chart.edges, chart.tables
    next_symbol, first_item = tables.next_symbol, tables.first_item
    start, end, rule, dot = edges[edge, START], edges[edge, END], edges[edge, RULE], edges[edge, DOT]
    symbol = tables.last_symbol[item_of(first_item, rule, dot)]
    best, best_time = (NONE, NONE), NONE
    for child in range(chart.edge_count):
        if edges[child, SYMBOL] != symbol or edges[child, END] != end or tried[child]:
            continue
        if (
            edges[child, RULE] != NONE
            and next_symbol[item_of(first_item, edges[child, RULE], edges[child, DOT])] != NONE
        ):
            continue
        middle = edges[child, START]
        if dot == 1 and middle == start:
            best = (NONE, child)
        for extended in range(chart.edge_count if dot > 1 else 0):
            fits = edges[extended, RULE] == rule and edges[extended, DOT] == dot - 1
            if (
                fits
                and edges[extended, START] == start
                and edges[extended, END] == middle
                and max(extended, child) >= best_time
            ):
                best, best_time = (extended, child), max(extended, child)
    return best


@jit
def pace(chart: Record) -> tuple[float, float]:
    """Over the predict and complete steps: the mean number of words read beyond the edge, and the share that
    came after the last word. Both are NaN if there was no such step."""
    read = lag = late = 0
    for edge in range(chart.edge_count):
        if chart.edges[edge, RULE] == NONE:
            read += 1
        else:
            lag, late = lag + read - chart.edges[edge, END], late + (read == len(chart.sentence))
    return lag / (chart.edge_count - read), late / (chart.edge_count - read)
