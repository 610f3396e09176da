"""The beam against a plain enumeration of every derivation, which merges and prunes nothing."""

from collections import defaultdict

import numpy as np
import pytest

import rllib_parse
from rllib_parse.envs.agenda import scoring, transitions
from rllib_parse.envs.agenda.beam import BeamWidth
from rllib_parse.envs.agenda.transitions import END
from rllib_parse.envs.agenda.trees import base_label
from rllib_parse.reading.readers.search.beliefs import RENYI_ORDER, compute_beliefs
from rllib_parse.reading.readers.search.derivations import likeliest_trees

TOKENS, LEAST = ["the", "dog", "saw", "a", "horse"], -17


@pytest.fixture(scope="module")
def model():
    return rllib_parse.load_task(env="agenda").grammar


def enumerated(model, vectors):
    """By token and for the end: each derivation's actions, with the log of its weight."""
    network, words = model.network, model.words(TOKENS, vectors, smooth_past_forms=False)
    states, by_token = np.zeros((200, transitions.WIDTH), np.int64), defaultdict(dict)
    buffers, scores = scoring.new_buffers(network), np.empty(len(network.output_bias), np.float32)

    def go_on(actions, weight, read):
        scoring.action_scores(network, words, states, len(actions), buffers, scores)
        for action, score in enumerate(scores.tolist()):
            reads = END <= action < network.symbols.first_phrase
            score += weight
            if score > LEAST:
                if reads:
                    by_token[read][*actions, action] = score
                if action != END:
                    transitions.apply_action(
                        network.symbols, states, len(actions), action, states[len(actions) + 1]
                    )
                    go_on((*actions, action), score, read + reads)

    go_on((), 0.0, 0)
    return [by_token[read] for read in range(len(TOKENS) + 1)], words


def test_the_measures_and_the_trees_are_those_of_every_derivation(model):
    vectors = model.vectors(TOKENS)
    by_token, words = enumerated(model, vectors)
    expected, tags, earlier = [], [], {(): 0.0}
    for read, weights in enumerate(by_token):
        total, before = (np.exp(list(logs.values())).sum() for logs in (weights, earlier))
        chances, after = (
            {actions: np.exp(weight) / total for actions, weight in weights.items()},
            defaultdict(float),
        )
        for actions, chance in chances.items():
            after[next(actions[:stop] for stop in range(len(actions)) if actions[:stop] in earlier)] += chance
        moved = sum(
            q**RENYI_ORDER * (np.exp(earlier[actions]) / before) ** (1 - RENYI_ORDER)
            for actions, q in after.items()
        )
        tagged = sum(
            np.exp(weight + words.tag_prior[read, actions[-1]]) for actions, weight in weights.items()
        )
        entropy = -sum(chance * np.log2(chance) for chance in chances.values())
        expected.append((np.log2(moved) / (RENYI_ORDER - 1), -np.log2(tagged / before), entropy))
        tags.append(model.inventory.labels[max(chances, key=chances.get)[-1]])
        earlier = weights
    beliefs = compute_beliefs(model, TOKENS, vectors)
    np.testing.assert_allclose(np.transpose(beliefs[:3]), expected, atol=0.02)
    assert beliefs.tags == list(map(base_label, tags)) and max(beliefs.entropies) > 0.05

    trees = defaultdict(float)
    for actions, chance in chances.items():
        trees[model.inventory.stack_after(actions, TOKENS)[0]] += chance
    by_word = [
        likeliest_trees(model.inventory, TOKENS, beliefs.derivations, n + 1) for n in range(len(TOKENS))
    ]
    assert [analyses[0].tree.words() for analyses in by_word] == [
        tuple(TOKENS[: n + 1]) for n in range(len(TOKENS))
    ]
    assert [analysis.tree for analysis in by_word[-1][:2]] == sorted(trees, key=trees.get, reverse=True)[:2]
    for tree, bits in by_word[-1][:2]:
        assert 2**bits == pytest.approx(trees[tree], rel=0.05)


def test_the_derivations_that_are_kept_at_each_word_are_the_likeliest(model):
    vectors = model.vectors(TOKENS)
    by_token, _ = enumerated(model, vectors)
    by_word = compute_beliefs(model, TOKENS, vectors).derivations
    for read, weights in enumerate(by_token):
        total = np.exp(list(weights.values())).sum()
        for expected, (number, chance) in zip(
            sorted(weights, key=weights.get, reverse=True)[:4], by_word[read].probs.items(), strict=False
        ):
            actions = []
            for derivations in by_word[read::-1]:
                number, latest = derivations.back_pointers[number]
                actions = latest + actions
            assert tuple(actions) == expected
            assert chance == pytest.approx(np.exp(weights[expected]) / total, rel=0.05)


@pytest.mark.parametrize(
    "width", [BeamWidth(), BeamWidth(max_expansions=1, max_extensions=1), BeamWidth(0.1, 0.1, 3, 3)], ids=str
)
def test_any_width_reads_any_words_to_a_tree(model, width):
    rng = np.random.default_rng(0)
    for length in (1, 2, 9, 30):
        tokens = rng.choice([*TOKENS, "fell", ".", "zzz"], length).tolist()
        vectors = model.vectors(tokens)
        beliefs = compute_beliefs(model, tokens, vectors, width)
        likeliest, *_ = likeliest_trees(model.inventory, tokens, beliefs.derivations, length)
        assert np.isfinite(beliefs[:3]).all() and likeliest.tree.words() == tuple(tokens)
