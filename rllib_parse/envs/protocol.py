"""All that algorithms and models know of an environment.

Environments are deterministic, so an example's number and the choices made are the whole of an
episode. Experience is stored and sent in that form, and `replay` rebuilds its observations.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from rllib_parse.errors import InputError

OWN_SENTENCE = -1  # In place of an example's number.
ArrayT = TypeVar("ArrayT")
OtherT = TypeVar("OtherT")


@dataclass(frozen=True)
class Rows(Generic[ArrayT]):
    """Flat rows with named columns. Group `g` is rows `offsets[g]` to `offsets[g + 1]`."""

    values: ArrayT
    offsets: ArrayT
    columns: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.values)  # type: ignore[arg-type]

    def __getitem__(self, column: str) -> ArrayT:
        return self.values[:, self.columns.index(column)]  # type: ignore[index]

    @cached_property
    def sizes(self) -> ArrayT:
        return self.offsets[1:] - self.offsets[:-1]  # type: ignore[index]

    @cached_property
    def group(self) -> ArrayT:
        """By row, the group that it belongs to."""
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
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


class Status(IntEnum):
    RUNNING = 0
    PARSED = 1
    STUCK = 2  # Nothing is licensed.
    STEP_LIMIT = 3
    CAPACITY = 4

    @property
    def terminated(self) -> bool:
        return self in (Status.PARSED, Status.STUCK)


class Trajectory(NamedTuple):
    """An episode so far. Only the steps from `first` on are observed and learnt from."""

    example: int
    choices: np.ndarray
    first: int = 0


def check_trajectories(trajectories: Sequence[Trajectory]) -> None:
    if any(example < 0 or not 0 <= first <= len(choices) for example, choices, first in trajectories):
        raise InputError("a trajectory must be of one of the task's examples, and hold its first step")


class PackedEnv(Protocol):
    """Copies of an environment, each in a numbered slot. `slots` is an int64 array of such numbers."""

    task: Any
    examples: Sequence[int]  # The split that it plays.
    arguments: dict[str, Any]  # Keywords that make this environment again, without reading a corpus.

    def variant(self, **changes: Any) -> Self:
        """The same environment with other keywords, such as `split` or `step_limit`."""
        ...

    def reset(self, slot: int, example: int) -> None: ...

    def observe(self, slots: np.ndarray) -> Packed[np.ndarray]: ...

    def step(self, slots: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rewards, and the `Status` of each."""
        ...

    def trajectory(self, slot: int) -> Trajectory: ...

    def replay(self, trajectories: Sequence[Trajectory]) -> Packed[np.ndarray]:
        """The state before each step from `first` on, and the state after the last."""
        ...

    def copy_from(self, source: Self, source_slot: int, slot: int) -> None:
        """Puts an independent copy of one of `source`'s episodes in `slot`."""
        ...

    def reference_costs(self, slots: np.ndarray) -> np.ndarray:
        """By candidate, the return that it loses if the reference policy plays on from it."""
        ...

    def metrics(self, slot: int, detailed: bool = False) -> dict[str, float]:
        """An ended episode's `return`, `steps` and `regret`, and whatever else it measures."""
        ...
