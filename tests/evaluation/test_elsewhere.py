"""Agents on other corpora, and agents from other libraries."""

import gymnasium as gym
import numpy as np
import pytest

import rllib_parse
from rllib_parse import InputWarning
from rllib_parse.data.downloads import SAMPLE
from rllib_parse.envs.dependency.corpus import sample_trees


def test_an_agent_with_no_weights_for_words_plays_another_grammar_as_well(cli, trained_run, tmp_path):
    (tmp_path / "other.mrg").write_text(SAMPLE.read_text().replace(")", "x)").replace(")x", ")"))
    original, other = (
        rllib_parse.evaluate(trained_run.path, "all", **more)
        for more in ({}, {"corpus": tmp_path / "other.mrg"})
    )
    assert (other["grammar"], other["trained_on"], other["no_parse"]) == ("the corpus's", 0, 0)
    assert other["regret"] == pytest.approx(original["regret"], abs=0.05) and original["regret"] < 2
    higher = cli("evaluate", trained_run.path, "--height", 5, "--json").json()
    assert higher["name"] == "sample, height 5" and higher["regret"] < higher["baselines"]["random"]["regret"]


def test_any_other_agent_keeps_its_grammar_and_what_it_was_trained_on_is_counted(ray_session, tmp_path):
    rllib_parse.train(algo="a2c", inputs="paper", hidden_size=4, steps=128, out=tmp_path / "run")
    task = rllib_parse.load_policy(tmp_path / "run").task
    trained = [str(example.tree) for example in task.examples if example.split == "train"][:3]
    (tmp_path / "a.mrg").write_text("\n".join([*trained, "(S (NP-SBJ (PRP Zork)) (VP (VBD zorked)))"]))
    with pytest.warns(InputWarning, match="3 of the 4 all sentences"):
        results = rllib_parse.evaluate(tmp_path / "run", "all", corpus=tmp_path / "a.mrg")
    assert (results["grammar"], results["episodes"], results["no_parse"], results["unfinished"]) == (
        "the run's",
        4,
        1,
        1,
    )


def test_a_parser_plays_a_treebank_with_labels_that_it_lacks(ray_session, tmp_path):
    rllib_parse.train(env="dependency", algo="dagger", hidden_size=16, steps=8192, out=tmp_path / "run")
    trees = [tree._replace(labels=("new", *tree.labels[1:])) for tree in sample_trees()[:50]]
    (tmp_path / "a.conllu").write_text("".join(map(str, trees)))
    with pytest.warns(InputWarning, match="were trained on"):
        results = rllib_parse.evaluate(tmp_path / "run", "all", corpus=tmp_path / "a.conllu")
    assert results["unknown_labels"] == 50 and results["uas"] > 80
    assert results["las"] <= 100 * (1 - 50 / sum(len(tree.words) for tree in trees))


def test_a_function_gets_the_table_of_the_run_that_it_plays_like(trained_run):
    results = rllib_parse.evaluate(rllib_parse.load_policy(trained_run.path).act, height=4)
    names = ("regret", "regret_p95", "evalb_f1", "episodes", "baselines")
    assert [results[name] for name in names] == [trained_run.results[name] for name in names]


def test_a_function_that_keeps_to_a_masked_action_is_cut_short():
    results = rllib_parse.evaluate(lambda _: 0, step_limit=30)
    assert results["unfinished"] == results["episodes"] and results["masked_actions"] > 0


def test_a_function_on_the_sparse_track_sees_its_environment_and_gets_a_regret():
    space = gym.make("rllib_parse/Sparse-v0", corpus="sample", height=4).observation_space

    def oldest(observation):
        assert observation["edges"].shape == space["edges"].shape
        return np.flatnonzero(observation["action_mask"])[0]

    padded = rllib_parse.evaluate(oldest, track="sparse", corpus="sample", height=4)
    packed = rllib_parse.evaluate(
        lambda batch: [0] * len(batch.states),
        track="sparse",
        corpus="sample",
        height=4,
        observations="packed",
    )
    assert padded["regret"] == packed["regret"] > 2 and not padded["track"]["listed"]


@pytest.mark.parametrize(("example", "steps"), [("maskable_ppo", 8000), ("plain_torch", 20000)])
def test_the_examples_learn(example, steps, tmp_path):
    results, training = __import__(example).train_and_test(0, steps, corpus="sample", height=4)
    assert results["regret"] < results["baselines"]["random"]["regret"] / 1.5 and training["steps"] == steps
    rllib_parse.write_result(tmp_path / "a.json", example, [results], [training], taught=False, cues=False)
    with pytest.warns(InputWarning, match="a single run"):
        [task] = rllib_parse.compare(tmp_path / "a.json", "random")["tasks"].values()
    assert task["better"] == "a" and task["a"]["mean"] == pytest.approx(results["regret"])
