"""The code that runs on a GPU, on a fake one."""

import importlib
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

from rllib_parse.models.options import ENCODERS, MODELS

CHART, DEPENDENCY = "rllib_parse/Height5-v0", "rllib_parse/Dependency-v0"
RECURRENT = [name for name in ENCODERS if name.endswith(("rnn", "gru", "lstm"))]
OWN_RUNNERS = {
    "best": ("best", {"steps": 512}),
    "dqn": (None, {"algo": "dqn", "steps": 256, "learning_starts": 64, "envs_per_runner": 8}),
    "ppo": (None, {"algo": "ppo", "steps": 256, "envs_per_runner": 8}),
    "lols": (None, {"algo": "lols", "steps": 64}),
    "dependency": ("best", {"env": "dependency", "steps": 1024}),
    "reader": ("reader", {"corpus": "sample", "steps": 1024, "max_height": 4}),
    "paper": ("paper-ac", {"encoder": "bilstm", "steps": 64, "train_step_limit": 32}),
    **{
        name: (None, {"algo": "a2c", "encoder": name, "steps": 256})
        for name in ENCODERS.keys() - {"window", "boundary"}
    },
}
AT_ONCE = {"min_sample_timesteps_per_iteration": 128, "min_time_s_per_iteration": 0}
STOCK_RUNNERS = {
    "modelv2-ppo": {
        "algo": "ppo",
        "api_stack": "modelv2",
        "algo_options": AT_ONCE | {"train_batch_size": 128},
    },
    "modelv2-a2c": {"algo": "a2c", "api_stack": "modelv2", "algo_options": AT_ONCE},
    "modelv2-dqn": {"algo": "dqn", "api_stack": "modelv2", "learning_starts": 64, "algo_options": AT_ONCE},
    "stock-ppo": {
        "algo": "ray.rllib.algorithms.ppo:PPO",
        "envs_per_runner": 16,
        "epochs": 2,
        "algo_options": {"train_batch_size": 128},
    },
}


@pytest.fixture(scope="module")
def on_fake_gpu():
    """Calls a function of on_fake_gpu.py, by name."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:

        def call(name, *arguments):
            return process.submit(_call, name, *arguments).result()

        call("start")
        yield call
        call("stop")


def _call(name, *arguments):
    return getattr(importlib.import_module("tests.devices.on_fake_gpu"), name)(*arguments)


def test_the_fake_device_sees_known_faults(on_fake_gpu):
    counts, refusal = on_fake_gpu("known_faults")
    assert (counts["uploads"], counts["waits"], counts["echoes"]) == (2, 2, 1)
    assert "same device" in refusal


@pytest.mark.parametrize(
    ("encoder", "inputs"), [*((name, "cues") for name in ENCODERS | MODELS), ("bigru", "paper")]
)
def test_every_model_computes_there_what_it_does_on_a_cpu(on_fake_gpu, encoder, inputs):
    env_id, options = DEPENDENCY if encoder == "window" else CHART, {"encoder": encoder, "inputs": inputs}
    on_cpu, on_gpu, cost = on_fake_gpu("on_both_devices", env_id, {}, options)
    for ours, theirs in zip(on_gpu, on_cpu, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=1e-3)
    assert cost["kernels"] and not cost["waits"]
    if encoder in RECURRENT:
        assert cost["recurrences"] == 1 + encoder.startswith("bi")


def trained(on_fake_gpu, preset, flags, folder):
    found = on_fake_gpu("train", preset, {"hidden_size": 8} | flags, folder / "run")
    assert found["devices"] == ["fake:0", "fake:0", "cpu"]
    assert found["returns"][0] == pytest.approx(found["returns"][1], rel=0.05)
    return found


@pytest.mark.parametrize("case", sorted(OWN_RUNNERS))
def test_training_makes_few_transfers_and_its_checkpoint_works_on_a_cpu(on_fake_gpu, case, tmp_path):
    found = trained(on_fake_gpu, *OWN_RUNNERS[case], tmp_path)
    assert len(found["acts"]) > 1 and found["updates"]
    for step in found["acts"][1:]:  # The first fetches the word vectors.
        assert step["kernels"] and step["uploads"] <= 2 and step["waits"] == 1 and not step["echoes"]
    for update in found["updates"]:
        assert 0 < update["uploads"] <= 3 * update["descents"] and update["waits"] <= 2
        assert not update["echoes"]


@pytest.mark.parametrize("case", STOCK_RUNNERS)
def test_rllibs_own_runners_and_learners_place_the_model_too(on_fake_gpu, case, tmp_path):
    trained(on_fake_gpu, None, STOCK_RUNNERS[case] | {"steps": 256}, tmp_path)


def test_a_gpu_that_is_not_wanted_is_left_alone(on_fake_gpu, tmp_path):
    assert on_fake_gpu("train_on_cpu_by_choice", tmp_path) == ("cpu", 0)
