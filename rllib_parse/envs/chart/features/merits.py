"""Ranks candidates by the figure of merit of `span_fit`, after Caraballo and Charniak (1998).

`shortlist` describes the best candidates for the `merit` encoder. None of its features names a symbol, so
they mean the same under every grammar. `best_first_choices` is the baseline that always takes the best
candidate, and learns nothing.
"""

from typing import NamedTuple

import numba
import numpy as np

from rllib_parse.envs.chart.features.span_fit import (
    WANTED_DIRECTLY,
    candidate_merits,
    edge_merit,
    span_fit_tables,
)
from rllib_parse.envs.chart.grammar.tables import item_index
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
from rllib_parse.utils.compiled import NONE, Record, grown, jit, jit_no_alloc

MOST_WORDS, MOST_CATEGORIES = 100, 1000  # The tables of merit grow with the square of each.
# A candidate's priority grows by this many nats for each word that its edge reaches further. The value was
# chosen on validation levels.
NATS_PER_WORD = 2.0
END_BONUS = np.exp(NATS_PER_WORD * np.arange(128))

# The columns of a candidate's row. Merits, ratios and counts are on a logarithmic scale. A candidate is
# *live* if it has merit, and the *frontier* is the furthest end of an incomplete edge with merit.
FEATURES = 30
(
    MERIT,
    MERIT_OVER_BEST,  # Over the best of all candidates.
    MERIT_OVER_BEST_AT_END,  # Over the best of those with the same end.
    MERIT_OVER_WAITING,  # Over the best of the incomplete edges with the same end.
    MERIT_OVER_FURTHEST,  # Over the best of the candidates that reach furthest.
    LOG_SHARE_OF_CHILD,
    SHARE_OF_CHILD,  # Its share of the weighted merit of all the candidates that use its child.
    MERIT_OVER_CHILD,  # Its weighted merit over the merit of its child.
    RULE_WEIGHT,
    PRIORITY_OVER_FIRST,  # Over the priority of the first on the shortlist.
    INVERSE_RANK,
    IS_PREDICT,
    IS_COMPLETE_EDGE,
    CHILD_IS_WORD,
    SYMBOLS_LEFT,
    SYMBOLS_DONE,
    BEHIND_FRONTIER,  # In words. It is negative beyond the frontier.
    PASSES_FRONTIER,
    BEHIND_FURTHEST,  # In words, behind the live candidate that reaches furthest.
    WAITING_AT_END,  # The number of incomplete edges with merit that have the same end.
    SPAN_LENGTH,
    LAG,  # The number of words read beyond its end.
    ENDS_AT_LAST_WORD,
    AGE,  # The number of edges added since its newer source.
    USES_NEWEST_EDGE,
    NEXT_IS_BUILT,  # Whether the category that it needs next has been built from its end.
    NEXT_IS_WANTED_DIRECTLY,  # Whether another edge waits there for that category.
    NEXT_IS_WANTED,  # The same, or for a category with it as a left corner.
    IS_WANTED_DIRECTLY,  # Whether an edge waits for its own category at its start.
    IS_ROOT,  # Whether it is the start symbol from position 0.
) = range(FEATURES)
CHOICE = FEATURES  # One more column: the candidate that the row describes, or NONE.

# The columns of the state's row. The rest of its features are zero.
(
    LIVE_COUNT,
    BEST_MERIT,
    HAS_NO_LIVE,
    FRONTIER_LAG,  # The number of words read beyond the frontier.
    FRONTIER_AT_LAST_WORD,
    CAN_SCAN,
    FURTHEST_LAG,  # The number of words read beyond the live candidate that reaches furthest.
    EDGES_PER_WORD,
    END_IS_SEEN,
    WAITING_AT_LAST_WORD,  # The best merit of an incomplete edge that ends after the last word read.
    BEST_OVER_WAITING_AT_LAST_WORD,  # The best merit of a candidate that ends there, over that.
) = range(11)


class _MeritState(NamedTuple):
    """The state that is being described."""

    chart: np.ndarray
    candidates: np.ndarray
    merits: np.ndarray  # [candidates]


