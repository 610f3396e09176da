"""Generated grammars: what they hold, and what an episode on one shows."""

import hashlib
import pickle
import random
from collections import Counter
from itertools import pairwise

import gymnasium as gym
import numpy as np
import pytest

import rllib_parse
from rllib_parse import Grammar, InputError
from rllib_parse.envs.chart.grammar.grammar import Rule
from rllib_parse.envs.chart.levels.drawing import CACHED_EXAMPLES, generate_example
from rllib_parse.envs.chart.levels.rules import most_rows
from rllib_parse.envs.chart.levels.tiers import SENTENCES_PER_LEVEL, TIERS
from rllib_parse.envs.chart.packed import PackedChartEnv

ID, ONE = "rllib_parse/Grammars-v0", np.arange(1)
DIGESTS = {"easy": "fad3fb4c4e8935f2", "long": "eaf4dc9adfc8f926", "wide": "2081495603bf4672"}


def level(tier, number, sentence=0):
    return generate_example(tier, number * SENTENCES_PER_LEVEL + sentence)


def digest(tier):
    drawn = [
        level(tier, *place)
        for place in ((0, 0), (499, 0), (500, 0), (700, 5), (2**31, SENTENCES_PER_LEVEL - 1))
    ]
    plain = [(grammar.start, grammar.rows.tolist(), words) for grammar, words in drawn]
    return hashlib.sha256(repr(plain).encode()).hexdigest()[:16]


def optimum(grammar, words):
    return PackedChartEnv(grammar=grammar, sentences=[words]).prepared(0).optimal_steps


@pytest.mark.parametrize("tier", TIERS)
def test_a_level_never_changes(tier):
    assert digest(tier) == DIGESTS[tier]


@pytest.mark.parametrize("tier", TIERS)
def test_a_level_has_one_grammar_and_many_sentences_that_it_parses(tier):
    shortest, longest = TIERS[tier].sentence_length
    for number in range(12):
        (grammar, words), (again, others) = level(tier, number), level(tier, number, 1)
        assert grammar == again and words != others and shortest <= len(words) <= longest
        assert len(set(grammar.rules)) == len(grammar.rules) and len(grammar.rows) <= most_rows(tier)
        # A copy has none of the tables that the generator works out for itself.
        assert optimum(pickle.loads(pickle.dumps(grammar)), words) == optimum(grammar, words) > len(words)


def test_the_grammars_have_what_real_ones_do_and_their_numbers_give_no_hint():
    feature_counts, starts, first_rules = Counter(), [], []
    for grammar, _ in (level("easy", number) for number in range(200)):
        size = len(grammar.categories)
        unary = {(lhs, rhs[0]) for lhs, rhs in grammar.rules if len(rhs) == 1}
        has = {
            "left recursion": any(rhs[0] == lhs for lhs, rhs in grammar.rules),
            "right recursion": any(rhs[-1] == lhs for lhs, rhs in grammar.rules),
            "centre embedding": any(lhs in rhs[1:-1] for lhs, rhs in grammar.rules),
            "a unary cycle": any((child, lhs) in unary for lhs, child in unary),
            "a flat rule": grammar.max_rhs >= 6,
            "a word of many tags": max(Counter(child for _, child in unary if child >= size).values()) >= 4,
        }
        feature_counts.update({name: int(value) for name, value in has.items()})
        starts.append(grammar.start / (size - 1))
        first_rules.append((grammar.rules[0].rhs[0] >= size) - (grammar.rules[-1].rhs[0] >= size))
    assert min(feature_counts.values()) >= 40, feature_counts
    assert np.mean(starts) == pytest.approx(0.5, abs=0.07) and abs(np.mean(first_rules)) < 0.15


def fewest_steps(grammar, words):
    """By the definition: a step for each word, and one for each child of each node of the smallest tree."""
    best = {(symbol, at, at + 1): 1 for at, symbol in enumerate(grammar.encode(words).tolist())}

    def cover(symbols, start, end):
        if len(symbols) == 1:
            return best.get((symbols[0], start, end), np.inf)
        heads = [middle for middle in range(start + 1, end) if (symbols[0], start, middle) in best]
        return min(
            (best[symbols[0], start, split] + cover(symbols[1:], split, end) for split in heads),
            default=np.inf,
        )

    for length in range(1, len(words) + 1):
        for start in range(len(words) - length + 1):
            before = None
            while before != (before := dict(best)):
                for lhs, rhs in grammar.rules:
                    cost = len(rhs) + cover(rhs, start, start + length)
                    if cost < best.get((lhs, start, start + length), np.inf):
                        best[lhs, start, start + length] = cost
    return best[grammar.start, 0, len(words)]


def test_the_optimum_is_that_of_brute_force_and_no_renaming_changes_it():
    rng = random.Random(0)
    for grammar, words in (level("easy", number) for number in range(20)):
        size = len(grammar.categories)
        new = [
            *rng.sample(range(size), size),
            *rng.sample(range(size, grammar.unknown_word), len(grammar.words)),
        ]
        rules = [Rule(new[lhs], tuple(new[child] for child in rhs)) for lhs, rhs in grammar.rules]
        renamed = Grammar(
            grammar.categories, grammar.words, tuple(rng.sample(rules, len(rules))), new[grammar.start]
        )
        respelt = [grammar.names[new[symbol]] for symbol in grammar.encode(words)]
        assert optimum(grammar, words) == fewest_steps(grammar, words) == optimum(renamed, respelt)


