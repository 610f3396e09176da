"""Gymnasium's single and vector environments, as adapters over any family's packed environment."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector.utils import batch_space

from rllib_parse.core.packed import Packed
from rllib_parse.core.padding import BasePadding, Observation
from rllib_parse.core.protocol import PackedEnv, Status
from rllib_parse.core.rendering import as_table
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.types import Results, Settings

METADATA: Settings = {"render_modes": ["ansi", "human"], "render_fps": 4}

# Plain integers compare much faster than the members of an enum.
RUNNING = int(Status.RUNNING)
STEP_LIMIT = int(Status.STEP_LIMIT)

BatchObservation = Observation | Packed[np.ndarray]
Seeds = int | Sequence[int | None] | np.ndarray | None


class ParsingEnv(gym.Env[Observation, int]):
    """A Gymnasium environment that plays slot 0 of a packed one. A family's subclass sets `padding_class`.

    Args:
        render_mode: `ansi`, `human` or None.
        **keywords: Those of `padding_class`, which builds the packed environment.

    Attributes:
        packed: The packed environment.
        task: Its task.
    """

    metadata = METADATA
    padding_class: ClassVar[Callable[..., BasePadding]]

    def __init__(self, render_mode: str | None = None, **keywords: object) -> None:
        self.render_mode = render_mode
        self._padding = type(self).padding_class(**keywords)
        self.packed: PackedEnv = self._padding.env
        self.task = self.packed.task
        self.observation_space = self._padding.observation_space
        self.action_space = self._padding.action_space  # type: ignore[assignment]
        self._first_action = 0
        self._running = False

    def reset(
        self, *, seed: int | None = None, options: Settings | None = None
    ) -> tuple[Observation, Results]:
        """Starts an episode, by default on a random sentence of the split.

        Args:
            seed: Seeds the choice of sentences.
            options: May hold a `sentence`, as words or text, or the `index` of a sentence in the split.
        """
        super().reset(seed=seed)
        _start_episode(self.packed, 0, self.np_random, options)
        self._running = True
        return self._observe(), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, Results]:
        """Takes one action. The `info` is empty until the last step, when it has the parse and metrics."""
        if not self._running:
            raise gym.error.ResetNeeded("no episode is running: call reset()")
        reward, status = self.packed.step_one(0, int(action) - self._first_action)
        self._running = status == RUNNING
        if self._running:
            return self._observe(), reward, False, False, {}
        if self.render_mode == "human":
            self.render()
        terminated = status < STEP_LIMIT
        return self._observe(), reward, terminated, not terminated, _final_info(self.packed, 0)

    def choice_of(self, action: int) -> int:
        """Returns an action's index among the current candidates, which the packed environment takes."""
        return action - self._first_action

    def render(self) -> Any:
        """Returns the episode so far as a table. `human` mode prints it instead, here and at its end."""
        table = as_table(self._padding.steps(0))
        if self.render_mode == "human":
            print(table)
            return None
        return table

    def _observe(self) -> Observation:
        observation = self._padding.blank()
        self._first_action = self._padding.fill(observation, 0, not self._running)
        return observation


