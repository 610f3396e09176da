"""The code that runs on a GPU, on a fake one."""

import importlib
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from torch.utils import backend_registration

from tests.rllib.gpu.cases import MODELS, OWN_RUNNERS, RECURRENT, STOCK_RUNNERS, small_run

pytestmark = pytest.mark.skipif(
    not hasattr(backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="the fake device needs a newer torch",
)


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
    return getattr(importlib.import_module("tests.rllib.gpu.on_fake_gpu"), name)(*arguments)


def test_the_fake_device_sees_known_faults(on_fake_gpu):
    counts, refusal = on_fake_gpu("known_faults")
    assert (counts["uploads"], counts["waits"], counts["echoes"], counts["serial_sums"]) == (2, 2, 1, 1)
    assert "same device" in refusal


@pytest.mark.parametrize(("encoder", "inputs"), MODELS)
def test_every_model_computes_there_what_it_does_on_a_cpu(on_fake_gpu, encoder, inputs):
    on_cpu, on_gpu, cost = on_fake_gpu("on_both_devices", encoder, inputs)
    for ours, theirs in zip(on_gpu, on_cpu, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=1e-3)
    assert cost["kernels"] and not cost["waits"] and not cost["serial_sums"]
    if encoder in RECURRENT:
        assert cost["recurrences"] == 1 + encoder.startswith("bi")


def trained(on_fake_gpu, preset, flags, folder):
    report = on_fake_gpu("train", preset, small_run(flags, folder), folder / "run")
    assert report["devices"] == ["fake:0", "fake:0", "cpu"]
    assert report["returns"][0] == pytest.approx(report["returns"][1], rel=0.05)
    return report


@pytest.mark.parametrize("case", sorted(OWN_RUNNERS))
def test_training_makes_few_transfers_and_its_checkpoint_works_on_a_cpu(on_fake_gpu, case, tmp_path):
    report = trained(on_fake_gpu, *OWN_RUNNERS[case], tmp_path)
    assert len(report["acts"]) > 1 and report["updates"]
    for step in report["acts"][1:]:  # The first fetches the word vectors.
        assert step["kernels"] and step["uploads"] <= 2 and step["waits"] == 1 and not step["echoes"]
    for update in report["updates"]:
        assert 0 < update["uploads"] <= 3 * update["descents"] and update["waits"] <= 2
        assert not update["echoes"] and not update["serial_sums"]


@pytest.mark.parametrize("case", ["best", "dqn", "ppo"])
def test_a_worker_acts_on_its_gpu_and_shares_gradients_with_no_transfer(on_fake_gpu, case, tmp_path):
    preset, flags = OWN_RUNNERS[case]
    updates, acts, averages = on_fake_gpu("train_as_a_worker", preset, small_run(flags, tmp_path))
    assert averages and all(
        average["kernels"] and not average["uploads"] and not average["waits"] for average in averages
    )
    assert sum(update["uploads"] for update in updates) <= 3 * len(averages)
    assert all(update["waits"] <= 2 for update in updates)
    assert acts[1:] and all(
        step["kernels"] and step["uploads"] <= 2 and step["waits"] == 1 for step in acts[1:]
    )


@pytest.mark.parametrize("case", STOCK_RUNNERS)
def test_rllibs_own_runners_and_learners_place_the_model_too(on_fake_gpu, case, tmp_path):
    trained(on_fake_gpu, None, STOCK_RUNNERS[case], tmp_path)


def test_a_gpu_that_is_not_wanted_is_left_alone(on_fake_gpu, tmp_path):
    assert on_fake_gpu("train_on_cpu_by_choice", tmp_path) == ("cpu", 0)
