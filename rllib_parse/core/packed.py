"""Packed batches: the observations of many states, as flat rows with no padding."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

ArrayT = TypeVar("ArrayT")

OtherT = TypeVar("OtherT")


@dataclass(frozen=True)
class Rows(Generic[ArrayT]):
    """A table of integers whose rows fall into groups, in NumPy or in torch.

    `values` is [rows, len(columns)], and `offsets` is [groups + 1]. Group `g` is
    `values[offsets[g] : offsets[g + 1]]`, and `rows["name"]` is one column, [rows].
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
        """[groups]: the number of rows in each."""
        return self.offsets[1:] - self.offsets[:-1]  # type: ignore[index]

    @cached_property
    def group(self) -> ArrayT:
        """[rows]: the group of each."""
        sizes: Any = self.sizes
        if isinstance(sizes, np.ndarray):
            return np.repeat(np.arange(len(sizes)), sizes)  # type: ignore[return-value]
        return sizes.new_ones(len(sizes)).cumsum(0).sub_(1).repeat_interleave(sizes, output_size=len(self))

    def map(self, convert: Callable[[ArrayT], OtherT]) -> "Rows[OtherT]":
        return Rows(convert(self.values), convert(self.offsets), self.columns)


@dataclass(frozen=True)
class Packed(Generic[ArrayT]):
    """The observations of many states, with no padding.

    `sequences` (words, edges, arcs) only ever grow, so they stand once for each episode. `states`
    are grouped by episode, and their column of a sequence's name says how many of its rows they see.
    `candidates` are grouped by state, and no state has none. A *choice* is a place in such a group.
    """

    sequences: dict[str, Rows[ArrayT]]
    states: Rows[ArrayT]
    candidates: Rows[ArrayT]

    def map(self, convert: Callable[[ArrayT], OtherT]) -> "Packed[OtherT]":
        sequences = {name: rows.map(convert) for name, rows in self.sequences.items()}
        return Packed(sequences, self.states.map(convert), self.candidates.map(convert))


def offsets_of(sizes: np.ndarray) -> np.ndarray:
    """[groups + 1], from the sizes of the groups."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets
