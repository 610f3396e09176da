"""The chart that an agent builds, and the actions that it licenses. It needs no forest.

Candidates stand in the order in which they were licensed, with scan first while it is licensed.
"""

import numba
import numpy as np
from numba import types
from numba.experimental import structref

from rllib_parse.envs.chart.grammar.tables import TABLES, item_of
from rllib_parse.envs.chart.kernels.anchoring import anchor, want
from rllib_parse.envs.chart.kernels.edges import (
    CANDIDATE_COLUMNS,
    CHILD,
    COMPLETE,
    DOT,
    EDGE_COLUMNS,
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
    HASH_TABLE,
    INT,
    MATRIX,
    NONE,
    VECTOR,
    Record,
    copy_rows,
    grown,
    grown_table,
    jit,
    jit_no_alloc,
    look_up,
    new_table,
    put,
    record,
    span_key,
)

EDGE_WIDTH, CANDIDATE_WIDTH = len(EDGE_COLUMNS), len(CANDIDATE_COLUMNS)
ROOM = 128  # For edges, at first.


class ChartType(types.StructRef):
    pass


CHART = record(
    ChartType,
    tables=TABLES,
    sentence=VECTOR,
    end_is_marked=types.boolean,
    words_read=INT,
    end_seen=types.boolean,
    can_scan=types.boolean,
    is_parsed=types.boolean,
    edges=MATRIX,
    edge_count=INT,
    # By edge, a (position, symbol) as one number, or NONE. An incomplete edge combines with the
    # complete edges whose `offers` equals its `wants`.
    wants=types.int64[::1],
    offers=types.int64[::1],
    candidates=MATRIX,
    candidate_count=INT,
    complete_count=INT,  # How many of the candidates are complete actions.
    known=HASH_TABLE,  # The constituents found, and the edges that complete actions have offered.
    known_count=INT,
    # The rest is for self-paced reading.
    word_budget=INT,  # The most steps at one word; 0 if reading is free.
    effort=INT,  # The steps taken at the last word read.
    wanted=types.boolean[:, ::1],  # By position and category.
    anchored_to=INT,  # The furthest end of an anchored incomplete edge.
    gave_up=types.boolean[::1],  # By word.
    restart=INT,  # The position after the last word given up on.
    is_abandoned=types.boolean,  # Whether the sentence has ended with no parse of the whole.
)


@jit
def new_chart(tables: Record, sentence: np.ndarray, end_is_marked: bool, word_budget: int) -> Record:
    chart = structref.new(CHART)
    chart.tables, chart.sentence, chart.end_is_marked = tables, sentence, end_is_marked
    chart.words_read, chart.end_seen, chart.is_parsed = 0, False, False
    chart.edges, chart.edge_count = np.empty((ROOM, EDGE_WIDTH), np.int32), 0
    chart.wants, chart.offers = np.empty(ROOM, np.int64), np.empty(ROOM, np.int64)
    chart.candidates, chart.candidate_count = np.empty((64, CANDIDATE_WIDTH), np.int32), 0
    chart.complete_count = 0
    chart.known, chart.known_count = new_table(64), 0
    chart.word_budget, chart.effort, chart.anchored_to, chart.restart = word_budget, 0, 0, 0
    positions = len(sentence) + 1 if word_budget else 0
    chart.wanted, chart.gave_up = (
        np.zeros((positions, tables.category_count), np.bool_),
        np.zeros(positions, np.bool_),
    )
    chart.is_abandoned = False
    if word_budget:
        want(chart, 0, tables.start)
    _offer_scan(chart)
    return chart


@jit_no_alloc(forceinline=True)
def apply_choice(chart: Record, choice: int) -> bool:
    """Takes candidate number `choice`. Returns whether an edge was added, as all but a failed scan do."""
    row = chart.candidates[choice]
    start, end, symbol, rule, dot = row[START], row[END], row[SYMBOL], row[RULE], row[DOT]
    if row[KIND] == SCAN:
        adds_edge = _scan(chart)
    else:
        _withdraw(chart, choice)
        _add_edge(chart, start, end, symbol, rule, dot)
        chart.effort, adds_edge = chart.effort + 1, True
    if chart.word_budget:
        _keep_pace(chart)
    return adds_edge


@jit_no_alloc(forceinline=True)
def _scan(chart: Record) -> bool:
    """Reads the next word, and returns whether there was one."""
    position = chart.words_read
    has_word = position < len(chart.sentence)
    if has_word:
        chart.words_read, chart.effort = position + 1, 0
        start, end = numba.int32(position), numba.int32(position + 1)
        _add_edge(chart, start, end, chart.sentence[position], numba.int32(NONE), numba.int32(0))
    chart.end_seen = not has_word or (chart.end_is_marked and position + 1 == len(chart.sentence))
    if chart.can_scan and (chart.end_seen or chart.word_budget):
        chart.can_scan = False
        _withdraw(chart, 0)
    elif chart.can_scan:
        chart.candidates[0, START] = chart.candidates[0, END] = position + 1
    return has_word


@jit_no_alloc
def _offer_scan(chart: Record) -> None:
    if chart.candidate_count == len(chart.candidates):
        _grow_candidates(chart)
    copy_rows(chart.candidates, 0, chart.candidate_count, chart.candidates, 1)
    chart.candidate_count, chart.can_scan = chart.candidate_count + 1, True
    write_scan(chart.candidates[0], chart.words_read)


