"""What a grammar makes likely, if all of a category's rules are equally so. It needs no sentence."""

import numpy as np
from numba import types
from numba.experimental import structref

from rllib_parse.envs.chart.grammar.tables import TABLES
from rllib_parse.utils.compiled import Record, jit, record

WORD_DISCOUNT = 0.95  # It makes every category's expected length finite.
ROUNDS = 40
MASSES = types.float64[:, ::1]  # How often the row's category has the column's so placed.


class OddsType(types.StructRef):
    pass


ODDS = record(
    OddsType,
    tables=TABLES,
    weights=types.float64[::1],  # By rule.
    within=MASSES,
    at_left=MASSES,
    at_right=MASSES,
    by_unary=MASSES,
    branching=types.int64[::1],  # The rules with several children.
    has_inner_words=types.boolean,  # Whether any of those children is a word.
)


@jit
def grammar_odds(tables: Record) -> Record:
    size, first_item, symbols = tables.category_count, tables.first_item, tables.last_symbol
    weights = _finite_weights(tables)
    within, at_left, at_right, by_unary = np.zeros((4, size, size))
    has_inner_words = False
    for rule in range(len(weights)):
        first, last, lhs = first_item[rule], first_item[rule + 1] - 1, tables.lhs[first_item[rule]]
        for item in range(first, last + 1):
            has_inner_words |= last > first and symbols[item] >= size
            if symbols[item] < size:
                within[lhs, symbols[item]] += weights[rule]
                at_left[lhs, symbols[item]] += weights[rule] * (item == first)
                at_right[lhs, symbols[item]] += weights[rule] * (item == last)
                by_unary[lhs, symbols[item]] += weights[rule] * (first == last)
    odds = structref.new(ODDS)
    odds.tables, odds.weights, odds.has_inner_words = tables, weights, has_inner_words
    odds.within, odds.at_left, odds.at_right = _star(within), _star(at_left), _star(at_right)
    odds.by_unary, odds.branching = _star(by_unary), np.flatnonzero(np.diff(first_item) > 1)
    return odds


@jit
def _finite_weights(tables: Record) -> np.ndarray:
    """Equal weights, given that the derivation ends."""
    size, first_item = tables.category_count, tables.first_item
    owners = tables.lhs[first_item[:-1]]
    choices, weights = np.zeros(size), np.empty(len(owners))
    for lhs in owners:
        choices[lhs] += 1
    ending, totals = np.full(tables.symbol_count, WORD_DISCOUNT), np.zeros(size)
    rounds = 0
    while rounds < ROUNDS:
        ending[:size], known = totals, np.count_nonzero(totals)
        totals[:] = 0
        for rule in range(len(owners)):
            weights[rule] = 1 / choices[owners[rule]]
            for item in range(first_item[rule], first_item[rule + 1]):
                weights[rule] *= ending[tables.last_symbol[item]]
            totals[owners[rule]] += weights[rule]
        rounds += np.count_nonzero(totals) == known  # However deep a category lies, it is reached.
    return weights / np.maximum(totals[owners], 1e-300)


@jit
def _star(matrix: np.ndarray) -> np.ndarray:
    """The sum of all its powers. Unlike an inverse, it is exactly zero where there is no path."""
    size = len(matrix)
    for middle in range(size):
        loops, onward = 1 / max(1 - matrix[middle, middle], 1e-3), matrix[middle].copy()
        for row in range(size if onward.any() else 0):
            through = matrix[row, middle] * loops
            for column in range(size if through else 0):
                matrix[row, column] += through * onward[column]
    return matrix + np.eye(size)
