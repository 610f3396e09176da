"""The array path's EnvRunner."""

import math
import time
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
import ray
import torch
from gymnasium import spaces
from ray import cloudpickle
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env import INPUT_ENV_SINGLE_SPACES, INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils import force_list

from rllib_parse.core.protocol import PackedEnv
from rllib_parse.core.registry import make_packed
from rllib_parse.core.unpacking import Boxes, spaces_of
from rllib_parse.nn.building import model_of
from rllib_parse.nn.weights import load_weights
from rllib_parse.rllib.callbacks import ReportingEnv, has_sampling_callbacks
from rllib_parse.rllib.collector import Collector, Rollout
from rllib_parse.rllib.experience import Fragment, Shipment
from rllib_parse.rllib.module import observation_boxes
from rllib_parse.utils.public import public


class Report(NamedTuple):
    rollout: Rollout
    version: int  # Of the weights that it was played with: the rounds that they had learnt from.
    metrics: dict[str, Any] | None  # What callbacks have logged.


def spaces_by_id(boxes: Boxes | None) -> dict[str, tuple[spaces.Space, spaces.Space]]:
    """Returns the spaces under each of RLlib's ids. With no boxes, they are bare."""
    single: Any = spaces_of(boxes) if boxes else (spaces.Space(), spaces.Space())
    return dict.fromkeys([INPUT_ENV_SPACES, INPUT_ENV_SINGLE_SPACES, DEFAULT_MODULE_ID], single)


@public
class ArrayEnvRunner(EnvRunner):
    """Every call brings the weights and the schedule, so a restarted runner has nothing to restore."""

    def __init__(self, *, config: Any, **keywords: Any) -> None:
        super().__init__(config=config, **keywords)
        torch.use_deterministic_algorithms(False)  # As in `ArrayLearner.build`.
        if self.worker_index:
            torch.set_num_threads(max(1, int(config.num_cpus_per_env_runner)))
        self.env = make_packed(config.env, **config.sampling_env_config)
        self.model = model_of(config.model_settings)
        self._collector: Collector | None = None
        self._snapshot: dict[str, Any] | None = None
        self._reporting: ReportingEnv | None = None
        if has_sampling_callbacks(config):
            self._callbacks = [make() for make in force_list(config.callbacks_class)]
            self._reporting = ReportingEnv(
                self.env, lambda *event, **own: self._announce(*event, **own, rl_module=self.module)
            )
            self._announce("on_environment_created", env=self.env, env_context=config.env_config)

    def _announce(self, event: str, **keywords: Any) -> None:
        keywords |= {"env_runner": self, "metrics_logger": self.metrics}
        make_callback(
            event, self._callbacks, getattr(self.config, f"callbacks_{event}", None), kwargs=keywords
        )

    @cached_property
    def module(self) -> Any:
        """An RLModule around this runner's model."""
        with torch.random.fork_rng(devices=[]):
            module = self.config.get_rl_module_spec(spaces=self.get_spaces()).build()
        module.model = self.model
        return module

    def report(self, version: int, **call: Any) -> Report:
        """`sample`, with all else that the algorithm needs to hear."""
        rollout = self.sample(**call)
        return Report(rollout, version, self.get_metrics() if self._reporting else None)

    def pickled_reports(self, calls: list[dict[str, Any]], weights: Any) -> bytes:
        """A round for each call. Ray is several times slower than pickle at sending so many small arrays."""
        load_weights(self.model, ray.get(weights))
        reports = []
        for rollout, version, metrics in (self.report(**call) for call in calls):
            reports.append(Report(rollout._replace(fragments=Shipment(rollout.fragments)), version, metrics))
        return cloudpickle.dumps(reports)

    def sample(
        self, length: int = 1, progress: float = 1.0, steps: int = 0, seconds: float = math.inf
    ) -> Rollout:
        """`steps` is the number that all runners have taken. The round is cut short after `seconds`."""
        if self._collector is None:
            # With the steps in its seed, a restarted runner does not repeat its episodes.
            seed = None if self.config.seed is None else [self.config.seed, self.worker_index, steps]
            self._collector = self.config.collector(
                cast(PackedEnv, self._reporting or self.env), self.model, np.random.default_rng(seed)
            )
            if self._snapshot:
                self._collector.resume(self._snapshot)
        self._collector.deadline = time.perf_counter() + seconds
        explore, is_replayed = self.config.explorer(progress), self.config.learns_from_replay
        # A train batch may be longer than a fragment, and is then made of several.
        longest = self.config.rollout_fragment_length if self.config.batch_steps else length
        pieces = [
            self._collector.collect(min(longest, length - done), explore, is_replayed)
            for done in range(0, length, longest)
        ]
        rollout = Rollout(
            [self._with_clipped_rewards(fragment) for piece in pieces for fragment in piece.fragments],
            [episode for piece in pieces for episode in piece.episodes],
            sum(piece.steps for piece in pieces),
        )
        if self._reporting:
            self._announce("on_sample_end", samples=self._reporting.samples())
        return rollout

    def _with_clipped_rewards(self, fragment: Fragment) -> Fragment:
        """As in RLlib, `clip_rewards=True` keeps only the sign. Episodes' metrics have the true rewards."""
        if not (limit := self.config.clip_rewards):
            return fragment
        rewards = np.sign(fragment.rewards) if limit is True else fragment.rewards.clip(-limit, limit)
        return fragment._replace(rewards=rewards)

    def snapshot(self) -> dict[str, Any] | None:
        """The episodes that are under way, so that a resumed run goes on as if it had never stopped."""
        return self._collector.snapshot(self.config.learns_from_replay) if self._collector else self._snapshot

    def resume(self, snapshot: dict[str, Any] | None) -> None:
        self._collector, self._snapshot = None, snapshot

    def get_metrics(self) -> dict[str, Any]:
        return self.metrics.reduce()

    def get_spaces(self) -> dict[str, tuple[spaces.Space, spaces.Space]]:
        """Returns Gymnasium's spaces, which the module takes."""
        return spaces_by_id(self._boxes)

    @cached_property
    def _boxes(self) -> Boxes | None:
        return self.config.observation_boxes or observation_boxes(self.config.env_config)

    def assert_healthy(self) -> None:
        assert self.env.examples

    def get_state(self, *_: Any, **__: Any) -> dict[str, Any]:
        return {}

    def set_state(self, state: Any) -> None:
        """RLlib's own broadcasts carry nothing that `sample` is not given."""
