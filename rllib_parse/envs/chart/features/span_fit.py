"""A figure of merit for edges: how well the words after an edge fit what the edge leaves to be built.

A category's *fit* to a span is estimated from pairs of neighbouring words alone, so nothing is parsed off the
chart. With `n` words read, position `n + 1` stands for all the positions to come.
"""

from typing import NamedTuple

import numpy as np
from numba import types
from numba.experimental import structref

from rllib_parse.envs.chart.features.odds import ODDS
from rllib_parse.envs.chart.grammar.tables import TABLES, item_index
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START, SYMBOL
from rllib_parse.utils.compiled import (
    INT,
    MATRIX,
    NONE,
    Record,
    hash_combine,
    jit,
    jit_no_alloc,
    look_up,
    new_table,
    put,
    record,
    span_key,
)

FLOOR, CEILING = (
    1e-15,
    1e15,
)  # So that no product of two fits underflows, and a possible fit stays above zero.
UNSEEN_END = 1e-4  # The weight of the sentence ending at the last word read, if its end has not been seen.
WANTED_DIRECTLY = 2  # In `wanted`: an edge's next symbol. Its left corners are 1.
# The columns of the list of `_list_rules`. The last two are the places of the rule's first and last items.
RULE_NUMBER, LHS, CORNER, FIRST_PLACE, LAST_PLACE = range(5)
CUBE = types.float32[:, :, ::1]


class SpanFitType(types.StructRef):
    """The Numba type of `SPAN_FIT`."""


# The tables for one grammar and the words read. The fields from `signatures` on follow the latest chart that
# `candidate_merits` has seen.
SPAN_FIT = record(
    SpanFitType,
    tables=TABLES,
    odds=ODDS,
    word_count=INT,
    end_seen=types.boolean,
    row_of=types.int64[::1],  # By symbol: the categories, then the words read, then one row for all others.
    spans=CUBE,  # [start, end, rows]: how much likelier the symbol makes these words than usual.
    reach=types.int64[::1],  # By start: one past the furthest end that is possible.
    begins=types.boolean[:, ::1],  # [rows, start]: whether the symbol can begin with the word there.
    signatures=types.int64[::1],  # By position: a hash of the edges that its figures depend on.
    wanted=types.int8[:, ::1],  # [start, categories]
    after_category=CUBE,  # [start, categories, end]: how well the words after it fit the chart.
    after_item=CUBE,  # [start, end, place]: the same for an item, with the rest of its rule.
    places=MATRIX,  # [start, items]: each item's place in `after_item`.
)


class _WordCounts(NamedTuple):
    """Expected counts [rows, position] of the word at each position, under each symbol."""

    begins: np.ndarray  # As its first word.
    ends: np.ndarray  # As its last word.
    contains: np.ndarray  # Anywhere.
    pairs: np.ndarray  # Right after the word before.


class _WaitingEdges(NamedTuple):
    """Linked lists of the edges that need a category next, one list for each end."""

    latest: np.ndarray  # [positions]: the head of each list, or NONE.
    earlier: np.ndarray  # [edges]: the next edge in its list, or NONE.


@jit_no_alloc(forceinline=True)
def _clamped(fit: float) -> float:
    return min(max(fit, FLOOR), CEILING) if fit > 0 else 0.0


@jit(boundscheck=True)
def span_fit_tables(odds: Record, words: np.ndarray, end_seen: bool) -> Record:
    """Builds the `SPAN_FIT` record for the words read. `odds` is the result of `grammar_odds`."""
    tables = odds.tables
    category_count, word_count, item_count = tables.category_count, len(words), len(tables.lhs)
    words = np.minimum(words, tables.symbol_count - 1)
    row_of = np.minimum(np.arange(tables.symbol_count), category_count + word_count)
    for position in range(word_count):
        row_of[words[position]] = category_count + position
    # Words need rows in `spans` only if a branching rule has one as a child.
    row_count = category_count + word_count + 1 if odds.has_inner_words else category_count
    counts = _word_counts(odds, words, row_of)
    spans, reach = _fit_spans(counts, tables.start, word_count, end_seen, row_count)

    fit = structref.new(SPAN_FIT)
    fit.tables = tables
    fit.odds = odds
    fit.word_count = word_count
    fit.end_seen = end_seen
    fit.row_of = row_of
    fit.spans = spans
    fit.reach = reach
    fit.begins = counts.begins > 0
    fit.signatures = np.zeros(word_count + 1, np.int64)
    fit.wanted = np.zeros((word_count + 1, category_count), np.int8)
    fit.after_category = np.empty((word_count + 1, category_count, word_count + 2), np.float32)
    fit.after_item = np.empty((word_count + 1, word_count + 2, item_count), np.float32)
    fit.places = np.empty((word_count + 1, item_count), np.int32)
    return fit


