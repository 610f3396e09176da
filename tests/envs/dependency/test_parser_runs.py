"""The algorithms and the commands, on the dependency environment."""

import csv
from itertools import chain

import conllu
import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml
from ray.rllib.algorithms.ppo import PPOConfig

import rllib_parse
from tests.envs.dependency.treebanks import CONLLU
from tests.paths import ROOT

ID = "rllib_parse/Dependency-v0"
SMALL = {"env": "dependency", "hidden_size": 32, "validations": 0}


@pytest.mark.parametrize(
    "options",
    [
        {"algo": "dqn", "steps": 30_000},
        {"algo": "ppo", "steps": 30_000},
        {"algo": "a2c", "steps": 30_000},
        {"algo": "lols", "steps": 6000, "rollout_length": 1, "envs_per_runner": 128},
        {"algo": "dagger", "steps": 20_000, "encoder": "my_lab:TopAndFront", "labels": False},
    ],
    ids=lambda options: options["algo"],
)
def test_each_algorithm_learns(ray_session, tmp_path, options):
    results = rllib_parse.train(out=tmp_path, **SMALL, **options)
    random = results["baselines"]["random"]
    assert random["uas"] < 35 and results["uas"] > 75
    assert results["regret"] < random["regret"] / 2
    assert (results["masked_actions"], results["unfinished"]) == (0, 0)
    assert results["las"] is None if "labels" in options else results["las"] > 45 > 10 > random["las"]


def test_the_scores_are_those_of_the_conllu_that_parse_writes(cli, parser_run, tmp_path):
    policy = rllib_parse.load_policy(parser_run)
    gold = "".join(str(policy.task.examples[index].tree) for index in policy.task.indices("test"))
    (tmp_path / "gold.txt").write_text(gold)
    parsed = conllu.parse(cli("parse", "--run", parser_run, "--file", tmp_path / "gold.txt").out)
    pairs = list(zip(chain(*parsed), chain(*conllu.parse(gold)), strict=True))
    results = cli("evaluate", parser_run, "--json").json()
    for name, keys in (("uas", ["head"]), ("las", ["head", "deprel"])):
        right = sum(all(ours[key] == theirs[key] for key in keys) for ours, theirs in pairs)
        assert results[name] == pytest.approx(100 * right / len(pairs))
    assert 70 < results["las"] < results["uas"] < 100
    assert results["return"] * results["episodes"] == pytest.approx(right - len(pairs))
    assert "uas" in (shown := cli("evaluate", parser_run).out) and "f1" not in shown


def test_parse_changes_only_heads_and_labels_and_never_reads_them(cli, parser_run, tmp_path):
    def without_arcs(text):
        rows = [line.split("\t") for line in text.split("\n")]
        return "\n".join("\t".join([*row[:6], "_", "_", *row[8:]] if row[6:] else row) for row in rows)

    source, out = tmp_path / "in.conllu", tmp_path / "out.conllu"
    source.write_text(without_arcs(CONLLU), encoding="utf-8")
    assert cli("parse", "--run", parser_run, "--file", source, "--out", out).status == 0
    text = out.read_text(encoding="utf-8")
    assert without_arcs(text) == without_arcs(CONLLU)
    assert [sentence.to_tree().token["deprel"] for sentence in conllu.parse(text)] == ["root"] * 2
    assert len(rllib_parse.load_task(out, env="dependency", shares="1/0/0").examples) == 2
    source.write_text(CONLLU, encoding="utf-8")
    assert rllib_parse.parse(run=parser_run, file=source).text == text
    assert "would be lost" in cli("parse", "--run", parser_run, "--file", source, "--out", source).err
    source.write_text(CONLLU.replace("2\tcame\t", "2\t"), encoding="utf-8")
    assert "in.conllu, line 13" in cli("parse", "--run", parser_run, "--file", source).err


