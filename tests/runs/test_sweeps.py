import contextlib
import json
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from ray import tune
from ray.tune.schedulers import PopulationBasedTraining
from ray.tune.search import SearchGenerator
from ray.tune.search.optuna import OptunaSearch

import rllib_parse
from rllib_parse import InputError, InputWarning
from rllib_parse.data.downloads import SAMPLE
from rllib_parse.runs.build import algorithm_config
from rllib_parse.runs.data import RunData, run_data_key
from rllib_parse.runs.launcher import Progress
from rllib_parse.runs.presets import read_config
from rllib_parse.runs.resolving import train_options
from rllib_parse.runs.sweeps.drawing import OptunaDraws, RandomDraws
from rllib_parse.runs.sweeps.record import TrialRecord
from rllib_parse.runs.sweeps.search_space import read_plan
from rllib_parse.runs.sweeps.trials import SweepTrainable
from tests.paths import ROOT

TUNE_CONFIGS = ROOT / "tune_configs"
SMALL = "hidden_size: 8\nsteps: 1024\nalgo: a2c\n"


def plan_file(folder, text):
    (folder / "plan.yaml").write_text(text)
    return folder / "plan.yaml"


@pytest.mark.parametrize("path", sorted(TUNE_CONFIGS.glob("*")), ids=lambda path: path.name)
def test_every_sweep_file_loads(path):
    plan = read_plan(path)
    assert plan.spaces
    for settings in plan.probes():
        options = train_options(settings)
        algorithm_config(options, rllib_parse.load_task(env=options.env))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "lr: {loguniform: [1, 2]}",
            "line 1: unknown space 'loguniform' for 'lr'; the nearest is 'log_uniform'",
        ),
        ("lr: {log_uniform: [0, 1]}", "above zero"),
        ("lr: {uniform: [2, 1]}", "the lower first"),
        ("lr: {choice: []}", "needs a list"),
        ("gamma: {uniform: [0.5, 1.5]}", "bad value 1.5 for 'gamma'"),
        ("gama: {uniform: [0.5, 1]}", "nearest valid one is 'gamma'"),
        ("hidden_size: {uniform: [8, 16]}", "an integer range"),
        ("height: {integer: [4, 5]}", "a grid or a choice"),
        ("encoder: {choice: [gru, gur]}", "unknown encoder 'gur'"),
        ("algo: {grid: [dqn, ppo]}\ndouble_q: true", "does not apply to ppo"),
        ("sweep: {trails: 3}", "nearest valid one is 'trials'"),
        ("lr: {grid: [1, 2]}\nsweep: {searcher: optuna}", "cannot search a grid"),
        ("hidden_size: {choice: [1, 2]}\nsweep: {scheduler: pbt}", "a learning option to vary"),
        ("api_stack: modelv2\nlr: {uniform: [0.1, 1]}\nsweep: {scheduler: pbt}", "bring the old ones back"),
        ("shares: 90/0/10", "validation split"),
    ],
)
def test_a_bad_file_is_refused_before_ray_starts(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr("rllib_parse.runs.sweeps.procedure.local_ray", None)
    with pytest.raises(InputError, match=message):
        rllib_parse.sweep(plan_file(tmp_path, text), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_sweep_that_cannot_run_is_refused_at_the_start(ray_session, tmp_path):
    with pytest.raises(InputError, match="64 CPUs are needed for one trial"):
        rllib_parse.sweep(plan_file(tmp_path, "sweep: {cpus_per_trial: 64}"), tmp_path / "out")


def test_a_trial_averages_its_seeds_and_never_plays_a_test_sentence(ray_session, task, tmp_path):
    # Playing a sentence with no words is an error.
    examples = tuple(
        example._replace(words=()) if example.split == "test" else example for example in task.examples
    )
    plan = read_plan(plan_file(tmp_path, SMALL + "sweep: {seeds: 2, stages: 2}"))
    data_by_key = {run_data_key(train_options()): RunData(rllib_parse.Task(task.grammar, examples))}
    trial = object.__new__(SweepTrainable)
    trial.setup({}, plan, data_by_key)
    half, whole = trial.step(), trial.step()
    assert (half["steps"], half["done"], whole["steps"], whole["done"]) == (512, False, 1024, True)
    regrets = [algorithm.validate()["validation_regret"] for algorithm in trial.algorithms]
    assert regrets[0] != regrets[1] and whole["validation_regret"] == pytest.approx(sum(regrets) / 2)


def test_a_sweep_with_a_diverging_trial_ranks_the_rest_and_can_be_moved(
    ray_session, tmp_path, monkeypatch, cli
):
    monkeypatch.chdir(tmp_path)
    Path("trees.mrg").write_bytes(SAMPLE.read_bytes())
    text = "corpus: trees.mrg\nalgo: ppo\nhidden_size: 16\nsteps: 4096\nlr: {grid: [1e-7, 1e-2, 1e30]}\n"
    plan_file(tmp_path, text + "sweep: {stages: 2, final_seeds: 2, concurrent: 1}")
    results = cli("sweep", "plan.yaml", "--out", "first", "--json").json()
    assert [row["lr"] for row in results["trials"]] == [1e-2, 1e-7, 1e30]
    assert "diverged" in results["trials"][2]["status"] and list(results["final"]) == ["1", "2"]
    assert read_config("first/best.yaml")["lr"] == 0.01
    assert "--resume" in cli("sweep", "plan.yaml", "--out", "first").err

    Path("first").rename("moved")
    assert cli("evaluate", "moved", "--json").json()["regret"] == results["final"]["1"]["regret"]
    assert cli("report", "moved", "--json").json()[0]["test_regret"] == pytest.approx(results["regret"])
    winner = max(Path("moved/tune", results["trials"][0]["trial"]).glob("checkpoint_*"))
    assert rllib_parse.evaluate(winner, "validation")["regret"] == results["trials"][0]["validation_regret"]
    assert all(Path("moved", name).stat().st_size for name in ("curves.png", "parameters.png", "trials.md"))
    assert (
        rllib_parse.train("moved/best.yaml", seed=1, out="again")["regret"] == results["final"]["1"]["regret"]
    )


def test_a_mutated_setting_outlasts_the_donors_checkpoint(ray_session, task, tmp_path):
    plan = read_plan(plan_file(tmp_path, SMALL + "sweep: {stages: 2}"))

    def trial(**settings):
        made = object.__new__(SweepTrainable)
        made.setup(settings, plan, {run_data_key(train_options()): RunData(task)})
        return made

    donor, ends = trial(), []
    donor.step()
    donor.save_checkpoint(str(tmp_path))
    for mutation in ({}, {}, {"weight_decay": 0.5}, {"lr": 0.1}, {"gamma": 0.9}, {"envs_per_runner": 8}):
        (heir := trial(**mutation)).load_checkpoint(str(tmp_path))
        heir.step()
        ends.append(
            sum(parameter.abs().sum().item() for parameter in heir.algorithms[0].current_model().parameters())
        )
    assert ends[0] == ends[1] and len(set(ends)) == 5


def test_an_interrupted_sweep_is_moved_and_resumed_to_the_same_result(ray_session, tmp_path, monkeypatch):
    text = "algo: a2c\nhidden_size: 8\nsteps: 2048\nlr: {grid: [1e-2, 1e-7, 1e-6, 2e-2]}\n"
    plan = plan_file(tmp_path, text + "sweep: {scheduler: asha, stages: 2, final_seeds: 1, concurrent: 1}")

    def essence(results):
        rows = [(row["lr"], row["status"], row["validation_regret"]) for row in results["trials"]]
        return rows, results["best"], results["regret"]

    whole = essence(rllib_parse.sweep(plan, tmp_path / "whole"))
    assert [status for _, status, _ in whole[0]].count("stopped") >= 2
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Progress, "on_trial_complete", lambda *_, **__: signal.raise_signal(signal.SIGINT))
        rllib_parse.sweep(plan, tmp_path / "first")
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    assert not (moved / "best.yaml").exists()

    # A winner that was named too early leaves a run, whose result is not the true winner's.
    rllib_parse.train(algo="a2c", hidden_size=8, steps=2048, lr=1e-7, seed=1, out=moved / "final/seed1")
    with pytest.warns(InputWarning, match="an earlier winner's settings"):
        assert essence(rllib_parse.sweep(plan, moved, resume=True)) == whole
    assert not (tmp_path / "first").exists()

    record = moved / "tune/search.json"
    record.write_bytes(record.read_bytes()[:500])
    with pytest.warns(InputWarning, match="damaged, so it starts again"):
        assert essence(rllib_parse.sweep(plan, moved, resume=True)) == whole


@pytest.mark.slow
def test_optuna_and_asha_sweep_a_modelv2_agent(ray_session, tmp_path):
    text = "api_stack: modelv2\nalgo: ppo\nhidden_size: 8\nsteps: 1024\nlr: {log_uniform: [1e-3, 1e-2]}\n"
    text += "sweep: {searcher: optuna, scheduler: asha, trials: 2, stages: 2, final_seeds: 1, concurrent: 1}"
    results = rllib_parse.sweep(plan_file(tmp_path, text), tmp_path / "out")
    assert results["trials"][0]["status"] == "complete" and len({row["lr"] for row in results["trials"]}) == 2
    assert rllib_parse.evaluate(tmp_path / "out")["regret"] == results["regret"]


@pytest.mark.thorough
def test_a_sweep_takes_an_outside_encoder_to_remote_workers(ray_session, tmp_path):
    text = (
        SMALL
        + "encoder: my_lab:SumEncoder\nenv_runners: 1\nlr: {choice: [0.01]}\n"
        + "sweep: {stages: 1, final_seeds: 0}"
    )
    [row] = rllib_parse.sweep(plan_file(tmp_path, text), tmp_path / "out")["trials"]
    last = json.loads(next((tmp_path / "out/tune").glob("*/result.json")).read_text())
    assert (row["status"], row["steps"], last["remote_runners"]) == ("complete", 1024, 1)


@pytest.mark.thorough
def test_population_based_training_replaces_a_poor_trial(ray_session, tmp_path):
    text = "algo: ppo\nhidden_size: 8\nsteps: 8192\nlr: {grid: [1e-7, 1e-2]}\ngamma: {uniform: [0.4, 0.6]}\n"
    text += "sweep: {scheduler: pbt, stages: 4, final_seeds: 0}"
    rows = rllib_parse.sweep(plan_file(tmp_path, text), tmp_path / "out")["trials"]
    assert [(row["status"], row["lr"]) for row in rows] == [("complete", 0.01)] * 2
    assert all(0.4 <= row["gamma"] <= 0.6 for row in rows)


@pytest.mark.thorough
def test_a_killed_sweep_resumes_from_a_bucket_without_repeating_finished_trials(bucket, tmp_path):
    from pyarrow import fs

    bucket = bucket("mine")
    text = "algo: a2c\nhidden_size: 8\nsteps: {grid: [1024, 1152, 24576]}\nsweep: {stages: 2, final_seeds: 0}"
    command = [
        sys.executable,
        "-m",
        "rllib_parse",
        "sweep",
        plan_file(tmp_path, text),
        "--cpus",
        "1",
        "--storage",
        bucket,
    ]
    filesystem, prefix = fs.FileSystem.from_uri(bucket)

    def stored(name):
        files = filesystem.get_file_info(fs.FileSelector(prefix, recursive=True))
        return {file.path: file.mtime for file in files if file.base_name == name}

    with subprocess.Popen(
        [*command, "--out", tmp_path / "head1/out"], stderr=subprocess.PIPE, text=True
    ) as first:
        lines = (line for line in first.stderr if "validation_regret" in line)
        finished = [next(lines).partition(":")[0] for _ in range(2)]
        time.sleep(2.5)  # Tune records its state every second.
        processes = [psutil.Process(first.pid), *psutil.Process(first.pid).children(recursive=True)]
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
    before = {
        path: when for path, when in stored("weights.safetensors").items() if path.split("/")[3] in finished
    }
    assert len(before) == 4 and not stored("best.yaml")

    # A new head has nothing but the bucket.
    second = subprocess.run(
        [*command, "--out", tmp_path / "head2/out", "--resume", "--json"], capture_output=True, text=True
    )
    assert second.returncode == 0, second.stderr
    assert sorted((row["steps"], row["status"]) for row in json.loads(second.stdout)["trials"]) == [
        (steps, "complete") for steps in (1024, 1152, 24576)
    ]
    assert second.stderr.count("validation_regret") == 1 and not any(
        name in second.stderr for name in finished
    )
    assert before.items() <= stored("weights.safetensors").items() and stored("best.yaml")


@pytest.mark.parametrize("draws", [RandomDraws, OptunaDraws])
def test_a_search_that_goes_on_draws_what_it_would_have_drawn(tmp_path, draws):
    text = "lr: {log_uniform: [1e-4, 1]}\nencoder: {choice: [gru, rnn]}\nsweep: {trials: 14}"
    plan, trials = read_plan(plan_file(tmp_path, text)), []
    whole = draws(plan, trials)
    for number in range(14):  # Past Optuna's ten random ones.
        settings = whole.after(trials)
        assert draws(plan, trials).after(trials) == settings
        history = [{"validation_regret": settings["lr"]}]
        trials.append(TrialRecord(name=f"t{number}", settings=settings, status="complete", history=history))
    assert len({trial.settings["lr"] for trial in trials}) == 14


def test_tunes_optuna_search_repeats_its_draws_when_it_resumes_from_scores():
    """This and the next test are why `OptunaDraws` exists."""

    def new_searcher():
        searcher = OptunaSearch(seed=0)
        searcher.set_search_properties("score", "min", {"lr": tune.loguniform(1e-4, 1)})
        return searcher

    first_draw, resumed = new_searcher().suggest("first"), new_searcher()
    resumed.add_evaluated_point(first_draw, 1.0)
    assert resumed.suggest("second") == first_draw


def test_tunes_optuna_search_takes_no_earlier_scores_for_a_conditional_space():
    def conditional_space(trial):
        if trial.suggest_categorical("algo", ["dqn", "ppo"]) == "ppo":
            trial.suggest_int("epochs", 1, 3)

    with pytest.raises(TypeError, match="Define-by-run"):
        OptunaSearch(conditional_space, "score", "min").add_evaluated_point({"algo": "dqn"}, 1.0)
    flat = OptunaSearch()
    flat.set_search_properties("score", "min", {"algo": tune.choice(["dqn"]), "epochs": tune.randint(1, 4)})
    with pytest.raises(ValueError, match="Inconsistent parameters"):
        flat.add_evaluated_point({"algo": "dqn"}, 1.0)


def test_tune_refuses_a_searcher_under_population_based_training():
    """This is why `RecordedSearch` is a `SearchAlgorithm`. Tune wraps a `Searcher` in a `SearchGenerator`."""
    scheduler = PopulationBasedTraining(metric="score", mode="min", hyperparam_mutations={"lr": [0.1, 0.2]})
    controller = SimpleNamespace(search_alg=SearchGenerator(tune.search.Searcher()))
    with pytest.raises(ValueError, match="cannot be used with PopulationBasedTraining"):
        scheduler.on_trial_add(controller, None)


def test_a_sweep_resumes_from_its_folder_alone_and_no_benchmark_takes_that_folder(ray_session, cli, tmp_path):
    plan = plan_file(tmp_path, SMALL + "lr: {choice: [0.01]}\nsweep: {stages: 1, final_seeds: 1}")
    out = tmp_path / "sweep"
    regret = rllib_parse.sweep(plan, out)["regret"]
    plan.unlink()
    assert cli("sweep", "--out", out, "--resume", "--json").json()["regret"] == regret
    before = set(out.rglob("*"))
    assert "holds a sweep" in cli("benchmark", "--out", out, "--resume").err
    assert set(out.rglob("*")) == before
