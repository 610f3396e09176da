"""The chart of inside and forward probabilities, over a trie of the rules. Zeros are not stored.

Sums the weights of all paths in a sparse graph of categories, without forming the dense matrix of sums.

Rules' right sides that share their beginnings. That binarises the rules, and changes no probability.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.utils.compiled import NONE, jit

Trie = dict[tuple[int, int], int]  # Nodes, by the node before, or `NONE`, and the last symbol.


def inserted(trie: Trie, symbols: Sequence[int]) -> list[int]:
    """Adds a right side, and returns the node after each of its symbols."""
    path = [NONE]
    for symbol in symbols:
        path.append(trie.setdefault((path[-1], symbol), len(trie)))
    return path[1:]


def path_sums(edges: sparse.sparray) -> SuperLU:
    """Factors `I - edges`, so that `solve(x)` is the sum over all k of `edges ** k @ x`.

    With the diagonal as pivots, the terms of a solution all have one sign. So it is exactly zero where there
    is no path, and a tiny weight keeps its precision.
    """
    matrix = sparse.csc_array(sparse.eye_array(edges.shape[0]) - edges)
    return splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


class Sweep(NamedTuple):
    """`path_sums(edges).solve` as a list of updates in place, which compiled code can apply."""

    targets: np.ndarray
    sources: np.ndarray
    weights: np.ndarray


def sweep_of(edges: sparse.sparray) -> Sweep:
    """Lists the steps of forward and back substitution. A step with one category on both sides scales it."""
    factors = path_sums(edges)
    pivots, categories = factors.U.diagonal(), np.argsort(factors.perm_c)
    lower, upper = (sparse.coo_array(factor.sorted_indices()) for factor in (factors.L, factors.U))
    is_diagonal = upper.row == upper.col
    forward, backward = lower.row != lower.col, ~is_diagonal | (pivots[upper.row] != 1)
    upper_weights = np.where(is_diagonal, 1 / pivots[upper.row] - 1, -upper.data)
    rows, columns, weights = (
        np.concatenate([first[forward], second[backward][::-1]])
        for first, second in ((lower.row, upper.row), (lower.col, upper.col), (-lower.data, upper_weights))
    )
    return Sweep(categories[rows], categories[columns], weights)


@jit
def apply_sweep(sweep: Sweep, values: np.ndarray) -> None:
    for step in range(len(sweep.weights)):
        values[sweep.targets[step]] += sweep.weights[step] * values[sweep.sources[step]]


class Rules(NamedTuple):
    """A *use* is one rule's passage through one node. The children of a node have consecutive numbers."""

    symbols: np.ndarray  # By node: the last symbol on the way to it.
    first_child: np.ndarray  # By node, and one more. The nodes before the first of these have no parent.
    first_use: np.ndarray  # By node, and one more.
    lhs: np.ndarray  # By use.
    weights: np.ndarray  # By use.
    completes: np.ndarray  # By use: whether the rule ends there. A rule of one category is left to `unary`.
    unary: Sweep  # Passes inside probabilities up every chain of unary rules.

    @property
    def inner_nodes(self) -> int:
        return int(np.count_nonzero(np.diff(self.first_child)))


def rules_of(grammar: Grammar, weights: np.ndarray, unary: Sweep) -> Rules:
    """Lays a grammar out for the chart. `weights` are by rule."""
    trie: Trie = {}
    # A level at a time and in order, so that each node's children are numbered together.
    prefixes = {rhs[:length] for _, rhs in grammar.rules for length in range(1, len(rhs) + 1)}
    for prefix in sorted(prefixes, key=lambda symbols: (len(symbols), symbols)):
        inserted(trie, prefix)
    uses = sorted(
        (node, lhs, rule, dot == len(rhs) and (dot > 1 or rhs[0] >= len(grammar.categories)))
        for rule, (lhs, rhs) in enumerate(grammar.rules)
        for dot, node in enumerate(inserted(trie, rhs), 1)
    )
    nodes, lhs, rules, completes = np.array(uses, np.int64).T.copy()
    (parents, symbols), numbers = np.array(list(trie), np.int64).T.copy(), np.arange(len(trie) + 1)
    return Rules(
        symbols,
        parents.searchsorted(numbers),
        nodes.searchsorted(numbers),
        lhs,
        weights[rules],
        completes > 0,
        unary,
    )


