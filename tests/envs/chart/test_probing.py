"""Finding the gold edges from rewards."""

import numpy as np
import pytest

import rllib_parse
from rllib_parse.core.protocol import Status

SLOT = np.arange(1)
VARIANTS = {
    "self-paced": {"reading": "self-paced", "end": "marked", "factored": True, "word_budget": 10_000},
    "free": {},
}


def gold_env(**keywords):
    return rllib_parse.make_packed("rllib_parse/Height5-v0", target="gold", **keywords)


def searched(env, example, rng, steps=np.inf, heard=lambda reward: reward):
    """Returns the probe after a search in a random order, which is told the rewards as `heard`."""
    env.reset(0, example)
    probe, status = env.probe(0), Status.RUNNING
    while status == Status.RUNNING and steps > 0 and (costs := probe.search_costs()) is not None:
        reward, status = env.step_one(0, int(rng.choice(np.flatnonzero(costs == 0))))
        probe.record(heard(reward))
        steps -= 1
    return probe


def labelled_words(env, example, probe, rng):
    """Checks the labels against the oracle's in a clumsy episode. Returns the most words that had labels."""
    env.reset(0, example)
    words_read, status = 0, Status.RUNNING
    while status == Status.RUNNING and (costs := probe.label_costs()) is not None:
        assert np.array_equal(costs, env.reference_costs(SLOT))
        words_read = env.observe(SLOT).states["words"][0]
        choice = rng.integers(len(costs)) if rng.random() < 0.3 else len(costs) - 1 - costs[::-1].argmin()
        _, status = env.step_one(0, int(choice))
    return words_read


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_search_finds_the_oracles_labels(variant):
    env, rng = gold_env(**VARIANTS[variant]), np.random.default_rng(0)
    whole_sentences = 0
    for example in env.examples[:40]:
        length = len(env.task.examples[example].words)
        words_read = labelled_words(env, example, searched(env, example, rng), rng)
        assert words_read >= length - 1  # A wrong guess at the root ends a search at the last word.
        whole_sentences += words_read == length
    assert whole_sentences >= 30


@pytest.mark.parametrize("keywords, steps", [({}, 12), ({"word_budget": 3}, np.inf)], ids=["cut", "gave-up"])
def test_a_search_that_stops_early_labels_only_the_words_that_it_finished(keywords, steps):
    env, rng = gold_env(**VARIANTS["self-paced"] | keywords), np.random.default_rng(0)
    words_left = [
        len(env.task.examples[example].words)
        - labelled_words(env, example, searched(env, example, rng, steps), rng)
        for example in env.examples[:40]
    ]
    assert np.median(words_left) > 1


def test_it_finds_nothing_that_the_rewards_do_not_say():
    env, rng = gold_env(**VARIANTS["self-paced"]), np.random.default_rng(0)
    probe = searched(env, env.examples[0], rng, heard=lambda _: env.options.reward_useless)
    assert len(probe.rewarded) == 1  # The first word.
    assert labelled_words(env, env.examples[0], probe, rng) == 0
