"""The exact dynamic oracle: a shortest derivation in the forest, where edges already in the chart are free.

No shortest derivation uses an edge twice, because rules are never empty. So the sum of a derivation's costs
is exactly its number of actions. A *finish* is a sequence of actions that completes a parse.
"""

import numpy as np
from numba import types
from numba.experimental import structref

from rllib_parse.envs.chart.kernels.chart import edge_key
from rllib_parse.envs.chart.kernels.edges import KIND, SCAN
from rllib_parse.envs.chart.kernels.forest import CHILD, EXTENDS, PARENT
from rllib_parse.utils.compiled import INT, MATRIX, NONE, VECTOR, Record, jit, jit_no_alloc, look_up, record

# The oracle's verdicts on a candidate: it is in no parse, in some parse, or on a shortest finish.
USELESS, USEFUL, SHORTEST = range(3)
UNREACHED = 1 << 28  # An infinite cost, which can still be summed in an int32.
SLACK = 3  # How many useful but needless edges an agent may add before the whole forest is searched again.


class OracleCacheType(types.StructRef):
    """The Numba type of the oracle's cache."""


# What the oracle keeps between the steps of an episode: the part of the forest near the shortest finishes.
ORACLE_CACHE = record(
    OracleCacheType,
    links=MATRIX,
    bound=INT,  # Every finish of up to this many actions uses only `links`.
    # By node: 0 if it is in the chart, 1 for an unread word, and otherwise UNREACHED. A last 0 is for NONE.
    initial_costs=VECTOR,
    edge_count=INT,  # How many of the chart's edges `bound` and `initial_costs` account for.
)


@jit
def new_oracle_cache() -> Record:
    """Returns an empty cache for `shortest_finish`."""
    cache = structref.new(ORACLE_CACHE)
    cache.links = np.empty((0, 3), np.int32)
    cache.bound = NONE
    cache.initial_costs = np.empty(0, np.int32)
    cache.edge_count = 0
    return cache


@jit_no_alloc(forceinline=True)
def is_useful(forest: Record, tables: Record, edge: np.ndarray) -> bool:
    """Returns whether some parse uses the edge."""
    return look_up(forest.node_of, edge_key(tables, edge)) != NONE


@jit
def shortest_finish(forest: Record, chart: Record, cache: Record) -> tuple[int, np.ndarray]:
    """Returns the fewest actions that complete a parse, or NONE, and the verdict on each candidate.

    `cache` must be new, or have been used only with this forest and this chart. With it, most steps search
    only a small part of the forest.
    """
    verdicts = np.full(chart.candidate_count, USELESS, np.int8)
    if forest.root == NONE:
        return NONE, verdicts
    if not len(cache.initial_costs):
        cache.initial_costs = np.ones(len(forest.steps) + 1, np.int32)
        cache.initial_costs[forest.links[:, PARENT]] = UNREACHED
        cache.initial_costs[NONE] = 0
    _account_for_new_edges(forest, chart, cache)

    costs = cache.initial_costs.copy()
    _inside_pass(forest, cache.links, costs)
    if costs[forest.root] > cache.bound:  # A shorter finish may lie outside the cached links.
        cache.links = forest.links
        cache.bound = UNREACHED
        _inside_pass(forest, cache.links, costs)
    remaining = costs[forest.root]
    cache.bound = min(cache.bound, remaining + SLACK)

    detours = np.full(len(costs), cache.bound - remaining + 1, np.int32)
    kept_links = np.empty_like(cache.links)
    first_kept = _outside_pass(forest, cache.links, costs, detours, kept_links)
    cache.links = kept_links[first_kept:]
    if remaining:
        _write_verdicts(forest, chart, detours, verdicts)
    return remaining, verdicts


@jit_no_alloc
def _account_for_new_edges(forest: Record, chart: Record, cache: Record) -> None:
    """Makes the chart's new edges free. Each useful one shortens a finish by at most one action."""
    for edge in range(cache.edge_count, chart.edge_count):
        node = look_up(forest.node_of, edge_key(chart.tables, chart.edges[edge]))
        cache.initial_costs[node] = 0
        cache.bound -= node != NONE
    cache.edge_count = chart.edge_count


@jit_no_alloc
def _inside_pass(forest: Record, links: np.ndarray, costs: np.ndarray) -> None:
    """Lowers each node's cost to the fewest actions that put it in the chart.

    The links of each width are relaxed until nothing changes, from the narrowest up. Only unary steps join
    nodes of the same width, so that takes a pass or two, and needs no priority queue.
    """
    steps, widths = forest.steps, forest.widths
    group_start = 0
    while group_start < len(links):
        link = group_start
        width = widths[links[link, PARENT]]
        changed = False
        while link < len(links) and widths[links[link, PARENT]] == width:
            parent = links[link, PARENT]
            cost = steps[parent] + costs[links[link, EXTENDS]] + costs[links[link, CHILD]]
            changed |= cost < costs[parent]
            costs[parent] = min(cost, costs[parent])
            link += 1
        if not changed:
            group_start = link


@jit_no_alloc
def _outside_pass(
    forest: Record, links: np.ndarray, costs: np.ndarray, detours: np.ndarray, kept_links: np.ndarray
) -> int:
    """Lowers each node's detour to the fewest actions that a finish through it takes beyond the shortest.

    `detours` must be filled with a cutoff. The links whose detour is below that are written, in order, at the
    end of `kept_links`. Returns the row of the first of them.
    """
    steps, widths = forest.steps, forest.widths
    cutoff = detours[NONE]
    detours[forest.root] = 0
    group_end = len(links) - 1
    first_kept = len(links)
    while group_end >= 0:  # From the widest down, repeating each width until nothing changes.
        link = group_end
        width = widths[links[link, PARENT]]
        row = first_kept
        changed = False
        while link >= 0 and widths[links[link, PARENT]] == width:
            parent, extends, child = links[link, PARENT], links[link, EXTENDS], links[link, CHILD]
            link -= 1
            detour = detours[parent] + steps[parent] + costs[extends] + costs[child] - costs[parent]
            # A parent that costs less than its own step is in the chart, and needs nothing beneath it.
            if detour < cutoff and costs[parent] >= steps[parent]:
                row -= 1
                kept_links[row, PARENT] = parent
                kept_links[row, EXTENDS] = extends
                kept_links[row, CHILD] = child
                changed |= extends == NONE and detour < detours[child]
                detours[child] = min(detour, detours[child])
                detours[extends] = min(detour, detours[extends])
        if not changed:
            group_end = link
            first_kept = row
    detours[NONE] = cutoff
    return first_kept


@jit_no_alloc
def _write_verdicts(forest: Record, chart: Record, detours: np.ndarray, verdicts: np.ndarray) -> None:
    for choice in range(len(verdicts)):
        row = chart.candidates[choice]
        if row[KIND] == SCAN:
            verdicts[choice] = SHORTEST if chart.words_read < forest.word_count else USELESS
        else:
            node = look_up(forest.node_of, edge_key(chart.tables, row))
            # Without a branch: USEFUL if it is in the forest, and one more, SHORTEST, if it has no detour.
            verdicts[choice] = (node != NONE) + (detours[node] == 0)
