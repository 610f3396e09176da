"""What RLlib's users call, on our algorithms; and RLlib's algorithms, on our module."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from pyarrow import fs
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.callbacks.callbacks import RLlibCallback

import rllib_parse
from rllib_parse import InputError
from rllib_parse.rllib.algorithms.catalogue import ALGORITHMS
from rllib_parse.runs.build import algorithm_config
from rllib_parse.runs.logs import read_rows
from rllib_parse.runs.resolving import train_options

pytestmark = pytest.mark.usefixtures("ray_session")


def configured(task, algo="a2c", **options):
    config = algorithm_config(train_options(algo=algo, hidden_size=8, validations=0, **options), task)
    return config.training(steps_per_iteration=128 if algo == "lols" else 1280)


def same(weights, other):
    weights, other = weights["default_policy"], other["default_policy"]
    return weights.keys() == other.keys() and all(
        np.array_equal(weights[name], other[name]) for name in weights
    )


@pytest.mark.parametrize(
    ("algo", "learners"), [*((name, 0) for name in ALGORITHMS if name != "restarts"), ("ppo", 1)]
)
def test_weights_move_between_algorithms_and_evaluate_plays_them(task, algo, learners):
    rules = {"target": "gold"} if algo == "probing" else {}
    trained = configured(task, algo, **rules).build_algo()
    before = trained.get_weights()
    trained.train()
    assert not same(before, trained.get_weights())
    metrics = trained.evaluate()["env_runners"]
    assert metrics["episode_return_mean"] == pytest.approx(trained.validate()["validation_return"])
    assert metrics["num_episodes"] == task.split_sizes()["validation"]

    fresh = configured(task, algo, seed=1, learners=learners, **rules).build_algo()
    untrained = fresh.evaluate()["env_runners"]["regret"]
    fresh.set_weights(trained.get_weights())
    assert same(fresh.get_weights(), trained.get_weights())
    assert fresh.evaluate()["env_runners"]["regret"] == metrics["regret"]
    assert untrained != metrics["regret"] or algo == "tabular"  # A table knows nothing of new sentences.
    for name, weight in fresh.get_module().model.state_dict().items():
        np.testing.assert_equal(weight.numpy(), trained.get_weights()["default_policy"][f"model.{name}"])
    fresh.stop()


def test_an_earlier_state_or_checkpoint_replaces_later_weights(task, tmp_path):
    algorithm = configured(task).build_algo()
    algorithm.train()
    earlier, state = algorithm.get_weights(), copy.deepcopy(algorithm.get_state())
    algorithm.save_to_path(tmp_path)
    for restore, saved in [(algorithm.restore_from_path, tmp_path), (algorithm.set_state, state)]:
        algorithm.train()
        assert not same(algorithm.get_weights(), earlier)
        restore(saved)
        assert same(algorithm.get_weights(), earlier)
    algorithm.stop()


@pytest.mark.parametrize("algo", ["dqn", "ppo"])
def test_the_module_plays_gymnasiums_observations_as_the_policy_does(task, algo):
    algorithm = configured(task, algo).build_algo()
    algorithm.train()
    env, done = gym.make("rllib_parse/Height4-v0", task=task), False
    observation, _ = env.reset(seed=0)
    while not done:
        batch = {"obs": {name: torch.from_numpy(array)[None] for name, array in observation.items()}}
        action = int(algorithm.get_module().forward_inference(batch)["action_dist_inputs"].argmax())
        assert action == algorithm.policy().act(observation)
        observation, _, done, _, _ = env.step(action)
    assert algorithm.get_module("another") is None


def test_evaluation_interval_plays_the_split_that_is_asked_for(task):
    heard = []
    config = configured(task).evaluation(
        evaluation_interval=2, evaluation_config={"env_config": {"split": "train"}}
    )
    config.callbacks(on_evaluate_end=lambda evaluation_metrics, **_: heard.append(evaluation_metrics))
    algorithm = config.build_algo()
    results = [algorithm.train() for _ in range(2)]
    assert "evaluation" not in results[0] and len(heard) == 1
    assert results[1]["evaluation"]["env_runners"]["num_episodes"] == task.split_sizes()["train"]


@pytest.mark.parametrize("options", [{}, {"algo": "lols"}, {"env_runners": 1, "overlap": True}], ids=str)
def test_callbacks_hear_of_every_episode_and_step(task, options):
    class Counting(RLlibCallback):
        def on_episode_start(self, *, episode, metrics_logger, **_):
            episode.custom_data["heard"] = 0
            metrics_logger.log_value("starts", 1, reduce="sum")

        def on_episode_step(self, *, episode, **_):
            episode.custom_data["heard"] += 1

        def on_episode_end(self, *, episode, metrics_logger, **_):
            assert episode.is_done and episode.custom_data["heard"] == episode.get_infos(-1)["steps"]
            metrics_logger.log_value("returns", episode.get_return(), reduce="sum")

    def on_sample_end(*, samples, metrics_logger, **_):
        metrics_logger.log_value("sampled", sum(map(len, samples)), reduce="sum")

    config = configured(task, envs_per_runner=4, **options).callbacks(Counting, on_sample_end=on_sample_end)
    algorithm = config.build_algo()
    result = algorithm.train()
    heard = result["env_runners"]
    assert (heard["starts"], heard["sampled"]) == (result["episodes"] + 4, result["steps"])
    assert heard["returns"] == pytest.approx(result["train_return"] * result["episodes"])
    algorithm.stop()


def test_a_checkpoint_goes_to_an_address_and_comes_back(task, tmp_path, bucket):
    algorithm = configured(task, "dqn").build_algo()
    steps = algorithm.train()["steps"]
    local = algorithm.save_to_path((tmp_path / "saved").as_uri())
    assert rllib_parse.evaluate(local)["episodes"] == 31
    for address in (local, algorithm.save_to_path(bucket("saved"))):
        restored = Algorithm.from_checkpoint(address)
        assert same(restored.get_weights(), algorithm.get_weights())
        assert (restored.counters.steps, restored.replay.steps) == (steps, algorithm.replay.steps)
    filesystem, path = fs.FileSystem.from_uri(bucket("saved"))
    assert filesystem.get_file_info(f"{path}/policy/weights.safetensors").is_file


def test_a_learners_own_metrics_reach_the_file_and_survive_a_resume(tmp_path):
    options = {"algo": "my_lab:MyA2C", "hidden_size": 8, "algo_options": {"my_setting": 3}}
    rllib_parse.train(steps=4096, checkpoint_seconds=0, out=tmp_path, **options)
    rllib_parse.train(steps=4224, out=tmp_path, resume=True)
    _, *rows = read_rows(tmp_path / "metrics.csv")
    assert [(row["my_setting"], row["my_late_metric"]) for row in rows] == [
        ("3.0", ""),
        *[("3.0", "7.0")] * 2,
    ]


def test_a_sweep_searches_inside_algo_options(tmp_path):
    (tmp_path / "sweep.yaml").write_text("""
        algo: my_lab:MyA2C
        hidden_size: 8
        steps: 256
        algo_options: {my_setting: {uniform: [2, 3]}, entropy_coeff: {grid: [0.0, 5.0]}, vf_loss_coeff: 0.1}
        sweep: {stages: 1, final_seeds: 1}
    """)
    results = rllib_parse.sweep(tmp_path / "sweep.yaml", tmp_path / "out", device="cpu")
    assert {trial["algo_options.entropy_coeff"] for trial in results["trials"]} == {0, 5}
    winner = {name: results["trials"][0][f"algo_options.{name}"] for name in ("my_setting", "entropy_coeff")}
    assert results["best"]["algo_options"] == winner | {"vf_loss_coeff": 0.1}
    _, row = read_rows(tmp_path / "out/final/seed1/metrics.csv")
    assert 2 < float(row["my_setting"]) == pytest.approx(winner["my_setting"])
    with pytest.raises(InputError, match="'my_setting' takes one value"):
        rllib_parse.train(
            algo="my_lab:MyA2C", algo_options={"my_setting": {"uniform": [2, 3]}}, out=tmp_path / "run"
        )


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["appo:APPO", "impala:IMPALA"])
def test_rllibs_asynchronous_algorithms_learn(name, tmp_path):
    options = {"hidden_size": 16, "lr": 0.01, "gamma": 0.5, "steps": 6000, "validations": 0}
    results = rllib_parse.train(algo=f"ray.rllib.algorithms.{name}", out=tmp_path, **options)
    assert results["regret"] < results["baselines"]["random"]["regret"] / 2
    assert rllib_parse.train(out=tmp_path, resume=True, steps=7500)["training"]["steps"] >= 7500


def test_an_error_in_their_learning_thread_ends_the_run(tmp_path):
    with pytest.raises(ZeroDivisionError, match="in my loss"):
        rllib_parse.train(algo="my_lab:BrokenAPPO", hidden_size=8, steps=4000, out=tmp_path)


@pytest.mark.parametrize(
    "name", ["sac:SAC", "bc:BC", "marwil:MARWIL", "cql:CQL", "iql:IQL", "tqc:TQC", "dreamerv3:DreamerV3"]
)
def test_its_other_algorithms_are_refused_before_ray_starts(name, tmp_path, monkeypatch):
    monkeypatch.setattr("rllib_parse.rllib.cluster.local_ray", None)
    with pytest.raises(InputError, match=r"cannot train our module: .* PPO, APPO, IMPALA and DQN can"):
        rllib_parse.train(algo=f"ray.rllib.algorithms.{name}", out=tmp_path / "run")
