"""The boundary encoder's cues: hand-made categorical features of each candidate.

They are computed from an observation and the grammar alone, so they reveal nothing about unread words. They
depend on which rules exist, never on rule frequencies. They also build no constituent: a rule is matched
against the words' tags, the agent's own constituents, and the sets of `kernels.lookahead`.

An edge is *live* unless the words read rule it out of every parse.
"""

from typing import NamedTuple

import numpy as np

from rllib_parse.envs.chart.grammar.tables import item_index
from rllib_parse.envs.chart.kernels.anchoring import find_anchors
from rllib_parse.envs.chart.kernels.cue_rules import CueRules, is_well_formed
from rllib_parse.envs.chart.kernels.edges import (
    CHILD,
    DOT,
    EDGE_COLUMNS,
    END,
    EXTENDS,
    KIND,
    RULE,
    START,
    SYMBOL,
)
from rllib_parse.envs.chart.kernels.lookahead import (
    BEGINS,
    PRECEDES,
    REACH,
    UNREAD,
    SpanEnds,
    nearest_end,
    refill_span_ends,
    rule_ends,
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
from rllib_parse.utils.compiled import NONE, Record, jit, jit_inline, jit_no_alloc, look_up, new_table, put

# Each cue's group and number of values. A scan is described as the start symbol over the words read.
BOUNDARY_CUES = {
    "kind": ("place", 3),
    "left": ("place", 4),  # The number of symbols after its dot.
    "lag": ("place", 5),  # The number of words read beyond its end.
    "first": ("place", 2),  # Whether it starts the sentence.
    "end_seen": ("place", 2),
    "wanted": ("wanted", 4),  # How live edges want its category at its start, by the levels of `anchoring`.
    "passed": ("wanted", 3),  # Whether anchored edges stop before its end, at it, or beyond it.
    "serves": ("wanted", 3),  # Whether an edge that waits for it can go on from its end: no, maybe, surely.
    "maybe": ("lookahead", 8),  # Whether its rule may end before the last word read, with it, and after it.
    "sure": ("lookahead", 5),  # If tags and constituents match all its rule, 1 + the words left over.
    "length": ("lookahead", 5),  # The number of words in that match.
    "unmatched": ("lookahead", 4),  # The number of symbols that are left when that match fails.
    "longest": ("lookahead", 2),  # Whether no match from its start goes further.
    "known": ("known", 3),  # Whether its category has a live edge from its start: as far as it, or complete.
    "covered": ("known", 2),  # Whether its last word has a category already.
    "taken": ("known", 2),  # Whether a live edge has its child already.
    "age": ("known", 3),  # The number of edges added since its newer source.
}
CUE_SIZES = np.array([size for _, size in BOUNDARY_CUES.values()])
CUE_BITS, CUE_MASK = 3, 7  # A candidate's cues are packed into one key. No cue has more than eight values.

# The columns of `_CueWorkspace.matches`: the candidate, its item, and the results of `rule_ends`.
ROW, ITEM, MAY_END, DOES_END, UNMATCHED = range(5)


class CueSettings(NamedTuple):
    """What an encoder works out once from its grammar and options, for `boundary_cues`."""

    corners: np.ndarray  # The FIRST sets of `corner_tables`.
    roles: np.ndarray  # The result of `word_roles`.
    is_kept: np.ndarray  # [cues]. A cue that is not kept is always zero.
    looks_ahead: bool  # Whether rules are matched against the words read. If not, every edge is live.


class _CueWorkspace(NamedTuple):
    """What is known of the current state. Each state reuses the arrays of the last."""

    span_ends: SpanEnds  # From the words alone.
    sure_ends: np.ndarray  # [words back, categories]: the ends of the tags and of the chart's constituents.
    usable_ends: np.ndarray  # [start, categories]: the ends from which an edge that waits here can go on.
    furthest_end: np.ndarray  # [start, categories]: that of a live edge.
    is_taken: np.ndarray  # [end, categories]: whether a live edge that ends here has it as its last child.
    wanted: np.ndarray  # [start, categories], from `find_anchors`.
    is_covered: np.ndarray  # [end]: whether a constituent ends here.
    least_spare: np.ndarray  # [start]: the fewest words that a sure match from here leaves over.
    anchors: np.ndarray  # [positions], from `find_anchors`.
    live_edges: np.ndarray  # [edges, 5]
    scratch: np.ndarray  # [edges]
    matches: np.ndarray  # One row for each live candidate.


class _Progress(NamedTuple):
    """How far the current state has got."""

    word_count: int
    end_seen: bool
    edge_count: int
    frontier: int  # The furthest end of an anchored edge.


@jit
def boundary_cues(tables: Record, settings: CueSettings, batch: FlatBatch) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distinct rows of cues [rows, cues], and each candidate's index into them.

    Row 0 is all zeros, and stands for every candidate that is not live.

    Raises:
        IndexError: If the batch does not fit the grammar.
    """
    rules = CueRules(
        tables.start,
        tables.category_count,
        tables.first_item,
        tables.next_symbol,
        tables.last_symbol,
        tables.symbols_left,
        settings.corners,
        settings.roles,
    )
    if not is_well_formed(rules, batch):
        raise IndexError("an observation does not fit the model's grammar, or its own counts")
    keys = np.full(len(batch.candidates), NONE, np.int64)
    _fill_keys(rules, _new_workspace(batch, tables.category_count), settings.looks_ahead, batch, keys)

    kept_bits = 0
    for is_kept in settings.is_kept:
        kept_bits = (kept_bits << CUE_BITS) | (is_kept * CUE_MASK)
    distinct = np.empty((len(keys) + 1, len(CUE_SIZES)), np.int8)
    distinct[0] = 0
    count = _number_keys(keys, kept_bits, new_table(min(len(keys) // 4, 1 << 13)), distinct)
    return distinct[:count], keys


@jit
def _new_workspace(batch: FlatBatch, category_count: int) -> _CueWorkspace:
    """Allocates arrays that are large enough for any state of the batch."""
    views = batch.views
    positions = 1 + (views[:, WORDS_TO] - views[:, WORDS_FROM]).max()
    most_candidates = (views[:, CANDIDATES_TO] - views[:, CANDIDATES_FROM]).max()
    shape = positions, category_count
    # Each array is allocated alone: Numba treats the parts of an unpacked array as strided, which is slower.
    span_ends = SpanEnds(
        tags=np.empty(shape, np.int64),
        possible=np.empty(shape, np.int64),
        followed=np.empty(category_count, np.int64),
        is_open=np.empty(category_count, np.int64),
    )
    return _CueWorkspace(
        span_ends=span_ends,
        sure_ends=np.empty(shape, np.int64),
        usable_ends=np.empty(shape, np.int64),
        furthest_end=np.empty(shape, np.int16),
        is_taken=np.empty(shape, np.bool_),
        wanted=np.empty(shape, np.int8),
        is_covered=np.empty(positions, np.bool_),
        least_spare=np.empty(positions, np.int64),
        anchors=np.empty(positions, np.int64),
        live_edges=np.empty_like(batch.edges),
        scratch=np.empty(len(batch.edges), np.int64),
        matches=np.empty((1 + most_candidates, UNMATCHED + 1), np.int64),
    )


@jit_no_alloc
def _fill_keys(
    rules: CueRules, work: _CueWorkspace, looks_ahead: bool, batch: FlatBatch, keys: np.ndarray
) -> None:
    """Writes each live candidate's cues into `keys`, packed into one number."""
    views = batch.views
    for state in range(len(views)):
        view, previous = views[state], views[state - 1]
        words = batch.words[view[WORDS_FROM] : view[WORDS_TO]]
        chart = batch.edges[view[EDGES_FROM] : view[EDGES_TO]]
        candidates = batch.candidates[view[CANDIDATES_FROM] : view[CANDIDATES_TO]]
        end_seen = view[END_SEEN] > 0
        has_same_words = (
            state > 0
            and view[WORDS_FROM] == previous[WORDS_FROM]
            and view[WORDS_TO] == previous[WORDS_TO]
            and view[END_SEEN] == previous[END_SEEN]
        )
        if not has_same_words:
            refill_span_ends(rules.roles, rules.start, words, end_seen, work.span_ends)
        frontier = _read_chart(rules, work, looks_ahead, words, end_seen, chart)
        progress = _Progress(len(words), end_seen, len(chart), frontier)
        match_count = _match_candidates(rules, work, looks_ahead, words, end_seen, candidates)
        for match in work.matches[:match_count]:
            row = match[ROW]
            keys[view[CANDIDATES_FROM] + row] = _pack_cues(rules, work, progress, candidates[row], match)


@jit_no_alloc
def _read_chart(
    rules: CueRules,
    work: _CueWorkspace,
    looks_ahead: bool,
    words: np.ndarray,
    end_seen: bool,
    chart: np.ndarray,
) -> int:
    """Fills the workspace from a state's edges, and returns the furthest end of an anchored live edge."""
    word_count, category_count = len(words), rules.category_count
    tags, possible, followed, _ = work.span_ends
    unread = 0 if end_seen else UNREAD
    for position in range(word_count + 1):
        work.is_covered[position] = False
        work.least_spare[position] = REACH
        for category in range(category_count):
            work.sure_ends[position, category] = tags[position, category]
            work.usable_ends[position, category] = 0
        for category in range(category_count):
            work.furthest_end[position, category] = NONE
            work.is_taken[position, category] = False

    live_count = 0
    for edge in chart:
        start, end, symbol, rule = edge[START], edge[END], edge[SYMBOL], edge[RULE]
        if rule == NONE or word_count - start > REACH:
            continue
        item = item_index(rules.first_item, rule, edge[DOT])
        needed, child = rules.next_symbol[item], rules.last_symbol[item]
        end_bit = 1 << (word_count - end)
        if needed == NONE:
            work.sure_ends[word_count - start, symbol] |= end_bit
            work.is_covered[end] = True
        if looks_ahead and not rule_ends(rules, possible, words, unread, item, end_bit)[0] & followed[symbol]:
            continue
        for column in range(len(EDGE_COLUMNS)):
            work.live_edges[live_count, column] = edge[column]
        live_count += 1
        work.furthest_end[start, symbol] = max(work.furthest_end[start, symbol], end)
        if child < category_count:
            work.is_taken[end, child] = True
        if 0 <= needed < category_count and looks_ahead:
            work.usable_ends[end, needed] |= _usable_ends(rules, work.span_ends, words, unread, edge, item)
    live_edges, wanted = work.live_edges[:live_count], work.wanted[: word_count + 1]
    return find_anchors(rules, live_edges, False, wanted, work.anchors, work.scratch)


@jit_inline
def _usable_ends(
    rules: CueRules, span_ends: SpanEnds, words: np.ndarray, unread: int, edge: np.ndarray, item: int
) -> int:
    """Returns the ends of the edge's next category from which its rule may reach an end that is followed."""
    ends = span_ends.possible[len(words) - edge[END], rules.next_symbol[item]]
    followed = span_ends.followed[edge[SYMBOL]]
    usable = ends & UNREAD
    untried = ends & ~UNREAD
    while untried:
        end_bit = untried & -untried
        if rule_ends(rules, span_ends.possible, words, unread, item + 1, end_bit)[0] & followed:
            usable |= end_bit
        untried ^= end_bit
    return usable


@jit_no_alloc
def _match_candidates(
    rules: CueRules,
    work: _CueWorkspace,
    looks_ahead: bool,
    words: np.ndarray,
    end_seen: bool,
    candidates: np.ndarray,
) -> int:
    """Matches the candidates' rules against the words, into `work.matches`. Returns how many are live."""
    roles, matches, span_ends = rules.roles, work.matches, work.span_ends
    unread = 0 if end_seen else UNREAD
    count = 0
    for row in range(len(candidates)):
        start, symbol, rule = candidates[row, START], candidates[row, SYMBOL], candidates[row, RULE]
        lag = len(words) - candidates[row, END]
        item = NONE if rule == NONE else item_index(rules.first_item, rule, candidates[row, DOT])
        may_end, does_end, unmatched = UNREAD, 0, 0
        if rule != NONE and lag <= REACH and looks_ahead:
            if start:
                can_start = roles[words[start - 1], symbol] & PRECEDES
            else:
                can_start = roles[symbol, rules.start] & BEGINS
            followed = span_ends.followed[symbol] if can_start else 0
            may_end = rule_ends(rules, span_ends.possible, words, unread, item, 1 << lag)[0] & followed
            if not may_end:
                continue
            does_end, unmatched = rule_ends(rules, work.sure_ends, words, 0, item, 1 << lag)
            does_end &= followed
            if does_end:
                work.least_spare[start] = min(work.least_spare[start], nearest_end(does_end))
        matches[count, ROW] = row
        matches[count, ITEM] = item
        matches[count, MAY_END] = may_end
        matches[count, DOES_END] = does_end
        matches[count, UNMATCHED] = unmatched
        count += 1
    return count


@jit_inline
def _pack_cues(
    rules: CueRules, work: _CueWorkspace, progress: _Progress, candidate: np.ndarray, match: np.ndarray
) -> int:
    """Returns the candidate's cues as one number, with the first of `BOUNDARY_CUES` in the highest bits."""
    word_count, end_seen, edge_count, frontier = progress
    item, may_end, does_end, unmatched = match[ITEM], match[MAY_END], match[DOES_END], match[UNMATCHED]
    symbol, start, end = rules.start, 0, word_count  # These three describe a scan.
    symbols_left, is_taken = 0, False
    if item != NONE:
        symbol, start, end = candidate[SYMBOL], candidate[START], candidate[END]
        symbols_left = rules.symbols_left[item]
        child = rules.last_symbol[item]
        is_taken = (child < rules.category_count) & work.is_taken[end, min(child, rules.category_count - 1)]

    lag = word_count - end
    spare_words = nearest_end(does_end) if does_end else NONE
    usable = work.usable_ends[start, symbol]
    is_built = (word_count - start <= REACH) & (work.sure_ends[word_count - start, symbol] >> lag)
    may_end_earlier = may_end & ~(UNREAD | 1) > 0
    age = edge_count - 1 - max(candidate[EXTENDS], candidate[CHILD])
    key = np.int64(0)
    for cue in (
        np.int64(candidate[KIND] & 3),  # kind
        np.int64(min(symbols_left, 3)),  # left
        np.int64(min(lag, 4)),  # lag
        np.int64(start == 0),  # first
        np.int64(end_seen),  # end_seen
        np.int64(work.wanted[start, symbol]),  # wanted
        np.int64(frontier >= end) + (frontier > end),  # passed
        np.int64(usable & does_end != 0) + (usable & (does_end | may_end) != 0),  # serves
        np.int64(may_end_earlier + 2 * (may_end & 1) + 4 * (may_end >= UNREAD)),  # maybe
        np.int64(1 + min(spare_words, 3)),  # sure
        np.int64(min(lag - spare_words, 4) if does_end else 0),  # length
        np.int64(min(unmatched, 3)),  # unmatched
        np.int64(spare_words == work.least_spare[start]),  # longest
        np.int64((work.furthest_end[start, symbol] >= end) * (1 + is_built)),  # known
        np.int64(work.is_covered[end]),  # covered
        np.int64(is_taken),  # taken
        np.int64(min(max(age, 0), 2)),  # age
    ):
        key = (key << CUE_BITS) | cue
    return int(key)


@jit_no_alloc
def _number_keys(keys: np.ndarray, kept_bits: int, row_of_key: np.ndarray, distinct: np.ndarray) -> int:
    """Unpacks the distinct keys into `distinct`, and replaces each key with its row. Returns the count."""
    last_column = len(CUE_SIZES) - 1
    count = 1
    for candidate in range(len(keys)):
        if keys[candidate] == NONE:
            keys[candidate] = 0
            continue
        key = keys[candidate] & kept_bits
        keys[candidate] = look_up(row_of_key, key)
        if keys[candidate] == NONE:
            # Once the hash table is half full, new rows are not entered. A repeated row only costs time.
            if 2 * count < len(row_of_key):
                put(row_of_key, key, count)
            for column in range(len(CUE_SIZES)):
                distinct[count, column] = (key >> (CUE_BITS * (last_column - column))) & CUE_MASK
            keys[candidate] = count
            count += 1
    return count
