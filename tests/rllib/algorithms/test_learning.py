import json

import numpy as np
import pytest
import torch
from ray import tune
from torch.testing import assert_close

import rllib_parse
from rllib_parse.core.protocol import Trajectory
from rllib_parse.rllib.algorithms.dqn import DQNConfig, Replay
from rllib_parse.rllib.algorithms.ppo import PPO, PPOConfig
from rllib_parse.rllib.experience import Fragment, Steps
from rllib_parse.rllib.options import Budget
from rllib_parse.runs.build import algorithm_config
from rllib_parse.runs.logs import read_rows
from rllib_parse.runs.presets import read_config
from rllib_parse.runs.reproduce import PAPER_ENCODERS
from rllib_parse.runs.resolving import train_options
from rllib_parse.utils.errors import DivergedError

pytestmark = pytest.mark.usefixtures("ray_session")


def weights(run):
    return rllib_parse.load_policy(run).model.state_dict()


@pytest.mark.parametrize("algo", ["dqn", "ppo", "a2c"])
def test_each_algorithm_learns_and_takes_no_masked_action(algo, tmp_path):
    results = rllib_parse.train(algo=algo, hidden_size=32, steps=20000, lr=0.005, validations=1, out=tmp_path)
    assert results["regret"] < results["baselines"]["random"]["regret"] / 4
    assert (results["unfinished"], results["masked_actions"], results["training"]["steps"]) == (
        0,
        0,
        pytest.approx(20000, abs=63),
    )
    assert {row["train_masked_actions"] for row in read_rows(tmp_path / "metrics.csv")[1:]} == {"0"}


@pytest.mark.parametrize("algo", ["dqn", "ppo", "a2c"])
def test_a_seed_and_a_step_budget_fix_the_result(algo, tmp_path):
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        rllib_parse.train(algo=algo, hidden_size=8, steps=1600, seed=seed, validations=0, out=tmp_path / name)
    assert_close(weights(tmp_path / "a"), weights(tmp_path / "b"), atol=0, rtol=0)
    assert not torch.equal(weights(tmp_path / "a")["output.weight"], weights(tmp_path / "c")["output.weight"])


@pytest.mark.parametrize("encoder", PAPER_ENCODERS)
@pytest.mark.parametrize("preset", ["paper-dqn", "paper-ac", "demo"])
def test_every_encoder_trains_under_every_algorithm(task, preset, encoder):
    options = train_options(
        read_config(preset) | {"encoder": encoder, "hidden_size": 8, "steps": 128, "validations": 0}
    )
    algorithm = algorithm_config(options, task).build_algo()
    before = {name: weight.clone() for name, weight in algorithm.current_model().encoder.named_parameters()}
    assert np.isfinite(algorithm.train()["learning"]["loss"])
    # In so few steps the end is not always seen, and no complete action need be taken.
    unmoved = [
        name
        for name, weight in algorithm.current_model().encoder.named_parameters()
        if torch.equal(weight, before[name])
    ]
    assert set(unmoved) <= {"inputs.numbers.second"}


def test_a_table_memorises_its_training_sentences(tmp_path):
    (tmp_path / "one.mrg").write_text("(S (NP-SBJ (PRP He)) (VP (VBD sighed)))")
    options = {
        "corpus": tmp_path / "one.mrg",
        "shares": "1/0/0",
        "episodes": 800,
        "envs_per_runner": 8,
        "lr": 0.5,
    }
    results = rllib_parse.train("paper-tabular", out=tmp_path / "run", **options)
    assert results["regret"] == 0 < results["baselines"]["random"]["regret"]
    assert rllib_parse.load_policy(tmp_path / "run").model.entries
    assert 800 <= results["training"]["episodes"] < 808