def test_parse_tags_plain_text_and_keeps_a_tables_columns(cli, parser_run, tmp_path):
    (tmp_path / "s.csv").write_text("item,sentence\n6,\n7,the old horse saw a zorb.\n")
    done = cli("parse", "--run", parser_run, "the horse fell", "--file", tmp_path / "s.csv")
    first, second = conllu.parse(done.out)
    assert [(word["upos"], word["head"], word["deprel"]) for word in first] == [
        ("DET", 2, "det"),
        ("NOUN", 3, "nsubj"),
        ("VERB", 0, "root"),
    ]
    assert (second.metadata["item"], second.metadata["text"]) == ("7", "the old horse saw a zorb.")
    assert second[-2]["misc"] == {"SpaceAfter": "No"} and "2 of 2 sentences lack tags" in done.err
    assert "sentence 2: not parsed, because it has no words" in done.err
    done = cli("parse", "--run", parser_run, "a " * 501, "the horse fell")
    assert "sentence 1: not parsed, because a sentence of 501 words" in done.err
    assert [{word["head"] for word in sentence} for sentence in conllu.parse(done.out)] == [{None}, {0, 2, 3}]


def test_a_policy_plays_the_gymnasium_environment_as_it_plays_a_batch(parser_run):
    policy = rllib_parse.load_policy(parser_run)
    env = gym.make(ID, task=policy.task, split="test")
    batch = rllib_parse.evaluate(parser_run, per_sentence=True)["sentences"]
    worst = int(np.argmin([sentence["return"] for sentence in batch]))
    for index in (0, worst):
        observation, info = env.reset(options={"index": index})
        while not info:
            observation, *_, info = env.step(policy.act(observation))
        assert info["return"] == batch[index]["return"]
    assert info["return"] < 0


def test_report_and_export(parser_run, tmp_path):
    results = rllib_parse.evaluate(parser_run)
    agent, oracle, *_ = rllib_parse.report(parser_run, tmp_path / "report")
    assert (agent["uas"], agent["las"], oracle["uas"]) == (results["uas"], results["las"], 100)
    assert "| UAS | LAS |" in (table := (tmp_path / "report/report.md").read_text()) and "F1" not in table
    export = rllib_parse.export(parser_run, tmp_path / "export")
    assert rllib_parse.evaluate(export, corpus="sample")["las"] == results["las"]
    with pytest.warns(rllib_parse.InputWarning, match="lack tags"):
        assert rllib_parse.parse("she fell", run=export)[0]["heads"] == [2, 0]


def test_a_run_resumes_and_starts_another_on_a_new_corpus(parser_run, tmp_path):
    (corpus := tmp_path / "own.conllu").write_text(CONLLU, encoding="utf-8")
    options = {"env": "dependency", "corpus": corpus, "shares": "1/0/0", "algo": "dagger", "lr": 1e-9}
    rllib_parse.train(out=tmp_path / "run", init_from=parser_run, steps=64, **options)
    assert rllib_parse.train(out=tmp_path / "run", resume=True, steps=128)["training"]["steps"] == 128
    vectors = []
    for policy in map(rllib_parse.load_policy, (parser_run, tmp_path / "run")):
        vectors.append(policy.model.symbols[policy.task.grammar.symbols.index("upos NOUN")])
    torch.testing.assert_close(*vectors)


@pytest.mark.thorough
def test_the_slides_table_is_one_sweep(ray_session, tmp_path):
    plan = yaml.safe_load((ROOT / "tune_configs/learning-to-search.yaml").read_text())
    assert np.prod([len(plan[name]["grid"]) for name in ("roll_in", "roll_out", "reference")]) == 18
    plan |= {"corpus": "sample", "steps": 4000, "hidden_size": 32, "roll_in": "reference", "seed": 0}
    plan |= {"envs_per_runner": 64, "rollout_length": 1, "lr": 0.01}
    plan |= {"roll_out": "reference", "reference": {"grid": ["bad", "optimal"]}}
    (tmp_path / "plan.yaml").write_text(yaml.safe_dump(plan))
    rllib_parse.sweep(tmp_path / "plan.yaml", tmp_path / "sweep")
    with (tmp_path / "sweep/trials.csv").open() as file:
        best, worst = csv.DictReader(file)
    assert best["reference"] == "optimal" and float(best["validation_uas"]) > max(
        70, float(worst["validation_uas"])
    )


