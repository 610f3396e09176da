"""The features of the wide-coverage reader, computed from an observation and the grammar alone.

A *site* is a place where an action is possible: a constituent that rules could be predicted from, a pair of
edges that could be completed, or the last word read. A site's candidates differ only in their *outcome*: the
category that they build, and the symbol that it needs next. A site's *anchor* is the latest anchored edge to
end where the site starts.
"""

from typing import NamedTuple

import numpy as np

from rllib_parse.envs.chart.grammar.tables import item_index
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
    FlatBatch,
)
from rllib_parse.utils.compiled import NONE, Record, jit, jit_no_alloc

WINDOW = 7  # A site that ends more words back than this has *faded*, and is not scored.
LENGTH_BUCKETS = np.array([0, 1, 2, 3, 4, 5, 5, 6, 6, 6, 7, 7, 7, 7, 7, 8])  # By the words in a span.
AGE_BUCKETS = np.array([0, 1, 2, 3, 3, 4, 4, 4, 5, 5, 5, 5, 6])  # By the edges added since a site's source.

# The words that a site sees: the one before it, its first, its last, the next, the last read, and the first
# of its anchor. The site of a complete action has the first word of its child in place of the anchor's.
WORD_ROLES = ("before", "first", "last", "next", "latest", "anchor")
# Its other features, and what each is an index of. The child of a complete action's site is its second edge.
FEATURES = {
    "child": "symbols",
    "child_corner": "symbols",
    "child_use": "outcomes",  # Of the latest edge made from the child.
    "anchor": "outcomes",
    "anchor_child": "symbols",
    "anchor_anchor": "outcomes",
    "at_end": "outcomes",  # Of the latest anchored edge to end where the site does.
    "last_edge": "outcomes",
    "next_tag": "symbols",
    "place": "places",  # Its kind, its lag, and whether scan is licensed or the end is seen.
    "size": "sizes",  # Its length and its age.
}
PLACES = 3 * (WINDOW + 1) * 3
SIZES = (LENGTH_BUCKETS[-1] + 1) * (AGE_BUCKETS[-1] + 1)
SITE_WIDTH = 1 + len(WORD_ROLES) + len(FEATURES)
# The values of a candidate's cue: its lag; whether it completes its edge; whether its span has its category
# already; and whether that is wanted by an older edge, by the anchor as a left corner, or by it directly.
CANDIDATE_CUES = 3 * 2 * 2 * 3
SITE, OUTCOME, CUE = range(3)  # The columns of the pairs that `find_sites` returns.
SOURCE_EXTENDS, SOURCE_CHILD = range(2)  # The columns of `_SiteWorkspace.sources`.


class _SiteWorkspace(NamedTuple):
    """What is known of the current state. Each state reuses the arrays of the last.

    `anchors` and `tags` have a spare last place that is always NONE, which an index of -1 reads.
    """

    wanted: np.ndarray  # [positions, categories], from `find_anchors`.
    anchors: np.ndarray  # [positions], from `find_anchors`.
    scratch: np.ndarray  # [edges]
    tags: np.ndarray  # [positions]: the category of the latest edge made from each word.
    uses: np.ndarray  # [lag, symbol]: the outcome of the latest edge that has it as its last child.
    built_by: np.ndarray  # [lag, start, categories]: 1 + the last state that had this constituent.
    sources: np.ndarray  # [1 + sites, 2]: the edges of each site. Row 0 is for the last word, which has none.


class _SiteState(NamedTuple):
    """The current state."""

    number: int  # In the batch.
    chart: np.ndarray
    word_count: int
    scan_status: int  # 2 if the sentence's end is seen, 1 if scan is licensed, and otherwise 0.
    first_site: int  # The row of its first site other than its last word.


