"""What turns a `PlainEnv` into a whole family: its padding, its Gymnasium classes and its `Family`."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from rllib_parse.core.family import Family
from rllib_parse.core.gymnasium_envs import ParsingEnv, ParsingVectorEnv
from rllib_parse.core.metrics import summarise
from rllib_parse.core.packed import Packed
from rllib_parse.core.padding import BasePadding, EnvT, pack_padded, table_shapes
from rllib_parse.core.plain_env import Columns, PlainEnv
from rllib_parse.core.play import play
from rllib_parse.core.rendering import Step
from rllib_parse.core.task import BaseTask
from rllib_parse.utils.types import Results

INT32_BOUNDS = np.iinfo(np.int32).min, np.iinfo(np.int32).max


class ColumnsPadding(BasePadding[EnvT]):
    """The padding of an environment whose observations a `Columns` describes.

    An observation has `action_mask`, `state`, and `capacity` rows of `candidates` and of each sequence. An
    action is the number of its candidate's row.
    """

    def __init__(self, env: EnvT, columns: Columns, capacity: int) -> None:
        shapes = table_shapes({**columns.sequences, "candidates": columns.candidates}, capacity)
        shapes["state"] = (len(columns.packed_state),)
        shapes["action_mask"] = (capacity,)
        super().__init__(env, capacity, shapes, INT32_BOUNDS)

    def first_actions(self, slots: np.ndarray) -> np.ndarray:
        return np.zeros_like(slots)


class PlainPadding(ColumnsPadding[PlainEnv]):
    """The padding of any `PlainEnv`."""

    def __init__(self, env_class: type[PlainEnv], capacity: int = 256, **keywords: Any) -> None:
        super().__init__(env_class(**keywords), env_class.columns, capacity)

    def steps(self, slot: int) -> list[Step]:
        self.env.playing(slot)  # Raises InputError for an empty slot.
        choices = self.env.trajectory(slot).choices.tolist()
        steps = [self._describe_step(slot, choices[: step + 1]) for step in range(len(choices))]
        return steps + self._masked_steps(slot)

    def _describe_step(self, slot: int, choices: list[int]) -> Step:
        """Describes the last of `choices`, which begin the slot's episode, by its candidate's columns."""
        example = self.env.playing(slot)
        row = self.env.view(example, choices[:-1]).candidates[choices[-1]]
        cells = (f"{name} {value}" for name, value in zip(self.env.columns.candidates, row, strict=True))
        return Step(str(choices[-1]), ", ".join(cells), self.env.reward(example, choices))


class PlainSingleEnv(ParsingEnv):
    """The Gymnasium environment of the `PlainEnv` that is passed as `env_class`."""

    padding_class = PlainPadding


class PlainVectorEnv(ParsingVectorEnv):
    """The vector environment of the `PlainEnv` that is passed as `env_class`."""

    padding_class = PlainPadding


class LazyFamily(Family[BaseTask, PlainEnv]):
    """A family that gets its environment, packing, baselines and statistics from `env_class`.

    Unlike `PlainFamily`, it does not read `env_class` until it plays. That may therefore be a property which
    imports Numba, without slowing `--help`.
    """

    env_class: type[PlainEnv]

    def make_packed(self, **keywords: Any) -> PlainEnv:
        """Builds an `env_class` from the keywords."""
        return self.env_class(**keywords)

    def pack(self, padded: Mapping[str, np.ndarray]) -> tuple[Packed[np.ndarray], np.ndarray]:
        """Packs Gymnasium's observations by the environment's `columns`. See `Family.pack`."""
        columns = self.env_class.columns
        return pack_padded(padded, columns.packed_state, columns.sequences, columns.candidates)

    def baselines(self, env: PlainEnv) -> dict[str, Results]:
        """Summarises the `random` policy, and with an oracle also `oracle` and `suboptimal`."""
        from rllib_parse.core.references import random_player, reference_results

        if self.has_oracle:
            return reference_results(env)
        rng = np.random.default_rng(0)
        return {"random": summarise(play(env, lambda env: random_player(env, rng)), self.metrics)}

    def stats(self, env: PlainEnv) -> Results:
        """Returns the sizes of the environment's split, and the baselines on it."""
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
    """The simplest base class for a family: one whose environment is a `PlainEnv`.

    A subclass sets `name`, `env_id`, `env_class` and `models`, and defines `build_task`. It may set any other
    attribute of `Family`, except `task_class` and `has_oracle`, which come from `env_class`. Making an
    instance registers its Gymnasium id. examples/tagging.py has a complete one.

    Attributes:
        env_class: The subclass of `PlainEnv`.
        models: What `--encoder` can name: subclasses of `Model` or `Encoder`. The first is the default.
    """

    models: ClassVar[Mapping[str, type]]

    def __init__(self) -> None:
        super().__init__()
        self.task_class = self.env_class.task_class
        self.has_oracle = self.env_class.costs is not PlainEnv.costs
        plain_defaults = {"encoder": next(iter(self.models)), "train_step_limit": 0}
        self.defaults = {**plain_defaults, **self.defaults}  # type: ignore[misc]
        gym.register(
            self.env_id,
            entry_point=partial(PlainSingleEnv, env_class=self.env_class),
            vector_entry_point=partial(PlainVectorEnv, env_class=self.env_class),
        )

    def encoders(self) -> Mapping[str, type]:
        """Returns `models`."""
        return self.models
