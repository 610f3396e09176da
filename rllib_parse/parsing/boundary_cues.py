"""The boundary encoder's cues for each candidate.

They are computed from an observation and the grammar alone, so they can tell nothing that is unread.
They ask only whether rules exist, never how often one was used, and they build no constituent: a rule
is matched against tags, the agent's own constituents, and the sets of `lookahead`.
"""

from typing import Any

import numpy as np

from rllib_parse.parsing.compiled import NONE, checked, inlined, look_up, new_table, put
from rllib_parse.parsing.cues import find_wanted
from rllib_parse.parsing.edges import CHILD, DOT, END, EXTENDS, KIND, RULE, SCAN, START, SYMBOL
from rllib_parse.parsing.lookahead import (
    BEGINS,
    PRECEDES,
    REACH,
    UNREAD,
    fill_stretches,
    nearest_end,
    rule_ends,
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
# What is marked at a boundary, by category.
ENDS_HERE, STARTS_HERE, AWAITED, UNDER_WAY = range(4)


@checked
def boundary_cues(
    tables: Any,
    corners: np.ndarray,
    roles: np.ndarray,
    kept: np.ndarray,
    looks_ahead: bool,
    words: np.ndarray,
    edges: np.ndarray,
    views: np.ndarray,
    candidates: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of cues, and each candidate's index into them. `views` are as in `candidate_cues`.

    A cue that is not `kept` is zero. Row 0, all zeros, is for every edge that no parse can use.
    """
    first_item, categories = tables.first_item, tables.category_count
    positions = 1 + (views[:, 1] - views[:, 0]).max()
    sure, maybe, onward = np.empty((3, positions, categories), np.int64)
    wanted, reached = np.empty((positions, categories), np.int8), np.empty((positions, categories), np.int64)
    taken = np.zeros((positions, categories), np.int32)  # By end: the last state in which that was so.
    covered, longest = np.empty(positions, np.bool_), np.empty(positions, np.int64)
    matches = np.empty((len(candidates), 3), np.int64)
    distinct, count = np.zeros((len(candidates) + 1, len(CUE_SIZES)), np.int8), 1
    index, seen = np.zeros(len(candidates), np.int64), new_table(min(len(candidates), 1 << 15))

    for state in range(len(views)):
        read, chart = words[views[state, 0] : views[state, 1]], edges[views[state, 2] : views[state, 3]]
        size, end_seen, stamp = len(read), views[state, 6] > 0, state + 1
        unread = 0 if end_seen else UNREAD
        followed = fill_stretches(roles, tables.start, read, end_seen, sure, maybe)
        onward[: size + 1], reached[: size + 1], covered[:], longest[:] = 0, NONE, False, REACH
        live, live_count = np.empty_like(chart), 0
        for edge in chart:
            start, end, symbol, rule = edge[START], edge[END], edge[SYMBOL], edge[RULE]
            if rule == NONE or size - start > REACH:
                continue
            item = first_item[rule] + edge[DOT] - 1
            following = tables.next_symbol[item]
            if following == NONE:
                sure[size - start, symbol] |= 1 << (size - end)
                covered[end] = True
            ends = rule_ends(tables, maybe, read, unread, item, 1 << (size - end))[0] & followed[symbol]
            if ends or not looks_ahead:
                live[live_count], live_count = edge, live_count + 1
                reached[start, symbol] = max(reached[start, symbol], end)
                if tables.last_symbol[item] < categories:
                    taken[end, tables.last_symbol[item]] = stamp
                if 0 <= following < categories and looks_ahead:
                    ends = maybe[size - end, following]
                    onward[end, following] |= _viable(
                        tables, maybe, read, unread, item + 1, ends, followed[symbol]
                    )
        frontier = find_wanted(tables, corners, live[:live_count], wanted[: size + 1])

        for row in range(views[state, 4], views[state, 5]):
            start, back, symbol = candidates[row, START], size - candidates[row, END], candidates[row, SYMBOL]
            matches[row, 0], matches[row, 1], matches[row, 2] = UNREAD, 0, 0
            if candidates[row, KIND] == SCAN or back > REACH or not looks_ahead:
                continue
            item = first_item[candidates[row, RULE]] + candidates[row, DOT] - 1
            can_start = (
                roles[read[start - 1], symbol] & PRECEDES if start else roles[symbol, tables.start] & BEGINS
            )
            ends = rule_ends(tables, maybe, read, unread, item, 1 << back)[0] if can_start else 0
            matches[row, 0] = ends & followed[symbol]
            if matches[row, 0]:
                ends, matches[row, 2] = rule_ends(tables, sure, read, 0, item, 1 << back)
                matches[row, 1] = ends & followed[symbol]
                if matches[row, 1]:
                    longest[start] = min(longest[start], nearest_end(matches[row, 1]))

        for row in range(views[state, 4], views[state, 5]):
            may_end, does_end = matches[row, 0], matches[row, 1]
            if not may_end:
                continue
            kind, start, end = candidates[row, KIND], candidates[row, START], candidates[row, END]
            symbol, rule, left, child = candidates[row, SYMBOL], candidates[row, RULE], 0, categories
            if kind == SCAN:
                symbol, start, end = tables.start, 0, size
            else:
                item = first_item[rule] + candidates[row, DOT] - 1
                left, child = first_item[rule + 1] - 1 - item, tables.last_symbol[item]
            spare = nearest_end(does_end) if does_end else NONE
            goals = onward[start, symbol]
            is_known = size - start <= REACH and sure[size - start, symbol] >> (size - end) & 1
            cues = (
                np.int64(kind),
                np.int64(min(left, 3)),
                np.int64(min(size - end, 4)),
                np.int64(start == 0),
                np.int64(end_seen),
                np.int64(wanted[start, symbol]),
                np.int64(1 + np.sign(frontier - end)),
                np.int64(2 if goals & does_end else goals & may_end > 0),
                np.int64((may_end & ~(UNREAD | 1) > 0) + 2 * (may_end & 1) + 4 * (may_end >= UNREAD)),
                np.int64(1 + min(spare, 3)),
                np.int64(min(size - spare - end, 4) if does_end else 0),
                np.int64(min(matches[row, 2], 3)),
                np.int64(spare == longest[start]),
                np.int64(0 if reached[start, symbol] < end else 2 if is_known else 1),
                np.int64(covered[end]),
                np.int64(child < categories and taken[end, child] == stamp),
                np.int64(min(len(chart) - 1 - max(candidates[row, EXTENDS], candidates[row, CHILD]), 2)),
            )
            key = 0
            for column in range(len(CUE_SIZES)):
                distinct[count, column] = cues[column] * kept[column]
                key = 8 * key + distinct[count, column]
            index[row] = look_up(seen, key)
            if index[row] == NONE:
                if 2 * count < len(seen):  # Past that, a repeated row costs only a little time.
                    put(seen, key, count)
                index[row], count = count, count + 1
    return distinct[:count], index


@inlined
def _viable(
    tables: Any, maybe: np.ndarray, words: np.ndarray, unread: int, item: int, starts: int, followed: int
) -> int:
    """Those of `starts` from which the rest of the item's rule may reach an end that can be followed."""
    viable = starts & UNREAD
    for back in range(min(len(words), REACH) + 1):
        if starts >> back & 1 and rule_ends(tables, maybe, words, unread, item, 1 << back)[0] & followed:
            viable |= 1 << back
    return viable


@checked
def boundary_marks(tables: Any, edges: np.ndarray, views: np.ndarray) -> np.ndarray:
    """[boundaries of all states, 4, categories]: the chart's edges, summed up at their two ends."""
    first_item, categories = tables.first_item, tables.category_count
    marks, first = np.zeros(((1 + views[:, 1] - views[:, 0]).sum(), 4, categories), np.float32), 0
    for view in views:
        for edge in edges[view[2] : view[3]]:
            if edge[RULE] != NONE:
                start, end = first + edge[START], first + edge[END]
                following = tables.next_symbol[first_item[edge[RULE]] + edge[DOT] - 1]
                if following == NONE:
                    marks[end, ENDS_HERE, edge[SYMBOL]] = marks[start, STARTS_HERE, edge[SYMBOL]] = 1
                else:
                    marks[end, UNDER_WAY, edge[SYMBOL]] = 1
                    if following < categories:
                        marks[end, AWAITED, following] = 1
        first += 1 + view[1] - view[0]
    return marks
