"""Families from other packages: examples/tagging.py, and one whose reward is learned."""

import os

import gymnasium as gym
import pytest
import tagging
from gymnasium.utils.env_checker import check_env
from keywords import KeywordEnv, Picker

import rllib_parse
from rllib_parse import InputError, check_family
from rllib_parse.core.metrics import Metrics
from rllib_parse.core.plain_env import View
from rllib_parse.core.registry import built_in_names
from rllib_parse.nn.interface import Scores
from rllib_parse.runs.logs import read_rows
from tests.paths import ROOT

TAGGING, KEYWORDS = "tagging:TAGGING", "keywords:KEYWORDS"


def test_the_example_is_short_and_a_gymnasium_environment():
    assert len((ROOT / "examples/tagging.py").read_text().splitlines()) < 150
    env = gym.make("examples/Tagging-v0", reward_wrong=-3, render_mode="ansi")
    check_env(env.unwrapped, skip_render_check=True)
    env.reset(options={"index": 0})
    assert [env.step(action)[1] for action in (0, 255)] == [-3, -2] and "-5.00" in env.render()
    assert gym.make_vec("examples/Tagging-v0", 2).reset()[0]["action_mask"].shape == (2, 256)


def test_every_command_takes_it_and_so_do_remote_workers(cli, ray_session, tmp_path, fresh_python):
    baselines = cli("stats", "--env", TAGGING, "--reward-wrong", -2, "--json").json()["baselines"]
    assert baselines["oracle"]["accuracy"] == 100 and baselines["random"]["accuracy"] < 10
    assert (
        "--reward-wrong" in (usage := cli("train", "--env", TAGGING, "--help").out)
        and "  --height " not in usage
    )
    flags = (
        f"--env {TAGGING} --algo dagger --steps 20000 --lr 0.02 --validations 2 --env-runners 1 --learners 1"
    )
    done = cli("train", *flags.split(), "--out", tmp_path / "run")
    assert done.status == 0 and "accuracy" in done.out and "ACCURACY" in done.err, done.err
    code = "import sys, rllib_parse; print(rllib_parse.evaluate(sys.argv[1])['accuracy'])"
    accuracy = float(fresh_python(code, tmp_path / "run"))
    assert (
        accuracy > 85
        and f"{accuracy:.3f}" in cli("report", tmp_path / "run", "--out", tmp_path / "report").out
    )
    export = rllib_parse.export(tmp_path / "run", tmp_path / "export")
    assert rllib_parse.evaluate(export, corpus="sample")["accuracy"] == accuracy
    assert "cannot parse" in cli("parse", "--run", export, "it fell").err
    assert "'height' does not apply to the tagging" in cli("stats", "--env", TAGGING, "--height", 5).err


@pytest.mark.thorough
def test_a_sweep_ranks_by_the_familys_own_measure_and_direction(cli, ray_session, tmp_path):
    plan = f"env: {KEYWORDS}\nalgo: a2c\nsteps: 8192\nlr: {{grid: [1e-9, 0.05]}}\n"
    (tmp_path / "plan.yaml").write_text(plan + "sweep: {stages: 1, final_seeds: 1, concurrent: 1}")
    results = cli("sweep", tmp_path / "plan.yaml", "--out", tmp_path / "out", "--json").json()
    best, worst = results["trials"]
    assert best["lr"] == 0.05 and best["validation_accuracy"] > 95 > 50 > worst["validation_accuracy"]
    assert (
        results["accuracy"] > 95
        and rllib_parse.report(tmp_path / "out", tmp_path / "report")[0]["accuracy"] > 95
    )


@pytest.mark.parametrize(
    "options", [{"algo": "ppo"}, {"algo": "dqn"}, {"algo": "a2c", "learners": 2}], ids=str
)
def test_a_learned_reward_trains_the_policy_and_its_own_model(ray_session, tmp_path, options):
    results = rllib_parse.train(env=KEYWORDS, lr=0.05, steps=8192, validations=1, out=tmp_path, **options)
    assert results["accuracy"] > 95 and -0.5 < results["return"] < 0 and results["regret"] is None
    losses = [float(row["reward_loss"]) for row in read_rows(tmp_path / "metrics.csv")[1:]]
    assert losses[-1] < 0.7 * losses[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algo": "dagger"}, "needs an oracle"),
        ({"algo": "ppo", "api_stack": "modelv2"}, "learns its reward"),
        ({"encoder": "gru"}, "cannot read this environment, which takes picker"),
        ({"env": "keywords:LABELS"}, "not an instance"),
        ({"env": "nowhere:FAMILY"}, "cannot load the family"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        rllib_parse.train(out=tmp_path / "run", **{"env": KEYWORDS} | options)


def test_an_entry_point_gives_it_a_name(tmp_path, fresh_python):
    (folder := tmp_path / "lab-1.0.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: lab\nVersion: 1.0\n")
    (folder / "entry_points.txt").write_text(f"[rllib_parse.families]\npos = {TAGGING}\n")
    code = "import rllib_parse; print(rllib_parse.load_task(env='pos').to_json()['env'])"
    path = os.pathsep.join([str(tmp_path), os.environ["PYTHONPATH"]])
    assert fresh_python(code, env=os.environ | {"PYTHONPATH": path}) == "pos\n"


@pytest.mark.parametrize("env", [*built_in_names(), TAGGING, KEYWORDS])
def test_sound_families_pass_the_check(env):
    assert check_family(env) is None


def forgetful_view(self, example, choices):
    return View([0], [] if choices else [[1]], {"words": [[len(choices)]]})


def counting_view(self, example, choices):
    self.calls = getattr(self, "calls", 0) + 1
    return View([0], [] if choices else [[self.calls // 3]], {"words": []})


@pytest.mark.parametrize(
    ("env", "owner", "name", "value", "message"),
    [
        (KEYWORDS, KeywordEnv, "view", forgetful_view, "earlier rows of the sequence 'words'"),
        (KEYWORDS, KeywordEnv, "view", counting_view, "depend only on the example and the choices"),
        (
            KEYWORDS,
            KeywordEnv,
            "view",
            lambda *_: View([0, 0], [[1]], {"words": []}),
            "does not fit the columns",
        ),
        (
            KEYWORDS,
            KeywordEnv,
            "reward",
            lambda *_: 1 / 0,
            r"ZeroDivisionError.*test_outside_families.py, line",
        ),
        (KEYWORDS, Picker, "forward", lambda self, *_, **__: Scores(self.scores, None), "scores of shape"),
        (TAGGING, tagging.TaggingEnv, "optimal_return", lambda *_: 1.0, "regret of 1"),
        (TAGGING, tagging.TaggingEnv, "tallies", lambda *_: {}, "rank by 'accuracy', but"),
        (TAGGING, tagging.Tagging, "metrics", Metrics(objective="bleu"), "no score is named 'bleu'"),
    ],
)
def test_the_check_names_a_fault(monkeypatch, env, owner, name, value, message):
    monkeypatch.setattr(owner, name, value)
    with pytest.raises(InputError, match=message):
        check_family(env)
