"""Exact prefix probabilities (Stolcke 1995), and the entropy of a prefix's derivations (Hale 2006).

The entropy needs the sum of p log p over the derivations, which is the derivative at t = 1 of the sum of
p ** t. That is taken by complex-step differentiation: with t = 1 + COMPLEX_STEP i, one pass gives the sum
as its real part and the derivative as its imaginary part, both to full precision.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components

from rllib_parse.envs.chart.grammar.grammar import MAX_CATEGORIES, Grammar
from rllib_parse.reading.readers.weighted.chart import Chart, build_rule_trie, build_sweep, path_sums
from rllib_parse.utils.errors import InputError

COMPLEX_STEP = 1e-30
MAX_MEAN_TREE_SIZE = 1e9  # In nodes. Within rounding error, a larger mean is infinite.
MAX_CHART_CELLS = 150_000_000  # For one sentence. Each nonzero cell takes 20 bytes.


class PrefixParser:
    """Computes the probability and the entropy of each prefix of a sentence under a PCFG.

    The constructor raises `InputError` if the grammar is too large, or its trees have no finite mean size.
    """

    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar
        self.category_count = len(grammar.categories)
        if self.category_count > MAX_CATEGORIES:
            raise InputError(
                f"a grammar of {self.category_count:,} categories is past the limit of {MAX_CATEGORIES:,}"
            )
        weights, self.start_entropy = self._complex_weights()
        lhs, first, length = np.array([(lhs, rhs[0], len(rhs)) for lhs, rhs in grammar.rules]).T
        has_corner = first < self.category_count
        is_unary = has_corner & (length == 1)
        self.left_corners = path_sums(self._matrix(weights[has_corner], first[has_corner], lhs[has_corner]))
        unary = build_sweep(self._matrix(weights[is_unary], lhs[is_unary], first[is_unary]))
        self.trie = build_rule_trie(grammar, weights, unary)
        self.max_tokens = math.isqrt(2 * MAX_CHART_CELLS // max(1, self.trie.inner_nodes))

    def check_length(self, token_count: int) -> None:
        """Raises `InputError` if the chart of a sentence of this length could be too large."""
        if token_count > self.max_tokens:
            raise InputError(
                f"a sentence of {token_count} tokens is past the limit of {self.max_tokens} "
                "for a grammar of this size"
            )

    def measure(self, tokens: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Returns the log probability and the entropy of each prefix, in bits, as two [tokens + 1] arrays.

        The first prefix is the empty one. Both are NaN from the first token that no derivation allows.
        """
        logs, entropies = np.full((2, len(tokens) + 1), np.nan)
        logs[0] = 0
        entropies[0] = self.start_entropy
        chart = Chart(self.grammar, self.trie, self.left_corners, len(tokens))
        for position, word in enumerate(self.grammar.encode(tokens).tolist(), 1):
            mass = chart.arrays.expected[word]
            if mass.real <= 0:
                break
            logs[position] = logs[position - 1] + math.log(mass.real)
            entropies[position] = logs[position] + self.start_entropy - mass.imag / mass.real / COMPLEX_STEP
            chart.read(word, 1 / mass.real)  # Rescaling keeps a long sentence from underflowing.
        return logs / math.log(2), entropies.clip(min=0) / math.log(2)

    def _matrix(self, weights: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> sparse.csr_array:
        """Builds a [categories, categories] matrix, in which repeats are summed and no zero is stored."""
        shape = (self.category_count, self.category_count)
        matrix = sparse.csr_array((weights, (rows, columns)), shape=shape)
        matrix.eliminate_zeros()
        return matrix

    def _complex_weights(self) -> tuple[np.ndarray, float]:
        """Returns the rules' weights to the power t, and the start symbol's entropy in nats.

        The weights are renormalised, so that each category's sum to 1 again. Those of unreachable categories
        are 0.
        """
        grammar, category_count = self.grammar, self.category_count
        weights = np.array(grammar.weights)
        lhs = np.array([rule.lhs for rule in grammar.rules])
        # Each occurrence of a category on a right-hand side.
        rules, parents, children = grammar.rows[grammar.rows[:, 2] < category_count].T

        reachable = breadth_first_order(self._matrix(weights[rules], parents, children), grammar.start)[0]
        is_reachable = np.isin(np.arange(category_count), reachable)
        weights = weights * is_reachable[lhs]
        has_no_rule = is_reachable & (np.bincount(lhs, weights, category_count) == 0)
        if has_no_rule.any():
            name = grammar.categories[has_no_rule.argmax()]
            raise InputError(f"the grammar does not end: {name} has no rule")

        mean_children = self._matrix(weights[rules], parents, children)
        # The small discount keeps the matrix of a critical grammar from being singular.
        descendants = path_sums(mean_children * (1 - 1e-13))
        self._check_finite_trees(mean_children, descendants.solve(np.ones(category_count)))

        log_weights = np.log(np.where(weights > 0, weights, 1))
        rule_entropies = np.bincount(lhs, -weights * log_weights, category_count)
        entropies = descendants.solve(rule_entropies)
        # One step of iterative refinement undoes the discount.
        entropies += descendants.solve(rule_entropies + mean_children @ entropies - entropies)
        rhs_entropies = np.bincount(rules, entropies[children], len(weights))
        derivatives = log_weights - rhs_entropies + entropies[lhs]
        return weights * (1 + 1j * COMPLEX_STEP * derivatives), entropies[grammar.start]

    def _check_finite_trees(self, mean_children: sparse.csr_array, mean_sizes: np.ndarray) -> None:
        """Raises `InputError` unless each category's trees have a finite mean size.

        `mean_children[a, b]` is the expected number of children of category b under a node of category a.
        The message names a recursive category if it can, since that is the one to correct.
        """
        is_infinite = (mean_sizes <= 0) | (mean_sizes > MAX_MEAN_TREE_SIZE)
        if is_infinite.any():
            _, components = connected_components(mean_children, connection="strong")
            is_recursive = (np.bincount(components)[components] > 1) | (mean_children.diagonal() > 0)
            name = self.grammar.categories[(is_infinite * (1 + is_recursive)).argmax()]
            raise InputError(
                f"the grammar does not end: the trees of {name} have no finite mean size. "
                "Give its recursive rules less weight"
            )