class ParsingVectorEnv(gym.vector.VectorEnv):
    """A vector environment whose sub-environments are the slots of a packed one, all stepped in one call.

    With the seed `s`, sub-environment `i` plays as a single environment does with the seed `s + i`. An ended
    episode is reset at the next step. A family's subclass sets `padding_class`.

    Args:
        num_envs: The number of sub-environments.
        observations: With `packed`, observations are `Packed` batches, which spend no time on padding. They
            lie outside `observation_space`, which describes the padded form. Actions are the same either way.
        render_mode: `ansi`, `human` or None.
        max_episode_steps: Gymnasium's name for `step_limit`.
        **keywords: Those of `padding_class`, which builds the packed environment.
    """

    metadata = METADATA | {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}
    padding_class: ClassVar[Callable[..., BasePadding]]

    def __init__(
        self,
        num_envs: int = 1,
        observations: Literal["padded", "packed"] = "padded",
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        **keywords: object,
    ) -> None:
        if observations not in ("padded", "packed"):
            raise InputError(f"observations must be 'padded' or 'packed', not {observations!r}")
        self.num_envs = num_envs
        self.render_mode = render_mode
        self._is_packed = observations == "packed"
        keywords.setdefault("step_limit", max_episode_steps)
        self._padding = type(self).padding_class(**keywords)
        self.packed: PackedEnv = self._padding.env
        self.task = self.packed.task
        self.single_observation_space = self._padding.observation_space
        self.single_action_space = self._padding.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._slots = np.arange(num_envs)
        self._rngs_and_seeds = [seeding.np_random() for _ in self._slots]
        self._ended = np.zeros(num_envs, bool)
        self._first_actions: np.ndarray | None = None  # None until the first reset.

    @property
    def np_random_seed(self) -> Any:
        """The seed of each sub-environment, as in Gymnasium's own vector environments."""
        return tuple(seed for _, seed in self._rngs_and_seeds)

    @property  # type: ignore[misc]
    def np_random(self) -> Any:
        """The random generator of each sub-environment."""
        return tuple(rng for rng, _ in self._rngs_and_seeds)

    def reset(
        self, *, seed: Seeds = None, options: Settings | None = None
    ) -> tuple[BatchObservation, Results]:
        """Starts an episode in every sub-environment, or in some.

        Args:
            seed: The seed of the first sub-environment, or one seed for each.
            options: Those of `ParsingEnv.reset`. With a `reset_mask`, [num_envs] bool, the sub-environments
                that it does not mark go on as they were.
        """
        options = dict(options or {})
        mask = np.asarray(options.pop("reset_mask", np.ones(self.num_envs, bool)))
        seeds = self._seed_per_slot(seed)
        if mask.shape != (self.num_envs,) or mask.dtype != bool or len(seeds) != self.num_envs:
            raise InputError(
                f"give {self.num_envs} seeds or one, and {self.num_envs} booleans as a reset_mask"
            )
        if self._first_actions is None and not mask.all():
            raise gym.error.ResetNeeded("reset all the copies before you reset some")
        for slot in mask.nonzero()[0].tolist():
            if (slot_seed := seeds[slot]) is not None:
                self._rngs_and_seeds[slot] = seeding.np_random(int(slot_seed))
            _start_episode(self.packed, slot, self._rngs_and_seeds[slot][0], options)
        self._ended[mask] = False
        return self._observe(), {}

    def step(self, actions: object) -> tuple[BatchObservation, np.ndarray, np.ndarray, np.ndarray, Results]:
        """Takes `actions`, [num_envs]. An ended episode ignores its action, earns 0 and is reset."""
        if self._first_actions is None:
            raise gym.error.ResetNeeded("no episodes are running: call reset()")
        rewards, statuses = self.packed.step(self._slots, np.asarray(actions, np.int64) - self._first_actions)
        for slot in self._ended.nonzero()[0].tolist():
            _start_episode(self.packed, slot, self._rngs_and_seeds[slot][0], None)
            statuses[slot] = RUNNING
        self._ended = statuses != RUNNING
        infos: Results = {}
        for slot in self._ended.nonzero()[0].tolist():
            infos = self._add_info(infos, _final_info(self.packed, slot), slot)
        truncated = statuses >= STEP_LIMIT
        return self._observe(), rewards, self._ended & ~truncated, truncated, infos

    def render(self) -> tuple[Any, ...]:
        """Returns each sub-environment's episode so far, as a table."""
        return tuple(as_table(self._padding.steps(slot)) for slot in range(self.num_envs))

    def _seed_per_slot(self, seed: Seeds) -> Sequence[int | None]:
        if seed is None:
            return [None] * self.num_envs
        seeds = np.asarray(seed, object).tolist()  # As objects, integers of any size stay exact.
        return seeds if isinstance(seeds, list) else range(seeds, seeds + self.num_envs)

    def _observe(self) -> BatchObservation:
        self._first_actions = self._padding.first_actions(self._slots)
        return self.packed.observe(self._slots) if self._is_packed else self._padding.observe_all(self._ended)


def _start_episode(env: PackedEnv, slot: int, rng: np.random.Generator, options: Settings | None) -> None:
    """Resets a slot to the sentence that the options of `reset` ask for, or else to a random one."""
    options = options or {}
    if unknown := set(options) - {"sentence", "index"}:
        raise InputError(f"unknown reset option {unknown.pop()!r}: give 'sentence' or 'index'")
    if "sentence" in options:
        env.reset_to_sentence(slot, options["sentence"])
        return
    if not env.examples:
        raise InputError("this task has no sentences: give sentences= or corpus=, or reset with a sentence")
    index = options["index"] if "index" in options else rng.integers(len(env.examples))
    if not 0 <= index < len(env.examples):
        raise InputError(f"index {index} is outside the split's {len(env.examples)} sentences")
    env.reset(slot, env.examples[int(index)])


def _final_info(env: PackedEnv, slot: int) -> Results:
    """Returns the `info` of a last step: the `parse` or the `reason` for none, and the known metrics."""
    tree = env.tree(slot)
    info: Results = {"parse": str(tree)} if tree is not None else {"reason": env.why_unfinished(slot)}
    return info | {name: value for name, value in env.metrics(slot).items() if not math.isnan(value)}
