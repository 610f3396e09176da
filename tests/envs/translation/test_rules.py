from itertools import product

import numpy as np
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st

from rllib_parse.envs.translation import baselines, scores
from rllib_parse.envs.translation.alignment import (
    NULL,
    alignments,
    covered_length,
    final_verbs,
    upcoming_verbs,
)
from rllib_parse.envs.translation.options import TranslationOptions
from rllib_parse.envs.translation.packed import Source
from rllib_parse.envs.translation.table import COMMIT, Offer

texts = st.lists(st.sampled_from("abcxy"), max_size=6).map(tuple)
references = st.lists(st.sampled_from("abc"), min_size=1, max_size=6).map(tuple)
tables = st.lists(st.lists(texts, min_size=1, max_size=3), min_size=1, max_size=4)


def source_of(table, reference, **options):
    offers = [
        [Offer(action, words=tuple(words)) for action, words in enumerate(row, COMMIT)] for row in table
    ]
    return Source(("w",) * len(table), tuple(reference), offers, TranslationOptions(**options))


def their_bleu(words, reference):
    return (
        sacrebleu.sentence_bleu(" ".join(words), [" ".join(reference)], "add-k", 1, tokenize="none").score
        / 100
    )


def plain_return(table, reference, choices, weight):
    said, total = (), 0
    for step, (row, choice) in enumerate(zip(table, choices, strict=True), 1):
        said += ((), *row)[choice][len(said) :]
        said += row[0][len(said) :] if step == len(table) else ()
        total += their_bleu(said, reference) / len(table)
    return total + weight * their_bleu(said, reference)


@given(tables, references, st.sampled_from([0, 1, 4]))
def test_the_optimum_and_each_actions_equal_brute_force(table, reference, weight):
    source = source_of(table, reference, final_weight=weight)
    returns = {
        actions: plain_return(table, reference, actions, weight)
        for actions in product(*(range(len(row) + 1) for row in table))
    }
    assert source.best == (pytest.approx(max(returns.values())), True)
    for start in {actions[:1] for actions in returns} if len(table) > 1 else ():
        earned = source.reward(0, source.output_after(start))
        action_values, _ = source.best_returns(1, source.output_after(start))
        wanted = [
            max(v for actions, v in returns.items() if actions[:2] == (*start, choice))
            for choice in range(len(action_values))
        ]
        assert earned + action_values == pytest.approx(wanted)


def test_a_beam_is_counted_and_never_claims_too_much():
    table = [["a", "b", "c"], ["ab", "ba", "xc"], ["abc", "cab", "bbb"], ["abca"]]
    (exact, is_exact), (beam, is_whole) = (
        source_of(table, "abca", max_states=most).best for most in (500, 1)
    )
    assert is_exact and not is_whole and beam <= exact


def test_lags_worked_by_hand():
    # Two words behind, at an even pace: (2 + 2 + 2 + 2) / 4, up to the first word after the source's end.
    tallies = scores.sentence_tallies("abcde", [2, 3, 4, 5, 5], 5, "abcde")
    assert [tallies[name] for name in scores.LATENCY_METRICS] == pytest.approx([2, 2, 19 / 25])
    # Too long an output. At the reference's pace the ideal is 0, 2, 4, 6, and at its own 0, 1, 2, 3.
    tallies = scores.sentence_tallies("abcd", [1, 1, 3, 4], 4, "ab")
    assert [tallies[name] for name in scores.LATENCY_METRICS] == pytest.approx(
        [(1 - 1 - 1 - 2) / 4, (1 + 0 + 1 + 1) / 4, 9 / 8]
    )
    # It says nothing at the end, so every word counts.
    assert scores.sentence_tallies("ab", [1, 2], 6, "abc")["average_lagging"] == pytest.approx((1 + 0) / 2)
    assert "timed" not in scores.sentence_tallies("", [], 3, "ab")


def test_the_schedules_say_what_they_should():
    source = source_of([["ab"], ["xbc"], ["a"], ["abcde"]], "abcde")
    said = {
        name: ["".join(words) for words in baselines.scheduled(source, schedule)]
        for name, schedule in baselines.SCHEDULES.items()
    }
    assert said["batch"] == said["wait-4"] == ["", "", "", "abcde"]
    assert said["monotone"] == ["ab", "abc", "abc", "abcde"] and said["wait-2"] == ["", "x", "x", "xbcde"]
    assert source.tallies(baselines.scheduled(source, baselines.SCHEDULES["batch"]))["average_lagging"] == 4


def test_summed_tallies_give_sacrebleus_corpus_score():
    pairs = [
        ("a man 's t-shirt is red .", "a man 's t-shirt is blue ."),
        ("", "two dogs"),
        ("he is 3.5 , or so", ""),
    ]
    episodes = [
        scores.sentence_tallies(output.split(), [1] * len(output.split()), 3, other.split())
        for output, other in pairs
    ]
    outputs, wanted = zip(*pairs, strict=True)
    assert scores.METRICS.scores[0].over(episodes) == pytest.approx(
        sacrebleu.corpus_bleu(outputs, [wanted]).score
    )


def test_a_prefix_is_taught_only_what_it_accounts_for():
    pairs = [
        (f"{subject} die {thing} {verb}".split(), f"{subject.upper()} {verb.upper()} {thing.upper()}".split())
        for subject, thing, verb in product("abc", "ghijklmn", "stuvwxyz")
    ]
    assert {tuple(alignment) for alignment in alignments(pairs)} == {(0, 3, 2)}
    assert [covered_length(np.array([0, NULL, 3, 2]), read) for read in range(1, 5)] == [1, 1, 1, 4]


def test_final_verbs_are_told_from_nouns():
    lines = [
        "ein mann , der einen hut trägt , singt .",
        "ein kind trägt einen hut .",
        "ein mann , der mit dem hut .",
    ]
    sentences = [line.split() for line in lines * 2]
    assert final_verbs(sentences) == ["trägt"]
    assert upcoming_verbs(sentences[0], frozenset({"trägt"})) == [""] * 3 + ["trägt"] * 3 + [""] * 4
