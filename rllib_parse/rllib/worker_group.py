"""What a worker exchanges with the other workers in each round: gradients, step counts and sampling speed.

The driver's side, which starts the workers and replaces lost ones, is `WorkerPool` in workers.py.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, distributed

MAX_ROUND_FACTOR = 2  # A fast worker's round is at most this many times the configured length.


class LostWorkerError(RuntimeError):
    """An exchange between workers failed: one has died or long been silent, or Gloo or NCCL is at fault."""


class WorkerGroup:
    """The workers that train together. This base class is a group of one, which exchanges nothing.

    Attributes:
        size: The number of workers.
        share: This worker's steps in the latest round, divided by the mean over all workers.
    """

    size = 1
    share = 1.0

    def gather(self, *values: float) -> np.ndarray:
        """Returns every worker's values, as [workers, values]. All must call it at the same point."""
        return np.array([values], np.float64)

    def round_limits(self, length: int, max_length: float) -> tuple[int, float]:
        """Returns the most steps per slot, and the most seconds, that the next round may take.

        `length` is the configured length of a round, and `max_length` what is left of the budget.
        """
        return int(min(length, max_length)), math.inf

    def record_round(self, steps: int, episodes: int, length: float, seconds: float) -> tuple[int, int]:
        """Reports what this worker sampled, and returns the total steps and episodes of all workers."""
        return steps, episodes

    def average_gradients(self, parameters: Sequence[Tensor]) -> None:
        """Replaces each gradient with its mean over all workers."""


class DistributedWorkerGroup(WorkerGroup):
    """The members of torch's default process group.

    They all sample for the same time, and not for the same number of steps. So a worker that is slow, or has
    costly episodes, brings a smaller batch, and the others need not wait for it.
    """

    def __init__(self) -> None:
        self.rank = distributed.get_rank()
        self.size = distributed.get_world_size()
        self._speed = 0.0  # Steps per slot per second, averaged over workers and recent rounds.

    def gather(self, *values: float) -> np.ndarray:
        table = np.zeros((self.size, len(values)))
        table[self.rank] = values
        return _all_reduce(torch.from_numpy(table)).numpy()

    def round_limits(self, length: int, max_length: float) -> tuple[int, float]:
        if not self._speed or max_length < MAX_ROUND_FACTOR * length:
            return super().round_limits(length, max_length)
        # On average, a round overruns its deadline by half a step.
        return MAX_ROUND_FACTOR * length, (length - 0.5) / self._speed

    def record_round(self, steps: int, episodes: int, length: float, seconds: float) -> tuple[int, int]:
        total_steps, total_episodes, speed_sum = (
            self.gather(steps, episodes, length / seconds).sum(0).tolist()
        )
        mean_speed = speed_sum / self.size
        self._speed = (mean_speed + self._speed) / 2 if self._speed else mean_speed
        self.share = steps * self.size / total_steps
        return int(total_steps), int(total_episodes)

    def average_gradients(self, parameters: Sequence[Tensor]) -> None:
        """Averages the gradients, weighting each worker by its steps so that every step counts equally.

        On a CPU it takes one all-reduce, where DDP would take two and search the graph for unused parameters.
        """
        has_gradient = torch.tensor([float(parameter.grad is not None) for parameter in parameters])
        local_gradients = [
            parameter.new_zeros(parameter.numel()) if parameter.grad is None else parameter.grad.reshape(-1)
            for parameter in parameters
        ]
        weight = self.share / self.size
        if parameters[0].is_cpu:
            reduced = _all_reduce(torch.cat([*local_gradients, has_gradient]).mul_(weight))
            flat_gradients = reduced[: -len(parameters)]
            has_gradient = reduced[-len(parameters) :]
        else:  # The flags stay on the host, so that reading them does not wait for the GPU.
            flat_gradients = _all_reduce(torch.cat(local_gradients).mul_(weight))
            has_gradient = _all_reduce(has_gradient)
        gradients = flat_gradients.split([parameter.numel() for parameter in parameters])
        for parameter, gradient, is_used in zip(parameters, gradients, has_gradient.tolist(), strict=True):
            # A parameter that no worker used gets no gradient, so that Adam skips it.
            parameter.grad = gradient.view_as(parameter) if is_used else None


def _all_reduce(tensor: Tensor) -> Tensor:
    """Sums a tensor over all workers, in place, and returns it."""
    try:
        distributed.all_reduce(tensor)
    except RuntimeError as error:
        raise LostWorkerError(str(error)) from error
    return tensor
