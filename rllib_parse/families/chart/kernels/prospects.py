"""How well the words after an edge suit what that edge leaves to be built: a figure of merit, and no parse.

A category is judged on a span by pairs of neighbouring words alone, so nothing is built off the chart. With
`n` words read, position `n + 1` stands for all the positions to come.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from rllib_parse.families.chart.grammar.tables import item_of
from rllib_parse.families.chart.kernels.edges import DOT, END, RULE, START, SYMBOL
from rllib_parse.families.chart.kernels.odds import Odds
from rllib_parse.utils.compiled import (
    NONE,
    Record,
    checked,
    compiled,
    inlined,
    look_up,
    new_table,
    put,
    span_key,
)

FLOOR, CEILING = 1e-15, 1e15  # So that no product of two underflows, and what is possible stays above zero.
UNSEEN_END = 1e-4  # The weight of the sentence ending at the last word read, if its end has not been seen.
MIXER = 0x2545F4914F6CDD1D
# As `borrowing`, but what they index by comes from an observation, which a caller may have made.
hot = partial(compiled, _nrt=False, boundscheck=True)


class Prospects(NamedTuple):
    """For one grammar and the words read. The fields from `signatures` on follow the latest chart."""

    row_of: np.ndarray  # By symbol: its row of the next three.
    spans: np.ndarray  # [rows, start, end]: how much likelier the symbol makes these words than usual.
    reach: np.ndarray  # [rows, start]: one past the furthest end that is possible.
    begins: np.ndarray  # [rows, start]
    end_seen: bool
    signatures: np.ndarray  # By position: a hash of the edges that its figures rest on.
    wanted: np.ndarray  # [start, categories]: 1 as a left corner, and 2 as an edge's next symbol.
    after_category: np.ndarray  # [start, categories, end]: how well the words after it suit the chart.
    after_item: np.ndarray  # [start, items of branching rules, end]: the same, with the rule's rest.


@inlined
def _bounded(value: float) -> float:
    return min(max(value, FLOOR), CEILING) if value > 0 else 0.0


@checked
def new_prospects(tables: Record, odds: Odds, words: np.ndarray, end_seen: bool) -> Prospects:
    size, count, words = tables.category_count, len(words), np.minimum(words, tables.symbol_count - 1)
    row_of = np.minimum(np.arange(tables.symbol_count), size + count)
    for position in range(count):
        row_of[words[position]] = size + position
    rows = size + (count + 1) * odds.has_inner_words
    begins, ends, holds, pairs = _word_odds(tables, odds, words, row_of)

    # Each word's odds are divided by its odds anywhere in a sentence, which keeps long spans near 1.
    usual = np.ones(count + 1)
    for at in range(count):
        before = holds[tables.start, at - 1] if at else 0.0
        found = pairs[tables.start, at] / before if before else begins[tables.start, at]
        usual[at] = found if found > 0 else 1.0
    spans, reach = np.zeros((rows, count + 2, count + 2), np.float32), np.zeros((rows, count + 2), np.int64)
    for row in range(rows):
        for start in range(count):
            so_far = begins[row, start] / usual[start]
            for end in range(start + 1, count + 1):
                if so_far == 0:
                    break
                so_far /= holds[row, end - 1]
                spans[row, start, end], reach[row, start] = _bounded(so_far * ends[row, end - 1]), end + 1
                if end == count and not end_seen:
                    going_on = holds[row, end - 1] - ends[row, end - 1]
                    if going_on > 1e-9 * holds[row, end - 1]:
                        spans[row, start, end + 1], reach[row, start] = _bounded(so_far * going_on), end + 2
                so_far *= pairs[row, end] / usual[end]
        if not end_seen:
            spans[row, count, count + 1], reach[row, count] = 1, count + 2
    return Prospects(
        row_of,
        spans,
        reach,
        begins > 0,
        end_seen,
        np.zeros(count + 1, np.int64),
        np.zeros((count + 1, size), np.int8),
        np.empty((count + 1, size, count + 2), np.float32),
        np.empty((count + 1, odds.row_of.max() + 1, count + 2), np.float32),
    )


@compiled
def _word_odds(tables: Record, odds: Odds, words: np.ndarray, row_of: np.ndarray) -> np.ndarray:
    """[4, rows, position]: how often a symbol begins with that word, ends with it, has it, and has it after
    the word before."""
    size, count, first_item, symbols = (
        tables.category_count,
        len(words),
        tables.first_item,
        tables.last_symbol,
    )
    found = np.zeros((4, size + count + 1, count + 1))
    begins, ends, holds, pairs = found[0], found[1], found[2], found[3]
    for item in range(len(symbols)):
        if size <= row_of[symbols[item]] < size + count:
            rule, lhs, at = tables.rows[item, 0], tables.lhs[item], row_of[symbols[item]] - size
            is_first, is_last = item == first_item[rule], item + 1 == first_item[rule + 1]
            for category in range(size):
                holds[category, at] += odds.within[category, lhs] * odds.weights[rule]
                begins[category, at] += odds.at_left[category, lhs] * odds.weights[rule] * is_first
                ends[category, at] += odds.at_right[category, lhs] * odds.weights[rule] * is_last
    for at in range(count):  # A repeated word's row is that of its last place.
        row = row_of[words[at]]
        for table in range(3):
            for category in range(size):
                found[table, category, at] = found[table, category, row - size]
            found[table, row, at] = 1
    own = np.zeros((size, count + 1))
    for rule in odds.branching:
        for item in range(first_item[rule], first_item[rule + 1] - 1):
            lhs, left, right = tables.lhs[item], row_of[symbols[item]], row_of[symbols[item + 1]]
            for at in range(1, count):
                own[lhs, at] += odds.weights[rule] * ends[left, at - 1] * begins[right, at]
    for lhs in range(size):
        for category in range(size if own[lhs].any() else 0):
            for at in range(count if odds.within[category, lhs] else 0):
                pairs[category, at] += odds.within[category, lhs] * own[lhs, at]
    return found


@partial(hot, forceinline=True)
def merit(tables: Record, odds: Odds, prospects: Prospects, item: int, start: int, end: int) -> float:
    """Zero if the edge is not anchored, or if no parse can have it beside the edges that anchor it."""
    lhs = tables.lhs[item]
    if not prospects.wanted[start, lhs]:
        return 0.0
    if tables.next_symbol[item] == NONE:
        return prospects.after_category[start, lhs, end]
    return prospects.after_item[start, odds.row_of[item], end]


@compiled
def candidate_merits(
    tables: Record, odds: Odds, prospects: Prospects, chart: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """Zero also for a scan, and for an edge that would build a category again on the same span."""
    positions, merits = len(prospects.signatures), np.zeros(len(candidates))
    links, built = (np.full(positions, NONE), np.empty(len(chart), np.int64)), new_table(len(chart))
    _list_edges(tables, chart, links, built)
    _follow_chart(tables, odds, prospects, chart, links, np.empty((tables.category_count, positions + 1)))
    _look_up_merits(tables, odds, prospects, candidates, built, merits)
    return merits


@hot
def _list_edges(
    tables: Record, chart: np.ndarray, links: tuple[np.ndarray, np.ndarray], built: np.ndarray
) -> None:
    """The edges that need a category at a position form a chain, from `latest` through `earlier`."""
    latest, earlier = links
    for edge in range(len(chart)):
        rule, end = chart[edge, RULE], chart[edge, END]
        if rule == NONE:
            continue
        following = tables.next_symbol[item_of(tables.first_item, rule, chart[edge, DOT])]
        if following == NONE:
            put(built, span_key(chart[edge, SYMBOL], chart[edge, START], end), edge)
        elif following < tables.category_count:
            earlier[edge], latest[end] = latest[end], edge


@hot
def _follow_chart(
    tables: Record,
    odds: Odds,
    prospects: Prospects,
    chart: np.ndarray,
    links: tuple[np.ndarray, np.ndarray],
    goals: np.ndarray,
) -> None:
    """Works out again only the positions whose edges have changed, which is mostly one."""
    (latest, earlier), count, first_item = links, len(prospects.signatures) - 1, tables.first_item
    for position in range(count):
        signature, edge = np.int64(position == 0), latest[position]
        while edge != NONE:
            start, item = chart[edge, START], item_of(first_item, chart[edge, RULE], chart[edge, DOT])
            if merit(tables, odds, prospects, item, start, position):
                mixed = (signature ^ prospects.signatures[start]) * MIXER + span_key(item, start, 0)
                signature = (mixed ^ (mixed >> 29)) * MIXER | 1
            edge = earlier[edge]
        if signature == prospects.signatures[position]:
            continue
        prospects.signatures[position], edge = signature, latest[position]
        goals[:] = 0
        if position == 0:
            goals[tables.start, count] = 1 if prospects.end_seen else UNSEEN_END
            goals[tables.start, count + 1] = not prospects.end_seen
        while edge != NONE:
            start, item = chart[edge, START], item_of(first_item, chart[edge, RULE], chart[edge, DOT])
            if merit(tables, odds, prospects, item, start, position):
                for end in range(position + 1, count + 2):
                    goals[tables.next_symbol[item], end] += merit(
                        tables, odds, prospects, item + 1, start, end
                    )
            edge = earlier[edge]
        _predict(tables, odds, prospects, position, goals)


@hot
def _look_up_merits(
    tables: Record,
    odds: Odds,
    prospects: Prospects,
    candidates: np.ndarray,
    built: np.ndarray,
    merits: np.ndarray,
) -> None:
    for row in range(len(candidates)):
        rule, start, end = candidates[row, RULE], candidates[row, START], candidates[row, END]
        if rule == NONE:
            continue
        item = item_of(tables.first_item, rule, candidates[row, DOT])
        merits[row] = merit(tables, odds, prospects, item, start, end)
        if merits[row] and tables.next_symbol[item] == NONE:
            merits[row] *= look_up(built, span_key(tables.lhs[item], start, end)) == NONE


@compiled
def _predict(tables: Record, odds: Odds, prospects: Prospects, start: int, goals: np.ndarray) -> None:
    """Carries `goals` [categories, end] down through the left corners, from the last end to the first."""
    size, beyond, first_item, symbols = len(goals), goals.shape[1] - 1, tables.first_item, tables.last_symbol
    wanted, after, after_item = (
        prospects.wanted[start],
        prospects.after_category[start],
        prospects.after_item[start],
    )
    spans, reach, row_of, sums = prospects.spans, prospects.reach, prospects.row_of, np.empty(size)
    wanted[:] = 0
    for goal in range(size):
        if goals[goal].any():
            for category in range(size):
                wanted[category] |= tables.corners[goal, category] & (wanted[category] == 0)
            wanted[goal] = 2
    rules = [
        rule
        for rule in odds.branching
        if wanted[tables.lhs[first_item[rule]]] and prospects.begins[row_of[symbols[first_item[rule]]], start]
    ]
    for end in range(beyond, start, -1):
        for rule in rules if end < beyond else rules[:0]:
            first, fit = first_item[rule], np.float32(0)
            for item in range(first_item[rule + 1] - 2, first - 1, -1):
                row, own, fit = row_of[symbols[item + 1]], odds.row_of[item], np.float32(0)
                for later in range(end + 1, reach[row, end]):
                    fit += spans[row, end, later] * after_item[own + 1, later]
                after_item[own, end] = _bounded(float(fit))
            if symbols[first] < size:
                goals[symbols[first], end] += odds.weights[rule] * fit
        sums[:] = 0
        closure = odds.at_left if end == beyond else odds.by_unary
        for goal in range(size):
            for category in range(size if goals[goal, end] else 0):
                sums[category] += goals[goal, end] * closure[goal, category]
        for category in range(size):
            after[category, end] = _bounded(sums[category])
        for rule in rules:
            last = first_item[rule + 1] - 1
            for item in range(first_item[rule] if end == beyond else last, last + 1):
                after_item[odds.row_of[item], end] = after[tables.lhs[last], end]
