"""Runs that the release made, with tools/make_released_runs.py, must open whole."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import rllib_parse
from rllib_parse.training.runs.logs import read_rows

RUNS = ("dqn", "a2c", "ppo", "tabular", "lols", "dagger", "dependency", "reader", "modelv2")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name("e085a33.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


def measures(results):
    names = ("episodes", "return", "steps", "regret", "unfinished", "f1", "uas", "las")
    return {name: results[name] for name in names if results.get(name) is not None}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_evaluates_as_it_did_and_resumes_from_its_checkpoint(ray_session, released, name):
    run = released / name
    stored, rows = json.loads((run / "results.json").read_text()), read_rows(run / "metrics.csv")
    [checkpoint] = (run / "checkpoints").iterdir()
    for path in (run, checkpoint):
        assert measures(rllib_parse.evaluate(path)) == pytest.approx(measures(stored))

    weights = safetensors.numpy.load_file(run / "policy/weights.safetensors")
    assert rllib_parse.train(out=run, resume=True)["training"] == stored["training"]
    np.testing.assert_equal(safetensors.numpy.load_file(run / "policy/weights.safetensors"), weights)

    steps = stored["training"]["steps"] + 512
    assert rllib_parse.train(out=run, resume=True, steps=steps)["training"]["steps"] >= steps
    now = read_rows(run / "metrics.csv")
    assert len(now) > len(rows) and all(
        old.items() <= new.items() for old, new in zip(rows, now, strict=False)
    )


@pytest.mark.parametrize("name", ["dqn", "ppo"])
def test_rllib_opens_a_checkpoint_with_its_own_configuration(ray_session, released, name):
    from ray.rllib.algorithms.algorithm import Algorithm

    algorithm = Algorithm.from_checkpoint(str(min((released / name / "checkpoints").iterdir())))
    before = algorithm.counters.steps
    assert algorithm.train()["steps"] > before > 0
    algorithm.stop()


def test_a_sweep_evaluates_and_resumes_without_training_again(ray_session, released):
    folder = released / "sweep"
    stored = json.loads((folder / "results.json").read_text())
    assert rllib_parse.evaluate(folder)["regret"] == pytest.approx(stored["regret"])
    again = rllib_parse.sweep(folder / "sweep.yaml", folder, resume=True)
    assert again["trials"] == stored["trials"] and again["regret"] == stored["regret"]
    assert again["best"] == stored["best"]
