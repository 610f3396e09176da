"""The environment against a plain arc-hybrid parser, and the oracle against trying everything."""

import itertools
from functools import cache

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rllib_parse import InputError, make_packed
from rllib_parse.core.protocol import Trajectory
from tests.envs.dependency.treebanks import task_of

ID = "rllib_parse/Dependency-v0"
SLOT = np.arange(1)


def moves(stack, buffer):
    """By action: the next stack and buffer, and the (dependent, head) made."""
    successors = {}
    if buffer:
        successors[0] = (*stack, buffer[0]), buffer[1:], None
    if stack and (buffer or len(stack) == 1):
        successors[1] = stack[:-1], buffer, (stack[-1], buffer[0] if buffer else 0)
    if len(stack) > 1:
        successors[2] = stack[:-1], buffer, (stack[-1], stack[-2])
    return successors


def brute_force(heads):
    @cache
    def gains(stack, buffer):
        return {
            action: (arc is not None and heads[arc[0] - 1] == arc[1]) + max(gains(*after).values(), default=0)
            for action, (*after, arc) in moves(stack, buffer).items()
        }

    return gains


def costs_of(gains):
    return {action: max(gains.values()) - gain for action, gain in gains.items()}


@st.composite
def trees(draw):
    order = draw(st.permutations(range(1, 1 + draw(st.integers(1, 9)))))
    heads = {word: draw(st.sampled_from(order[:place] or [0])) for place, word in enumerate(order)}
    return [heads[word] for word in sorted(heads)]


@st.composite
def projective_trees(draw):
    stack, buffer, heads = (), tuple(range(1, 1 + draw(st.integers(1, 10)))), {}
    while options := moves(stack, buffer):
        stack, buffer, arc = options[draw(st.sampled_from(sorted(options)))]
        heads.update([arc] if arc else [])
    return [heads[word] for word in sorted(heads)]


@given(trees() | projective_trees(), st.booleans(), st.randoms(use_true_random=False))
def test_a_random_walk_has_the_costs_and_the_return_of_brute_force(heads, labelled, random):
    labels = [random.choice("ab") if head else "root" for head in heads]
    env = gym.make(ID, task=task_of(heads, labels), labels=labelled).unwrapped
    observation, info = env.reset()
    gains, stack, buffer = brute_force(heads), (), tuple(range(1, 1 + len(heads)))
    best, correct, lost, rewards = max(gains(stack, buffer).values()), 0, 0, []

    def step(costs):
        nonlocal observation, info, lost
        assert env.action_costs() == costs
        assert np.flatnonzero(observation["action_mask"]).tolist() == list(costs)
        action = random.choice(list(costs))
        observation, reward, _, _, info = env.step(action)
        lost += costs[action]
        rewards.append(reward)
        return action

    while options := moves(stack, buffer):
        stack, buffer, arc = options[step(costs_of(gains(stack, buffer)))]
        is_right = bool(arc) and heads[arc[0] - 1] == arc[1]
        if arc and labelled:
            names, gold = env.licensed_actions(), labels[arc[0] - 1]
            assert ("root" in names.values()) == (arc[1] == 0)
            chosen = step({action: int(is_right and name != gold) for action, name in names.items()})
            is_right &= names[chosen] == gold
        correct += is_right
    assert sum(rewards) == info["return"] == correct - len(heads)
    assert (info["optimal_return"], info["regret"]) == (best - len(heads), lost)
    assert env.task.examples[0].tree.is_projective() == (best == len(heads))


def test_the_oracle_is_exact_in_every_state_of_every_tree_of_five_words():
    def is_tree(heads):
        reached = {0}
        for _ in heads:
            reached |= {word for word, head in enumerate(heads, 1) if head in reached}
        return heads.count(0) == 1 and len(reached) == 6

    every = list(filter(is_tree, itertools.product(range(6), repeat=5)))
    assert len(every) == 5**4
    for heads in every:
        env, gains = make_packed(ID, task=task_of(heads), labels=False), brute_force(heads)
        env.reset(0, 0)
        pending, slots = [(0, (), (1, 2, 3, 4, 5))], {}
        while pending:
            slot, stack, buffer = pending.pop()
            if options := moves(stack, buffer):
                expected = list(costs_of(gains(stack, buffer)).values())
                assert env.reference_costs(np.array([slot])).tolist() == expected
            for choice, (*after, _) in enumerate(options.values()):
                if tuple(after) not in slots:
                    slots[tuple(after)] = copy = len(slots) + 1
                    env.copy_from(env, slot, copy)
                    env.step_one(copy, choice)
                    pending.append((copy, *after))


