import csv
import json
import math
from collections import Counter

import numpy as np
import pytest

import rllib_parse
from rllib_parse import InputError, InputWarning
from rllib_parse.runs.sweeps.drawing import OptunaDraws, RandomDraws
from rllib_parse.runs.sweeps.record import TrialRecord
from rllib_parse.runs.sweeps.report import write_report
from rllib_parse.runs.sweeps.search_space import read_plan

SPACES = """
algo: {grid: [dqn, ppo]}
lr: {log_uniform: [1e-4, 1e-1]}
gamma: {uniform: [0.1, 0.9]}
hidden_size: {integer: [8, 64]}
encoder: {choice: [gru, rnn, lstm]}
replay_capacity: {choice: [0, 5000], when: {algo: dqn}}
replay_ratio: {uniform: [1, 4], when: {replay_capacity: 5000}}
epochs: {integer: [1, 3], when: {algo: [ppo]}}
"""


def plan_of(folder, text):
    (folder / "plan.yaml").write_text(text)
    return read_plan(folder / "plan.yaml")


def records(plan, history_of):
    """Draws the plan's trials. `history_of` gives the regrets of a trial's stages from its settings."""
    trials, stages = [], plan.options.stages
    draws = (OptunaDraws if plan.options.searcher == "optuna" else RandomDraws)(plan, trials)
    while len(trials) < draws.total:
        settings = draws.after(trials)
        history = [
            {"stage": stage, "steps": 100 * stage, "seconds": 60.0 * stage, "validation_regret": regret}
            for stage, regret in enumerate(history_of(settings), 1)
        ]
        status = "complete" if len(history) == stages else "stopped"
        trials.append(TrialRecord(name=f"t{len(trials)}", settings=settings, status=status, history=history))
    return trials


PLANTED = {
    "lr": lambda settings: 3 * abs(math.log10(settings["lr"]) + 2.5),
    "encoder": lambda settings: 4 * (settings["encoder"] != "rnn"),
    "hidden_size": lambda settings: (64 - settings["hidden_size"]) / 10,
    "replay_capacity": lambda settings: {0: 4, 5000: -4}.get(settings.get("replay_capacity"), 0),
}


@pytest.mark.parametrize("name", PLANTED)
@pytest.mark.parametrize("seed", range(2))
def test_the_one_setting_that_matters_is_ranked_first(tmp_path, name, seed):
    plan = plan_of(tmp_path, SPACES + f"sweep: {{trials: 40, stages: 1, search_seed: {seed}}}")
    rng = np.random.default_rng(seed)
    trials = records(plan, lambda settings: [10 + PLANTED[name](settings) + rng.normal()])
    findings = write_report(tmp_path, plan, trials, 400)
    # If a conditional setting matters, so does meeting its condition.
    assert (
        next(setting for setting in findings["importance"] if setting not in plan.spaces[name].when) == name
    )
    assert any(row["high"] < 0 for row in findings["effects"] if row["setting"] == name)
    assert "Warning" not in (tmp_path / "report.md").read_text()


def test_an_effect_has_welchs_interval_and_compute_counts_every_trial(tmp_path):
    plan = plan_of(tmp_path, "encoder: {grid: [gru, rnn]}\nsweep: {trials: 3, stages: 1}")
    regrets = iter([3, 4, 2, 6, 1, 8])
    findings = write_report(tmp_path, plan, records(plan, lambda _: [next(regrets)]), 400)
    gru = findings["effects"][0]
    # The standard error is sqrt(1/3 + 4/3), with 2.94 degrees of freedom, for which t is 3.219.
    assert (gru["values"], gru["trials"], gru["mean"], gru["effect"]) == ("gru", 3, 2, -4)
    assert (gru["low"], gru["high"]) == pytest.approx((-8.155, 0.155), abs=0.002)
    assert [tuple(row.values()) for row in findings["best_by_compute"]] == [
        ("t0", 1, 3),
        ("t2", 3, 2),
        ("t4", 5, 1),
    ]


def test_trials_that_asha_stopped_are_compared_with_the_others_at_the_same_budget(tmp_path):
    plan = plan_of(tmp_path, "encoder: {grid: [gru, rnn]}\nsweep: {trials: 4, stages: 2, scheduler: asha}")
    trials = records(plan, lambda settings: [10, 1] if settings["encoder"] == "gru" else [11])
    assert [row["effect"] for row in write_report(tmp_path, plan, trials, 400)["effects"]] == [-1, 1]


