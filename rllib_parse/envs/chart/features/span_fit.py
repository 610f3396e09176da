"""How well the words after an edge suit what that edge leaves to be built: a figure of merit, and no parse.

A category is judged on a span by pairs of neighbouring words alone, so nothing is built off the chart. With
`n` words read, position `n + 1` stands for all the positions to come.
"""

from functools import partial

import numpy as np
from numba import types
from numba.experimental import structref

from rllib_parse.envs.chart.features.odds import ODDS
from rllib_parse.envs.chart.grammar.tables import TABLES, item_of
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START, SYMBOL
from rllib_parse.utils.compiled import (
    INT,
    MATRIX,
    NONE,
    Record,
    jit,
    jit_no_alloc,
    look_up,
    mixed,
    new_table,
    put,
    record,
    span_key,
)

FLOOR, CEILING = 1e-15, 1e15  # So that no product of two underflows, and what is possible stays above zero.
UNSEEN_END = 1e-4  # The weight of the sentence ending at the last word read, if its end has not been seen.
NUMBER, LHS, CORNER, FIRST, LAST = range(5)  # Of a listed rule. The last two are its items' places.
CUBE = types.float32[:, :, ::1]


class ProspectsType(types.StructRef):
    pass


# For one grammar and the words read. The fields from `signatures` on follow the latest chart.
PROSPECTS = record(
    ProspectsType,
    tables=TABLES,
    odds=ODDS,
    word_count=INT,
    end_seen=types.boolean,
    row_of=types.int64[::1],  # By symbol.
    spans=CUBE,  # [start, end, rows]: how much likelier the symbol makes these words than usual.
    reach=types.int64[::1],  # By start: one past the furthest end that is possible.
    begins=types.boolean[:, ::1],  # [rows, start]
    signatures=types.int64[::1],  # By position: a hash of the edges that its figures rest on.
    wanted=types.int8[:, ::1],  # [start, categories]: 1 as a left corner, and 2 as an edge's next symbol.
    after_category=CUBE,  # [start, categories, end]: how well the words after it suit the chart.
    after_item=CUBE,  # [start, end, place]: the same for an item, with its rule's rest.
    places=MATRIX,  # [start, items]
)


@jit_no_alloc(forceinline=True)
def _bounded(value: float) -> float:
    return min(max(value, FLOOR), CEILING) if value > 0 else 0.0


@jit(boundscheck=True)
def new_prospects(odds: Record, words: np.ndarray, end_seen: bool) -> Record:
    tables = odds.tables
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
    spans, reach = np.zeros((count + 2, count + 2, rows), np.float32), np.zeros(count + 2, np.int64)
    for row in range(rows):
        for start in range(count):
            so_far = begins[row, start] / usual[start]
            for end in range(start + 1, count + 1):
                if so_far == 0:
                    break
                so_far /= holds[row, end - 1]
                spans[start, end, row] = _bounded(so_far * ends[row, end - 1])
                reach[start] = max(reach[start], end + 1)
                if end == count and not end_seen:
                    going_on = holds[row, end - 1] - ends[row, end - 1]
                    if going_on > 1e-9 * holds[row, end - 1]:
                        spans[start, end + 1, row], reach[start] = _bounded(so_far * going_on), end + 2
                so_far *= pairs[row, end] / usual[end]
        if not end_seen:
            spans[count, count + 1, row], reach[count] = 1, count + 2
    own = structref.new(PROSPECTS)
    own.tables, own.odds, own.word_count, own.end_seen = tables, odds, count, end_seen
    own.row_of, own.spans, own.reach, own.begins = row_of, spans, reach, begins > 0
    own.signatures, own.wanted = np.zeros(count + 1, np.int64), np.zeros((count + 1, size), np.int8)
    own.after_category = np.empty((count + 1, size, count + 2), np.float32)
    own.after_item = np.empty((count + 1, count + 2, len(tables.lhs)), np.float32)
    own.places = np.empty((count + 1, len(tables.lhs)), np.int32)
    return own


@jit
def _word_odds(tables: Record, odds: Record, words: np.ndarray, row_of: np.ndarray) -> np.ndarray:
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


@partial(compiled, _nrt=False, forceinline=True, boundscheck=True)
def merit(prospects: Record, item: int, start: int, end: int) -> float:
    """Zero if the edge is not anchored, or if no parse can have it beside the edges that anchor it."""
    lhs = prospects.tables.lhs[item]
    if not prospects.wanted[start, lhs]:
        return 0.0
    if prospects.tables.next_symbol[item] == NONE:
        return prospects.after_category[start, lhs, end]
    return prospects.after_item[start, end, prospects.places[start, item]]


