import shutil

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import rllib_parse
from rllib_parse import Grammar, InputError, Task
from rllib_parse.envs.chart.options import EpisodeOptions
from rllib_parse.nn.building import build_model
from rllib_parse.nn.policy import Policy
from rllib_parse.nn.warm_start import warm_start_weights
from rllib_parse.nn.weights import load_weights, numpy_weights
from rllib_parse.runs.report import find_runs
from tests.envs.chart.grammars import HE_SIGHED
from tests.options import chart_options

SMALL = {"encoder": "boundary", "hidden_size": 8, "validations": 0}
STAGES = [
    {"algo": "dagger", "height": 4, "steps": 512},
    {"algo": "dagger", "height": 5, "steps": 256, "lr": 0.001},
]


def first_scores(model, grammar):
    env, only = (
        rllib_parse.make_packed("rllib_parse/Chart-v0", grammar=grammar, sentences=["He sighed"]),
        np.arange(1),
    )
    env.reset(0, 0)
    for choice in (0, 1, 0, 1):
        env.step(only, np.array([choice]))
    return model(model.tensors(env.replay([env.trajectory(0)])), values=True)


@pytest.mark.parametrize("encoder", ["gru", "boundary", "reader"])
def test_weights_are_carried_by_symbol(encoder):
    options = chart_options(encoder=encoder, hidden_size=8)
    # The new symbols sort first, so that every index changes, and the sentence cannot use them.
    old, new = Grammar.from_text(HE_SIGHED), Grammar.from_text(HE_SIGHED + "A-X -> B B B B B\nB -> 'Ah'")
    source, target = build_model(Task(old), options), build_model(Task(new), options)
    for weight in source.parameters():
        torch.nn.init.normal_(weight, std=0.2)
    carried = warm_start_weights(Policy(source, Task(old), options, EpisodeOptions()), new, options, seed=0)
    load_weights(target, numpy_weights(target) | carried)
    assert_close(first_scores(target, new), first_scores(source, old))


def test_a_warm_start_crosses_algorithms_and_inherits_the_shape(trained_run, tmp_path):
    results = rllib_parse.train(
        algo="dqn", init_from=trained_run.path, steps=64, validations=0, out=tmp_path / "a"
    )
    assert results["regret"] == trained_run.results["regret"]  # DQN has made no update yet.
    with pytest.raises(InputError, match="hidden_size=32, so this one must too"):
        rllib_parse.train(init_from=trained_run.path, hidden_size=8, out=tmp_path / "b")
    with pytest.raises(InputError, match="no such folder"):
        rllib_parse.train(init_from=tmp_path / "none", out=tmp_path / "b")
    assert not (tmp_path / "b").exists()


def test_a_curriculum_climbs_and_resumes_after_a_move(ray_session, tmp_path):
    def stop_in_the_second_stage(result):
        if result["steps"] == 256:
            raise KeyboardInterrupt

    settings = SMALL | {"algo": "dqn", "double_q": False, "height": 5, "steps": 64, "curriculum": STAGES}
    with pytest.raises(KeyboardInterrupt):
        rllib_parse.train(out=tmp_path / "run", watcher=stop_in_the_second_stage, **settings)
    run = shutil.move(tmp_path / "run", tmp_path / "moved")
    finished_at = (run / "stages/1/results.json").stat().st_mtime_ns
    rllib_parse.train(out=run, resume=True)
    assert (run / "stages/1/results.json").stat().st_mtime_ns == finished_at
    first, second, last = (rllib_parse.load_policy(run / name) for name in ("stages/1", "stages/2", ""))
    assert (first.task.name, last.task.name) == ("sample, height 4", "sample, height 5")
    assert_close(last.model.state_dict(), second.model.state_dict())
    assert 0 < (second.model.output.weight - first.model.output.weight).abs().max() < 0.002
    assert find_runs([tmp_path]) == [run]


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ({"hieght": 4}, "stage 2 of the curriculum: unknown option"),
        ({"hidden_size": 4}, "only the run may"),
        ({"algo": "dagger", "clip": 0.1}, "does not apply"),
        ({"height": 30}, "no tree is left"),
    ],
)
def test_a_bad_stage_is_refused_before_any_is_trained(tmp_path, stage, message):
    with pytest.raises(InputError, match=message):
        rllib_parse.train(out=tmp_path / "run", curriculum=[STAGES[0], stage], **SMALL)
    assert not (tmp_path / "run").exists()
