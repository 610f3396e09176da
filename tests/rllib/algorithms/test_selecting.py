import numpy as np
import pytest
import torch

from rllib_parse import make_packed
from rllib_parse.core.packed import Rows
from rllib_parse.nn.building import build_model
from rllib_parse.rllib.algorithms.cost_losses import softmax_losses
from rllib_parse.rllib.algorithms.roll_outs import (
    RollIn,
    SearchCollector,
    SearchSettings,
    SelectedStates,
    sample_state_weights,
)
from rllib_parse.rllib.experience import Steps
from tests.options import chart_options


def test_hard_states_are_always_kept_and_every_weight_is_one_on_average():
    repeats, rng = 20_000, np.random.default_rng(0)
    scores, costs = np.tile([0.0, 0, 0, -4.6, 0, -30], repeats), np.tile([0, 1], 3 * repeats)
    candidates = Rows(scores, np.arange(0, len(scores) + 1, 2), ())
    weights = sample_state_weights(scores, costs, candidates, 0.1, rng).reshape(repeats, 3)
    assert (weights > 0).mean(0) == pytest.approx([1, 0.315, 0.1], abs=0.01)
    assert weights.mean(0) == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("share", [0, 0.3])
@pytest.mark.parametrize(
    ("env_id", "encoder"), [("Height5", "boundary"), ("Height5", "bigru"), ("Grammars", "merit")]
)
def test_selected_states_have_the_losses_that_they_have_among_all(env_id, encoder, share):
    env, rng = make_packed(f"rllib_parse/{env_id}-v0"), np.random.default_rng(0)
    model = build_model(env.task, chart_options(encoder=encoder, hidden_size=8))
    collector = SearchCollector(env, model, 6, rng, SearchSettings("optimal"))
    collector.collect(9, RollIn(0.5), False)
    fragments = [
        fragment._replace(weights=np.float32(3) * (rng.random(len(fragment.rewards)) < share))
        for fragment in collector.collect(4, RollIn(0.5), False).fragments
    ]
    whole, few = Steps(fragments, env, model), SelectedStates(fragments, env, model)
    every, some = (
        softmax_losses(model(minibatch.batch).candidates, minibatch.costs, minibatch.batch.candidates, 0.5)
        for minibatch in (whole, few)
    )
    weights = torch.from_numpy(np.concatenate([fragment.weights for fragment in fragments]))
    assert len(some) == max(1, weights.count_nonzero())
    torch.testing.assert_close(few.weights @ some, weights @ every[whole.state])
