"""The inputs of the `merit` encoder. None names a symbol, so they mean the same under every grammar."""

import numpy as np

from rllib_parse.families.chart.grammar.tables import item_of
from rllib_parse.families.chart.kernels.edges import (
    CHILD,
    DOT,
    END,
    EXTENDS,
    KIND,
    PREDICT,
    RULE,
    SCAN,
    START,
    SYMBOL,
)
from rllib_parse.families.chart.kernels.odds import Odds
from rllib_parse.families.chart.kernels.prospects import Prospects, candidate_merits, hot, merit
from rllib_parse.utils.compiled import (
    NONE,
    Record,
    checked,
    inlined,
    look_up,
    new_table,
    put,
    span_key,
)

FEATURES, STATE_FEATURES = 30, 8
RULED_OUT, SCANNING = range(2)  # The first two rows of the features, which all states share.
BUILT, NEEDED = range(2)  # A category has been built from a position, or an anchored edge needs it there.


@inlined
def chance(odds: Odds, candidate: np.ndarray, merit: float) -> float:
    """A predict also stakes its rule's share of the category."""
    return merit * odds.weights[candidate[RULE]] if candidate[KIND] == PREDICT else merit


@inlined
def _odds(value: float) -> float:
    """A logarithm that stays small."""
    return np.arcsinh(np.log(max(value, 1e-30)) / 2)


@checked
def write_features(
    tables: Record,
    odds: Odds,
    prospects: Prospects,
    chart: np.ndarray,
    candidates: np.ndarray,
    state: np.ndarray,
    features: np.ndarray,
    row: int,
    index: np.ndarray,
) -> int:
    """Fills `state`, a row of `features` for each candidate that a parse may need, from `row` on, and every
    candidate's `index` into them. Returns the next free row."""
    merits = candidate_merits(tables, odds, prospects, chart, candidates)
    index[:] = RULED_OUT
    index[0] = SCANNING if candidates[0, KIND] == SCAN else RULED_OUT
    sums = np.zeros((3, len(prospects.signatures))), np.zeros(len(chart)), new_table(2 * len(chart))
    return _write(tables, odds, prospects, chart, candidates, merits, sums, state, features, row, index)


@hot
def _write(
    tables: Record,
    odds: Odds,
    prospects: Prospects,
    chart: np.ndarray,
    candidates: np.ndarray,
    merits: np.ndarray,
    sums: tuple[np.ndarray, np.ndarray, np.ndarray],
    state: np.ndarray,
    features: np.ndarray,
    row: int,
    index: np.ndarray,
) -> int:
    count, size, first_item = len(prospects.signatures) - 1, tables.category_count, tables.first_item
    by_end, by_child, marks = sums
    promise, anchored, best_at = by_end[0], by_end[1], by_end[2]
    frontier = 0
    for edge in range(len(chart)):
        start, end = chart[edge, START], chart[edge, END]
        if chart[edge, RULE] == NONE:
            continue
        item = item_of(first_item, chart[edge, RULE], chart[edge, DOT])
        if tables.next_symbol[item] == NONE:
            put(marks, span_key(chart[edge, SYMBOL], start, BUILT), edge)
            continue
        value = merit(tables, odds, prospects, item, start, end)
        if value:
            put(marks, span_key(tables.next_symbol[item], end, NEEDED), edge)
            frontier, promise[end] = max(frontier, end), max(promise[end], value)
            anchored[end] += 1

    live, best, furthest, can_scan = 0, 0.0, 0, candidates[0, KIND] == SCAN
    for choice in range(len(candidates)):
        if merits[choice]:
            one = candidates[choice]
            best_at[one[END]] = max(best_at[one[END]], merits[choice])
            by_child[one[CHILD]] += chance(odds, one, merits[choice])
            live, best, furthest = live + 1, max(best, merits[choice]), max(furthest, one[END])

    for choice in range(len(candidates)):
        if not merits[choice]:
            continue
        one, value = candidates[choice], merits[choice]
        start, end, child, own = one[START], one[END], chart[one[CHILD]], chance(odds, one, value)
        item, age = item_of(first_item, one[RULE], one[DOT]), len(chart) - 1 - max(one[CHILD], one[EXTENDS])
        following, share = tables.next_symbol[item], own / max(by_child[one[CHILD]], 1e-300)
        is_wanted = child[RULE] != NONE and prospects.wanted[child[START], child[SYMBOL]] > 0
        whole = prospects.after_category[child[START], child[SYMBOL], end] if is_wanted else 0.0
        values = (
            _odds(value),
            _odds(value / best),
            _odds(value / best_at[end]),
            _odds(value / promise[end]) if promise[end] else 0.0,
            _odds(value / best_at[furthest]),
            _odds(share),
            share,
            _odds(own / whole) if whole else 0.0,
            _odds(odds.weights[one[RULE]]),
            1.0 * (one[KIND] == PREDICT),
            1.0 * (following == NONE),
            1.0 * (child[RULE] == NONE),
            min(tables.symbols_left[item], 4) / 2,
            min(one[DOT], 4) / 2,
            np.arcsinh(frontier - end),
            1.0 * (end > frontier),
            np.log1p(furthest - end),
            np.log1p(anchored[end]),
            np.log(end - start) / 2,
            np.log1p(count - end) / 2,
            1.0 * (end == count),
            np.log1p(age) / 2,
            1.0 * (age == 0),
            1.0 * (0 <= following < size and look_up(marks, span_key(following, end, BUILT)) != NONE),
            1.0 * (following != NONE and look_up(marks, span_key(following, end, NEEDED)) != NONE),
            1.0
            * (
                following != NONE
                and following < size
                and end < count
                and prospects.wanted[end, following] > 0
            ),
            1.0 * (prospects.wanted[start, one[SYMBOL]] == 2),
            1.0 * (start == 0 and one[SYMBOL] == tables.start),
            1.0 * prospects.end_seen,
            1.0 * can_scan,
        )
        for column in range(FEATURES):
            features[row, column] = values[column]
        index[choice], row = row, row + 1

    state[0], state[1], state[2] = np.log1p(live) / 2, _odds(best) if best else 0.0, live == 0
    state[3], state[4], state[5] = np.log1p(count - frontier) / 2, frontier == count, can_scan
    state[6], state[7] = np.log1p(count - furthest) / 2, np.log1p(len(chart) / (3 * count + 1))
    return row
