"""Which checkpoints a run keeps, and what opens them."""

import json
import shutil

import gymnasium as gym
import my_models
import numpy as np
import pytest
import torch
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.models import ModelCatalog

import rllib_parse
from rllib_parse import InputError
from rllib_parse.runs.logs import read_rows

pytestmark = pytest.mark.usefixtures("ray_session")
# At this rate the agent gets worse again, so that its best checkpoint is an early one.
UNSTEADY = {"algo": "a2c", "hidden_size": 8, "lr": 0.3, "steps": 12288, "validations": 6, "seed": 1}


@pytest.fixture(scope="module")
def whole_run(ray_session, tmp_path_factory):
    out = tmp_path_factory.mktemp("kept") / "run"
    rllib_parse.train(out=out, keep_checkpoints="all", **UNSTEADY)
    return out


def checkpoint_names(run):
    return sorted(path.name for path in run.glob("checkpoints/step-*"))


def validation_regrets(run):
    return {
        f"step-{int(row['steps']):012d}": float(row["validation_regret"])
        for row in read_rows(run / "metrics.csv")[1:]
    }


def test_the_best_by_validation_outlives_the_latest(whole_run, tmp_path):
    regrets = validation_regrets(whole_run)
    names, best = list(regrets), min(reversed(regrets), key=regrets.get)
    assert checkpoint_names(whole_run) == names and len(names) == 6 and best not in names[-2:]
    rllib_parse.train(out=tmp_path, checkpoint_seconds=0, **UNSTEADY)
    assert checkpoint_names(tmp_path) == [best, *names[-2:]]
    regret = rllib_parse.evaluate(tmp_path / "checkpoints/best", "validation")["regret"]
    assert regret == pytest.approx(regrets[best])


def test_one_command_scores_them_all(whole_run, cli, tmp_path):
    results, regrets = (
        cli("checkpoints", whole_run, "--out", tmp_path, "--json").json(),
        validation_regrets(whole_run),
    )
    rows = read_rows(tmp_path / "checkpoints.csv")
    assert {row["checkpoint"]: float(row["regret"]) for row in rows} == pytest.approx(regrets)
    assert all(float(row["low"]) <= float(row["regret"]) <= float(row["high"]) for row in rows)
    assert results["best"] == json.loads((whole_run / "checkpoints/best").read_text())["checkpoint"]
    assert (tmp_path / "checkpoints.png").read_bytes().startswith(b"\x89PNG")
    assert "no checkpoints are there" in cli("checkpoints", tmp_path, "--out", tmp_path / "other").err


def test_a_checkpoint_is_compared_as_it_is_evaluated(whole_run, cli, tmp_path):
    first = whole_run / "checkpoints" / checkpoint_names(whole_run)[0]
    [task] = rllib_parse.compare(first, whole_run)["tasks"].values()
    assert task["a"]["mean"] == pytest.approx(rllib_parse.evaluate(first)["regret"])
    assert (task["a"]["training_steps"], task["b"]["training_steps"]) == (2048, 12288)
    assert "(S" in cli("parse", "--run", first, "the horse fell").out


def test_a_tune_trials_folder_stands_for_its_last_checkpoint(task, cli, tmp_path):
    config = rllib_parse.A2CConfig().environment("rllib_parse/Height4-v0", env_config={"task": task})
    config.training(budget=rllib_parse.Budget(steps=4096), model={"custom_model": my_models.SmallModelV2})
    config.rl_module(model_config={"padding": "batch"})
    saving = tune.CheckpointConfig(checkpoint_frequency=1)
    run = tune.RunConfig(
        stop={"progress": 1}, storage_path=str(tmp_path), checkpoint_config=saving, verbose=0
    )
    [trial] = tune.Tuner(rllib_parse.A2C, param_space=config, run_config=run).fit()
    regret = rllib_parse.evaluate(trial.path, "validation")["regret"]
    assert regret == pytest.approx(trial.metrics["validation_regret"])
    assert [row["training_steps"] for row in rllib_parse.checkpoints(trial.path)["checkpoints"]] == [
        2048,
        4096,
    ]
    assert cli("compare", trial.path, "random", "--out", tmp_path / "compared").status == 0