@jit(boundscheck=True)
def _fit_spans(
    counts: _WordCounts, start_symbol: int, word_count: int, end_seen: bool, row_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the fields `spans` and `reach` of `SPAN_FIT`, by a bigram model of each symbol's words."""
    begins, ends, contains, pairs = counts
    # Each word's probability is divided by its probability in any sentence, which keeps long spans near 1.
    usual = np.ones(word_count + 1)
    for position in range(word_count):
        previous = contains[start_symbol, position - 1] if position else 0.0
        probability = pairs[start_symbol, position] / previous if previous else begins[start_symbol, position]
        usual[position] = probability if probability > 0 else 1.0

    spans = np.zeros((word_count + 2, word_count + 2, row_count), np.float32)
    reach = np.zeros(word_count + 2, np.int64)
    for row in range(row_count):
        for start in range(word_count):
            prefix_fit = begins[row, start] / usual[start]
            for end in range(start + 1, word_count + 1):
                if prefix_fit == 0:
                    break
                prefix_fit /= contains[row, end - 1]
                spans[start, end, row] = _clamped(prefix_fit * ends[row, end - 1])
                reach[start] = max(reach[start], end + 1)
                if end == word_count and not end_seen:
                    continues = contains[row, end - 1] - ends[row, end - 1]
                    if continues > 1e-9 * contains[row, end - 1]:
                        spans[start, end + 1, row] = _clamped(prefix_fit * continues)
                        reach[start] = end + 2
                prefix_fit *= pairs[row, end] / usual[end]
        if not end_seen:  # Any symbol fits the unread words.
            spans[word_count, word_count + 1, row] = 1
            reach[word_count] = word_count + 2
    return spans, reach


@jit
def _word_counts(odds: Record, words: np.ndarray, row_of: np.ndarray) -> _WordCounts:
    """Returns the expected counts of the words read, under each category and under each of those words."""
    tables = odds.tables
    category_count, first_item, symbols = tables.category_count, tables.first_item, tables.last_symbol
    word_count = len(words)
    stacked = np.zeros((4, category_count + word_count + 1, word_count + 1))
    begins, ends, contains, pairs = stacked[0], stacked[1], stacked[2], stacked[3]
    for item in range(len(symbols)):
        position = row_of[symbols[item]] - category_count
        if 0 <= position < word_count:
            rule, lhs = tables.rows[item, 0], tables.lhs[item]
            is_first, is_last = item == first_item[rule], item + 1 == first_item[rule + 1]
            for category in range(category_count):
                contains[category, position] += odds.within[category, lhs] * odds.weights[rule]
                begins[category, position] += odds.at_left[category, lhs] * odds.weights[rule] * is_first
                ends[category, position] += odds.at_right[category, lhs] * odds.weights[rule] * is_last
    # A repeated word has been counted only at its last position, so copy that column to the others.
    for position in range(word_count):
        row = row_of[words[position]]
        for table in range(3):
            for category in range(category_count):
                stacked[table, category, position] = stacked[table, category, row - category_count]
            stacked[table, row, position] = 1
    counts = _WordCounts(begins, ends, contains, pairs)
    _count_pairs(odds, row_of, word_count, counts)
    return counts


@jit
def _count_pairs(odds: Record, row_of: np.ndarray, word_count: int, counts: _WordCounts) -> None:
    """Fills `counts.pairs`. Two words are neighbours where one ends a child and the other begins the next."""
    begins, ends, _, pairs = counts
    tables = odds.tables
    category_count, first_item, symbols = tables.category_count, tables.first_item, tables.last_symbol
    between_children = np.zeros((category_count, word_count + 1))
    for rule in odds.branching:
        for item in range(first_item[rule], first_item[rule + 1] - 1):
            lhs, left, right = tables.lhs[item], row_of[symbols[item]], row_of[symbols[item + 1]]
            weight = odds.weights[rule]
            for position in range(1, word_count):
                between_children[lhs, position] += weight * ends[left, position - 1] * begins[right, position]
    for lhs in range(category_count):
        if not between_children[lhs].any():
            continue
        for category in range(category_count):
            occurrences = odds.within[category, lhs]
            if occurrences:
                for position in range(word_count):
                    pairs[category, position] += occurrences * between_children[lhs, position]


@jit_no_alloc(forceinline=True, boundscheck=True)
def edge_merit(fit: Record, item: int, start: int, end: int) -> float:
    """Returns the merit of an edge under the latest chart.

    It is zero if the edge is not anchored, or if no parse can have it beside the edges that anchor it.
    """
    lhs = fit.tables.lhs[item]
    if not fit.wanted[start, lhs]:
        return 0.0
    if fit.tables.next_symbol[item] == NONE:
        return fit.after_category[start, lhs, end]
    return fit.after_item[start, end, fit.places[start, item]]


@jit
def candidate_merits(fit: Record, chart: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Brings `fit` up to date with the chart, and returns the merit of the edge that each candidate adds.

    The merit is also zero for a scan, and for an edge that would build a category again on the same span.
    """
    tables = fit.tables
    positions = fit.word_count + 1
    waiting = _WaitingEdges(np.full(positions, NONE), np.empty(len(chart), np.int64))
    built = new_table(len(chart))
    _index_edges(tables, chart, waiting, built)
    _follow_chart(fit, chart, waiting, np.empty((positions + 1, tables.category_count)))
    merits = np.zeros(len(candidates))
    _look_up_merits(fit, candidates, built, merits)
    return merits


@jit_no_alloc(boundscheck=True)
def _index_edges(tables: Record, chart: np.ndarray, waiting: _WaitingEdges, built: np.ndarray) -> None:
    """Puts the complete edges in the hash table `built`, and those that need a category in `waiting`."""
    for edge in range(len(chart)):
        rule, end = chart[edge, RULE], chart[edge, END]
        if rule == NONE:
            continue
        needed = tables.next_symbol[item_index(tables.first_item, rule, chart[edge, DOT])]
        if needed == NONE:
            put(built, span_key(chart[edge, SYMBOL], chart[edge, START], end), edge)
        elif needed < tables.category_count:
            waiting.earlier[edge] = waiting.latest[end]
            waiting.latest[end] = edge


@jit_no_alloc(boundscheck=True)
def _follow_chart(fit: Record, chart: np.ndarray, waiting: _WaitingEdges, goals: np.ndarray) -> None:
    """Recomputes the figures of the positions whose waiting edges have changed, which is usually one.

    `goals` [end, categories] is scratch space for the merit that a category would have, if it spanned from
    the position to that end.
    """
    tables, word_count = fit.tables, fit.word_count
    for position in range(word_count):
        signature = _signature(fit, chart, waiting, position)
        if signature == fit.signatures[position]:
            continue
        fit.signatures[position] = signature
        goals[:] = 0
        if position == 0:
            goals[word_count, tables.start] = 1 if fit.end_seen else UNSEEN_END
            goals[word_count + 1, tables.start] = not fit.end_seen
        edge = waiting.latest[position]
        while edge != NONE:
            start = chart[edge, START]
            item = item_index(tables.first_item, chart[edge, RULE], chart[edge, DOT])
            if edge_merit(fit, item, start, position):
                for end in range(position + 1, word_count + 2):
                    goals[end, tables.next_symbol[item]] += edge_merit(fit, item + 1, start, end)
            edge = waiting.earlier[edge]
        _predict(fit, position, goals)


@jit_no_alloc(forceinline=True, boundscheck=True)
def _signature(fit: Record, chart: np.ndarray, waiting: _WaitingEdges, position: int) -> int:
    """Returns a hash of the edges with merit that wait at `position`, and of all that they depend on."""
    signature = 1 if position == 0 else 0
    edge = waiting.latest[position]
    while edge != NONE:
        start = chart[edge, START]
        item = item_index(fit.tables.first_item, chart[edge, RULE], chart[edge, DOT])
        if edge_merit(fit, item, start, position):
            signature = hash_combine(hash_combine(signature, fit.signatures[start]), span_key(item, start, 0))
        edge = waiting.earlier[edge]
    return signature


@jit_no_alloc(boundscheck=True)
def _look_up_merits(fit: Record, candidates: np.ndarray, built: np.ndarray, merits: np.ndarray) -> None:
    tables = fit.tables
    for row in range(len(candidates)):
        rule, start, end = candidates[row, RULE], candidates[row, START], candidates[row, END]
        if rule == NONE:
            continue
        item = item_index(tables.first_item, rule, candidates[row, DOT])
        merits[row] = edge_merit(fit, item, start, end)
        is_complete = tables.next_symbol[item] == NONE
        if merits[row] and is_complete and look_up(built, span_key(tables.lhs[item], start, end)) != NONE:
            merits[row] = 0


@jit
def _predict(fit: Record, start: int, goals: np.ndarray) -> None:
    """Fills the figures of the position `start`, by carrying `goals` down through the left corners."""
    _mark_wanted(fit, start, goals)
    rules = np.empty((len(fit.odds.branching), LAST_PLACE + 1), np.int32)
    needs = np.empty(fit.places.shape[1], np.uint32)
    rule_count, item_count = _list_rules(fit, start, rules, needs)
    _carry_down(fit, start, goals, rules[:rule_count], needs[:item_count], np.empty(goals.shape[1]))


@jit_no_alloc
def _mark_wanted(fit: Record, start: int, goals: np.ndarray) -> None:
    """Marks as wanted at `start` each category that is a goal for some end, and its left corners."""
    corners, wanted = fit.tables.corners, fit.wanted[start]
    wanted[:] = 0
    for goal in range(len(wanted)):
        for end in range(start + 1, len(goals)):
            if goals[end, goal]:
                for category in range(len(wanted)):
                    wanted[category] |= corners[goal, category] & (wanted[category] == 0)
                wanted[goal] = WANTED_DIRECTLY
                break


@jit_no_alloc
def _list_rules(fit: Record, start: int, rules: np.ndarray, needs: np.ndarray) -> tuple[int, int]:
    """Lists the wanted branching rules that can begin at `start`. Returns how many rules and items there are.

    Their items get consecutive places, and `needs` gets the row of the symbol that each needs next.
    """
    tables, row_of = fit.tables, fit.row_of
    rule_count = place = 0
    for rule in fit.odds.branching:
        first, last = tables.first_item[rule], tables.first_item[rule + 1] - 1
        lhs, corner = tables.lhs[first], tables.last_symbol[first]
        if fit.wanted[start, lhs] and fit.begins[row_of[corner], start]:
            rules[rule_count, RULE_NUMBER] = rule
            rules[rule_count, LHS] = lhs
            rules[rule_count, CORNER] = corner
            rules[rule_count, FIRST_PLACE] = place
            rules[rule_count, LAST_PLACE] = place + last - first
            rule_count += 1
            for item in range(first, last + 1):
                fit.places[start, item] = place
                needs[place] = row_of[tables.next_symbol[item]] if item < last else 0
                place += 1
    return rule_count, place


@jit_no_alloc
def _carry_down(
    fit: Record, start: int, goals: np.ndarray, rules: np.ndarray, needs: np.ndarray, sums: np.ndarray
) -> None:
    """Fills `after_item` and `after_category` at `start`, from the last end to the first."""
    odds, category_count = fit.odds, goals.shape[1]
    after_category, after_item = fit.after_category[start], fit.after_item[start]
    unread = len(goals) - 1
    for end in range(unread, start, -1):
        # An item's fit sums, over the ends of its next symbol, that symbol's fit times the next item's.
        item_fits = after_item[end, : len(needs)]
        item_fits[:] = 0
        for later in range(end + 1, fit.reach[end]):
            span_fits, next_item_fits = fit.spans[end, later], after_item[later, 1:]
            for place in range(len(needs) - 1):
                item_fits[place] += span_fits[needs[place]] * next_item_fits[place]

        # The fit of a rule's first item makes its left corner a goal.
        for listed in range(len(rules)):
            if rules[listed, CORNER] < category_count:
                weight = odds.weights[rules[listed, RULE_NUMBER]]
                goals[end, rules[listed, CORNER]] += weight * item_fits[rules[listed, FIRST_PLACE]]
        for place in range(len(needs)):
            item_fits[place] = _clamped(item_fits[place])

        _spread_goals(goals[end], odds.at_left if end == unread else odds.by_unary, sums)
        for category in range(category_count):
            after_category[category, end] = _clamped(sums[category])

        # A complete item has its category's fit. So has any item that ends among the unread words.
        for listed in range(len(rules)):
            first_place = rules[listed, FIRST_PLACE if end == unread else LAST_PLACE]
            for place in range(first_place, rules[listed, LAST_PLACE] + 1):
                item_fits[place] = after_category[rules[listed, LHS], end]


@jit_no_alloc(forceinline=True)
def _spread_goals(goals: np.ndarray, descendants: np.ndarray, sums: np.ndarray) -> None:
    """Writes `goals @ descendants` into `sums`. Most goals are zero, and are skipped."""
    sums[:] = 0
    for goal in range(len(goals)):
        weight, counts = goals[goal], descendants[goal]
        if weight:
            for category in range(len(goals)):
                sums[category] += weight * counts[category]
