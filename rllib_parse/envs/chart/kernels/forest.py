"""A sentence's packed parse forest: the exhaustive chart, pruned to the edges that some parse uses.

The forest is a hypergraph. A *node* is a labelled span, of one of two kinds:

- an edge, whose label is its item;
- a constituent, whose label is the number of items plus its symbol. A word's constituent is its leaf.

A *link* (parent, extends, child) is a hyperedge: one way to derive the parent node. A complete action extends
an edge over a constituent. A prediction from a constituent, and the link from a complete edge up to its
constituent, have NONE as `extends`.
"""

import graphlib
import math
from collections import defaultdict

import numpy as np
from numba import types
from numba.experimental import structref

from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.utils.compiled import (
    HASH_TABLE,
    INT,
    KEY,
    MATRIX,
    NONE,
    VALUE,
    VECTOR,
    Record,
    find_row,
    jit,
    look_up,
    new_table,
    put,
    record,
    span_key,
)
from rllib_parse.utils.errors import InputError

MAX_LINKS = 5_000_000
INITIAL_LINKS = 1024
PARENT, EXTENDS, CHILD = range(3)  # The columns of `links`.
LABEL, START, END = range(3)  # The columns of `nodes`.


class ForestType(types.StructRef):
    """The Numba type of `FOREST`."""


FOREST = record(
    ForestType,
    steps=VECTOR,  # By node, the actions that it takes: 1 for an edge or a leaf, 0 for other constituents.
    widths=VECTOR,  # By node: its number of words.
    links=MATRIX,  # Sorted by the widths of their parents.
    node_of=HASH_TABLE,  # From a node's `span_key` to its number.
    root=INT,  # NONE if the sentence has no parse.
    word_count=INT,
)


class Forest:
    """All the parses of a sentence. Raises InputError if the exhaustive chart has more than `max_links`.

    Attributes:
        compiled: The `FOREST` record.
        edge_count: The number of edges and leaves in the exhaustive chart.
        useful_count: How many of those some parse uses.
    """

    def __init__(self, grammar: Grammar, sentence: np.ndarray, max_links: int = MAX_LINKS) -> None:
        self.compiled, self.edge_count, self.useful_count = _build_forest(grammar.tables, sentence, max_links)
        if self.edge_count == NONE:
            raise InputError(
                f"the forest of a sentence of {len(sentence)} words is past the limit of {max_links:,} "
                "links (--max-forest)"
            )

    def count_root_edges(self) -> int:
        """Returns the number of complete edges for the start symbol over the whole sentence."""
        links, root = _links_and_root(self.compiled)
        return int((links[:, PARENT] == root).sum())

    def count_parses(self) -> int | float:
        """Returns the exact number of parses, or infinity if some parse has a unary cycle."""
        links, root = _links_and_root(self.compiled)
        derivations: dict[int, list[tuple[int, int]]] = defaultdict(list)
        predecessors: dict[int, set[int]] = defaultdict(set)
        for parent, extends, child in links.tolist():
            derivations[parent].append((extends, child))
            predecessors[parent].update((extends, child))
        counts: dict[int, int] = {}
        try:
            for node in graphlib.TopologicalSorter(predecessors).static_order():
                if node in derivations:
                    counts[node] = sum(
                        counts[extends] * counts[child] for extends, child in derivations[node]
                    )
                else:  # A leaf, or NONE.
                    counts[node] = 1
        except graphlib.CycleError:
            return math.inf
        return 0 if root == NONE else counts[root]


@jit
def _links_and_root(forest: Record) -> tuple[np.ndarray, int]:
    return forest.links, forest.root


@jit
def _build_forest(tables: Record, sentence: np.ndarray, max_links: int) -> tuple[Record, int, int]:
    """Returns the forest, and its numbers of edges before pruning (NONE past `max_links`) and after."""
    # Starting again with larger arrays keeps growth out of the inner loops, for a third more work at most.
    capacity = min(INITIAL_LINKS, max_links)
    while True:
        nodes, links, root, fits = _parse_exhaustively(tables, sentence, capacity)
        if fits or capacity == max_links:
            break
        capacity = min(4 * capacity, max_links)
    first_category = len(tables.lhs)
    first_word = first_category + tables.category_count
    steps = np.empty(len(nodes), np.int32)
    for node in range(len(nodes)):
        steps[node] = not first_category <= nodes[node, LABEL] < first_word
    forest = prune_forest(nodes, steps, links, root, len(sentence))
    edge_count = steps.sum() if fits else NONE
    return forest, edge_count, forest.steps.sum()


