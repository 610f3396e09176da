"""Gymnasium's single and vector environments, over any family's packed environment and its padding."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector.utils import batch_space

from rllib_parse.core.padding import BasePadding, Observation
from rllib_parse.core.protocol import PackedEnv, Status
from rllib_parse.core.rendering import as_table
from rllib_parse.utils.errors import InputError

METADATA: dict[str, Any] = {"render_modes": ["ansi", "human"], "render_fps": 4}
RUNNING, STEP_LIMIT = int(Status.RUNNING), int(Status.STEP_LIMIT)  # Plain numbers compare much faster.


class ParsingEnv(gym.Env[Observation, int]):
    metadata = METADATA
    padding_class: ClassVar[type[BasePadding]]

    def __init__(self, render_mode: str | None = None, **keywords: object) -> None:
        self.render_mode = render_mode
        self._padding = self.padding_class.make(**keywords)
        self.packed = self._padding.env
        self.task = self.packed.task
        self.observation_space = self._padding.observation_space
        self.action_space = self._padding.action_space  # type: ignore[assignment]
        self._first_action, self._running = 0, False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict]:
        """`options` may hold a `sentence`, as words or text, or the `index` of one in the split."""
        super().reset(seed=seed)
        start_episode(self.packed, 0, self.np_random, options)
        self._running = True
        return self._observe(), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise gym.error.ResetNeeded("no episode is running: call reset()")
        reward, status = self.packed.step_one(0, int(action) - self._first_action)
        self._running = status == RUNNING
        if self._running:
            return self._observe(), reward, False, False, {}
        if self.render_mode == "human":
            self.render()
        terminated = status < STEP_LIMIT
        return self._observe(), reward, terminated, not terminated, last_info(self.packed, 0)

    def choice_of(self, action: int) -> int:
        """The action's place among the present candidates, as the packed environment takes it."""
        return action - self._first_action

    def render(self) -> Any:
        """The episode so far as a table. In `human` mode it is printed, as it is when an episode ends."""
        table = as_table(self._padding.steps(0))
        return print(table) if self.render_mode == "human" else table

    def _observe(self) -> Observation:
        observation = self._padding.blank()
        self._first_action = self._padding.fill(observation, 0, not self._running)
        return observation


class ParsingVectorEnv(gym.vector.VectorEnv):
    """Steps all its copies in one compiled call. Copy `i` of seed `s` plays as seed `s + i` does.

    Autoreset comes at the next step. With `observations="packed"`, observations are `Packed` batches, which
    cost only what is live. They lie outside `observation_space`, which describes the padded form. Actions
    are the same numbers either way.
    """

    metadata = METADATA | {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}
    padding_class: ClassVar[type[BasePadding]]

    def __init__(
        self,
        num_envs: int = 1,
        observations: Literal["padded", "packed"] = "padded",
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        **keywords: object,
    ) -> None:
        if keywords.pop("actions", "select") != "select":
            raise InputError("generated actions are a wrapper: ask for vectorization_mode='sync'")
        if observations not in ("padded", "packed"):
            raise InputError(f"observations must be 'padded' or 'packed', not {observations!r}")
        self.num_envs, self.render_mode, self._is_packed = num_envs, render_mode, observations == "packed"
        self._padding = self.padding_class.make(**{"step_limit": max_episode_steps, **keywords})
        self.packed = self._padding.env
        self.task = self.packed.task
        self.single_observation_space = self._padding.observation_space
        self.single_action_space = self._padding.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._slots = np.arange(num_envs)
        self._seeded = [seeding.np_random() for _ in self._slots]
        self._ended = np.zeros(num_envs, bool)
        self._first_actions: np.ndarray | None = None

    @property
    def np_random_seed(self) -> Any:
        """By copy, as in Gymnasium's own vector environments. So is `np_random`."""
        return tuple(seed for _, seed in self._seeded)

    @property  # type: ignore[misc]
    def np_random(self) -> Any:
        return tuple(stream for stream, _ in self._seeded)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """With a `reset_mask` among the `options`, the other copies go on as they were."""
        options = dict(options or {})
        mask = np.asarray(options.pop("reset_mask", np.ones(self.num_envs, bool)))
        seeds = (
            [None] * self.num_envs
            if seed is None
            else seed
            if np.ndim(seed)
            else range(seed, seed + self.num_envs)
        )
        if mask.shape != (self.num_envs,) or mask.dtype != bool or len(seeds) != self.num_envs:
            raise InputError(
                f"give {self.num_envs} seeds or one, and {self.num_envs} booleans as a reset_mask"
            )
        if self._first_actions is None and not mask.all():
            raise gym.error.ResetNeeded("reset all the copies before you reset some")
        for slot in mask.nonzero()[0].tolist():
            if (own := seeds[slot]) is not None:
                self._seeded[slot] = seeding.np_random(int(own))
            start_episode(self.packed, slot, self._seeded[slot][0], options)
        self._ended[mask] = False
        return self._observe(), {}

    def step(self, actions: object) -> tuple[object, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if self._first_actions is None:
            raise gym.error.ResetNeeded("no episodes are running: call reset()")
        # An ended episode ignores its action, and earns nothing.
        rewards, statuses = self.packed.step(self._slots, np.asarray(actions, np.int64) - self._first_actions)
        for slot in self._ended.nonzero()[0].tolist():
            start_episode(self.packed, slot, self._seeded[slot][0], None)
            statuses[slot] = RUNNING
        self._ended = statuses != RUNNING
        infos: dict[str, Any] = {}
        for slot in self._ended.nonzero()[0].tolist():
            infos = self._add_info(infos, last_info(self.packed, slot), slot)
        truncated = statuses >= STEP_LIMIT
        return self._observe(), rewards, self._ended & ~truncated, truncated, infos

    def render(self) -> tuple[Any, ...]:
        return tuple(as_table(self._padding.steps(slot)) for slot in range(self.num_envs))

    def _observe(self) -> Any:
        self._first_actions = self._padding.first_actions(self._slots)
        return self.packed.observe(self._slots) if self._is_packed else self._padding.observe_all(self._ended)


def start_episode(
    env: PackedEnv, slot: int, stream: np.random.Generator, options: Mapping[str, Any] | None
) -> None:
    options = options or {}
    if unknown := set(options) - {"sentence", "index"}:
        raise InputError(f"unknown reset option {unknown.pop()!r}: give 'sentence' or 'index'")
    if "sentence" in options:
        env.reset_to_sentence(slot, options["sentence"])
        return
    if not env.examples:
        raise InputError("this task has no sentences: give sentences= or corpus=, or reset with a sentence")
    index = options["index"] if "index" in options else stream.integers(len(env.examples))
    if not 0 <= index < len(env.examples):
        raise InputError(f"index {index} is outside the split's {len(env.examples)} sentences")
    env.reset(slot, env.examples[int(index)])


def last_info(env: PackedEnv, slot: int) -> dict[str, Any]:
    tree = env.tree(slot)
    info: dict[str, Any] = {"parse": str(tree)} if tree is not None else {"reason": env.why_unfinished(slot)}
    return info | {name: value for name, value in env.metrics(slot).items() if not math.isnan(value)}
