"""Sampling while learning."""

import os
import pickle
import signal
import time

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import rllib_parse
from rllib_parse import InputError
from rllib_parse.nn.building import model_from_config
from rllib_parse.nn.groups import log_softmax
from rllib_parse.rllib.experience import SerializedFragments, Steps
from rllib_parse.runs.build import algorithm_config
from rllib_parse.runs.resolving import train_options

OVERLAPPED = {"overlap": True, "env_runners": 1, "hidden_size": 16}


def configured(task, **options):
    return algorithm_config(train_options(**OVERLAPPED | options), task)


def finish(algorithm):
    results = [algorithm.train()]
    while algorithm.progress < 1:
        results.append(algorithm.train())
    return results


@pytest.fixture
def drawn(task):
    """A model, and steps that it took as a runner."""
    config = configured(task, algo="a2c")
    torch.manual_seed(0)
    model, env = (
        model_from_config(config.model_settings),
        rllib_parse.make_packed(config.env, **config.env_config),
    )
    rollout = config.collector(env, model, np.random.default_rng(0)).collect(20, config.explorer(0), False)
    return model, Steps(rollout.fragments, env, model)


@pytest.mark.parametrize("algo", ["dqn", "a2c", "lols"])
def test_fragments_arrive_as_they_were_sent(task, algo):
    config = configured(task, algo=algo, envs_per_runner=3)
    model, env = (
        model_from_config(config.model_settings),
        rllib_parse.make_packed(config.env, **config.env_config),
    )
    collector = config.collector(env, model, np.random.default_rng(0))
    sent = collector.collect(30, config.explorer(0), False).fragments
    for fragments in (sent, []):
        arrived = pickle.loads(pickle.dumps(SerializedFragments(fragments)))
        assert repr(arrived) == repr(fragments)
    assert len(pickle.dumps(SerializedFragments(sent))) < len(pickle.dumps(sent))


def test_runners_send_the_log_probabilities_that_their_weights_give(drawn):
    model, steps = drawn
    now = log_softmax(model(steps.batch).candidates, steps.batch.candidates)[steps.taken]
    assert_close(steps.behaviour_log_probabilities, now)
    assert now.min() < -1
    assert_close(steps.importance(now + 1), torch.ones_like(now))
    assert_close(steps.importance(now - np.log(4)), torch.full_like(now, 0.25))


@pytest.mark.parametrize("lambda_", [0.0, 0.7, 1.0])
def test_the_corrected_returns_give_v_traces_targets(drawn, lambda_):
    _, steps = drawn
    values, weights, gamma = torch.randn(len(steps.batch.states)), torch.rand(len(steps.state)), 0.9
    targets, ahead = torch.zeros_like(weights), 0.0
    for step in reversed(range(len(weights))):  # Espeholt et al. (2018), with both weights cut at 1.
        value, following = (
            values[steps.state[step]],
            values[steps.state[step] + 1] * (not steps.terminated[step]),
        )
        carried = 0.0 if steps.is_last[step] else gamma * lambda_ * ahead
        ahead = weights[step] * (float(steps.rewards[step]) + gamma * following - value + carried)
        targets[step] = value + ahead
    state_values = values[steps.state]
    assert_close(
        state_values + weights * (steps.returns(values, gamma, lambda_, weights) - state_values), targets
    )
    assert steps.terminated.any() and not steps.terminated[steps.is_last].all()


@pytest.mark.parametrize(
    ("algo", "options"),
    [
        ("dqn", {"steps": 12000, "lr": 0.01}),
        ("a2c", {"steps": 12000, "lr": 0.01, "max_lag": 1}),
        ("hindsight", {"steps": 6000, "lr": 0.01, "max_lag": 5}),
        pytest.param("dagger", {"steps": 12000, "lr": 0.01, "max_lag": 5}, marks=pytest.mark.thorough),
        pytest.param("lols", {"steps": 4096}, marks=pytest.mark.thorough),
    ],
)
def test_each_algorithm_learns_within_its_lag_and_its_budget(ray_session, task, algo, options):
    algorithm = configured(task, algo=algo, validations=0, **options).build_algo()
    lags, results = [], []
    while algorithm.progress < 1:
        results.append(algorithm.train())
        lags += algorithm._lags
    most = options.get("max_lag", 8 if algo == "lols" else 2)
    assert max(lags) == most and most / 2 < max(result["learning"]["lag"] for result in results) <= most
    assert 0 <= results[-1]["steps"] - options["steps"] < algorithm.config.num_envs_per_env_runner
    assert not algorithm.env_runner_group.num_in_flight_async_reqs()
    assert results[-1]["train_regret"] < 2.5  # The random policy's is over 4.
    if algo == "a2c":
        assert 0.5 < results[0]["learning"]["importance"] < 1
    algorithm.stop()


def test_a_table_memorises_its_sentence(ray_session, tmp_path):
    (tmp_path / "one.mrg").write_text("(S (NP-SBJ (PRP He)) (VP (VBD sighed)))")
    options = {"corpus": tmp_path / "one.mrg", "shares": "1/0/0", "episodes": 800, "envs_per_runner": 8}
    results = rllib_parse.train(
        "paper-tabular", out=tmp_path / "run", lr=0.5, overlap=True, env_runners=1, **options
    )
    assert results["regret"] == 0 < results["baselines"]["random"]["regret"]


def test_two_runners_work_ahead_of_the_learner_and_the_run_repeats(ray_session, task):
    weights = []
    for _ in range(2):
        algorithm = configured(task, algo="ppo", env_runners=2, validations=0, steps=6000).build_algo()
        algorithm.train()
        assert algorithm.env_runner_group.num_in_flight_async_reqs() == 2 * 2
        finish(algorithm)
        weights.append(algorithm.get_weights())
        algorithm.stop()
    np.testing.assert_equal(*weights)


def test_training_goes_on_while_a_validation_is_stuck(ray_session, task):
    import ray

    algorithm = configured(task, algo="dagger", validations=10_000, steps=10**7).build_algo()
    assert not algorithm.train()["validated"]
    while not (result := algorithm.train())["validated"]:
        time.sleep(1)
    assert 0 < result["validation_at"] < result["steps"] and result["validation_regret"] >= 0

    validator = ray.get(algorithm._background._actor.__ray_call__.remote(lambda _: os.getpid()))
    os.kill(validator, signal.SIGSTOP)
    try:
        results = [algorithm.train() for _ in range(4)]
    finally:
        os.kill(validator, signal.SIGKILL)
    assert (
        not any(iteration["validated"] for iteration in results[1:])
        and results[-1]["steps"] > result["steps"]
    )
    while not (later := algorithm.train())["validated"]:
        time.sleep(1)
    assert later["validation_at"] > results[-1]["steps"]
    algorithm.stop()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env_runners": 0}, "add --env-runners 1"),
        ({"api_stack": "modelv2"}, "leave out --overlap"),
        ({"algo": "my_lab:MyStockPPO"}, "leave out --overlap"),
    ],
)
def test_overlap_is_refused_where_it_would_do_nothing(task, options, message):
    with pytest.raises(InputError, match=message):
        configured(task, **options)
