"""Learns mostly from the states that the agent may get wrong.

The others add little to the gradient, and cost as much. A few are drawn, and weighed up to stand for the
rest, so the gradient's mean is as it was.
"""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from rllib_parse.core.packed import Packed, Rows, offsets_of
from rllib_parse.core.protocol import PackedEnv
from rllib_parse.models.interface import Model
from rllib_parse.models.transfer import upload
from rllib_parse.training.engine.experience import CostedFragment, step_count

HARD = 0.1  # A state is always kept if a mistake is at least this likely.


def drawn_weights(
    scores: np.ndarray,
    costs: np.ndarray,
    candidates: Rows[np.ndarray],
    least: float,
    stream: np.random.Generator,
) -> np.ndarray:
    """[states]: zero, or the inverse of the chance of being kept, which is `least` or more."""
    first = candidates.offsets[:-1]
    odds = np.exp(scores - np.repeat(np.maximum.reduceat(scores, first), candidates.sizes))
    wrong = np.add.reduceat(odds * (costs > 0), first) / np.add.reduceat(odds, first)
    chances = np.sqrt(wrong / HARD).clip(least, 1)
    return (stream.random(len(chances)) < chances) / chances


class SelectedStates:
    """A minibatch of the states that have a weight. `weights` is [states], and `costs` [candidates]."""

    def __init__(self, fragments: Sequence[CostedFragment], env: PackedEnv, model: Model) -> None:
        self.step_count = step_count(fragments)  # Of those that the states were drawn from.
        # With none kept, one state of no weight stands in, since every learner must take each update.
        used = [one for one in fragments if one.weights.any()] or fragments[:1]
        observed = env.replay([one.trajectory for one in used])
        states, candidates = observed.states, observed.candidates
        has_step = np.ones(len(states), bool)
        has_step[states.offsets[1:] - 1] = False
        weights = np.zeros(len(states), np.float32)
        weights[has_step] = np.concatenate([one.weights for one in used])
        is_kept = weights > 0
        is_kept[0] |= not is_kept.any()
        kept_rows = candidates.values.compress(np.repeat(is_kept, candidates.sizes), 0)
        self.batch = model.tensors(
            Packed(
                observed.sequences,
                Rows(states.values[is_kept], offsets_of(np.bincount(states.group[is_kept])), states.columns),
                Rows(kept_rows, offsets_of(candidates.sizes[is_kept]), candidates.columns),
            )
        )
        costs = np.concatenate([one.costs for one in used])
        costs = costs[np.repeat(is_kept[has_step], candidates.sizes[has_step])]
        sent = upload({"costs": costs, "weights": weights[is_kept]}, model.device)
        self.costs: Tensor = sent["costs"]
        self.weights: Tensor = sent["weights"]
