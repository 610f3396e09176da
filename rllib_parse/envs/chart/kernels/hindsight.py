"""Labels a finished episode's states with the shortest derivations inside the agent's own chart.

No edge outside that chart is considered, so the labels need neither the oracle nor the sentence's forest.
"""

import numpy as np

from rllib_parse.envs.chart.kernels.chart import edge_key, new_chart, replay_choice
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START
from rllib_parse.envs.chart.kernels.forest import prune_forest
from rllib_parse.envs.chart.kernels.oracle import SHORTEST, new_oracle_cache, shortest_finish
from rllib_parse.utils.compiled import NONE, Record, jit, look_up, new_table, put, span_key

# What the paper charges for any edge. Its higher charge for a useless edge would leak the forest.
WASTED_EDGE_COST = 0.25


@jit
def hindsight_costs(
    pool: Record, tables: Record, sentence: np.ndarray, choices: np.ndarray, steps: np.ndarray
) -> list[np.ndarray]:
    """Returns the costs [candidates] in the state before each of `steps`, which must be in ascending order.

    A candidate costs nothing if it is on a shortest derivation in the final chart. The list is empty if the
    episode found no parse.
    """
    costs_by_step = [np.empty(0, np.float32) for _ in range(0)]  # An empty list that Numba can type.
    final_chart = new_chart(tables, sentence, pool.end_is_marked, pool.word_budget)
    _replay(final_chart, choices)
    if not final_chart.is_parsed:
        return costs_by_step

    forest = _forest_of_chart(final_chart)
    oracle_cache = new_oracle_cache()
    chart = new_chart(tables, sentence, pool.end_is_marked, pool.word_budget)
    steps_replayed = 0
    for step in steps:
        _replay(chart, choices[steps_replayed:step])
        steps_replayed = step
        _, verdicts = shortest_finish(forest, chart, oracle_cache)
        costs = np.empty(len(verdicts), np.float32)
        for choice in range(len(verdicts)):
            costs[choice] = 0 if verdicts[choice] == SHORTEST else WASTED_EDGE_COST
        if chart.can_scan and verdicts[0] != SHORTEST:  # The scan would fail.
            costs[0] = -pool.reward_invalid
        costs_by_step.append(costs)
    return costs_by_step


@jit
def _replay(chart: Record, choices: np.ndarray) -> None:
    for choice in choices:
        replay_choice(chart, choice)


@jit
def _forest_of_chart(chart: Record) -> Record:
    """Returns the `FOREST` of all the parses that use only the chart's edges. See `forest.py`."""
    tables, edges = chart.tables, chart.edges
    item_count = len(tables.lhs)
    nodes = np.empty((2 * chart.edge_count, 3), np.int32)  # An edge adds at most one constituent.
    steps = np.empty(len(nodes), np.int32)
    node_of = new_table(len(nodes))
    node_count = 0

    def find_node(label: int, start: int, end: int) -> int:
        return look_up(node_of, span_key(label, start, end))

    def add_node(label: int, start: int, end: int, step_count: int) -> None:
        nonlocal node_count
        if find_node(label, start, end) == NONE:
            nodes[node_count, 0], nodes[node_count, 1], nodes[node_count, 2] = label, start, end
            steps[node_count] = step_count
            put(node_of, span_key(label, start, end), node_count)
            node_count += 1

    labels = np.empty(chart.edge_count, np.int64)
    for edge in range(chart.edge_count):
        label = edge_key(tables, edges[edge]) // span_key(1, 0, 0)  # The key without its span.
        labels[edge] = label
        add_node(label, edges[edge, START], edges[edge, END], 1)
        if edges[edge, RULE] != NONE and tables.next_symbol[label] == NONE:
            add_node(item_count + tables.lhs[label], edges[edge, START], edges[edge, END], 0)

    links = [(0, 0, 0) for _ in range(0)]  # An empty list that Numba can type.
    for edge in range(chart.edge_count):
        if edges[edge, RULE] == NONE:
            continue
        item = labels[edge]
        start, end = edges[edge, START], edges[edge, END]
        node = find_node(item, start, end)
        child_label = item_count + tables.last_symbol[item]
        if edges[edge, DOT] == 1:
            links.append((node, NONE, find_node(child_label, start, end)))
        else:
            for split in range(start + 1, end):
                extends = find_node(item - 1, start, split)
                if extends != NONE and find_node(child_label, split, end) != NONE:
                    links.append((node, extends, find_node(child_label, split, end)))
        if tables.next_symbol[item] == NONE:
            links.append((find_node(item_count + tables.lhs[item], start, end), NONE, node))

    word_count = len(chart.sentence)
    root = find_node(item_count + tables.start, 0, word_count)
    return prune_forest(nodes[:node_count], steps[:node_count], np.array(links, np.int32), root, word_count)
