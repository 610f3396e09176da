"""Expected counts under a grammar in which all the rules of a category are equally likely.

They depend on no sentence. `span_fit` builds its figure of merit from them.
"""

import numpy as np
from numba import types
from numba.experimental import structref

from rllib_parse.envs.chart.grammar.tables import TABLES
from rllib_parse.utils.compiled import Record, jit, record

WORD_DISCOUNT = 0.95  # A factor for each word, which makes every category's expected length finite.
ROUNDS = 40  # Of the fixed-point iteration in `_rule_weights`.
COUNTS = types.float64[:, ::1]


class OddsType(types.StructRef):
    """The Numba type of `ODDS`."""


# The four tables of counts are [ancestor, descendant]: how often the first has the second in that place.
ODDS = record(
    OddsType,
    tables=TABLES,
    weights=types.float64[::1],  # By rule: its probability, given its left side.
    within=COUNTS,  # Anywhere.
    at_left=COUNTS,  # At its left edge.
    at_right=COUNTS,  # At its right edge.
    by_unary=COUNTS,  # Through unary rules alone.
    branching=types.int64[::1],  # The rules with several children.
    has_inner_words=types.boolean,  # Whether any of those children is a word.
)


@jit
def grammar_odds(tables: Record) -> Record:
    """Builds the `ODDS` record of a grammar from its tables."""
    category_count, first_item, symbols = tables.category_count, tables.first_item, tables.last_symbol
    weights = _rule_weights(tables)
    within, at_left, at_right, by_unary = np.zeros((4, category_count, category_count))
    has_inner_words = False
    for rule in range(len(weights)):
        first, last = first_item[rule], first_item[rule + 1] - 1
        lhs = tables.lhs[first]
        for item in range(first, last + 1):
            child = symbols[item]
            if child < category_count:
                within[lhs, child] += weights[rule]
                at_left[lhs, child] += weights[rule] * (item == first)
                at_right[lhs, child] += weights[rule] * (item == last)
                by_unary[lhs, child] += weights[rule] * (first == last)
            elif last > first:
                has_inner_words = True
    odds = structref.new(ODDS)
    odds.tables = tables
    odds.weights = weights
    odds.within = _kleene_star(within)
    odds.at_left = _kleene_star(at_left)
    odds.at_right = _kleene_star(at_right)
    odds.by_unary = _kleene_star(by_unary)
    odds.branching = np.flatnonzero(np.diff(first_item) > 1)
    odds.has_inner_words = has_inner_words
    return odds


@jit
def _rule_weights(tables: Record) -> np.ndarray:
    """Returns each rule's probability: uniform for its category, conditioned on the derivation ending."""
    category_count, first_item = tables.category_count, tables.first_item
    lhs_of_rule = tables.lhs[first_item[:-1]]
    rule_counts = np.zeros(category_count)
    for lhs in lhs_of_rule:
        rule_counts[lhs] += 1
    weights = np.empty(len(lhs_of_rule))
    end_probability = np.full(tables.symbol_count, WORD_DISCOUNT)
    totals = np.zeros(category_count)
    rounds = 0
    while rounds < ROUNDS:
        end_probability[:category_count] = totals
        reached_before = np.count_nonzero(totals)
        totals[:] = 0
        for rule in range(len(lhs_of_rule)):
            weights[rule] = 1 / rule_counts[lhs_of_rule[rule]]
            for item in range(first_item[rule], first_item[rule + 1]):
                weights[rule] *= end_probability[tables.last_symbol[item]]
            totals[lhs_of_rule[rule]] += weights[rule]
        # A round that reaches a new category does not count, so that even the deepest one is reached.
        if np.count_nonzero(totals) == reached_before:
            rounds += 1
    return weights / np.maximum(totals[lhs_of_rule], 1e-300)


@jit
def _kleene_star(matrix: np.ndarray) -> np.ndarray:
    """Returns the sum of all the powers of `matrix`, which it overwrites.

    Unlike a matrix inverse, the result is exactly zero where there is no path.
    """
    size = len(matrix)
    for middle in range(size):
        loops = 1 / max(1 - matrix[middle, middle], 1e-3)
        from_middle = matrix[middle].copy()
        if not from_middle.any():
            continue
        for row in range(size):
            to_middle = matrix[row, middle] * loops
            if to_middle:
                for column in range(size):
                    matrix[row, column] += to_middle * from_middle[column]
    return matrix + np.eye(size)
