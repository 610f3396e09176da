"""Draws and softmaxes within each state's group of candidates."""

import numpy as np
import torch
from torch import Tensor

from rllib_parse.envs.choices import best_choices as best_choices
from rllib_parse.envs.protocol import Rows


def drawn_choices(
    logits: np.ndarray, candidates: Rows[np.ndarray], stream: np.random.Generator
) -> np.ndarray:
    """By state, a draw from the softmax of the logits."""
    return best_choices(logits + stream.gumbel(size=len(logits)), candidates)


def softmax(logits: np.ndarray, candidates: Rows[np.ndarray]) -> np.ndarray:
    first, group = candidates.offsets[:-1], candidates.group
    weights = np.exp(logits.astype(float) - logits[first + best_choices(logits, candidates)][group])
    return weights / np.add.reduceat(weights, first)[group]


def group_sum(values: Tensor, candidates: Rows[Tensor]) -> Tensor:
    return values.new_zeros(len(candidates.sizes)).index_add(0, candidates.group, values)


def log_softmax(logits: Tensor, candidates: Rows[Tensor]) -> Tensor:
    group = candidates.group
    lowest = logits.new_full((len(candidates.sizes),), -torch.inf)
    shifted = logits - lowest.scatter_reduce(0, group, logits.detach(), "amax").index_select(0, group)
    return shifted - group_sum(shifted.exp(), candidates).log().index_select(0, group)
