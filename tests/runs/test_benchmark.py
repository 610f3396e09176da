"""Tracks, folds and result files."""

import json
import os
import shlex
import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import rllib_parse
from benchmarks import leaderboard
from rllib_parse import InputError, InputWarning
from rllib_parse.envs.chart import sentence
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.envs.chart.tracks import TRACKS
from rllib_parse.evaluation.result_files import build_result, read_finished_run, read_result
from rllib_parse.runs.benchmark import _requested_runs
from rllib_parse.runs.presets import read_config
from rllib_parse.runs.resolving import train_options
from rllib_parse.runs.sweeps.search_space import read_plan

SMALL = {"corpus": "sample", "hidden_size": 8, "steps": 1024}


def test_folds_test_each_sentence_once_and_never_the_fifth_that_validates():
    tasks = [rllib_parse.load_task(height=5, fold=fold) for fold in range(5)]
    [validation] = {tuple(task.indices("validation")) for task in tasks}
    tested = [index for task in tasks for index in task.indices("test")]
    assert sorted([*tested, *validation]) == list(range(300)) and 45 < len(validation) < 75


@pytest.mark.parametrize(
    ("config", "track"),
    [*product(["best", "best-rewards"], TRACKS), ("corpus-only", "paper"), ("corpus-only", "transfer")],
)
def test_the_named_configurations_keep_to_each_track(config, track):
    for task in TRACKS[track].tasks:
        flags = {"track": track, **task}
        options = train_options(read_config(config, flags) | flags)
        assert options.verdict["listed"] and (options.algo == "dagger") == (
            config != "best-rewards" and track != "sparse"
        )


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"height": 7, "fold": 3, "steps": 1_000_000, "lr": 0.1, "env_runners": 2, "strict": True}, None),
        ({"height": 9}, "height=9"),
        ({"corpus": "masc"}, "corpus=('masc',)"),
        ({"split_seed": 1}, "split_seed=1"),
        ({"reward_parse": 1}, "reward_parse=1.0"),
        ({"end": "marked"}, "end='marked'"),
        ({"minutes": 1}, "budget"),
        ({"init_from": "other"}, "other training"),
        ({"algo": "lols"}, "roll-outs"),
    ],
)
def test_a_run_that_changes_what_a_track_fixes_is_not_listed(change, reason):
    verdict = train_options(change, track="paper").verdict
    assert verdict["listed"] == (reason is None) and (reason or "") in "".join(verdict["departures"])


def test_a_result_gives_one_reason_about_its_budget(tmp_path):
    with pytest.warns(InputWarning, match="not listed"):
        rllib_parse.train("best", track="paper", height=4, out=tmp_path, **SMALL)
    run = read_finished_run(tmp_path)

    def budget_reasons():
        return [reason for reason in build_result("run", [run])["track"]["departures"] if "budget" in reason]

    assert budget_reasons() == ["its budget is not 100,000 or 1,000,000 steps"]
    run["figures"]["track"]["departures"] = []  # As for a run that had the right budget, and stopped early.
    assert budget_reasons() == ["its runs do not all keep to one of the track's budgets"]


@pytest.mark.parametrize("track", TRACKS)
def test_each_track_has_a_gymnasium_id(track):
    small = {} if track == "grammars" else {"corpus": "sample", "height": 5}
    env = gym.make(f"rllib_parse/{track.title()}-v0", **small)
    check_env(env.unwrapped)
    observation, _ = env.reset(seed=0)
    assert observation in env.observation_space and env.step(0)[1] == -0.25


def test_an_agent_on_sparse_cannot_reach_the_oracle_the_forest_or_usefulness(
    ray_session, tmp_path, monkeypatch
):
    built, forest = [], sentence.Forest
    monkeypatch.setattr(sentence, "Forest", lambda *args: (built.append(tuple(args[1])), forest(*args))[1])
    env = gym.make("rllib_parse/Sparse-v0", corpus="sample").unwrapped
    observation, rng, rewards, info = env.reset(seed=0)[0], np.random.default_rng(0), set(), {}
    reaches = (env.oracle_actions, env.steps_to_go, lambda: env.packed.reference_costs(np.arange(1)))
    for reach in (*reaches, lambda: env.packed.playing(0).forest, lambda: env.packed.playing(0).gold):
        with pytest.raises(InputError, match="no oracle"):
            reach()
    while not info:
        observation, reward, *_, info = env.step(rng.choice(np.flatnonzero(observation["action_mask"])))
        rewards.add(reward)
    assert (
        rewards <= {-0.25, -2, 5} and info.keys().isdisjoint({"regret", "optimal_return"}) and not any(built)
    )
    with pytest.raises(InputError, match="needs an oracle"), pytest.warns(InputWarning, match="not listed"):
        rllib_parse.train(track="sparse", algo="dagger", out=tmp_path / "taught", **SMALL)

    with pytest.warns(InputWarning, match="not listed"):
        results = rllib_parse.train("best", track="sparse", height=4, out=tmp_path / "run", **SMALL)
    task = rllib_parse.load_policy(tmp_path / "run").task
    trained = {tuple(task.grammar.encode(task.examples[index].words)) for index in task.indices("train")}
    assert any(built) and trained.isdisjoint(built)
    assert results["regret"] > 0 and results["baselines"]["planner"]["regret"] == 2


