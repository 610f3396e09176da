import copy
import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

from rllib_parse import Grammar, InputError
from tests.envs.chart.grammars import HE_SIGHED


def generating(text, sentence):
    env = gym.make(
        "rllib_parse/Chart-v0", grammar=Grammar.from_text(text), sentences=[sentence], actions="generate"
    )
    return env, env.reset()[0]


def test_the_papers_table_1_can_be_generated():
    env, observation = generating(HE_SIGHED, "He sighed")
    assert "candidates" not in observation and "action_mask" not in observation
    actions = [(0, 0, 0), (0, 5, 5), (1, 0, 4), (1, 2, 1), (1, 3, 0), (1, 1, 5), (1, 5, 2), (2, 4, 6)]
    results = [env.step(action) for action in actions]
    assert sum(result[1] for result in results) == 3.25 and results[-1][2]


def test_exactly_the_licensed_triples_act():
    env, _ = generating("S -> A B\nA -> 'a'\nB -> 'b' | C\nC -> 'b'", "a b")
    for action in [(0, 0, 0), (0, 0, 0), (1, 0, 1), (1, 2, 0), (1, 1, 2), (1, 1, 4), (1, 5, 3)]:
        before = env.step(action)[0]
    acted = []
    for action in itertools.product((1, 2), range(9), range(9)):
        after, reward, *_ = copy.deepcopy(env).step(action)
        if reward == -2:
            assert data_equivalence(before, after)
        else:
            acted.append(action)
    assert acted == [(2, 3, 4), (2, 3, 6)]  # Either analysis of B finishes the sentence.


def test_check_env():
    check_env(gym.make("rllib_parse/Height4-v0", actions="generate").unwrapped)


@pytest.mark.parametrize("env_id", ["rllib_parse/Height5-v0", "rllib_parse/Grammars-v0"])
def test_the_oracles_actions_have_no_regret(env_id):
    env = gym.make(env_id, actions="generate")
    for seed in range(5):
        env.reset(seed=seed)
        info = {}
        while not info:
            actions = env.unwrapped.oracle_actions()
            assert actions[-1] in env.action_space and set(actions) <= set(env.unwrapped.licensed_actions())
            *_, info = env.step(actions[-1])
        assert (info["regret"], info["masked_actions"]) == (0, 0)


def test_a_vector_plays_as_its_copies_do():
    keywords = {"actions": "generate", "step_limit": 20}
    vector = gym.make_vec("rllib_parse/Height4-v0", 3, **keywords)
    singles = gym.make_vec("rllib_parse/Height4-v0", 3, vectorization_mode="sync", **keywords)
    assert vector.action_space == singles.action_space
    assert data_equivalence(vector.reset(seed=1)[0], singles.reset(seed=1)[0])
    rng, rewards = np.random.default_rng(0), set()
    for _ in range(80):
        licensed = [list(env.unwrapped.licensed_actions()) or [(0, 0, 0)] for env in singles.envs]
        actions = [
            rng.choice(options) if rng.random() < 0.8 else rng.integers(3, size=3) for options in licensed
        ]
        played = vector.step(actions)
        assert data_equivalence(played[0], singles.step(np.array(actions))[0])
        assert played[0] in vector.observation_space
        rewards |= set(played[1].tolist())
    assert {5, -0.25, -2} <= rewards


def test_packed_observations_hide_the_candidates_and_a_plain_number_is_refused():
    vector = gym.make_vec("rllib_parse/Height4-v0", 2, actions="generate", observations="packed")
    vector.reset(seed=0)
    observations, *_ = vector.step([(0, 0, 0), (1, 7, 7)])
    assert observations.states["words"].tolist() == [1, 0] and not len(observations.candidates)
    with pytest.raises(InputError, match="kind, edge, other"):
        vector.step([0, 0])
