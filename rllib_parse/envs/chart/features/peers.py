"""Which of a state's licensed actions bear on each other. No action is tried, and nothing is built."""

import numpy as np

from rllib_parse.envs.chart.grammar.tables import item_of
from rllib_parse.envs.chart.kernels.edges import CHILD, DOT, END, RULE, START, SYMBOL
from rllib_parse.envs.chart.kernels.views import (
    CANDIDATES_FROM,
    CANDIDATES_TO,
    EDGES_FROM,
    EDGES_TO,
    WORDS_FROM,
    WORDS_TO,
)
from rllib_parse.utils.compiled import NONE, Record, jit

# A candidate joins three groups: those that offer its category at its start, those that need its next symbol
# at its end, and those that use its child.
OFFERS, NEEDS, USES = range(3)
GROUPS = 3


@jit(boundscheck=True)
def peer_groups(
    tables: Record, views: np.ndarray, candidates: np.ndarray, is_live: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """The live edges' rows; [those, GROUPS] the groups that each joins, and those it hears; their number.

    It hears the offers of what it needs, the needs for what it offers, and its child's uses, or NONE.
    """
    first_item, next_symbol, categories = tables.first_item, tables.next_symbol, tables.category_count
    live = np.flatnonzero(is_live & (candidates[:, RULE] != NONE))
    joins, hears = np.empty((len(live), GROUPS), np.int32), np.empty((len(live), GROUPS), np.int32)
    positions = 1 + (views[:, WORDS_TO] - views[:, WORDS_FROM]).max()
    places = max(positions * (categories + 1), (views[:, EDGES_TO] - views[:, EDGES_FROM]).max())
    group_at, count, stop = np.full((GROUPS, places), NONE, np.int32), 0, 0
    for state in range(len(views)):
        first, first_group = stop, count  # Any lower group is an earlier state's.
        while stop < len(live) and views[state, CANDIDATES_FROM] <= live[stop] < views[state, CANDIDATES_TO]:
            row = live[stop]
            needed = next_symbol[item_of(first_item, candidates[row, RULE], candidates[row, DOT])]
            needed = needed if 0 <= needed < categories else categories  # A word, or nothing.
            offer = candidates[row, START] * (categories + 1) + candidates[row, SYMBOL]
            need, child = candidates[row, END] * (categories + 1) + needed, np.int64(candidates[row, CHILD])
            for kind, place in ((OFFERS, offer), (NEEDS, need), (USES, child)):
                if group_at[kind, place] < first_group:
                    group_at[kind, place], count = count, count + 1
                joins[stop, kind] = group_at[kind, place]
            hears[stop, OFFERS], hears[stop, NEEDS], hears[stop, USES] = need, offer, child
            stop += 1
        for one in range(first, stop):
            for kind in range(GROUPS):
                group = group_at[kind, hears[one, kind]]
                hears[one, kind] = group if group >= first_group else NONE
    return live, joins, hears, count
