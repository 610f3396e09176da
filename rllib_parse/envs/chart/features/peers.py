"""Groups a state's candidates by how they bear on each other. No action is tried, and nothing is built."""

import numpy as np

from rllib_parse.envs.chart.grammar.tables import item_index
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
    """Numbers the groups of the candidates that are live and are not scans.

    Returns:
        The rows of those candidates [live]; the groups that each joins [live, GROUPS]; the groups that each
        hears from [live, GROUPS]; and the number of groups. A candidate hears the offers of what it needs,
        the needs for what it offers, and the uses of its child. NONE stands for an empty group.
    """
    first_item, next_symbol, category_count = tables.first_item, tables.next_symbol, tables.category_count
    live = np.flatnonzero(is_live & (candidates[:, RULE] != NONE))
    joins = np.empty((len(live), GROUPS), np.int32)
    hears = np.empty((len(live), GROUPS), np.int32)
    # Within a state, a group's key is a position with a symbol, or else a child edge.
    positions = 1 + (views[:, WORDS_TO] - views[:, WORDS_FROM]).max()
    key_count = max(positions * (category_count + 1), (views[:, EDGES_TO] - views[:, EDGES_FROM]).max())
    group_of_key = np.full((GROUPS, key_count), NONE, np.int32)
    group_count = stop = 0
    for state in range(len(views)):
        first_member = stop
        first_group = group_count  # Any lower group is an earlier state's.
        while stop < len(live) and views[state, CANDIDATES_FROM] <= live[stop] < views[state, CANDIDATES_TO]:
            row = live[stop]
            needed = next_symbol[item_index(first_item, candidates[row, RULE], candidates[row, DOT])]
            if not 0 <= needed < category_count:
                needed = category_count  # A word, or nothing.
            offer = candidates[row, START] * (category_count + 1) + candidates[row, SYMBOL]
            need = candidates[row, END] * (category_count + 1) + needed
            child = np.int64(candidates[row, CHILD])
            for kind, key in ((OFFERS, offer), (NEEDS, need), (USES, child)):
                if group_of_key[kind, key] < first_group:
                    group_of_key[kind, key] = group_count
                    group_count += 1
                joins[stop, kind] = group_of_key[kind, key]
            # `hears` holds keys until all the state's groups are known.
            hears[stop, OFFERS], hears[stop, NEEDS], hears[stop, USES] = need, offer, child
            stop += 1
        for member in range(first_member, stop):
            for kind in range(GROUPS):
                group = group_of_key[kind, hears[member, kind]]
                hears[member, kind] = group if group >= first_group else NONE
    return live, joins, hears, group_count
