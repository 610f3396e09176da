"""One worker's view of all the workers: what they tell each other, and the pace that they keep.

What some rounds of training have to report.
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, distributed


def means_by_name(logged: Sequence[dict[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for one in logged for name in one)
    return {name: fmean(one[name] for one in logged if name in one) for name in names}


class Iteration(NamedTuple):
    episodes: list[dict[str, float]]  # The metrics of those that ended.
    learning: dict[str, float]
    callback_metrics: list[dict[str, Any]]

    @classmethod
    def joined(cls, parts: Sequence["Iteration"]) -> "Iteration":
        """From one for each worker."""
        return cls(
            [episode for part in parts for episode in part.episodes],
            means_by_name([part.learning for part in parts]) | {"workers": len(parts)},
            [metrics for part in parts for metrics in part.callback_metrics],
        )


LONGEST_ROUND = 2  # A fast worker takes at most this many times its share of steps.


class LostWorkerError(RuntimeError):
    """An exchange between workers failed: one has died or long been silent, or Gloo or NCCL is at fault."""


class Team:
    """A team of one, which has nobody to tell or to wait for."""

    size = 1
    share = 1.0  # This worker's steps in the latest round, over the mean.

    def gather(self, *values: float) -> np.ndarray:
        """[workers, values]. Every worker must call it at the same point."""
        return np.array([values], np.float64)

    def allowance(self, length: int, most: float) -> tuple[int, float]:
        """The most steps that each slot may take in the next round, and the seconds for them."""
        return int(min(length, most)), math.inf

    def note_round(self, steps: int, episodes: int, length: float, seconds: float) -> tuple[int, int]:
        """Takes what this worker has sampled, and gives the steps and the episodes of all."""
        return steps, episodes

    def average_gradients(self, parameters: Sequence[Tensor]) -> None:
        """Leaves the same gradients in every worker."""


class DistributedTeam(Team):
    """The members of torch's process group.

    They all sample for the same time, and not for the same number of steps. So one that is slow, or has
    costly episodes, brings a smaller batch, and the others need not wait for it.
    """

    def __init__(self) -> None:
        self.rank, self.size = distributed.get_rank(), distributed.get_world_size()
        self._pace = 0.0  # The steps of a slot in a second, on average over workers and recent rounds.

    def gather(self, *values: float) -> np.ndarray:
        table = np.zeros((self.size, len(values)))
        table[self.rank] = values
        return _summed(torch.from_numpy(table)).numpy()

    def allowance(self, length: int, most: float) -> tuple[int, float]:
        if not self._pace or most < LONGEST_ROUND * length:
            return super().allowance(length, most)
        return LONGEST_ROUND * length, (length - 0.5) / self._pace  # The last step runs over by a half.

    def note_round(self, steps: int, episodes: int, length: float, seconds: float) -> tuple[int, int]:
        all_steps, all_episodes, paces = self.gather(steps, episodes, length / seconds).sum(0).tolist()
        self._pace = (paces / self.size + (self._pace or paces / self.size)) / 2
        self.share = steps * self.size / all_steps
        return int(all_steps), int(all_episodes)

    def average_gradients(self, parameters: Sequence[Tensor]) -> None:
        """In one call, where DDP would make two and walk the graph. Each step counts alike."""
        is_used = torch.tensor([float(one.grad is not None) for one in parameters])
        own = [one.new_zeros(one.numel()) if one.grad is None else one.grad.reshape(-1) for one in parameters]
        if parameters[0].is_cpu:
            flat = _summed(torch.cat([*own, is_used]).mul_(self.share / self.size))
            flat, is_used = flat[: -len(own)], flat[-len(own) :]
        else:  # The flags stay on the host, so that the GPU is not waited for.
            flat, is_used = _summed(torch.cat(own).mul_(self.share / self.size)), _summed(is_used)
        gradients = flat.split([one.numel() for one in parameters])
        for parameter, gradient, uses in zip(parameters, gradients, is_used.tolist(), strict=True):
            parameter.grad = gradient.view_as(parameter) if uses else None  # Adam leaves those with none be.


def _summed(tensor: Tensor) -> Tensor:
    try:
        distributed.all_reduce(tensor)
    except RuntimeError as error:
        raise LostWorkerError(str(error)) from error
    return tensor