@jit
def _parse_exhaustively(  # noqa: C901
    tables: Record, sentence: np.ndarray, capacity: int
) -> tuple[np.ndarray, np.ndarray, int, bool]:
    """Applies the chart's rules, word by word, until nothing new can be derived.

    Returns the nodes, the links, the root or NONE, and whether the links fitted in `capacity` rows.
    """
    lhs, next_symbol, first_item = tables.lhs, tables.next_symbol, tables.first_item
    corner_offsets, corner_rules = tables.corner_offsets, tables.corner_rules
    item_count = len(lhs)
    nodes = np.empty((capacity + len(sentence), 3), np.int32)
    links = np.empty((capacity, 3), np.int32)
    node_count = link_count = 0
    table = new_table(capacity)
    # The edges that wait for one symbol at one position form a linked list. Its head is in `table` too,
    # under the label `waiting_label + symbol`, which no node has.
    waiting_label = item_count + tables.symbol_count
    next_waiting = np.empty(len(nodes), np.int32)

    def add_node(label: int, start: int, end: int) -> int:
        nonlocal node_count
        nodes[node_count, LABEL] = label
        nodes[node_count, START] = start
        nodes[node_count, END] = end
        node_count += 1
        return node_count - 1

    def find_or_add_node(label: int, start: int, end: int) -> int:
        key = span_key(label, start, end)
        bucket = find_row(table, key)
        if table[bucket, KEY] == NONE:
            table[bucket, KEY] = key
            table[bucket, VALUE] = add_node(label, start, end)
        return table[bucket, VALUE]

    def add_link(parent: int, extends: int, child: int) -> None:
        nonlocal link_count
        links[link_count, PARENT] = parent
        links[link_count, EXTENDS] = extends
        links[link_count, CHILD] = child
        link_count += 1

    for end in range(1, len(sentence) + 1):
        node = add_node(item_count + sentence[end - 1], end - 1, end)
        while node < node_count:  # The nodes from `node` on are the agenda. They all end at `end`.
            label, start = nodes[node, LABEL], nodes[node, START]
            if label >= item_count:  # A constituent predicts rules, and advances the edges that wait for it.
                symbol = label - item_count
                for index in range(corner_offsets[symbol], corner_offsets[symbol + 1]):
                    if link_count == capacity:
                        return nodes[:0], links[:0], NONE, False
                    add_link(add_node(first_item[corner_rules[index]], start, end), NONE, node)
                waiting = look_up(table, span_key(waiting_label + symbol, start, start))
                while waiting != NONE:
                    if link_count == capacity:
                        return nodes[:0], links[:0], NONE, False
                    advanced = find_or_add_node(nodes[waiting, LABEL] + 1, nodes[waiting, START], end)
                    add_link(advanced, waiting, node)
                    waiting = next_waiting[waiting]
            elif next_symbol[label] == NONE:  # A complete edge derives its constituent.
                if link_count == capacity:
                    return nodes[:0], links[:0], NONE, False
                add_link(find_or_add_node(item_count + lhs[label], start, end), NONE, node)
            else:  # An incomplete edge waits for its next symbol.
                key = span_key(waiting_label + next_symbol[label], end, end)
                next_waiting[node] = look_up(table, key)
                put(table, key, node)
            node += 1
    root = look_up(table, span_key(item_count + tables.start, 0, len(sentence)))
    return nodes[:node_count], links[:link_count], root, True


@jit
def prune_forest(
    nodes: np.ndarray, steps: np.ndarray, links: np.ndarray, root: int, word_count: int
) -> Record:
    """Returns a `FOREST` of the nodes and links that `root` is derived from. It is empty if that is NONE."""
    is_useful = np.zeros(len(nodes), np.bool_)
    if root != NONE:
        is_useful[root] = True
    _mark_descendants(links, is_useful)

    useful_count = is_useful.sum()
    node_of = new_table(useful_count)
    useful_steps = np.empty(useful_count, np.int32)
    renumbered = np.full(len(nodes) + 1, NONE, np.int32)  # The extra last entry maps NONE to itself.
    number = 0
    for node in range(len(nodes)):
        if is_useful[node]:
            renumbered[node] = number
            useful_steps[number] = steps[node]
            put(node_of, span_key(nodes[node, LABEL], nodes[node, START], nodes[node, END]), number)
            number += 1

    forest = structref.new(FOREST)
    forest.steps = useful_steps
    forest.widths = (nodes[:, END] - nodes[:, START])[is_useful]
    forest.links = _sort_links(links, renumbered, forest.widths)
    forest.node_of = node_of
    forest.root = renumbered[root]
    forest.word_count = word_count
    return forest


@jit
def _mark_descendants(links: np.ndarray, marked: np.ndarray) -> None:
    """Marks every node that a marked node is derived from.

    Parents mostly come after their children, so a few backward passes reach the fixed point.
    """
    changed = True
    while changed:
        changed = False
        for link in range(len(links) - 1, -1, -1):
            if marked[links[link, PARENT]]:
                for source in (links[link, EXTENDS], links[link, CHILD]):
                    if source != NONE and not marked[source]:
                        marked[source] = True
                        changed = True


@jit
def _sort_links(links: np.ndarray, renumbered: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Returns the links whose parents are kept, renumbered, in a counting sort by the parent's width."""
    counts = np.zeros(widths.max() + 2 if len(widths) else 1, np.int64)
    for link in range(len(links)):
        parent = renumbered[links[link, PARENT]]
        if parent != NONE:
            counts[widths[parent] + 1] += 1
    next_free = counts.cumsum()
    sorted_links = np.empty((next_free[-1], 3), np.int32)
    for link in range(len(links)):
        parent = renumbered[links[link, PARENT]]
        if parent != NONE:
            width = widths[parent]
            for column in range(3):
                sorted_links[next_free[width], column] = renumbered[links[link, column]]
            next_free[width] += 1
    return sorted_links
