"""A sentence's packed forest: the closure of the chart's rules, pruned to what some parse uses.

A node is an edge, labelled by its item, or a constituent, labelled by the number of items plus its
symbol. A word's constituent is its leaf. A link (parent, extends, child) is one way to make a node.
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
    jit,
    look_up,
    new_table,
    place_of,
    put,
    record,
    span_key,
)
from rllib_parse.utils.errors import InputError

MAX_FOREST = 5_000_000
PARENT, EXTENDS, CHILD = range(3)  # The columns of `links`.
LABEL, START, END = range(3)  # The columns of `nodes`.


class ForestType(types.StructRef):
    pass


FOREST = record(
    ForestType,
    steps=VECTOR,  # By node: 1 for an edge or a leaf, 0 for a category's constituent.
    widths=VECTOR,  # By node: its number of words.
    links=MATRIX,  # In order of their parents' widths.
    node_of=HASH_TABLE,  # By `span_key`.
    root=INT,  # NONE if the sentence has no parse.
    word_count=INT,
)


class Forest:
    """`edge_count` is the size of the closure, and `useful_count` the part that is kept. Leaves count."""

    def __init__(self, grammar: Grammar, sentence: np.ndarray, max_links: int = MAX_FOREST) -> None:
        self.compiled, self.edge_count, self.useful_count = _build(grammar.tables, sentence, max_links)
        if self.edge_count == NONE:
            raise InputError(
                f"the forest of a sentence of {len(sentence)} words is past the limit of {max_links:,} "
                "links (--max-forest)"
            )

    def finishing_edges(self) -> int:
        links, root = _contents(self.compiled)
        return int((links[:, PARENT] == root).sum())

    def count_parses(self) -> int | float:
        """Exact however large, and infinite if a unary cycle lies on some parse."""
        links, root = _contents(self.compiled)
        ways: dict[int, list[tuple[int, int]]] = defaultdict(list)
        needs: dict[int, set[int]] = defaultdict(set)
        for parent, extends, child in links.tolist():
            ways[parent].append((extends, child))
            needs[parent].update((extends, child))
        counts: dict[int, int] = {}
        try:
            for node in graphlib.TopologicalSorter(needs).static_order():
                counts[node] = sum(counts[a] * counts[b] for a, b in ways[node]) if node in ways else 1
        except graphlib.CycleError:
            return math.inf
        return 0 if root == NONE else counts[root]


@jit
def _contents(forest: Record) -> tuple[np.ndarray, int]:
    return forest.links, forest.root


@jit
def _build(tables: Record, sentence: np.ndarray, max_links: int) -> tuple[Record, int, int]:
    # Starting again with more room keeps the inner loops free of growth, at a third more work at most.
    room = min(1024, max_links)
    while True:
        nodes, links, root, fits = _close(tables, sentence, room)
        if fits or room == max_links:
            break
        room = min(4 * room, max_links)
    first_category = len(tables.lhs)
    steps = np.empty(len(nodes), np.int32)
    for node in range(len(nodes)):
        steps[node] = not first_category <= nodes[node, LABEL] < first_category + tables.category_count
    forest = _prune(nodes, steps, links, root)
    forest.word_count = len(sentence)
    return forest, steps.sum() if fits else NONE, forest.steps.sum()


@jit
def _close(tables: Record, sentence: np.ndarray, room: int) -> tuple[np.ndarray, np.ndarray, int, bool]:
    """The (label, start, end) of every node, the links, the root, and whether `room` links sufficed."""
    lhs, next_symbol, first_item = tables.lhs, tables.next_symbol, tables.first_item
    corner_offsets, corner_rules = tables.corner_offsets, tables.corner_rules
    item_count, waiting_label = len(lhs), len(lhs) + tables.symbol_count
    nodes = np.empty((room + len(sentence), 3), np.int32)
    links = np.empty((room, 3), np.int32)
    # The edges that want one symbol at one position form a chain, whose head is in the table.
    next_waiting = np.empty(len(nodes), np.int32)
    table = new_table(room)
    node_count = link_count = 0

    def add_node(label: int, start: int, end: int) -> int:
        nonlocal node_count
        nodes[node_count, LABEL], nodes[node_count, START], nodes[node_count, END] = label, start, end
        node_count += 1
        return node_count - 1

    def find_node(label: int, start: int, end: int) -> int:
        key = span_key(label, start, end)
        place = place_of(table, key)
        if table[place, KEY] == NONE:
            table[place, KEY], table[place, VALUE] = key, add_node(label, start, end)
        return table[place, VALUE]

    def add_link(parent: int, extends: int, child: int) -> None:
        nonlocal link_count
        links[link_count, PARENT], links[link_count, EXTENDS], links[link_count, CHILD] = (
            parent,
            extends,
            child,
        )
        link_count += 1

    for end in range(1, len(sentence) + 1):
        node = add_node(item_count + sentence[end - 1], end - 1, end)
        while node < node_count:
            label, start = nodes[node, LABEL], nodes[node, START]
            if label >= item_count:
                symbol = label - item_count
                for corner in range(corner_offsets[symbol], corner_offsets[symbol + 1]):
                    if link_count == room:
                        return nodes[:0], links[:0], NONE, False
                    add_link(add_node(first_item[corner_rules[corner]], start, end), NONE, node)
                waiting = look_up(table, span_key(waiting_label + symbol, start, start))
                while waiting != NONE:
                    if link_count == room:
                        return nodes[:0], links[:0], NONE, False
                    add_link(find_node(nodes[waiting, LABEL] + 1, nodes[waiting, START], end), waiting, node)
                    waiting = next_waiting[waiting]
            elif next_symbol[label] == NONE:
                if link_count == room:
                    return nodes[:0], links[:0], NONE, False
                add_link(find_node(item_count + lhs[label], start, end), NONE, node)
            else:
                key = span_key(waiting_label + next_symbol[label], end, end)
                next_waiting[node] = look_up(table, key)
                put(table, key, node)
            node += 1
    root = look_up(table, span_key(item_count + tables.start, 0, len(sentence)))
    return nodes[:node_count], links[:link_count], root, True


@jit
def _mark_below(links: np.ndarray, marked: np.ndarray) -> None:
    """Marks all that `links` lead to from marked nodes. Parents mostly come late, so few passes do."""
    changed = True
    while changed:
        changed = False
        for link in range(len(links) - 1, -1, -1):
            if marked[links[link, PARENT]]:
                for source in (links[link, EXTENDS], links[link, CHILD]):
                    if source != NONE and not marked[source]:
                        marked[source] = changed = True


@jit
def _prune(nodes: np.ndarray, steps: np.ndarray, links: np.ndarray, root: int) -> Record:
    useful = np.zeros(len(nodes), np.bool_)
    if root != NONE:
        useful[root] = True
    _mark_below(links, useful)

    forest = structref.new(FOREST)
    node_of, kept_steps = new_table(useful.sum()), np.empty(useful.sum(), np.int32)
    renumbered = np.full(len(nodes) + 1, NONE, np.int32)  # The spare last place maps NONE to itself.
    kept = 0
    for node in range(len(nodes)):
        if useful[node]:
            renumbered[node], kept_steps[kept] = kept, steps[node]
            put(node_of, span_key(nodes[node, LABEL], nodes[node, START], nodes[node, END]), kept)
            kept += 1
    forest.steps, forest.widths, forest.node_of = (
        kept_steps,
        (nodes[:, END] - nodes[:, START])[useful],
        node_of,
    )
    forest.links, forest.root = _ordered(links, renumbered, forest.widths), renumbered[root]
    return forest


@jit
def _ordered(links: np.ndarray, renumbered: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The links of the nodes that are kept, under their new numbers, by a counting sort."""
    places = np.zeros(widths.max() + 2 if len(widths) else 1, np.int64)
    for link in range(len(links)):
        if renumbered[links[link, PARENT]] != NONE:
            places[widths[renumbered[links[link, PARENT]]] + 1] += 1
    places = places.cumsum()
    ordered = np.empty((places[-1], 3), np.int32)
    for link in range(len(links)):
        if renumbered[links[link, PARENT]] != NONE:
            width = widths[renumbered[links[link, PARENT]]]
            for column in range(3):
                ordered[places[width], column] = renumbered[links[link, column]]
            places[width] += 1
    return ordered
