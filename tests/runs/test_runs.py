"""Saved runs and configurations."""

import json
import shutil

import gymnasium as gym
import pytest
import torch
from filelock import FileLock

import rllib_parse
from rllib_parse import InputError, InputWarning
from rllib_parse.data.downloads import SAMPLE
from rllib_parse.runs.logs import read_rows
from rllib_parse.runs.presets import read_config
from rllib_parse.runs.resolving import train_options
from tests.paths import FORMAT_1

KEYS = ("episodes", "return", "steps", "optimal_return", "regret", "unfinished", "f1")


@pytest.fixture
def run(trained_run, tmp_path):
    return shutil.copytree(trained_run.path, tmp_path / "copy")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_leaves_its_metrics(trained_run):
    rows = read_rows(trained_run.path / "metrics.csv")
    assert (rows[0]["steps"], rows[-1]["steps"]) == ("0", "12000")
    assert float(rows[-1]["validation_regret"]) < float(rows[0]["validation_regret"]) / 2
    assert len(read_rows(trained_run.path / "episodes.csv")) == int(rows[-1]["episodes"])
    assert (trained_run.path / "learning_curve.png").read_bytes().startswith(b"\x89PNG")
    assert b"validation_regret" in next((trained_run.path / "tensorboard").iterdir()).read_bytes()
    assert read_config(trained_run.path / "config.yaml")["clip"] == 0.2


def test_a_mid_training_checkpoint_evaluates(trained_run):
    middle, last = (
        rllib_parse.evaluate(path) for path in sorted(trained_run.path.glob("checkpoints/step-*"))
    )
    assert [last[key] for key in KEYS] == [trained_run.results[key] for key in KEYS]
    assert middle["episodes"] == 31 and middle["regret"] == pytest.approx(
        middle["optimal_return"] - middle["return"]
    )


def test_a_moved_run_with_outside_classes_evaluates_without_its_corpus_or_ray(
    ray_session, tmp_path, fresh_python
):
    corpus = shutil.copy(SAMPLE, tmp_path)
    outside = {"algo": "my_lab:MyA2C", "encoder": "my_lab:SumEncoder", "algo_options": {"my_setting": 2}}
    trained = rllib_parse.train(
        corpus=corpus, hidden_size=16, steps=6000, lr=0.01, out=tmp_path / "run", **outside
    )
    assert trained["regret"] < trained["baselines"]["random"]["regret"] / 2
    (tmp_path / "sample.mrg").unlink()
    (tmp_path / "run").rename(tmp_path / "moved")
    code = """
import json, rllib_parse
results = rllib_parse.evaluate("moved")
import ray
print(json.dumps([results, ray.is_initialized()]))
"""
    results, started_ray = json.loads(fresh_python(code, cwd=tmp_path))
    assert [results[key] for key in KEYS] == [trained[key] for key in KEYS] and not started_ray
    assert rllib_parse.train(out=tmp_path / "moved", resume=True, steps=6128)["training"]["steps"] == 6128


@pytest.mark.parametrize("stored", sorted(FORMAT_1.iterdir()), ids=lambda path: path.name)
def test_a_run_of_format_1_gives_the_results_that_it_stored(stored):
    results, expected = rllib_parse.evaluate(stored, "all"), json.loads((stored / "results.json").read_text())
    assert [results[key] for key in KEYS] == [expected[key] for key in KEYS]
    assert read_config(stored / "config.yaml")["hidden_size"] == 4


def test_evaluating_imports_no_ray(trained_run, fresh_python):
    code = "import sys, rllib_parse; print(rllib_parse.evaluate(sys.argv[1])['regret'], 'ray' in sys.modules)"
    assert fresh_python(code, trained_run.path).split() == [str(trained_run.results["regret"]), "False"]


def test_a_policy_plays_gymnasiums_face_as_it_is_evaluated(trained_run):
    policy, regrets = rllib_parse.load_policy(trained_run.path), []
    env = gym.make("rllib_parse/Chart-v0", task=policy.task, split="test")
    for index in range(31):
        (observation, info), done = env.reset(options={"index": index}), False
        while not done:
            observation, _, done, _, info = env.step(policy.act(observation))
        regrets.append(info["regret"])
    assert sum(regrets) / 31 == pytest.approx(trained_run.results["regret"])


def test_a_folder_in_use_is_left_alone(run, tmp_path):
    before = contents(run)
    with pytest.raises(InputError, match=r"holds a run already.*--resume"):
        rllib_parse.train(out=run)
    with pytest.raises(InputError, match="holds no run"):
        rllib_parse.train(out=tmp_path)
    with pytest.raises(InputError, match="was started with height=4"):
        rllib_parse.train(out=run, resume=True, height=5)
    with FileLock(run / ".lock"), pytest.raises(InputError, match="another process"):
        rllib_parse.train(out=run, resume=True)
    assert contents(run) == before


def test_resuming_a_finished_run_changes_no_weight(run, trained_run):
    results = rllib_parse.train(out=run, resume=True, algo="ppo", hidden_size=32)
    assert results["training"] == trained_run.results["training"]
    assert (run / "policy/weights.safetensors").read_bytes() == (
        trained_run.path / "policy/weights.safetensors"
    ).read_bytes()


