"""Exact prefix probabilities (Stolcke 1995), and the entropy of a prefix's derivations (Hale 2006).

The entropy needs the sum of p log p over those, which is the slope at t = 1 of the sum of p to the power t.
With t = 1 + STEP i, one pass in complex numbers gives the sum as its real part and the slope as its imaginary
part, both to full precision.
"""

import math
from collections.abc import Sequence

import numpy as np

from rllib_parse.families.chart.grammar.grammar import MAX_CATEGORIES, Grammar, closure
from rllib_parse.reading.weighted.chart import Chart, rules_of
from rllib_parse.utils.errors import InputError

STEP = 1e-30
MOST_NODES = 1e9  # A category that expects more has, within rounding, no finite mean.
MOST_CELLS = 150_000_000  # Of one sentence's chart. Each that is not zero takes 20 bytes.


def _star(matrix: np.ndarray) -> np.ndarray:
    """The sum of all its powers. It is exactly zero where there is no path."""
    identity = np.eye(len(matrix))
    return np.linalg.inv(identity - matrix) * closure((matrix != 0) + identity)


class PrefixParser:
    def __init__(self, grammar: Grammar) -> None:
        self.grammar, self.size = grammar, len(grammar.categories)
        if self.size > MAX_CATEGORIES:
            raise InputError(f"a grammar of {self.size:,} categories is past the limit of {MAX_CATEGORIES:,}")
        weights, self.start_entropy = self._tilted_weights()
        corners, unary = np.zeros((2, self.size, self.size), complex)
        for (lhs, rhs), weight in zip(grammar.rules, weights, strict=True):
            if rhs[0] < self.size:
                corners[lhs, rhs[0]] += weight
                unary[lhs, rhs[0]] += weight * (len(rhs) == 1)
        self.corners, self.rules = _star(corners), rules_of(grammar, weights, _star(unary))
        self.longest = math.isqrt(2 * MOST_CELLS // max(1, self.rules.inner_nodes))  # In tokens.

    def _tilted_weights(self) -> tuple[np.ndarray, float]:
        """The weights to the power t, scaled so that a category's sum to 1 again, and the start's entropy."""
        grammar, weights = self.grammar, np.array(self.grammar.weights)
        owners, children = (
            np.array([rule.lhs for rule in grammar.rules]),
            grammar.rows[grammar.rows[:, 2] < self.size],
        )
        expected = np.zeros((self.size, self.size))
        np.add.at(expected, (children[:, 1], children[:, 2]), weights[children[:, 0]])
        is_used = closure((expected > 0) + np.eye(self.size))[grammar.start] > 0
        expected, weights = expected * is_used[:, None], weights * is_used[owners]
        self._check_that_it_ends(expected, is_used & (np.bincount(owners, weights, self.size) == 0))
        logs = np.log(np.where(weights > 0, weights, 1))
        entropies = np.linalg.solve(
            np.eye(self.size) - expected, np.bincount(owners, -weights * logs, self.size)
        )
        below = np.bincount(children[:, 0], entropies[children[:, 2]], len(weights))
        return weights * (1 + 1j * STEP * (logs - below + entropies[owners])), entropies[grammar.start]

    def _check_that_it_ends(self, expected: np.ndarray, has_no_rule: np.ndarray) -> None:
        """`expected` is how many of each category a category's rule has, on average."""
        names = self.grammar.categories
        if has_no_rule.any():
            raise InputError(f"the grammar does not end: {names[has_no_rule.argmax()]} has no rule")
        # The small discount keeps a grammar that is on the brink from being singular.
        nodes = np.linalg.solve(np.eye(self.size) - expected * (1 - 1e-13), np.ones(self.size))
        if (is_endless := (nodes <= 0) | (nodes > MOST_NODES)).any():
            recurs = (expected * closure((expected > 0) + np.eye(self.size)).T).any(1)
            name = names[(is_endless * (1 + recurs)).argmax()]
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
