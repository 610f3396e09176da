"""The boundary encoder's cues for each candidate.

They are computed from an observation and the grammar alone, so they can tell nothing that is unread.
They ask only whether rules exist, never how often one was used, and they build no constituent: a rule
is matched against tags, the agent's own constituents, and the sets of `lookahead`.
"""

from typing import NamedTuple

import numpy as np

from rllib_parse.envs.chart.features.boundary_inputs import boundary_marks as boundary_marks
from rllib_parse.envs.chart.grammar.tables import item_of
from rllib_parse.envs.chart.kernels.anchoring import find_anchors
from rllib_parse.envs.chart.kernels.cue_rules import Rules, is_well_formed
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
    nearest_end,
    refill_stretches,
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
)
from rllib_parse.utils.compiled import (
    NONE,
    Record,
    jit,
    jit_inline,
    jit_no_alloc,
    look_up,
    new_table,
    put,
)

# Each cue's group and number of values. A scan is cued as the start symbol over the words read.
BOUNDARY_CUES = {
    "kind": ("place", 3),
    "left": ("place", 4),  # The symbols after its dot.
    "lag": ("place", 5),  # The words read beyond its end.
    "first": ("place", 2),  # Whether it starts the sentence.
    "end_seen": ("place", 2),
    "wanted": ("wanted", 4),  # As in `cues`, but only by edges that the words read have not ruled out.
    "passed": ("wanted", 3),  # Whether anchored edges stop before its end, at it, or beyond it.
    "serves": ("wanted", 3),  # Whether an edge that waits for it can go on from its end: no, maybe, surely.
    "maybe": ("lookahead", 8),  # Whether its rule may end before the last word read, with it, and after it.
    "sure": ("lookahead", 5),  # If tags and constituents match all its rule, 1 + the words left over.
    "length": ("lookahead", 5),  # The words in that match.
    "unmatched": ("lookahead", 4),  # The symbols that are left when that match fails.
    "longest": ("lookahead", 2),  # Whether no match from its start goes further.
    "known": ("known", 3),  # Whether its category has a live edge from its start: as far as it, or complete.
    "covered": ("known", 2),  # Whether its last word has a category already.
    "taken": ("known", 2),  # Whether a live edge has its child already.
    "age": ("known", 3),  # The edges added since its newer source.
}
CUE_SIZES = np.array([size for _, size in BOUNDARY_CUES.values()])
CUE_BITS, CUE_MASK = 3, 7  # No cue has more than eight values.


# The columns of `matches`: the candidate, its item, and the results of `rule_ends`.
ROW, ITEM, MAY_END, DOES_END, UNMATCHED = range(5)


class _State(NamedTuple):
    """What is known of one state. Each state reuses the arrays of the last."""

    tags: np.ndarray  # [words back, categories], as are the next two: `sure` and `maybe` of `fill_stretches`.
    maybe: np.ndarray
    sure: np.ndarray  # The tags, and the chart's constituents.
    onward: np.ndarray  # [positions, categories], as are the next three: the ends that waiting edges can use.
    reached: np.ndarray  # The furthest end of a live edge.
    taken: np.ndarray  # Whether a live edge that ends here has it as its last child.
    wanted: np.ndarray
    covered: np.ndarray  # [positions], as are the next two.
    longest: np.ndarray
    anchors: np.ndarray
    followed: np.ndarray  # [categories]
    live: np.ndarray  # The edges that are not ruled out.
    scratch: np.ndarray  # [edges]
    matches: np.ndarray  # One row for each candidate that is not ruled out.


