"""Runs RLlib's episode callbacks on a packed environment."""

from collections.abc import Callable

import numpy as np
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils import force_list

from rllib_parse.core.protocol import PackedEnv, Status

SAMPLING_EVENTS = (
    "on_episode_created",
    "on_episode_start",
    "on_episode_step",
    "on_episode_end",
    "on_sample_end",
    "on_environment_created",
)


def has_sampling_callbacks(config: AlgorithmConfig) -> bool:
    """Returns whether any callback function or class listens to an event of sampling."""
    classes = force_list(config.callbacks_class)
    return any(
        getattr(config, f"callbacks_{event}", None)
        or any(getattr(cls, event, None) is not getattr(RLlibCallback, event) for cls in classes)
        for event in SAMPLING_EVENTS
    )


class CallbackEnv:
    """Wraps a packed environment, to keep a `SingleAgentEpisode` for each slot and run callbacks on it.

    That costs far more than a step, so runners use it only if a callback listens. In those episodes an
    observation is a `Packed` of one state, an action is a choice, and the last step's info holds the
    episode's metrics. LOLS plays its roll-outs in a `variant`, which is not wrapped and runs no callbacks.
    """

    def __init__(self, env: PackedEnv, run_callbacks: Callable[..., None]) -> None:
        self._env = env
        self._run_callbacks = run_callbacks
        self._episodes: dict[int, SingleAgentEpisode] = {}
        self._reported_steps: dict[int, int] = {}  # By slot: the steps of its episode already in a chunk.
        self._ended_chunks: list[SingleAgentEpisode] = []

    def __getattr__(self, name: str) -> object:
        return getattr(self._env, name)

    def reset(self, slot: int, example: int) -> None:
        self._episodes[slot] = SingleAgentEpisode()
        self._reported_steps[slot] = 0
        self._notify("on_episode_created", slot)
        self._env.reset(slot, example)
        self._episodes[slot].add_env_reset(self._env.observe(np.array([slot])), {"example": example})
        self._notify("on_episode_start", slot)

    def step(self, slots: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rewards, statuses = self._env.step(slots, choices)
        for slot, choice, reward, status in np.broadcast(slots, choices, rewards, statuses):
            self._record_step(int(slot), int(choice), float(reward), Status(status))
        return rewards, statuses

    def take_samples(self) -> list[SingleAgentEpisode]:
        """Returns the steps taken since the last call, as one chunk for each episode."""
        running_chunks = [
            self._take_chunk(slot)
            for slot, episode in self._episodes.items()
            if len(episode) > self._reported_steps[slot]
        ]
        samples = self._ended_chunks + running_chunks
        self._ended_chunks = []
        return samples

    def _record_step(self, slot: int, choice: int, reward: float, status: Status) -> None:
        has_ended = status != Status.RUNNING
        self._episodes[slot].add_env_step(
            self._env.observe(np.array([slot])),
            choice,
            reward,
            self._env.metrics(slot) if has_ended else None,
            terminated=status.terminated,
            truncated=has_ended and not status.terminated,
        )
        self._notify("on_episode_step", slot)
        if has_ended:
            self._notify("on_episode_end", slot, prev_episode_chunks=[])
            self._ended_chunks.append(self._take_chunk(slot))

    def _take_chunk(self, slot: int) -> SingleAgentEpisode:
        """Returns the steps of the slot's episode since its last chunk."""
        episode = self._episodes[slot]
        first = self._reported_steps[slot]
        self._reported_steps[slot] = len(episode)
        return episode[first:]

    def _notify(self, event: str, slot: int, **kwargs: object) -> None:
        self._run_callbacks(event, episode=self._episodes[slot], env=self._env, env_index=slot, **kwargs)