@jit_no_alloc(forceinline=True)
def write_scan(candidate: np.ndarray, position: int) -> None:
    candidate[:] = NONE
    candidate[START], candidate[END], candidate[DOT], candidate[KIND] = position, position, 0, SCAN


@jit_no_alloc
def _keep_pace(chart: Record) -> None:
    """Licenses scan once an anchored edge has reached the last word, and gives up on a hopeless word."""
    anchor(chart, chart.edge_count - 1)
    if chart.anchored_to == chart.words_read and not (chart.can_scan or chart.end_seen):
        _offer_scan(chart)
    while not (chart.is_parsed or chart.is_abandoned):
        if chart.effort < chart.word_budget and chart.candidate_count:
            return
        chart.gave_up[chart.words_read - 1] = True
        chart.restart = chart.words_read
        want(chart, chart.restart, chart.tables.start)
        chart.is_abandoned = not _scan(chart)


@jit_no_alloc(forceinline=True)
def edge_key(tables: Record, row: np.ndarray) -> int:
    """One number for an edge or a leaf, which the forest knows it by too."""
    if row[RULE] == NONE:
        return _constituent_key(tables, row[SYMBOL], row[START], row[END])
    return span_key(item_of(tables.first_item, row[RULE], row[DOT]), row[START], row[END])


@jit_no_alloc(forceinline=True)
def _constituent_key(tables: Record, symbol: int, start: int, end: int) -> int:
    return span_key(len(tables.lhs) + symbol, start, end)


@jit_no_alloc(forceinline=True)
def _withdraw(chart: Record, choice: int) -> None:
    chart.complete_count -= chart.candidates[choice, KIND] == COMPLETE
    chart.candidate_count -= 1
    copy_rows(chart.candidates, choice + 1, chart.candidate_count - choice, chart.candidates, choice)


@jit_no_alloc
def _add_edge(chart: Record, start: int, end: int, symbol: int, rule: int, dot: int) -> None:
    tables, new = chart.tables, chart.edge_count
    if new == len(chart.edges):
        _grow_edges(chart)
    edges, wants, offers = chart.edges, chart.wants, chart.offers
    edges[new, START], edges[new, END], edges[new, SYMBOL] = start, end, symbol
    edges[new, RULE], edges[new, DOT] = rule, dot
    wants[new] = offers[new] = NONE
    chart.edge_count += 1

    next_symbol = NONE if rule == NONE else tables.next_symbol[item_of(tables.first_item, rule, dot)]
    if next_symbol != NONE:
        wants[new] = joint = end * tables.symbol_count + next_symbol
        for old in range(new):
            if offers[old] == joint:
                _offer_complete(chart, new, old)
    # A second analysis of a constituent licenses nothing that the first did not.
    elif _is_news(chart, _constituent_key(tables, symbol, start, end)):
        if symbol == tables.start and end == len(chart.sentence):
            chart.is_parsed, chart.is_abandoned = start == 0, 0 < start == chart.restart
        offers[new] = joint = start * tables.symbol_count + symbol
        for place in range(tables.corner_offsets[symbol], tables.corner_offsets[symbol + 1]):
            predicted = tables.corner_rules[place]
            _offer(
                chart,
                (start, end, tables.lhs[tables.first_item[predicted]], predicted),
                1,
                PREDICT,
                NONE,
                new,
            )
        for old in range(new):
            if wants[old] == joint:
                _offer_complete(chart, old, new)


@jit_no_alloc(forceinline=True)
def _offer_complete(chart: Record, extends: int, child: int) -> None:
    row, end = chart.edges[extends], chart.edges[child, END]
    if _is_news(chart, span_key(item_of(chart.tables.first_item, row[RULE], row[DOT] + 1), row[START], end)):
        _offer(chart, (row[START], end, row[SYMBOL], row[RULE]), row[DOT] + 1, COMPLETE, extends, child)
        chart.complete_count += 1


@jit_no_alloc(forceinline=True)
def _offer(
    chart: Record, edge: tuple[int, int, int, int], dot: int, kind: int, extends: int, child: int
) -> None:
    new = chart.candidate_count
    if new == len(chart.candidates):
        _grow_candidates(chart)
    candidates = chart.candidates
    for column in range(DOT):
        candidates[new, column] = edge[column]
    candidates[new, DOT], candidates[new, KIND] = dot, kind
    candidates[new, EXTENDS], candidates[new, CHILD] = extends, child
    chart.candidate_count += 1


@jit_no_alloc(forceinline=True)
def _is_news(chart: Record, key: int) -> bool:
    """Whether `key` was unknown until now."""
    if look_up(chart.known, key) != NONE:
        return False
    if 2 * chart.known_count >= len(chart.known):
        _grow_known(chart)
    put(chart.known, key, chart.known_count)
    chart.known_count += 1
    return True


@jit
def _grow_edges(chart: Record) -> None:
    rows = chart.edge_count + 1
    chart.edges = grown(chart.edges, rows)
    chart.wants, chart.offers = grown(chart.wants, rows), grown(chart.offers, rows)


@jit
def _grow_candidates(chart: Record) -> None:
    chart.candidates = grown(chart.candidates, chart.candidate_count + 1)


@jit
def _grow_known(chart: Record) -> None:
    chart.known = grown_table(chart.known)