@pytest.mark.parametrize("reading", ["free", "self-paced"])
def test_no_observation_reveals_an_unread_word(reading):
    sentences = {number: level("easy", 700, number)[1] for number in range(80)}
    order = sorted(sentences, key=sentences.get)
    envs, rng = [gym.make(ID, reading=reading, capacity=512).unwrapped for _ in range(2)], random.Random(0)
    compared = 0
    for pair in pairwise(order):
        shown = [env.reset(options={"index": number})[0] for env, number in zip(envs, pair, strict=True)]
        first, other = (sentences[number] + (number,) for number in pair)  # The end differs like a word.
        while first[: (read := shown[0]["word_count"][0])] == other[:read] and read + 1 < min(
            len(first), len(other)
        ):
            np.testing.assert_equal(*shown)
            action, compared = rng.choice(np.flatnonzero(shown[0]["action_mask"])), compared + bool(read)
            shown = [env.step(action)[0] for env in envs]
    assert compared > 200


def test_the_observation_holds_each_copys_own_grammar_in_either_form():
    padded, packed = (gym.make_vec(ID, 3, observations=form) for form in ("padded", "packed"))
    shown, batch = padded.reset(seed=0)[0], packed.reset(seed=0)[0]
    rng, grammars = np.random.default_rng(0), set()
    for _ in range(400):
        slot_grammars = [packed.packed.playing(slot).grammar for slot in range(3)]
        assert batch.sequences["rules"].values.tolist() == [
            row for grammar in slot_grammars for row in grammar.rows.tolist()
        ]
        assert batch.states["start_symbol"].tolist() == [grammar.start for grammar in slot_grammars]
        repacked, _ = padded.task.family.pack(shown)
        np.testing.assert_equal(repacked.sequences["rules"].values, batch.sequences["rules"].values)
        np.testing.assert_equal(repacked.states.values, batch.states.values)
        grammars.update(slot_grammars)
        actions = [rng.choice(np.flatnonzero(mask)) for mask in shown["action_mask"]]
        shown, batch = padded.step(actions)[0], packed.step(actions)[0]
    assert len(grammars) > 3


def test_any_slots_show_their_latest_grammars_and_earlier_observations_stay_as_they_were():
    env, rng, seen = PackedChartEnv(tier="easy"), np.random.default_rng(0), []
    for slot in (slots := np.arange(12)):
        env.reset(slot, slot * SENTENCES_PER_LEVEL)
    for _ in range(60):
        for slot in rng.permutation(12)[: rng.choice([0, 1, 3, 12])].tolist():
            env.reset(slot, int(rng.integers(1000)) * SENTENCES_PER_LEVEL)
        slots = slots if rng.random() < 0.7 else rng.integers(12, size=rng.integers(1, 12))
        seen.append((env.observe(slots), [env.playing(slot).grammar for slot in slots]))
    for observed, grammars in seen:
        rules = observed.sequences["rules"]
        np.testing.assert_equal(
            np.split(rules.values, rules.offsets[1:-1]), [grammar.rows for grammar in grammars]
        )
        assert observed.states["start_symbol"].tolist() == [grammar.start for grammar in grammars]


def test_a_replay_gives_what_was_observed():
    env, slots = rllib_parse.make_packed(ID), np.arange(3)
    for slot in slots:
        env.reset(slot, env.examples[int(slot) * SENTENCES_PER_LEVEL])
    for _ in range(12):
        env.step(slots, env.observe(slots).candidates.sizes // 2)
    live, again = env.observe(slots), env.replay([env.trajectory(slot)._replace(first=12) for slot in slots])
    for name in ("rules", "edges"):
        np.testing.assert_equal(again.sequences[name].values, live.sequences[name].values)
    np.testing.assert_equal(again.states.values, live.states.values)


def test_the_splits_share_no_level_and_nothing_piles_up():
    task = rllib_parse.load_task(tier="easy", levels=3)
    train, validation, test = (task.indices(split) for split in ("train", "validation", "test"))
    assert (len(train), len(validation), len(test)) == (3 * SENTENCES_PER_LEVEL, 200, 500)
    assert (
        test[-1] // SENTENCES_PER_LEVEL < validation[0] // SENTENCES_PER_LEVEL
        and validation[-1] // SENTENCES_PER_LEVEL < train[0] // SENTENCES_PER_LEVEL
    )
    assert pickle.loads(pickle.dumps(task)) == task and len(task.json_text) < 200
    env = PackedChartEnv(task)
    for example in train[: CACHED_EXAMPLES + 50]:
        env.reset(0, example)
    assert not env._prepared and generate_example.cache_info().currsize == CACHED_EXAMPLES


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"tier": "hard"}, "'easy', 'long' or 'wide'"),
        ({"levels": 0}, "levels"),
        ({"corpus": "open"}, "--corpus does not apply"),
        ({"fold": 1}, "--fold does not apply"),
        ({"target": "gold"}, "no trees"),
        ({"invented": 5}, "no trees"),
        ({"sentences": ["a b"]}, "its own grammars"),
    ],
)
def test_what_cannot_be_played_is_refused(keywords, cause):
    with pytest.raises(InputError, match=cause):
        gym.make(ID, **keywords)
