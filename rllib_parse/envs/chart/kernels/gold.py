"""A treebank tree as the target of an episode: its edges, the oracle that builds them, and bracket F1.

It needs no forest, so it works with grammars and sentences of any size.
"""

from collections import Counter
from typing import NamedTuple

import numba
import numpy as np
from numba import types
from numba.experimental import structref

from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_scores import f1
from rllib_parse.data.treebank_transforms import collapsed, factored
from rllib_parse.envs.chart.grammar.grammar import ADDED_ROOT, Grammar, Rule
from rllib_parse.envs.chart.kernels.chart import EDGE_WIDTH, edge_key
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START, SYMBOL
from rllib_parse.envs.chart.kernels.readout import LAST_EDGE, tree_rows
from rllib_parse.utils.compiled import (
    HASH_TABLE,
    MATRIX,
    NONE,
    VECTOR,
    Record,
    jit,
    jit_inline,
    jit_no_alloc,
    look_up,
    new_table,
    put,
    record,
)

SOURCE_EXTENDS, SOURCE_CHILD = range(2)  # The columns of `sources`.
RULE_HASH_MASK = 255  # `rule_filter` tells rules apart by these bits.
_compiled_f1 = jit_inline(f1)


class GoldType(types.StructRef):
    """The Numba type of `GOLD`."""


GOLD = record(
    GoldType,
    edge_of=HASH_TABLE,  # From an `edge_key` to the gold edge's number. They are numbered bottom-up.
    sources=MATRIX,  # By gold edge: the gold edge that it extends, and its last child. Either may be NONE.
    rule_filter=types.boolean[:, ::1],  # By end and by a rule's low bits: whether a gold edge has those.
    due=VECTOR,  # By the number of words read: how many gold edges lie within them.
    brackets=MATRIX,  # The (start, end, category) of each constituent that F1 counts.
)


class _Child(NamedTuple):
    """A finished child of a tree's node. `edge` is its complete gold edge, or NONE if it has none."""

    symbol: int
    end: int
    edge: int


class Gold:
    """The edges that derive a sentence's treebank tree. With no tree, it is empty.

    Attributes:
        edges: The rows of the edges, bottom-up and without leaves: `EDGE_COLUMNS`, and then the two sources.
        brackets: The count of each (label, start, end) that F1 scores.
        is_derivable: Whether the grammar derives the tree. A node whose rule it lacks has no edges.
        compiled: The `GOLD` record.
    """

    def __init__(self, grammar: Grammar, sentence: np.ndarray, tree: Tree | None) -> None:
        self.edges: list[tuple[int, ...]] = []
        self.brackets: Counter[tuple[str, int, int]] = Counter()
        self.is_derivable = tree is not None
        if tree:
            tree = collapsed(tree)
            self.brackets = tree.brackets()
            if grammar.is_factored:
                tree = factored(tree)
            if grammar.has_added_root:
                tree = Tree(ADDED_ROOT, (tree,))
            self._add_edges(grammar, sentence.tolist(), tree)

        numbers = grammar.category_numbers
        brackets = [(start, end, numbers.get(label, NONE)) for label, start, end in self.brackets.elements()]
        edges = np.array(self.edges, np.int32).reshape(-1, EDGE_WIDTH + 2)
        due = np.bincount(edges[:, END], minlength=len(sentence) + 1).cumsum(dtype=np.int32)
        self.compiled = _new_gold(grammar.tables, edges, due, np.array(brackets, np.int32).reshape(-1, 3))

    def _add_edges(self, grammar: Grammar, sentence: list[int], tree: Tree) -> None:
        """Walks the tree, and adds an edge for each position of the dot in each node's rule."""
        edge_numbers: dict[tuple[int, ...], int] = {}  # A unary cycle may pass through one edge twice.
        roots: list[_Child] = []
        # The label, the start and the children so far of each node that the walk is inside.
        stack: list[tuple[str, int, list[_Child]]] = [("", 0, roots)]
        position = 0
        for event in tree.walk():  # A node as it opens, a word, or None as a node closes.
            if isinstance(event, Tree):
                stack.append((event.label, position, []))
                continue
            if event is not None:
                position += 1
                finished = _Child(sentence[position - 1], position, NONE)
            else:
                label, start, children = stack.pop()
                lhs = grammar.category_numbers.get(label, NONE)
                rule = grammar.rule_numbers.get(Rule(lhs, tuple(child.symbol for child in children)))
                edge = NONE
                if rule is None:
                    self.is_derivable = False
                else:
                    for dot, child in enumerate(children, 1):
                        row = (start, child.end, lhs, rule, dot)
                        if row not in edge_numbers:
                            edge_numbers[row] = len(self.edges)
                            self.edges.append((*row, edge, child.edge))
                        edge = edge_numbers[row]
                finished = _Child(lhs, position, edge)
            _, _, siblings = stack[-1]
            siblings.append(finished)
        self.is_derivable &= roots[0].symbol == grammar.start


