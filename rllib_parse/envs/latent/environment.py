"""The latent family's Gymnasium environments, single and vector."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rllib_parse.core.gymnasium_envs import ParsingEnv, ParsingVectorEnv
from rllib_parse.core.packed import Packed
from rllib_parse.core.padding import MIN_CAPACITY, BasePadding, pack_padded, table_shapes
from rllib_parse.core.rendering import Step
from rllib_parse.envs.latent import stepping
from rllib_parse.envs.latent.packed import SEQUENCES, PackedLatentEnv
from rllib_parse.utils.files import StrPath


class LatentPadding(BasePadding[PackedLatentEnv]):
    """Pads shift-reduce observations.

    Args:
        capacity: The most words that an observation can hold. By default it fits the longest example.
        run: A trained run, whose classifier then gives the reward.
        **keywords: Those of `PackedLatentEnv`.
    """

    def __init__(self, capacity: int | None = None, run: StrPath | None = None, **keywords: Any) -> None:
        env: PackedLatentEnv
        if run:
            from rllib_parse.envs.latent.trained import ClassifierRewardEnv

            env = ClassifierRewardEnv(run=run, **keywords)
        else:
            env = PackedLatentEnv(**keywords)
        capacity = capacity or max(MIN_CAPACITY, env.longest)
        shapes = table_shapes(SEQUENCES, capacity)
        shapes["action_mask"] = (2,)
        shapes["state"] = (stepping.STATE_WIDTH,)
        super().__init__(env, capacity, shapes, (0, max(capacity, len(env.vocabulary.words))))

    def first_actions(self, slots: np.ndarray) -> np.ndarray:
        return stepping.first_actions(self.env.pool.heads, slots)

    def _overflow_message(self, name: str, row_count: int) -> str:
        return f"a text of {row_count} words needs capacity={row_count}, not {self.capacity}"

    def steps(self, slot: int) -> list[Step]:
        """Describes each shift and reduce, then the masked actions, and then any classifier's reward."""
        env = self.env
        words = env.playing(slot).example.words
        steps = []
        shifted = 0
        for start, middle, stop in env.joins(slot).tolist():
            steps += [Step("shift", word, 0) for word in words[shifted:stop]]
            shifted = stop
            left, right = " ".join(words[start:middle]), " ".join(words[middle:stop])
            steps.append(Step("reduce", f"{left} + {right}", 0))
        steps += [Step("shift", word, 0) for word in words[shifted : env.pool.heads[slot, stepping.READ]]]
        steps += self._masked_steps(slot)
        if classifier_reward := env.metrics(slot)["return"] - sum(step.reward for step in steps):
            steps.append(Step("classify", "", classifier_reward))
        return steps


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
    """Many copies of `LatentEnv`, stepped in one compiled call."""

    padding_class = LatentPadding


def pack(padded: Mapping[str, np.ndarray]) -> tuple[Packed[np.ndarray], np.ndarray]:
    """Packs a batch of padded observations, and also returns its action mask. See `Family.pack`."""
    return pack_padded(padded, stepping.STATE_COLUMNS, SEQUENCES)
