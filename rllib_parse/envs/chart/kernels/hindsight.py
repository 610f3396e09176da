"""The shortest derivations inside a chart that an agent has finished. No edge outside it is considered."""

import numba
import numpy as np

from rllib_parse.envs.chart.kernels.chart import apply_choice, edge_key, new_chart
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START
from rllib_parse.envs.chart.kernels.forest import _prune
from rllib_parse.envs.chart.kernels.oracle import SHORTEST, new_route, shortest_finish
from rllib_parse.utils.compiled import (
    NONE,
    Record,
    jit,
    look_up,
    new_table,
    put,
    span_key,
)

WASTED_EDGE = 0.25  # What the paper charges for any edge. Its shaped rewards would be a hint.


@jit
def hindsight_costs(
    pool: Record, tables: Record, sentence: np.ndarray, choices: np.ndarray, steps: np.ndarray
) -> list[np.ndarray]:
    """For the state before each of `steps`, its candidates' costs. Empty if the episode found no parse."""
    found = [np.empty(0, np.float32) for _ in range(0)]
    whole = new_chart(tables, sentence, pool.end_is_marked, pool.word_budget)
    _play(whole, choices)
    if not whole.is_parsed:
        return found
    forest, route, done = _own_forest(whole), new_route(), 0
    chart = new_chart(tables, sentence, pool.end_is_marked, pool.word_budget)
    for step in steps:
        _play(chart, choices[done:step])
        chosen, done = shortest_finish(forest, chart, route)[1] == SHORTEST, step
        costs = np.empty(len(chosen), np.float32)
        for choice in range(len(chosen)):
            costs[choice] = 0 if chosen[choice] else WASTED_EDGE
        if chart.can_scan and not chosen[0]:
            costs[0] = -pool.reward_invalid
        found.append(costs)
    return found


@jit
def _play(chart: Record, choices: np.ndarray) -> None:
    for choice in choices:
        if choice >= chart.candidate_count:
            raise ValueError("a recorded choice is not licensed: the trajectory is from another task")
        if choice >= 0:
            apply_choice(chart, numba.int64(choice))


@jit
def _own_forest(chart: Record) -> Record:
    """Every way to make each of the chart's edges from its others, as `forest.py` lays a forest out."""
    tables, edges, item_count = chart.tables, chart.edges, len(chart.tables.lhs)
    nodes, steps = np.empty((2 * chart.edge_count, 3), np.int32), np.empty(2 * chart.edge_count, np.int32)
    node_of, count = new_table(len(nodes)), 0

    def node(label: int, start: int, end: int) -> int:
        return look_up(node_of, span_key(label, start, end))

    def add(label: int, start: int, end: int, cost: int) -> None:
        nonlocal count
        if node(label, start, end) == NONE:
            nodes[count, 0], nodes[count, 1], nodes[count, 2], steps[count] = label, start, end, cost
            put(node_of, span_key(label, start, end), count)
            count += 1

    labels = np.empty(chart.edge_count, np.int64)
    for edge in range(chart.edge_count):
        labels[edge] = label = edge_key(tables, edges[edge]) // span_key(1, 0, 0)
        add(label, edges[edge, START], edges[edge, END], 1)
        if edges[edge, RULE] != NONE and tables.next_symbol[label] == NONE:
            add(item_count + tables.lhs[label], edges[edge, START], edges[edge, END], 0)

    links = [(0, 0, 0) for _ in range(0)]
    for edge in range(chart.edge_count):
        if edges[edge, RULE] == NONE:
            continue
        item, start, end = labels[edge], edges[edge, START], edges[edge, END]
        own, child = node(item, start, end), item_count + tables.last_symbol[item]
        if edges[edge, DOT] == 1:
            links.append((own, NONE, node(child, start, end)))
        for middle in range(start + 1, end if edges[edge, DOT] > 1 else 0):
            if node(item - 1, start, middle) != NONE and node(child, middle, end) != NONE:
                links.append((own, node(item - 1, start, middle), node(child, middle, end)))
        if tables.next_symbol[item] == NONE:
            links.append((node(item_count + tables.lhs[item], start, end), NONE, own))
    root = node(item_count + tables.start, 0, len(chart.sentence))
    forest = _prune(nodes[:count], steps[:count], np.array(links, np.int32), root)
    forest.word_count = len(chart.sentence)
    return forest
