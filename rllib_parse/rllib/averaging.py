"""The averaged policy."""

import copy

import torch

from rllib_parse.nn.interface import Model


class AveragedModel:
    """A model whose weights are the mean of all those that it has been shown."""

    def __init__(self, model: Model) -> None:
        model.zero_grad()  # They have been used, and the copy needs none.
        self.model, self.count = copy.deepcopy(model), 0

    @torch.no_grad()
    def add(self, model: Model) -> None:
        self.count += 1
        for mean, weight in zip(self.model.parameters(), model.parameters(), strict=True):
            mean.lerp_(weight, 1 / self.count)
        if model.has_learned_buffers:  # Such as batch norm's, which are running means already.
            for kept, latest in zip(self.model.buffers(), model.buffers(), strict=True):
                kept.copy_(latest)
