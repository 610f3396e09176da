import numpy as np
import pytest
import torch

import rllib_parse
from benchmarks.composing import PlayedTrees, at_random
from rllib_parse.core.metrics import summarise
from rllib_parse.core.play import play
from rllib_parse.envs.latent.classifier import TreeLSTM, plan_composition
from rllib_parse.envs.latent.options import LatentModelOptions, LatentOptions, Trees
from rllib_parse.nn.building import build_model
from rllib_parse.nn.policy import Policy


@pytest.fixture(scope="module")
def env():
    return rllib_parse.make_packed("rllib_parse/Latent-v0", split="test")


def test_batched_composing_equals_a_recursive_tree_lstm_in_values_and_gradients(env):
    torch.manual_seed(0)
    played = at_random(env, 8)
    trees, composer = PlayedTrees(env, [*played, played[0]]), TreeLSTM(5).double()
    leaves = [torch.randn(20, 5, dtype=torch.double, requires_grad=True) for _ in range(2)]
    plan = plan_composition(trees.leaves, 20, trees.joins[:, :2].copy(), trees.offsets[:-1])
    assert plan.levels[-1] < len(trees.joins)  # The repeated tree is composed once.
    batched, plain = trees.batched(composer, *leaves), trees.recursive(composer, *leaves)
    torch.testing.assert_close(batched, plain)
    inputs, weights = [*leaves, *composer.parameters()], torch.randn_like(plain)
    torch.testing.assert_close(*(torch.autograd.grad(output, inputs, weights) for output in (batched, plain)))


@pytest.mark.parametrize(
    ("encoder", "trees"), [("linear", "latent"), *(("mlp", trees) for trees in Trees.__args__)]
)
def test_acting_agrees_with_learning_and_only_an_end_is_rewarded(env, encoder, trees):
    model = build_model(env.task, LatentModelOptions(encoder=encoder, trees=trees, hidden_size=6))
    for weights in model.parser.parameters():
        torch.nn.init.normal_(weights)
    first, second, third = at_random(env, 3)
    observations = env.replay([first, second._replace(choices=second.choices[:2]), third])
    batch = model.tensors(observations)
    np.testing.assert_allclose(model.infer(observations)[0], model(batch).candidates.detach(), atol=1e-3)

    def rewards(batch, *played):
        inputs = env.reward_inputs([trajectory.example for trajectory in played])
        return model.appraise(batch, {name: torch.tensor(array) for name, array in inputs.items()}).rewards

    together = rewards(batch, first, second, third)
    assert together.nonzero().flatten().tolist() == [len(first.choices), len(together) - 1]
    torch.testing.assert_close(together[-1], rewards(model.tensors(env.replay([third])), third)[-1])


def test_fixed_trees_have_their_shapes(env):
    def scores(trees):
        options = LatentModelOptions(trees=trees, hidden_size=2)
        policy = Policy(build_model(env.task, options), env.task, options, LatentOptions())
        return summarise(play(env, policy.player), env.task.family.metrics)

    left, right, balanced, random = map(scores, ("left-to-right", "right to left", "balanced", "random"))
    assert (left["left_f1"], left["right_f1"], right["left_f1"], right["right_f1"]) == (1, 0, 0, 1)
    assert balanced["depth"] < random["depth"] < left["depth"] == pytest.approx(right["depth"])
    assert 0.1 < random["left_f1"] < 0.6 and 0.1 < random["right_f1"] < 0.6