def test_a_trial_that_ran_out_of_time_is_not_compared(tmp_path):
    plan = plan_of(tmp_path, "encoder: {grid: [gru, rnn]}\nsweep: {trials: 2, stages: 1, trial_minutes: 1}")
    trials = records(plan, lambda _: [5])
    trials[0].history[0] |= {"progress": 0.3, "validation_regret": 50}
    assert [row["mean"] for row in write_report(tmp_path, plan, trials, 400)["effects"]] == [5, 5]
    assert "3 of the 4 trials are compared" in (tmp_path / "report.md").read_text()


@pytest.mark.parametrize("searcher", ["random", "optuna"])
def test_a_conditional_setting_is_drawn_exactly_where_it_applies(tmp_path, searcher):
    plan = plan_of(
        tmp_path, SPACES.replace("grid", "choice") + f"sweep: {{trials: 20, searcher: {searcher}}}"
    )
    trials = records(plan, lambda settings: [settings["gamma"]])
    always = {"algo", "lr", "gamma", "hidden_size", "encoder"}
    kinds = {
        (
            trial.settings["algo"],
            trial.settings.get("replay_capacity"),
            *sorted(trial.settings.keys() - always),
        )
        for trial in trials
    }
    assert kinds == {
        ("ppo", None, "epochs"),
        ("dqn", 0, "replay_capacity"),
        ("dqn", 5000, "replay_capacity", "replay_ratio"),
    }
    assert all(plan.holds(trial.settings) for trial in trials)


def test_a_conditional_grid_repeats_no_point(tmp_path):
    text = "algo: {grid: [dqn, ppo]}\ndouble_q: {grid: [true, false], when: {algo: dqn}}\nsweep: {trials: 2}"
    trials = records(plan_of(tmp_path, text), lambda _: [])
    points = Counter(tuple(trial.settings.values()) for trial in trials)
    assert points == {("dqn", True): 2, ("dqn", False): 2, ("ppo",): 2}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("clip: {choice: [0.1], when: ppo}", "needs settings and their values"),
        ("clip: {choice: [0.1], when: {alog: ppo}}", "needs 'alog' to be a grid or a choice above it"),
        ("clip: {choice: [0.1], when: {lr: 0.1}}", "needs 'lr' to be a grid or a choice"),
        ("clip: {choice: [0.1], when: {algo: a2c}}", "'a2c', which is no value of algo"),
        ("clip: {choice: [0.1], when: {algo: ppo, replay_capacity: 0}}", "can never hold"),
        ("clip: {choice: [0.1], when: {algo: [ppo, dqn]}}", "does not apply to dqn"),
        ("clip: {choice: [0.1, -1], when: {algo: ppo}}", "bad value -1 for 'clip'"),
        ("height: {choice: [4], when: {algo: ppo}}", "takes no condition"),
    ],
)
def test_a_bad_condition_is_refused(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        plan_of(tmp_path, SPACES + line)


def test_one_sweep_covers_two_algorithms_and_logs_them_from_before_training(ray_session, tmp_path):
    text = "algo: {grid: [a2c, ppo]}\nepochs: {choice: [2], when: {algo: ppo}}\nhidden_size: 8\nsteps: 2048\n"
    plan_of(tmp_path, text + "sweep: {stages: 2, final_seeds: 0, concurrent: 1}")
    with pytest.warns(InputWarning, match="too few to rank trials"):
        results = rllib_parse.sweep(tmp_path / "plan.yaml", out := tmp_path / "out")
    assert {(row["algo"], row.get("epochs")) for row in results["trials"]} == {("a2c", None), ("ppo", 2)}
    assert "too few to rank trials" in (out / "report.md").read_text()

    untrained = rllib_parse.train(algo="a2c", hidden_size=8, steps=512, out=tmp_path / "run")["run"]
    with open(f"{untrained}/metrics.csv") as file:
        first_row = next(csv.DictReader(file))
    for trial in json.loads((out / "tune/search.json").read_text())["trials"]:
        assert [row["steps"] for row in trial["history"]] == [0, 1024, 2048]
        # One seed gives one untrained agent, whatever will train it.
        assert trial["history"][0]["validation_regret"] == float(first_row["validation_regret"])
        with open(out / "tune" / trial["name"] / "progress.csv") as file:
            logged = [(float(row["train_return"]), float(row["loss"])) for row in csv.DictReader(file)]
        assert len(logged) == 2 and np.isfinite(logged).all()
    assert (first_row["steps"], first_row["validation_at"], first_row["loss"]) == ("0", "0", "")
