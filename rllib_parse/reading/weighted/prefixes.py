"""Exact prefix probabilities (Stolcke 1995), and the entropy of a prefix's derivations (Hale 2006).

The entropy needs the sum of p log p over those, which is the slope at t = 1 of the sum of p to the power t.
With t = 1 + STEP i, one pass in complex numbers gives the sum as its real part and the slope as its imaginary
part, both to full precision.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components

from rllib_parse.envs.chart.grammar.grammar import MAX_CATEGORIES, Grammar
from rllib_parse.reading.weighted.chart import Chart, path_sums, rules_of, sweep_of
from rllib_parse.utils.errors import InputError

STEP = 1e-30
MOST_NODES = 1e9  # A category that expects more has, within rounding, no finite mean.
MOST_CELLS = 150_000_000  # Of one sentence's chart. Each that is not zero takes 20 bytes.


class PrefixParser:
    def __init__(self, grammar: Grammar) -> None:
        self.grammar, self.size = grammar, len(grammar.categories)
        if self.size > MAX_CATEGORIES:
            raise InputError(f"a grammar of {self.size:,} categories is past the limit of {MAX_CATEGORIES:,}")
        weights, self.start_entropy = self._tilted_weights()
        lhs, first, length = np.array([(lhs, rhs[0], len(rhs)) for lhs, rhs in grammar.rules]).T
        has_corner = first < self.size
        is_unary = has_corner & (length == 1)
        self.corners = path_sums(self._edges(weights[has_corner], first[has_corner], lhs[has_corner]))
        unary = sweep_of(self._edges(weights[is_unary], lhs[is_unary], first[is_unary]))
        self.rules = rules_of(grammar, weights, unary)
        self.longest = math.isqrt(2 * MOST_CELLS // max(1, self.rules.inner_nodes))  # In tokens.

    def _edges(self, weights: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> sparse.csr_array:
        """Makes a [categories, categories] matrix, in which repeats are summed and no zero is stored."""
        matrix = sparse.csr_array((weights, (rows, columns)), shape=(self.size, self.size))
        matrix.eliminate_zeros()
        return matrix

    def _tilted_weights(self) -> tuple[np.ndarray, float]:
        """The weights to the power t, scaled so that a category's sum to 1 again, and the start's entropy."""
        grammar, weights = self.grammar, np.array(self.grammar.weights)
        owners = np.array([rule.lhs for rule in grammar.rules])
        rules, parents, children = grammar.rows[grammar.rows[:, 2] < self.size].T
        used = breadth_first_order(self._edges(weights[rules], parents, children), grammar.start)[0]
        is_used = np.isin(np.arange(self.size), used)
        weights = weights * is_used[owners]
        if (has_no_rule := is_used & (np.bincount(owners, weights, self.size) == 0)).any():
            name = grammar.categories[has_no_rule.argmax()]
            raise InputError(f"the grammar does not end: {name} has no rule")
        expected = self._edges(weights[rules], parents, children)
        # The small discount keeps a grammar that is on the brink from being singular.
        descendants = path_sums(expected * (1 - 1e-13))
        self._check_that_it_ends(expected, descendants.solve(np.ones(self.size)))
        logs = np.log(np.where(weights > 0, weights, 1))
        rule_entropies = np.bincount(owners, -weights * logs, self.size)
        entropies = descendants.solve(rule_entropies)
        entropies += descendants.solve(
            rule_entropies + expected @ entropies - entropies
        )  # Undoes the discount.
        below = np.bincount(rules, entropies[children], len(weights))
        return weights * (1 + 1j * STEP * (logs - below + entropies[owners])), entropies[grammar.start]

    def _check_that_it_ends(self, expected: sparse.csr_array, nodes: np.ndarray) -> None:
        """Raises an `InputError` unless each category's mean number of `nodes` is finite.

        `expected` is how many of each category a category's rule has, on average.
        """
        if (is_endless := (nodes <= 0) | (nodes > MOST_NODES)).any():
            _, components = connected_components(expected, connection="strong")
            recurs = (np.bincount(components)[components] > 1) | (expected.diagonal() > 0)
            name = self.grammar.categories[(is_endless * (1 + recurs)).argmax()]
            raise InputError(
                f"the grammar does not end: the trees of {name} have no finite mean size. "
                "Give its recursive rules less weight"
            )

    def check_length(self, words: int) -> None:
        if words > self.longest:
            raise InputError(
                f"a sentence of {words} tokens is past the limit of {self.longest} for a grammar of this size"
            )

    def measure(self, tokens: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Before each token and after the last, in bits: the prefix's log probability, and the entropy.

        Both are NaN from a token that no derivation allows.
        """
        logs, entropies = np.full((2, len(tokens) + 1), np.nan)
        logs[0], entropies[0] = 0, self.start_entropy
        chart = Chart(self.grammar, self.rules, self.corners, len(tokens))
        for position, word in enumerate(self.grammar.encode(tokens).tolist(), 1):
            if (mass := chart.wanted[word]).real <= 0:
                break
            logs[position] = logs[position - 1] + math.log(mass.real)
            entropies[position] = logs[position] + self.start_entropy - mass.imag / mass.real / STEP
            chart.read(word, 1 / mass.real)  # The scale keeps a long sentence from underflowing.
        return logs / math.log(2), entropies.clip(min=0) / math.log(2)