@jit(boundscheck=True)
def find_sites(tables: Record, outcomes: np.ndarray, batch: FlatBatch) -> tuple[np.ndarray, np.ndarray]:
    """Groups the candidates by site, and describes the sites.

    Args:
        tables: The grammar's tables.
        outcomes: The outcome of each item, counting from 1.
        batch: The states.

    Returns:
        The sites [sites, SITE_WIDTH], each with its state, its `WORD_ROLES` and its `FEATURES`. Site `s` is
        the last word of state `s`. And the pairs [candidates, 3], each with a site, an outcome and a cue.
        A candidate that has faded, or whose edge would not be anchored, has NONE for its site.
    """
    views, candidate_count, category_count = batch.views, len(batch.candidates), tables.category_count
    positions = 2 + (views[:, WORDS_TO] - views[:, WORDS_FROM]).max()
    work = _SiteWorkspace(
        wanted=np.empty((positions, category_count), np.int8),
        anchors=np.empty(positions, np.int64),
        scratch=np.empty(len(batch.edges), np.int64),
        tags=np.empty(positions, np.int64),
        uses=np.empty((WINDOW + 1, category_count + 1), np.int64),
        built_by=np.zeros((WINDOW + 1, positions, category_count), np.int32),
        sources=np.empty((1 + candidate_count, 2), np.int64),
    )
    work.sources[0] = NONE
    sites = np.empty((len(views) + candidate_count, SITE_WIDTH), np.int32)
    pairs = np.zeros((candidate_count, 3), np.int32)
    site_count = _fill_sites(tables, outcomes, batch, work, sites, pairs)
    return sites[:site_count], pairs


@jit_no_alloc(boundscheck=True)
def _fill_sites(
    tables: Record,
    outcomes: np.ndarray,
    batch: FlatBatch,
    work: _SiteWorkspace,
    sites: np.ndarray,
    pairs: np.ndarray,
) -> int:
    """Fills the results of `find_sites`, and returns the number of sites."""
    site_count = len(batch.views)
    for number in range(len(batch.views)):
        view = batch.views[number]
        first, stop = view[CANDIDATES_FROM], view[CANDIDATES_TO]
        chart = batch.edges[view[EDGES_FROM] : view[EDGES_TO]]
        scan_status = 2 if view[END_SEEN] else int(batch.candidates[first, KIND] == SCAN)
        state = _SiteState(number, chart, view[WORDS_TO] - view[WORDS_FROM], scan_status, site_count)
        _read_chart(tables, outcomes, work, state)
        new_sites = _group_by_site(
            tables, outcomes, work, state, batch.candidates[first:stop], pairs[first:stop]
        )
        for source in range(1 + new_sites):
            site = site_count + source - 1 if source else number
            values = _describe_site(tables, outcomes, work, state, source)
            sites[site, 0] = number
            for column in range(SITE_WIDTH - 1):
                sites[site, 1 + column] = values[column]
        site_count += new_sites
    return site_count


@jit_no_alloc(boundscheck=True)
def _read_chart(tables: Record, outcomes: np.ndarray, work: _SiteWorkspace, state: _SiteState) -> None:
    """Fills the workspace from the state's edges."""
    chart, category_count = state.chart, tables.category_count
    first_item, next_symbol, last_symbol = tables.first_item, tables.next_symbol, tables.last_symbol
    find_anchors(tables, chart, True, work.wanted[: state.word_count + 1], work.anchors, work.scratch)
    work.tags[:] = NONE
    work.uses[:] = 0
    for edge in range(len(chart)):
        end, symbol = chart[edge, END], chart[edge, SYMBOL]
        lag = state.word_count - end
        if chart[edge, RULE] != NONE and lag <= WINDOW:
            item = item_index(first_item, chart[edge, RULE], chart[edge, DOT])
            work.uses[lag, min(last_symbol[item], category_count)] = outcomes[item]
            if next_symbol[item] == NONE:
                work.built_by[lag, chart[edge, START], symbol] = state.number + 1
            if last_symbol[item] >= category_count:
                work.tags[end - 1] = symbol


@jit_no_alloc(boundscheck=True)
def _group_by_site(
    tables: Record,
    outcomes: np.ndarray,
    work: _SiteWorkspace,
    state: _SiteState,
    candidates: np.ndarray,
    pairs: np.ndarray,
) -> int:
    """Fills one state's `pairs` and `work.sources`. Returns the number of sites besides its last word.

    Consecutive candidates with the same source edges share a site.
    """
    first_item, next_symbol, corners = tables.first_item, tables.next_symbol, tables.corners
    category_count, chart, sources = tables.category_count, state.chart, work.sources
    site_count = 0
    goal = tables.start  # What the anchor of the latest site needs next.
    for row in range(len(candidates)):
        start, symbol = candidates[row, START], candidates[row, SYMBOL]
        lag = state.word_count - candidates[row, END]
        if symbol == NONE:  # A scan.
            pairs[row, SITE] = state.number
            continue
        if lag > WINDOW or work.wanted[start, symbol] < AS_CORNER:
            pairs[row, SITE] = NONE
            continue
        extends, child = candidates[row, EXTENDS], candidates[row, CHILD]
        if sources[site_count, SOURCE_EXTENDS] != extends or sources[site_count, SOURCE_CHILD] != child:
            site_count += 1
            sources[site_count, SOURCE_EXTENDS] = extends
            sources[site_count, SOURCE_CHILD] = child
            anchor = work.anchors[start]
            if anchor == NONE:
                goal = tables.start
            else:
                goal = next_symbol[item_index(first_item, chart[anchor, RULE], chart[anchor, DOT])]

        item = item_index(first_item, candidates[row, RULE], candidates[row, DOT])
        is_complete = next_symbol[item] == NONE
        is_built = work.built_by[lag, start, symbol] > state.number
        serves_goal = 1 + (goal == symbol) if goal < category_count and corners[goal, symbol] else 0
        pairs[row, SITE] = state.first_site + site_count - 1
        pairs[row, OUTCOME] = outcomes[item]
        pairs[row, CUE] = ((min(lag, 2) * 2 + is_complete) * 2 + is_built) * 3 + serves_goal
    return site_count


