"""The Gymnasium vector environment, which steps all its copies in one compiled call."""

from typing import Any, Literal

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector.utils import batch_space

from rllib_parse.envs import core
from rllib_parse.envs.padding import Padding, sized_env
from rllib_parse.envs.rendering import as_table, episode_steps
from rllib_parse.envs.single import METADATA, last_info, start_episode
from rllib_parse.errors import InputError


class ChartVectorEnv(gym.vector.VectorEnv):
    """Copies of `ChartEnv`, with next-step autoreset. Copy `i` of seed `s` plays as seed `s + i` does.

    With `observations="packed"`, observations are `Packed` batches, which cost only what is live. They
    lie outside `observation_space`, which describes the padded form. Actions are slots either way.
    """

    metadata = METADATA | {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        observations: Literal["padded", "packed"] = "padded",
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        **keywords: Any,
    ) -> None:
        if keywords.pop("actions", "select") != "select":
            raise InputError("generated actions are a wrapper: ask for vectorization_mode='sync'")
        if observations not in ("padded", "packed"):
            raise InputError(f"observations must be 'padded' or 'packed', not {observations!r}")
        self.num_envs, self.render_mode, self._is_packed = num_envs, render_mode, observations == "packed"
        self.packed = sized_env(**{"step_limit": max_episode_steps, **keywords})
        self.task = self.packed.task
        self._padding = Padding(self.packed)
        self.single_observation_space = self._padding.observation_space
        self.single_action_space = self._padding.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._slots = np.arange(num_envs)
        self._streams = [np.random.default_rng() for _ in self._slots]
        self._ended = np.zeros(num_envs, bool)
        self._first_slots: np.ndarray | None = None

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            seeds = seed if isinstance(seed, list) else range(seed, seed + self.num_envs)
            self._streams = [seeding.np_random(one)[0] for one in seeds]
        for slot, stream in zip(range(self.num_envs), self._streams, strict=True):
            start_episode(self.packed, slot, stream, options)
        self._ended[:] = False
        return self._observe(), {}

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if self._first_slots is None:
            raise gym.error.ResetNeeded("no episodes are running: call reset()")
        # An ended episode ignores its action, and earns nothing.
        rewards, statuses = self.packed.step(self._slots, np.asarray(actions, np.int64) - self._first_slots)
        for slot in self._ended.nonzero()[0].tolist():
            start_episode(self.packed, slot, self._streams[slot], None)
            statuses[slot] = core.RUNNING
        self._ended = statuses != core.RUNNING
        infos: dict[str, Any] = {}
        for slot in self._ended.nonzero()[0].tolist():
            infos = self._add_info(infos, last_info(self.packed, slot), slot)
        truncated = statuses >= core.STEP_LIMIT
        return self._observe(), rewards, self._ended & ~truncated, truncated, infos

    def render(self) -> tuple[Any, ...]:
        return tuple(as_table(episode_steps(self.packed, slot)) for slot in range(self.num_envs))

    def _observe(self) -> Any:
        self._first_slots = core.first_slots(self.packed.pool, self._slots)
        if self._is_packed:
            return self.packed.observe(self._slots)
        padded = self._padding.blank(self.num_envs)
        for slot in range(self.num_envs):
            self._padding.fill(
                {name: values[slot] for name, values in padded.items()}, slot, self._ended[slot]
            )
        return padded
