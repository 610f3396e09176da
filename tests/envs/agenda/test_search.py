import numpy as np
import pytest
import torch

import rllib_parse
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import strip_function_tags
from rllib_parse.envs.agenda import agenda, scoring, transitions
from rllib_parse.envs.agenda.inventory import Inventory
from rllib_parse.envs.agenda.network import DerivationSteps
from rllib_parse.envs.agenda.options import SearcherTaskOptions
from rllib_parse.envs.agenda.search import path_to
from rllib_parse.envs.agenda.trees import read_trees, refined
from tests.envs.chart.test_reading_variants import tree_of

ID, JUMBLED = "rllib_parse/Agenda-v0", "the saw fell the a horse dog old the"


@pytest.fixture(scope="module")
def task():
    return rllib_parse.load_task(env="agenda")


def test_a_trees_actions_build_it_again():
    trees = [example.tree for example in read_trees(SearcherTaskOptions()).examples]
    inventory = Inventory.from_trees(finer := [refined(tree, ()) for tree in trees])
    for tree, fine in zip(trees, finer, strict=True):
        actions = inventory.actions_of(fine)
        assert inventory.stack_after(actions, tree.words()) == [strip_function_tags(tree)]
        _, places, licensed = transitions.derivation_features(inventory.symbols, np.array(actions))
        assert licensed[range(len(actions)), actions].all() and (places <= places[:, :1]).all()


def test_labels_are_refined_by_form_and_function():
    tree = tree_of(
        "(S (SBAR-TMP (IN after) (S (NP-SBJ (PRP he)) (VP (VBD had) (VP (VBN left))))) "
        "(NP-SBJ (NP (NN mail)) (VP (VBN sent))) (VP (VBD came)))"
    )
    assert [node.label for node in refined(tree, {"VBD^had"}).subtrees() if "^" in node.label] == [
        *("S^finite", "SBAR^adverbial", "IN^conjunction", "S^finite", "NP^subject", "VP^finite", "VBD^had"),
        *("VP^perfect", "VBN^perfect", "NP^subject", "VP^passive", "VP^finite"),
    ]


def test_the_compiled_steps_equal_the_trained_networks(task):
    model, example = (
        task.grammar,
        next(example for example in read_trees(SearcherTaskOptions()).examples if len(example.words) > 6),
    )
    actions = model.inventory.actions_of(refined(example.tree, model.inventory.tags))
    vectors, network = model.vectors(example.words), model._torch_network
    words, states, total = (
        model.words(example.words, vectors),
        np.zeros((len(actions) + 1, transitions.WIDTH), int),
        0,
    )
    buffers, scores = scoring.new_buffers(model.network), np.empty(len(model.inventory.labels), np.float32)
    for step, action in enumerate(actions):
        scoring.action_log_probs(model.network, words, states, step, buffers, scores)
        total -= scores[action]
        transitions.apply_action(model.inventory.symbols, states, step, action, states[step + 1])
    inputs = torch.tensor(np.frombuffer(vectors, np.int8) / 24).view(1, len(example.words), -1)
    features = [
        torch.tensor(array)
        for array in transitions.derivation_features(model.inventory.symbols, np.array(actions))
    ]
    tags = torch.ones(inputs.shape[:2], dtype=int)
    whole, tags_alone = (
        network.loss(
            inputs, tags, DerivationSteps(*(field[:stop] for field in (*features, torch.tensor(actions))))
        )
        for stop in (None, 0)
    )
    assert total == pytest.approx(float(whole - tags_alone) * len(example.words), rel=1e-3)


