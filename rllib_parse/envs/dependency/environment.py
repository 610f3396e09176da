"""The dependency parser's Gymnasium environments, single and vector."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rllib_parse.core.gymnasium_envs import ParsingEnv, ParsingVectorEnv
from rllib_parse.core.packed import Packed
from rllib_parse.core.padding import MIN_CAPACITY, BasePadding, Observation, Shapes, pack_padded
from rllib_parse.core.rendering import Step
from rllib_parse.envs.dependency import stepping
from rllib_parse.envs.dependency.arc_hybrid import FIRST_LABEL, LEFT, SHIFT
from rllib_parse.envs.dependency.packed import PackedDependencyEnv
from rllib_parse.envs.dependency.vocabulary import word_columns

MOVES = ("shift", "left", "right")  # The names of the actions that come before the labels.


class DependencyPadding(BasePadding[PackedDependencyEnv]):
    """Pads dependency observations. `capacity` counts the root, and by default fits the longest sentence."""

    def __init__(self, capacity: int | None = None, **keywords: Any) -> None:
        env = PackedDependencyEnv(**keywords)
        capacity = capacity or max(MIN_CAPACITY, env.longest + 1)
        self.action_names = [*MOVES, *env.vocabulary.labels[: env.label_count]]
        shapes: Shapes = {
            "action_mask": (len(self.action_names),),
            "arcs": (capacity, len(stepping.ARC_COLUMNS)),
            "state": (len(stepping.STATE_COLUMNS),),
            "words": (capacity, len(env.vocabulary.columns)),
        }
        largest = max(capacity, len(env.vocabulary.symbols), len(self.action_names))
        if env.vocabulary.pretrained:
            largest = max(largest, np.iinfo(np.uint8).max)
        super().__init__(env, capacity, shapes, (-1, largest))

    def first_actions(self, slots: np.ndarray) -> np.ndarray:
        return self.env.licensed(slots)[:, 0]

    def fill(self, observation: Observation, slot: int, has_ended: bool) -> int:
        """Copies straight from the pool, which is faster than packing the state first."""
        slots = np.array([slot])
        pool = self.env.pool
        [(first_action, stop_action)] = self.env.licensed(slots).tolist()
        [state] = stepping.states(pool, slots)
        word_count, arc_count = state[:2]
        self._fill_table(observation, "words", pool.symbols[slot, :word_count])
        observation["arcs"][:arc_count] = pool.arcs[slot, :arc_count]
        observation["state"][:] = state
        observation["action_mask"][first_action:stop_action] = 1
        return first_action

    def _overflow_message(self, name: str, row_count: int) -> str:
        return f"a sentence of {row_count - 1} words needs capacity={row_count}, not {self.capacity}"

    def steps(self, slot: int) -> list[Step]:
        """Describes each step, by playing the episode again in a scratch environment."""
        scratch = self.env.variant()
        scratch.restart_from(self.env, slot)
        words = ("ROOT", *self.env.playing(slot).tree.words)
        steps = []
        for choice in self.env.trajectory(slot).choices.tolist():
            before = scratch.observe(np.arange(1))
            action = int(before.candidates["action"][choice])
            reward, _ = scratch.step_one(0, choice)
            top, beneath, front = (words[before.states[name][0]] for name in ("s0", "s1", "b0"))
            if action >= FIRST_LABEL:
                steps.append(Step("label", self.action_names[action], reward))
            elif action == SHIFT:
                steps.append(Step(MOVES[action], front, reward))
            else:
                arc = f"{top} <- {front}" if action == LEFT else f"{beneath} -> {top}"
                steps.append(Step(MOVES[action], arc, reward))
        return steps + self._masked_steps(slot)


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
        """Returns the name of each licensed action, by its number."""
        return {action: self._padding.action_names[action] for action in self.action_costs()}

    def action_costs(self) -> dict[int, float]:
        """Returns, for each licensed action, the return that it loses if the best play follows."""
        return dict(enumerate(self.packed.reference_costs(np.arange(1)).tolist(), self._first_action))

    def oracle_actions(self) -> list[int]:
        """Returns the licensed actions that lose nothing."""
        return [action for action, cost in self.action_costs().items() if not cost]


class DependencyVectorEnv(ParsingVectorEnv):
    """Many copies of `DependencyEnv`, stepped in one compiled call."""

    padding_class = DependencyPadding


def pack(padded: Mapping[str, np.ndarray]) -> tuple[Packed[np.ndarray], np.ndarray]:
    """Packs a batch of padded observations, and also returns its action mask. See `Family.pack`."""
    tables = {"words": word_columns(padded["words"].shape[2]), "arcs": stepping.ARC_COLUMNS}
    return pack_padded(padded, stepping.STATE_COLUMNS, tables)
