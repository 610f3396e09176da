import itertools
import math
import random

import gymnasium as gym
import numpy as np
import pytest

import rllib_parse
from rllib_parse import InputError
from rllib_parse.envs.latent import trees
from rllib_parse.envs.latent.packed import PackedLatentEnv
from rllib_parse.envs.latent.task import RESERVED, LatentTask, Vocabulary

SLOT = np.zeros(1, np.int64)


def bare_env(has_pairs=False):
    return PackedLatentEnv(LatentTask(Vocabulary(RESERVED, ("no", "yes"), has_pairs, False)))


def every_tree(env, text, choices=()):
    env.reset_to_sentence(0, text)
    for choice in choices:
        env.step_one(0, choice)
    if env.tree(0):
        return [(str(env.tree(0)), len(choices))]
    offered = range(len(env.observe(SLOT).candidates))
    return [outcome for choice in offered for outcome in every_tree(env, text, (*choices, choice))]


def test_it_keeps_the_protocol():
    rllib_parse.check_family("latent")


@pytest.mark.parametrize("length", range(1, 8))
def test_every_binary_tree_is_reached_by_one_sequence_of_actions(length):
    outcomes = every_tree(bare_env(), " ".join("abcdefg"[:length]))
    assert len(outcomes) == len(set(outcomes)) == math.comb(2 * length - 2, length - 1) // length
    assert {steps for _, steps in outcomes} == {2 * length - 1}


def test_no_phrase_crosses_from_one_text_of_a_pair_to_the_other():
    halves = ["(X (X a b) c)", "(X a (X b c))"]
    wanted = {(f"(PAIR {first} {second})", 10) for first, second in itertools.product(halves, halves)}
    assert set(every_tree(bare_env(has_pairs=True), "a b c ||| a b c")) == wanted
    assert every_tree(bare_env(has_pairs=True), "a ||| b") == [("(PAIR (X a) (X b))", 2)]


def test_a_text_past_the_limit_is_refused():
    with pytest.raises(InputError, match="4001 words is past the limit"):
        bare_env().reset_to_sentence(0, "a " * 4001)


def test_scores_equal_an_example_worked_by_hand():
    # ((a b) (c d)), against (((a b) c) d).
    tallies = trees.tallies(trees.actions_to_joins("0010011"), trees.actions_to_joins("0010101"), 4, 4)
    phrases = {"phrases": 2, "left_phrases": 1, "right_phrases": 1, "given_phrases": 2, "found_phrases": 1}
    assert tallies == phrases | {"mean_depth": 2, "texts": 1}
    assert trees.joins_to_actions(trees.actions_to_joins("0010011"), 4) == "0010011"


def test_the_single_and_the_vector_environments_play_alike():
    single = gym.make("rllib_parse/Latent-v0", render_mode="ansi")
    vector = gym.make_vec("rllib_parse/Latent-v0", task=single.unwrapped.task)
    (observation, info), (batch, _), rng = single.reset(seed=3), vector.reset(seed=3), random.Random(0)
    while "parse" not in info:
        assert all(np.array_equal(observation[name], batch[name][0]) for name in observation)
        action = rng.choice(np.flatnonzero(observation["action_mask"]))
        (observation, *_, info), (batch, *_, infos) = single.step(action), vector.step([action])
    assert infos["parse"][0] == info["parse"]
    assert single.render().count("shift") == single.render().count("reduce") + 1 == (info["steps"] + 1) / 2
