"""A grammar as the arrays that compiled code reads.

An *item* is a dotted rule, with the dot after at least one symbol. Items are numbered rule by rule, so
advancing the dot adds one to an item's number.
"""

import numpy as np
from numba import types
from numba.experimental import structref

from rllib_parse.utils.compiled import INT, MATRIX, NONE, VECTOR, Record, jit, jit_no_alloc, record

RULE, LHS, SYMBOL = range(3)  # The columns of `Grammar.rows`.


class TablesType(types.StructRef):
    """The Numba type of `TABLES`."""


TABLES = record(
    TablesType,
    start=INT,
    category_count=INT,
    symbol_count=INT,
    rows=MATRIX,  # By item: its rule, its left side and the symbol before its dot.
    first_item=VECTOR,  # By rule. A last entry holds the number of items.
    lhs=VECTOR,  # By item.
    last_symbol=VECTOR,  # By item: the symbol before the dot.
    next_symbol=VECTOR,  # By item: the symbol after the dot, or NONE if the item is complete.
    symbols_left=VECTOR,  # By item: the number of symbols after the dot.
    corner_offsets=VECTOR,  # By symbol: where its group starts in `corner_rules`.
    corner_rules=VECTOR,  # The rules, grouped by their left corner.
    corners=types.boolean[:, ::1],  # See `Grammar.corners`.
    # By category: whether it is the added root or comes from left-factoring. Output trees omit those.
    is_auxiliary=types.boolean[::1],
)


@jit_no_alloc(forceinline=True, boundscheck=True)
def item_index(first_item: np.ndarray, rule: int, dot: int) -> int:
    """Returns the number of the item of `rule` that has `dot` symbols before its dot."""
    return first_item[rule] + dot - 1


@jit(boundscheck=True)
def first_items(rows: np.ndarray) -> np.ndarray:
    """Returns the first item of each rule in `Grammar.rows`, and then the number of items."""
    first_item = np.zeros(rows[-1, RULE] + 2, np.int32)
    for item in range(len(rows)):
        first_item[rows[item, RULE] + 1] = item + 1
    return first_item


@jit
def build_tables(
    rows: np.ndarray, start: int, symbol_count: int, corners: np.ndarray, is_auxiliary: np.ndarray
) -> Record:
    """Builds a `TABLES` record. `rows` is `Grammar.rows`, which has one row for each item."""
    item_count = len(rows)
    rule_count = rows[-1, RULE] + 1
    first_item = first_items(rows)
    next_symbol = np.full(item_count, NONE, np.int32)
    symbols_left = np.zeros(item_count, np.int32)
    for item in range(item_count - 1, -1, -1):
        if item + 1 < item_count and rows[item + 1, RULE] == rows[item, RULE]:
            next_symbol[item] = rows[item + 1, SYMBOL]
            symbols_left[item] = symbols_left[item + 1] + 1

    # A counting sort of the rules by their left corner.
    corner_offsets = np.zeros(symbol_count + 1, np.int32)
    for rule in range(rule_count):
        corner_offsets[rows[first_item[rule], SYMBOL] + 1] += 1
    for symbol in range(symbol_count):
        corner_offsets[symbol + 1] += corner_offsets[symbol]
    corner_rules = np.empty(rule_count, np.int32)
    next_free = corner_offsets.copy()
    for rule in range(rule_count):
        corner = rows[first_item[rule], SYMBOL]
        corner_rules[next_free[corner]] = rule
        next_free[corner] += 1

    tables = structref.new(TABLES)
    tables.start = start
    tables.category_count = len(corners)
    tables.symbol_count = symbol_count
    tables.rows = rows
    tables.first_item = first_item
    tables.lhs = rows[:, LHS].copy()
    tables.last_symbol = rows[:, SYMBOL].copy()
    tables.next_symbol = next_symbol
    tables.symbols_left = symbols_left
    tables.corner_offsets = corner_offsets
    tables.corner_rules = corner_rules
    tables.corners = corners
    tables.is_auxiliary = is_auxiliary
    return tables


@jit
def tables_from_rows(rows: np.ndarray, category_count: int, start: int) -> Record:
    """Builds a `TABLES` record from `Grammar.rows` alone, for a small grammar with no auxiliary categories.

    One more symbol, after the highest that a rule uses, stands for the words that are in no rule.
    """
    corners = np.zeros((category_count, category_count), np.bool_)
    for item in range(len(rows)):
        if rows[item, SYMBOL] < category_count and (item == 0 or rows[item, RULE] != rows[item - 1, RULE]):
            corners[rows[item, LHS], rows[item, SYMBOL]] = True
    for middle in range(category_count):  # Warshall's algorithm.
        corners[middle, middle] = True
        for ancestor in range(category_count):
            if corners[ancestor, middle]:
                for corner in range(category_count):
                    corners[ancestor, corner] |= corners[middle, corner]
    symbol_count = max(category_count, rows[:, SYMBOL].max() + 1) + 1
    return build_tables(rows, start, symbol_count, corners, np.zeros(category_count, np.bool_))
