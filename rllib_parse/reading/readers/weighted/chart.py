"""A probabilistic Earley chart of inside and forward probabilities (Stolcke 1995).

The rules' right-hand sides are stored in a trie, which binarises them and changes no probability. The sums
over chains of left corners and of unary rules use sparse LU factors, so no dense matrix of categories is
formed. The chart stores no zeros. Its weights are complex numbers, for the reason given in prefixes.py.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.utils.compiled import NONE, jit

# Maps (parent node, symbol) to the child node. The root is `NONE`.
Trie: TypeAlias = dict[tuple[int, int], int]


def insert_rhs(trie: Trie, symbols: Sequence[int]) -> list[int]:
    """Adds a right-hand side to the trie, and returns the node after each of its symbols."""
    path = [NONE]
    for symbol in symbols:
        path.append(trie.setdefault((path[-1], symbol), len(trie)))
    return path[1:]


def path_sums(edges: sparse.sparray) -> SuperLU:
    """Factors `I - edges`, so that `solve(x)` is the sum over all k of `edges ** k @ x`.

    With the diagonal as pivots, all the terms of a solution have the same sign. So the solution is exactly
    zero where there is no path, and a tiny weight keeps its precision.
    """
    matrix = sparse.csc_array(sparse.eye_array(edges.shape[0]) - edges)
    return splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


class Sweep(NamedTuple):
    """`path_sums(edges).solve` as a list of in-place updates, which compiled code can apply."""

    targets: np.ndarray
    sources: np.ndarray
    weights: np.ndarray


def build_sweep(edges: sparse.sparray) -> Sweep:
    """Lists the steps of forward and then back substitution in the LU factors of `I - edges`.

    A step whose source is its target divides that value by its pivot.
    """
    factors = path_sums(edges)
    pivots = factors.U.diagonal()
    categories = np.argsort(factors.perm_c)
    lower = sparse.coo_array(factors.L.sorted_indices())
    upper = sparse.coo_array(factors.U.sorted_indices())
    is_diagonal = upper.row == upper.col
    is_forward_step = lower.row != lower.col
    is_backward_step = ~is_diagonal | (pivots[upper.row] != 1)

    def in_step_order(lower_values: np.ndarray, upper_values: np.ndarray) -> np.ndarray:
        return np.concatenate([lower_values[is_forward_step], upper_values[is_backward_step][::-1]])

    return Sweep(
        targets=categories[in_step_order(lower.row, upper.row)],
        sources=categories[in_step_order(lower.col, upper.col)],
        weights=in_step_order(-lower.data, np.where(is_diagonal, 1 / pivots[upper.row] - 1, -upper.data)),
    )


@jit
def apply_sweep(sweep: Sweep, values: np.ndarray) -> None:
    """Updates `values` in place: each step, in order, adds its weighted source to its target."""
    for step in range(len(sweep.weights)):
        values[sweep.targets[step]] += sweep.weights[step] * values[sweep.sources[step]]


class RuleTrie(NamedTuple):
    """A grammar's trie as flat arrays. A *use* is one rule's passage through one node.

    The children of a node have consecutive numbers, and so do its uses.
    """

    symbols: np.ndarray  # [nodes]: the last symbol on the path to the node.
    first_child: (
        np.ndarray
    )  # [nodes + 1]: offsets. The nodes before `first_child[0]` are the root's children.
    first_use: np.ndarray  # [nodes + 1]: offsets.
    lhs: np.ndarray  # [uses]
    weights: np.ndarray  # [uses]
    completes: np.ndarray  # [uses]: whether the rule ends there. Rules like A -> B are left to `unary`.
    unary: Sweep  # Passes inside probabilities up every chain of unary rules.

    @property
    def inner_nodes(self) -> int:
        """The number of nodes that have children."""
        return int(np.count_nonzero(np.diff(self.first_child)))


def build_rule_trie(grammar: Grammar, weights: np.ndarray, unary: Sweep) -> RuleTrie:
    """Lays a grammar out for the chart. `weights` has an entry for each rule."""
    trie: Trie = {}
    # Inserted breadth first and in order, so that each node's children get consecutive numbers.
    prefixes = {rhs[:length] for _, rhs in grammar.rules for length in range(1, len(rhs) + 1)}
    for prefix in sorted(prefixes, key=lambda symbols: (len(symbols), symbols)):
        insert_rhs(trie, prefix)
    uses = sorted(
        (node, lhs, rule, dot == len(rhs) and (dot > 1 or rhs[0] >= len(grammar.categories)))
        for rule, (lhs, rhs) in enumerate(grammar.rules)
        for dot, node in enumerate(insert_rhs(trie, rhs), 1)
    )
    use_nodes, use_lhs, use_rules, completes = np.array(uses, np.int64).T.copy()
    parents, symbols = np.array(list(trie), np.int64).T.copy()
    node_numbers = np.arange(len(trie) + 1)
    return RuleTrie(
        symbols=symbols,
        first_child=parents.searchsorted(node_numbers),
        first_use=use_nodes.searchsorted(node_numbers),
        lhs=use_lhs,
        weights=weights[use_rules],
        completes=completes > 0,
        unary=unary,
    )


class ChartArrays(NamedTuple):
    """A chart's contents. An *item* is an inner node of the trie over a span: a set of incomplete rules."""

    spans: np.ndarray  # [start, end, 2]: the range of the span's items.
    nodes: np.ndarray  # [items]
    insides: np.ndarray  # [items]: inside probabilities, without the weights of the rules themselves.
    predicted: np.ndarray  # [positions, categories]: the forward probability of a category that starts there.
    expected: np.ndarray  # [symbols]: the forward probability of each symbol as the next one.


