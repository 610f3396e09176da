"""The textbook's chart parsers. They see only the words read, and pay a step for every edge."""

from typing import NamedTuple

import numba
import numpy as np

from rllib_parse.envs.chart.grammar.tables import item_of
from rllib_parse.envs.chart.kernels.chart import apply_choice, new_chart
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START, SYMBOL
from rllib_parse.envs.chart.kernels.lookahead import (
    BEGINS,
    ENDS,
    FOLLOWS,
    REACH,
    UNREAD,
    fill_stretches,
    rule_ends,
)
from rllib_parse.utils.compiled import (
    NONE,
    Record,
    copy_rows,
    grown,
    jit,
    jit_inline,
    span_key,
)

LEFT_CORNER, LOOK_AHEAD, FITTED = range(3)
FAR = 1 << 15  # The distance to a category that is no left corner, and the length of one that never ends.


class Summary(NamedTuple):
    """What the filters know of a grammar."""

    roles: np.ndarray  # See `word_roles`.
    distances: np.ndarray  # [categories, categories]: how many left corners down the second lies.
    least_words: np.ndarray  # By symbol.


@jit
def distances_and_lengths(tables: Record) -> tuple[np.ndarray, np.ndarray]:
    size, first_item = tables.category_count, tables.first_item
    distances, least = np.full((size, size), FAR, np.int32), np.ones(tables.symbol_count, np.int64)
    least[:size] = FAR
    for category in range(size):
        distances[category, category] = 0
    changed = True
    while changed:
        changed = False
        for rule in range(len(first_item) - 1):
            lhs, corner, total = tables.lhs[first_item[rule]], tables.last_symbol[first_item[rule]], 0
            for item in range(first_item[rule], first_item[rule + 1]):
                total += least[tables.last_symbol[item]]
            if total < least[lhs]:
                least[lhs], changed = total, True
            for under in range(size if corner < size else 0):
                if distances[corner, under] + 1 < distances[lhs, under]:
                    distances[lhs, under], changed = distances[corner, under] + 1, True
    return distances, least


@jit
def textbook_choices(
    pool: Record, tables: Record, sentence: np.ndarray, summary: Summary, kind: int
) -> np.ndarray:
    """All the choices of one episode."""
    chart = new_chart(tables, sentence, pool.end_is_marked, pool.word_budget)
    size, choices, steps = tables.category_count, np.empty(64, np.int32), 0
    to_goal = np.full((len(sentence) + 1, size), FAR, np.int32)
    to_goal[0] = summary.distances[tables.start]
    first_item, symbols_left = tables.first_item, tables.symbols_left
    built = {NONE}  # Categories on spans. Numba takes its type from a first member.
    # By candidate other than scan: whether a filter has refused it for good.
    refused, seen = np.zeros(64, np.bool_), (-1, False)
    stretches, followed = np.zeros((REACH + 1, size), np.int64), np.zeros(size, np.int64)
    while chart.candidate_count and not (chart.is_parsed or chart.is_abandoned):
        first, words = int(chart.can_scan), sentence[: chart.words_read]
        while len(refused) <= chart.candidate_count:
            refused = np.concatenate((refused, np.zeros_like(refused)))
        if chart.restart:
            to_goal[chart.restart] = np.minimum(to_goal[chart.restart], summary.distances[tables.start])
        must_choose = kind != FITTED or not chart.can_scan
        if kind == FITTED and must_choose and seen != (len(words), chart.end_seen):
            seen, followed = (len(words), chart.end_seen), _fit(summary, chart, words, stretches)

        choice, best, candidates = 0, -1, chart.candidates
        for candidate in range(first, chart.candidate_count if must_choose else 0):
            if refused[candidate - first]:
                continue
            start, end, symbol = (
                candidates[candidate, START],
                candidates[candidate, END],
                candidates[candidate, SYMBOL],
            )
            if to_goal[start, symbol] == FAR:
                continue
            if kind == LEFT_CORNER:
                choice = candidate
                break
            item = item_of(first_item, candidates[candidate, RULE], candidates[candidate, DOT])
            rank = (
                ((end + 1) * FAR - 1 - to_goal[start, symbol]) * FAR
                + FAR
                - 1
                - min(symbols_left[item], FAR - 1)
            )
            if rank <= best:
                continue
            refused[candidate - first] = (
                (symbols_left[item] == 0 and span_key(symbol, start, end) in built)
                or not _next_word_fits(summary.roles, chart, words, item, end)
                or (kind == FITTED and not _rest_fits(chart, words, stretches, followed, item, end))
            )
            if not refused[candidate - first]:
                choice, best = candidate, rank
        # An edge at the last word read cannot be judged until the next is.
        if kind == LOOK_AHEAD and chart.can_scan and chart.candidates[choice, END] == len(words):
            choice = 0

        if choice >= first:
            row = chart.candidates[choice]
            start, end, symbol = row[START], row[END], row[SYMBOL]
            following = tables.next_symbol[item_of(tables.first_item, row[RULE], row[DOT])]
            if following == NONE:
                built.add(span_key(symbol, start, end))
            elif following < size and to_goal[start, symbol] < FAR:
                to_goal[end] = np.minimum(to_goal[end], summary.distances[following])
            copy_rows(refused, choice - first + 1, chart.candidate_count - choice, refused, choice - first)
        choices = grown(choices, steps + 1) if steps == len(choices) else choices
        choices[steps], steps = choice, steps + 1
        apply_choice(chart, numba.int64(choice))
    return choices[:steps]


@jit
def _fit(summary: Summary, chart: Record, words: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    """`fill_stretches`, less the stretches that are too short for their category."""
    followed = fill_stretches(
        summary.roles, chart.tables.start, words, chart.end_seen, np.empty_like(stretches), stretches
    )
    for back in range(min(len(words), REACH) + 1):
        for category in range(stretches.shape[1]):
            stretches[back, category] &= UNREAD | (
                (1 << max(0, back - summary.least_words[category] + 1)) - 1
            )
    return followed


@jit_inline
def _next_word_fits(roles: np.ndarray, chart: Record, words: np.ndarray, item: int, end: int) -> bool:
    tables = chart.tables
    lhs, following = tables.lhs[item], tables.next_symbol[item]
    if end == len(words):
        return not chart.end_seen or (following == NONE and roles[lhs, tables.start] & ENDS > 0)
    if following == NONE:
        return roles[words[end], lhs] & FOLLOWS > 0
    return (
        roles[words[end], following] & BEGINS > 0 if following < roles.shape[1] else following == words[end]
    )


@jit_inline
def _rest_fits(
    chart: Record, words: np.ndarray, stretches: np.ndarray, followed: np.ndarray, item: int, end: int
) -> bool:
    if len(words) - end > REACH:
        return True
    unread = 0 if chart.end_seen else UNREAD
    ends, _ = rule_ends(chart.tables, stretches, words, unread, item, 1 << (len(words) - end))
    return ends & followed[chart.tables.lhs[item]] != 0
