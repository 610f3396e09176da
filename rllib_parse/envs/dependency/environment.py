"""The dependency parser's Gymnasium environments, single and vector."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rllib_parse.core.gymnasium_envs import ParsingEnv, ParsingVectorEnv
from rllib_parse.core.packed import Packed
from rllib_parse.core.padding import BasePadding, Observation, pack_padded
from rllib_parse.core.rendering import Step
from rllib_parse.envs.dependency import stepping
from rllib_parse.envs.dependency.arc_hybrid import FIRST_LABEL, SHIFT
from rllib_parse.envs.dependency.packed import PackedDependencyEnv
from rllib_parse.envs.dependency.task import MORPHOLOGY_COLUMNS, WORD_COLUMNS
from rllib_parse.utils.errors import InputError

MOVES = ("shift", "left", "right")
LEAST_CAPACITY = 64


class DependencyPadding(BasePadding):
    env: PackedDependencyEnv

    def __init__(self, capacity: int | None = None, **keywords: Any) -> None:
        env = PackedDependencyEnv(**keywords)
        self.capacity = capacity or max(LEAST_CAPACITY, env.longest + 1)
        self.names = [*MOVES, *env.vocabulary.labels[: env.rules.labels]]
        largest = max(self.capacity, len(env.vocabulary.symbols), len(self.names))

        def box(*shape: int) -> spaces.Box:
            return spaces.Box(-1, largest, shape, np.int32)

        boxes: dict[str, spaces.Space] = {
            "action_mask": spaces.Box(0, 1, (len(self.names),), np.int8),
            "arcs": box(self.capacity, len(stepping.ARC_COLUMNS)),
            "state": box(len(stepping.STATE_COLUMNS)),
            "words": box(self.capacity, len(env.vocabulary.columns)),
        }
        super().__init__(env, boxes)

    def first_actions(self, slots: np.ndarray) -> np.ndarray:
        return self.env.licensed(slots)[:, 0]

    def fill(self, observation: Observation, slot: int, is_last: bool) -> int:
        slots, pool = np.array([slot]), self.env.pool
        [(first, stop)], [state] = self.env.licensed(slots).tolist(), stepping.states(pool, slots)
        words, arcs = state[:2]
        if words > self.capacity:
            raise InputError(f"a sentence of {words - 1} words needs capacity={words}, not {self.capacity}")
        observation["action_mask"][first:stop] = 1
        observation["state"][:] = state
        observation["words"][:words] = pool.symbols[slot, :words]
        observation["arcs"][:arcs] = pool.arcs[slot, :arcs]
        return first

    def steps(self, slot: int) -> list[Step]:
        copy, only, steps = self.env.variant(), np.zeros(1, np.int64), []
        copy.restart_from(self.env, slot)
        words = ("ROOT", *self.env.playing(slot).tree.words)
        for choice in self.env.trajectory(slot).choices.tolist():
            before = copy.observe(only)
            action, (reward, _) = int(before.candidates["action"][choice]), copy.step_one(0, choice)
            [top], [beneath], [front] = (before.states[name] for name in ("s0", "s1", "b0"))
            if action >= FIRST_LABEL:
                steps.append(Step("label", self.names[action], reward))
            elif action == SHIFT:
                steps.append(Step(MOVES[action], words[front], reward))
            else:
                arcs = f"{words[top]} <- {words[front]}", f"{words[beneath]} -> {words[top]}"
                steps.append(Step(MOVES[action], arcs[action - 1], reward))
        if masked := int(self.env.metrics(slot)["masked_actions"]):
            steps.append(Step("masked actions", str(masked), masked * self.env.options.reward_invalid))
        return steps


class DependencyEnv(ParsingEnv):
    """Parse a tagged sentence into a dependency tree, with the arc-hybrid shift-reduce system.

    **Actions:** 0 shifts the buffer's front onto the stack. 1 (left) and 2 (right) attach the stack's top to
    the buffer's front or to the word beneath it. From 3 on they are the labels, one of which follows each
    arc, unless `labels=False`. `obs["action_mask"]` marks the licensed ones.

    **The observation** holds the whole sentence as `words`, the `arcs` made, a `state` row that names the
    words on the stack and in the buffer, and `action_mask`, as integer arrays.

    **Rewards** are -1 for each gold arc that an action puts out of reach or mislabels, so the return is the
    number of correct arcs less the number of words. A masked action earns -2, and changes nothing.

    **The episode terminates** when every word has a head. It is truncated at `step_limit`. The last `info`
    has the `parse` as CoNLL-U, and the episode's `return`, `steps` and `regret`.

    **Id:** `rllib_parse/Dependency-v0`. The keywords are those of `PackedDependencyEnv`, and `capacity`.
    """

    padding_class = DependencyPadding
    _padding: DependencyPadding
    packed: PackedDependencyEnv

    def licensed_actions(self) -> dict[int, str]:
        return {action: self._padding.names[action] for action in self.action_costs()}

    def action_costs(self) -> dict[int, float]:
        """By licensed action, the return that it loses if the best play follows."""
        return dict(enumerate(self.packed.reference_costs(np.arange(1)).tolist(), self._first_action))

    def oracle_actions(self) -> list[int]:
        return [action for action, cost in self.action_costs().items() if not cost]


class DependencyVectorEnv(ParsingVectorEnv):
    padding_class = DependencyPadding


def pack(padded: Mapping[str, np.ndarray]) -> tuple[Packed[np.ndarray], np.ndarray]:
    word_columns = (*WORD_COLUMNS, *MORPHOLOGY_COLUMNS)[: padded["words"].shape[2]]
    return pack_padded(padded, stepping.STATE_COLUMNS, {"words": word_columns, "arcs": stepping.ARC_COLUMNS})
