"""The variant with no list of candidates, in which the agent must compose each action."""

from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rllib_parse.core.gymnasium_envs import METADATA
from rllib_parse.envs.chart.environment import ChartEnv
from rllib_parse.envs.chart.kernels import stepping
from rllib_parse.envs.chart.kernels.edges import COMPLETE, DOT, PREDICT, SCAN
from rllib_parse.envs.chart.levels.rules import most_rows
from rllib_parse.utils.errors import InputError

HIDDEN = ("candidates", "action_mask")
MASKED = -1


class GenerateActions(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """An action is `(kind, edge, other)`, where edges are rows of `obs["edges"]`.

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
        rules = most_rows(packed.task.options["tier"]) if packed.is_generated else len(packed.grammar.rules)
        self.action_space = spaces.MultiDiscrete([3, capacity, max(capacity, rules)])
        self.observation_space = spaces.Dict(_visible(cast(spaces.Dict, chart_env.observation_space).spaces))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return _visible(observation), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(self._selected(*map(int, action)))
        return _visible(observation), reward, terminated, truncated, info

    def _selected(self, kind: int, first: int, other: int) -> int:
        if kind == SCAN:
            return 0
        self._packed.playing(0)
        _, edges, candidates, _ = stepping.view(self._packed.pool, 0)
        made = self._result(kind, edges.tolist(), first, other)
        [first_action] = stepping.first_actions(self._packed.pool, np.arange(1))
        offered = candidates[:, : DOT + 1].tolist()
        return offered.index(made) + int(first_action) if made in offered else MASKED

    def _result(self, kind: int, edges: list[list[int]], first: int, other: int) -> list[int] | None:
        """The row of the edge that the action would add, if its parts fit."""
        rules = self._packed.playing(0).grammar.rules

        def to_come(edge: int) -> tuple[int, ...]:
            *_, rule, dot = edges[edge]
            return rules[rule].rhs[dot:] if rule >= 0 else ()

        if not 0 <= first < len(edges):
            return None
        start, end, symbol, rule, dot = edges[first]
        if kind == PREDICT and 0 <= other < len(rules) and not to_come(first):
            lhs, rhs = rules[other]
            return [start, end, lhs, other, 1] if rhs[0] == symbol else None
        if kind == COMPLETE and 0 <= other < len(edges) and not to_come(other):
            middle, new_end, child, *_ = edges[other]
            return (
                [start, new_end, symbol, rule, dot + 1]
                if (middle, child) == (end, *to_come(first)[:1])
                else None
            )
        return None


def _visible(parts: dict[str, Any]) -> dict[str, Any]:
    return {name: part for name, part in parts.items() if name not in HIDDEN}


def make_env(actions: str = "select", **keywords: Any) -> gym.Env:
    """The entry point of every chart id."""
    if actions not in ("select", "generate"):
        raise InputError(f"actions must be 'select' or 'generate', not {actions!r}")
    env = ChartEnv(**keywords)
    return GenerateActions(env) if actions == "generate" else env


make_env.metadata = METADATA  # type: ignore[attr-defined]
