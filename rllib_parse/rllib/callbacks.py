"""RLlib's episode callbacks, on a packed environment."""

from collections.abc import Callable
from typing import Any

import numpy as np
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils import force_list

from rllib_parse.core.protocol import PackedEnv, Status

SAMPLING_EVENTS = (
    *("on_episode_created", "on_episode_start", "on_episode_step", "on_episode_end"),
    *("on_sample_end", "on_environment_created"),
)


def has_sampling_callbacks(config: Any) -> bool:
    classes = force_list(config.callbacks_class)
    return any(
        getattr(config, f"callbacks_{event}", None)
        or any(getattr(own, event, None) is not getattr(RLlibCallback, event) for own in classes)
        for event in SAMPLING_EVENTS
    )


class ReportingEnv:
    """A packed environment that keeps RLlib's record of each episode, and announces what happens in it.

    That costs far more than a step, so runners use it only if a callback listens. An observation is a
    `Packed` of one state, an action is a choice, and the last step's info holds the episode's metrics.
    Roll-outs are played in variants, which announce nothing.
    """

    def __init__(self, env: PackedEnv, announce: Callable[..., None]) -> None:
        self._env, self._announce = env, announce
        self._episodes: dict[int, SingleAgentEpisode] = {}
        self._sampled_from: dict[int, int] = {}  # By slot: the first step that `samples` has not given.
        self._ended: list[SingleAgentEpisode] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def reset(self, slot: int, example: int) -> None:
        self._episodes[slot], self._sampled_from[slot] = SingleAgentEpisode(), 0
        self._tell("on_episode_created", slot)
        self._env.reset(slot, example)
        self._episodes[slot].add_env_reset(self._env.observe(np.array([slot])), {"example": example})
        self._tell("on_episode_start", slot)

    def step(self, slots: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rewards, statuses = self._env.step(slots, choices)
        for slot, choice, reward, status in np.broadcast(slots, choices, rewards, statuses):
            self._record(int(slot), int(choice), float(reward), Status(status))
        return rewards, statuses

    def _record(self, slot: int, choice: int, reward: float, status: Status) -> None:
        has_ended = status != Status.RUNNING
        self._episodes[slot].add_env_step(
            self._env.observe(np.array([slot])),
            choice,
            reward,
            self._env.metrics(slot) if has_ended else None,
            terminated=status.terminated,
            truncated=has_ended and not status.terminated,
        )
        self._tell("on_episode_step", slot)
        if has_ended:
            self._tell("on_episode_end", slot, prev_episode_chunks=[])
            self._ended.append(self._new_steps(slot))

    def samples(self) -> list[SingleAgentEpisode]:
        """The steps taken since the last call, by episode."""
        going = [slot for slot, episode in self._episodes.items() if len(episode) > self._sampled_from[slot]]
        samples, self._ended = self._ended + [self._new_steps(slot) for slot in going], []
        return samples

    def _new_steps(self, slot: int) -> SingleAgentEpisode:
        episode, first = self._episodes[slot], self._sampled_from[slot]
        self._sampled_from[slot] = len(episode)
        return episode[first:]

    def _tell(self, event: str, slot: int, **more: Any) -> None:
        self._announce(event, episode=self._episodes[slot], env=self._env, env_index=slot, **more)