class Items(NamedTuple):
    """The inner nodes that cover each span, with their inside probabilities, less their rules' weights."""

    spans: np.ndarray  # [start, end, 2]: the span's stretch of the other two.
    nodes: np.ndarray
    insides: np.ndarray


class Chart:
    """One sentence's chart. `corners` sums the ways down from categories to their left corners."""

    def __init__(self, grammar: Grammar, rules: Rules, corners: SuperLU, length: int) -> None:
        self.rules, self.corners, self.end = rules, corners, 0
        room = length * (length + 1) // 2 * rules.inner_nodes  # Memory that is never written costs nothing.
        self.items = Items(
            np.zeros((length, length + 1, 2), np.int64), np.empty(room, np.int32), np.empty(room, complex)
        )
        self.predicted = np.zeros((length + 1, len(grammar.categories)), complex)  # By position.
        self.wanted = np.zeros(grammar.symbol_count, complex)  # The forward probability of each next symbol.
        self.wanted[grammar.start] = 1
        self._predict()

    def read(self, word: int, scale: float) -> None:
        """Adds a word, whose inside probability is `scale`."""
        self.end += 1
        self.wanted[:] = 0
        _read(self.rules, self.items, self.predicted, self.wanted, self.end, word, scale)
        self._predict()

    def _predict(self) -> None:
        self.predicted[self.end] = self.corners.solve(self.wanted[: self.predicted.shape[1]])
        _want(self.rules, NONE, 1 + 0j, self.predicted[self.end], self.wanted)


@jit
def _want(rules: Rules, node: int, inside: complex, predicted: np.ndarray, wanted: np.ndarray) -> None:
    """Adds to `wanted` what may follow `node`, or with `NONE`, what may begin a rule."""
    for child in range(0 if node == NONE else rules.first_child[node], rules.first_child[node + 1]):
        for use in range(rules.first_use[child], rules.first_use[child + 1]):
            wanted[rules.symbols[child]] += inside * predicted[rules.lhs[use]] * rules.weights[use]


@jit
def _read(
    rules: Rules, items: Items, predicted: np.ndarray, wanted: np.ndarray, end: int, word: int, scale: float
) -> None:
    """Fills in every span that ends at `end`, the shortest first."""
    size, count = predicted.shape[1], items.spans[0, end - 1, 1]
    # By start, the inside probabilities of the categories, of this word, and of any other word.
    whole, columns = np.zeros((end, size + 2), np.complex128), np.empty(len(rules.symbols), np.int32)
    whole[end - 1, size] = scale
    insides = np.zeros(len(columns), np.complex128)
    for node, symbol in enumerate(rules.symbols):
        columns[node] = symbol if symbol < size else size + (symbol != word)
        if symbol == word and node < rules.first_child[0]:
            insides[node] = scale
    for start in range(end - 1, -1, -1):
        for middle in range(start + 1, end):
            right = whole[middle]
            for item in range(items.spans[start, middle, 0], items.spans[start, middle, 1]):
                node, left = items.nodes[item], items.insides[item]
                for child in range(rules.first_child[node], rules.first_child[node + 1]):
                    insides[child] += left * right[columns[child]]
        for node in range(len(insides)):
            for use in range(rules.first_use[node], rules.first_use[node + 1] if insides[node] else 0):
                if rules.completes[use]:
                    whole[start, rules.lhs[use]] += rules.weights[use] * insides[node]
        apply_sweep(rules.unary, whole[start])
        items.spans[start, end, 0] = count
        for node in range(len(insides)):
            is_first_category = node < rules.first_child[0] and columns[node] < size
            inside, insides[node] = whole[start, columns[node]] if is_first_category else insides[node], 0
            if inside and rules.first_child[node] < rules.first_child[node + 1]:
                items.nodes[count], items.insides[count], count = node, inside, count + 1
                _want(rules, node, inside, predicted[start], wanted)
        items.spans[start, end, 1] = count
