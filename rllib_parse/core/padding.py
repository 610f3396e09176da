"""Conversion between packed observations and the arrays of fixed size that Gymnasium's spaces need.

`BasePadding` pads the live episodes of an environment, and `pack_padded` packs a batch of padded observations
again. unpacking.py pads a batch that has been replayed.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Generic, Protocol, TypeVar

import numpy as np
from gymnasium import spaces

from rllib_parse.core.common_options import SharedEpisodeOptions
from rllib_parse.core.packed import Packed, Rows, offsets_of
from rllib_parse.core.protocol import PackedEnv
from rllib_parse.core.rendering import Step
from rllib_parse.utils.errors import InputError

Observation = dict[str, np.ndarray]
Shapes = dict[str, tuple[int, ...]]  # The shape of each array of an observation, by key.
MIN_CAPACITY = 64  # Where a default capacity follows the task's longest sentence, it is at least this.


class EnvWithOptions(PackedEnv, Protocol):
    """A packed environment that shows its episode options."""

    @property
    def options(self) -> SharedEpisodeOptions: ...


EnvT = TypeVar("EnvT", bound=EnvWithOptions)


class BasePadding(ABC, Generic[EnvT]):
    """Gives a packed environment Gymnasium's spaces, and writes its states as padded observations.

    An observation has `action_mask`, `state` and a table for each sequence, whose unused rows are zero. It
    has a table of `candidates` too, unless the actions are a fixed set. The licensed actions are always
    consecutive numbers, so an action is its choice plus the first licensed action.

    A subclass's constructor takes the Gymnasium environment's keywords, builds the packed environment from
    them, and calls this constructor. The subclass implements `first_actions` and `steps`. For speed, or for
    another layout, it may override `fill` and `observe_all`.

    Args:
        env: The packed environment.
        capacity: The number of rows of each table.
        shapes: The shape of each array. That of `action_mask` gives the number of actions.
        bounds: The lowest and the highest value in the arrays that are not `binary_keys`.
        dtype: The type of those arrays.
    """

    binary_keys: ClassVar[tuple[str, ...]] = ("action_mask",)  # These arrays hold 0 or 1, as int8.

    def __init__(
        self,
        env: EnvT,
        capacity: int,
        shapes: Shapes,
        bounds: tuple[int, int],
        dtype: type[np.integer] = np.int32,
    ) -> None:
        self.env = env
        self.capacity = capacity
        boxes: dict[str, spaces.Space] = {}
        for name, shape in shapes.items():
            if name in self.binary_keys:
                boxes[name] = spaces.Box(0, 1, shape, np.int8)
            else:
                boxes[name] = spaces.Box(*bounds, shape, dtype)
        self.observation_space = spaces.Dict(boxes)
        self.action_space: spaces.Discrete = spaces.Discrete(shapes["action_mask"][0])
        self._layout = [(name, shape, np.dtype(boxes[name].dtype)) for name, shape in shapes.items()]

    @abstractmethod
    def first_actions(self, slots: np.ndarray) -> np.ndarray:
        """Returns the first licensed action of each slot, [slots]."""

    @abstractmethod
    def steps(self, slot: int) -> list[Step]:
        """Describes each step of the slot's episode so far, for `render`."""

    def blank(self, *batch_shape: int) -> Observation:
        """Returns an observation of zeros, whose arrays begin with the axes of `batch_shape`."""
        return {name: np.zeros(batch_shape + shape, dtype) for name, shape, dtype in self._layout}

    def fill(self, observation: Observation, slot: int, has_ended: bool) -> int:
        """Writes the slot's state into a blank observation, and returns its first licensed action.

        Raises:
            InputError: If a table has more rows than the capacity.
        """
        packed = self.env.observe(np.array([slot]))
        observation["state"][:] = packed.states.values
        for name, sequence in packed.sequences.items():
            self._fill_table(observation, name, sequence.values)
        first_action = 0
        if "candidates" in observation:
            self._fill_table(observation, "candidates", packed.candidates.values)
        else:
            first_action = int(packed.candidates["action"][0])
        observation["action_mask"][first_action : first_action + len(packed.candidates)] = 1
        return first_action

    def observe_all(self, has_ended: np.ndarray) -> Observation:
        """Returns the observations of the first `len(has_ended)` slots, stacked along a new first axis."""
        padded = self.blank(len(has_ended))
        for slot in range(len(has_ended)):
            self.fill({name: array[slot] for name, array in padded.items()}, slot, has_ended[slot])
        return padded

    def _fill_table(self, observation: Observation, name: str, rows: np.ndarray) -> None:
        if len(rows) > self.capacity:
            raise InputError(self._overflow_message(name, len(rows)))
        observation[name][: len(rows)] = rows

    def _overflow_message(self, name: str, row_count: int) -> str:
        """Returns the error message for a table that has more rows than the capacity."""
        return f"{row_count} rows of {name} need a larger capacity than {self.capacity}"

    def _masked_steps(self, slot: int) -> list[Step]:
        """Returns one line of `steps` for all the masked actions, or no line if there were none."""
        count = int(self.env.metrics(slot)["masked_actions"])
        if not count:
            return []
        return [Step("masked actions", str(count), count * self.env.options.reward_invalid)]


def table_shapes(tables: Mapping[str, tuple[str, ...]], capacity: int) -> Shapes:
    """Returns the padded shape of each table, from the names of its columns."""
    return {name: (capacity, len(columns)) for name, columns in tables.items()}


def pack_padded(
    padded: Mapping[str, np.ndarray],
    state_columns: tuple[str, ...],
    sequences: Mapping[str, tuple[str, ...]],
    candidate_columns: tuple[str, ...] = ("action",),
) -> tuple[Packed[np.ndarray], np.ndarray]:
    """Packs a batch of padded observations, each as an episode with one state.

    Args:
        padded: Arrays whose first axis is the batch. If there are no `candidates`, a candidate's only column
            is its action's number.
        state_columns: The columns of `state`. One that has a sequence's name counts that sequence's rows.
        sequences: The columns of each sequence, by name.
        candidate_columns: The columns of the candidates.

    Returns:
        The packed batch, and a mask, [batch, actions] bool, of the actions that its candidates stand for.
    """
    mask = padded["action_mask"] > 0
    mask[~mask.any(1), 0] = True  # RLlib probes models with observations that are all zeros.
    states: Rows[np.ndarray] = Rows(padded["state"].astype(np.int32), np.arange(len(mask) + 1), state_columns)
    tables = {}
    for name, columns in sequences.items():
        is_used = np.arange(padded[name].shape[1]) < states[name][:, None]
        tables[name] = _pack_table(padded[name], is_used, columns)
    candidates = padded["candidates"] if "candidates" in padded else np.indices(mask.shape)[1]
    return Packed(tables, states, _pack_table(candidates, mask, candidate_columns)), mask


def _pack_table(table: np.ndarray, is_used: np.ndarray, columns: tuple[str, ...]) -> Rows[np.ndarray]:
    """Packs the rows of `table`, [batch, capacity, columns], that `is_used`, [batch, capacity], marks."""
    values = table[is_used].astype(np.int32).reshape(-1, len(columns))
    return Rows(values, offsets_of(is_used.sum(1)), columns)