@jit
def candidate_merits(prospects: Record, chart: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Zero also for a scan, and for an edge that would build a category again on the same span."""
    tables, positions, merits = prospects.tables, prospects.word_count + 1, np.zeros(len(candidates))
    links, built = (np.full(positions, NONE), np.empty(len(chart), np.int64)), new_table(len(chart))
    _list_edges(tables, chart, links, built)
    _follow_chart(prospects, chart, links, np.empty((positions + 1, tables.category_count)))
    _look_up_merits(prospects, candidates, built, merits)
    return merits


@jit_no_alloc(boundscheck=True)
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


@jit_no_alloc(boundscheck=True)
def _follow_chart(
    prospects: Record,
    chart: np.ndarray,
    links: tuple[np.ndarray, np.ndarray],
    goals: np.ndarray,
) -> None:
    """Works out again only the positions whose edges have changed, which is mostly one."""
    (latest, earlier), count, tables = links, prospects.word_count, prospects.tables
    first_item = tables.first_item
    for position in range(count):
        signature, edge = 1 * (position == 0), latest[position]
        while edge != NONE:
            start, item = chart[edge, START], item_of(first_item, chart[edge, RULE], chart[edge, DOT])
            if merit(prospects, item, start, position):
                signature = mixed(mixed(signature, prospects.signatures[start]), span_key(item, start, 0))
            edge = earlier[edge]
        if signature == prospects.signatures[position]:
            continue
        prospects.signatures[position], edge = signature, latest[position]
        goals[:] = 0
        if position == 0:
            goals[count, tables.start] = 1 if prospects.end_seen else UNSEEN_END
            goals[count + 1, tables.start] = not prospects.end_seen
        while edge != NONE:
            start, item = chart[edge, START], item_of(first_item, chart[edge, RULE], chart[edge, DOT])
            if merit(prospects, item, start, position):
                for end in range(position + 1, count + 2):
                    goals[end, tables.next_symbol[item]] += merit(prospects, item + 1, start, end)
            edge = earlier[edge]
        _predict(prospects, position, goals)


@jit_no_alloc(boundscheck=True)
def _look_up_merits(
    prospects: Record,
    candidates: np.ndarray,
    built: np.ndarray,
    merits: np.ndarray,
) -> None:
    tables = prospects.tables
    for row in range(len(candidates)):
        rule, start, end = candidates[row, RULE], candidates[row, START], candidates[row, END]
        if rule == NONE:
            continue
        item = item_of(tables.first_item, rule, candidates[row, DOT])
        merits[row] = merit(prospects, item, start, end)
        if merits[row] and tables.next_symbol[item] == NONE:
            merits[row] *= look_up(built, span_key(tables.lhs[item], start, end)) == NONE


@jit
def _predict(prospects: Record, start: int, goals: np.ndarray) -> None:
    """Carries `goals` [end, categories] down through the left corners, from the last end to the first."""
    _mark_wanted(prospects, start, goals)
    rules, needs = (
        np.empty((len(prospects.odds.branching), 5), np.int32),
        np.empty(len(prospects.places[0]), np.uint32),
    )
    rule_count, item_count = _list_rules(prospects, start, rules, needs)
    _carry_down(prospects, start, goals, rules[:rule_count], needs[:item_count], np.empty(goals.shape[1]))


@jit_no_alloc
def _mark_wanted(prospects: Record, start: int, goals: np.ndarray) -> None:
    corners, wanted = prospects.tables.corners, prospects.wanted[start]
    wanted[:] = 0
    for goal in range(len(wanted)):
        for end in range(start + 1, len(goals)):
            if goals[end, goal]:
                for category in range(len(wanted)):
                    wanted[category] |= corners[goal, category] & (wanted[category] == 0)
                wanted[goal] = 2
                break


@jit_no_alloc
def _list_rules(prospects: Record, start: int, rules: np.ndarray, needs: np.ndarray) -> tuple[int, int]:
    """Lists the wanted rules that can begin here, and what their items need next. Returns both counts."""
    tables, row_of, listed, place = prospects.tables, prospects.row_of, 0, 0
    for rule in prospects.odds.branching:
        first, last = tables.first_item[rule], tables.first_item[rule + 1] - 1
        lhs, corner = tables.lhs[first], tables.last_symbol[first]
        if prospects.wanted[start, lhs] and prospects.begins[row_of[corner], start]:
            for column, value in enumerate((rule, lhs + 0, corner + 0, place, place + last - first)):
                rules[listed, column] = value
            for item in range(first, last + 1):
                prospects.places[start, item] = place
                needs[place], place = row_of[tables.next_symbol[item]] if item < last else 0, place + 1
            listed += 1
    return listed, place


@jit_no_alloc
def _carry_down(
    prospects: Record, start: int, goals: np.ndarray, rules: np.ndarray, needs: np.ndarray, sums: np.ndarray
) -> None:
    odds, size, beyond = prospects.odds, goals.shape[1], len(goals) - 1
    after, after_item = prospects.after_category[start], prospects.after_item[start]
    for end in range(beyond, start, -1):
        fits = after_item[end, : len(needs)]
        fits[:] = 0
        for later in range(end + 1, prospects.reach[end]):
            spans, rest = prospects.spans[end, later], after_item[later, 1:]
            for place in range(len(needs) - 1):
                fits[place] += spans[needs[place]] * rest[place]
        for listed in range(len(rules)):
            if rules[listed, CORNER] < size:
                goals[end, rules[listed, CORNER]] += (
                    odds.weights[rules[listed, NUMBER]] * fits[rules[listed, FIRST]]
                )
        for place in range(len(needs)):
            fits[place] = _bounded(fits[place])
        sums[:] = 0
        closure = odds.at_left if end == beyond else odds.by_unary
        for goal in range(size):
            weight, under = goals[end, goal], closure[goal]
            for category in range(size if weight else 0):
                sums[category] += weight * under[category]
        for category in range(size):
            after[category, end] = _bounded(sums[category])
        for listed in range(len(rules)):
            for place in range(rules[listed, FIRST if end == beyond else LAST], rules[listed, LAST] + 1):
                fits[place] = after[rules[listed, LHS], end]
