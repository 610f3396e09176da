"""Torch code that any environment can use: the model interface, layers, and saved policies.

Start with `interface`, which defines `Encoder` and `Model`. `building` makes a model from options, and
`policy` saves and loads one. `lanes`, `fused`, `sparse`, `products`, `recurrence` and `running_attention`
hold Numba kernels that stand in for torch's operations on a CPU.
"""

import torch

# MKL detects the processor during its first `exp`, `tanh` or similar call, without a lock. A second thread
# that calls meanwhile gets a less accurate kernel (https://github.com/pytorch/pytorch/issues/188792). Making
# the first call here, at import, avoids that race.
torch.ones(1, device="cpu").exp()