class _MeritTotals(NamedTuple):
    """Totals over a state's edges and candidates. They start at zero."""

    waiting_merit: np.ndarray  # [end]: the best merit of an incomplete edge.
    waiting_count: np.ndarray  # [end]: the number of incomplete edges with merit.
    best_merit: np.ndarray  # [end]: the best merit of a candidate.
    by_child: np.ndarray  # [edges]: the weighted merit of all the candidates that have it as their child.
    is_built: np.ndarray  # [start, categories]


class _MeritSummary(NamedTuple):
    """Figures of a whole state."""

    frontier: int
    live_count: int
    best_merit: float
    furthest_end: int  # Of a live candidate.


@jit_no_alloc(forceinline=True)
def _weighted_merit(odds: Record, candidate: np.ndarray, merit: float) -> float:
    """Returns the merit, times the rule's probability for a predict, which also picks that rule."""
    return merit * odds.weights[candidate[RULE]] if candidate[KIND] == PREDICT else merit


@jit_no_alloc(forceinline=True)
def _priority(odds: Record, candidate: np.ndarray, merit: float) -> float:
    return _weighted_merit(odds, candidate, merit) * END_BONUS[candidate[END]]


@jit_no_alloc(forceinline=True)
def _squashed_log(value: float) -> float:
    """Returns `asinh(log(value) / 2)`, which stays small over the whole range of merits."""
    half = np.log(max(value, 1e-30)) / 2
    return np.copysign(np.log(abs(half) + np.sqrt(1 + half * half)), half)


