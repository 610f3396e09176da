import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from rllib_parse import Grammar, InputWarning, make_packed
from rllib_parse.envs.chart.features.boundary_cues import BOUNDARY_CUES, boundary_cues
from rllib_parse.envs.chart.kernels.anchoring import DIRECTLY
from rllib_parse.envs.chart.kernels.views import host_views
from rllib_parse.envs.chart.task import Task
from rllib_parse.nn.building import build_model
from tests.envs.chart.grammars import grammar_texts, sentences, started, take
from tests.options import chart_options

ONLY = np.arange(1)
GRAMMAR = """
S -> NP VP
NP -> D N | D N N | D A N | N
VP -> V | V NP
D -> 'the'
A -> 'old'
N -> 'dog' | 'house'
V -> 'saw'
"""


def model_for(grammar, encoder="boundary", **options):
    torch.manual_seed(0)
    return build_model(Task(grammar), chart_options(encoder=encoder, hidden_size=6, **options))


def cues_of(model, env):
    """By action: its cues, or None if it is ruled out."""
    encoder = model.encoder
    rows, index = boundary_cues(encoder.grammar.tables, encoder.cue_settings, host_views(env.observe(ONLY)))
    return {
        str(action.edge or "scan"): dict(zip(BOUNDARY_CUES, rows[row].tolist(), strict=True)) if row else None
        for action, row in zip(env.actions(0), index, strict=True)
    }


def test_rules_are_matched_against_the_words_read():
    env, _ = started(GRAMMAR, "the dog house saw the dog")
    model = model_for(env.task.grammar)
    take(env, "scan", "[0:1] D -> the *", "scan")
    action_cues = cues_of(model, env.packed)
    assert action_cues["[0:1] NP -> D * A N"] is None
    assert [action_cues["[0:1] NP -> D * N"][name] for name in ("sure", "length", "maybe")] == [1, 1, 2]
    assert [action_cues["[0:1] NP -> D * N N"][name] for name in ("sure", "unmatched", "maybe")] == [0, 1, 4]

    take(env, "scan", "scan", "[0:1] NP -> D * N N")
    action_cues = cues_of(model, env.packed)
    assert action_cues["[0:1] NP -> D * N"] is None  # No noun ever follows an NP.
    assert [action_cues["[1:2] N -> dog *"][name] for name in ("wanted", "serves", "lag")] == [DIRECTLY, 2, 2]


def test_a_group_of_cues_can_be_left_out():
    env, _ = started(GRAMMAR, "the dog house saw")
    take(env, "scan", "[0:1] D -> the *", "[0:1] NP -> D * N", "scan", "scan")
    for group in ("wanted", "lookahead", "known"):
        names = [name for name, (cue_group, _) in BOUNDARY_CUES.items() if cue_group == group]
        with_it, without = (
            [row[name] for row in cues_of(model, env.packed).values() if row for name in names]
            for model in (model_for(env.task.grammar), model_for(env.task.grammar, without_cues=[group]))
        )
        assert any(with_it) and not any(without)
    assert all(cues_of(model_for(env.task.grammar, without_cues=["lookahead"]), env.packed).values())
    with pytest.warns(InputWarning, match="--inputs has no effect with the encoder boundary"):
        model_for(env.task.grammar, inputs="paper")


@given(grammar_texts(), sentences(5), st.randoms(use_true_random=False))
def test_no_useful_edge_is_ever_ruled_out(text, sentence, rng):
    env = make_packed("rllib_parse/Chart-v0", grammar=Grammar.from_text(text), sentences=[sentence])
    model, trial = model_for(env.grammar), env.variant()
    env.reset(0, 0)
    for _ in range(25):
        candidate_cues = list(cues_of(model, env).values())
        for choice in (choice for choice, cues in enumerate(candidate_cues) if cues is None):
            trial.copy_from(env, 0, 0)
            assert trial.step(ONLY, np.array([choice]))[0][0] in (-0.75, -2)
        if env.step(ONLY, np.array([rng.choice([0, rng.randrange(len(candidate_cues))])]))[1][0]:
            return


@pytest.mark.parametrize("encoder", ["boundary", "reader"])
@settings(max_examples=30)
@given(grammar_texts(), sentences(3), sentences(2), sentences(2), st.randoms(use_true_random=False))
def test_nothing_unread_reaches_a_score(encoder, text, prefix, one_rest, other_rest, rng):
    sentences = [prefix + one_rest, prefix + other_rest]
    env = make_packed("rllib_parse/Chart-v0", grammar=Grammar.from_text(text), sentences=sentences)
    model, both = model_for(env.grammar, encoder), np.arange(2)
    for slot in both:
        env.reset(slot, slot)
    for _ in range(15):
        observations = env.observe(both)
        scores, values = model(model.tensors(observations), values=True)
        assert_close(*scores.chunk(2))
        assert_close(*values)
        choice = rng.randrange(len(scores) // 2)
        if (choice == 0 and observations.states["words"][0] == len(prefix)) or env.step(
            both, np.full(2, choice)
        )[1].any():
            return


def test_a_long_sentence_outruns_the_masks_and_keeps_its_actions():
    env, _ = started("S -> A S | A\nA -> 'a'", ["a"] * 80)
    take(env, "scan", "[0:1] A -> a *", *["scan"] * 79)
    action_cues = cues_of(model_for(env.task.grammar), env.packed)
    assert action_cues["[0:1] S -> A * S"] and action_cues["[79:80] A -> a *"]
