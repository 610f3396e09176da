"""Agents that play any grammar, through the commands."""

import json

import gymnasium as gym
import numpy as np
import pytest

import rllib_parse
from rllib_parse.nn.policy import find_policy
from tests.paths import ROOT

HORSE = ROOT / "examples/horse.cfg"
pytestmark = pytest.mark.filterwarnings("ignore:.*not listed")


@pytest.mark.parametrize("preset", ["best", "best-rewards"])
def test_an_agent_learns_on_some_grammars_and_beats_fitted_on_others(ray_session, cli, tmp_path, preset):
    flags = (
        "--track",
        "grammars",
        "--levels",
        100,
        "--steps",
        12000,
        "--validations",
        0,
        "--out",
        tmp_path / "run",
    )
    results = cli("train", preset, *flags, "--json").json()
    # Untrained, the agent has 0.37 to 0.83, depending on its seed. Trained, it has 0.93 to 0.94.
    assert results["episodes"] == 500 and results["efficiency"] > 0.92
    assert results["track"]["departures"][0] == "it has levels=100"
    against = cli("compare", tmp_path / "run", "fitted", "--out", tmp_path / "compared", "--json").json()
    assert against["measure"] == "efficiency" and against["tasks"]["grammars, easy"]["better"] == "a"
    assert cli("export", tmp_path / "run", "--out", tmp_path / "export").status == 0
    assert rllib_parse.evaluate(tmp_path / "export", "train", sample=20)["episodes"] == 20


def test_the_shipped_agent_is_small_and_plays_a_treebanks_grammar(cli):
    assert sum(path.stat().st_size for path in find_policy("universal").iterdir()) < 2e6
    results = cli("evaluate", "universal", "--corpus", "sample", "--height", 5, "--json").json()
    assert results["efficiency"] > max(0.8, results["baselines"]["left-corner"]["efficiency"])
    assert results["trained_on"] == results["unfinished"] == 0


def test_it_parses_and_shows_a_users_grammar_or_a_level(cli, tmp_path):
    text = "the horse raced past the barn fell"
    [agents], [oracles] = (rllib_parse.parse(text, run=run, grammar=HORSE) for run in ("universal", None))
    assert agents["tree"] == oracles["tree"] and 0.5 < agents["efficiency"] <= 1
    assert "Efficiency" in cli("parse", "--run", "universal", "--level", 7).out
    for arguments in (["--level", 7], [text, "--grammar", HORSE]):
        assert cli("view", "universal", *arguments, "--out", tmp_path / "page.html").status == 0
    assert json.dumps("barn") in (tmp_path / "page.html").read_text()


def test_a_function_plays_the_track_from_padded_observations():
    policy, env = rllib_parse.load_policy("universal"), gym.make("rllib_parse/Grammars-v0", split="test")
    observation, info = env.reset(options={"index": 3})
    while not info:
        observation, *_, info = env.step(policy.act(observation))
    played = rllib_parse.evaluate(
        lambda batch: np.zeros(len(batch.states), int), track="grammars", observations="packed"
    )
    assert played["efficiency"] < 0.4 < info["efficiency"]
    assert played["track"]["departures"] == ["it declares no division (raw, features, search)"]


def test_a_run_begins_from_the_shipped_agent(ray_session, tmp_path):
    results = rllib_parse.train(
        init_from="universal", algo="dagger", lr=1e-6, steps=256, end="marked", out=tmp_path
    )
    assert results["agent"].startswith("merit") and results["efficiency"] > 0.8


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("parse --run universal word", "give --grammar or --level"),
        ("parse --run universal --level -1", "there is no level -1"),
        (f"parse --grammar {HORSE} --level 1", "--level needs a run"),
        ("evaluate universal --height 6", "--height does not apply"),
        ("train --track grammars --encoder boundary", "attention, merit"),
        ("train --track grammars --encoder gru --inputs paper", "need --inputs relations"),
        ("train --track grammars --algo tabular --steps 64", "attention, merit"),
    ],
)
def test_a_clear_error(cli, tmp_path, monkeypatch, command, cause):
    monkeypatch.chdir(tmp_path)
    done = cli(*command.split())
    assert done.status and cause in done.err
