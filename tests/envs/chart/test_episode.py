import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given
from hypothesis import strategies as st

from rllib_parse import Grammar, InputError
from tests.envs.chart.grammars import HE_SIGHED, WORDS, grammar_texts, sentences, started, take

TABLE_1 = [
    "scan",
    "scan",
    "[0:1] PRP -> He *",
    "[0:1] NP-SBJ -> PRP *",
    "[0:1] S -> NP-SBJ * VP",
    "[1:2] VBD -> sighed *",
    "[1:2] VP -> VBD *",
    "[0:2] S -> NP-SBJ VP *",
]


def test_the_papers_table_1_replays():
    env, _ = started(HE_SIGHED, "He sighed", render_mode="ansi")
    assert env.steps_to_go() == 8
    results = [take(env, step) for step in TABLE_1]
    assert [result[1] for result in results] == [-0.25] * 7 + [5]
    assert [result[2] for result in results] == [False] * 7 + [True]
    info = results[-1][4]
    assert (info["parse"], info["return"], info["regret"]) == (
        "(S (NP-SBJ (PRP He)) (VP (VBD sighed)))",
        3.25,
        0,
    )
    lines = [" ".join(line.split()) for line in env.render().splitlines()]
    assert lines[1] == "1. scan [0:1] He -0.25"
    assert lines[3] == "3. predict: [0:1] He | PRP -> He [0:1] PRP -> He * -0.25"
    assert lines[8] == "8. complete: [0:1] S -> NP-SBJ * VP | [1:2] VP -> VBD * [0:2] S -> NP-SBJ VP * 5.00"
    assert lines[9] == "return 3.25"


def test_every_reward_can_be_set():
    env, _ = started(
        HE_SIGHED, "He sighed", reward_parse=1, reward_useful=-1, reward_useless=-3, reward_invalid=-7
    )
    steps = [*TABLE_1[:7], "scan", "[1:2] VP -> VBD * NP-SBJ", TABLE_1[7]]
    assert [take(env, step)[1] for step in steps] == [-1] * 7 + [-7, -3, 1]


@pytest.mark.parametrize(("end", "scans"), [("hidden", 3), ("marked", 2)])
def test_when_the_end_is_seen(end, scans):
    env, _ = started(HE_SIGHED, "He sighed", end=end)
    observations = [env.step(0)[0] for _ in range(scans)]
    assert [int(observation["end_seen"][0]) for observation in observations] == [0] * (scans - 1) + [1]
    assert observations[-1]["action_mask"][:4].tolist() == [0, 1, 1, 0]
    assert list(env.licensed_actions()) == [1, 2]


@pytest.mark.parametrize("slot", [0, 3, 511, 9999, -1])
def test_a_masked_action_changes_nothing(slot):
    env, _ = started(HE_SIGHED, "He sighed")
    before = take(env, "scan", "scan", "scan")[0]
    after, reward, *_ = env.step(slot)
    assert reward == -2 and data_equivalence(before, after)
    assert take(env, *TABLE_1[2:])[4]["masked_actions"] == 1


def test_a_sentence_outside_the_grammar_ends_with_a_reason():
    env, _ = started(HE_SIGHED, "She")
    assert env.step(0)[1:3] == (-0.75, False)
    observation, reward, terminated, truncated, info = env.step(0)
    assert (reward, terminated, truncated) == (-2, True, False)
    assert "lacks the word 'She'" in info["reason"]
    assert np.flatnonzero(observation["action_mask"]).tolist() == [0]
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


@pytest.mark.parametrize(
    ("limit", "steps"), [({"capacity": 3}, 3), ({"capacity": 2}, 2), ({"step_limit": 4}, 4)]
)
def test_a_limit_truncates_and_says_so(limit, steps):
    env, _ = started(HE_SIGHED, "He sighed", **limit)
    observation, _, terminated, truncated, info = take(env, *TABLE_1[:steps])
    assert (terminated, truncated, info["unfinished"]) == (False, True, 1)
    assert next(iter(limit)) in info["reason"]
    assert observation in env.observation_space


@given(
    grammar_texts(),
    sentences(3),
    st.lists(st.sampled_from(WORDS), max_size=2),
    sentences(2),
    st.randoms(use_true_random=False),
)
def test_nothing_unread_leaks(text, prefix, one_rest, other_rest, rng):
    (env, seen), (other, other_seen) = started(text, prefix + one_rest), started(text, prefix + other_rest)
    while True:
        assert data_equivalence(seen, other_seen, exact=True)
        slot = rng.choice(np.flatnonzero(seen["action_mask"]).tolist())
        if slot == 0 and seen["word_count"] == len(prefix):
            return
        (seen, _, ended, *_), (other_seen, _, other_ended, *_) = env.step(slot), other.step(slot)
        if ended or other_ended:
            return


@pytest.mark.parametrize(
    ("keywords", "options", "message"),
    [
        ({"hieght": 5}, None, "nearest valid one is 'height'"),
        ({"split": "dev"}, None, "unknown split 'dev'"),
        ({}, {"sentence": []}, "at least one word"),
        ({}, {"sentence": ["a"] * 501}, r"limit of 500 \(--max-sentence\)"),
        ({}, {"index": 9999}, "outside the split"),
        ({}, {"sentense": "a"}, "unknown reset option"),
        ({"grammar": Grammar.from_text(HE_SIGHED)}, None, "no sentences"),
    ],
)
def test_bad_arguments_are_named(keywords, options, message):
    with pytest.raises(InputError, match=message):
        gym.make("rllib_parse/Chart-v0", **keywords).reset(options=options)
