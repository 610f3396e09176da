"""A vector for each row of a packed table.

Small helpers for models that are built from look-ups.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_parse.core.packed import Rows
from rllib_parse.nn.interface import Term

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


class ColumnVectors(nn.Module):
    """Sums a look-up for each of `kinds`, and a linear map of the `amounts`.

    `kinds` gives each such column's number of values, and any outside count as the nearest. `amounts` gives
    what each is divided by. `share` of the look-ups are dropped while learning.
    """

    counts: Tensor
    scales: Tensor

    def __init__(
        self, kinds: Mapping[str, int], amounts: Mapping[str, float], size: int, share: float = 0
    ) -> None:
        super().__init__()
        self.kinds, self.amounts, self.share = tuple(kinds), tuple(amounts), share
        self.register_buffer("counts", torch.tensor([*kinds.values()]), persistent=False)
        self.register_buffer("scales", torch.tensor([*amounts.values()]), persistent=False)
        # A value that training never meets then adds nothing.
        self.table = nn.Parameter(torch.zeros(sum(kinds.values()), size))
        self.linear = nn.Linear(len(amounts), size)

    def forward(self, rows: Rows[Tensor]) -> Tensor:
        """[rows, size]"""
        kinds, amounts = (torch.stack([rows[name] for name in own], 1) for own in (self.kinds, self.amounts))
        index = kinds.clamp(min=0).minimum(self.counts - 1) + self.counts.cumsum(0) - self.counts
        kept = functional.dropout(self.table.new_ones(index.shape), self.share, self.training)
        looked_up = nn.functional.embedding_bag(index, self.table, mode="sum", per_sample_weights=kept)
        return looked_up + self.linear(amounts / self.scales)