@pytest.mark.thorough
def test_rllibs_own_runners_take_it_on_both_stacks(ray_session, tmp_path):
    results = rllib_parse.train(out=tmp_path, api_stack="modelv2", algo="ppo", steps=10_000, **SMALL)
    assert results["uas"] > 55
    task = rllib_parse.load_task(env="dependency")
    config = PPOConfig().environment(ID, env_config={"task": task}).env_runners(num_env_runners=0)
    config.rl_module(rl_module_spec=rllib_parse.module_spec(task, hidden_size=32))
    config.training(train_batch_size_per_learner=512, num_epochs=3, lr=0.005, gamma=0.5).debugging(seed=0)
    algorithm = config.env_runners(num_envs_per_env_runner=8).build_algo()
    for _ in range(12):
        assert algorithm.train()["env_runners"]["episode_return_min"] >= -12  # No masked action.
    algorithm.save_to_path(tmp_path / "stock")
    algorithm.stop()
    results = rllib_parse.evaluate(tmp_path / "stock", trust_pickle=True)
    assert results["uas"] > 55 > 35 > results["baselines"]["random"]["uas"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--env dependency --height 5", "'height' does not apply to the dependency environment"),
        ("--env dependency --inputs paper", "'inputs' does not apply"),
        ("--no-labels", "'labels' does not apply to the chart environment"),
        ("--env dependency --encoder gru", "the encoder 'gru' cannot read this environment"),
        ("--env dependency --algo tabular", "tabular Q-learning cannot read"),
        ("--encoder window", "the encoder 'window' cannot read"),
        ("--env dependence", "or dependency or latent"),
        ("--env dependency --max-sentence 5", "past the limit of 5"),
    ],
)
def test_what_does_not_fit_is_refused_before_anything_is_written(cli, tmp_path, arguments, cause):
    done = cli("train", "--out", tmp_path / "run", *arguments.split())
    assert done.status == 1 and cause in done.err and not (tmp_path / "run").exists()


def test_a_parser_is_no_reader(cli, parser_run, tmp_path):
    assert (
        "does not read word by word" in cli("view", parser_run, "it fell", "--out", tmp_path / "a.html").err
    )


def test_a_ud_folder_keeps_its_split_and_the_wide_model_reads_morphology(ray_session, tmp_path):
    # Only a word's case tells which of the two is the head.
    def sentence(number):
        rows = [("Nom", 2), ("Acc", 0)] if number % 2 else [("Acc", 0), ("Nom", 1)]
        lines = (
            f"{word}\tw\tw\tX\tX\tCase={case}\t{head}\t{'dep' if head else 'root'}\t_\t_\n"
            for word, (case, head) in enumerate(rows, 1)
        )
        return "".join(lines) + "\n"

    (tmp_path / "ud/not-to-release").mkdir(parents=True)
    for name, count in (
        ("xx-ud-train", 40),
        ("xx-ud-dev", 6),
        ("xx-ud-test", 10),
        ("not-to-release/all", 56),
    ):
        (tmp_path / f"ud/{name}.conllu").write_text("".join(map(sentence, range(count))))
    settings = {
        "env": "dependency",
        "corpus": tmp_path / "ud",
        "algo": "dagger",
        "encoder": "wide",
        "hidden_size": 16,
    }
    scores = [
        rllib_parse.train(**settings, morphology=sees, steps=4096, out=tmp_path / str(sees))["conll_uas"]
        for sees in (False, True)
    ]
    assert scores == [50, 100]
    assert rllib_parse.load_policy(tmp_path / "True").task.split_sizes() == {
        "train": 40,
        "validation": 6,
        "test": 10,
    }
    rows = rllib_parse.parse(run=tmp_path / "True", file=tmp_path / "ud/xx-ud-dev.conllu")
    assert [row["heads"] for row in rows[:2]] == [[0, 1], [2, 0]]