def test_returns_stop_at_an_ending_and_bootstrap_at_a_cut(task):
    env = rllib_parse.make_packed("rllib_parse/Chart-v0", task=task)
    model = algorithm_config(train_options(hidden_size=2), task).build_algo().current_model()
    rewards = np.array([1, 2], np.float32)
    fragments = [Fragment(Trajectory(0, np.array([0, 0, 1]), 1), rewards, ended) for ended in (True, False)]
    steps = Steps(fragments, env, model)
    values = torch.tensor([0.0, 10, 20, 0, 30, 40])
    assert steps.batch.candidates["kind"][steps.taken].tolist() == [0, 1, 0, 1]
    assert steps.returns(values, 0.5, 0).tolist() == [6, 2, 16, 22]
    assert steps.returns(values, 0.5, 1).tolist() == [2, 2, 12, 22]


def test_replay_keeps_the_latest_steps():
    replay = Replay(10)
    replay.add([Fragment(Trajectory(index, np.zeros(4)), np.zeros(4), True) for index in range(5)])
    assert (replay.steps, [episode.trajectory.example for episode in replay.episodes]) == (8, [3, 4])
    assert len(replay.sample(20, np.random.default_rng(0))) == 5


def test_a_checkpoint_holds_dqns_replay_target_and_counters(task, tmp_path):
    config = DQNConfig().environment("rllib_parse/Height4-v0", env_config={"task": task})
    config.rl_module(model_config={"hidden_size": 8}).training(budget=Budget(steps=20000), validations=0)
    first = config.build_algo()
    epsilon = first.train()["learning"]["epsilon"]
    second = type(first).from_checkpoint(first.save_to_path(tmp_path))
    assert (second.counters, second.replay.steps) == (first.counters, first.replay.steps)
    assert_close(*(algorithm.learner_group._learner.target.state_dict() for algorithm in (first, second)))
    assert_close(*(algorithm.current_model().state_dict() for algorithm in (first, second)))
    assert 0.01 < second.train()["learning"]["epsilon"] < epsilon < 1


def test_divergence_is_named(tmp_path):
    with pytest.raises(DivergedError, match="lower --lr"):
        rllib_parse.train(algo="a2c", hidden_size=8, lr=1e30, steps=2000, out=tmp_path)


def test_a_users_own_tuner_runs_it_and_each_trial_holds_its_policy(task, tmp_path):
    config = PPOConfig().environment("rllib_parse/Height4-v0", env_config={"task": task})
    config.rl_module(model_config={"hidden_size": 8}).training(
        lr=tune.grid_search([0.01]), steps_per_iteration=512
    )
    run = tune.RunConfig(stop={"training_iteration": 2}, storage_path=str(tmp_path), verbose=0)
    [trial] = tune.Tuner(PPO, param_space=config, run_config=run).fit()
    assert trial.metrics["steps"] == 1024 and trial.metrics["validation_regret"] >= 0
    assert rllib_parse.evaluate(trial.checkpoint.path)["episodes"] == 31
    assert json.loads((next(tmp_path.rglob("counters.json"))).read_text())["steps"] == 1024


def test_a_time_budget_ends_an_iteration_early(task):
    config = algorithm_config(train_options(algo="a2c", hidden_size=4, minutes=1e-9, validations=0), task)
    result = config.build_algo().train()
    assert (result["steps"], result["progress"]) == (128, 1)


def test_rllib_settings_that_the_array_path_lacks_are_refused():
    with pytest.raises(rllib_parse.InputError, match="validations"):
        PPOConfig().evaluation(evaluation_num_env_runners=1).validate()
    with pytest.raises(rllib_parse.InputError, match="final_lr_fraction"):
        PPOConfig().training(lr=[[0, 0.1], [9, 0.01]]).validate()


def test_denormals_are_flushed_only_while_gradients_are_found(task):
    algorithm, seen = algorithm_config(train_options({"algo": "a2c", "steps": 64}), task).build_algo(), []
    tiny = torch.tensor(1e-30)
    algorithm.current_model().output.bias.register_hook(lambda _: seen.append(float(tiny * 1e-10)))
    algorithm.train()
    assert seen == [0] and tiny * 1e-10 > 0
