import csv
import random

import gymnasium as gym
import numpy as np
import pytest
import torch

import rllib_parse
from rllib_parse import InputError

pytestmark = pytest.mark.usefixtures("ray_session")
SMALL = {"env": "latent", "algo": "a2c", "samples": 4, "hidden_size": 8, "lr": 0.02, "validations": 0}


@pytest.fixture(scope="module")
def first_words(tmp_path_factory):
    """The label is the first word, which a composer that reads from the left has long forgotten."""
    rng, path = random.Random(0), tmp_path_factory.mktemp("first") / "texts.csv"
    texts = [rng.choices("abcd", k=30) for _ in range(1500)]
    path.write_text("text,label\n" + "".join(f"{' '.join(words)},{words[0]}\n" for words in texts))
    return SMALL | {"corpus": path, "envs_per_runner": 64, "episodes": 64 * 80}


@pytest.fixture(scope="module")
def latent_run(first_words, tmp_path_factory):
    return rllib_parse.train(out=tmp_path_factory.mktemp("latent") / "run", **first_words)


def test_it_learns_a_task_that_left_to_right_cannot(latent_run, first_words, tmp_path, cli):
    fixed = rllib_parse.train(out=tmp_path / "left", trees="left-to-right", **first_words)
    assert latent_run["accuracy"] > 90 and fixed["accuracy"] < 45
    comparison = cli(
        "compare", latent_run["run"], fixed["run"], "--out", tmp_path / "compared", "--json"
    ).json()
    assert next(iter(comparison["tasks"].values()))["better"] == "a"
    assert comparison["agreement"] == {"between": pytest.approx(latent_run["left_f1"])}


def test_parse_gives_the_label_and_the_tree_at_any_length(latent_run, cli):
    short, long, empty = rllib_parse.parse(["b", "c " + "a " * 999, " "], run=latent_run["run"])
    assert (short["tree"], long["steps"], empty["reason"]) == ("(X b)", 1999, "a text has no words")
    text = "c" + " a b" * 14 + " d"
    assert cli("parse", "--run", latent_run["run"], text).out.startswith("c (")
    assert "┴" in cli("parse", "--run", latent_run["run"], "--picture", "a b c").out


def test_a_runs_classifier_rewards_the_gymnasium_environment(latent_run):
    env = gym.make("rllib_parse/Latent-v0", run=latent_run["run"], split="test")
    policy, (observation, info) = rllib_parse.load_policy(latent_run["run"]), env.reset(options={"index": 0})
    while "parse" not in info:
        observation, reward, _, _, info = env.step(policy.act(observation))
    wanted = rllib_parse.evaluate(latent_run["run"], per_sentence=True)["sentences"][0]["return"]
    assert reward == info["return"] == pytest.approx(wanted, abs=1e-5) and reward < 0


def test_a_taught_parser_finds_the_given_trees_and_lends_them(first_words, tmp_path):
    options = SMALL | {
        "algo": "restarts",
        "trees": "supervised",
        "samples": 1,
        "settle_fraction": 1,
        "envs_per_runner": 32,
    }
    assert rllib_parse.train(out=tmp_path / "run", episodes=3000, **options)["f1"] > 0.97
    (tmp_path / "own.csv").write_text("text,label\n[MAX 1 [SM 2 3 ] ],5\n")
    task = rllib_parse.load_task(
        tmp_path / "own.csv", env="latent", tokenise=False, trees_from=tmp_path / "run"
    )
    assert task.examples[0].tree == "0010010101101" and "model-labelled" in task.selection
    with pytest.raises(InputError, match="needs trees"):
        rllib_parse.train(out=tmp_path / "none", **first_words | {"trees": "supervised"})


def test_restarts_begin_again_and_resume_and_settling_fixes_the_parser(tmp_path):
    options = SMALL | {
        "algo": "restarts",
        "envs_per_runner": 16,
        "steps": 8000,
        "search_length": 12,
        "epochs": 1,
    }
    options |= {"searches": 3, "search_fraction": 0.6, "settle_fraction": 0.4, "checkpoint_seconds": 1000}
    options |= {"algo_options": {"steps_per_iteration": 1}}

    def stop_in_the_second_search(result):
        if result["steps"] > 2000:
            raise KeyboardInterrupt

    rllib_parse.train(out=tmp_path / "whole", **options)
    with (tmp_path / "whole/metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len({float(rows[-1][f"search_{number}_loss"]) for number in (1, 2, 3)}) == 3
    assert rows[1]["entropy"] and not rows[-1]["entropy"]
    with pytest.raises(KeyboardInterrupt):
        rllib_parse.train(out=tmp_path / "cut", watcher=stop_in_the_second_search, **options)
    rllib_parse.train(out=tmp_path / "cut", resume=True)
    whole, cut = (rllib_parse.load_policy(tmp_path / name).model.state_dict() for name in ("whole", "cut"))
    torch.testing.assert_close(whole, cut, rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.thorough
def test_it_learns_with_a_worker_and_overlap(first_words, tmp_path):
    results = rllib_parse.train(out=tmp_path / "run", env_runners=1, overlap=True, **first_words)
    assert results["accuracy"] > 80 and np.isfinite(results["return"])


def test_examples_grow_over_each_search_and_over_settling():
    config = rllib_parse.RestartsConfig()
    config.samples, config.searches, config.search_fraction, config.search_length = 4, 2, 0.4, 20
    config.settle_fraction, config.settle_length = 0.5, 100
    longest = [config.phase(progress).plan.longest for progress in (0, 0.1999, 0.2, 0.45, 0.5, 1)]
    assert longest == pytest.approx([8, 20, 8, np.inf, 10, 100], rel=0.01)


def test_parse_writes_a_table_with_the_users_columns(latent_run, cli, tmp_path):
    (tmp_path / "in.csv").write_text("id,text,label\n=7,a b,mine\n")
    assert not cli(
        "parse", "--run", latent_run["run"], "--file", tmp_path / "in.csv", "--out", tmp_path / "out.csv"
    ).status
    [row] = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    [parsed] = rllib_parse.parse("a b", run=latent_run["run"])
    assert (row["id"], row["text"], row["own_label"]) == ("'=7", "a b", "mine")
    assert (row["label"], row["tree"]) == (parsed["label"], parsed["tree"])
