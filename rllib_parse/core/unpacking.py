"""Turns packed observations back into Gymnasium's padded ones, for models that were written for those."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from rllib_parse.core.packed import Packed
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.public import public


@public
class BoxSpec(NamedTuple):
    """A `gymnasium.spaces.Box` of integers, in a form that JSON can hold.

    Attributes:
        low: The lowest value of any element.
        high: The highest value of any element.
        shape: The shape of one observation's array.
        dtype: The name of its NumPy type, such as "int16".
    """

    low: int
    high: int
    shape: tuple[int, ...]
    dtype: str


Boxes = Mapping[str, BoxSpec]  # An observation space, by key.


class Padded(NamedTuple):
    """The padded form of a packed batch."""

    observations: dict[str, np.ndarray]  # Each array has the states as its first axis.
    actions: np.ndarray  # [candidates]: the action that stands for each.


def boxes_of(space: spaces.Dict) -> dict[str, BoxSpec]:
    """Describes each `Box` of an observation space."""
    return {
        name: BoxSpec(int(box.low.min()), int(box.high.max()), box.shape, str(box.dtype))
        for name, box in space.items()
        if isinstance(box, spaces.Box)
    }


def spaces_of(boxes: Boxes) -> tuple[spaces.Dict, spaces.Discrete]:
    """Builds the observation space that `boxes` describe, and the action space of its `action_mask`."""
    observation_space = spaces.Dict(
        {
            name: spaces.Box(box.low, box.high, box.shape, np.dtype(box.dtype).type)
            for name, box in boxes.items()
        }
    )
    return observation_space, spaces.Discrete(boxes["action_mask"].shape[0])


def unpack(
    packed: Packed[np.ndarray],
    boxes: Boxes,
    trim: bool,
    state_parts: Mapping[str, tuple[str, ...]] | None = None,
    first_actions: np.ndarray | None = None,
) -> Padded:
    """Pads each state of a batch. It is the inverse of `pack_padded`.

    Args:
        packed: The batch.
        boxes: The observation space. A table that has outgrown its box gets as many rows as it needs.
        trim: Whether to pad tables only to the longest in the batch, and not to the size of their box.
        state_parts: For each key of the observation, the columns of the states that it holds. By default,
            `state` holds them all.
        first_actions: [states]: the action of each state's first candidate. By default it is 0.

    Raises:
        InputError: If the batch has a sequence for which there is no box.
    """
    states, candidates = packed.states, packed.candidates
    if unknown := packed.sequences.keys() - boxes.keys():
        raise InputError(f"these observations have {unknown.pop()!r}, and the model was built for none")
    observations = {}
    for name, columns in (state_parts or {"state": states.columns}).items():
        column_indices = [states.columns.index(column) for column in columns]
        observations[name] = states.values[:, column_indices].astype(boxes[name].dtype)
    for name, sequence in packed.sequences.items():
        # Each state gets its own copy of the rows that it sees of its episode's sequence.
        state_of_row, positions = _groups_and_positions(states[name])
        first_rows = sequence.offsets[states.group]
        rows = sequence.values[first_rows[state_of_row] + positions]
        observations[name] = _padded_table(boxes[name], trim, len(states), (state_of_row, positions), rows)

    if "candidates" in boxes:
        state_of_candidate, actions = _groups_and_positions(candidates.sizes)
        if first_actions is not None:
            actions += first_actions[state_of_candidate]
        observations["candidates"] = _padded_table(
            boxes["candidates"], trim, len(states), (state_of_candidate, actions), candidates.values
        )
        action_count = observations["candidates"].shape[1]
    else:  # The actions are a fixed set, and a candidate is just its number.
        state_of_candidate = candidates.group
        actions = candidates["action"].astype(np.int64)
        [action_count] = boxes["action_mask"].shape
    observations["action_mask"] = np.zeros((len(states), action_count), boxes["action_mask"].dtype)
    observations["action_mask"][state_of_candidate, actions] = 1
    return Padded(observations, actions)


def _groups_and_positions(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each member's group and its position within it, for consecutive groups of these sizes."""
    groups = np.repeat(np.arange(len(sizes)), sizes)
    starts = sizes.cumsum() - sizes
    return groups, np.arange(len(groups)) - np.repeat(starts, sizes)


def _padded_table(
    box: BoxSpec, trim: bool, state_count: int, indices: tuple[np.ndarray, np.ndarray], rows: np.ndarray
) -> np.ndarray:
    """Scatters rows into zeros, [states, length, ...]. `indices` has each row's state and its position."""
    capacity, *row_shape = box.shape
    needed_length = int(indices[1].max(initial=0)) + 1
    length = needed_length if trim else max(needed_length, capacity)
    # Rows refer to other rows by number, so a table that has outgrown its capacity may need a wider type.
    dtype = box.dtype if needed_length <= np.iinfo(box.dtype).max else np.int32
    table = np.zeros((state_count, length, *row_shape), dtype)
    table[indices] = rows.reshape(len(rows), *row_shape)
    return table
