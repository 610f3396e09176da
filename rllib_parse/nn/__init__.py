"""Torch code that any family can use: the model interface, the scorer, recurrence and saved policies."""

import torch

# MKL detects the processor at its first `exp`, `tanh` or the like, with no lock. A thread that arrives
# meanwhile runs a less exact kernel (https://github.com/pytorch/pytorch/issues/188792). So one goes first.
torch.ones(1, device="cpu").exp()
