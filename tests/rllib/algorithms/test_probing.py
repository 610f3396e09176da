"""Learning the gold trees from rewards, with no oracle."""

import pytest

import rllib_parse
from rllib_parse import InputError
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.runs.build import algorithm_config
from rllib_parse.runs.resolving import train_options

pytestmark = pytest.mark.usefixtures("ray_session")
SMALL = {"algo": "probing", "target": "gold", "hidden_size": 16, "validations": 0, "steps": 12_000}


def test_it_learns_without_asking_the_oracle(task, monkeypatch):
    for name in ("reference_costs", "shortest_finish"):
        monkeypatch.setattr(PackedChartEnv, name, None)
    algorithm = algorithm_config(train_options(SMALL), task).build_algo()
    before = algorithm.validate()
    while algorithm.progress < 1:
        algorithm.train()
    assert algorithm.validate()["validation_regret"] < before["validation_regret"] / 3
    algorithm.stop()


@pytest.mark.parametrize(
    "options, message",
    [
        ({"target": "forest"}, "--target gold"),
        ({"reward_useless": -0.25}, "whether each step was right"),
        ({"reference": "bad"}, "--reference"),
    ],
)
def test_it_refuses_what_it_cannot_learn_from(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        rllib_parse.train(out=tmp_path / "run", **SMALL | options)


def test_validation_plays_only_the_sample_and_the_results_play_the_split(task, tmp_path):
    iterations = []
    results = rllib_parse.train(
        out=tmp_path / "run",
        watcher=iterations.append,
        **SMALL | {"steps": 2048, "validations": 1, "validation_sample": 3, "test": False},
    )
    sampled = rllib_parse.evaluate(tmp_path / "run", "validation", sample=3)
    assert iterations[-1]["validation_steps"] == sampled["steps"] != results["steps"]
    assert results["episodes"] == task.split_sizes()["validation"]
