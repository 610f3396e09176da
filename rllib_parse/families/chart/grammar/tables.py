"""A grammar as the arrays that compiled code reads.

An *item* is a rule with its dot after at least one symbol. `item_of` gives its number.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numba import types
from numba.experimental import structref

from rllib_parse.utils.compiled import INT, NONE, VECTOR, Record, compiled, record


class TablesType(types.StructRef):
    pass


TABLES = record(
    TablesType,
    start=INT,
    category_count=INT,
    symbol_count=INT,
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


def build_tables(
    rules: Sequence[tuple[int, tuple[int, ...]]],
    start: int,
    symbol_count: int,
    corners: np.ndarray,
    is_added: np.ndarray,
) -> Record:
    def vector(values: Sequence[int] | np.ndarray) -> np.ndarray:
        return np.array(values, np.int32)

    left_corners = vector([rhs[0] for _, rhs in rules])
    return _new_tables(
        start,
        len(corners),
        vector(np.cumsum([0] + [len(rhs) for _, rhs in rules])),
        vector([lhs for lhs, rhs in rules for _ in rhs]),
        vector([symbol for _, rhs in rules for symbol in rhs]),
        vector([symbol for _, rhs in rules for symbol in (*rhs[1:], NONE)]),
        vector([left for _, rhs in rules for left in reversed(range(len(rhs)))]),
        vector([0, *np.bincount(left_corners, minlength=symbol_count).cumsum()]),
        vector(np.argsort(left_corners, kind="stable")),
        corners,
        is_added,
    )


@compiled
def _new_tables(
    start: int,
    category_count: int,
    first_item: np.ndarray,
    lhs: np.ndarray,
    last_symbol: np.ndarray,
    next_symbol: np.ndarray,
    symbols_left: np.ndarray,
    corner_offsets: np.ndarray,
    corner_rules: np.ndarray,
    corners: np.ndarray,
    is_added: np.ndarray,
) -> Record:
    tables = structref.new(TABLES)
    tables.start, tables.category_count = start, category_count
    tables.symbol_count = len(corner_offsets) - 1
    tables.first_item, tables.lhs = first_item, lhs
    tables.last_symbol, tables.next_symbol = last_symbol, next_symbol
    tables.corner_offsets, tables.corner_rules = corner_offsets, corner_rules
    tables.corners, tables.is_added = corners, is_added
    tables.symbols_left = symbols_left
    return tables
