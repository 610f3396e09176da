"""Gymnasium's single and vector environments for any `PlainEnv`."""

from typing import Any

import numpy as np
from gymnasium import spaces

from rllib_parse.core.gymnasium_envs import ParsingEnv, ParsingVectorEnv
from rllib_parse.core.padding import BasePadding, Observation
from rllib_parse.core.plain_env import PlainEnv
from rllib_parse.core.rendering import Step
from rllib_parse.utils.errors import InputError


class PlainPadding(BasePadding):
    """An observation has `action_mask`, `state`, and `capacity` rows of `candidates` and of each sequence.

    An action is its candidate's row.
    """

    env: PlainEnv

    def __init__(self, env_class: type[PlainEnv], capacity: int = 256, **keywords: Any) -> None:
        def box(*shape: int) -> spaces.Box:
            return spaces.Box(np.iinfo(np.int32).min, np.iinfo(np.int32).max, shape, np.int32)

        self.capacity, columns = capacity, env_class.columns
        tables = {**columns.sequences, "candidates": columns.candidates}
        boxes: dict[str, spaces.Space] = {name: box(capacity, len(own)) for name, own in tables.items()}
        boxes |= {
            "state": box(len(columns.packed_state)),
            "action_mask": spaces.Box(0, 1, (capacity,), np.int8),
        }
        super().__init__(env_class(**keywords), boxes)

    def first_actions(self, slots: np.ndarray) -> np.ndarray:
        return np.zeros_like(slots)

    def fill(self, observation: Observation, slot: int, is_last: bool) -> int:
        packed = self.env.observe(np.array([slot]))
        for name, rows in (packed.sequences | {"candidates": packed.candidates}).items():
            if len(rows) > self.capacity:
                raise InputError(f"{len(rows)} rows of {name} need a larger capacity than {self.capacity}")
            observation[name][: len(rows)] = rows.values
        observation["state"][:], observation["action_mask"][: len(packed.candidates)] = (
            packed.states.values,
            1,
        )
        return 0

    def step_shown(self, example: Any, choices: list[int]) -> Step:
        """The last of the choices."""
        row = self.env.view(example, choices[:-1]).candidates[choices[-1]]
        cells = (f"{name} {value}" for name, value in zip(self.env.columns.candidates, row, strict=True))
        return Step(str(choices[-1]), ", ".join(cells), self.env.reward(example, choices))

    def steps(self, slot: int) -> list[Step]:
        env = self.env
        example, choices = env.playing(slot), env.trajectory(slot).choices.tolist()
        steps = [self.step_shown(example, choices[: step + 1]) for step in range(len(choices))]
        if masked := int(env.metrics(slot)["masked_actions"]):
            steps.append(Step("masked actions", str(masked), masked * env.options.reward_invalid))
        return steps


class PlainSingleEnv(ParsingEnv):
    padding_class = PlainPadding


class PlainVectorEnv(ParsingVectorEnv):
    padding_class = PlainPadding
