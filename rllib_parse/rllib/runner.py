"""The RLlib `EnvRunner` of our algorithms, which samples rounds from one packed environment."""

import math
import time
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
import ray
import torch
from gymnasium import spaces
from ray import ObjectRef, cloudpickle
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module.rl_module import RLModule
from ray.rllib.env import INPUT_ENV_SINGLE_SPACES, INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils import force_list
from ray.rllib.utils.typing import StateDict

from rllib_parse.core.protocol import PackedEnv
from rllib_parse.core.registry import make_packed
from rllib_parse.core.unpacking import Boxes, spaces_of
from rllib_parse.nn.building import model_from_config
from rllib_parse.nn.weights import load_weights
from rllib_parse.rllib.callbacks import CallbackEnv, has_sampling_callbacks
from rllib_parse.rllib.collector import Collector, CollectorSnapshot, Rollout
from rllib_parse.rllib.experience import Fragment, SerializedFragments
from rllib_parse.rllib.module import observation_boxes
from rllib_parse.utils.public import public
from rllib_parse.utils.types import Results

SpacesById = dict[str, tuple[spaces.Space, spaces.Space]]  # The observation space and the action space.


class RoundRequest(NamedTuple):
    """What the algorithm asks a runner to sample in one round."""

    length: int  # The steps to take in each slot.
    progress: float  # The point that the exploration schedule has reached.
    steps: int  # The steps that all runners have taken so far.
    weights_version: int  # The number of rounds that the weights have learnt from.


class RoundResult(NamedTuple):
    """A runner's answer to a `RoundRequest`."""

    rollout: Rollout
    weights_version: int
    callback_metrics: Results | None


def spaces_by_id(boxes: Boxes | None) -> SpacesById:
    """Returns the spaces under each of the ids that RLlib looks for. With no boxes, they are placeholders."""
    ids = [INPUT_ENV_SPACES, INPUT_ENV_SINGLE_SPACES, DEFAULT_MODULE_ID]
    if not boxes:
        return dict.fromkeys(ids, (spaces.Space(), spaces.Space()))
    return dict.fromkeys(ids, spaces_of(boxes))


