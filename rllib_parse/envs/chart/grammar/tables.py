"""A grammar as the arrays that compiled code reads.

An *item* is a rule with its dot after at least one symbol. `item_of` gives its number.
"""

from functools import partial

import numpy as np
from numba import types
from numba.experimental import structref

from rllib_parse.utils.compiled import (
    INT,
    MATRIX,
    NONE,
    VECTOR,
    Record,
    jit,
    record,
)


class TablesType(types.StructRef):
    pass


TABLES = record(
    TablesType,
    start=INT,
    category_count=INT,
    symbol_count=INT,
    rows=MATRIX,  # By item: its rule, its left side and the symbol before its dot.
    first_item=VECTOR,  # By rule.
    lhs=VECTOR,  # By item.
    last_symbol=VECTOR,  # By item: the symbol before the dot.
    next_symbol=VECTOR,  # By item; NONE if it is complete.
    symbols_left=VECTOR,  # By item: those after the dot.
    corner_offsets=VECTOR,  # By symbol: its stretch of `corner_rules`.
    corner_rules=VECTOR,  # The rules, grouped by left corner.
    corners=types.boolean[:, ::1],
    is_added=types.boolean[::1],  # By category: whether it is ours, and stands in no tree that is read out.
)


@partial(compiled, _nrt=False, forceinline=True, boundscheck=True)
def item_of(first_item: np.ndarray, rule: int, dot: int) -> int:
    return first_item[rule] + dot - 1


@jit
def build_tables(
    rows: np.ndarray, start: int, symbol_count: int, corners: np.ndarray, is_added: np.ndarray
) -> Record:
    """`rows` are a `Grammar`'s, which has one for each item."""
    tables, items, rules = structref.new(TABLES), len(rows), rows[-1, 0] + 1
    first_item, offsets = np.full(rules + 1, items, np.int32), np.zeros(symbol_count + 1, np.int32)
    next_symbol, symbols_left = np.full(items, NONE, np.int32), np.zeros(items, np.int32)
    for item in range(items - 1, -1, -1):
        first_item[rows[item, 0]] = item
        if item + 1 < items and rows[item + 1, 0] == rows[item, 0]:
            next_symbol[item], symbols_left[item] = rows[item + 1, 2], symbols_left[item + 1] + 1
    for rule in range(rules):
        offsets[rows[first_item[rule], 2] + 1] += 1
    for symbol in range(symbol_count):
        offsets[symbol + 1] += offsets[symbol]
    corner_rules, free = np.empty(rules, np.int32), offsets.copy()
    for rule in range(rules):
        corner = rows[first_item[rule], 2]
        corner_rules[free[corner]] = rule
        free[corner] += 1

    tables.start, tables.category_count, tables.symbol_count = start, len(corners), symbol_count
    tables.rows, tables.first_item, tables.lhs = rows, first_item, rows[:, 1].copy()
    tables.last_symbol, tables.next_symbol, tables.symbols_left = rows[:, 2].copy(), next_symbol, symbols_left
    tables.corner_offsets, tables.corner_rules = offsets, corner_rules
    tables.corners, tables.is_added = corners, is_added
    return tables


@jit
def tables_of_rows(rows: np.ndarray, categories: int, start: int) -> Record:
    """For a small grammar, none of whose categories is ours. Words that no rule has are one symbol."""
    corners = np.zeros((categories, categories), np.bool_)
    for item in range(len(rows)):
        if rows[item, 2] < categories and (item == 0 or rows[item, 0] != rows[item - 1, 0]):
            corners[rows[item, 1], rows[item, 2]] = True
    for middle in range(categories):
        corners[middle, middle] = True
        for above in range(categories):
            for under in range(categories if corners[above, middle] else 0):
                corners[above, under] |= corners[middle, under]
    symbol_count = max(categories, rows[:, 2].max() + 1) + 1
    return build_tables(rows, start, symbol_count, corners, np.zeros(categories, np.bool_))
