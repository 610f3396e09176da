"""The bottom-up left-corner chart that an agent builds, and the actions that it licenses.

The licensed actions are the chart's *candidates*, which are its agenda. They are kept in the order in which
they were licensed, except that scan comes first whenever it is licensed. A *choice* is an index into them.
Nothing here needs the parse forest. See `edges.py` for the layout of the rows.
"""

import numba
import numpy as np
from numba import types
from numba.experimental import structref

from rllib_parse.envs.chart.grammar.tables import TABLES, item_index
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
    jit_inline,
    jit_no_alloc,
    look_up,
    new_table,
    put,
    record,
    span_key,
)

EDGE_WIDTH = len(EDGE_COLUMNS)
CANDIDATE_WIDTH = len(CANDIDATE_COLUMNS)
# The initial capacities of the arrays, which grow as needed.
INITIAL_EDGES = 128
INITIAL_CANDIDATES = 64
INITIAL_KEYS = 64


class ChartType(types.StructRef):
    """The Numba type of `CHART`."""


CHART = record(
    ChartType,
    tables=TABLES,
    sentence=VECTOR,
    end_is_marked=types.boolean,  # Whether reading the last word reveals that it is the last.
    words_read=INT,
    end_seen=types.boolean,
    can_scan=types.boolean,
    is_parsed=types.boolean,
    edges=MATRIX,  # In the order in which they were added. A scanned word is a *leaf* edge.
    edge_count=INT,
    # By edge, `position * symbol_count + symbol`, or NONE. By the fundamental rule, an incomplete edge
    # combines with each complete edge that `provides` what it `wants`.
    wants=types.int64[::1],
    provides=types.int64[::1],
    candidates=MATRIX,
    candidate_count=INT,
    complete_count=INT,  # How many of the candidates are complete actions.
    seen_keys=HASH_TABLE,  # The constituents built, and the edges of all complete actions licensed so far.
    seen_count=INT,
    # The remaining fields are for self-paced reading. See `anchoring.py`.
    word_budget=INT,  # The most steps allowed at one word, or 0 if reading is free.
    steps_at_word=INT,  # The steps taken since the last word was read.
    wanted=types.boolean[:, ::1],  # By position and category.
    anchored_to=INT,  # The furthest end of an anchored incomplete edge.
    gave_up=types.boolean[::1],  # By word.
    restart=INT,  # The position after the last word that was given up on.
    is_abandoned=types.boolean,  # Whether the sentence has ended with no parse of the whole.
)


@jit
def new_chart(tables: Record, sentence: np.ndarray, end_is_marked: bool, word_budget: int) -> Record:
    """Returns an empty chart, in which only scan is licensed."""
    chart = structref.new(CHART)
    chart.tables = tables
    chart.sentence = sentence
    chart.end_is_marked = end_is_marked
    chart.words_read = 0
    chart.end_seen = False
    chart.is_parsed = False

    chart.edges = np.empty((INITIAL_EDGES, EDGE_WIDTH), np.int32)
    chart.edge_count = 0
    chart.wants = np.empty(INITIAL_EDGES, np.int64)
    chart.provides = np.empty(INITIAL_EDGES, np.int64)
    chart.candidates = np.empty((INITIAL_CANDIDATES, CANDIDATE_WIDTH), np.int32)
    chart.candidate_count = 0
    chart.complete_count = 0
    chart.seen_keys = new_table(INITIAL_KEYS)
    chart.seen_count = 0

    position_count = len(sentence) + 1 if word_budget else 0
    chart.word_budget = word_budget
    chart.steps_at_word = 0
    chart.wanted = np.zeros((position_count, tables.category_count), np.bool_)
    chart.anchored_to = 0
    chart.gave_up = np.zeros(position_count, np.bool_)
    chart.restart = 0
    chart.is_abandoned = False
    if word_budget:
        want(chart, 0, tables.start)
    _license_scan(chart)
    return chart


