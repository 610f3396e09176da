"""Classical left-corner chart parsers, as baselines. Like agents, they see only the words read.

There are three kinds, each with the filters of the one before:

- `LEFT_CORNER` scans only when it has no edge to add. It takes the oldest candidate that passes the top-down
  filter: the category must be a left corner of one that is expected at that position.
- `LOOK_AHEAD` also requires that the next word can come next, and builds no constituent twice. It works depth
  first.
- `FITTED` reads as far as it may first. It also requires that the rest of the rule can fit the words read.
"""

from typing import NamedTuple

import numba
import numpy as np

from rllib_parse.envs.chart.grammar.tables import item_index
from rllib_parse.envs.chart.kernels.chart import apply_choice, new_chart
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START, SYMBOL
from rllib_parse.envs.chart.kernels.lookahead import (
    BEGINS,
    ENDS,
    FOLLOWS,
    REACH,
    UNREAD,
    fill_span_ends,
    rule_ends,
)
from rllib_parse.utils.compiled import NONE, Record, copy_rows, grown, jit, jit_inline, span_key

LEFT_CORNER, LOOK_AHEAD, FITTED = range(3)
# The distance to a category that is not a left corner, and the length of one that derives no sentence.
INFINITE = 1 << 15


class FilterTables(NamedTuple):
    """What the filters precompute from a grammar."""

    roles: np.ndarray  # See `word_roles`.
    corner_distances: np.ndarray  # [categories, categories]: the left-corner steps down to the second.
    min_lengths: np.ndarray  # By symbol: the fewest words that it derives.


class _ParserState(NamedTuple):
    """What a parser has worked out so far in an episode."""

    # [positions, categories]: the left-corner distance from the nearest category that is expected there.
    goal_distances: np.ndarray
    constituents: set[int]  # The `span_key`s of those built.
    span_ends: np.ndarray  # Only FITTED uses these two. See `_fill_span_ends`.
    followable_ends: np.ndarray


@jit
def distances_and_lengths(tables: Record) -> tuple[np.ndarray, np.ndarray]:
    """Returns the `corner_distances` and `min_lengths` of `FilterTables`, by iterating to a fixed point."""
    category_count, first_item = tables.category_count, tables.first_item
    distances = np.full((category_count, category_count), INFINITE, np.int32)
    for category in range(category_count):
        distances[category, category] = 0
    min_lengths = np.ones(tables.symbol_count, np.int64)
    min_lengths[:category_count] = INFINITE
    changed = True
    while changed:
        changed = False
        for rule in range(len(first_item) - 1):
            lhs = tables.lhs[first_item[rule]]
            length = 0
            for item in range(first_item[rule], first_item[rule + 1]):
                length += min_lengths[tables.last_symbol[item]]
            if length < min_lengths[lhs]:
                min_lengths[lhs] = length
                changed = True
            corner = tables.last_symbol[first_item[rule]]
            if corner < category_count:
                for descendant in range(category_count):
                    if distances[corner, descendant] + 1 < distances[lhs, descendant]:
                        distances[lhs, descendant] = distances[corner, descendant] + 1
                        changed = True
    return distances, min_lengths


@jit
def textbook_choices(
    pool: Record, tables: Record, sentence: np.ndarray, filters: FilterTables, kind: int
) -> np.ndarray:
    """Plays one episode on a chart of its own, with the parser `kind`, and returns all its choices."""
    chart = new_chart(tables, sentence, pool.end_is_marked, pool.word_budget)
    category_count = tables.category_count
    start_distances = filters.corner_distances[tables.start]
    goal_distances = np.full((len(sentence) + 1, category_count), INFINITE, np.int32)
    goal_distances[0] = start_distances
    state = _ParserState(
        goal_distances,
        {numba.int64(NONE)},  # Numba needs a first member to infer the type.
        np.zeros((REACH + 1, category_count), np.int64),
        np.zeros(category_count, np.int64),
    )
    span_ends_filled_at = (-1, False)  # The words read, and `end_seen`.
    rejected = np.zeros(64, np.bool_)  # By candidate other than scan: whether it is ruled out for good.
    choices = np.empty(64, np.int32)
    step_count = 0

    while chart.candidate_count and not (chart.is_parsed or chart.is_abandoned):
        while len(rejected) <= chart.candidate_count:
            rejected = np.concatenate((rejected, np.zeros_like(rejected)))
        if chart.restart:
            goal_distances[chart.restart] = np.minimum(goal_distances[chart.restart], start_distances)

        if kind == FITTED and chart.can_scan:
            choice = 0
        else:
            if kind == FITTED and span_ends_filled_at != (chart.words_read, chart.end_seen):
                span_ends_filled_at = (chart.words_read, chart.end_seen)
                state.followable_ends[:] = _fill_span_ends(filters, chart, state.span_ends)
            choice = _best_candidate(chart, filters, state, rejected, kind)
        # An edge that ends at the last word read cannot be judged until the next word is read.
        if kind == LOOK_AHEAD and chart.can_scan and chart.candidates[choice, END] == chart.words_read:
            choice = 0

        flag = choice - int(chart.can_scan)
        if flag >= 0:  # It is not a scan, so the chart is about to remove the candidate. Remove its flag too.
            copy_rows(rejected, flag + 1, chart.candidate_count - choice, rejected, flag)
            _record_edge(tables, filters, state, chart.candidates[choice])
        if step_count == len(choices):
            choices = grown(choices, step_count + 1)
        choices[step_count] = choice
        step_count += 1
        apply_choice(chart, numba.int64(choice))
    return choices[:step_count]