class Chart:
    """One sentence's chart, which grows a word at a time.

    `left_corners` sums over all the chains from a category down to each of its left corners.
    """

    def __init__(self, grammar: Grammar, trie: RuleTrie, left_corners: SuperLU, length: int) -> None:
        self.trie = trie
        self.left_corners = left_corners
        self.end = 0
        # Room for the worst case. Memory that is never written costs nothing.
        capacity = length * (length + 1) // 2 * trie.inner_nodes
        self.arrays = ChartArrays(
            spans=np.zeros((length, length + 1, 2), np.int64),
            nodes=np.empty(capacity, np.int32),
            insides=np.empty(capacity, complex),
            predicted=np.zeros((length + 1, len(grammar.categories)), complex),
            expected=np.zeros(grammar.symbol_count, complex),
        )
        self.arrays.expected[grammar.start] = 1
        self._predict()

    def read(self, word: int, scale: float) -> None:
        """Scans a word with the inside probability `scale`, then completes and predicts."""
        self.end += 1
        self.arrays.expected[:] = 0
        _scan_and_complete(self.trie, self.arrays, self.end, word, scale)
        self._predict()

    def _predict(self) -> None:
        predicted, expected = self.arrays.predicted, self.arrays.expected
        predicted[self.end] = self.left_corners.solve(expected[: predicted.shape[1]])
        _expect_next(self.trie, NONE, 1 + 0j, predicted[self.end], expected)


@jit
def _expect_next(
    trie: RuleTrie, node: int, inside: complex, predicted: np.ndarray, expected: np.ndarray
) -> None:
    """Adds to `expected` the symbols that may follow `node`. The root, `NONE`, gives rules' first symbols."""
    first_child = 0 if node == NONE else trie.first_child[node]
    for child in range(first_child, trie.first_child[node + 1]):
        for use in range(trie.first_use[child], trie.first_use[child + 1]):
            expected[trie.symbols[child]] += inside * predicted[trie.lhs[use]] * trie.weights[use]


@jit
def _scan_and_complete(trie: RuleTrie, chart: ChartArrays, end: int, word: int, scale: float) -> None:
    """Fills in every span that ends at `end`, the shortest first."""
    category_count = chart.predicted.shape[1]
    node_count = len(trie.symbols)
    item_count = chart.spans[0, end - 1, 1]
    # By start, the inside probabilities of the categories, of this word, and of any other word (always 0).
    complete = np.zeros((end, category_count + 2), np.complex128)
    complete[end - 1, category_count] = scale
    columns = np.empty(node_count, np.int32)  # The column of `complete` for each node's last symbol.
    insides = np.zeros(node_count, np.complex128)  # Of each node, over the current span.
    for node, symbol in enumerate(trie.symbols):
        columns[node] = symbol if symbol < category_count else category_count + (symbol != word)
        if symbol == word and node < trie.first_child[0]:
            insides[node] = scale

    for start in range(end - 1, -1, -1):
        # Extend each item that starts here by a constituent that ends at `end`.
        for middle in range(start + 1, end):
            right = complete[middle]
            for item in range(chart.spans[start, middle, 0], chart.spans[start, middle, 1]):
                node, left = chart.nodes[item], chart.insides[item]
                for child in range(trie.first_child[node], trie.first_child[node + 1]):
                    insides[child] += left * right[columns[child]]
        _complete_rules(trie, insides, complete[start])

        # Store the span's items, and clear `insides` for the next span.
        chart.spans[start, end, 0] = item_count
        for node in range(node_count):
            is_first_category = node < trie.first_child[0] and columns[node] < category_count
            inside = complete[start, columns[node]] if is_first_category else insides[node]
            insides[node] = 0
            if inside and trie.first_child[node] < trie.first_child[node + 1]:
                chart.nodes[item_count] = node
                chart.insides[item_count] = inside
                item_count += 1
                _expect_next(trie, node, inside, chart.predicted[start], chart.expected)
        chart.spans[start, end, 1] = item_count


@jit
def _complete_rules(trie: RuleTrie, node_insides: np.ndarray, category_insides: np.ndarray) -> None:
    """Adds to a span's categories the rules that its nodes complete, and then chains of unary rules."""
    for node in range(len(node_insides)):
        if node_insides[node]:
            for use in range(trie.first_use[node], trie.first_use[node + 1]):
                if trie.completes[use]:
                    category_insides[trie.lhs[use]] += trie.weights[use] * node_insides[node]
    apply_sweep(trie.unary, category_insides)
