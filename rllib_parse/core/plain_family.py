"""The bases of a family whose environment is a `PlainEnv`."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from rllib_parse.core.family import Family, Results
from rllib_parse.core.packed import Packed
from rllib_parse.core.padding import pack_padded
from rllib_parse.core.plain_env import PlainEnv
from rllib_parse.core.plain_padding import PlainSingleEnv, PlainVectorEnv
from rllib_parse.core.play import play
from rllib_parse.core.summary import summarise
from rllib_parse.core.task import BaseTask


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
