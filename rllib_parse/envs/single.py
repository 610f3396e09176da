"""The Gymnasium environment."""

import math
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from rllib_parse.envs import core
from rllib_parse.envs.packed import PackedChartEnv
from rllib_parse.envs.padding import Observation, Padding, sized_env
from rllib_parse.envs.rendering import as_table, episode_steps
from rllib_parse.errors import InputError
from rllib_parse.parsing.edges import Action

METADATA: dict[str, Any] = {"render_modes": ["ansi", "human"], "render_fps": 4}


class ChartEnv(gym.Env[Observation, int]):
    """Parse a sentence, read one word at a time, by building a left-corner chart.

    **Actions** are slots. Slot 0 scans the next word; the others hold the licensed predict and complete
    actions, oldest first. `obs["action_mask"]` marks the licensed slots.

    **The observation** holds `words` and `edges` (with `word_count` and `edge_count`), `candidates`,
    `action_mask` and `end_seen`, as integer arrays. Nothing in it depends on an unread word.

    **Rewards** are 5 for the finishing edge, -0.25 for an edge that some parse uses, -0.75 for any
    other edge, and -2 for a failed scan or a masked action.

    **The episode terminates** on a complete edge for the start symbol over the whole sentence, or when
    nothing is licensed. It is truncated at `step_limit` or `capacity`. The last `info` has the `parse`
    or the `reason` that there is none, and the episode's `return`, `steps` and `regret`.

    **Variants:** `target="gold"` rewards only the treebank's tree, and `reading="self-paced"` licenses
    scan only once the last word is attached.

    **Ids:** `rllib_parse/Height4-v0` to `rllib_parse/Height8-v0`, and `rllib_parse/Chart-v0`. The
    keywords are those of `PackedChartEnv`.
    """

    metadata = METADATA

    def __init__(self, render_mode: str | None = None, **keywords: Any) -> None:
        self.render_mode = render_mode
        self.packed = sized_env(**keywords)
        self.task = self.packed.task
        self._padding = Padding(self.packed)
        self.observation_space = self._padding.observation_space
        self.action_space = self._padding.action_space  # type: ignore[assignment]
        self._first_slot, self._running = 0, False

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
        reward, status = core.step_one(self.packed.pool, 0, int(action) - self._first_slot)
        self._running = status == core.RUNNING
        if self._running:
            return self._observe(), reward, False, False, {}
        if self.render_mode == "human":
            self.render()
        terminated = status in (core.PARSED, core.STUCK)
        return self._observe(), reward, terminated, not terminated, last_info(self.packed, 0)

    def licensed_actions(self) -> dict[int, Action]:
        return dict(enumerate(self.packed.actions(0), self._first_slot))

    def steps_to_go(self) -> int | float:
        """The least number of actions that finish from here. Infinite if the sentence has no parse."""
        return self.packed.shortest_finish(0)[0]

    def oracle_actions(self) -> list[int]:
        """Every slot that lies on a shortest finish."""
        return (self.packed.shortest_finish(0)[1] + self._first_slot).tolist()

    def render(self) -> Any:
        """The episode so far as a table. In `human` mode it is printed, as it is when an episode ends."""
        table = as_table(episode_steps(self.packed, 0))
        return print(table) if self.render_mode == "human" else table

    def _observe(self) -> Observation:
        observation = self._padding.blank()
        self._first_slot = self._padding.fill(observation, 0, not self._running)
        return observation


def start_episode(
    env: PackedChartEnv, slot: int, stream: np.random.Generator, options: Mapping[str, Any] | None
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


def last_info(env: PackedChartEnv, slot: int) -> dict[str, Any]:
    tree = env.tree(slot)
    info: dict[str, Any] = {"parse": str(tree)} if tree else {"reason": env.why_unfinished(slot)}
    return info | {name: value for name, value in env.metrics(slot).items() if not math.isnan(value)}
