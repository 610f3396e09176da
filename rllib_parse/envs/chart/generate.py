"""The Gymnasium entry points, and the environments in which an agent composes its actions."""

from collections.abc import Mapping
from typing import Any, TypeVar, cast

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from rllib_parse.core.common_options import is_generating
from rllib_parse.core.gymnasium_envs import BatchObservation
from rllib_parse.core.packed import Packed, Rows
from rllib_parse.core.padding import Observation
from rllib_parse.envs.chart.environment import ChartEnv, ChartVectorEnv
from rllib_parse.envs.chart.kernels.composing import composed_actions, composed_choices
from rllib_parse.envs.chart.kernels.edges import Action
from rllib_parse.envs.chart.levels.rules import most_rows
from rllib_parse.envs.chart.packed import PackedChartEnv
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.types import Results

HIDDEN_KEYS = ("candidates", "action_mask")

ComposedAction = tuple[int, int, int]
ValueT = TypeVar("ValueT")


class ComposingEnv(ChartEnv):
    """A `ChartEnv` that hides the candidates and the mask, so that the agent must compose each action.

    An action is `(kind, edge, other)`, where edges are rows of `obs["edges"]`.

    `(0, any, any)` scans. `(1, edge, rule)` predicts `grammar.rules[rule]` from a complete edge or leaf.
    `(2, edge, second)` extends an incomplete edge over a complete one. Any pair that licenses an edge
    will do. An unlicensed action earns the reward of a masked one, and changes nothing.
    """

    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.observation_space, self.action_space = _spaces(self.packed, self.observation_space)  # type: ignore[assignment]

    def step(self, action: ArrayLike) -> tuple[Observation, float, bool, bool, Results]:
        if not self._running:
            raise gym.error.ResetNeeded("no episode is running: call reset()")
        return super().step(self.choice_of(action) + self._first_action)

    def choice_of(self, action: ArrayLike) -> int:
        """Returns the index of the candidate that an action stands for, or -1 if it is unlicensed."""
        return int(composed_choices(self.packed.pool, np.arange(1), _checked_actions(action, (3,)))[0])

    def licensed_actions(self) -> dict[ComposedAction, Action]:  # type: ignore[override]
        """Returns a description of each licensed edge, by one of the actions that add it."""
        # An episode that has ended has no actions, but one placeholder among its candidates.
        return dict(zip(self._candidate_actions(), self.packed.actions(0), strict=False))

    def oracle_actions(self) -> list[ComposedAction]:  # type: ignore[override]
        """Returns an action for each edge, or the scan, that begins a shortest finish."""
        _, choices = self.packed.shortest_finish(0)
        actions = self._candidate_actions()
        return [actions[choice] for choice in choices]

    def _candidate_actions(self) -> list[ComposedAction]:
        self.packed.playing(0)  # Raises if no episode has started.
        candidates = self.packed.observe(np.arange(1)).candidates.values
        return [(kind, edge, other) for kind, edge, other in composed_actions(candidates).tolist()]

    def _observe(self) -> Observation:
        return _without_candidates(super()._observe())


class ComposingVectorEnv(ChartVectorEnv):
    """Many copies of `ComposingEnv`. A packed observation has no rows of candidates."""

    packed: PackedChartEnv

    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.single_observation_space, self.single_action_space = _spaces(
            self.packed, self.single_observation_space
        )
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def step(self, actions: object) -> tuple[BatchObservation, np.ndarray, np.ndarray, np.ndarray, Results]:
        """Takes `actions`, [num_envs, 3]. An ended episode ignores its action, earns 0 and is reset."""
        if self._first_actions is None:
            raise gym.error.ResetNeeded("no episodes are running: call reset()")
        checked = _checked_actions(actions, (self.num_envs, 3))
        choices = composed_choices(self.packed.pool, np.arange(self.num_envs), checked)
        return super().step(choices + self._first_actions)

    def _observe(self) -> BatchObservation:
        observations = super()._observe()
        if not isinstance(observations, Packed):
            return _without_candidates(observations)
        candidates = observations.candidates
        hidden = Rows(candidates.values[:0].copy(), np.zeros_like(candidates.offsets), candidates.columns)
        return Packed(observations.sequences, observations.states, hidden)


def _spaces(env: PackedChartEnv, full_space: spaces.Space) -> tuple[spaces.Dict, spaces.MultiDiscrete]:
    """Returns the observation space and the action space, given the observation space with candidates."""
    capacity = env.options.capacity or 0
    max_rules = most_rows(env.task.options["tier"]) if env.is_generated else len(env.grammar.rules)
    boxes = _without_candidates(cast(spaces.Dict, full_space).spaces)
    return spaces.Dict(boxes), spaces.MultiDiscrete([3, capacity, max(capacity, max_rules)])


def _checked_actions(actions: object, shape: tuple[int, ...]) -> np.ndarray:
    """Returns the actions as int64 [any, 3]. Raises `InputError` unless they have this shape."""
    array = np.array(actions, np.int64)
    if array.shape != shape:
        raise InputError(f"an action is (kind, edge, other), so give the shape {shape}, not {array.shape}")
    return array.reshape(-1, 3)


def _without_candidates(parts: Mapping[str, ValueT]) -> dict[str, ValueT]:
    """Returns an observation, or its spaces, without the keys that list the licensed actions."""
    return {name: part for name, part in parts.items() if name not in HIDDEN_KEYS}


def make_env(actions: str = "select", **keywords: Any) -> ChartEnv:
    """Builds a `ChartEnv`, or with `actions="generate"` a `ComposingEnv`. Every chart id points here."""
    return ComposingEnv(**keywords) if is_generating(actions) else ChartEnv(**keywords)


def make_vector_env(actions: str = "select", **keywords: Any) -> ChartVectorEnv:
    """Builds the vector form of `make_env`'s environment."""
    return ComposingVectorEnv(**keywords) if is_generating(actions) else ChartVectorEnv(**keywords)


make_env.metadata = ChartEnv.metadata  # type: ignore[attr-defined]
