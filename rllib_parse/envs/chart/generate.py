"""The Gymnasium entry point, and the wrapper in which an agent composes actions instead of selecting them."""

from collections.abc import Iterable, Mapping
from typing import Any, SupportsFloat, SupportsInt, TypeVar, cast

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rllib_parse.core.gymnasium_envs import METADATA
from rllib_parse.core.padding import Observation
from rllib_parse.envs.chart.environment import ChartEnv
from rllib_parse.envs.chart.kernels import stepping
from rllib_parse.envs.chart.kernels.edges import COMPLETE, DOT, PREDICT, SCAN
from rllib_parse.envs.chart.levels.rules import most_rows
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.types import Results, Settings

HIDDEN_KEYS = ("candidates", "action_mask")
SCAN_ACTION = 0
MASKED_ACTION = -1

ValueT = TypeVar("ValueT")


class GenerateActions(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Hides the list of candidates, so that the agent must compose each action.

    An action is `(kind, edge, other)`, where edges are rows of `obs["edges"]`.

    `(0, any, any)` scans. `(1, edge, rule)` predicts `grammar.rules[rule]` from a complete edge or leaf.
    `(2, edge, second)` extends an incomplete edge over a complete one. Any pair that licenses an edge
    will do. An unlicensed action earns the reward of a masked one, and changes nothing.
    """

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        chart_env = env.unwrapped
        assert isinstance(chart_env, ChartEnv)
        self._packed = packed = chart_env.packed
        capacity = packed.options.capacity or 0
        max_rules = (
            most_rows(packed.task.options["tier"]) if packed.is_generated else len(packed.grammar.rules)
        )
        self.action_space = spaces.MultiDiscrete([3, capacity, max(capacity, max_rules)])
        full_space = cast(spaces.Dict, chart_env.observation_space)
        self.observation_space = spaces.Dict(_without_candidates(full_space.spaces))

    def reset(
        self, *, seed: int | None = None, options: Settings | None = None
    ) -> tuple[Observation, Results]:
        observation, info = self.env.reset(seed=seed, options=options)
        return _without_candidates(observation), info

    def step(self, action: Iterable[SupportsInt]) -> tuple[Observation, SupportsFloat, bool, bool, Results]:
        inner_action = self._inner_action(*map(int, action))
        observation, reward, terminated, truncated, info = self.env.step(inner_action)
        return _without_candidates(observation), reward, terminated, truncated, info

    def _inner_action(self, kind: int, edge: int, other: int) -> int:
        """Returns the wrapped environment's action that adds the same edge, or a masked one if none does."""
        if kind == SCAN:
            return SCAN_ACTION
        self._packed.playing(0)  # Raises if no episode has started. Compiled code would not check that.
        _, edges, candidates, _ = stepping.view(self._packed.pool, 0)
        new_edge = self._resulting_edge(kind, edges.tolist(), edge, other)
        licensed_edges = candidates[:, : DOT + 1].tolist()
        if new_edge not in licensed_edges:
            return MASKED_ACTION
        [first_action] = stepping.first_actions(self._packed.pool, np.arange(1))
        return licensed_edges.index(new_edge) + int(first_action)

    def _resulting_edge(self, kind: int, edges: list[list[int]], edge: int, other: int) -> list[int] | None:
        """Returns the row of the edge that a predict or a complete would add, or None if it is ill-formed."""
        rules = self._packed.playing(0).grammar.rules

        def symbols_after_dot(index: int) -> tuple[int, ...]:
            *_, rule, dot = edges[index]
            return rules[rule].rhs[dot:] if rule >= 0 else ()

        if not 0 <= edge < len(edges):
            return None
        start, end, symbol, rule, dot = edges[edge]
        needed = symbols_after_dot(edge)
        if kind == PREDICT and 0 <= other < len(rules) and not needed:
            lhs, rhs = rules[other]
            if rhs[0] == symbol:
                return [start, end, lhs, other, 1]
        if kind == COMPLETE and 0 <= other < len(edges) and needed and not symbols_after_dot(other):
            child_start, child_end, child_symbol, _, _ = edges[other]
            if child_start == end and child_symbol == needed[0]:
                return [start, child_end, symbol, rule, dot + 1]
        return None


def _without_candidates(parts: Mapping[str, ValueT]) -> dict[str, ValueT]:
    """Returns an observation, or its spaces, without the keys that list the licensed actions."""
    return {name: part for name, part in parts.items() if name not in HIDDEN_KEYS}


def make_env(actions: str = "select", **keywords: Any) -> gym.Env:
    """Builds a `ChartEnv`, in `GenerateActions` if `actions` is "generate". Every chart id points here."""
    if actions not in ("select", "generate"):
        raise InputError(f"actions must be 'select' or 'generate', not {actions!r}")
    env = ChartEnv(**keywords)
    return GenerateActions(env) if actions == "generate" else env


make_env.metadata = METADATA  # type: ignore[attr-defined]