def test_best_first_always_expands_the_likeliest_state(task):
    env = rllib_parse.make_packed(ID, task=task, word_budget=100_000)
    env.reset_to_sentence(0, "the saw fell the a")
    search = env.search(0)
    while not search.has_ended:
        arrays = search.agenda
        waiting = {
            (*row[:2],): score
            for row, score in zip(
                arrays.entries[: arrays.counts[agenda.ENTRIES]].tolist(), arrays.entry_scores, strict=False
            )
        }
        for done in search.states[1:, [transitions.PARENT, transitions.ACTION]].tolist():
            del waiting[(*done,)]
        search.expand_at(search.offers()[0].words_read)
        assert search.agenda.state_scores[len(search.states) - 1] == max(waiting.values())
        if len(search.states) > 300:
            break
    env.reset_to_sentence(1, "the saw fell the a")
    env.finish_best_first(1)
    assert env.metrics(1)["steps"] < env.metrics(1)["expansions"]
    assert (env.search(1).states[: len(search.states)] == search.states).all()
    assert len(search.states) > 2 * len(path_to(search.states, len(search.states) - 1))


def test_a_successor_waits_only_if_it_beats_every_earlier_way_to_its_state(task):
    env = rllib_parse.make_packed(ID, task=task, word_budget=100_000)
    env.reset_to_sentence(0, JUMBLED)
    search, network = env.search(0), task.grammar.network
    while len(search.states) < 2000 and not search.has_ended:
        search.expand(0)
    scores, successor = np.empty(len(network.output_bias), np.float32), np.empty(transitions.WIDTH, int)
    expected, best_by_state, dropped = [], {}, 0
    for number, state in enumerate(search.states[: len(search.states) - search.has_ended]):
        scoring.action_scores(network, search.words, search.states, number, search.agenda.buffers, scores)
        quickest = scoring.quickest_action(search.words, state, scores)
        for action in sorted({quickest, *np.flatnonzero(scores >= scoring.MIN_ACTION_SCORE)}):
            transitions.apply_action(network.symbols, search.states, number, action, successor)
            key, score = successor[transitions.BELOW_KEY :].tobytes(), search.agenda.state_scores[number]
            if key in best_by_state and best_by_state[key] >= score + scores[action]:
                dropped += 1
            else:
                best_by_state[key] = score + scores[action]
                expected.append([number, action])
    entries = search.agenda.entries[
        : search.agenda.counts[agenda.ENTRIES], [agenda.ENTRY_PARENT, agenda.ENTRY_ACTION]
    ]
    assert dropped > 100 and entries.tolist() == expected


@pytest.mark.parametrize("budget", [1, 5, 40])
def test_any_order_ends_in_a_tree_within_the_budget(task, budget):
    env, rng = rllib_parse.make_packed(ID, task=task, word_budget=budget), np.random.default_rng(0)
    for _ in range(5):
        env.reset_to_sentence(0, JUMBLED)
        slots = np.arange(1)
        while not env.step(slots, rng.integers(env.observe(slots).candidates.sizes))[1][0]:
            pass
        assert isinstance(tree := env.tree(0), Tree) and tree.words() == tuple(JUMBLED.split())
        assert env.metrics(0)["expansions"] < 10 * (2 * budget + 10)


def test_the_return_is_the_trees_worth_less_the_expansions(task):
    env = rllib_parse.make_packed(ID, task=task, split="test", expansion_cost=0.01)
    for slot in range(2):
        env.reset(slot, env.examples[0])
    rewards = [env.step_one(0, 9)[0]]
    while not env.tree(0):
        rewards.append(env.step_one(0, 0)[0])
    env.finish_best_first(1)
    example = task.examples[env.examples[0]]
    assert env.tree(0) == env.tree(1) == example.tree
    assert sum(rewards) == pytest.approx(len(example.words) - 0.01 * env.metrics(0)["expansions"] - 2)
    assert sum(rewards) == pytest.approx(env.metrics(0)["return"]) == env.metrics(1)["return"] - 2


def test_it_keeps_the_protocol():
    rllib_parse.check_family("agenda")


def test_it_has_the_released_readers_test_sentences(open_corpus):
    examples = read_trees(SearcherTaskOptions(corpus=open_corpus, shares="86/4/10")).examples
    assert sum(example.split == "test" for example in examples) == 1641
