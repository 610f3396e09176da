"""The code that runs on a GPU, on a fake one."""

import importlib
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from torch.utils import backend_registration

from rllib_parse.families.chart.models.catalogue import ENCODERS

pytestmark = pytest.mark.skipif(
    not hasattr(backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="the fake device needs a newer torch",
)
CHART, DEPENDENCY = "rllib_parse/Height5-v0", "rllib_parse/Dependency-v0"
NEURAL = [name for name in ENCODERS if name != "table"]
RECURRENT = [name for name in ENCODERS if name.endswith(("rnn", "gru", "lstm"))]
TREES = "(S (NP-SBJ (PRP He)) (VP (VBD sighed))) (S (NP-SBJ (DT The) (NN dog)) (VP (VBD barked)))"
WORDS = "1\tHe\t_\tPRON\tPRP\t_\t2\tnsubj\t_\t_\n2\tsighed\t_\tVERB\tVBD\t_\t0\troot\t_\t_\n\n"
CORPORA = {"dependency": ("one.conllu", WORDS), "latent": ("two.csv", "text,label\na b a,yes\nb a b b,no\n")}
SMALL = {"hidden_size": 8, "shares": "1/0/0", "envs_per_runner": 4, "rollout_length": 4, "steps": 32}
OWN_RUNNERS = {
    "best": ("best", {}),
    "dqn": (
        None,
        {"algo": "dqn", "learning_starts": 16, "batch_size": 16, "steps": 64, "train_step_limit": 8},
    ),
    "ppo": (None, {"algo": "ppo", "batch_size": 8, "epochs": 2}),
    "lols": (None, {"algo": "lols", "train_step_limit": 6, "steps": 16, "rollout_length": 2}),
    "hindsight": (None, {"algo": "hindsight", "encoder": "messages", "batch_size": 8, "steps": 96}),
    "peers": ("best", {"peers": True, "count_words": True, "rule_noise": 0.2}),
    "deep-reader": ("reader", {"encoder": "deep-reader", "peek": 0.5}),
    "dependency": ("best", {"env": "dependency"}),
    "latent": (None, {"env": "latent", "algo": "a2c", "samples": 2, "steps": 96}),
    "reader": ("reader", {}),
    "translation": (None, {"env": "translation", "algo": "a2c", "corpus": "sample", "shares": "8/1/1"}),
    "agenda": (None, {"env": "agenda", "corpus": "sample", "shares": "8/1/1"}),
    "paper": ("paper-ac", {"encoder": "bilstm", "train_step_limit": 8}),
    **{name: (None, {"algo": "a2c", "encoder": name}) for name in ("gru", "bilstm", "attention")},
}
AT_ONCE = {"min_sample_timesteps_per_iteration": 32, "min_time_s_per_iteration": 0}
MODELV2 = {"api_stack": "modelv2", "batch_size": 16, "algo_options": AT_ONCE | {"train_batch_size": 16}}
STOCK_RUNNERS = {
    "modelv2-ppo": MODELV2 | {"algo": "ppo", "epochs": 2},
    "modelv2-a2c": MODELV2 | {"algo": "a2c"},
    "modelv2-dqn": MODELV2 | {"algo": "dqn", "learning_starts": 16},
    "stock-ppo": {
        "algo": "ray.rllib.algorithms.ppo:PPO",
        "batch_size": 16,
        "epochs": 2,
        "algo_options": {"train_batch_size": 32},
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
    return getattr(importlib.import_module("tests.training.gpu.on_fake_gpu"), name)(*arguments)


def test_the_fake_device_sees_known_faults(on_fake_gpu):
    counts, refusal = on_fake_gpu("known_faults")
    assert (counts["uploads"], counts["waits"], counts["echoes"]) == (2, 2, 1)
    assert "same device" in refusal


@pytest.mark.parametrize(
    ("encoder", "inputs"), [*((name, "cues") for name in [*NEURAL, "window", "wide"]), ("bigru", "paper")]
)
def test_every_model_computes_there_what_it_does_on_a_cpu(on_fake_gpu, encoder, inputs):
    env_id, options = (
        DEPENDENCY if encoder in ("window", "wide") else CHART,
        {"encoder": encoder, "inputs": inputs},
    )
    on_cpu, on_gpu, cost = on_fake_gpu("on_both_devices", env_id, {}, options)
    for ours, theirs in zip(on_gpu, on_cpu, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=1e-3)
    assert cost["kernels"] and not cost["waits"]
    if encoder in RECURRENT:
        assert cost["recurrences"] == 1 + encoder.startswith("bi")


def trained(on_fake_gpu, preset, flags, folder):
    name, text = CORPORA.get(flags.get("env"), ("two.mrg", TREES))
    (folder / name).write_text(text)
    found = on_fake_gpu("train", preset, SMALL | {"corpus": folder / name} | flags, folder / "run")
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
    trained(on_fake_gpu, None, STOCK_RUNNERS[case], tmp_path)


def test_a_gpu_that_is_not_wanted_is_left_alone(on_fake_gpu, tmp_path):
    assert on_fake_gpu("train_on_cpu_by_choice", tmp_path) == ("cpu", 0)