def test_a_state_names_the_stack_the_buffer_and_their_dependents():
    env = make_packed(ID, task=task_of([3, 3, 0, 3, 3, 7, 3], ["a", "b", "root", "c", "d", "a", "b"]))
    env.reset(0, 0)
    while env.observe(SLOT).states["s0"] != 6:
        env.step(SLOT, np.flatnonzero(env.reference_costs(SLOT) == 0)[-1:])  # Arcs as early as they can be.
    seen = env.observe(SLOT)
    state = dict(zip(seen.states.columns, seen.states.values[0].tolist(), strict=True))
    assert {name: value for name, value in state.items() if value > 0} == {
        **{"words": 8, "arcs": 4, "depth": 2, "s0": 6, "s1": 3, "b0": 7},
        **{"s1_left": 1, "s1_right": 5, "s1_left_label": 1, "s1_right_label": 4},
        **{"s1_lefts": 2, "s1_rights": 2},
    }
    assert (state["b1"], state["b2"]) == (0, -1)
    assert seen.sequences["arcs"].values.tolist() == [[2, 3, 2], [1, 3, 1], [4, 3, 3], [5, 3, 4]]


def test_no_observation_depends_on_the_gold_tree():
    envs = [gym.make(ID, task=task_of(heads)) for heads in ([2, 0, 2, 3], [0, 4, 1, 1])]
    seen = [[env.reset()[0], *(env.step(action)[0] for action in (0, 0, 1, 4, 0, 2, 4))] for env in envs]
    assert str(seen[0]) == str(seen[1]) and seen[0][-1]["arcs"][1].tolist() == [3, 1, 1]


def test_replay_rebuilds_the_observations():
    env, rng = make_packed(ID), np.random.default_rng(0)
    env.reset(0, len(env.task.examples) - 1)
    seen = [env.observe(SLOT)]
    while not env.step(SLOT, rng.integers(seen[-1].candidates.sizes))[1]:
        seen.append(env.observe(SLOT))
    seen.append(env.observe(SLOT))
    replayed = env.replay([env.trajectory(0)._replace(first=4)])
    for part in ("states", "candidates"):
        expected = np.concatenate([getattr(observation, part).values for observation in seen[4:]])
        assert getattr(replayed, part).values.tolist() == expected.tolist()
    for name, rows in seen[-1].sequences.items():
        assert replayed.sequences[name].values.tolist() == rows.values.tolist()
    with pytest.raises(ValueError, match="not licensed"):
        env.replay([Trajectory(0, np.array([1]))])


def test_a_masked_action_costs_and_changes_nothing():
    env = gym.make(ID, task=task_of([0]), labels=False, step_limit=5, render_mode="ansi")
    before, _ = env.reset()
    after, reward, *_ = env.step(2)
    assert reward == -2 and str(before) == str(after)
    env.step(0)
    *_, terminated, _, info = env.step(1)
    assert terminated and (info["return"], info["masked_actions"]) == (-2, 1)
    assert "w0 <- ROOT" in env.render() and "-2.00" in env.render().splitlines()[-1]
    env.reset()
    assert [env.step(2)[3] for _ in range(5)] == [False] * 4 + [True]


def test_an_own_sentence_is_tagged_and_earns_nothing():
    env = gym.make(ID).unwrapped
    _, info = env.reset(options={"sentence": "the horse fell"})
    while not info:
        *_, info = env.step(env.oracle_actions()[0])
    assert info["return"] == 0 and "regret" not in info and "\tDET\tDT\t" in info["parse"]
    with pytest.raises(InputError, match="needs capacity=101"):
        env.reset(options={"sentence": "a " * 100})
    with pytest.raises(InputError, match="--max-sentence"):
        make_packed(ID, max_sentence=5)


def test_another_familys_task_or_option_is_refused(task):
    with pytest.raises(InputError, match="is a task for rllib_parse/Chart-v0"):
        gym.make(ID, task=task)
    with pytest.raises(InputError, match="is a task for rllib_parse/Dependency-v0"):
        gym.make("rllib_parse/Chart-v0", task=task_of([0]))
    with pytest.raises(InputError, match="'height' does not apply to the dependency"):
        gym.make(ID, height=5)
