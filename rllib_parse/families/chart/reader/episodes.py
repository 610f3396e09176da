"""A reading, step by step, as the viewer's page takes it.

An episode has the `words`, which are tokens, the partial trees as `edges`, and the `states` before and after
each step. A state's `analysis`, and any `abandoned` one, list edges. In a tree, a number stands for an edge.
"""

from typing import Any

import numpy as np

from rllib_parse.core.protocol import Status
from rllib_parse.corpora.tree import Tree
from rllib_parse.families.chart.kernels import stepping
from rllib_parse.families.chart.kernels.edges import DOT, END, RULE, START, Action, Edge
from rllib_parse.families.chart.kernels.goals import goal_stack
from rllib_parse.families.chart.kernels.readout import read_edge, tree_rows
from rllib_parse.families.chart.reader.effort import Reader, current_analysis
from rllib_parse.families.chart.treebank.factoring import REST

CANDIDATES_SHOWN = 6
State = dict[str, Any]


def chart_episode(reader: Reader, tokens: list[str]) -> dict[str, Any]:
    env, judge, slot = reader.env, reader.new_judge(), np.zeros(1, np.int64)
    env.reset_to_sentence(0, tokens)
    is_paced = env.options.reading == "self-paced"
    edges: list[dict[str, Any]] = []
    loose: list[int] = []  # The edges that are part of no other.
    states: list[State] = [{"read": 0, "edges": 0, "action": None, "analysis": []}]
    chart = stepping.view(env.pool, 0)[1].copy()
    while True:
        if reader.has_goals:
            states[-1]["goals"] = goal_stack(env.grammar.tables, chart).tolist()
        if env.status(0) != Status.RUNNING:
            break
        chances, actions = judge(slot).chances, stepping.view(env.pool, 0)[2]
        best = np.argsort(-chances, kind="stable")[:CANDIDATES_SHOWN]
        offered = [
            Action.from_row(actions[one].tolist(), chart.tolist(), env.grammar, tokens) for one in best
        ]
        texts = [_shown(f"{one.kind} {one.edge or ''}".strip()) for one in offered]
        states[-1]["candidates"] = list(zip(texts, chances[best].round(4).tolist(), strict=True))
        env.step(slot, best[:1])
        chart = stepping.view(env.pool, 0)[1].copy()
        if len(chart) == len(edges):
            states.append(states[-1] | {"action": texts[0], "candidates": [], "is_effort": False})
        # Giving a word up reads the next, so one step may add several edges.
        for place, number in enumerate(range(len(edges), len(chart))):
            edges.append(_edge(reader, tokens, chart, number, states[-1]["read"]))
            loose = [*_not_within(reader, chart, number, loose), number] if not is_paced else loose
            analysis = (
                _latest_analysis(reader, chart[: number + 1])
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
        states = _with_repairs(reader, tokens, chart, edges, states)
    ending = "Parsed." if env.status(0) == Status.PARSED else f"No parse: {env.why_unfinished(0)}."
    return {
        "words": tokens,
        "edges": edges,
        "states": states,
        "gave_up": env.words_given_up(0),
        "ending": ending,
    }


def _edge(reader: Reader, tokens: list[str], chart: np.ndarray, number: int, read: int) -> dict[str, Any]:
    env = reader.env
    edge = Edge.from_row(chart[number].tolist(), env.grammar, tokens)
    tree = read_edge(stepping.chart_of(env.pool, 0), env.grammar, tokens, number) if edge.rhs else edge.lhs
    wants = [_shown(name) for name in edge.rhs[edge.dot :]]
    return {"text": _shown(str(edge)), "tree": _nested(tree), "wants": wants, "word": read - bool(edge.rhs)}


def _not_within(reader: Reader, chart: np.ndarray, number: int, others: list[int]) -> list[int]:
    new = chart[number]
    if new[RULE] < 0:
        return others
    parts = tree_rows(stepping.chart_of(reader.env.pool, 0), number)[:, [START, END, RULE]].tolist()
    return [
        other
        for other in others
        if (chart[other, [START, RULE, DOT]] + [0, 0, 1] != new[[START, RULE, DOT]]).any()
        and chart[other, [START, END, RULE]].tolist() not in parts
    ]


def _latest_analysis(reader: Reader, chart: np.ndarray) -> list[int]:
    """The last edge, after the anchored ones that lead up to its start."""
    earlier = np.flatnonzero(chart[:, END] <= chart[-1, START])
    return [*earlier[current_analysis(reader.env.grammar, chart[earlier])[::-1]].tolist(), len(chart) - 1]


def _with_repairs(
    reader: Reader, tokens: list[str], chart: np.ndarray, edges: list[dict], states: list[State]
) -> list[State]:
    """A repair has left out a node of the last token's analysis. A token that was given up gains a state."""

    def nodes(analysis: list[int]) -> set[tuple[str, int]]:
        return {node for one in analysis for node in _nodes(edges[one]["tree"], int(chart[one, START]))}

    marked, given_up = states[:1], reader.env.words_given_up(0)
    before: list[int] = []
    for token in range(states[-1]["read"]):
        own = [state for state in states if state["read"] == token + 1]
        left = current_analysis(reader.env.grammar, chart[: own[-1]["edges"]])[::-1]
        if token in given_up:
            own.append(dead_end(reader, tokens[token], own[-1], left or before, edges))
            left = []
        elif lost := nodes(before) - nodes(own[-1]["analysis"] if token == len(tokens) - 1 else left):
            mark_repair(own, before, min(start for _, start in lost))
        marked, before = marked + own, left
    return marked


def mark_repair(own: list[State], abandoned: list[int], reread_from: int) -> None:
    """`own` are the states at the token that made it."""
    for state in own:
        state |= {"abandoned": abandoned, "reread_from": reread_from}


def dead_end(reader: Any, token: str, last: State, analysis: list[int], edges: list[dict]) -> State:
    """The state after `last`, in which the token is given up."""
    waiting = [edges[number] for number in analysis if edges[number]["wants"]]
    wanted = f"{waiting[-1]['wants'][0]}, to go on with {waiting[-1]['tree'][0]}" if waiting else "a sentence"
    is_lacking = token not in reader.vocabulary.word_numbers and not reader.vocabulary.is_open
    cause = f"The grammar lacks {token!r}" if is_lacking else f"A dead end at {token!r}"
    return last | {
        **{"action": "give up", "is_effort": False, "candidates": [], "analysis": analysis},
        **{
            "newest": analysis[-1] if analysis else None,
            "dead_end": f"{cause}. The reader waited for {wanted}.",
        },
    }


def _nodes(tree: list, start: int) -> list[tuple[str, int]]:
    """The label and the start of each node, and "" for each token. The rest of a phrase is no node."""
    label, *children = tree
    found = [(label if children else "", start)] * (not label.endswith("…") or not children)
    for child in children:
        found += _nodes(child, start + sum(not name for name, _ in found))
    return found


def _shown(text: str) -> str:
    return text.replace(REST, "…")


def _nested(tree: Tree | str) -> list:
    return [tree] if isinstance(tree, str) else [_shown(tree.label), *map(_nested, tree.children)]
