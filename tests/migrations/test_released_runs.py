"""What the releases stored, with tools/make_released_runs.py, must open whole."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from ray.rllib.algorithms.algorithm import Algorithm

import rllib_parse
from rllib_parse import migrations
from rllib_parse.core.run_files import stored_options
from rllib_parse.runs.logs import read_rows
from rllib_parse.runs.presets import read_config
from rllib_parse.runs.resolving import train_options

FIRST = ("dqn", "a2c", "ppo", "tabular", "lols", "dagger", "dependency", "reader", "modelv2")
SECOND = (
    *("hindsight", "handover", "peers", "uncounted-peers", "messages", "hierarchy", "deep-reader", "overlap"),
    *("curriculum", "latent", "latent-ppo", "translation", "dependency", "searcher"),
)
THIRD = (
    "merit",
    "self-paced",
    "workers",
    "dqn",
    "modelv2",
    "latent",
    "translation",
    "dependency",
    "searcher",
)
RUNS = [
    f"{release}/{name}"
    for release, names in {"e085a33": FIRST, "1ad9b25": SECOND, "6cd08f1": THIRD}.items()
    for name in names
]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    for path in Path(__file__).parent.glob("*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(folder / path.name.partition(".")[0], filter="data")
    return folder


@pytest.fixture
def copy_of(originals, tmp_path):
    return lambda name: shutil.copytree(originals / name, tmp_path / name)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def measures(results):
    names = ("episodes", "return", "steps", "regret", "unfinished", "f1", "uas", "las", "accuracy", "bleu")
    return {name: results[name] for name in names if results.get(name) is not None}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_evaluates_as_it_did_and_resumes_from_its_checkpoint(ray_session, copy_of, name):
    run = copy_of(name)
    before = contents(run)
    stored, rows = json.loads((run / "results.json").read_text()), read_rows(run / "metrics.csv")
    [checkpoint] = (run / "checkpoints").iterdir()
    # This searcher's order was chosen on validation after its last checkpoint.
    for path in [run] if name == "6cd08f1/searcher" else [run, checkpoint]:
        assert measures(rllib_parse.evaluate(path)) == pytest.approx(measures(stored))
    assert contents(run) == before

    weights = safetensors.numpy.load_file(run / "policy/weights.safetensors")
    assert rllib_parse.train(out=run, resume=True, workers=0)["training"] == stored["training"]
    np.testing.assert_equal(safetensors.numpy.load_file(run / "policy/weights.safetensors"), weights)

    assert contents(checkpoint).items() <= before.items()

    steps = stored["training"]["steps"] + 512
    assert rllib_parse.train(out=run, resume=True, steps=steps)["training"]["steps"] >= steps
    now = read_rows(run / "metrics.csv")
    assert len(now) > len(rows) and all(
        old.items() <= new.items() for old, new in zip(rows, now, strict=False)
    )


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("e085a33/dqn", "DQN"),
        ("e085a33/ppo", "PPO"),
        ("1ad9b25/latent", "Restarts"),
        ("1ad9b25/peers", "DAgger"),
        ("1ad9b25/hindsight", "Hindsight"),
    ],
)
def test_rllib_opens_an_upgraded_copy_of_a_checkpoint(ray_session, originals, tmp_path, name, kind):
    [checkpoint] = (originals / name / "checkpoints").iterdir()
    before = contents(checkpoint)
    algorithm = Algorithm.from_checkpoint(str(rllib_parse.upgrade_checkpoint(checkpoint, tmp_path / "new")))
    algorithm.should_stop, steps = lambda: True, algorithm.counters.steps
    assert algorithm.train()["steps"] > steps > 0 and type(algorithm).__name__ == kind
    algorithm.stop()
    assert contents(checkpoint) == before


@pytest.mark.parametrize("name", ["dqn", "merit", "latent"])
def test_rllib_opens_a_checkpoint_of_the_second_format_as_it_is(ray_session, originals, name):
    [checkpoint] = (originals / "6cd08f1" / name / "checkpoints").iterdir()
    algorithm = Algorithm.from_checkpoint(str(checkpoint))
    algorithm.should_stop, steps = lambda: True, algorithm.counters.steps
    assert algorithm.train()["steps"] > steps > 0
    algorithm.stop()


def test_a_setting_that_a_release_ignored_does_not_stop_a_resume(ray_session, copy_of):
    run = copy_of("6cd08f1/dqn")
    text = (run / "config.yaml").read_text()
    (run / "config.yaml").write_text(text.replace("algo_options: {}", "algo_options: {explore: false}"))
    with pytest.warns(rllib_parse.InputWarning, match="'explore' never had an effect"):
        assert rllib_parse.train(out=run, resume=True, steps=1536)["training"]["steps"] == 1536


@pytest.mark.parametrize(("release", "exported"), [("1ad9b25", "peers"), ("6cd08f1", "dqn")])
def test_a_stock_checkpoint_and_an_export_evaluate_as_they_did(originals, release, exported):
    stock, export, run = (originals / release / name for name in ("stock", "export", exported))
    assert rllib_parse.evaluate(stock, trust_pickle=True)["regret"] == float(
        (stock / "regret.txt").read_text()
    )
    assert rllib_parse.evaluate(export, corpus="sample")["regret"] == rllib_parse.evaluate(run)["regret"]


def test_a_configuration_with_cases_gives_the_case_that_agrees(originals, tmp_path):
    path = originals / "1ad9b25/cases.yaml"
    assert [read_config(path, flags)["lr"] for flags in ({"height": "5"}, {"height": 6}, {})] == [
        0.05,
        0.01,
        0.01,
    ]
    (tmp_path / "bad.yaml").write_text("cases: [{steps: 3}]")
    with pytest.raises(rllib_parse.InputError, match="under 'when'"):
        read_config(tmp_path / "bad.yaml")


@pytest.mark.parametrize("name", RUNS)
def test_migrated_options_are_those_that_a_new_run_would_store(originals, name):
    stored = stored_options(originals / name)
    today = train_options(stored).model_dump(mode="json", exclude_none=True)
    assert {name: value for name, value in stored.items() if value is not None} == today
    assert migrations.options(stored) == stored


def test_a_removed_option_that_was_in_use_is_pointed_out(originals):
    with pytest.warns(rllib_parse.InputWarning, match="'ppo_fraction' has been removed"):
        read_config(originals / "1ad9b25/handover/config.yaml")


def test_a_benchmark_with_a_plan_resumes_without_training_again(copy_of):
    folder = copy_of("6cd08f1/benchmark")
    stored, runs = rllib_parse.evaluate(folder), contents(folder / "seed1")
    assert rllib_parse.benchmark(out=folder, resume=True)["regret"] == stored["regret"]
    assert contents(folder / "seed1") == runs


def test_a_benchmark_evaluates_and_gains_a_run_of_the_same_agent(ray_session, copy_of):
    folder = copy_of("1ad9b25/benchmark")
    regrets = [json.loads((folder / f"seed{seed}/results.json").read_text())["regret"] for seed in range(2)]
    assert rllib_parse.evaluate(folder)["regret"] == pytest.approx(np.mean(regrets))
    assert rllib_parse.benchmark(out=folder, resume=True)["regret"] == pytest.approx(np.mean(regrets))
    assert rllib_parse.benchmark(out=folder, resume=True, runs=3)["runs"] == 3
    assert rllib_parse.load_policy(folder / "seed2").description == "gru (8 units, cues)"
    assert [row["runs"] for row in rllib_parse.report(folder, folder / "report") if "algo" in row] == [3]


@pytest.mark.parametrize("name", ["e085a33/sweep", "1ad9b25/asha", "1ad9b25/pbt", "6cd08f1/sweep"])
def test_a_sweep_evaluates_and_resumes_without_training_again(ray_session, copy_of, name):
    folder = copy_of(name)
    stored, trials = json.loads((folder / "results.json").read_text()), contents(folder / "tune")
    assert rllib_parse.evaluate(folder)["regret"] == pytest.approx(stored["regret"])
    assert train_options(read_config(folder / "best.yaml")).encoder == (
        "boundary" if "6cd" in name else "gru"
    )
    again = rllib_parse.sweep(out=folder, resume=True)
    assert again["trials"] == stored["trials"] and again["regret"] == stored["regret"]
    assert again["best"].items() >= stored["best"].items()
    trials.pop(folder / "tune/search.json", None)  # It counts the search's seconds.
    assert contents(folder / "tune").items() >= trials.items()


def test_a_sweep_that_was_stopped_goes_on_from_its_trials_checkpoints(ray_session, copy_of):
    folder = copy_of("e085a33/sweep")
    stored = json.loads((folder / "results.json").read_text())
    [path] = folder.glob("tune/experiment_state*")
    state = json.loads(path.read_text())
    trial = json.loads(state["trial_data"][0][0]) | {"status": "RUNNING"}
    path.write_text(json.dumps(state | {"trial_data": [[json.dumps(trial), state["trial_data"][0][1]]]}))
    shutil.rmtree(folder / "tune" / trial["trial_id"] / "checkpoint_000001")

    rows = rllib_parse.sweep(folder / "sweep.yaml", folder, resume=True)["trials"]
    assert {(row["lr"], row["status"], row["steps"]) for row in rows} == {
        (row["lr"], "complete", 512) for row in stored["trials"]
    }
    [checkpoint] = folder.glob(f"tune/resumed-*/{trial['trial_id']}/checkpoint_*")
    assert rllib_parse.load_policy(checkpoint).model_options.encoder == "gru"


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("peers", "train"),
        ("peers", "train --resume --lr 0.5"),
        ("peers", "train --resume --steps -1"),
        ("peers", "benchmark --resume"),
        ("benchmark", "benchmark --resume --lr 0.5"),
        ("benchmark", "benchmark --resume --runs 0"),
        ("benchmark", "train --resume --lr 0.5"),
        ("benchmark", "reproduce --resume --agents nobody"),
        ("asha", "sweep FOLDER/sweep.yaml"),
        ("asha", "sweep FOLDER/sweep.yaml --resume --track paper"),
        ("asha", "sweep FOLDER/sweep.yaml --resume --device abacus"),
        ("asha", "train --resume"),
        ("asha", "benchmark --resume"),
        ("asha", "reproduce --resume"),
    ],
)
def test_a_refusal_changes_nothing(copy_of, cli, name, command):
    folder = copy_of(f"1ad9b25/{name}")
    before = contents(folder)
    done = cli(*(word.replace("FOLDER", str(folder)) for word in command.split()), "--out", folder)
    assert done.status and "error" in done.err.lower()
    assert {path: data for path, data in contents(folder).items() if data or path in before} == before