@jit_no_alloc(forceinline=True)
def apply_choice(chart: Record, choice: int) -> bool:
    """Takes the action `candidates[choice]`. Returns whether it added an edge: a failed scan does not."""
    row = chart.candidates[choice]
    start, end, symbol, rule, dot = row[START], row[END], row[SYMBOL], row[RULE], row[DOT]
    if row[KIND] == SCAN:
        added_edge = _scan(chart)
    else:
        _remove_candidate(chart, choice)
        _add_edge(chart, start, end, symbol, rule, dot)
        chart.steps_at_word += 1
        added_edge = True
    if chart.word_budget:
        _update_self_paced(chart)
    return added_edge


@jit_inline
def replay_choice(chart: Record, choice: int) -> None:
    """Applies a choice from a stored trajectory, where a negative one stands for a masked action."""
    if choice >= chart.candidate_count:
        raise ValueError("a recorded choice is not licensed: the trajectory is from another task")
    if choice >= 0:
        apply_choice(chart, numba.int64(choice))


@jit_no_alloc(forceinline=True)
def _scan(chart: Record) -> bool:
    """Reads the next word, and returns whether there was one."""
    position = chart.words_read
    has_word = position < len(chart.sentence)
    if has_word:
        chart.words_read = position + 1
        chart.steps_at_word = 0
        # With int32 arguments, as from a candidate's row, `_add_edge` is compiled only once.
        start, end = numba.int32(position), numba.int32(position + 1)
        _add_edge(chart, start, end, chart.sentence[position], numba.int32(NONE), numba.int32(0))
    chart.end_seen = not has_word or (chart.end_is_marked and position + 1 == len(chart.sentence))
    if chart.can_scan and (chart.end_seen or chart.word_budget):
        chart.can_scan = False
        _remove_candidate(chart, 0)
    elif chart.can_scan:
        chart.candidates[0, START] = chart.candidates[0, END] = position + 1
    return has_word


@jit_no_alloc
def _license_scan(chart: Record) -> None:
    """Inserts scan as the first candidate."""
    if chart.candidate_count == len(chart.candidates):
        _grow_candidates(chart)
    copy_rows(chart.candidates, 0, chart.candidate_count, chart.candidates, 1)
    chart.candidate_count += 1
    chart.can_scan = True
    write_scan(chart.candidates[0], chart.words_read)


@jit_no_alloc(forceinline=True)
def write_scan(candidate: np.ndarray, position: int) -> None:
    """Fills a candidate's row with a scan at `position`."""
    candidate[:] = NONE
    candidate[START] = position
    candidate[END] = position
    candidate[DOT] = 0
    candidate[KIND] = SCAN


@jit_no_alloc
def _update_self_paced(chart: Record) -> None:
    """Applies the rules of self-paced reading after a step.

    Scan is licensed once an anchored edge has reached the last word read. If the word's budget is spent, or
    nothing is licensed, the word is given up on, and a new parse starts at the next word.
    """
    anchor(chart, chart.edge_count - 1)
    if chart.anchored_to == chart.words_read and not (chart.can_scan or chart.end_seen):
        _license_scan(chart)
    while not (chart.is_parsed or chart.is_abandoned):
        if chart.steps_at_word < chart.word_budget and chart.candidate_count:
            return
        chart.gave_up[chart.words_read - 1] = True
        chart.restart = chart.words_read
        want(chart, chart.restart, chart.tables.start)
        chart.is_abandoned = not _scan(chart)


@jit_no_alloc(forceinline=True)
def edge_key(tables: Record, row: np.ndarray) -> int:
    """Returns the number that identifies an edge or a leaf, in the chart, the forest and the gold tree."""
    if row[RULE] == NONE:
        return _constituent_key(tables, row[SYMBOL], row[START], row[END])
    return span_key(item_index(tables.first_item, row[RULE], row[DOT]), row[START], row[END])


@jit_no_alloc(forceinline=True)
def _constituent_key(tables: Record, symbol: int, start: int, end: int) -> int:
    """Returns the key of a symbol over a span. Symbols are labelled after the items, so keys never clash."""
    return span_key(len(tables.lhs) + symbol, start, end)


@jit_no_alloc(forceinline=True)
def _remove_candidate(chart: Record, choice: int) -> None:
    chart.complete_count -= chart.candidates[choice, KIND] == COMPLETE
    chart.candidate_count -= 1
    copy_rows(chart.candidates, choice + 1, chart.candidate_count - choice, chart.candidates, choice)


