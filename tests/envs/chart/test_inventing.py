from dataclasses import replace

import pytest

import rllib_parse
from rllib_parse.core.task import load_task
from rllib_parse.data.tree import Tree
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.inventing import with_invented
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.envs.chart.task import Task
from rllib_parse.nn.policy import load_policy
from rllib_parse.utils.errors import InputError, InputWarning


def productions(trees):
    return {
        (node.label, tuple(child if isinstance(child, str) else child.label for child in node.children))
        for tree in trees
        for node in tree.subtrees()
    }


def invented_trees(task, count=2000, novelty=0.3):
    return [example.tree for example in with_invented(task, count, novelty).examples[len(task.examples) :]]


def trees_of(task, *splits):
    return [example.tree for example in task.examples if example.split in splits]


@pytest.fixture(scope="module")
def task():
    return load_task(height=4, max_height=6, shares=(2, 49, 49))


def test_invented_trees_keep_to_the_grammar_and_to_the_training_trees_sizes(task):
    trees, train = invented_trees(task), trees_of(task, "train")
    assert len(trees) == 2000 and len(set(trees) - set(train)) > 1000
    assert productions(trees) <= productions(example.tree for example in task.examples)
    assert max(map(Tree.height, trees)) <= max(map(Tree.height, train))
    assert max(len(tree.words()) for tree in trees) <= max(len(tree.words()) for tree in train)


def test_novelty_brings_in_the_rules_that_training_lacks(task):
    def phrase_rules(trees):
        return {(label, rhs) for label, rhs in productions(trees) if rhs[0] not in task.grammar.words}

    seen = phrase_rules(trees_of(task, "train"))
    everything = phrase_rules(example.tree for example in task.examples)
    assert seen < everything == phrase_rules(invented_trees(task))
    assert phrase_rules(invented_trees(task, novelty=0)) <= seen


def test_held_out_sentences_have_no_part_in_them(task):
    without = replace(task, examples=tuple(example for example in task.examples if example.split == "train"))
    assert invented_trees(without) == invented_trees(task)


def test_only_the_train_split_gains_them_and_every_copy_agrees(task):
    plain, env = PackedChartEnv(task), PackedChartEnv(task, invented=40)
    held_out = {
        " ".join(original.words).casefold() for original in task.examples if original.split != "train"
    }
    added = range(len(task.examples), len(task.examples) + 40)
    fresh = [
        number for number in added if " ".join(env.task.examples[number].words).casefold() not in held_out
    ]
    assert list(env.examples) == [*plain.examples, *fresh] and len(fresh) > 30
    assert all(env.prepared(example).optimal_steps for example in env.examples)
    assert env.variant(split="test").examples == task.indices("test")
    assert env.arguments["task"] is task
    with_invented.cache_clear()
    assert PackedChartEnv(**env.arguments).task == env.task
    other, last = env.variant(novelty=0.9), env.examples[-1]
    assert other.prepared(last).words == other.task.examples[last].words != env.prepared(last).words


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"oracle": False, "reward_useless": -0.25}, "no-oracle"),
        ({"factored": True}, "factored"),
        ({"task": Task.from_sentences(Grammar.from_text("S -> 'a'"), ["a"])}, "training trees"),
    ],
)
def test_what_they_cannot_be_made_from_is_named(keywords, cause):
    with pytest.raises(InputError, match=cause):
        PackedChartEnv(invented=5, **keywords)


def test_novelty_alone_draws_a_warning(task):
    with pytest.warns(InputWarning, match="without --invented"):
        PackedChartEnv(task, novelty=0.2)


def test_a_run_trains_on_them_and_keeps_only_the_real_sentences(ray_session, tmp_path):
    def weights(name, **more):
        rllib_parse.train(algo="dagger", hidden_size=8, steps=512, validations=0, out=tmp_path / name, **more)
        policy = load_policy(tmp_path / name)
        assert policy.task.examples == load_task().examples
        return policy.model.output.weight.tolist()

    assert weights("invented", invented=50) != weights("plain")


@pytest.mark.parametrize("more", [{"env_runners": 1}, {"api_stack": "modelv2"}], ids=str)
def test_other_runners_play_them_too(ray_session, tmp_path, more):
    results = rllib_parse.train(
        algo="ppo", hidden_size=8, steps=512, validations=0, invented=200, out=tmp_path / "run", **more
    )
    assert results["episodes"] == load_task().split_sizes()["test"] and results["training"]["episodes"]


def test_no_held_out_sentence_is_trained_on(task):
    env = rllib_parse.make_packed("rllib_parse/Chart-v0", task=task, invented=5000)
    held_out = {example.words for example in task.examples if example.split != "train"}
    invented = {example.words for example in env.task.examples if example.source == "invented"}
    assert invented & held_out  # So small a grammar gives some back.
    assert held_out.isdisjoint(env.task.examples[number].words for number in env.examples)
