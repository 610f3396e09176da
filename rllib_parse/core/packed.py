"""Packed batches: the observations of many states, as flat tables with no padding."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

ArrayT = TypeVar("ArrayT")  # `np.ndarray` or `torch.Tensor`.
ConvertedT = TypeVar("ConvertedT")


@dataclass(frozen=True)
class Rows(Generic[ArrayT]):
    """A table of integers whose rows fall into consecutive groups, in NumPy or in torch.

    The layout is that of a CSR matrix: group `g` is `values[offsets[g] : offsets[g + 1]]`. `rows["name"]` is
    one column, [rows], and `len(rows)` is the number of rows.

    Attributes:
        values: [rows, len(columns)].
        offsets: [groups + 1]: the first row of each group, and then the number of rows.
        columns: The name of each column.
    """

    values: ArrayT
    offsets: ArrayT
    columns: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.values)  # type: ignore[arg-type]

    def __getitem__(self, column: str) -> ArrayT:
        return self.values[:, self.columns.index(column)]  # type: ignore[index]

    @cached_property
    def sizes(self) -> ArrayT:
        """[groups]: the number of rows in each group."""
        return self.offsets[1:] - self.offsets[:-1]  # type: ignore[index]

    @cached_property
    def group(self) -> ArrayT:
        """[rows]: the group of each row."""
        sizes: Any = self.sizes
        if isinstance(sizes, np.ndarray):
            return np.repeat(np.arange(len(sizes)), sizes)  # type: ignore[return-value]
        groups = sizes.new_ones(len(sizes)).cumsum(0).sub_(1)  # `torch.arange`, without importing torch.
        return groups.repeat_interleave(sizes, output_size=len(self))

    def map(self, convert: Callable[[ArrayT], ConvertedT]) -> "Rows[ConvertedT]":
        """Converts the table's arrays, for example to tensors.

        Args:
            convert: Applied to `values` and to `offsets`.

        Returns:
            A table of the converted arrays, with the same columns.
        """
        return Rows(convert(self.values), convert(self.offsets), self.columns)


@dataclass(frozen=True)
class Packed(Generic[ArrayT]):
    """The observations of many states from one or more episodes, with no padding.

    Attributes:
        sequences: Tables that only grow during an episode, such as words, edges or arcs, by name. Each has
            one group for each episode, which all the states of that episode share.
        states: One row for each state, grouped by episode. The column that has a sequence's name says how
            many rows of that sequence the state sees.
        candidates: One row for each licensed action, grouped by state. No group is empty. A *choice* is an
            index into such a group.
    """

    sequences: dict[str, Rows[ArrayT]]
    states: Rows[ArrayT]
    candidates: Rows[ArrayT]

    def map(self, convert: Callable[[ArrayT], ConvertedT]) -> "Packed[ConvertedT]":
        """Converts the batch's arrays, for example to tensors.

        Args:
            convert: Applied to the `values` and the `offsets` of every table.

        Returns:
            A batch of the converted arrays.
        """
        sequences = {name: rows.map(convert) for name, rows in self.sequences.items()}
        return Packed(sequences, self.states.map(convert), self.candidates.map(convert))


def offsets_of(sizes: np.ndarray) -> np.ndarray:
    """Returns the offsets, [groups + 1] int64, of consecutive groups that have these sizes, [groups]."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets
