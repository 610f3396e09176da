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
    """A `gymnasium.spaces.Box` of integers, in a form that JSON can hold."""

    low: int
    high: int
    shape: tuple[int, ...]
    dtype: str


Boxes = Mapping[str, BoxSpec]  # An observation space, by key.


class Padded(NamedTuple):
    observations: dict[str, np.ndarray]  # Each has a first axis of states.
    actions: np.ndarray  # [candidates]: the action that stands for each.


def boxes_of(space: spaces.Dict) -> dict[str, BoxSpec]:
    return {
        name: BoxSpec(int(box.low.min()), int(box.high.max()), box.shape, str(box.dtype))
        for name, box in space.items()
        if isinstance(box, spaces.Box)
    }


def spaces_of(boxes: Boxes) -> tuple[spaces.Dict, spaces.Discrete]:
    """Returns the observation space and the action space."""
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
        trim: Whether tables have only the rows of the batch's longest, in place of their box's.
        state_parts: For each key of the observation, the columns of the states that it holds. By default,
            `state` holds them all.
        first_actions: [states]: the action of each state's first candidate. By default it is 0.
    """
    states, candidates = packed.states, packed.candidates
    if unknown := packed.sequences.keys() - boxes.keys():
        raise InputError(f"these observations have {unknown.pop()!r}, and the model was built for none")
    observations = {
        name: states.values[:, list(map(states.columns.index, columns))].astype(boxes[name].dtype)
        for name, columns in (state_parts or {"state": states.columns}).items()
    }
    for name, sequence in packed.sequences.items():
        state, place = _places(states[name])
        rows = sequence.values[sequence.offsets[states.group][state] + place]
        observations[name] = _table(boxes[name], trim, len(states), (state, place), rows)

    if "candidates" in boxes:
        state, actions = _places(candidates.sizes)
        if first_actions is not None:
            actions += first_actions[state]
        observations["candidates"] = _table(
            boxes["candidates"], trim, len(states), (state, actions), candidates.values
        )
        action_count = observations["candidates"].shape[1]
    else:  # The actions are a fixed set, and a candidate is just its number.
        state, actions = candidates.group, candidates["action"].astype(np.int64)
        [action_count] = boxes["action_mask"].shape
    observations["action_mask"] = np.zeros((len(states), action_count), boxes["action_mask"].dtype)
    observations["action_mask"][state, actions] = 1
    return Padded(observations, actions)


def _places(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For groups of these sizes, returns each member's group, and its place within that."""
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - np.repeat(counts.cumsum() - counts, counts)


def _table(
    box: BoxSpec, trim: bool, states: int, places: tuple[np.ndarray, np.ndarray], rows: np.ndarray
) -> np.ndarray:
    """Returns [states, length, ...] zeros, with the rows at their places."""
    capacity, *row_shape = box.shape
    needed = int(places[1].max(initial=0)) + 1
    # Rows name other rows by number, so a table past its capacity may need a wider type.
    dtype = box.dtype if needed <= np.iinfo(box.dtype).max else np.int32
    table = np.zeros((states, needed if trim else max(needed, capacity), *row_shape), dtype)
    table[places] = rows.reshape(len(rows), *row_shape)
    return table
