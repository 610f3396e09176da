"""What a grammar makes likely, if all of a category's rules are equally so. It needs no sentence."""

from typing import NamedTuple

import numpy as np

from rllib_parse.utils.compiled import NONE, Record, compiled

WORD_DISCOUNT = 0.95  # It makes every category's expected length finite.
ROUNDS = 40


class Odds(NamedTuple):
    """The matrices are [categories, categories]: how often the row's category has the column's so placed."""

    weights: np.ndarray  # By rule.
    within: np.ndarray
    at_left: np.ndarray
    at_right: np.ndarray
    by_unary: np.ndarray
    branching: np.ndarray  # The rules with several children.
    row_of: np.ndarray  # By item: its number among those rules' items, or NONE.
    has_inner_words: bool  # Whether any of those children is a word.


@compiled
def grammar_odds(tables: Record) -> Odds:
    size, first_item, symbols = tables.category_count, tables.first_item, tables.last_symbol
    weights = _finite_weights(tables)
    within, at_left, at_right, by_unary = np.zeros((4, size, size))
    row_of, rows, has_inner_words = np.full(len(symbols), NONE, np.int32), 0, False
    for rule in range(len(weights)):
        first, last, lhs = first_item[rule], first_item[rule + 1] - 1, tables.lhs[first_item[rule]]
        for item in range(first, last + 1):
            if last > first:
                row_of[item], rows = rows, rows + 1
                has_inner_words |= symbols[item] >= size
            if symbols[item] < size:
                within[lhs, symbols[item]] += weights[rule]
                at_left[lhs, symbols[item]] += weights[rule] * (item == first)
                at_right[lhs, symbols[item]] += weights[rule] * (item == last)
                by_unary[lhs, symbols[item]] += weights[rule] * (first == last)
    branching = np.flatnonzero(np.diff(first_item) > 1)
    closed = _star(within), _star(at_left), _star(at_right), _star(by_unary)
    return Odds(weights, *closed, branching, row_of, has_inner_words)


@compiled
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


@compiled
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
