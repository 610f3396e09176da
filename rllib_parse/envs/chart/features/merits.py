"""Best-first chart parsing by a figure of merit, after Caraballo and Charniak (1998). Nothing is learned.

The inputs of the `merit` encoder. None names a symbol, so they mean the same under every grammar.
"""

import numba
import numpy as np

from rllib_parse.envs.chart.features.span_fit import candidate_merits, merit, new_prospects
from rllib_parse.envs.chart.grammar.tables import item_of
from rllib_parse.envs.chart.kernels.chart import apply_choice, new_chart
from rllib_parse.envs.chart.kernels.edges import (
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
from rllib_parse.utils.compiled import (
    NONE,
    Record,
    grown,
    jit,
    jit_no_alloc,
)

FEATURES = 30
CHOICE = FEATURES  # One more column: the candidate that the row describes, or NONE.
DEPTH = 2.0  # In nats, for each word that an edge reaches further. It was chosen on validation levels.
REACH = np.exp(DEPTH * np.arange(128))


@jit_no_alloc(forceinline=True)
def _chance(odds: Record, candidate: np.ndarray, merit: float) -> float:
    """A predict also stakes its rule's share of the category."""
    return merit * odds.weights[candidate[RULE]] if candidate[KIND] == PREDICT else merit


@jit_no_alloc(forceinline=True)
def priority(odds: Record, candidate: np.ndarray, merit: float) -> float:
    return _chance(odds, candidate, merit) * REACH[candidate[END]]


@jit_no_alloc(forceinline=True)
def _odds(value: float) -> float:
    """A logarithm that stays small."""
    half = np.log(max(value, 1e-30)) / 2
    return np.copysign(np.log(abs(half) + np.sqrt(1 + half * half)), half)


@jit(boundscheck=True)
def shortlist(prospects: Record, chart: np.ndarray, candidates: np.ndarray, length: int) -> np.ndarray:
    """[1 + length, FEATURES + 1]: a row for the state and its scan, and then the best candidates'.

    Half are the best by priority. After a mistake those all build on it, so the rest are the best by merit.
    """
    merits, table = (
        candidate_merits(prospects, chart, candidates),
        np.zeros((1 + length, FEATURES + 1), np.float32),
    )
    best = np.empty(length + 1, np.int64)
    priorities, others = np.zeros(len(merits)), merits.copy()
    _fill_priorities(prospects.odds, candidates, merits, priorities)
    count = _rank(priorities, best[: length // 2 + 1])
    others[best[:count]] = 0
    best = best[: count + _rank(others, best[count:])]
    table[:, CHOICE] = NONE
    sums = np.zeros((3, prospects.word_count + 1)), np.zeros(len(chart))
    is_built = np.zeros((prospects.word_count + 1, prospects.tables.category_count), np.bool_)
    _describe(prospects, chart, candidates, merits, best, sums, is_built, table)
    return table


@jit_no_alloc(boundscheck=True)
def _fill_priorities(odds: Record, candidates: np.ndarray, merits: np.ndarray, found: np.ndarray) -> None:
    for choice in range(len(candidates)):
        if merits[choice]:
            found[choice] = priority(odds, candidates[choice], merits[choice])


@jit_no_alloc(boundscheck=True)
def _rank(values: np.ndarray, best: np.ndarray) -> int:
    """Sorts choices into `best`, whose last place is spare, and returns how many. The newest mostly win."""
    count = 0
    for choice in range(len(values) - 1, -1, -1):
        if values[choice]:
            place = count
            while place and values[best[place - 1]] <= values[choice]:
                best[place], place = best[place - 1], place - 1
            best[place], count = choice, min(count + 1, len(best) - 1)
    return count


@jit_no_alloc(boundscheck=True)
def _describe(
    prospects: Record,
    chart: np.ndarray,
    candidates: np.ndarray,
    merits: np.ndarray,
    listed: np.ndarray,
    sums: tuple[np.ndarray, np.ndarray],
    is_built: np.ndarray,
    table: np.ndarray,
) -> None:
    tables, odds, count, wanted = prospects.tables, prospects.odds, prospects.word_count, prospects.wanted
    size, first_item, (by_end, by_child) = tables.category_count, tables.first_item, sums
    promise, anchored, best_at = by_end[0], by_end[1], by_end[2]
    frontier = 0
    for edge in range(len(chart)):
        start, end = chart[edge, START], chart[edge, END]
        if chart[edge, RULE] == NONE:
            continue
        item = item_of(first_item, chart[edge, RULE], chart[edge, DOT])
        if tables.next_symbol[item] == NONE:
            is_built[start, chart[edge, SYMBOL]] = True
            continue
        value = merit(prospects, item, start, end)
        if value:
            frontier, promise[end] = max(frontier, end), max(promise[end], value)
            anchored[end] += 1

    live, best, furthest, can_scan = 0, 0.0, 0, candidates[0, KIND] == SCAN
    for choice in range(len(candidates)):
        if merits[choice]:
            one = candidates[choice]
            best_at[one[END]] = max(best_at[one[END]], merits[choice])
            by_child[one[CHILD]] += _chance(odds, one, merits[choice])
            live, best, furthest = live + 1, max(best, merits[choice]), max(furthest, one[END])

    state = table[0]
    state[0], state[1], state[2] = np.log(1 + live) / 2, _odds(best) if best else 0.0, live == 0
    state[3], state[4], state[5] = np.log(1 + count - frontier) / 2, frontier == count, can_scan
    state[6], state[7] = np.log(1 + count - furthest) / 2, np.log(1 + len(chart) / (3 * count + 1))
    state[8], state[9] = prospects.end_seen, _odds(promise[count]) if promise[count] else 0.0
    state[10] = _odds(best_at[count] / promise[count]) if best_at[count] and promise[count] else 0.0
    state[CHOICE] = 0 if can_scan else NONE

    for rank in range(len(listed)):
        one, value, first = candidates[listed[rank]], merits[listed[rank]], listed[0]
        start, end, child, own = one[START], one[END], chart[one[CHILD]], _chance(odds, one, value)
        item, age = item_of(first_item, one[RULE], one[DOT]), len(chart) - 1 - max(one[CHILD], one[EXTENDS])
        following, share = tables.next_symbol[item], own / max(by_child[one[CHILD]], 1e-300)
        is_wanted = child[RULE] != NONE and wanted[child[START], child[SYMBOL]] > 0
        whole = prospects.after_category[child[START], child[SYMBOL], end] if is_wanted else 0.0
        needs_category = 0 <= following < size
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
            _odds(priority(odds, one, value) / priority(odds, candidates[first], merits[first])),
            1 / (1 + rank),
            1.0 * (one[KIND] == PREDICT),
            1.0 * (following == NONE),
            1.0 * (child[RULE] == NONE),
            min(tables.symbols_left[item], 4) / 2,
            min(one[DOT], 4) / 2,
            np.copysign(np.log(1 + abs(frontier - end)), frontier - end),
            1.0 * (end > frontier),
            np.log(1 + furthest - end),
            np.log(1 + anchored[end]),
            np.log(end - start) / 2,
            np.log(1 + count - end) / 2,
            1.0 * (end == count),
            np.log(1 + age) / 2,
            1.0 * (age == 0),
            1.0 * (needs_category and is_built[end, following]),
            1.0 * (needs_category and wanted[end, following] == 2),
            1.0 * (needs_category and wanted[end, following] > 0),
            1.0 * (wanted[start, one[SYMBOL]] == 2),
            1.0 * (start == 0 and one[SYMBOL] == tables.start),
        )
        for column in range(FEATURES):
            table[1 + rank, column] = values[column]
        table[1 + rank, CHOICE] = listed[rank]


MOST_WORDS, MOST_CATEGORIES = 100, 1000  # The tables of merit grow with the square of each.


@jit
def best_first_choices(pool: Record, tables: Record, sentence: np.ndarray, odds: Record) -> np.ndarray:
    """All the choices of one episode. It scans whenever it may."""
    chart = new_chart(tables, sentence, pool.end_is_marked, pool.word_budget)
    choices, steps = np.empty(64, np.int32), 0
    prospects = new_prospects(odds, sentence[:0], chart.end_seen)
    while chart.candidate_count and not (chart.is_parsed or chart.is_abandoned):
        choice, best, candidates = 0, 0.0, chart.candidates[: chart.candidate_count]
        if not chart.can_scan:
            if (prospects.word_count, prospects.end_seen) != (chart.words_read, chart.end_seen):
                prospects = new_prospects(odds, sentence[: chart.words_read], chart.end_seen)
            merits = candidate_merits(prospects, chart.edges[: chart.edge_count], candidates)
            for live in np.flatnonzero(merits):
                score = priority(odds, candidates[live], merits[live])
                if score > best:
                    choice, best = int(live), score
        choices = grown(choices, steps + 1) if steps == len(choices) else choices
        choices[steps], steps = choice, steps + 1
        apply_choice(chart, numba.int64(choice))
    return choices[:steps]
