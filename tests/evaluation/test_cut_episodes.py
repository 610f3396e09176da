"""No limit on the steps flatters an agent."""

import numpy as np
import pytest

import rllib_parse
from rllib_parse.core.play import play
from rllib_parse.families.chart.baselines import planner
from rllib_parse.training.engine.validation import validation_results
from rllib_parse.utils import progress


@pytest.mark.parametrize("rules", [{}, {"target": "gold"}, {"reading": "self-paced", "word_budget": 9}])
@pytest.mark.parametrize(
    "pick", [lambda counts: 0 * counts, lambda counts: counts - 1, lambda counts: counts // 2]
)
def test_a_cut_episode_never_scores_better_than_the_whole_one(rules, pick):
    env = rllib_parse.make_packed("rllib_parse/Height5-v0", split="test", **rules)

    def returns(env):
        episodes = play(env, lambda own: lambda slots: pick(own.action_counts(slots).sum(1)))
        return np.array([one["return"] for one in episodes])

    whole, cut = returns(env), returns(env.variant(step_limit=12))
    assert (cut <= whole).all() and (cut < whole).any()


def test_validation_counts_what_it_cut_and_finishes_a_few(trained_run):
    policy = rllib_parse.load_policy(trained_run.path)
    steps = [one["steps"] for one in play(policy.make_env(split="validation"), policy.player)]
    whole, few, all_cut = (validation_results(policy, limit, 0) for limit in (None, max(steps) - 1, 3))
    assert few == whole
    assert all_cut["validation_unfinished"] == len(steps)
    assert all_cut["validation_regret"] > whole["validation_regret"]


def test_evaluate_can_be_bounded_and_shows_its_steps(trained_run, cli, monkeypatch):
    monkeypatch.setattr(progress, "LOG_SECONDS", 0)
    done = cli("evaluate", trained_run.path, "--sample", 5, "--step-limit", 3, "--json")
    found = done.json()
    assert found["episodes"] == found["unfinished"] == found["baselines"]["oracle"]["episodes"] == 5
    assert found["baselines"]["oracle"]["regret"] == 0 and "Playing the agent: 10 steps" in done.err


def test_the_planner_knows_the_word_limit():
    env = rllib_parse.make_packed("rllib_parse/Height5-v0", split="all", max_words=6)
    lengths = [len(env.task.examples[index].words) for index in env.examples]
    assert [one["regret"] for one in play(env, planner)] == [2 * (length < 6) for length in lengths]
    assert 6 in lengths
