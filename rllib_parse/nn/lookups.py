"""Helpers for models that are built from embedding look-ups."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_parse.core.packed import Rows
from rllib_parse.nn.interface import Term

WEIGHT_SCALE = 0.15


def weights(*shape: int, scale: float = WEIGHT_SCALE) -> nn.Parameter:
    """Returns a new parameter, drawn from a normal distribution with standard deviation `scale`."""
    return nn.Parameter(torch.randn(*shape) * scale)


def with_zero_row(rows: Tensor) -> Tensor:
    """Appends a row of zeros, so that the index `len(rows)`, or -1, looks up nothing."""
    return functional.pad(rows, (0, 0, 0, 1))


def distinct(numbers: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Returns `torch.unique(numbers, return_inverse=True)` for numbers below `size`, without sorting.

    On a GPU it treats every number below `size` as present, since counting them would synchronise the device.
    """
    if not numbers.is_cpu:
        return torch.arange(size, device=numbers.device), numbers
    is_present = np.zeros(size, bool)
    is_present[numbers.numpy()] = True
    unique = is_present.nonzero()[0]
    position_of = np.empty(size, np.int64)
    position_of[unique] = np.arange(len(unique))
    return torch.from_numpy(unique), torch.from_numpy(position_of[numbers.numpy()])


def summed(terms: list[Term]) -> Tensor:
    """Returns the candidates' vectors, [candidates, width]: the sum of the terms."""
    total = terms[0].rows.index_select(0, terms[0].index)
    for rows, index in terms[1:]:
        total += rows.index_select(0, index)
    return total


class ColumnVectors(nn.Module):
    """Embeds each row of a packed table: embeddings of categorical columns, plus a linear map of others.

    Args:
        kinds: The categorical columns, each with its number of values. Values out of range are clamped.
        amounts: The numeric columns, each with the number that it is divided by.
        size: The length of a vector.
        share: The dropout rate. It drops whole embeddings.
    """

    counts: Tensor
    scales: Tensor

    def __init__(
        self, kinds: Mapping[str, int], amounts: Mapping[str, float], size: int, share: float = 0
    ) -> None:
        super().__init__()
        self.categorical_columns = tuple(kinds)
        self.numeric_columns = tuple(amounts)
        self.dropout_rate = share
        self.register_buffer("counts", torch.tensor([*kinds.values()]), persistent=False)
        self.register_buffer("scales", torch.tensor([*amounts.values()]), persistent=False)
        # The embeddings of all columns, end to end. They start at zero, so an unseen value adds nothing.
        self.table = nn.Parameter(torch.zeros(sum(kinds.values()), size))
        self.linear = nn.Linear(len(amounts), size)

    def forward(self, rows: Rows[Tensor]) -> Tensor:
        """Returns [rows, size]."""
        categories = torch.stack([rows[name] for name in self.categorical_columns], 1)
        numbers = torch.stack([rows[name] for name in self.numeric_columns], 1)
        column_starts = self.counts.cumsum(0) - self.counts
        index = categories.clamp(min=0).minimum(self.counts - 1) + column_starts
        dropout_mask = functional.dropout(self.table.new_ones(index.shape), self.dropout_rate, self.training)
        embedded = functional.embedding_bag(index, self.table, mode="sum", per_sample_weights=dropout_mask)
        return embedded + self.linear(numbers / self.scales)
