"""A run that is stopped and resumed is the run that was never stopped."""

import signal

import pytest
import safetensors.numpy

import rllib_parse
from rllib_parse import InputError, InputWarning
from rllib_parse.runs.folder import REQUEST

SMALL = {"hidden_size": 8, "steps": 5120, "validations": 2, "average_fraction": 0.8}


def weights(run):
    stored = safetensors.numpy.load_file(run / "policy/weights.safetensors")
    return {name: array.tolist() for name, array in stored.items()}


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "dqn", "encoder": "gru", "replay_ratio": 0.7},
        {"algo": "dagger", "encoder": "boundary", "dropout": 0.2},
        {"algo": "ppo", "env": "dependency", "dropout": 0.2},
        {"algo": "hindsight", "encoder": "boundary", "rollout_length": 32},
        {"algo": "probing", "encoder": "boundary", "target": "gold", "actions": "generate"},
        pytest.param({"algo": "a2c", "env_runners": 1, "learners": 1}, marks=pytest.mark.thorough),
    ],
    ids=lambda settings: settings["algo"],
)
def test_a_resumed_run_ends_with_the_same_weights(ray_session, tmp_path, settings):
    rllib_parse.train(out=tmp_path / "whole", **SMALL, **settings)
    with pytest.raises(KeyboardInterrupt, match="Saved at step 2,048"):
        rllib_parse.train(
            out=tmp_path / "parts", watcher=lambda _: signal.raise_signal(signal.SIGTERM), **SMALL, **settings
        )
    rllib_parse.train(out=tmp_path / "parts", resume=True)
    assert weights(tmp_path / "parts") == weights(tmp_path / "whole")


def test_a_run_that_was_stopped_while_starting_keeps_its_options(ray_session, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("ray.is_initialized", lambda: signal.raise_signal(signal.SIGINT))
        rllib_parse.train("best", env="dependency", hidden_size=8, steps=512, out=tmp_path / "run")
    results = rllib_parse.train(out=tmp_path / "run", resume=True)
    assert (results["agent"], results["training"]["steps"]) == ("tagging (8 units)", 512)
    assert not (tmp_path / "run" / REQUEST).exists()


def test_a_resume_with_nothing_to_resume_says_so_and_a_refused_run_leaves_nothing(tmp_path):
    with (
        pytest.warns(InputWarning, match="no run to resume"),
        pytest.raises(InputError, match="no such file"),
    ):
        rllib_parse.train(out=tmp_path / "run", resume=True, corpus="nowhere")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("call", ["train(out=out)", "sweep('a.yaml', out)", "reproduce(out)"])
def test_a_folder_is_locked_before_any_slow_import(fresh_python, tmp_path, call):
    code = f"""
import sys, rllib_parse
out = sys.argv[1]

class Pause:
    def find_spec(self, name, *_):
        if name in ("torch", "ray", "numba"):
            try:
                rllib_parse.{call}
            except rllib_parse.InputError as error:
                print(error)
            sys.exit()

sys.meta_path.insert(0, Pause())
rllib_parse.{call}
"""
    assert "is in use by another process" in fresh_python(code, tmp_path / "out")