@jit_no_alloc(forceinline=True)
def _describe_site(
    tables: Record, outcomes: np.ndarray, work: _SiteWorkspace, state: _SiteState, source: int
) -> tuple[np.int64, ...]:
    """Returns the `WORD_ROLES` of the site in row `source` of `work.sources`, and then its `FEATURES`.

    A word is a position, or NONE. Symbols count from 1, and all words are one symbol.
    """
    chart, word_count, anchors = state.chart, state.word_count, work.anchors
    extends, child = work.sources[source, SOURCE_EXTENDS], work.sources[source, SOURCE_CHILD]
    if child == NONE:
        kind, start, end = SCAN, word_count, word_count
    elif extends == NONE:
        kind, start, end = PREDICT, chart[child, START], chart[child, END]
    else:
        kind, start, end = COMPLETE, chart[extends, START], chart[child, END]
    lag = word_count - end
    anchor = anchors[start]
    child_symbol = min(_column(chart, child, SYMBOL), tables.category_count)
    length_bucket = LENGTH_BUCKETS[min(end - start, len(LENGTH_BUCKETS) - 1)]
    age_bucket = AGE_BUCKETS[min(len(chart) - 1 - max(extends, child), len(AGE_BUCKETS) - 1)]
    return (
        np.int64(start - 1),  # before
        np.int64(start if start < word_count else NONE),  # first
        np.int64(end - 1),  # last
        np.int64(end if lag > 0 else NONE),  # next
        np.int64(word_count - 1 if lag > 1 else NONE),  # latest
        np.int64(_column(chart, child if kind == COMPLETE else anchor, START)),  # anchor
        np.int64(1 + child_symbol),  # child
        np.int64(_rule_symbol(tables, chart, child, 1)),  # child_corner
        np.int64(0 if kind == SCAN else work.uses[lag, child_symbol]),  # child_use
        np.int64(_outcome(tables, outcomes, chart, anchor)),  # anchor
        np.int64(_rule_symbol(tables, chart, anchor, _column(chart, anchor, DOT))),  # anchor_child
        np.int64(_outcome(tables, outcomes, chart, anchors[_column(chart, anchor, START)])),  # anchor_anchor
        np.int64(_outcome(tables, outcomes, chart, anchors[end])),  # at_end
        np.int64(_outcome(tables, outcomes, chart, len(chart) - 1)),  # last_edge
        np.int64(1 + work.tags[end - 1 if kind == SCAN else end]),  # next_tag
        np.int64((kind * (WINDOW + 1) + lag) * 3 + state.scan_status),  # place
        np.int64(length_bucket * (AGE_BUCKETS[-1] + 1) + age_bucket),  # size
    )


@jit_no_alloc(forceinline=True)
def _column(chart: np.ndarray, edge: int, column: int) -> int:
    return NONE if edge == NONE else chart[edge, column]


@jit_no_alloc(forceinline=True)
def _outcome(tables: Record, outcomes: np.ndarray, chart: np.ndarray, edge: int) -> int:
    """Returns the edge's outcome, or 0 for a leaf or no edge."""
    rule = _column(chart, edge, RULE)
    return 0 if rule == NONE else outcomes[item_index(tables.first_item, rule, chart[edge, DOT])]


@jit_no_alloc(forceinline=True)
def _rule_symbol(tables: Record, chart: np.ndarray, edge: int, place: int) -> int:
    """Returns the symbol at `place` of the edge's rule, both counting from 1, or 0 for a leaf or no edge."""
    rule = _column(chart, edge, RULE)
    if rule == NONE:
        return 0
    return 1 + min(tables.last_symbol[item_index(tables.first_item, rule, place)], tables.category_count)