@public
class ArrayEnvRunner(EnvRunner):
    """Plays `num_envs_per_env_runner` episodes at once in one packed environment.

    Every remote call brings the weights and the schedule, so a restarted runner has nothing to restore.

    Args:
        config: An `ArrayConfig`.
        **kwargs: Passed to RLlib's `EnvRunner`.

    Attributes:
        env: The packed environment.
        model: The model that acts.
    """

    def __init__(self, *, config: AlgorithmConfig, **kwargs: object) -> None:
        super().__init__(config=config, **kwargs)
        torch.use_deterministic_algorithms(False)  # As in `ArrayLearner.build`.
        if self.worker_index:
            torch.set_num_threads(max(1, int(config.num_cpus_per_env_runner)))
        self.env = make_packed(config.env, **config.sampling_env_config)
        self.model = model_from_config(config.model_settings)
        self._collector: Collector | None = None  # It is built by the first call of `sample`.
        self._snapshot: CollectorSnapshot | None = None  # What that collector is to resume from.
        self._callback_env: CallbackEnv | None = None
        if has_sampling_callbacks(config):
            self._callbacks = [callback_class() for callback_class in force_list(config.callbacks_class)]
            self._callback_env = CallbackEnv(self.env, self._run_episode_callbacks)
            self._run_callbacks("on_environment_created", env=self.env, env_context=config.env_config)

    @cached_property
    def module(self) -> RLModule:
        """An `RLModule` around this runner's model."""
        with torch.random.fork_rng(devices=[]):
            module = self.config.get_rl_module_spec(spaces=self.get_spaces()).build()
        module.model = self.model
        return module

    def sample(
        self, length: int = 1, progress: float = 1.0, steps: int = 0, seconds: float = math.inf
    ) -> Rollout:
        """Samples one round with the model's current weights.

        Args:
            length: The steps to take in each slot.
            progress: The point that the exploration schedule has reached, from 0 to 1.
            steps: The steps that all runners have taken. On the first call it goes into the seed, so that a
                restarted runner does not repeat its episodes.
            seconds: The time after which the round is cut short.

        Returns:
            The fragments, the metrics of the episodes that ended, and the number of steps taken.
        """
        if self._collector is None:
            self._collector = self._build_collector(steps)
        self._collector.deadline = time.perf_counter() + seconds
        explore = self.config.explorer(progress)
        whole_episodes = self.config.learns_from_replay
        # A train batch may be longer than a fragment, and is then collected in several parts.
        part_length = self.config.rollout_fragment_length if self.config.batch_steps else length
        parts = [
            self._collector.collect(min(part_length, length - start), explore, whole_episodes)
            for start in range(0, length, part_length)
        ]
        rollout = Rollout(
            [self._with_clipped_rewards(fragment) for part in parts for fragment in part.fragments],
            [episode for part in parts for episode in part.episodes],
            sum(part.steps for part in parts),
        )
        if self._callback_env:
            self._run_callbacks("on_sample_end", samples=self._callback_env.take_samples())
        return rollout

    def sample_round(self, request: RoundRequest, seconds: float = math.inf) -> RoundResult:
        """Returns the rollout of `sample`, with the version of its weights and any callbacks' metrics."""
        rollout = self.sample(
            length=request.length, progress=request.progress, steps=request.steps, seconds=seconds
        )
        callback_metrics = self.get_metrics() if self._callback_env else None
        return RoundResult(rollout, request.weights_version, callback_metrics)

    def sample_pickled_rounds(self, requests: list[RoundRequest], weights: ObjectRef) -> bytes:
        """Loads the weights, and returns a pickled list with a `RoundResult` for each request.

        Ray's own serialiser is several times slower than pickle on so many small arrays.
        """
        load_weights(self.model, ray.get(weights))
        results = []
        for request in requests:
            result = self.sample_round(request)
            rollout = result.rollout._replace(fragments=SerializedFragments(result.rollout.fragments))
            results.append(result._replace(rollout=rollout))
        return cloudpickle.dumps(results)

    def _build_collector(self, steps: int) -> Collector:
        seed = None if self.config.seed is None else [self.config.seed, self.worker_index, steps]
        env = cast(PackedEnv, self._callback_env or self.env)
        collector = self.config.collector(env, self.model, np.random.default_rng(seed))
        if self._snapshot:
            collector.resume(self._snapshot)
        return collector

    def _with_clipped_rewards(self, fragment: Fragment) -> Fragment:
        """Applies `clip_rewards`, where True keeps only the sign. Episodes' metrics keep the true rewards."""
        limit = self.config.clip_rewards
        if not limit:
            return fragment
        rewards = np.sign(fragment.rewards) if limit is True else fragment.rewards.clip(-limit, limit)
        return fragment._replace(rewards=rewards)

    def _run_callbacks(self, event: str, **kwargs: object) -> None:
        kwargs |= {"env_runner": self, "metrics_logger": self.metrics}
        functions = getattr(self.config, f"callbacks_{event}", None)
        make_callback(event, self._callbacks, functions, kwargs=kwargs)

    def _run_episode_callbacks(self, event: str, **kwargs: object) -> None:
        self._run_callbacks(event, **kwargs, rl_module=self.module)

    def snapshot(self) -> CollectorSnapshot | None:
        """Returns the episodes under way, so that a resumed run goes on as if it had never stopped."""
        return self._collector.snapshot(self.config.learns_from_replay) if self._collector else self._snapshot

    def resume(self, snapshot: CollectorSnapshot | None) -> None:
        """Has the next `sample` go on from a snapshot, or with None, start new episodes."""
        self._collector = None
        self._snapshot = snapshot

    def get_metrics(self) -> Results:
        """Returns what callbacks have logged since the last call."""
        return self.metrics.reduce()

    def get_spaces(self) -> SpacesById:
        """Returns Gymnasium's spaces, which the module takes."""
        return spaces_by_id(self._boxes)

    @cached_property
    def _boxes(self) -> Boxes | None:
        return self.config.observation_boxes or observation_boxes(self.config.env_config)

    def assert_healthy(self) -> None:
        assert self.env.examples

    def get_state(self, *_: object, **__: object) -> StateDict:
        """Returns nothing for RLlib to synchronise. Checkpoints use `snapshot`."""
        return {}

    def set_state(self, state: StateDict) -> None:
        """Ignores RLlib's broadcasts, since each request brings all that the runner needs."""
