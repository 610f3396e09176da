"""Hindsight's costs, against a plain search of the agent's own chart."""

import math
from collections import defaultdict

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from rllib_parse import Grammar
from rllib_parse.core.protocol import Status
from rllib_parse.envs.chart.packed import PackedChartEnv
from tests.envs.chart.grammars import HE_SIGHED, grammar_texts, sentences


def steps_to_finish(built, present, words):
    """The fewest actions from `present` to a parse, if only the edges in `built` may be added."""
    cost = {edge: 0 if edge in present else math.inf for edge in built}
    span_cost = defaultdict(
        lambda: math.inf, {(at, at + 1, word): at not in present for at, word in enumerate(words)}
    )
    before = None
    while before != (before := (dict(cost), dict(span_cost))):
        for edge in built:
            for middle in range(edge.start, edge.end):
                extended = cost.get((edge.start, middle, edge.lhs, edge.rhs, edge.dot - 1), math.inf)
                extended = 0 if (edge.dot, middle) == (1, edge.start) else extended
                cost[edge] = min(
                    cost[edge], 1 + extended + span_cost[middle, edge.end, edge.rhs[edge.dot - 1]]
                )
            if edge.dot == len(edge.rhs):
                span_cost[edge[:3]] = min(span_cost[edge[:3]], cost[edge])
    return span_cost[0, len(words), "S"]


@settings(max_examples=60)
@given(grammar_texts(5), sentences(3), st.randoms(use_true_random=False))
def test_an_action_is_free_if_it_shortens_the_way_through_the_agents_own_chart(text, words, rng):
    text, words = text.replace("'A'", "'c'"), [word.replace("A", "c") for word in words]
    env = PackedChartEnv(grammar=Grammar.from_text(text), sentences=[words], split="all")
    env.reset(0, 0)
    present, visited = set(), []  # A word that has been read is there as its position.
    while env.status(0) == Status.RUNNING:
        read = sum(isinstance(entry, int) for entry in present)
        offered = [action.edge or read for action in env.actions(0)]
        visited.append((set(present), offered))
        choice = rng.randrange(len(offered))
        present |= {offered[choice]} - {len(words)}
        env.step_one(0, choice)

    lessons = env.labelled_states(env.trajectory(0), np.arange(len(visited)))
    assert len(lessons) == len(visited) * (env.status(0) == Status.PARSED)
    built = [entry for entry in present if not isinstance(entry, int)]
    for lesson, (before, offered) in zip(lessons, visited, strict=False):
        left = steps_to_finish(built, before, words)
        is_free = [steps_to_finish(built, before | {addition}, words) < left for addition in offered]
        wanted = [
            0 if free else 2 if addition == len(words) else 0.25
            for addition, free in zip(offered, is_free, strict=True)
        ]
        assert lesson.costs.tolist() == wanted and len(env.replay([lesson.trajectory]).candidates) == len(
            wanted
        )


def test_a_shorter_parse_that_the_agent_did_not_build_teaches_nothing():
    grammar = Grammar.from_text(HE_SIGHED + "S -> PRP VBD")
    env = PackedChartEnv(grammar=grammar, sentences=["He sighed"], split="all")
    env.reset(0, 0)
    while env.status(0) == Status.RUNNING:
        is_long = [not action.edge or action.edge.rhs != ("PRP", "VBD") for action in env.actions(0)]
        env.step_one(0, is_long.index(True))
    trajectory = env.trajectory(0)
    lessons = env.labelled_states(trajectory, np.arange(len(trajectory.choices)))
    env.reset(0, 0)
    shortcuts = []
    for lesson, choice in zip(lessons, trajectory.choices.tolist(), strict=True):
        rows = zip(env.actions(0), lesson.costs, env.reference_costs(np.arange(1)), strict=True)
        shortcuts += [
            (hindsight_cost, exact)
            for action, hindsight_cost, exact in rows
            if action.edge and action.edge.rhs == ("PRP", "VBD")
        ]
        env.step_one(0, choice)
    assert shortcuts[0] == (0.25, 0) and all(hindsight_cost for hindsight_cost, _ in shortcuts)