def test_transfer_plays_every_rung_of_another_corpus_unless_the_run_is_untested(
    ray_session, tmp_path, monkeypatch, cli
):
    tests = tuple({"corpus": "sample", "height": height, "max_height": None} for height in (4, 5))
    small = replace(
        TRACKS["transfer"],
        settings={"corpus": "sample", "shares": (80, 20, 0), "height": 4},
        tests=tests,
        budgets={"small": 1024},
    )
    monkeypatch.setitem(TRACKS, "transfer", small)
    flags = "--track", "transfer", "--algo", "dagger", "--hidden-size", 8, "--out", tmp_path, "--json"
    untested = cli("train", *flags, "--no-test").json()
    assert untested["split"] == "validation" and untested["track"]["departures"] == ["it is not tested"]
    results = cli("train", *flags, "--resume", "--test").json()
    again = cli("evaluate", tmp_path, "--track", "transfer", "--json").json()
    parts = results["by_task"]
    assert list(parts) == ["sample, height 4", "sample, height 5"] and results["track"]["listed"]
    regrets, counts = ([part[name] for part in parts.values()] for name in ("regret", "episodes"))
    assert again["regret"] == results["regret"] == pytest.approx(np.average(regrets, weights=counts))
    assert counts[1] == 300 and results["trained_on"] >= counts[0] - untested["episodes"]


def test_any_run_is_played_on_a_track_and_says_why_it_is_not_listed(trained_run):
    with pytest.warns(InputWarning, match="were trained on"):
        results = rllib_parse.evaluate(trained_run.path, track="sparse", corpus="sample", height=4)
    assert results["episodes"] == len(rllib_parse.load_task(height=4, fold=0).indices("test"))
    assert results["baselines"]["random"]["regret"] < trained_run.results["baselines"]["random"]["regret"]
    assert "it has oracle=True" in results["track"]["departures"]


def test_an_untested_run_never_plays_a_test_sentence(ray_session, tmp_path, monkeypatch, cli):
    played, prepare = set(), PackedChartEnv._prepare
    monkeypatch.setenv("RLLIB_PARSE_CACHE", str(tmp_path / "cache"))  # So that the baselines are played too.
    monkeypatch.setattr(
        PackedChartEnv,
        "_prepare",
        lambda env, index: (played.add(env.task.examples[index].split), prepare(env, index))[1],
    )
    done = cli(
        "train", "--algo", "a2c", "--hidden-size", 8, "--steps", 512, "--no-test", "--out", tmp_path / "run"
    )
    assert played == {"train", "validation"} and "validation sentences" in done.out
    assert json.loads((tmp_path / "run/results.json").read_text())["split"] == "validation"


def test_the_treebank_track_builds_no_forest(ray_session, tmp_path, monkeypatch, cli):
    forest = sentence.Forest
    monkeypatch.setattr(sentence, "Forest", lambda *args: pytest.fail() if len(args[1]) else forest(*args))
    flags = "--track", "treebank", "--corpus", "sample", "--max-height", 4
    figures = cli("stats", *flags, "--json").json()
    assert figures["baselines"]["oracle"]["evalb_f1"] > 0.9 and not figures["track"]["listed"]
    assert "Not listed under" in cli("stats", *flags).out
    results = cli(
        "train", "best", *flags, "--steps", 2048, "--hidden-size", 8, "--out", tmp_path / "run", "--json"
    ).json()
    assert results["baselines"]["oracle"] == figures["baselines"]["oracle"] and 0 < results["evalb_f1"] <= 1


def test_a_benchmark_takes_every_task_of_a_track_unless_one_is_chosen(tmp_path):
    def runs(config, **flags):
        plan = _requested_runs({"track": "sparse", **flags}, True, config).values()
        return [(int(run["height"]), run["seed"], run["fold"]) for run in plan]

    assert runs("best") == [(height, run, run) for height in range(5, 9) for run in range(5)]
    (tmp_path / "a.yaml").write_text("height: 6\nseed: 10")
    assert (
        runs(tmp_path / "a.yaml") == runs("best", height="6", seed="10") == [(6, 10 + k, k) for k in range(5)]
    )
    assert len(_requested_runs({"track": "paper"}, True, "best")) == 25


def test_a_sweep_on_a_track_ranks_by_its_headline(tmp_path):
    (tmp_path / "a.yaml").write_text("lr: {grid: [0.1, 0.2]}")
    plan = read_plan(tmp_path / "a.yaml", track="treebank")
    assert (plan.measures[0], plan.metrics.higher_is_better) == ("validation_evalb_f1", True)
    assert train_options(next(plan.probes())).target == "gold"