@jit_inline
def _best_candidate(
    chart: Record, filters: FilterTables, state: _ParserState, rejected: np.ndarray, kind: int
) -> int:
    """Returns the best choice that passes the filters, or else 0: scan, or the oldest. Updates `rejected`."""
    candidates, first_item, symbols_left = (
        chart.candidates,
        chart.tables.first_item,
        chart.tables.symbols_left,
    )
    goal_distances, constituents, span_ends, followable_ends = state
    words = chart.sentence[: chart.words_read]
    first = int(chart.can_scan)  # The first candidate that is not scan.
    best_choice = 0
    best_priority = -1
    for choice in range(first, chart.candidate_count):
        if rejected[choice - first]:
            continue
        start, end, symbol = candidates[choice, START], candidates[choice, END], candidates[choice, SYMBOL]
        if goal_distances[start, symbol] == INFINITE:
            continue
        if kind == LEFT_CORNER:
            best_choice = choice
            break
        item = item_index(first_item, candidates[choice, RULE], candidates[choice, DOT])
        priority = _priority(end, goal_distances[start, symbol], symbols_left[item])
        if priority <= best_priority:
            continue
        rejected[choice - first] = (
            (symbols_left[item] == 0 and span_key(symbol, start, end) in constituents)
            or not _next_word_fits(filters.roles, chart, words, item, end)
            or (kind == FITTED and not _rest_fits(chart, words, span_ends, followable_ends, item, end))
        )
        if not rejected[choice - first]:
            best_choice = choice
            best_priority = priority
    return best_choice


@jit_inline
def _record_edge(tables: Record, filters: FilterTables, state: _ParserState, edge: np.ndarray) -> None:
    """Records the constituent that a new edge completes, or the category that it expects next."""
    goal_distances = state.goal_distances
    start, end, symbol = edge[START], edge[END], edge[SYMBOL]
    next_symbol = tables.next_symbol[item_index(tables.first_item, edge[RULE], edge[DOT])]
    if next_symbol == NONE:
        state.constituents.add(span_key(symbol, start, end))
    elif next_symbol < tables.category_count and goal_distances[start, symbol] < INFINITE:
        goal_distances[end] = np.minimum(goal_distances[end], filters.corner_distances[next_symbol])


@jit_inline
def _priority(end: int, goal_distance: int, symbols_left: int) -> int:
    """Returns a number that ranks edges by latest end, then by nearest goal, then by fewest symbols left."""
    goal_rank = INFINITE - 1 - goal_distance
    completeness_rank = INFINITE - 1 - min(symbols_left, INFINITE - 1)
    return (end * INFINITE + goal_rank) * INFINITE + completeness_rank


@jit
def _fill_span_ends(filters: FilterTables, chart: Record, span_ends: np.ndarray) -> np.ndarray:
    """Fills `span_ends` [words back, categories] with masks of where a category that starts there may end.

    Spans that are shorter than the category's minimum length are left out. Returns, by category, the ends
    that the next word or the end of the sentence can follow. See `lookahead.py` for the bit masks.
    """
    words = chart.sentence[: chart.words_read]
    followable_ends = fill_span_ends(
        filters.roles, chart.tables.start, words, chart.end_seen, np.empty_like(span_ends), span_ends
    )
    for words_back in range(min(len(words), REACH) + 1):
        for category in range(span_ends.shape[1]):
            long_enough = (1 << max(0, words_back - filters.min_lengths[category] + 1)) - 1
            span_ends[words_back, category] &= UNREAD | long_enough
    return followable_ends


@jit_inline
def _next_word_fits(roles: np.ndarray, chart: Record, words: np.ndarray, item: int, end: int) -> bool:
    """Returns whether the word at `end`, or the end of the sentence, can come after the item's dot."""
    tables = chart.tables
    lhs, next_symbol = tables.lhs[item], tables.next_symbol[item]
    if end == len(words):
        return not chart.end_seen or (next_symbol == NONE and roles[lhs, tables.start] & ENDS > 0)
    if next_symbol == NONE:
        return roles[words[end], lhs] & FOLLOWS > 0
    if next_symbol < roles.shape[1]:  # It is a category.
        return roles[words[end], next_symbol] & BEGINS > 0
    return next_symbol == words[end]


@jit_inline
def _rest_fits(
    chart: Record, words: np.ndarray, span_ends: np.ndarray, followable_ends: np.ndarray, item: int, end: int
) -> bool:
    """Returns whether the symbols after the item's dot can match the words from `end` on."""
    words_back = len(words) - end
    if words_back > REACH:
        return True
    unread = 0 if chart.end_seen else UNREAD
    ends, _ = rule_ends(chart.tables, span_ends, words, unread, item, 1 << words_back)
    return ends & followable_ends[chart.tables.lhs[item]] != 0
