"""No limit on the steps flatters an agent."""

import numpy as np
import pytest

import rllib_parse
from rllib_parse.core.play import play
from rllib_parse.envs.chart.baselines import planner
from rllib_parse.rllib.validation import validation_results
from rllib_parse.runs.build import algorithm_config
from rllib_parse.runs.resolving import train_options
from rllib_parse.utils import progress


@pytest.mark.parametrize("rules", [{}, {"target": "gold"}, {"reading": "self-paced", "word_budget": 9}])
@pytest.mark.parametrize(
    "pick", [lambda counts: 0 * counts, lambda counts: counts - 1, lambda counts: counts // 2]
)
def test_a_cut_episode_never_scores_better_than_the_whole_one(rules, pick):
    env = rllib_parse.make_packed("rllib_parse/Height5-v0", split="test", **rules)

    def returns(env):
        episodes = play(env, lambda played_env: lambda slots: pick(played_env.action_counts(slots).sum(1)))
        return np.array([episode["return"] for episode in episodes])

    whole, cut = returns(env), returns(env.variant(step_limit=12))
    assert (cut <= whole).all() and (cut < whole).any()


def test_validation_plays_a_few_cut_episodes_to_their_ends(trained_run):
    policy = rllib_parse.load_policy(trained_run.path)
    steps = [episode["steps"] for episode in play(policy.make_env(split="validation"), policy.player)]
    assert validation_results(policy, max(steps) - 1, 1) == validation_results(policy, None, 1)


def test_where_most_episodes_are_cut_training_gives_a_bound_and_validation_an_estimate(ray_session):
    task = rllib_parse.load_task(height=6, shares="40/50/10")
    options = train_options(algo="a2c", hidden_size=8, lr=1e-9, train_step_limit=16, validations=0)
    algorithm = algorithm_config(options, task).build_algo()
    result, policy = algorithm.train(), algorithm.policy()
    # An untrained agent explores at random.
    random = rllib_parse.stats(height=6)["baselines"]["random"]["regret"]
    assert result["train_unfinished"] > 50 and result["train_regret"] >= random

    whole, estimate = (validation_results(policy, limit, 1) for limit in (None, 16))
    assert estimate["validation_unfinished"] > 100
    assert estimate["validation_regret"] == pytest.approx(whole["validation_regret"], rel=0.25)


def test_evaluate_can_be_bounded_and_shows_its_steps(trained_run, cli, monkeypatch):
    monkeypatch.setattr(progress, "LOG_SECONDS", 0)
    done = cli("evaluate", trained_run.path, "--sample", 5, "--step-limit", 3, "--json")
    results = done.json()
    assert results["episodes"] == results["unfinished"] == results["baselines"]["oracle"]["episodes"] == 5
    assert results["baselines"]["oracle"]["regret"] == 0 and "Playing the agent: 10 steps" in done.err


def test_the_planner_knows_the_word_limit():
    env = rllib_parse.make_packed("rllib_parse/Height5-v0", split="all", max_words=6)
    lengths = [len(env.task.examples[index].words) for index in env.examples]
    assert [episode["regret"] for episode in play(env, planner)] == [2 * (length < 6) for length in lengths]
    assert 6 in lengths
