"""The bases of a family whose environment is a `PlainEnv`.

Gymnasium's single and vector environments for any `PlainEnv`.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rllib_parse.core.family import Family, Results
from rllib_parse.core.gymnasium_envs import ParsingEnv, ParsingVectorEnv
from rllib_parse.core.packed import Packed
from rllib_parse.core.padding import BasePadding, Observation, pack_padded
from rllib_parse.core.plain_env import PlainEnv
from rllib_parse.core.play import play
from rllib_parse.core.rendering import Step
from rllib_parse.core.summary import summarise
from rllib_parse.core.task import BaseTask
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


class LazyFamily(Family[BaseTask, PlainEnv]):
    """It does not touch `env_class` until it plays, so that may be a property which imports Numba."""

    env_class: type[PlainEnv]

    def make_packed(self, **keywords: Any) -> PlainEnv:
        return self.env_class(**keywords)

    def pack(self, padded: Mapping[str, np.ndarray]) -> tuple[Packed[np.ndarray], np.ndarray]:
        columns = self.env_class.columns
        return pack_padded(padded, columns.packed_state, columns.sequences, columns.candidates)

    def baselines(self, env: PlainEnv) -> dict[str, Results]:
        from rllib_parse.core.references import random_player, reference_results

        if self.has_oracle:
            return reference_results(env)
        make_player = partial(random_player, stream=np.random.default_rng(0))
        return {"random": summarise(play(env, make_player), self.metrics)}

    def stats(self, env: PlainEnv) -> Results:
        lengths = [len(env.task.examples[index].words) for index in env.examples]
        return {
            "name": env.task.name,
            "sentences": len(lengths),
            "splits": env.task.split_sizes(),
            "words": sum(lengths),
            "longest_sentence": max(lengths),
            "baselines": self.baselines(env),
            "selection": env.task.selection,
        }


class PlainFamily(LazyFamily):
    """A subclass sets `name`, `env_id`, `env_class` and `models`, and defines `build_task`.

    Making an instance registers its Gymnasium id. The first of `models` is the default.
    """

    models: ClassVar[Mapping[str, type]]

    def __init__(self) -> None:
        super().__init__()
        self.task_class = self.env_class.task_class
        self.has_oracle = self.env_class.costs is not PlainEnv.costs
        own = {"encoder": next(iter(self.models)), "train_step_limit": 0}
        self.defaults = {**own, **self.defaults}  # type: ignore[misc]
        gym.register(
            self.env_id,
            entry_point=partial(PlainSingleEnv, env_class=self.env_class),
            vector_entry_point=partial(PlainVectorEnv, env_class=self.env_class),
        )

    def encoders(self) -> Mapping[str, type]:
        return self.models
