"""Each result's division, and the searching baselines that show the ceiling."""

import json

import numpy as np
import pytest

import rllib_parse
from rllib_parse.core.play import play
from rllib_parse.envs.chart.baselines import best_first
from rllib_parse.envs.chart.least_effort import LeastEffort
from rllib_parse.evaluation.result_files import read_result
from tests.paths import ROOT

TRAINING = {"seed": 0, "steps": 0, "seconds": 0.0}


def oldest(batch):
    return np.zeros(len(batch.states), int)


def test_a_function_is_listed_in_the_division_that_it_declares(cli, tmp_path):
    played = rllib_parse.evaluate(oldest, track="grammars", observations="packed", division="search")
    assert played["track"]["listed"] and played["baselines"]["planner"]["efficiency"] == 1
    rllib_parse.write_result(tmp_path / "mine.json", "mine", [played], [TRAINING], taught=False, cues=False)
    shown = cli("compare", tmp_path / "mine.json", "best-first", "planner", "--out", tmp_path).out
    assert "mine is in search, and best-first in features" in shown and shown.count("divisions differ") == 1
    assert "rewards alone" not in shown


def test_a_bad_or_contradicted_division_is_refused(tmp_path):
    with pytest.raises(rllib_parse.InputError, match="give raw, features, search"):
        rllib_parse.evaluate(oldest, observations="packed", division="cues")
    with pytest.raises(rllib_parse.InputError, match="is for a function"):
        rllib_parse.evaluate("universal", division="raw")
    played = rllib_parse.evaluate(oldest, observations="packed", division="raw")
    with pytest.raises(rllib_parse.InputError, match="with cues cannot be raw"):
        rllib_parse.write_result(tmp_path / "a.json", "a", [played], [TRAINING], taught=False, cues=True)


@pytest.mark.parametrize(
    ("options", "division"),
    [
        ({"inputs": "paper"}, "raw"),
        ({"encoder": "merit"}, "features"),
        ({"encoder": "my_lab:Searching"}, "search"),
    ],
)
def test_a_trained_models_division_follows_from_its_inputs_or_its_class(
    ray_session, tmp_path, options, division
):
    results = rllib_parse.train(algo="a2c", hidden_size=8, steps=64, validations=0, out=tmp_path, **options)
    with pytest.warns(rllib_parse.InputWarning, match="a single run"):
        [task] = rllib_parse.compare(tmp_path, "prober")["tasks"].values()
    assert (results["division"], task["a"]["division"], task["b"]["division"]) == (
        division,
        division,
        "search",
    )


@pytest.mark.parametrize(
    ("name", "division"),
    [("grammars-best", "features"), ("paper-no-cues", "raw"), ("paper-plain-torch", None)],
)
def test_a_stored_result_gets_a_division_unless_it_is_another_librarys(tmp_path, name, division):
    stored = json.loads((ROOT / f"results/{name}.json").read_bytes())
    stored.pop("division", None)
    (tmp_path / "stored.json").write_text(json.dumps(stored))
    result = read_result(tmp_path / "stored.json")
    assert (result["division"], result["track"]["listed"]) == (division, division is not None)


def test_least_effort_finishes_long_self_paced_levels_and_beats_best_first():
    env = rllib_parse.make_packed(
        "rllib_parse/Grammars-v0", tier="long", reading="self-paced", split="validation"
    )
    searching, heuristic = (
        [episode["efficiency"] for episode in play(env, player, env.examples[:20])]
        for player in (LeastEffort, best_first)
    )
    assert min(searching) > 0 and np.mean(heuristic) < np.mean(searching) < 1
