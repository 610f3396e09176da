"""How the rest of a rule stands against the words read: FIRST, LAST and FOLLOW sets, and no parsing.

A set of positions is a bit mask. Bit 0 is the position after the last word read, bit `k` lies `k` words
before that, and `UNREAD` stands for all the positions to come.
"""

from dataclasses import replace

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from rllib_parse.envs.chart.grammar.grammar import Grammar, Rule, closure
from rllib_parse.envs.chart.kernels.cue_rules import Rules
from rllib_parse.envs.chart.kernels.cues import corner_tables
from rllib_parse.utils.compiled import (
    NONE,
    Record,
    jit,
    jit_inline,
)

REACH = 61  # The furthest position back that a mask holds.
UNREAD = 1 << (REACH + 1)
# What a word can do for a category.
IS_TAG, BEGINS, ENDS, NOT_FIRST, NOT_LAST, FOLLOWS, PRECEDES = (1 << bit for bit in range(7))


def word_roles(grammar: Grammar) -> np.ndarray:
    """[symbols, categories]: a union of the roles above."""
    size = len(grammar.categories)
    mirror = replace(grammar, rules=tuple(Rule(lhs, rhs[::-1]) for lhs, rhs in grammar.rules))
    roles = np.zeros((size, grammar.symbol_count), np.uint8)
    holds = np.eye(size, grammar.symbol_count, dtype=np.float32)
    for lhs, rhs in grammar.rules:
        for symbol in rhs:
            holds[lhs, symbol] = 1
        if len(rhs) == 1 and rhs[0] >= size:
            roles[lhs, rhs[0]] = IS_TAG
    holds = closure(holds)
    for way, at_edge, inside, beside in (
        (grammar, BEGINS, NOT_FIRST, FOLLOWS),
        (mirror, ENDS, NOT_LAST, PRECEDES),
    ):
        begins, follows = corner_tables(way)
        later = np.zeros_like(holds)
        for lhs, rhs in way.rules:
            for symbol in rhs[1:]:
                later[lhs, symbol] = 1
        within = begins[:, :size] @ (later + later[:, :size] @ holds) > 0
        for role, has_role in ((at_edge, begins), (inside, within), (beside, follows)):
            roles |= np.uint8(role) * has_role
    return np.ascontiguousarray(roles.T)


@jit(boundscheck=True)
def fill_stretches(
    roles: np.ndarray, start: int, words: np.ndarray, end_seen: bool, sure: np.ndarray, maybe: np.ndarray
) -> np.ndarray:
    """Fills [words back, categories] with where a category that starts there ends.

    `sure` has a word's tags, and `maybe` all that first, inner and last words allow. Returns, by
    category, the ends that the next word or the sentence's end can follow.
    """
    followed, going = np.empty((2, roles.shape[1]), np.int64)
    refill_stretches(roles, start, words, end_seen, sure, maybe, followed, going)
    return followed


@jit_inline
def refill_stretches(
    roles: np.ndarray,
    start: int,
    words: np.ndarray,
    end_seen: bool,
    sure: np.ndarray,
    maybe: np.ndarray,
    followed: np.ndarray,
    going: np.ndarray,
) -> None:
    """`fill_stretches` with no new arrays. Its loops over categories have no branches, so they vectorise."""
    count, categories, unread = len(words), roles.shape[1], 0 if end_seen else UNREAD
    for category in range(categories):
        sure[0, category], maybe[0, category] = 0, unread
        followed[category] = 1 | UNREAD if not end_seen else np.int64(roles[category, start] & ENDS > 0)
    for back in range(1, min(count, REACH) + 1):
        own, tags, ends = roles[words[count - back]], sure[back], maybe[back]
        for category in range(categories):
            tags[category], ends[category], going[category] = (
                np.int64(own[category] & IS_TAG > 0) << (back - 1),
                0,
                1,
            )
            followed[category] |= np.int64(own[category] & FOLLOWS > 0) << back
        for at in range(back - 1, -1, -1):
            own, needed, beyond, any_going = (
                roles[words[count - 1 - at]],
                BEGINS if at == back - 1 else NOT_FIRST,
                0 if at else unread,
                0,
            )
            for category in range(categories):
                fits = going[category] & np.int64(own[category] & needed > 0)
                going[category] = fits & np.int64(own[category] & NOT_LAST > 0)
                ends[category] |= (fits & np.int64(own[category] & ENDS > 0)) << at | beyond & -going[
                    category
                ]
                any_going |= going[category]
            if not any_going:
                break


@jit_inline
def rule_ends(
    tables: Record | Rules, stretches: np.ndarray, words: np.ndarray, unread: int, item: int, ends: int
) -> tuple[int, int]:
    """Where the item's rule can end if its dot is at one of `ends`, and how many symbols found no match."""
    at, reached = np.int64(item), ends
    while reached & ~UNREAD and tables.next_symbol[at] != NONE:
        symbol, starts = tables.next_symbol[at], reached & ~UNREAD
        reached &= UNREAD
        while starts:
            back, starts = nearest_end(starts), starts & (starts - 1)
            if symbol < stretches.shape[1]:
                reached |= stretches[back, symbol]
            elif back == 0:
                reached |= unread
            elif words[len(words) - back] == symbol:
                reached |= 1 << (back - 1)
        at += 1
    return reached, 0 if reached else tables.symbols_left[at] + (at > item)


@jit_inline
def nearest_end(ends: int) -> int:
    """How many words back the latest of these positions lies. There must be one."""
    return trailing_zeros(ends)
