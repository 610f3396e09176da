"""Between packed observations and the arrays of fixed size that Gymnasium's spaces need."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rllib_parse.core.packed import Packed, Rows, offsets_of
from rllib_parse.core.protocol import PackedEnv
from rllib_parse.core.rendering import Step

Observation = dict[str, np.ndarray]


class BasePadding:
    """A packed environment with Gymnasium's spaces. Rows past an observation's counts are zero.

    The licensed actions are always consecutive numbers, so an action is its choice plus the first of them.
    """

    def __init__(self, env: PackedEnv, boxes: dict[str, spaces.Space]) -> None:
        self.env, self.observation_space = env, spaces.Dict(boxes)
        self._layout: list[Any] = [(name, space.shape, space.dtype) for name, space in boxes.items()]
        self.action_space: spaces.Discrete = spaces.Discrete(len(self.blank()["action_mask"]))

    @classmethod
    def make(cls, **keywords: Any) -> "BasePadding":
        """From the environment's keywords."""
        return cls(**keywords)

    def blank(self, *leading: int) -> Observation:
        return {name: np.zeros(leading + shape, dtype) for name, shape, dtype in self._layout}

    def fill(self, observation: Observation, slot: int, is_last: bool) -> int:
        """Writes the slot's state into a blank observation, and returns its first licensed action."""
        raise NotImplementedError

    def observe_all(self, is_last: np.ndarray) -> Observation:
        """The state of every slot, in arrays that begin with an axis of slots."""
        padded = self.blank(len(is_last))
        for slot in range(len(is_last)):
            self.fill({name: values[slot] for name, values in padded.items()}, slot, is_last[slot])
        return padded

    def first_actions(self, slots: np.ndarray) -> np.ndarray:
        """[slots]: the first licensed action of each."""
        raise NotImplementedError

    def steps(self, slot: int) -> list[Step]:
        """The episode so far."""
        raise NotImplementedError


def _kept_rows(values: np.ndarray, kept: np.ndarray, columns: tuple[str, ...]) -> Rows[np.ndarray]:
    """Packs `values` [batch, capacity, len(columns)], of which `kept` [batch, capacity] are real."""
    return Rows(values[kept].astype(np.int32).reshape(-1, len(columns)), offsets_of(kept.sum(1)), columns)


def pack_padded(
    padded: Mapping[str, np.ndarray],
    state_columns: tuple[str, ...],
    sequences: Mapping[str, tuple[str, ...]],
    candidate_columns: tuple[str, ...] = ("action",),
) -> tuple[Packed[np.ndarray], np.ndarray]:
    """Packs a batch of observations. The mask [batch, actions] says where the candidates stood.

    Their `state` counts the rows of each sequence. If they have no `candidates`, each is its action's number.
    """
    mask, values = padded["action_mask"] > 0, padded["state"].astype(np.int32)
    mask[~mask.any(1), 0] = True  # RLlib probes models with observations that are all zeros.
    states: Rows[np.ndarray] = Rows(values, np.arange(len(values) + 1), state_columns)
    tables = {
        name: _kept_rows(padded[name], np.arange(padded[name].shape[1]) < states[name][:, None], columns)
        for name, columns in sequences.items()
    }
    candidates = padded["candidates"] if "candidates" in padded else np.indices(mask.shape)[1]
    return Packed(tables, states, _kept_rows(candidates, mask, candidate_columns)), mask
