import csv

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import rllib_parse
from rllib_parse.core.packed import Rows
from rllib_parse.nn.building import build_model
from rllib_parse.rllib.algorithms.cost_losses import COST_LOSSES
from rllib_parse.rllib.algorithms.roll_outs import RollIn, SearchCollector, SearchSettings
from rllib_parse.runs.build import algorithm_config
from rllib_parse.runs.resolving import train_options
from tests.options import chart_options

SMALL = {"encoder": "boundary", "hidden_size": 16, "validations": 0}


def collected(task, search, reference_share=1.0, steps=12):
    env = rllib_parse.make_packed("rllib_parse/Chart-v0", task=task, step_limit=60)
    torch.manual_seed(0)
    model = build_model(task, chart_options(hidden_size=4))
    collector = SearchCollector(env, model, 6, np.random.default_rng(0), search)
    return collector.collect(steps, RollIn(reference_share), whole_episodes=False)


def costs_of(rollout):
    return np.concatenate([fragment.costs for fragment in rollout.fragments])


def test_rolling_out_the_optimal_reference_gives_the_oracles_costs(task):
    exact = costs_of(collected(task, SearchSettings("optimal")))
    rolled = costs_of(collected(task, SearchSettings("optimal", rolls_out=True, max_actions=1000)))
    # Roll-outs draw from the generator too, so only the first episodes are the same.
    first = len(collected(task, SearchSettings("optimal")).fragments[0].costs)
    is_tried = ~np.isnan(rolled[:first])
    assert is_tried.sum() > 10 and exact[:first].max() > 0
    assert rolled[:first][is_tried].tolist() == exact[:first][is_tried].tolist()


def test_learned_roll_outs_cost_what_the_learner_would_lose_and_try_few_actions(task):
    def costs(**settings):
        two_actions = SearchSettings("optimal", rolls_out=True, max_actions=2, **settings)
        return costs_of(collected(task, two_actions, steps=4))

    by_reference, by_learner = costs(beta=1), costs(beta=0)
    assert set(by_reference[by_reference > 0]) <= {0.25, 0.75, 2}
    assert not set(by_learner[by_learner > 0]) <= {0.25, 0.75, 2}
    assert (~np.isnan(by_learner)).sum() == 2 * 6 * 3  # The first state has only one action.
    assert np.nanmax(costs(beta=0, horizon=1)) <= 1.75


def test_the_references_and_the_roll_ins_differ(task):
    def regret(reference, share):
        episodes = collected(task, SearchSettings(reference), share, steps=130).episodes
        return np.mean([episode["regret"] for episode in episodes])

    assert 0 == regret("optimal", 1) < regret("suboptimal", 1) < regret("bad", 1)
    assert regret("optimal", 0) > 2


@pytest.mark.parametrize("name", COST_LOSSES)
def test_a_loss_pushes_hardest_on_the_costliest_and_ignores_the_untried(name):
    scores, costs = torch.zeros(5, requires_grad=True), np.array([0, 0.25, 2, np.nan, np.nan], np.float32)
    COST_LOSSES[name](scores, costs, Rows(scores, torch.tensor([0, 4, 5]), ()), 0.5).backward()
    free, cheap, costly, *untried = scores.grad.tolist()
    assert free < 0 and free < cheap < costly and untried == [0, 0]


@pytest.mark.parametrize(
    "options",
    [
        {"algo": "dagger", "steps": 6000, "dropout": 0.1},
        {"algo": "lols", "steps": 1500, "roll_out_horizon": 6, "lr": 0.01},
        {"algo": "ppo", "steps": 8000, "lr": 0.01},
    ],
    ids=lambda options: options["algo"],
)
def test_the_boundary_encoder_learns(ray_session, tmp_path, options):
    results = rllib_parse.train(out=tmp_path, **SMALL, **options)
    assert results["regret"] < results["baselines"]["random"]["regret"] / 4


def test_the_averaged_policy_is_the_mean_and_is_restored(ray_session, task, tmp_path):
    options = train_options(SMALL | {"algo": "dagger", "steps": 1024, "average_fraction": 0.6})
    config = algorithm_config(options, task).training(steps_per_iteration=1)
    algorithm, seen = config.build_algo(), []
    while algorithm.progress < 1:
        algorithm.train()
        seen.append(algorithm.current_model().output.weight.detach().clone())
    assert len(seen) == 4
    assert_close(algorithm.policy().model.output.weight, torch.stack(seen[1:]).mean(0))
    restored = type(algorithm).from_checkpoint(algorithm.save_to_path(tmp_path))
    for policy in (restored.policy(), rllib_parse.load_policy(tmp_path)):
        assert_close(policy.model.state_dict(), algorithm.policy().model.state_dict())
    assert_close(restored.current_model().output.weight, seen[-1])


@pytest.mark.thorough
def test_lols_runs_on_remote_runners_and_learners(ray_session, task):
    options = SMALL | {"algo": "lols", "steps": 512, "env_runners": 1, "learners": 2, "roll_out_horizon": 4}
    algorithm = algorithm_config(train_options(options), task).build_algo()
    try:
        before = algorithm.current_model().output.weight.detach().clone()
        assert algorithm.train()["steps"] == 512
        assert algorithm.env_runner_group.num_healthy_remote_workers() == 1
        first_weights, second_weights = (
            result.get()
            for result in algorithm.learner_group.foreach_learner(lambda learner: learner.numpy_weights())
        )
        assert_close(first_weights, second_weights)
        assert not torch.equal(algorithm.current_model().output.weight, before)
    finally:
        algorithm.stop()


def test_an_option_of_another_algorithm_is_refused(task):
    with pytest.raises(rllib_parse.InputError, match="'roll_out' does not apply to dagger"):
        algorithm_config(train_options(algo="dagger", roll_out="learned"), task)
    with pytest.raises(rllib_parse.InputError, match="no weights to average"):
        algorithm_config(train_options(algo="tabular", average_fraction=1), task)


def test_a_cap_on_costs_matters_only_below_the_dearest_mistake(ray_session, tmp_path):
    def loss(name, **cap):
        rllib_parse.train(out=tmp_path / name, algo="dagger", height=4, steps=512, test=False, **SMALL, **cap)
        with (tmp_path / name / "metrics.csv").open() as file:
            return float(list(csv.DictReader(file))[-1]["loss"])

    assert loss("none") == loss("above", max_cost=2) > loss("below", max_cost=0.25)