@jit_no_alloc
def _add_edge(chart: Record, start: int, end: int, symbol: int, rule: int, dot: int) -> None:
    """Adds an edge or a leaf to the chart, and licenses the actions that it makes possible."""
    tables = chart.tables
    new_edge = chart.edge_count
    if new_edge == len(chart.edges):
        _grow_edges(chart)
    edges, wants, provides = chart.edges, chart.wants, chart.provides
    edges[new_edge, START] = start
    edges[new_edge, END] = end
    edges[new_edge, SYMBOL] = symbol
    edges[new_edge, RULE] = rule
    edges[new_edge, DOT] = dot
    wants[new_edge] = provides[new_edge] = NONE
    chart.edge_count += 1

    next_symbol = NONE if rule == NONE else tables.next_symbol[item_index(tables.first_item, rule, dot)]
    if next_symbol != NONE:
        join_key = end * tables.symbol_count + next_symbol
        wants[new_edge] = join_key
        for old_edge in range(new_edge):
            if provides[old_edge] == join_key:
                _license_complete(chart, new_edge, old_edge)
    # A second analysis of a constituent licenses nothing that the first did not.
    elif _insert_if_new(chart, _constituent_key(tables, symbol, start, end)):
        if symbol == tables.start and end == len(chart.sentence):
            chart.is_parsed = start == 0
            chart.is_abandoned = start > 0 and start == chart.restart
        join_key = start * tables.symbol_count + symbol
        provides[new_edge] = join_key
        for index in range(tables.corner_offsets[symbol], tables.corner_offsets[symbol + 1]):
            predicted_rule = tables.corner_rules[index]
            lhs = tables.lhs[tables.first_item[predicted_rule]]
            _append_candidate(chart, (start, end, lhs, predicted_rule), 1, PREDICT, NONE, new_edge)
        for old_edge in range(new_edge):
            if wants[old_edge] == join_key:
                _license_complete(chart, old_edge, new_edge)


@jit_no_alloc(forceinline=True)
def _license_complete(chart: Record, extends: int, child: int) -> None:
    """Licenses advancing edge `extends` over edge `child`, unless another pair has licensed the result."""
    row = chart.edges[extends]
    end = chart.edges[child, END]
    dot = row[DOT] + 1
    item = item_index(chart.tables.first_item, row[RULE], dot)
    if _insert_if_new(chart, span_key(item, row[START], end)):
        _append_candidate(chart, (row[START], end, row[SYMBOL], row[RULE]), dot, COMPLETE, extends, child)
        chart.complete_count += 1


@jit_no_alloc(forceinline=True)
def _append_candidate(
    chart: Record, edge: tuple[int, int, int, int], dot: int, kind: int, extends: int, child: int
) -> None:
    """Appends a candidate. `edge` is the (start, end, symbol, rule) of the edge that it would add."""
    choice = chart.candidate_count
    if choice == len(chart.candidates):
        _grow_candidates(chart)
    candidates = chart.candidates
    for column in range(DOT):
        candidates[choice, column] = edge[column]
    candidates[choice, DOT] = dot
    candidates[choice, KIND] = kind
    candidates[choice, EXTENDS] = extends
    candidates[choice, CHILD] = child
    chart.candidate_count += 1


@jit_no_alloc(forceinline=True)
def _insert_if_new(chart: Record, key: int) -> bool:
    """Adds `key` to the chart's `seen_keys`, and returns whether it was absent."""
    if look_up(chart.seen_keys, key) != NONE:
        return False
    if 2 * chart.seen_count >= len(chart.seen_keys):
        _grow_seen_keys(chart)
    put(chart.seen_keys, key, chart.seen_count)
    chart.seen_count += 1
    return True


# These are separate functions because their callers, under `jit_no_alloc`, cannot create arrays.


@jit
def _grow_edges(chart: Record) -> None:
    rows = chart.edge_count + 1
    chart.edges = grown(chart.edges, rows)
    chart.wants = grown(chart.wants, rows)
    chart.provides = grown(chart.provides, rows)


@jit
def _grow_candidates(chart: Record) -> None:
    chart.candidates = grown(chart.candidates, chart.candidate_count + 1)


@jit
def _grow_seen_keys(chart: Record) -> None:
    chart.seen_keys = grown_table(chart.seen_keys)
