"""Small helpers for models that are built from look-ups."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_parse.models.interface import Term

WEIGHT_SCALE = 0.15


def weights(*shape: int, scale: float = WEIGHT_SCALE) -> nn.Parameter:
    return nn.Parameter(torch.randn(*shape) * scale)


def with_zero_row(rows: Tensor) -> Tensor:
    """The row that is added, at index `len(rows)`, stands for nothing."""
    return functional.pad(rows, (0, 0, 0, 1))


def distinct(numbers: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """As `torch.unique` with its inverse, for numbers below `size`, but with no sorting.

    Off the CPU all the numbers below `size` are given: counting those present would mean a wait.
    """
    if not numbers.is_cpu:
        return torch.arange(size, device=numbers.device), numbers
    used, index = distinct_arrays(numbers.numpy(), size)
    return torch.from_numpy(used), torch.from_numpy(index)


def distinct_arrays(numbers: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    is_present, places = np.zeros(size, bool), np.empty(size, np.int64)
    is_present[numbers] = True
    used = is_present.nonzero()[0]
    places[used] = np.arange(len(used))
    return used, places[numbers]


def summed(terms: list[Term]) -> Tensor:
    """[candidates, width]: the sum of the terms."""
    total = terms[0].rows.index_select(0, terms[0].index)
    for rows, index in terms[1:]:
        total += rows.index_select(0, index)
    return total
