"""Lists the composed actions that involve a chart's latest edge, licensed or not, for `ChartProposer`.

An action is written as a candidate's row, which has the edge that it would add. So an action that describes
no edge is left out: one that extends a complete edge, or that would make an edge no longer.
"""

import numpy as np

from rllib_parse.envs.chart.grammar.tables import item_index
from rllib_parse.envs.chart.kernels.chart import CANDIDATE_WIDTH, edge_key
from rllib_parse.envs.chart.kernels.dots import symbol_after_dot
from rllib_parse.envs.chart.kernels.edges import (
    CHILD,
    COMPLETE,
    DOT,
    END,
    EXTENDS,
    KIND,
    PREDICT,
    RULE,
    START,
    SYMBOL,
)
from rllib_parse.utils.compiled import NONE, Record, jit

MAX_GAP = 2  # Wider gaps and overlaps between two edges are not told apart.
GAPS = 2 * MAX_GAP + 1
SITUATIONS = 2 * (1 + GAPS)  # Whether the child is complete, by a predict or a complete action's gap.
CHILD_SYMBOL, WANTED_SYMBOL, SITUATION = range(3)  # The columns of an action's features.


@jit(boundscheck=True)
def actions_with_latest_edge(tables: Record, edges: np.ndarray) -> np.ndarray:
    """Returns [actions, CANDIDATE_WIDTH]: the last edge with every rule, and with every other edge."""
    latest = len(edges) - 1
    rule_count = len(tables.first_item) - 1
    actions = np.empty((rule_count + 2 * latest, CANDIDATE_WIDTH), np.int32)
    start, end = edges[latest, START], edges[latest, END]
    for rule in range(rule_count):
        lhs = tables.lhs[tables.first_item[rule]]
        for column, value in enumerate((start, end, lhs, np.int32(rule))):
            actions[rule, column] = value
    actions[:, DOT], actions[:, KIND], actions[:, EXTENDS], actions[:, CHILD] = 1, PREDICT, NONE, latest

    count = rule_count
    for other in range(latest):
        for extends, child in ((latest, other), (other, latest)):
            if symbol_after_dot(tables, edges[extends]) != NONE and edges[child, END] > edges[extends, END]:
                action = actions[count]
                action[: DOT + 1] = edges[extends]
                action[END], action[DOT] = edges[child, END], edges[extends, DOT] + 1
                action[KIND], action[EXTENDS], action[CHILD] = COMPLETE, extends, child
                count += 1
    return actions[:count]


@jit(boundscheck=True)
def action_features(tables: Record, edges: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Returns [actions, 3]: the child's symbol, the rule's symbol in its place, and the situation."""
    features = np.empty((len(actions), 3), np.int64)
    is_incomplete = np.array([symbol_after_dot(tables, edge) != NONE for edge in edges])
    for index in range(len(actions)):
        child, extends = actions[index, CHILD], actions[index, EXTENDS]
        placing = GAPS
        if extends != NONE:
            placing = MAX_GAP + min(MAX_GAP, max(-MAX_GAP, edges[child, START] - edges[extends, END]))
        item = item_index(tables.first_item, actions[index, RULE], actions[index, DOT])
        features[index, CHILD_SYMBOL] = edges[child, SYMBOL]
        features[index, WANTED_SYMBOL] = tables.last_symbol[item]
        features[index, SITUATION] = 2 * placing + is_incomplete[child]
    return features


@jit
def edge_keys(tables: Record, rows: np.ndarray) -> np.ndarray:
    """Returns the number [rows] that identifies each edge, or the edge that each action would add."""
    keys = np.empty(len(rows), np.int64)
    for index in range(len(rows)):
        keys[index] = edge_key(tables, rows[index])
    return keys


@jit(boundscheck=True)
def labelled_actions(
    tables: Record, edges: np.ndarray, candidates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the features of a state's actions with its latest edge, and whether each is a candidate.

    An edge has one candidate at most, and none once it is built. Other actions for it are left out, since
    their absence does not show that they are wrong.
    """
    actions = actions_with_latest_edge(tables, edges)
    sources_by_key = {key: (np.int32(NONE), np.int32(NONE)) for key in edge_keys(tables, edges)}
    for row in candidates:
        if row[RULE] != NONE:
            sources_by_key[edge_key(tables, row)] = row[EXTENDS], row[CHILD]
    is_candidate = np.zeros(len(actions), np.bool_)
    is_kept = np.ones(len(actions), np.bool_)
    for index, key in enumerate(edge_keys(tables, actions)):
        if key in sources_by_key:
            is_candidate[index] = sources_by_key[key] == (actions[index, EXTENDS], actions[index, CHILD])
            is_kept[index] = is_candidate[index]
    return action_features(tables, edges, actions)[is_kept], is_candidate[is_kept]