@jit
def boundary_cues(
    tables: Record,
    corners: np.ndarray,
    roles: np.ndarray,
    kept: np.ndarray,
    looks_ahead: bool,
    words: np.ndarray,
    edges: np.ndarray,
    views: np.ndarray,
    candidates: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of cues, and each candidate's index into them. It takes what `host_views` gives.

    A cue that is not `kept` is zero. Row 0, all zeros, is for every edge that no parse can use.
    """
    rules = Rules(
        tables.start,
        tables.category_count,
        tables.first_item,
        tables.next_symbol,
        tables.last_symbol,
        tables.symbols_left,
        corners,
        roles,
    )
    if not is_well_formed(rules, words, edges, views, candidates):
        raise IndexError("an observation does not fit the model's grammar, or its own counts")
    shape = 1 + (views[:, WORDS_TO] - views[:, WORDS_FROM]).max(), tables.category_count
    tags, maybe, sure, onward = np.empty((4, *shape), np.int64)
    state = _State(
        tags,
        maybe,
        sure,
        onward,
        np.empty(shape, np.int16),
        np.empty(shape, np.bool_),
        np.empty(shape, np.int8),
        np.empty(shape[0], np.bool_),
        np.empty(shape[0], np.int64),
        np.empty(shape[0], np.int64),
        np.empty(shape[1], np.int64),
        np.empty_like(edges),
        np.empty(len(edges), np.int64),
        np.empty((1 + (views[:, CANDIDATES_TO] - views[:, CANDIDATES_FROM]).max(), UNMATCHED + 1), np.int64),
    )
    keys = np.full(len(candidates), NONE, np.int64)
    _fill_keys(rules, state, looks_ahead, words, edges, views, candidates, keys)

    mask = 0
    for is_kept in kept:
        mask = mask << CUE_BITS | is_kept * CUE_MASK
    distinct = np.empty((len(keys) + 1, len(CUE_SIZES)), np.int8)
    distinct[0] = 0
    count = _number_keys(keys, mask, new_table(min(len(keys) // 4, 1 << 13)), distinct)
    return distinct[:count], keys


@jit_no_alloc
def _fill_keys(
    rules: Rules,
    state: _State,
    looks_ahead: bool,
    words: np.ndarray,
    edges: np.ndarray,
    views: np.ndarray,
    candidates: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Gives each candidate that is not ruled out its cues, as one number."""
    for at in range(len(views)):
        view, before = views[at], views[at - 1]
        read, chart, rows = (
            words[view[WORDS_FROM] : view[WORDS_TO]],
            edges[view[EDGES_FROM] : view[EDGES_TO]],
            candidates[view[CANDIDATES_FROM] : view[CANDIDATES_TO]],
        )
        end_seen = view[END_SEEN] > 0
        if not (
            at
            and view[WORDS_FROM] == before[WORDS_FROM]
            and view[WORDS_TO] == before[WORDS_TO]
            and view[END_SEEN] == before[END_SEEN]
        ):
            # `onward` is spare room here: the chart is read into it afterwards.
            refill_stretches(
                rules.roles,
                rules.start,
                read,
                end_seen,
                state.tags,
                state.maybe,
                state.followed,
                state.onward[0],
            )
        frontier = _read_chart(rules, state, looks_ahead, read, end_seen, chart)
        for match in state.matches[: _match_candidates(rules, state, looks_ahead, read, end_seen, rows)]:
            keys[view[CANDIDATES_FROM] + match[ROW]] = _key(
                rules, state, rows[match[ROW]], match, len(read), end_seen, len(chart), frontier
            )


@jit_no_alloc
def _read_chart(
    rules: Rules, state: _State, looks_ahead: bool, read: np.ndarray, end_seen: bool, chart: np.ndarray
) -> int:
    """Returns the furthest end of an anchored edge."""
    size, categories, unread, live_count = len(read), rules.category_count, 0 if end_seen else UNREAD, 0
    for position in range(size + 1):
        state.covered[position], state.longest[position] = False, REACH
        for category in range(categories):
            state.sure[position, category], state.onward[position, category] = (
                state.tags[position, category],
                0,
            )
        for category in range(categories):
            state.reached[position, category], state.taken[position, category] = NONE, False
    for edge in chart:
        start, end, symbol, rule = edge[START], edge[END], edge[SYMBOL], edge[RULE]
        if rule == NONE or size - start > REACH:
            continue
        item = item_of(rules.first_item, rule, edge[DOT])
        following, child, followed = rules.next_symbol[item], rules.last_symbol[item], state.followed[symbol]
        if following == NONE:
            state.sure[size - start, symbol] |= 1 << (size - end)
            state.covered[end] = True
        if (
            looks_ahead
            and not rule_ends(rules, state.maybe, read, unread, item, 1 << (size - end))[0] & followed
        ):
            continue
        for column in range(len(EDGE_COLUMNS)):
            state.live[live_count, column] = edge[column]
        live_count += 1
        state.reached[start, symbol] = max(state.reached[start, symbol], end)
        if child < categories:
            state.taken[end, child] = True
        if 0 <= following < categories and looks_ahead:
            starts = state.maybe[size - end, following]
            state.onward[end, following] |= _viable(
                rules, state.maybe, read, unread, item + 1, starts, followed
            )
    return find_anchors(
        rules, state.live[:live_count], False, state.wanted[: size + 1], state.anchors, state.scratch
    )


@jit_inline
def _viable(
    rules: Rules, maybe: np.ndarray, words: np.ndarray, unread: int, item: int, starts: int, followed: int
) -> int:
    """Those of `starts` from which the rest of the item's rule may reach an end that can be followed."""
    viable, left = starts & UNREAD, starts & ~UNREAD
    while left:
        start = left & -left
        viable |= start if rule_ends(rules, maybe, words, unread, item, start)[0] & followed else 0
        left ^= start
    return viable


@jit_no_alloc
def _match_candidates(
    rules: Rules, state: _State, looks_ahead: bool, read: np.ndarray, end_seen: bool, rows: np.ndarray
) -> int:
    """Fills `state.matches`, and returns their number."""
    size, unread, roles, matches, count = len(read), 0 if end_seen else UNREAD, rules.roles, state.matches, 0
    for row in range(len(rows)):
        start, back, symbol, rule = (
            rows[row, START],
            size - rows[row, END],
            rows[row, SYMBOL],
            rows[row, RULE],
        )
        item = NONE if rule == NONE else item_of(rules.first_item, rule, rows[row, DOT])
        may_end, does_end, unmatched = UNREAD, 0, 0
        if rule != NONE and back <= REACH and looks_ahead:
            can_start = (
                roles[read[start - 1], symbol] & PRECEDES if start else roles[symbol, rules.start] & BEGINS
            )
            followed = state.followed[symbol] if can_start else 0
            may_end = rule_ends(rules, state.maybe, read, unread, item, 1 << back)[0] & followed
            if not may_end:
                continue
            does_end, unmatched = rule_ends(rules, state.sure, read, 0, item, 1 << back)
            does_end &= followed
            if does_end:
                state.longest[start] = min(state.longest[start], nearest_end(does_end))
        matches[count, ROW], matches[count, ITEM], matches[count, MAY_END] = row, item, may_end
        matches[count, DOES_END], matches[count, UNMATCHED] = does_end, unmatched
        count += 1
    return count


@jit_inline
def _key(
    rules: Rules,
    state: _State,
    row: np.ndarray,
    match: np.ndarray,
    size: int,
    end_seen: bool,
    edge_count: int,
    frontier: int,
) -> int:
    item, may_end, does_end, unmatched = match[ITEM], match[MAY_END], match[DOES_END], match[UNMATCHED]
    symbol, start, end, left, is_taken = rules.start, 0, size, 0, False
    if item != NONE:
        symbol, start, end = row[SYMBOL], row[START], row[END]
        left, child = rules.symbols_left[item], rules.last_symbol[item]
        is_taken = (child < rules.category_count) & state.taken[end, min(child, rules.category_count - 1)]
    spare = nearest_end(does_end) if does_end else NONE
    goals = state.onward[start, symbol]
    is_known = (size - start <= REACH) & state.sure[size - start, symbol] >> (size - end)
    key = np.int64(0)
    for cue in (
        np.int64(row[KIND] & 3),
        np.int64(min(left, 3)),
        np.int64(min(size - end, 4)),
        np.int64(start == 0),
        np.int64(end_seen),
        np.int64(state.wanted[start, symbol]),
        np.int64(frontier >= end) + (frontier > end),
        np.int64(goals & does_end != 0) + (goals & (does_end | may_end) != 0),
        np.int64((may_end & ~(UNREAD | 1) > 0) + 2 * (may_end & 1) + 4 * (may_end >= UNREAD)),
        np.int64(1 + min(spare, 3)),
        np.int64(min(size - spare - end, 4) if does_end else 0),
        np.int64(min(unmatched, 3)),
        np.int64(spare == state.longest[start]),
        np.int64((state.reached[start, symbol] >= end) * (1 + is_known)),
        np.int64(state.covered[end]),
        np.int64(is_taken),
        np.int64(min(max(edge_count - 1 - max(row[EXTENDS], row[CHILD]), 0), 2)),
    ):
        key = key << CUE_BITS | cue
    return int(key)


@jit_no_alloc
def _number_keys(keys: np.ndarray, mask: int, seen: np.ndarray, distinct: np.ndarray) -> int:
    """Replaces each key with its row of `distinct`, and returns the number of those."""
    count, last = 1, len(CUE_SIZES) - 1
    for row in range(len(keys)):
        if keys[row] == NONE:
            keys[row] = 0
            continue
        key = keys[row] & mask
        keys[row] = look_up(seen, key)
        if keys[row] == NONE:
            if 2 * count < len(seen):  # Past that, a repeated row costs only a little time.
                put(seen, key, count)
            for column in range(len(CUE_SIZES)):
                distinct[count, column] = key >> CUE_BITS * (last - column) & CUE_MASK
            keys[row], count = count, count + 1
    return count
