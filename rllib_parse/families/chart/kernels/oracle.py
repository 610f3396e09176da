"""The exact oracle: a shortest derivation in the forest, where the chart's edges cost nothing.

No shortest derivation uses an edge twice, because rules are never empty. So summing costs over a
derivation counts its actions exactly.
"""

import numpy as np

from rllib_parse.families.chart.kernels.chart import edge_key
from rllib_parse.families.chart.kernels.edges import KIND, SCAN
from rllib_parse.families.chart.kernels.forest import CHILD, EXTENDS, PARENT, mark_below
from rllib_parse.utils.compiled import NONE, Record, compiled, inlined, look_up

UNREACHED = 1 << 40


@inlined
def is_useful(forest: Record, tables: Record, edge: np.ndarray) -> bool:
    return look_up(forest.node_of, edge_key(tables, edge)) != NONE


@compiled
def shortest_finish(forest: Record, chart: Record) -> tuple[int, np.ndarray]:
    """The least number of actions that finish, or NONE, and which candidates lie on such a finish."""
    chosen = np.zeros(chart.candidate_count, np.bool_)
    if forest.root == NONE:
        return NONE, chosen
    links, steps, node_of, tables = forest.links, forest.steps, forest.node_of, chart.tables
    costs = _costs(forest, chart)

    tight, tight_count = np.empty_like(links), 0
    for link in range(len(links)):
        parent = links[link, PARENT]
        if costs[parent] == steps[parent] + costs[links[link, EXTENDS]] + costs[links[link, CHILD]]:
            for column in range(3):
                tight[tight_count, column] = links[link, column]
            tight_count += 1
    needed = np.zeros(len(steps), np.bool_)
    needed[forest.root] = True
    mark_below(tight[:tight_count], needed)

    remaining = costs[forest.root]
    for choice in range(len(chosen) if remaining else 0):
        row = chart.candidates[choice]
        if row[KIND] == SCAN:
            chosen[choice] = chart.words_read < forest.word_count
        else:
            node = look_up(node_of, edge_key(tables, row))
            chosen[choice] = node != NONE and needed[node]
    return remaining, chosen


@compiled
def _costs(forest: Record, chart: Record) -> np.ndarray:
    """By node, the fewest actions that put it in the chart. The spare last place is NONE's, at 0."""
    links, steps = forest.links, forest.steps
    costs = np.ones(len(steps) + 1, np.int64)  # Only leaves are no link's parent, and they keep this.
    for link in range(len(links)):
        costs[links[link, PARENT]] = UNREACHED
    costs[NONE] = 0
    for edge in range(chart.edge_count):
        costs[look_up(forest.node_of, edge_key(chart.tables, chart.edges[edge]))] = 0
    # The links are close to bottom-up order, so relaxing them until nothing changes takes a few
    # passes, and needs neither the heap nor the index by child of Knuth's algorithm.
    changed = True
    while changed:
        changed = False
        for link in range(len(links)):
            parent = links[link, PARENT]
            cost = steps[parent] + costs[links[link, EXTENDS]] + costs[links[link, CHILD]]
            if cost < costs[parent]:
                costs[parent], changed = cost, True
    return costs
