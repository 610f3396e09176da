import copy
import itertools

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

from rllib_parse import Grammar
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


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_check_env():
    check_env(gym.make("rllib_parse/Height4-v0", actions="generate"))
