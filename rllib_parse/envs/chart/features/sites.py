"""What the wide-coverage reader looks at. It comes from an observation and the grammar alone.

A *site* is a place where something can be done: a constituent that rules could be predicted from, a pair
that could be completed, or the last word read. Its candidates differ only in their *outcome*, which is
the category that they build and what that wants next.
"""

import numpy as np

from rllib_parse.envs.chart.grammar.tables import item_of
from rllib_parse.envs.chart.kernels.anchoring import AS_CORNER, find_anchors
from rllib_parse.envs.chart.kernels.edges import (
    CHILD,
    COMPLETE,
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
from rllib_parse.envs.chart.kernels.views import (
    CANDIDATES_FROM,
    CANDIDATES_TO,
    EDGES_FROM,
    EDGES_TO,
    END_SEEN,
    WORDS_FROM,
    WORDS_TO,
)
from rllib_parse.utils.compiled import (
    NONE,
    Record,
    jit,
    jit_no_alloc,
)

WINDOW = 7  # A site whose end is more words back than this has faded, and is not scored.
LENGTHS = np.array([0, 1, 2, 3, 4, 5, 5, 6, 6, 6, 7, 7, 7, 7, 7, 8])  # Spans, by their words.
AGES = np.array([0, 1, 2, 3, 3, 4, 4, 4, 5, 5, 5, 5, 6])  # Sources, by the edges added since.

# The words that a site sees: before it, its first, its last, the next, the last read, and the first of
# its `anchor`, which is the latest anchored edge to end where it starts.
WORD_ROLES = ("before", "first", "last", "next", "latest", "anchor")
# Its other features, and what each is a number of. A site of a complete action has its second edge as
# `child`, and the first word of that in place of the anchor's.
FEATURES = {
    "child": "symbols",
    "child_corner": "symbols",
    "child_use": "outcomes",  # Of the latest edge made from the child.
    "anchor": "outcomes",
    "anchor_child": "symbols",
    "anchor_anchor": "outcomes",
    "at_end": "outcomes",  # Of the latest anchored edge to end where it does.
    "last_edge": "outcomes",
    "next_tag": "symbols",
    "place": "places",  # Its kind, its lag, and whether scan is licensed or the end is seen.
    "size": "sizes",  # Its length and its age.
}
PLACES, SIZES = 3 * (WINDOW + 1) * 3, (LENGTHS[-1] + 1) * (AGES[-1] + 1)
# A candidate's own cue: its lag, whether it completes its edge, whether its span has its category
# already, and whether that is wanted by an older edge, as a left corner by the anchor, or itself.
CANDIDATE_CUES = 3 * 2 * 2 * 3
SITE, OUTCOME, CUE = range(3)  # The columns of the table by candidate that `find_sites` gives.
SOURCE_EXTENDS, SOURCE_CHILD = range(2)
WIDTH = 1 + len(WORD_ROLES) + len(FEATURES)


@jit(boundscheck=True)
def find_sites(
    tables: Record, outcomes: np.ndarray, edges: np.ndarray, views: np.ndarray, candidates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each site's state, words and features; and by candidate, its site, its outcome and its cue.

    A candidate that has faded, or whose edge would not be anchored, has NONE for its site. Site `s` is
    the last word of state `s`. `outcomes` are by item, and count from 1.
    """
    first_item, next_symbol, corners = tables.first_item, tables.next_symbol, tables.corners
    last_symbol, categories, start_symbol = tables.last_symbol, tables.category_count, tables.start
    positions = 2 + (views[:, WORDS_TO] - views[:, WORDS_FROM]).max()
    sources, found = np.empty((len(candidates), 2), np.int64), np.zeros((len(candidates), 3), np.int32)
    sites, count = np.empty((len(views) + len(candidates), WIDTH), np.int32), len(views)
    wanted, scratch = np.empty((positions, categories), np.int8), np.empty(len(edges), np.int64)
    anchors, tags = np.empty(positions, np.int64), np.empty(positions, np.int64)
    uses = np.empty((WINDOW + 1, categories + 1), np.int64)  # By lag and symbol.
    spans = np.zeros((WINDOW + 1, positions, categories), np.int32)  # The last state to have each, from 1.

    for state in range(len(views)):
        size, chart = (
            views[state, WORDS_TO] - views[state, WORDS_FROM],
            edges[views[state, EDGES_FROM] : views[state, EDGES_TO]],
        )
        find_anchors(tables, chart, True, wanted[: size + 1], anchors, scratch)
        tags[:], uses[:] = NONE, 0
        for edge in range(len(chart)):
            lag, symbol = size - chart[edge, END], chart[edge, SYMBOL]
            if chart[edge, RULE] != NONE and lag <= WINDOW:
                item = item_of(first_item, chart[edge, RULE], chart[edge, DOT])
                uses[lag, min(last_symbol[item], categories)] = outcomes[item]
                if next_symbol[item] == NONE:
                    spans[lag, chart[edge, START], symbol] = state + 1
                if last_symbol[item] >= categories:
                    tags[size - lag - 1] = symbol

        new, goal = 0, start_symbol  # The sites found in this state, and what the last one's anchor wants.
        for row in range(views[state, CANDIDATES_FROM], views[state, CANDIDATES_TO]):
            start, lag, symbol = candidates[row, START], size - candidates[row, END], candidates[row, SYMBOL]
            if symbol == NONE or lag > WINDOW or wanted[start, symbol] < AS_CORNER:
                found[row, SITE] = state if symbol == NONE else NONE
                continue
            extends, child = candidates[row, EXTENDS], candidates[row, CHILD]
            if (
                not new
                or sources[new - 1, SOURCE_EXTENDS] != extends
                or sources[new - 1, SOURCE_CHILD] != child
            ):
                sources[new, SOURCE_EXTENDS], sources[new, SOURCE_CHILD], new = extends, child, new + 1
                anchor, goal = anchors[start], start_symbol
                if anchor != NONE:
                    goal = next_symbol[item_of(first_item, chart[anchor, RULE], chart[anchor, DOT])]
            item = item_of(first_item, candidates[row, RULE], candidates[row, DOT])
            fit = 1 + (goal == symbol) if goal < categories and corners[goal, symbol] else 0
            cue = (2 * min(lag, 2) + (next_symbol[item] == NONE)) * 2 + (spans[lag, start, symbol] > state)
            found[row, SITE], found[row, OUTCOME], found[row, CUE] = (
                count + new - 1,
                outcomes[item],
                3 * cue + fit,
            )

        pace = 2 if views[state, END_SEEN] else int(candidates[views[state, CANDIDATES_FROM], KIND] == SCAN)
        for one in range(-1, new):
            site = state if one < 0 else count + one
            extends, child = (
                (NONE, NONE) if one < 0 else (sources[one, SOURCE_EXTENDS], sources[one, SOURCE_CHILD])
            )
            values = _describe(tables, outcomes, chart, anchors, tags, uses, size, pace, extends, child)
            sites[site, 0] = state
            for column in range(WIDTH - 1):
                sites[site, 1 + column] = values[column]
        count += new
    return sites[:count], found


@jit_no_alloc(forceinline=True)
def _describe(
    tables: Record,
    outcomes: np.ndarray,
    chart: np.ndarray,
    anchors: np.ndarray,
    tags: np.ndarray,
    uses: np.ndarray,
    size: int,
    pace: int,
    extends: int,
    child: int,
) -> tuple:
    """`WORD_ROLES`, as positions or NONE, and then `FEATURES`. Symbols count from 1, and words are one."""
    kind = SCAN if child == NONE else PREDICT if extends == NONE else COMPLETE
    start = size if kind == SCAN else chart[child if kind == PREDICT else extends, START]
    end = size if kind == SCAN else chart[child, END]
    symbol, anchor = min(_column(chart, child, SYMBOL), tables.category_count), anchors[start]
    age = len(chart) - 1 - max(extends, child)
    return (
        np.int64(start - 1),
        np.int64(start if start < size else NONE),
        np.int64(end - 1),
        np.int64(end if end < size else NONE),
        np.int64(size - 1 if end + 1 < size else NONE),
        np.int64(_column(chart, child if kind == COMPLETE else anchor, START)),
        np.int64(1 + symbol),
        np.int64(_symbol(tables, chart, child, 1)),
        np.int64(0 if kind == SCAN else uses[size - end, symbol]),
        np.int64(_outcome(tables, outcomes, chart, anchor)),
        np.int64(_symbol(tables, chart, anchor, _column(chart, anchor, DOT))),
        np.int64(_outcome(tables, outcomes, chart, anchors[_column(chart, anchor, START)])),
        np.int64(_outcome(tables, outcomes, chart, anchors[end])),
        np.int64(_outcome(tables, outcomes, chart, len(chart) - 1)),
        np.int64(1 + tags[end - 1 if kind == SCAN else end]),
        np.int64((kind * (WINDOW + 1) + size - end) * 3 + pace),
        np.int64(
            LENGTHS[min(end - start, len(LENGTHS) - 1)] * (AGES[-1] + 1) + AGES[min(age, len(AGES) - 1)]
        ),
    )


@jit_no_alloc(forceinline=True)
def _column(chart: np.ndarray, edge: int, column: int) -> int:
    return NONE if edge == NONE else chart[edge, column]


@jit_no_alloc(forceinline=True)
def _outcome(tables: Record, outcomes: np.ndarray, chart: np.ndarray, edge: int) -> int:
    rule = _column(chart, edge, RULE)
    return 0 if rule == NONE else outcomes[item_of(tables.first_item, rule, chart[edge, DOT])]


@jit_no_alloc(forceinline=True)
def _symbol(tables: Record, chart: np.ndarray, edge: int, place: int) -> int:
    """The symbol at that place of the edge's rule, counting from 1."""
    rule = _column(chart, edge, RULE)
    return (
        0
        if rule == NONE
        else 1 + min(tables.last_symbol[item_of(tables.first_item, rule, place)], tables.category_count)
    )