@jit(boundscheck=True)
def shortlist(fit: Record, chart: np.ndarray, candidates: np.ndarray, length: int) -> np.ndarray:
    """Returns features [1 + length, FEATURES + 1]: a row for the state and scan, then the best candidates.

    Half of the candidates are the best by priority. After a mistake those all build on it, so the rest are
    the best by merit. `fit` is the result of `span_fit_tables` for the state's words.
    """
    merits = candidate_merits(fit, chart, candidates)
    priorities = np.zeros(len(merits))
    _fill_priorities(fit.odds, candidates, merits, priorities)
    listed = np.empty(length + 1, np.int64)
    count = _rank_into(priorities, listed[: length // 2 + 1])
    unlisted_merits = merits.copy()
    unlisted_merits[listed[:count]] = 0
    count += _rank_into(unlisted_merits, listed[count:])

    positions = fit.word_count + 1
    by_end = np.zeros((3, positions))
    is_built = np.zeros((positions, fit.tables.category_count), np.bool_)
    totals = _MeritTotals(by_end[0], by_end[1], by_end[2], np.zeros(len(chart)), is_built)
    table = np.zeros((1 + length, FEATURES + 1), np.float32)
    table[:, CHOICE] = NONE
    _fill_table(fit, _MeritState(chart, candidates, merits), totals, listed[:count], table)
    return table


@jit_no_alloc(boundscheck=True)
def _fill_priorities(
    odds: Record, candidates: np.ndarray, merits: np.ndarray, priorities: np.ndarray
) -> None:
    for choice in range(len(candidates)):
        if merits[choice]:
            priorities[choice] = _priority(odds, candidates[choice], merits[choice])


@jit_no_alloc(boundscheck=True)
def _rank_into(scores: np.ndarray, best: np.ndarray) -> int:
    """Sorts the choices with the highest nonzero scores into `best`, and returns how many there are.

    The last place of `best` is scratch space. The newest choices usually win, so they are inserted first.
    """
    count = 0
    for choice in range(len(scores) - 1, -1, -1):
        if scores[choice]:
            place = count
            while place and scores[best[place - 1]] <= scores[choice]:
                best[place] = best[place - 1]
                place -= 1
            best[place] = choice
            count = min(count + 1, len(best) - 1)
    return count


@jit_no_alloc(boundscheck=True)
def _fill_table(
    fit: Record, state: _MeritState, totals: _MeritTotals, listed: np.ndarray, table: np.ndarray
) -> None:
    """Writes the state's row, and a row for each of the `listed` candidates."""
    summary = _summarise(fit, state, totals)
    _describe_state(fit, state, totals, summary, table[0])
    for rank in range(len(listed)):
        choice, first, row = listed[rank], listed[0], table[1 + rank]
        _describe_merit(fit, state, totals, summary, choice, row)
        _describe_edge(fit, state, totals, summary, choice, row)
        priority = _priority(fit.odds, state.candidates[choice], state.merits[choice])
        first_priority = _priority(fit.odds, state.candidates[first], state.merits[first])
        row[PRIORITY_OVER_FIRST] = _squashed_log(priority / first_priority)
        row[INVERSE_RANK] = 1 / (1 + rank)
        row[CHOICE] = choice


@jit_no_alloc(forceinline=True, boundscheck=True)
def _summarise(fit: Record, state: _MeritState, totals: _MeritTotals) -> _MeritSummary:
    """Fills `totals`, and returns the figures of the whole state."""
    chart, candidates, merits = state
    tables = fit.tables
    frontier = 0
    for edge in range(len(chart)):
        start, end = chart[edge, START], chart[edge, END]
        if chart[edge, RULE] == NONE:
            continue
        item = item_index(tables.first_item, chart[edge, RULE], chart[edge, DOT])
        if tables.next_symbol[item] == NONE:
            totals.is_built[start, chart[edge, SYMBOL]] = True
            continue
        merit = edge_merit(fit, item, start, end)
        if merit:
            frontier = max(frontier, end)
            totals.waiting_merit[end] = max(totals.waiting_merit[end], merit)
            totals.waiting_count[end] += 1

    live_count = furthest_end = 0
    best_merit = 0.0
    for choice in range(len(candidates)):
        merit = merits[choice]
        if merit:
            candidate = candidates[choice]
            totals.best_merit[candidate[END]] = max(totals.best_merit[candidate[END]], merit)
            totals.by_child[candidate[CHILD]] += _weighted_merit(fit.odds, candidate, merit)
            live_count += 1
            best_merit = max(best_merit, merit)
            furthest_end = max(furthest_end, candidate[END])
    return _MeritSummary(frontier, live_count, best_merit, furthest_end)


@jit_no_alloc(forceinline=True, boundscheck=True)
def _describe_state(
    fit: Record, state: _MeritState, totals: _MeritTotals, summary: _MeritSummary, row: np.ndarray
) -> None:
    """Writes the state's row, whose choice is the scan, if that is licensed."""
    word_count = fit.word_count
    can_scan = state.candidates[0, KIND] == SCAN
    waiting, best_at_last_word = totals.waiting_merit[word_count], totals.best_merit[word_count]
    row[LIVE_COUNT] = np.log(1 + summary.live_count) / 2
    row[BEST_MERIT] = _squashed_log(summary.best_merit) if summary.best_merit else 0.0
    row[HAS_NO_LIVE] = summary.live_count == 0
    row[FRONTIER_LAG] = np.log(1 + word_count - summary.frontier) / 2
    row[FRONTIER_AT_LAST_WORD] = summary.frontier == word_count
    row[CAN_SCAN] = can_scan
    row[FURTHEST_LAG] = np.log(1 + word_count - summary.furthest_end) / 2
    row[EDGES_PER_WORD] = np.log(1 + len(state.chart) / (3 * word_count + 1))
    row[END_IS_SEEN] = fit.end_seen
    row[WAITING_AT_LAST_WORD] = _squashed_log(waiting) if waiting else 0.0
    if best_at_last_word and waiting:
        row[BEST_OVER_WAITING_AT_LAST_WORD] = _squashed_log(best_at_last_word / waiting)
    row[CHOICE] = 0 if can_scan else NONE


@jit_no_alloc(forceinline=True, boundscheck=True)
def _describe_merit(
    fit: Record,
    state: _MeritState,
    totals: _MeritTotals,
    summary: _MeritSummary,
    choice: int,
    row: np.ndarray,
) -> None:
    """Writes the features that compare a candidate's merit with that of its rivals and sources."""
    candidate, merit = state.candidates[choice], state.merits[choice]
    end, child = candidate[END], state.chart[candidate[CHILD]]
    waiting = totals.waiting_merit[end]
    weighted = _weighted_merit(fit.odds, candidate, merit)
    share = weighted / max(totals.by_child[candidate[CHILD]], 1e-300)
    child_is_wanted = child[RULE] != NONE and fit.wanted[child[START], child[SYMBOL]] > 0
    child_merit = fit.after_category[child[START], child[SYMBOL], end] if child_is_wanted else 0.0
    row[MERIT] = _squashed_log(merit)
    row[MERIT_OVER_BEST] = _squashed_log(merit / summary.best_merit)
    row[MERIT_OVER_BEST_AT_END] = _squashed_log(merit / totals.best_merit[end])
    row[MERIT_OVER_WAITING] = _squashed_log(merit / waiting) if waiting else 0.0
    row[MERIT_OVER_FURTHEST] = _squashed_log(merit / totals.best_merit[summary.furthest_end])
    row[LOG_SHARE_OF_CHILD] = _squashed_log(share)
    row[SHARE_OF_CHILD] = share
    row[MERIT_OVER_CHILD] = _squashed_log(weighted / child_merit) if child_merit else 0.0
    row[RULE_WEIGHT] = _squashed_log(fit.odds.weights[candidate[RULE]])


@jit_no_alloc(forceinline=True, boundscheck=True)
def _describe_edge(
    fit: Record,
    state: _MeritState,
    totals: _MeritTotals,
    summary: _MeritSummary,
    choice: int,
    row: np.ndarray,
) -> None:
    """Writes the features of a candidate's edge, and of its place in the chart."""
    tables, candidate = fit.tables, state.candidates[choice]
    start, end, symbol = candidate[START], candidate[END], candidate[SYMBOL]
    item = item_index(tables.first_item, candidate[RULE], candidate[DOT])
    needed = tables.next_symbol[item]
    behind_frontier = summary.frontier - end
    age = len(state.chart) - 1 - max(candidate[CHILD], candidate[EXTENDS])
    row[IS_PREDICT] = candidate[KIND] == PREDICT
    row[IS_COMPLETE_EDGE] = needed == NONE
    row[CHILD_IS_WORD] = state.chart[candidate[CHILD], RULE] == NONE
    row[SYMBOLS_LEFT] = min(tables.symbols_left[item], 4) / 2
    row[SYMBOLS_DONE] = min(candidate[DOT], 4) / 2
    row[BEHIND_FRONTIER] = np.copysign(np.log(1 + abs(behind_frontier)), behind_frontier)
    row[PASSES_FRONTIER] = behind_frontier < 0
    row[BEHIND_FURTHEST] = np.log(1 + summary.furthest_end - end)
    row[WAITING_AT_END] = np.log(1 + totals.waiting_count[end])
    row[SPAN_LENGTH] = np.log(end - start) / 2
    row[LAG] = np.log(1 + fit.word_count - end) / 2
    row[ENDS_AT_LAST_WORD] = end == fit.word_count
    row[AGE] = np.log(1 + age) / 2
    row[USES_NEWEST_EDGE] = age == 0
    if 0 <= needed < tables.category_count:
        row[NEXT_IS_BUILT] = totals.is_built[end, needed]
        row[NEXT_IS_WANTED_DIRECTLY] = fit.wanted[end, needed] == WANTED_DIRECTLY
        row[NEXT_IS_WANTED] = fit.wanted[end, needed] > 0
    row[IS_WANTED_DIRECTLY] = fit.wanted[start, symbol] == WANTED_DIRECTLY
    row[IS_ROOT] = start == 0 and symbol == tables.start


@jit
def best_first_choices(pool: Record, tables: Record, sentence: np.ndarray, odds: Record) -> np.ndarray:
    """Plays one episode and returns its choices: a scan whenever it may, or else the highest priority."""
    chart = new_chart(tables, sentence, pool.end_is_marked, pool.word_budget)
    fit = span_fit_tables(odds, sentence[:0], chart.end_seen)
    choices = np.empty(64, np.int32)
    steps = 0
    while chart.candidate_count and not (chart.is_parsed or chart.is_abandoned):
        choice = 0
        if not chart.can_scan:
            if (fit.word_count, fit.end_seen) != (chart.words_read, chart.end_seen):
                fit = span_fit_tables(odds, sentence[: chart.words_read], chart.end_seen)
            candidates = chart.candidates[: chart.candidate_count]
            merits = candidate_merits(fit, chart.edges[: chart.edge_count], candidates)
            best_priority = 0.0
            for live in np.flatnonzero(merits):
                priority = _priority(odds, candidates[live], merits[live])
                if priority > best_priority:
                    choice, best_priority = int(live), priority
        if steps == len(choices):
            choices = grown(choices, steps + 1)
        choices[steps] = choice
        steps += 1
        apply_choice(chart, numba.int64(choice))
    return choices[:steps]