@jit
def _new_gold(tables: Record, edges: np.ndarray, due: np.ndarray, brackets: np.ndarray) -> Record:
    gold = structref.new(GOLD)
    gold.edge_of = new_table(len(edges))
    gold.sources = edges[:, EDGE_WIDTH:].copy()
    gold.rule_filter = np.zeros((len(due), RULE_HASH_MASK + 1), np.bool_)
    gold.due = due
    gold.brackets = brackets
    for edge in range(len(edges)):
        gold.rule_filter[edges[edge, END], edges[edge, RULE] & RULE_HASH_MASK] = True
        put(gold.edge_of, edge_key(tables, edges[edge]), edge)
    return gold


@jit
def gold_of_edges(tables: Record, edges: np.ndarray, word_count: int) -> Record:
    """Returns a `GOLD` record that holds only `edges`, over `word_count` words, for `gold_candidates`."""
    return _new_gold(tables, edges, np.zeros(word_count + 1, np.int32), np.empty((0, 3), np.int32))


@jit_no_alloc(forceinline=True)
def is_gold(gold: Record, tables: Record, edge: np.ndarray) -> bool:
    """Returns whether `edge` is among the gold edges."""
    return look_up(gold.edge_of, edge_key(tables, edge)) != NONE


@jit
def gold_candidates(gold: Record, chart: Record) -> list[int]:
    """Returns the choices that add a gold edge. `rule_filter` rejects most others with no hash look-up."""
    candidates, rule_filter = chart.candidates, gold.rule_filter
    possible = [
        choice
        for choice in range(int(chart.can_scan), chart.candidate_count)
        if rule_filter[candidates[choice, END], candidates[choice, RULE] & RULE_HASH_MASK]
    ]
    return [choice for choice in possible if is_gold(gold, chart.tables, candidates[choice])]


@jit
def gold_oracle(gold: Record, chart: Record, is_eager: bool) -> tuple[int, np.ndarray]:
    """Returns the number of gold edges and scans still to come, and a mask of the oracle's candidates.

    Those are scan, and each gold edge whose gold descendants are all in the chart. An eager oracle scans only
    when there is no such edge.
    """
    sources = gold.sources
    in_chart = np.zeros(len(sources) + 1, np.bool_)  # The extra last entry is for NONE.
    for edge in range(chart.edge_count):
        in_chart[look_up(gold.edge_of, edge_key(chart.tables, chart.edges[edge]))] = True
    in_chart[NONE] = True
    fully_built = in_chart.copy()
    for edge in range(len(sources)):
        fully_built[edge] &= _sources_are_built(sources, fully_built, edge)

    is_optimal = np.zeros(chart.candidate_count, np.bool_)
    for choice in gold_candidates(gold, chart):
        edge = look_up(gold.edge_of, edge_key(chart.tables, chart.candidates[choice]))
        is_optimal[choice] = _sources_are_built(sources, fully_built, edge)
    unread_count = len(chart.sentence) - chart.words_read
    if chart.can_scan and unread_count:
        is_optimal[0] = not (is_eager and is_optimal.any())
    missing_count = len(in_chart) - in_chart.sum()
    return missing_count + unread_count, is_optimal


@jit_no_alloc(forceinline=True)
def _sources_are_built(sources: np.ndarray, fully_built: np.ndarray, edge: int) -> bool:
    return fully_built[sources[edge, SOURCE_EXTENDS]] and fully_built[sources[edge, SOURCE_CHILD]]


@jit
def gold_f1(gold: Record, chart: Record) -> float:
    """Returns the labelled bracket F1 of the tree under the chart's last edge."""
    tables, brackets = chart.tables, gold.brackets
    is_matched = np.zeros(len(brackets), np.bool_)
    predicted_count = 0
    for row in tree_rows(chart, numba.int64(LAST_EDGE)):
        # Words, auxiliary categories and tags are not brackets.
        if row[RULE] == NONE or tables.is_auxiliary[row[SYMBOL]]:
            continue
        if row[DOT] == 1 and tables.last_symbol[tables.first_item[row[RULE]]] >= tables.category_count:
            continue
        predicted_count += 1
        for bracket in range(len(brackets)):
            same_span = brackets[bracket, START] == row[START] and brackets[bracket, END] == row[END]
            if same_span and brackets[bracket, SYMBOL] == row[SYMBOL] and not is_matched[bracket]:
                is_matched[bracket] = True
                break
    if predicted_count + len(brackets) == 0:
        return 1.0
    return _compiled_f1(is_matched.sum(), predicted_count, len(brackets))
