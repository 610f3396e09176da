"""Records a chart reader's episode step by step, in the format that `Reader.episode` describes."""

from collections.abc import Iterator

import numpy as np

from rllib_parse.core.protocol import Status
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import REST_SUFFIX
from rllib_parse.envs.chart.features.goals import goal_stack
from rllib_parse.envs.chart.kernels import stepping
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START, Action, Edge
from rllib_parse.envs.chart.kernels.readout import read_edge, tree_rows
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.reading.chart.readings import PolicyFn, current_analysis
from rllib_parse.reading.protocol import State, dead_end, mark_repair
from rllib_parse.utils.types import Json

CANDIDATES_SHOWN = 6
ELLIPSIS = "…"  # Shown in place of `REST_SUFFIX`, which marks the nodes that binarisation adds.


def chart_episode(env: PackedChartEnv, policy: PolicyFn, tokens: list[str], has_goals: bool) -> Json:
    """Reads a sentence greedily in slot 0, and returns the episode for the viewer."""
    slots = np.zeros(1, np.int64)
    env.reset_to_sentence(0, tokens)
    is_paced = env.options.reading == "self-paced"
    edges: list[Json] = []
    fragments: list[int] = []  # In free reading, the edges that are part of no other.
    states: list[State] = [{"read": 0, "edges": 0, "action": None, "analysis": []}]
    chart = stepping.view(env.pool, 0)[1].copy()
    while True:
        if has_goals:
            states[-1]["goals"] = goal_stack(env.grammar.tables, chart).tolist()
        if env.status(0) != Status.RUNNING:
            break
        probabilities = policy(slots).probabilities
        likeliest = np.argsort(-probabilities, kind="stable")[:CANDIDATES_SHOWN]
        action_texts = _describe_actions(env, tokens, chart, likeliest)
        states[-1]["candidates"] = list(
            zip(action_texts, probabilities[likeliest].round(4).tolist(), strict=True)
        )
        env.step(slots, likeliest[:1])
        chart = stepping.view(env.pool, 0)[1].copy()

        new_edges = range(len(edges), len(chart))
        if not new_edges:
            states.append(states[-1] | {"action": action_texts[0], "candidates": [], "is_effort": False})
        # Giving up on a word also scans the next one, so one step may add several edges.
        for number in new_edges:
            edges.append(_describe_edge(env, tokens, chart, number, states[-1]["read"]))
            if is_paced:
                analysis = _latest_analysis(env, chart[: number + 1])
            else:
                fragments = [*_not_absorbed(env, chart, number, fragments), number]
                analysis = sorted(fragments, key=lambda fragment: chart[fragment, START])
            states.append(
                {
                    "read": edges[-1]["word"] + 1,
                    "edges": number + 1,
                    "action": action_texts[0] if number == new_edges.start else "read on",
                    "analysis": analysis,
                    "newest": number,
                    "is_effort": bool(chart[number, RULE] >= 0),
                }
            )
    if is_paced:
        states = _with_repairs(env, tokens, chart, edges, states)
    is_parsed = env.status(0) == Status.PARSED
    return {
        "words": tokens,
        "edges": edges,
        "states": states,
        "gave_up": env.words_given_up(0),
        "ending": "Parsed." if is_parsed else f"No parse: {env.why_unfinished(0)}.",
        "is_parsed": is_parsed,
    }


def _describe_actions(
    env: PackedChartEnv, tokens: list[str], chart: np.ndarray, indices: np.ndarray
) -> list[str]:
    """Returns the text of each of the candidate actions at `indices`."""
    candidates = stepping.view(env.pool, 0)[2]
    chart_rows = chart.tolist()
    actions = [Action.from_row(row, chart_rows, env.grammar, tokens) for row in candidates[indices].tolist()]
    return [_for_display(f"{action.kind} {action.edge or ''}".strip()) for action in actions]


def _describe_edge(
    env: PackedChartEnv, tokens: list[str], chart: np.ndarray, number: int, tokens_read: int
) -> Json:
    """Returns an edge's text, its tree, the symbols that it still wants, and the token it was added at."""
    edge = Edge.from_row(chart[number].tolist(), env.grammar, tokens)
    is_token = not edge.rhs
    tree = edge.lhs if is_token else read_edge(stepping.chart_of(env.pool, 0), env.grammar, tokens, number)
    return {
        "text": _for_display(str(edge)),
        "tree": _nested_lists(tree),
        "wants": [_for_display(symbol) for symbol in edge.rhs[edge.dot :]],
        "word": tokens_read if is_token else tokens_read - 1,
    }


def _not_absorbed(env: PackedChartEnv, chart: np.ndarray, number: int, fragments: list[int]) -> list[int]:
    """Returns the fragments that edge `number` neither extends nor contains."""
    new_edge = chart[number]
    if new_edge[RULE] < 0:
        return fragments
    extended = [new_edge[START], new_edge[RULE], new_edge[DOT] - 1]
    contained = tree_rows(stepping.chart_of(env.pool, 0), number)[:, [START, END, RULE]].tolist()
    return [
        fragment
        for fragment in fragments
        if chart[fragment, [START, RULE, DOT]].tolist() != extended
        and chart[fragment, [START, END, RULE]].tolist() not in contained
    ]


def _latest_analysis(env: PackedChartEnv, chart: np.ndarray) -> list[int]:
    """Returns the anchored edges that lead up to the start of the chart's last edge, and then that edge."""
    earlier = np.flatnonzero(chart[:, END] <= chart[-1, START])
    leading_up = earlier[current_analysis(env.grammar, chart[earlier])[::-1]]
    return [*leading_up.tolist(), len(chart) - 1]


def _with_repairs(
    env: PackedChartEnv, tokens: list[str], chart: np.ndarray, edges: list[Json], states: list[State]
) -> list[State]:
    """Returns the states with reanalyses marked, and with a dead end added at each token that was given up.

    A token causes a reanalysis if its analysis lacks a node that the previous token's had.
    """

    def nodes(analysis: list[int]) -> set[tuple[str, int]]:
        return {node for edge in analysis for node in _nodes(edges[edge]["tree"], int(chart[edge, START]))}

    marked_states = states[:1]
    given_up = env.words_given_up(0)
    previous: list[int] = []
    for token in range(states[-1]["read"]):
        token_states = [state for state in states if state["read"] == token + 1]
        last_state = token_states[-1]
        analysis = current_analysis(env.grammar, chart[: last_state["edges"]])[::-1]
        if token in given_up:
            token_states.append(dead_end(env.grammar, tokens[token], last_state, analysis or previous, edges))
            analysis = []
        else:
            kept = last_state["analysis"] if token == len(tokens) - 1 else analysis
            if lost_nodes := nodes(previous) - nodes(kept):
                mark_repair(token_states, previous, min(start for _, start in lost_nodes))
        marked_states += token_states
        previous = analysis
    return marked_states


def _nodes(tree: list, start: int) -> Iterator[tuple[str, int]]:
    """Yields each node's label and start. A token's label is "", and binarisation's nodes are skipped."""
    stack = [tree]
    while stack:
        label, *children = stack.pop()
        if not children:
            yield "", start
            start += 1
        elif not label.endswith(ELLIPSIS):
            yield label, start
        stack += reversed(children)


def _for_display(text: str) -> str:
    return text.replace(REST_SUFFIX, ELLIPSIS)


def _nested_lists(tree: Tree | str) -> list:
    """Converts a tree to `[label, *children]`, in which a token is `[token]`."""
    if isinstance(tree, str):
        return [tree]
    return [_for_display(tree.label), *map(_nested_lists, tree.children)]
