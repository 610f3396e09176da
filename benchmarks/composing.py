"""The batched TreeLSTM against a plain recursive one."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

import rllib_parse
from benchmarks.common import Row, median_seconds
from rllib_parse.core.play import play
from rllib_parse.core.protocol import PackedEnv, Trajectory
from rllib_parse.core.references import random_player
from rllib_parse.envs.latent.classifier import TreeLSTM, plan_composition

TEXTS, UNITS = 64, 100


def at_random(env: PackedEnv, count: int) -> list[Trajectory]:
    """Plays the first `count` examples with a random policy, and returns their trajectories."""
    play(env, lambda batch_env: random_player(batch_env, np.random.default_rng(0)), env.examples[:count])
    return [env.trajectory(slot) for slot in range(count)]


class PlayedTrees:
    """The trees of ended episodes, which it can compose in one batch or by recursion."""

    def __init__(self, env: PackedEnv, played: list[Trajectory]) -> None:
        words, joins = env.replay(played).sequences.values()
        self.leaves = words["word"].astype(np.int64)
        self.offsets = words.offsets
        self.joins = joins.values + words.offsets[joins.group, None]
        self.middles = {(start, stop): middle for start, middle, stop in self.joins.tolist()}

    def batched(self, composer: TreeLSTM, hidden: Tensor, cells: Tensor) -> Tensor:
        """Returns the roots' hidden vectors [trees, size], as the package computes them."""
        plan = plan_composition(self.leaves, len(hidden), self.joins[:, :2].copy(), self.offsets[:-1])
        plan = plan._replace(children=torch.from_numpy(plan.children), roots=torch.from_numpy(plan.roots))
        return composer(hidden, cells, plan)

    def recursive(self, composer: TreeLSTM, hidden: Tensor, cells: Tensor) -> Tensor:
        """Returns the same vectors as `batched`, one node at a time."""
        # Unbinding once spares each leaf a gradient of the whole table.
        leaves = list(zip(hidden.unbind(), cells.unbind(), strict=True))

        def compose(start: int, stop: int) -> tuple[Tensor, Tensor]:
            if stop - start == 1:
                return leaves[self.leaves[start]]
            middle = self.middles[start, stop]
            (left, left_cell), (right, right_cell) = compose(start, middle), compose(middle, stop)
            *gates, update = composer.gates(torch.cat([left, right])).chunk(5)
            output, enter, keep_left, keep_right = (gate.sigmoid() for gate in gates)
            cell = enter * update.tanh() + keep_left * left_cell + keep_right * right_cell
            return output * cell.tanh(), cell

        return torch.stack([compose(*span)[0] for span in pairwise(self.offsets.tolist())])


def against_recursion(_corpus: str) -> Iterator[Row]:
    """Times both ways of composing, with the backward pass."""
    torch.set_num_threads(1)
    env = rllib_parse.make_packed("rllib_parse/Latent-v0", corpus="sst")
    trees = PlayedTrees(env, at_random(env, TEXTS))
    composer = TreeLSTM(UNITS)
    trees.leaves = np.unique(trees.leaves, return_inverse=True)[1]
    leaves = [torch.randn(trees.leaves.max() + 1, UNITS, requires_grad=True) for _ in range(2)]
    ours, plain = median_seconds(
        lambda: trees.batched(composer, *leaves).sum().backward(),
        lambda: trees.recursive(composer, *leaves).sum().backward(),
    )
    what = f"Composing {TEXTS} sentences of sst at {UNITS} units, with gradients"
    yield Row(what, TEXTS / ours, "A recursive TreeLSTM", TEXTS / plain, "sentences/s", "10x")