@pytest.mark.parametrize(
    "name", ["run.json", "policy/policy.json", "policy/task.json", "policy/weights.safetensors"]
)
def test_a_damaged_file_is_named(run, name):
    (run / name).write_bytes((run / name).read_bytes()[:20])
    with pytest.raises(InputError, match=f"{name}: missing or damaged"):
        rllib_parse.evaluate(run)


@pytest.mark.parametrize(
    "name", ["config.yaml", "metrics.csv", "checkpoints/step-000000012000/learner_group/learner/state.pkl"]
)
def test_damage_that_stops_a_resume_is_named(run, name):
    (run / name).write_bytes(b"one\ntwo")
    with pytest.raises(InputError, match=f"{name}: missing or damaged"):
        rllib_parse.train(out=run, resume=True)


@pytest.mark.parametrize("name", ["run.json", "policy/policy.json"])
def test_a_newer_format_is_named(run, name):
    (run / name).write_text('{"format_version": 99}')
    with pytest.raises(InputError, match=f"{name}: format version 99 is newer"):
        rllib_parse.evaluate(run)


def test_an_export_has_no_trees_and_evaluates_against_the_recipients_corpus(trained_run, tmp_path):
    export = rllib_parse.export(trained_run.path, tmp_path / "export")
    assert json.loads((export / "task.json").read_text())["examples"] == []
    assert sorted(path.name for path in export.iterdir()) == [
        "policy.json",
        "task.json",
        "trees.json",
        "weights.safetensors",
    ]
    with pytest.raises(InputError, match="--corpus"):
        rllib_parse.evaluate(export)
    lines = SAMPLE.read_text().splitlines()
    (tmp_path / "mine.mrg").write_text("\n".join(reversed(lines)))
    results = rllib_parse.evaluate(export, corpus=tmp_path / "mine.mrg")
    assert [results[key] for key in KEYS] == [trained_run.results[key] for key in KEYS]
    (tmp_path / "mine.mrg").write_text("\n".join(lines[5:]))
    with pytest.warns(InputWarning, match="lacks 3 of the 300 trees.*as another corpus"):
        rllib_parse.evaluate(export, corpus=tmp_path / "mine.mrg")
    assert rllib_parse.parse("the horse fell", run=export)[0]["tree"]


def test_word_vectors_travel_with_the_run(ray_session, task, tmp_path):
    (tmp_path / "vectors").write_text(
        "".join(f"{word} {i} {i % 7}\n" for i, word in enumerate(task.grammar.words))
    )
    options = {"hidden_size": 4, "steps": 32}
    results = rllib_parse.train(
        "paper-dqn", vectors=str(tmp_path / "vectors"), out=tmp_path / "run", **options
    )
    (tmp_path / "vectors").unlink()
    assert (
        "given word vectors"
        in results["agent"]
        == rllib_parse.train(out=tmp_path / "run", resume=True, steps=64)["agent"]
    )
    assert (
        torch.count_nonzero(
            rllib_parse.load_policy(tmp_path / "run").model.encoder.inputs.word_vectors[:, 2:]
        )
        == 0
    )
    assert "seeded stand-in" in rllib_parse.train("paper-dqn", out=tmp_path / "other", **options)["agent"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "algo: ppo\nhiden_size: 3",
            "config.yaml, line 2: unknown option 'hiden_size'; the nearest valid one is 'hidden_size'",
        ),
        ("gamma: 2", "line 1: bad value 2 for 'gamma'"),
        ("lr: fast", "bad value 'fast' for 'lr'"),
        ("lr: .nan", "bad value nan for 'lr'"),
        ("steps: true", "bad value True for 'steps'"),
        ("steps: 1\nminutes: 1", "only one of"),
        ("lr: 1\nlr: 2", "line 2: not valid YAML: found duplicate key .lr."),
        ("lr: [1", "line 1: not valid YAML"),
        ("- lr", "found a list"),
        ("", "found nothing"),
        ("algo:\u00a0ppo\nlr: 1", "non-breaking space"),
        ("shares: 80/20", "three numbers"),
        ("algo: dqm", "the nearest is 'dqn'"),
        ("encoder: gur", "the nearest is 'gru'"),
        ("encoder: nowhere:Thing", "cannot load the encoder"),
        ("encoder: json:JSONDecoder", "not a subclass"),
        ("algo: ppo\nreplay_capacity: 5", "does not apply to ppo"),
        ("algo_options: {doubel_q: true}", "the nearest is 'double_q'"),
        ("shares: 1/1e-9/1", "validation split .* is empty"),
    ],
)
def test_a_bad_configuration_is_refused_before_ray_starts(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr("rllib_parse.rllib.cluster.local_ray", None)
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        rllib_parse.train(tmp_path / "config.yaml", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_scientific_notation_is_a_number(tmp_path):
    (tmp_path / "config.yaml").write_bytes(
        "lr: 1e-3\r\nsteps: 1e5\r\nalgo_options: {tau: 5e-1}".encode("utf-16")
    )
    options = train_options(read_config(tmp_path / "config.yaml"))
    assert (options.lr, options.steps, options.algo_options) == (0.001, 100_000, {"tau": 0.5})
