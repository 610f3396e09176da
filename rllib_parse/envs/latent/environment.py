"""The latent family's Gymnasium environments, single and vector."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rllib_parse.core.gymnasium_envs import ParsingEnv, ParsingVectorEnv
from rllib_parse.core.packed import Packed
from rllib_parse.core.padding import BasePadding, Observation, pack_padded
from rllib_parse.core.rendering import Step
from rllib_parse.envs.latent import stepping
from rllib_parse.envs.latent.packed import PackedLatentEnv
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath

SEQUENCES = {"words": ("word",), "joins": stepping.JOIN_COLUMNS}
LEAST_CAPACITY = 64


class LatentPadding(BasePadding):
    env: PackedLatentEnv

    def __init__(self, capacity: int | None = None, run: StrPath | None = None, **keywords: Any) -> None:
        if run:
            from rllib_parse.envs.latent.trained import ClassifiedEnv

        env = ClassifiedEnv(run=run, **keywords) if run else PackedLatentEnv(**keywords)
        self.capacity = capacity or max(LEAST_CAPACITY, env.longest)

        def box(*shape: int) -> spaces.Box:
            return spaces.Box(0, max(self.capacity, len(env.vocabulary.words)), shape, np.int32)

        boxes: dict[str, spaces.Space] = {
            name: box(self.capacity, len(own)) for name, own in SEQUENCES.items()
        }
        boxes |= {"action_mask": spaces.Box(0, 1, (2,), np.int8), "state": box(stepping.STATE_WIDTH)}
        super().__init__(env, boxes)

    def first_actions(self, slots: np.ndarray) -> np.ndarray:
        return stepping.first_actions(self.env.heads, slots)

    def fill(self, observation: Observation, slot: int, is_last: bool) -> int:
        packed = self.env.observe(np.array([slot]))
        if (length := len(packed.sequences["words"])) > self.capacity:
            raise InputError(f"a text of {length} words needs capacity={length}, not {self.capacity}")
        for name, rows in packed.sequences.items():
            observation[name][: len(rows)] = rows.values
        observation["state"][:], actions = packed.states.values, packed.candidates["action"]
        observation["action_mask"][actions] = 1
        return int(actions[0])

    def steps(self, slot: int) -> list[Step]:
        env, words, steps, read = self.env, self.env.playing(slot).example.words, [], 0
        for start, middle, stop in env.joins(slot).tolist():
            steps += [Step("shift", word, 0) for word in words[read:stop]]
            steps.append(
                Step("reduce", f"{' '.join(words[start:middle])} + {' '.join(words[middle:stop])}", 0)
            )
            read = stop
        steps += [Step("shift", word, 0) for word in words[read : env.heads[slot, stepping.READ]]]
        metrics = env.metrics(slot)
        lost = metrics["masked_actions"] * env.options.reward_invalid
        steps += [Step("masked actions", str(metrics["masked_actions"]), lost)] * bool(
            metrics["masked_actions"]
        )
        return steps + [Step("classify", "", metrics["return"] - lost)] * (metrics["return"] != lost)


class LatentEnv(ParsingEnv):
    """Build a binary tree over a text, for a classifier to compose it along.

    **Actions:** 0 shifts the next word onto the stack, and 1 reduces its top two items to one.
    `obs["action_mask"]` marks the licensed ones. A text of n words takes 2n - 1. A pair's texts are parsed
    one after the other.

    **The observation** holds the `words`, the `joins` made, a `state` row that names the words at the edges
    of the stack's top two items, and `action_mask`, as integer arrays.

    **Rewards** come from a classifier, which learns beside the policy. With `run=`, the last step earns the
    log-probability that this run's classifier gives the right label. Without, bring your own:
    `packed.reward_inputs` has the labels. A masked action earns -2, and changes nothing.

    **The episode terminates** when each text is one item. It is truncated at `step_limit`. The last `info`
    has the `parse`, and the episode's `return` and `steps`.

    **Id:** `rllib_parse/Latent-v0`. The keywords are those of `PackedLatentEnv`, `run` and `capacity`.
    """

    padding_class = LatentPadding


class LatentVectorEnv(ParsingVectorEnv):
    padding_class = LatentPadding


def pack(padded: Mapping[str, np.ndarray]) -> tuple[Packed[np.ndarray], np.ndarray]:
    return pack_padded(padded, stepping.STATE_COLUMNS, SEQUENCES)
