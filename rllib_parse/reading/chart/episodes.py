"""The building of a chart, step by step, in the form of `viewer_states`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rllib_parse.core.protocol import Status
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import REST
from rllib_parse.envs.chart.features.goals import goal_stack
from rllib_parse.envs.chart.kernels import stepping
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START, Action, Edge
from rllib_parse.envs.chart.kernels.readout import read_edge, tree_rows
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.reading.chart.readings import Chooser, current_analysis
from rllib_parse.reading.protocol import State, dead_end, mark_repair

CANDIDATES_SHOWN = 6


def chart_episode(
    env: PackedChartEnv, chooser: Chooser, tokens: list[str], has_goals: bool
) -> dict[str, Any]:
    slot = np.zeros(1, np.int64)
    env.reset_to_sentence(0, tokens)
    is_paced = env.options.reading == "self-paced"
    edges: list[dict[str, Any]] = []
    loose: list[int] = []  # The edges that are part of no other.
    states: list[State] = [{"read": 0, "edges": 0, "action": None, "analysis": []}]
    chart = stepping.view(env.pool, 0)[1].copy()
    while True:
        if has_goals:
            states[-1]["goals"] = goal_stack(env.grammar.tables, chart).tolist()
        if env.status(0) != Status.RUNNING:
            break
        chances, actions = chooser(slot).chances, stepping.view(env.pool, 0)[2]
        best = np.argsort(-chances, kind="stable")[:CANDIDATES_SHOWN]
        rows = chart.tolist()
        offered = [Action.from_row(actions[one].tolist(), rows, env.grammar, tokens) for one in best]
        texts = [_shown(f"{one.kind} {one.edge or ''}".strip()) for one in offered]
        states[-1]["candidates"] = list(zip(texts, chances[best].round(4).tolist(), strict=True))
        env.step(slot, best[:1])
        chart = stepping.view(env.pool, 0)[1].copy()
        if len(chart) == len(edges):
            states.append(states[-1] | {"action": texts[0], "candidates": [], "is_effort": False})
        # Giving a word up reads the next, so one step may add several edges.
        for place, number in enumerate(range(len(edges), len(chart))):
            edges.append(_edge(env, tokens, chart, number, states[-1]["read"]))
            loose = [*_not_within(env, chart, number, loose), number] if not is_paced else loose
            analysis = (
                _latest_analysis(env, chart[: number + 1])
                if is_paced
                else sorted(loose, key=lambda n: chart[n, START])
            )
            state = {
                "read": edges[-1]["word"] + 1,
                "edges": number + 1,
                "action": "read on" if place else texts[0],
            }
            states.append(
                state | {"analysis": analysis, "newest": number, "is_effort": bool(chart[number, RULE] >= 0)}
            )
    if is_paced:
        states = _with_repairs(env, tokens, chart, edges, states)
    ending = "Parsed." if env.status(0) == Status.PARSED else f"No parse: {env.why_unfinished(0)}."
    return {
        "words": tokens,
        "edges": edges,
        "states": states,
        "gave_up": env.words_given_up(0),
        "ending": ending,
        "is_parsed": env.status(0) == Status.PARSED,
    }


def _edge(
    env: PackedChartEnv, tokens: list[str], chart: np.ndarray, number: int, read: int
) -> dict[str, Any]:
    edge = Edge.from_row(chart[number].tolist(), env.grammar, tokens)
    tree = read_edge(stepping.chart_of(env.pool, 0), env.grammar, tokens, number) if edge.rhs else edge.lhs
    wants = [_shown(name) for name in edge.rhs[edge.dot :]]
    return {"text": _shown(str(edge)), "tree": _nested(tree), "wants": wants, "word": read - bool(edge.rhs)}


def _not_within(env: PackedChartEnv, chart: np.ndarray, number: int, others: list[int]) -> list[int]:
    new = chart[number]
    if new[RULE] < 0:
        return others
    parts = tree_rows(stepping.chart_of(env.pool, 0), number)[:, [START, END, RULE]].tolist()
    return [
        other
        for other in others
        if (chart[other, [START, RULE, DOT]] + [0, 0, 1] != new[[START, RULE, DOT]]).any()
        and chart[other, [START, END, RULE]].tolist() not in parts
    ]


def _latest_analysis(env: PackedChartEnv, chart: np.ndarray) -> list[int]:
    """The last edge, after the anchored ones that lead up to its start."""
    earlier = np.flatnonzero(chart[:, END] <= chart[-1, START])
    return [*earlier[current_analysis(env.grammar, chart[earlier])[::-1]].tolist(), len(chart) - 1]


def _with_repairs(
    env: PackedChartEnv, tokens: list[str], chart: np.ndarray, edges: list[dict], states: list[State]
) -> list[State]:
    """A repair has left out a node of the last token's analysis. A token that was given up gains a state."""

    def nodes(analysis: list[int]) -> set[tuple[str, int]]:
        return {node for one in analysis for node in _nodes(edges[one]["tree"], int(chart[one, START]))}

    marked, given_up = states[:1], env.words_given_up(0)
    before: list[int] = []
    for token in range(states[-1]["read"]):
        own = [state for state in states if state["read"] == token + 1]
        left = current_analysis(env.grammar, chart[: own[-1]["edges"]])[::-1]
        if token in given_up:
            own.append(dead_end(env.grammar, tokens[token], own[-1], left or before, edges))
            left = []
        elif lost := nodes(before) - nodes(own[-1]["analysis"] if token == len(tokens) - 1 else left):
            mark_repair(own, before, min(start for _, start in lost))
        marked, before = marked + own, left
    return marked


def _nodes(tree: list, start: int) -> Iterator[tuple[str, int]]:
    """The label and the start of each node, and "" for each token. The rest of a phrase is no node."""
    waiting = [tree]
    while waiting:
        label, *children = waiting.pop()
        if not (children and label.endswith("…")):
            yield (label if children else ""), start
        start += not children
        waiting += reversed(children)


def _shown(text: str) -> str:
    return text.replace(REST, "…")


def _nested(tree: Tree | str) -> list:
    return [tree] if isinstance(tree, str) else [_shown(tree.label), *map(_nested, tree.children)]
