"""Matches the rest of a rule against the words read, by FIRST, LAST and FOLLOW sets and without parsing.

A set of positions is a bit mask. Bit 0 is the position after the last word read, bit `k` lies `k` words
before that, and `UNREAD` stands for all the positions to come.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from rllib_parse.envs.chart.grammar.grammar import Grammar, Rule, closure
from rllib_parse.envs.chart.kernels.cue_rules import CueRules
from rllib_parse.envs.chart.kernels.cues import corner_tables
from rllib_parse.utils.compiled import NONE, Record, jit, jit_inline

REACH = 61  # The furthest position back that a mask holds.
UNREAD = 1 << (REACH + 1)
# The roles that a word can have for a category, as bits: it can be the category's only child, its first word,
# its last, a word other than its first, one other than its last, the word after it, or the word before it.
IS_TAG, BEGINS, ENDS, NOT_FIRST, NOT_LAST, FOLLOWS, PRECEDES = (1 << bit for bit in range(7))


class SpanEnds(NamedTuple):
    """Masks of the positions at which each category can end."""

    tags: np.ndarray  # [words back to the start, categories]: the end, if it is a tag of the word there.
    possible: np.ndarray  # The same shape: all the ends that its first, inner and last words allow.
    followed: np.ndarray  # [categories]: the ends where the next word, or the sentence's end, can follow it.
    is_open: np.ndarray  # [categories]: scratch space.


def word_roles(grammar: Grammar) -> np.ndarray:
    """Returns [symbols, categories]: the union of the role bits that each symbol has for each category."""
    category_count = len(grammar.categories)
    roles = np.zeros((category_count, grammar.symbol_count), np.uint8)
    contains = np.eye(category_count, grammar.symbol_count, dtype=np.float32)
    for lhs, rhs in grammar.rules:
        for symbol in rhs:
            contains[lhs, symbol] = 1
        if len(rhs) == 1 and rhs[0] >= category_count:
            roles[lhs, rhs[0]] = IS_TAG
    contains = closure(contains)

    # The roles at a category's right edge are those at its left edge in the mirrored grammar.
    mirrored = replace(grammar, rules=tuple(Rule(lhs, rhs[::-1]) for lhs, rhs in grammar.rules))
    for oriented, edge_role, inner_role, neighbour_role in (
        (grammar, BEGINS, NOT_FIRST, FOLLOWS),
        (mirrored, ENDS, NOT_LAST, PRECEDES),
    ):
        begins, follows = corner_tables(oriented)
        later_children = np.zeros_like(contains)
        for lhs, rhs in oriented.rules:
            for symbol in rhs[1:]:
                later_children[lhs, symbol] = 1
        under_later_children = later_children + later_children[:, :category_count] @ contains
        is_inner = begins[:, :category_count] @ under_later_children > 0
        for role, has_role in ((edge_role, begins), (inner_role, is_inner), (neighbour_role, follows)):
            roles |= np.uint8(role) * has_role
    return np.ascontiguousarray(roles.T)


@jit(boundscheck=True)
def fill_span_ends(
    roles: np.ndarray, start: int, words: np.ndarray, end_seen: bool, tags: np.ndarray, possible: np.ndarray
) -> np.ndarray:
    """Fills `tags` and `possible`, and returns `followed`, as `SpanEnds` defines them.

    `roles` is the result of `word_roles`, and `start` is the start symbol.
    """
    followed, is_open = np.empty((2, roles.shape[1]), np.int64)
    refill_span_ends(roles, start, words, end_seen, SpanEnds(tags, possible, followed, is_open))
    return followed


@jit_inline
def refill_span_ends(
    roles: np.ndarray, start: int, words: np.ndarray, end_seen: bool, span_ends: SpanEnds
) -> None:
    """Does the work of `fill_span_ends` in the caller's arrays.

    The loops over categories have no branches, so that they vectorise.
    """
    tags, possible, followed, is_open = span_ends
    word_count, category_count = len(words), roles.shape[1]
    unread = 0 if end_seen else UNREAD
    for category in range(category_count):
        tags[0, category] = 0
        possible[0, category] = unread
        followed[category] = np.int64(roles[category, start] & ENDS > 0) if end_seen else 1 | UNREAD
    for start_back in range(1, min(word_count, REACH) + 1):
        first_roles = roles[words[word_count - start_back]]
        tag_ends, ends = tags[start_back], possible[start_back]
        for category in range(category_count):
            tag_ends[category] = np.int64(first_roles[category] & IS_TAG > 0) << (start_back - 1)
            ends[category] = 0
            is_open[category] = 1
            followed[category] |= np.int64(first_roles[category] & FOLLOWS > 0) << start_back
        # The span grows a word at a time, for as long as any category can go on.
        for end_back in range(start_back - 1, -1, -1):
            last_roles = roles[words[word_count - 1 - end_back]]
            needed_role = BEGINS if end_back == start_back - 1 else NOT_FIRST
            beyond = 0 if end_back else unread
            any_open = 0
            for category in range(category_count):
                fits = is_open[category] & np.int64(last_roles[category] & needed_role > 0)
                can_end = fits & np.int64(last_roles[category] & ENDS > 0)
                can_go_on = fits & np.int64(last_roles[category] & NOT_LAST > 0)
                is_open[category] = can_go_on
                ends[category] |= (can_end << end_back) | (beyond & -can_go_on)
                any_open |= can_go_on
            if not any_open:
                break


@jit_inline
def rule_ends(
    tables: Record | CueRules, span_ends: np.ndarray, words: np.ndarray, unread: int, item: int, dots: int
) -> tuple[int, int]:
    """Returns the mask of positions where the item's rule can end, if its dot is at a position in `dots`.

    Also returns the number of symbols left unmatched, which is 0 unless that mask is empty. `span_ends` is
    shaped like `SpanEnds.possible`, and `unread` is `UNREAD`, or 0 if no word is to come.
    """
    current_item = np.int64(item)
    reached = dots
    while reached & ~UNREAD and tables.next_symbol[current_item] != NONE:
        symbol = tables.next_symbol[current_item]
        starts = reached & ~UNREAD
        reached &= UNREAD
        while starts:
            back = nearest_end(starts)
            starts &= starts - 1
            if symbol < span_ends.shape[1]:
                reached |= span_ends[back, symbol]
            elif back == 0:
                reached |= unread
            elif words[len(words) - back] == symbol:
                reached |= 1 << (back - 1)
        current_item += 1
    unmatched = 0 if reached else tables.symbols_left[current_item] + (current_item > item)
    return reached, unmatched


@jit_inline
def nearest_end(ends: int) -> int:
    """Returns how many words back the latest position in the mask lies. The mask must not be empty."""
    return trailing_zeros(ends)
