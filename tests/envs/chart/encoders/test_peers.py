"""Messages among licensed actions, and the other aids to learning that must not leak into acting."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from rllib_parse import make_packed
from rllib_parse.envs.chart.features.peers import NEEDS, OFFERS, USES, peer_groups
from rllib_parse.envs.chart.kernels.views import host_views
from rllib_parse.nn.building import build_model
from tests.options import chart_options

SLOTS = np.arange(2)


@pytest.fixture(scope="module")
def env():
    """Two episodes that have been played by the oracle, with some mistakes."""
    env, rng = make_packed("rllib_parse/Height7-v0"), np.random.default_rng(0)
    for slot in SLOTS.tolist():
        env.reset(slot, slot)
        for step in range(18):
            costs = env.reference_costs(SLOTS[[slot]])
            env.step_one(slot, rng.choice(np.flatnonzero((costs == 0) | (step % 3 == 2))))
    return env


def whole(env):
    return env.replay([env.trajectory(slot) for slot in SLOTS])


def model_for(env, **options):
    torch.manual_seed(0)
    model = build_model(env.task, chart_options(hidden_size=8, **options))
    for weight in model.parameters():  # Some begin at zero, and would then test nothing.
        weight.data += 0.1 * torch.randn_like(weight)
    return model


def scores_of(model, observations):
    return model(model.tensors(observations)).candidates.detach()


def test_the_groups_are_those_of_the_definition(env):
    observations, grammar = whole(env), env.grammar
    _, _, views, rows = host_views(observations)
    is_live = np.arange(len(rows)) % 4 > 0
    live, joins, hears, count = peer_groups(grammar.tables, views, rows, is_live)
    assert live.tolist() == [row for row in np.flatnonzero(is_live) if rows[row, 3] >= 0]

    names, wanted = {}, []
    for row, joined_groups in zip(live, joins.tolist(), strict=True):
        start, end, symbol, rule, dot, _, _, child = rows[row].tolist()
        needed = (*grammar.rules[rule].rhs, None)[dot]
        needed = needed if needed is not None and needed < len(grammar.categories) else None
        state, offer, need = observations.candidates.group[row], (start, symbol), (end, needed)
        for kind, place in ((OFFERS, offer), (NEEDS, need), (USES, child)):
            assert names.setdefault((state, kind, place), joined_groups[kind]) == joined_groups[kind]
        wanted.append([(state, OFFERS, need), (state, NEEDS, offer), (state, USES, child)])
    assert sorted(names.values()) == list(range(count))
    assert hears.tolist() == [[names.get(name, -1) for name in heard_names] for heard_names in wanted]
    assert (hears >= 0).any(0).all() and (hears[:, :USES] < 0).any(0).all()


@pytest.mark.parametrize("encoder", ["boundary", "messages", "hierarchy"])
def test_a_state_hears_no_other_state(env, encoder):
    model = model_for(env, encoder=encoder, peers=True).eval()
    alone = [
        scores_of(model, env.replay([trajectory._replace(choices=trajectory.choices[:step], first=step)]))
        for trajectory in map(env.trajectory, SLOTS)
        for step in range(len(trajectory.choices) + 1)
    ]
    assert_close(scores_of(model, whole(env)), torch.cat(alone), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("peers", [False, True])
def test_only_peers_notice_that_a_rival_is_gone(env, peers):
    model, observations = model_for(env, encoder="messages", peers=peers).eval(), env.observe(SLOTS[:1])
    before, rows = scores_of(model, observations), observations.candidates.values
    rival = next(row for row in range(2, len(rows)) if rows[row, -1] == rows[row - 1, -1])
    rows[rival] = rows[0]
    assert torch.isclose(scores_of(model, observations)[rival - 1], before[rival - 1]) != peers


def test_counted_words_are_the_same_without_torch(env):
    model, observations = model_for(env, encoder="boundary", stored_word_count=True).eval(), whole(env)
    assert model.encoder.encode_arrays(observations)
    counted = scores_of(model, observations)
    assert_close(torch.from_numpy(model.infer(observations)[0]), counted)
    model.encoder.lengths.data.zero_()
    assert not torch.allclose(scores_of(model, observations), counted)


@pytest.mark.parametrize(
    ("options", "aid"),
    [
        ({"encoder": "boundary"}, "rule_dropout"),
        ({"encoder": "reader"}, "peek"),
        ({"encoder": "reader", "deep": True}, "peek"),
    ],
)
def test_an_aid_to_learning_changes_no_score_when_acting(env, options, aid):
    plain, aided = (model_for(env, **options, **{aid: share}) for share in (0, 0.9))
    observations = whole(env)
    assert not torch.allclose(scores_of(aided, observations), scores_of(plain, observations))
    assert_close(scores_of(aided.eval(), observations), scores_of(plain.eval(), observations))


def test_peeking_shows_only_words_of_the_same_episode(env):
    model, observations = model_for(env, encoder="reader", deep=True, peek=0.99), env.observe(SLOTS)
    assert_close(scores_of(model, observations), scores_of(model.eval(), observations))
