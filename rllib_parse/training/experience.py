"""Experience as it is sent and stored, and as a learner needs it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rllib_parse.envs.protocol import PackedEnv, Trajectory
from rllib_parse.models.scorer import Model
from rllib_parse.parsing.compiled import compiled


class Fragment(NamedTuple):
    """Consecutive steps of one episode. It holds no observations: the environment replays them."""

    trajectory: Trajectory
    rewards: np.ndarray  # For the steps from `trajectory.first` on.
    terminated: bool


def step_count(fragments: Sequence[Fragment]) -> int:
    return sum(len(fragment.rewards) for fragment in fragments)


def deal(fragments: Sequence[Fragment], hands: int) -> list[list[Fragment]]:
    """Shares fragments out, with about as many steps in each hand. Some repeat if there are too few."""
    dealt: list[list[Fragment]] = [[] for _ in range(hands)]
    sizes = np.zeros(hands, int)
    for fragment in fragments:
        hand = sizes.argmin()
        dealt[hand].append(fragment)
        sizes[hand] += len(fragment.rewards)
    return [hand or [fragments[index % len(fragments)]] for index, hand in enumerate(dealt)]


class Steps:
    """Fragments with their observations rebuilt. Step `i` leads from `state[i]` to `state[i] + 1`."""

    def __init__(self, fragments: Sequence[Fragment], env: PackedEnv, model: Model) -> None:
        self.observations = env.replay([fragment.trajectory for fragment in fragments])
        self.batch = model.tensors(self.observations)
        self.rewards = np.concatenate([fragment.rewards for fragment in fragments])
        sizes = [len(fragment.rewards) for fragment in fragments]
        state = np.arange(len(self.rewards)) + np.repeat(np.arange(len(fragments)), sizes)
        choices = np.concatenate([choices[first:] for (_, choices, first), *_ in fragments])
        self.state = torch.from_numpy(state).to(model.device)
        self.taken = torch.from_numpy(self.observations.candidates.offsets[state] + choices).to(model.device)
        self.is_last, self.terminated = np.zeros((2, len(state)), bool)
        self.is_last[np.cumsum(sizes) - 1] = True
        self.terminated[self.is_last] = [fragment.terminated for fragment in fragments]

    def returns(self, state_values: Tensor, gamma: float, lambda_: float) -> Tensor:
        """By step, the λ-return. A fragment that was cut short bootstraps from its last state."""
        following = np.where(self.terminated, 0, state_values.detach()[self.state + 1].cpu().numpy())
        returns = _lambda_returns(self.rewards, following, self.is_last, float(gamma), float(lambda_))
        return torch.from_numpy(returns).to(state_values.device)


@compiled
def _lambda_returns(
    rewards: np.ndarray, following: np.ndarray, is_last: np.ndarray, gamma: float, lambda_: float
) -> np.ndarray:
    returns = np.empty(len(rewards), np.float32)
    for step in range(len(rewards) - 1, -1, -1):
        future = (
            following[step]
            if is_last[step]
            else (1 - lambda_) * following[step] + lambda_ * returns[step + 1]
        )
        returns[step] = rewards[step] + gamma * future
    return returns
