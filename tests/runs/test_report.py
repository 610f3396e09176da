import csv

import numpy as np
import pytest

import rllib_parse
from rllib_parse import InputError
from rllib_parse.evaluation.intervals import mean_and_error, mean_over_runs
from rllib_parse.runs.logs import read_rows
from rllib_parse.runs.reproduce import AGENTS
from rllib_parse.utils import tables


@pytest.mark.thorough
def test_a_part_of_the_papers_experiment_runs_resumes_and_reports(ray_session, tmp_path, cli):
    part = [
        "reproduce",
        "--out",
        tmp_path / "paper",
        "--heights",
        4,
        "--episodes",
        40,
        "--hidden-size",
        4,
        "--json",
    ]
    assert cli(*part, "--agents", "dqn-rnn", "--seeds", "0,1").json() == {
        f"height4/dqn-rnn/seed{n}": "finished" for n in (0, 1)
    }
    runs = sorted((tmp_path / "paper/height4/dqn-rnn").iterdir())
    written = [(run / "results.json").stat().st_mtime_ns for run in runs]
    assert "--resume" in cli(*part).err
    assert len(cli(*part, "--agents", "dqn-rnn,ac-gru", "--seeds", "0", "--resume").json()) == 2
    assert written == [(run / "results.json").stat().st_mtime_ns for run in runs]
    tasks = [rllib_parse.load_policy(run).task for run in runs]
    assert tasks[0].indices("test") != tasks[1].indices("test") and not tasks[0].split_sizes()["validation"]

    rows = {
        row["agent"].split(" (")[0]: row
        for row in rllib_parse.report(tmp_path / "paper", tmp_path / "report")
    }
    assert list(rows) == [
        "a2c gru",
        "dqn rnn",
        "oracle",
        "planner",
        "prober",
        "best-first",
        "fitted",
        "look-ahead",
        "left-corner",
        "random",
    ]
    dqn = rows["dqn rnn"]
    returns = [
        np.mean([float(row["episode_return"]) for row in read_rows(run / "episodes.csv")]) for run in runs
    ]
    assert (dqn["runs"], dqn["training_return"]) == (2, pytest.approx(np.mean(returns)))
    for split, column in (("test", "test_regret"), ("train", "greedy_train_regret")):
        assert dqn[column] == pytest.approx(
            np.mean([rllib_parse.evaluate(run, split)["regret"] for run in runs])
        )
    assert (
        dqn["test_regret_low"] < dqn["test_regret"] < dqn["test_regret_high"]
        and rows["planner"]["test_regret"] == 2
    )
    for name in ("report.md", "report.tex"):
        text = (tmp_path / "report" / name).read_text()
        assert text.index("Table 2") != text.index("Table 3") and "seeded stand-in" in text
        assert f"{dqn['test_return']:.2f} ({dqn['test_return_se']:.2f})" in text
    assert len(read_rows(tmp_path / "report/report.csv")) == 10 and (tmp_path / "report/figure4.png").exists()


def test_bad_requests_are_named(tmp_path):
    assert len(AGENTS) == 15
    with pytest.raises(InputError, match="the nearest is 'dqn-gru'"):
        rllib_parse.reproduce(tmp_path, agents=["dqn-gur"])
    with pytest.raises(InputError, match="no run was found"):
        rllib_parse.report(tmp_path)


def test_errors_and_intervals():
    assert mean_and_error([np.array([0.0, 2]), np.array([1.0, 5])]) == (2, pytest.approx(1.5))
    sentences = np.random.default_rng(0).normal(size=400)
    half_width = 1.96 * sentences.std() / 20
    # Repeats on the same sentences say nothing new about sentences. Fresh sentences do.
    fresh = [range(400 * run, 400 * (run + 1)) for run in range(4)]
    assert np.diff(mean_over_runs([sentences] * 4)[1:]) / 2 == pytest.approx(half_width, rel=0.1)
    assert np.diff(mean_over_runs([sentences] * 4, fresh)[1:]) / 2 < 0.75 * half_width


def test_the_interval_covers_the_truth_when_seeds_differ_more_than_sentences():
    rng = np.random.default_rng(0)
    runs = rng.normal(size=(200, 4, 1)) + 0.1 * rng.normal(size=(200, 4, 10))
    assert 0.91 < np.mean([low < 0 < high for _, low, high in map(mean_over_runs, runs)]) < 0.99


def test_users_text_stays_text():
    table = [{"name": "=a|<b>_$", "number": -1.5}]
    assert r"| =a\|\<b\>_$ | -1.5 |" in tables.markdown(table)
    assert r"\_\$ & -1.5" in tables.latex(table, "")
    assert list(csv.reader(tables.csv_text(table).splitlines()))[1] == ["'=a|<b>_$", "-1.5"]
