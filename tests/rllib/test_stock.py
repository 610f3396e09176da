"""RLlib's own algorithms, runners and older stack, on our environment and models."""

import json
import re

import gymnasium as gym
import numpy as np
import pytest
import torch
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.models import ModelCatalog
from torch.testing import assert_close

import rllib_parse
from rllib_parse.core.registry import IDS
from rllib_parse.rllib.algorithms import modelv2
from rllib_parse.rllib.stock import on_stock_runner
from rllib_parse.runs.logs import read_rows
from tests.paths import ROOT

pytestmark = pytest.mark.usefixtures("ray_session")
PAGE = ROOT / "docs/extending.md"


def test_the_manuals_stock_ppo_script_trains_and_its_checkpoint_evaluates(tmp_path, monkeypatch, cli):
    [script] = [
        block
        for block in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S)
        if "module_spec" in block
    ]
    assert len(script.strip().replace("\n\n", "\n").splitlines()) <= 10
    monkeypatch.chdir(tmp_path)
    exec(script, {})
    refused = cli("evaluate", "stock-ppo")
    assert refused.status == 1 and "--trust-pickle" in refused.err
    results = cli("evaluate", "stock-ppo", "--trust-pickle", "--json").json()
    assert results["regret"] < results["baselines"]["random"]["regret"] / 2


def test_stock_dqn_learns_and_takes_no_masked_action(task):
    config = DQNConfig().environment("rllib_parse/Height4-v0", env_config={"task": task}).debugging(seed=0)
    config.rl_module(rl_module_spec=rllib_parse.module_spec(task, hidden_size=16))
    config.env_runners(num_envs_per_env_runner=16, rollout_fragment_length=2)
    config.training(
        lr=0.005,
        gamma=0.5,
        epsilon=[[0, 1.0], [2000, 0.05]],
        target_network_update_freq=200,
        num_steps_sampled_before_learning_starts=200,
    )
    config.algo_class, config.validations, config.budget = (
        on_stock_runner(config.algo_class),
        1,
        (5000, None, None),
    )
    algorithm, results = config.build_algo(), []
    while algorithm.progress < 1:
        results.append(algorithm.train())
    assert sum(result["train_masked_actions"] for result in results) == 0 < results[-1]["episodes"]
    assert results[-1]["validation_regret"] < results[0]["train_regret"] / 2


def test_every_id_works_by_name_on_a_remote_worker(task):
    config = PPOConfig().environment("rllib_parse/Height4-v0").env_runners(num_env_runners=1)
    config.rl_module(rl_module_spec=rllib_parse.module_spec(task, hidden_size=8))
    algorithm = config.training(train_batch_size_per_learner=128, num_epochs=1).build_algo()
    assert algorithm.train()["env_runners"]["num_episodes"] > 0
    names = [*(name for name in IDS if "corpus" not in IDS[name]), "rllib_parse:rllib_parse/Chart-v0"]
    [made] = algorithm.env_runner_group.foreach_env_runner(
        lambda _: [gym.make(name).unwrapped.task.name for name in names], local_env_runner=False
    )
    assert [name.split()[-1] for name in made] == [
        *"456784",
        "easy",
        "vectors",
        "dependencies",
        "sample",
        "translations",
        "4",
    ]
    algorithm.stop()


def test_a_stock_algorithm_from_outside_goes_through_train(tmp_path):
    results = rllib_parse.train(algo="my_lab:MyStockPPO", hidden_size=8, steps=256, out=tmp_path)
    assert results["training"]["steps"] == 256 and results["training"]["episodes"] > 0
    assert rllib_parse.train(out=tmp_path, resume=True, steps=512)["training"]["steps"] == 512


@pytest.mark.parametrize("encoder", ["gru", "bilstm", "attention"])
def test_both_adapters_and_the_policy_agree(task, encoder):
    env, spec = (
        gym.make("rllib_parse/Height4-v0", task=task),
        rllib_parse.module_spec(task, hidden_size=8, encoder=encoder),
    )
    spec.observation_space, spec.action_space = env.observation_space, env.action_space
    module = spec.build()
    settings = {
        "custom_model": modelv2.MODEL_NAME,
        "custom_model_config": spec.model_config,
        "_disable_preprocessor_api": True,
    }
    old = ModelCatalog.get_model_v2(
        env.observation_space, env.action_space, env.action_space.n, settings, "torch"
    )
    old.model.load_state_dict(module.model.state_dict())
    env.reset(seed=0)
    observations = [env.step(slot)[0] for slot in (0, 0, 1, 2)]
    batch = {
        "obs": {
            name: torch.from_numpy(np.stack([observation[name] for observation in observations]))
            for name in observations[0]
        }
    }
    mask = batch["obs"]["action_mask"] > 0
    new_scores, old_scores = module.forward_train(batch)["action_dist_inputs"], old(batch)[0]
    assert_close(new_scores[mask], old_scores[mask])
    assert_close(module.compute_values(batch), old.value_function())
    assert not new_scores.softmax(1)[~mask].any() and not old_scores.softmax(1)[~mask].any()
    unpadded = module.model(module.model.tensors(env.unwrapped.packed.observe(np.arange(1)))).candidates
    assert_close(new_scores[-1][mask[-1]], unpadded)


@pytest.mark.parametrize(("algo", "runners"), [("dqn", 0), ("ppo", 1), ("a2c", 0)])
@pytest.mark.slow
def test_modelv2_learns_with_two_towers_and_restores(algo, runners, tmp_path, fresh_python):
    towers = {"num_gpus": 2, "_fake_gpus": True}
    options = {
        "hidden_size": 16,
        "lr": 0.01,
        "steps": 6000,
        "validations": 1,
        "env_runners": runners,
        "algo_options": towers,
    }
    results = rllib_parse.train(algo=algo, api_stack="modelv2", out=tmp_path, **options)
    assert results["regret"] < results["baselines"]["random"]["regret"] / 2
    assert {row["train_masked_actions"] for row in read_rows(tmp_path / "metrics.csv")[1:]} == {"0"}
    code = """
import json, sys, rllib_parse
from ray.rllib.policy.policy import Policy
policy = Policy.from_checkpoint(sys.argv[1] + "/policies/default_policy")
print(json.dumps([len(policy.model_gpu_towers), policy.model.model.output.weight.tolist()]))
"""
    restored = json.loads(fresh_python(code, max(tmp_path.glob("checkpoints/step-*"))).splitlines()[-1])
    assert restored == [2, rllib_parse.load_policy(tmp_path).model.output.weight.tolist()]


def test_a_modelv2_run_resumes_and_a_users_own_checkpoint_evaluates(task, tmp_path):
    first = rllib_parse.train(algo="ppo", api_stack="modelv2", hidden_size=8, steps=512, out=tmp_path / "run")
    again = rllib_parse.train(out=tmp_path / "run", resume=True, steps=1024)
    assert (first["training"]["steps"], again["training"]["steps"]) == (512, 1024)

    config = modelv2.ModelV2PPOConfig().use_model(task, hidden_size=8).environment("rllib_parse/Height4-v0")
    config.algo_class = PPOConfig().algo_class
    config.build_algo().save(str(tmp_path / "own"))
    assert rllib_parse.evaluate(tmp_path / "own", trust_pickle=True)["episodes"] == 31