def stock_config(task):
    config = PPOConfig().environment("rllib_parse/Height4-v0", env_config={"task": task})
    return config.env_runners(num_env_runners=0).training(
        train_batch_size=64, minibatch_size=32, num_epochs=1
    )


def returns_in_gymnasium(task, act):
    env, returns = gym.make("rllib_parse/Height4-v0", task=task, split="test"), []
    for index in range(task.split_sizes()["test"]):
        observation, info = env.reset(options={"index": index})
        while "return" not in info:
            observation, *_, info = env.step(act(observation))
        returns.append(info["return"])
    return np.mean(returns)


def test_a_stock_checkpoint_of_a_users_module_plays_as_it_does_in_rllib(task, cli, tmp_path):
    spec, saved = RLModuleSpec(my_models.SmallModule, model_config={"size": 3}), tmp_path / "saved"
    algorithm = stock_config(task).rl_module(rl_module_spec=spec).build_algo()
    algorithm.train()
    algorithm.save_to_path(saved)

    def act(observation):
        batch = {"obs": {name: torch.from_numpy(array)[None] for name, array in observation.items()}}
        return int(algorithm.get_module().forward_inference(batch)["action_dist_inputs"].argmax())

    assert "--trust-pickle" in cli("evaluate", saved).err
    results = cli("evaluate", saved, "--trust-pickle", "--json").json()
    assert results["return"] == pytest.approx(returns_in_gymnasium(task, act))
    assert cli("compare", saved, "random", "--trust-pickle", "--out", tmp_path / "compared").status == 0
    assert "(S" in cli("parse", "--run", saved, "--trust-pickle", "the horse fell").out


@pytest.mark.parametrize("has_preprocessor", [False, True])
def test_so_does_one_of_a_registered_modelv2(task, tmp_path, has_preprocessor, fresh_python):
    ModelCatalog.register_custom_model("small", my_models.SmallModelV2)
    config = stock_config(task).training(model={"custom_model": "small", "custom_model_config": {"size": 3}})
    config.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
    algorithm = config.experimental(_disable_preprocessor_api=not has_preprocessor).build_algo()
    algorithm.train()
    algorithm.save(str(tmp_path))

    def act(observation):
        inputs = {name: torch.from_numpy(array)[None] for name, array in observation.items()}
        return int(algorithm.get_policy().model.forward({"obs": inputs}, [], None)[0].argmax())

    expected = pytest.approx(returns_in_gymnasium(task, act))
    assert rllib_parse.evaluate(tmp_path, trust_pickle=True)["return"] == expected
    if not has_preprocessor:  # A new process does not know the registered name.
        assert float(fresh_python(IN_A_NEW_PROCESS, tmp_path)) == expected


IN_A_NEW_PROCESS = """
import sys, pytest, rllib_parse
with pytest.raises(rllib_parse.InputError, match="--encoder module:Class"):
    rllib_parse.evaluate(sys.argv[1], trust_pickle=True)
print(rllib_parse.evaluate(sys.argv[1], trust_pickle=True, encoder="my_models:SmallModelV2")["return"])
"""


@pytest.mark.parametrize("also_lost", [[], ["results.json"], ["metrics.csv"]])
def test_a_trained_run_with_no_checkpoint_is_not_started_again(whole_run, tmp_path, also_lost):
    run = shutil.copytree(
        whole_run, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints", *also_lost)
    )
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    with pytest.raises(InputError, match=r"no checkpoints/ to resume from.*--init-from"):
        rllib_parse.train(out=run, resume=True, steps=20000)
    assert {path: path.read_bytes() for path in run.rglob("*") if path.is_file()} == before
