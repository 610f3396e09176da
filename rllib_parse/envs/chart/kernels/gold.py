"""One treebank tree as the target of an episode. It needs no forest, so any grammar and length will do."""

from collections import Counter

import numba
import numpy as np
from numba import types
from numba.experimental import structref

from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_scores import f1
from rllib_parse.data.treebank_transforms import collapsed, factored
from rllib_parse.envs.chart.grammar.grammar import ADDED_ROOT, Grammar, Rule
from rllib_parse.envs.chart.kernels.chart import edge_key
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START, SYMBOL
from rllib_parse.envs.chart.kernels.readout import LAST, tree_rows
from rllib_parse.utils.compiled import (
    HASH_TABLE,
    MATRIX,
    NONE,
    VECTOR,
    Record,
    jit,
    jit_no_alloc,
    look_up,
    new_table,
    put,
    record,
)

BENEATH_EXTENDS, BENEATH_CHILD = range(2)
_f1 = pasted(f1)


class GoldType(types.StructRef):
    pass


GOLD = record(
    GoldType,
    edge_of=HASH_TABLE,  # By `edge_key`. Edges are numbered from the bottom up.
    beneath=MATRIX,  # By edge: the two that it is made from, or NONE.
    rules=types.boolean[:, ::1],  # By end, and by the last eight bits of a rule.
    due=VECTOR,  # By words read: how many gold edges lie over them.
    brackets=MATRIX,  # The (start, end, category) of each node that F1 counts.
)


class Gold:
    """A rule that the grammar lacks gives no edges, and then `is_derivable` is false."""

    def __init__(self, grammar: Grammar, sentence: np.ndarray, tree: Tree | None) -> None:
        self.edges: list[tuple[int, ...]] = []  # As `EDGE_COLUMNS`, and then the two edges beneath.
        self.brackets: Counter[tuple[str, int, int]] = Counter()
        self.is_derivable = tree is not None
        number = grammar.category_numbers
        if tree:
            tree = collapsed(tree)
            self.brackets = tree.brackets()
            tree = factored(tree) if grammar.is_factored else tree
            self._add_edges(
                grammar, sentence.tolist(), Tree(ADDED_ROOT, (tree,)) if grammar.has_added_root else tree
            )
        brackets = [(start, end, number.get(label, NONE)) for label, start, end in self.brackets.elements()]
        edges = np.array(self.edges, np.int32).reshape(-1, 7)
        due = np.bincount(edges[:, END], minlength=len(sentence) + 1).cumsum(dtype=np.int32)
        self.compiled = _new_gold(grammar.tables, edges, due, np.array(brackets, np.int32).reshape(-1, 3))

    def _add_edges(self, grammar: Grammar, sentence: list[int], tree: Tree) -> None:
        numbered: dict[tuple[int, ...], int] = {}  # A unary cycle may pass through one edge twice.
        # Each open node's label, start, and children as (symbol, end, edge).
        open_nodes: list[tuple[str, int, list[tuple[int, int, int]]]] = [("", 0, [])]
        position = 0
        for node in tree.walk():
            if isinstance(node, Tree):
                open_nodes.append((node.label, position, []))
            elif node is not None:
                position += 1
                open_nodes[-1][2].append((sentence[position - 1], position, NONE))
            else:
                label, start, children = open_nodes.pop()
                lhs, edge = grammar.category_numbers.get(label, NONE), NONE
                rule = grammar.rule_numbers.get(Rule(lhs, tuple(symbol for symbol, *_ in children)))
                self.is_derivable &= rule is not None
                for dot, (_, end, child) in enumerate(children if rule is not None else (), 1):
                    assert rule is not None
                    if (row := (start, end, lhs, rule, dot)) not in numbered:
                        numbered[row] = len(self.edges)
                        self.edges.append((*row, edge, child))
                    edge = numbered[row]
                open_nodes[-1][2].append((lhs, position, edge))
        self.is_derivable &= open_nodes[0][2][0][0] == grammar.start


@jit
def _new_gold(tables: Record, edges: np.ndarray, due: np.ndarray, brackets: np.ndarray) -> Record:
    gold = structref.new(GOLD)
    gold.edge_of, gold.beneath, gold.due, gold.brackets = (
        new_table(len(edges)),
        edges[:, 5:].copy(),
        due,
        brackets,
    )
    gold.rules = np.zeros((len(due), 256), np.bool_)
    for edge in range(len(edges)):
        gold.rules[edges[edge, END], edges[edge, RULE] & 255] = True
        put(gold.edge_of, edge_key(tables, edges[edge]), edge)
    return gold


@jit_no_alloc(forceinline=True)
def is_gold(gold: Record, tables: Record, edge: np.ndarray) -> bool:
    return look_up(gold.edge_of, edge_key(tables, edge)) != NONE


@jit
def gold_candidates(gold: Record, chart: Record) -> list[int]:
    """The choices that add a gold edge. Most are ruled out by their rule's last bits, with no look-up."""
    candidates, rules = chart.candidates, gold.rules
    likely = [
        choice
        for choice in range(int(chart.can_scan), chart.candidate_count)
        if rules[candidates[choice, END], candidates[choice, RULE] & 255]
    ]
    return [choice for choice in likely if is_gold(gold, chart.tables, candidates[choice])]


@jit
def gold_finish(gold: Record, chart: Record, is_eager: bool) -> tuple[int, np.ndarray]:
    """The gold edges and scans still to come, and the candidates with no missing gold edge beneath them.

    An eager oracle scans only when it has no edge to offer.
    """
    present = np.zeros(len(gold.beneath) + 1, np.bool_)  # The spare last place is NONE's.
    for edge in range(chart.edge_count):
        present[look_up(gold.edge_of, edge_key(chart.tables, chart.edges[edge]))] = True
    present[NONE] = True
    sound = present.copy()
    for edge in range(len(gold.beneath)):
        sound[edge] &= sound[gold.beneath[edge, BENEATH_EXTENDS]] and sound[gold.beneath[edge, BENEATH_CHILD]]
    chosen = np.zeros(chart.candidate_count, np.bool_)
    for choice in gold_candidates(gold, chart):
        edge = look_up(gold.edge_of, edge_key(chart.tables, chart.candidates[choice]))
        chosen[choice] = (
            sound[gold.beneath[edge, BENEATH_EXTENDS]] and sound[gold.beneath[edge, BENEATH_CHILD]]
        )
    unread = len(chart.sentence) - chart.words_read
    if chart.can_scan and unread:
        chosen[0] = not (is_eager and chosen.any())
    return len(present) - present.sum() + unread, chosen


@jit
def gold_f1(gold: Record, chart: Record) -> float:
    """Of the tree under the chart's last edge."""
    tables, brackets = chart.tables, gold.brackets
    used, built = np.zeros(len(brackets), np.bool_), 0
    for row in tree_rows(chart, numba.int64(LAST)):
        if row[RULE] == NONE or tables.is_added[row[SYMBOL]]:
            continue
        if row[DOT] == 1 and tables.last_symbol[tables.first_item[row[RULE]]] >= tables.category_count:
            continue
        built += 1
        for one in range(len(brackets)):
            fits = brackets[one, START] == row[START] and brackets[one, END] == row[END]
            if fits and brackets[one, SYMBOL] == row[SYMBOL] and not used[one]:
                used[one] = True
                break
    return _f1(used.sum(), built, len(brackets)) if built + len(brackets) else 1.0