def test_folds_are_trained_pooled_resumed_and_compared(ray_session, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    flags = "--algo", "a2c", "--hidden-size", 8, "--steps", 1024, "--folds", 3
    pooled = cli("train", *flags, "--out", "a", "--json").json()
    per_run = [rllib_parse.evaluate(f"a/seed{seed}") for seed in range(3)]
    assert pooled["episodes"] == pooled["sentences"] == sum(results["episodes"] for results in per_run) > 220
    assert pooled["regret"] == pytest.approx(
        np.average(
            [results["regret"] for results in per_run], weights=[results["episodes"] for results in per_run]
        )
    )
    assert pooled["low"] < pooled["regret"] < pooled["high"] and pooled["baselines"]["planner"]["low"] == 2
    assert cli("evaluate", "a", "--json").json()["regret"] == pooled["regret"]

    stored, before = read_result(Path("a/benchmark.json")), Path("a/seed0/results.json").stat().st_mtime_ns
    assert (stored["taught"], stored["cues"]) == (False, True)
    Path("a/seed2/results.json").unlink()
    again = cli(*shlex.split(stored["command"])[1:], "--out", "a", "--resume", "--json").json()
    assert again["regret"] == pooled["regret"] and Path("a/seed0/results.json").stat().st_mtime_ns == before

    assert "3 runs" in cli("benchmark", *flags, "--out", "a", "--resume").out
    for fold in range(3):
        other = {"fold": fold, "fold_count": 3, "seed": 3 + fold, "out": f"b/seed{3 + fold}"}
        rllib_parse.train(algo="a2c", hidden_size=8, steps=1024, **other)
    [task] = cli("compare", "a/benchmark.json", "b", "--json").json()["tasks"].values()
    assert task["better"] is None and task["low"] < 0 < task["high"] and Path("compare/curves.png").exists()
    assert "oracle is better" in cli("compare", "a", "oracle").out
    assert "no test sentence in common" in cli("compare", "a/seed0", "b/seed4").err


def test_the_leaderboard_is_what_its_result_files_give():
    assert leaderboard.page() == leaderboard.PAGE.read_text(encoding="utf-8")
    files = list((leaderboard.ROOT / "results").glob("*.json"))
    assert files and all(json.loads(path.read_text())["track"]["listed"] for path in files)


def test_the_larger_corpora_keep_their_own_splits(open_corpus):
    if not Path(os.environ["RLLIB_PARSE_DATA"], "craft").is_dir():
        pytest.skip("RLLIB_PARSE_DATA does not hold craft")
    craft = rllib_parse.load_task("craft", height=5)
    assert len(craft.examples) == 241 and craft.split_sizes()["test"] > 50 and "own" in craft.selection
    latin = rllib_parse.load_task("latin-perseus", env="dependency").split_sizes()
    assert (latin["test"], latin["train"] + latin["validation"]) == (939, 1334)


def test_every_resume_follows_the_plan_and_a_refusal_changes_nothing(ray_session, tmp_path, cli):
    out = tmp_path / "b"
    whole = cli(
        "train", "--algo", "ppo", "--hidden-size", 8, "--steps", 512, "--folds", 2, "--out", out, "--json"
    )
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    for change in (("--lr", 0.5), ("--algo", "dqn"), ("--runs", 3, "--hidden-size", 9)):
        assert "was started with" in cli("benchmark", "--out", out, "--resume", *change).err
    assert {path: path.read_bytes() for path in out.rglob("*") if path.is_file()} == before

    shutil.rmtree(out / "seed1")  # As if it had been stopped in its first run.
    assert cli("train", "--out", out, "--resume", "--json").json()["regret"] == whole.json()["regret"]
    assert read_config(out / "seed1/config.yaml")["algo"] == "ppo"


def test_a_benchmark_that_was_stopped_at_start_up_resumes_from_another_folder(
    ray_session, tmp_path, monkeypatch
):
    def press_control_c(*_):
        raise KeyboardInterrupt

    (first := tmp_path / "first").mkdir()
    (first / "mine.yaml").write_text("algo: a2c\nhidden_size: 6\nsteps: 64\n")
    with monkeypatch.context() as stopped, pytest.raises(KeyboardInterrupt):
        stopped.chdir(first)
        stopped.setattr("rllib_parse.runs.benchmark._stored_and_new_runs", press_control_c)
        rllib_parse.benchmark("mine.yaml", runs=1, out=tmp_path / "runs")
    shutil.rmtree(first)
    rllib_parse.benchmark(out=tmp_path / "runs", resume=True)
    [config] = (tmp_path / "runs").rglob("config.yaml")
    assert read_config(config)["hidden_size"] == 6
