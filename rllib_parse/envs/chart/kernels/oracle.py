"""The exact oracle: a shortest derivation in the forest, where the chart's edges cost nothing.

No shortest derivation uses an edge twice, because rules are never empty. So summing costs over a
derivation counts its actions exactly.
"""

import numpy as np
from numba import types
from numba.experimental import structref

from rllib_parse.envs.chart.kernels.chart import edge_key
from rllib_parse.envs.chart.kernels.edges import KIND, SCAN
from rllib_parse.envs.chart.kernels.forest import CHILD, EXTENDS, PARENT
from rllib_parse.utils.compiled import (
    INT,
    MATRIX,
    NONE,
    VECTOR,
    Record,
    jit,
    jit_no_alloc,
    look_up,
    record,
)

USELESS, USEFUL, SHORTEST = range(3)  # In no parse, in some parse, and on a shortest finish.
UNREACHED = 1 << 28
SLACK = 3  # The useful but needless edges that an agent may add before the whole forest is searched again.


@jit_no_alloc(forceinline=True)
def is_useful(forest: Record, tables: Record, edge: np.ndarray) -> bool:
    return look_up(forest.node_of, edge_key(tables, edge)) != NONE


class RouteType(types.StructRef):
    pass


# The part of a forest that a chart's shortest finishes keep to, for the next few steps.
ROUTE = record(
    RouteType,
    links=MATRIX,
    bound=INT,  # Every finish of up to this many actions uses only `links`.
    first_costs=VECTOR,  # By node: 0 in the chart, 1 for another leaf, or UNREACHED. Last comes NONE's 0.
    edge_count=INT,  # The chart's edges that those two allow for.
)


@jit
def new_route() -> Record:
    route = structref.new(ROUTE)
    route.links, route.edge_count, route.bound = np.empty((0, 3), np.int32), 0, NONE
    route.first_costs = np.empty(0, np.int32)
    return route


@jit
def shortest_finish(forest: Record, chart: Record, route: Record) -> tuple[int, np.ndarray]:
    """The least number of actions that finish, or NONE, and by candidate: USELESS, USEFUL or SHORTEST.

    `route` is new, or has followed this forest and this chart. It spares most steps a search of the whole.
    """
    verdicts = np.full(chart.candidate_count, USELESS, np.int8)
    if forest.root == NONE:
        return NONE, verdicts
    if not len(route.first_costs):
        route.first_costs = np.ones(len(forest.steps) + 1, np.int32)
        route.first_costs[forest.links[:, PARENT]], route.first_costs[NONE] = UNREACHED, 0
    _follow(forest, chart, route)
    costs = route.first_costs.copy()
    _relax(forest, route.links, costs)
    if costs[forest.root] > route.bound:
        route.links, route.bound = forest.links, UNREACHED
        _relax(forest, route.links, costs)
    remaining, links = costs[forest.root], route.links
    route.bound = min(route.bound, remaining + SLACK)
    detours, kept = np.full(len(costs), route.bound - remaining + 1, np.int32), np.empty_like(links)
    route.links = kept[_keep_near(forest, links, costs, detours, kept) :]
    if remaining:
        _judge(forest, chart, detours, verdicts)
    return remaining, verdicts


@jit_no_alloc
def _follow(forest: Record, chart: Record, route: Record) -> None:
    """A new edge shortens any finish by one action at most."""
    for edge in range(route.edge_count, chart.edge_count):
        node = look_up(forest.node_of, edge_key(chart.tables, chart.edges[edge]))
        route.first_costs[node], route.bound = 0, route.bound - (node != NONE)
    route.edge_count = chart.edge_count


@jit_no_alloc
def _relax(forest: Record, links: np.ndarray, costs: np.ndarray) -> None:
    """Lowers each node's cost to the fewest actions that put it in the chart.

    Only unary rules join nodes of one width, so each width settles in a pass or two, with no heap.
    """
    steps, widths, first = forest.steps, forest.widths, 0
    while first < len(links):
        link, width, changed = first, widths[links[first, PARENT]], False
        while link < len(links) and widths[links[link, PARENT]] == width:
            parent = links[link, PARENT]
            cost = steps[parent] + costs[links[link, EXTENDS]] + costs[links[link, CHILD]]
            changed |= cost < costs[parent]
            costs[parent], link = min(cost, costs[parent]), link + 1
        first = first if changed else link


@jit_no_alloc
def _keep_near(
    forest: Record, links: np.ndarray, costs: np.ndarray, detours: np.ndarray, kept: np.ndarray
) -> int:
    """Lowers each node's detour to the fewest actions that a finish through it wastes.

    Links that waste less than the detours began at go to the end of `kept`. Returns the first one's row.
    """
    steps, widths, too_far = forest.steps, forest.widths, detours[NONE]
    detours[forest.root], last, settled = 0, len(links) - 1, len(links)
    while last >= 0:
        link, width, first, changed = last, widths[links[last, PARENT]], settled, False
        while link >= 0 and widths[links[link, PARENT]] == width:
            parent, extends, child, link = (
                links[link, PARENT],
                links[link, EXTENDS],
                links[link, CHILD],
                link - 1,
            )
            detour = detours[parent] + steps[parent] + costs[extends] + costs[child] - costs[parent]
            if detour < too_far and costs[parent] >= steps[parent]:  # If not, the parent is in the chart.
                first -= 1
                kept[first, PARENT], kept[first, EXTENDS], kept[first, CHILD] = parent, extends, child
                changed |= extends == NONE and detour < detours[child]
                detours[child], detours[extends] = min(detour, detours[child]), min(detour, detours[extends])
        last, settled = (last, settled) if changed else (link, first)
    detours[NONE] = too_far
    return settled


@jit_no_alloc
def _judge(forest: Record, chart: Record, detours: np.ndarray, verdicts: np.ndarray) -> None:
    for choice in range(len(verdicts)):
        row = chart.candidates[choice]
        if row[KIND] == SCAN:
            verdicts[choice] = SHORTEST * (chart.words_read < forest.word_count)
        else:
            node = look_up(forest.node_of, edge_key(chart.tables, row))
            verdicts[choice] = (node != NONE) + (detours[node] == 0)
