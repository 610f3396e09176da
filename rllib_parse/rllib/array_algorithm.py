"""The training loop of our algorithms, which pass packed arrays between RLlib's runners and learners.

Training is a series of rounds. In each, the runners take a few steps in every episode slot, `minibatches`
chooses what to learn from, and the learners take gradient steps on that. One of RLlib's iterations is as many
rounds as make `steps_per_iteration` steps. Weights and checkpoints are in array_state.py.
"""

import math
import time
from collections import Counter
from functools import cached_property
from statistics import fmean
from typing import ClassVar

import numpy as np
import ray
import torch
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, EVALUATION_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger
from ray.tune import PlacementGroupFactory

from rllib_parse.core.metrics import summarise
from rllib_parse.evaluation.agents import play_policy
from rllib_parse.nn.weights import numpy_weights
from rllib_parse.rllib.array_config import ALGORITHM_BY_CONFIG, ArrayConfig
from rllib_parse.rllib.array_state import ArrayAlgorithmState, AveragedModel
from rllib_parse.rllib.collector import Rollout
from rllib_parse.rllib.experience import Fragment, SerializedFragments, split_evenly
from rllib_parse.rllib.learner import Minibatches
from rllib_parse.rllib.module import check_model_settings, is_rllib_model, observation_boxes
from rllib_parse.rllib.overlap import RoundQueue
from rllib_parse.rllib.runner import RoundRequest, RoundResult, SpacesById, spaces_by_id
from rllib_parse.rllib.worker_group import WorkerGroup
from rllib_parse.rllib.workers import Iteration, WorkerPool, means_by_name, worker_bundle
from rllib_parse.utils import ray_internals
from rllib_parse.utils.public import public
from rllib_parse.utils.types import Results, Settings


@public
class ArrayAlgorithm(ArrayAlgorithmState):
    """The base class of our RLlib algorithms, which alternate rounds of sampling and learning.

    A new algorithm subclasses `LearningOptions`, `ArrayLearner`, `ArrayConfig` and this class, as `A2C` does.
    Here it need only set `config_class`. To replay experience, it also overrides `minibatches`.

    Attributes:
        config_class: The class of the algorithm's configuration.
        counters: The steps, episodes and seconds of training so far.
        rng: The generator to shuffle and replay with. Its state is saved in checkpoints.
        learner_count: The number of learners, which is 1 for a local one.
        average: The running mean of the weights, once `average_fraction` has started it.
        worker_pool: In a driver that has `workers`, the actors that train in its place. Otherwise None.
        worker_group: The workers that this process averages gradients with. Outside a worker, only itself.
    """

    config_class: ClassVar[type[ArrayConfig]] = ArrayConfig

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "config_class" in vars(cls):
            ALGORITHM_BY_CONFIG.setdefault(cls.config_class, cls)

    @classmethod
    def get_default_config(cls) -> ArrayConfig:
        return cls.config_class(cls)

    @classmethod
    def default_resource_request(cls, config: ArrayConfig | Settings) -> PlacementGroupFactory:
        """Returns what Tune must reserve for a trial. With workers, the driver itself needs nothing."""
        full_config = cls.get_default_config().update_from_dict(config)
        if not full_config.workers:
            return super().default_resource_request(full_config)
        worker_bundles = [worker_bundle(full_config)] * full_config.workers
        return PlacementGroupFactory([{}, *worker_bundles], full_config.placement_strategy)

    def setup(self, config: ArrayConfig) -> None:
        """Resolves the configuration, and starts the runners and learners, or the workers."""
        # Only the driver reads a corpus. Other processes get the task inside the configuration.
        self.config = config = config.resolved()
        if is_rllib_model(config.model_settings):
            config.observation_boxes = config.observation_boxes or observation_boxes(config.env_config)
        check_model_settings(config.model_settings)
        self.worker_group = WorkerGroup()
        self.worker_pool = None
        if config.workers:
            self.worker_pool = WorkerPool(self, type(self), config)
            config.num_gpus_per_learner = 0  # The driver's learner only holds the workers' state.
        config.freeze()
        torch.set_num_threads(config.torch_threads)
        with ray_internals.assumed_spaces(spaces_by_id(config.observation_boxes)):
            super().setup(config)
        del self.spaces  # Uncovers the property below.
        self.rng = np.random.default_rng(config.seed)
        self.learner_count = max(1, config.num_learners)
        self.average = None
        self._weights_are_fetched = False
        self._weights_version = 0  # The number of rounds that have been learnt from.
        self._queue = RoundQueue(self.env_runner_group, config.allowed_lag)
        if not config.num_learners:
            self.env_runner.model = self._call_learner(lambda learner: learner.model)

    @cached_property
    def spaces(self) -> SpacesById:
        """Gymnasium's spaces. They are computed on first use, since that means measuring every sentence."""
        return self.env_runner.get_spaces()

    def _learning_device(self) -> str:
        if not self.worker_pool:
            return super()._learning_device()
        self.worker_pool.wait_until_ready(self.counters)
        counts = Counter(self.worker_pool.devices)
        return ", ".join(
            name if count == 1 else f"{name} in {count} workers" for name, count in counts.items()
        )

    def cleanup(self) -> None:
        if self.worker_pool:
            self.worker_pool.stop()
        super().cleanup()

    def join(self, worker_group: WorkerGroup) -> None:
        """Makes this algorithm one of a group of workers, which average their gradients."""
        self.worker_group = worker_group
        self._call_learner(lambda learner: setattr(learner, "worker_group", worker_group))

    def minibatches(self, fragments: list[Fragment], new_steps: int) -> Minibatches:
        """Chooses what to learn from after a round of sampling. By default, it shuffles and splits the round.

        Args:
            fragments: The round's experience.
            new_steps: The number of steps in the round. In a worker it is the mean over all workers, so that
                all make the same number of minibatches.

        Returns:
            A list of fragments for each minibatch. Their number must be a multiple of `learner_count`, and
            may be 0.
        """
        updates = max(1, round(new_steps / (self.config.minibatch_size or math.inf)))
        order = self.rng.permutation(len(fragments))
        return split_evenly([fragments[index] for index in order], updates * self.learner_count)

    def extra_metrics(self) -> dict[str, float]:
        """Returns figures, by name, to add to `learning` in each iteration's result."""
        return {}

    def training_step(self) -> None:
        """Trains for `steps_per_iteration` steps in each worker, and logs to RLlib's metrics."""
        first_step = self.counters.steps
        iteration = self.iterate(first_step + self.config.steps_per_iteration * max(1, self.config.workers))
        self.ended_episodes += iteration.episodes
        self._learning_metrics = iteration.learning
        steps_key = (ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME)
        self.metrics.log_value(steps_key, self.counters.steps - first_step, reduce="lifetime_sum")
        if iteration.callback_metrics:
            self.metrics.aggregate(iteration.callback_metrics, key=ENV_RUNNER_RESULTS)
        if iteration.episodes:
            self.metrics.log_dict(_rllib_episode_means(iteration.episodes), key=ENV_RUNNER_RESULTS, window=1)

    def _after_step(self, result: Results) -> None:
        result["learning"] = self._learning_metrics

    def iterate(self, until: int) -> Iteration:
        """Runs rounds of sampling and learning, here or in the workers. It always runs at least one.

        Args:
            until: The value of `counters.steps` to stop at. Reaching the end of the budget also stops it, and
                so does `should_stop`.

        Returns:
            The metrics of those rounds.
        """
        if self.worker_pool:
            self.counters, iteration = self.worker_pool.iterate(self.counters, until)
            return iteration
        began_within_budget = self.progress < 1
        self._begin_iteration()
        while True:
            minibatches = self._sample_round()
            if minibatches:
                losses = self.learner_group.update(**self._update_arguments(minibatches))
                self._after_update(losses)
            self._update_average()
            has_spent_budget = began_within_budget and self.progress == 1
            if self.counters.steps >= until or has_spent_budget or self.should_stop():
                return self._iteration_metrics()

    def _begin_iteration(self) -> None:
        self._clocked_at = time.monotonic()
        self._episode_metrics: list[dict[str, float]] = []
        self._losses: list[dict[str, float]] = []
        self._lags: list[int] = []
        self._callback_metrics: list[Results] = []

    def _iteration_metrics(self) -> Iteration:
        learning = {"lr": self._lr, **means_by_name(self._losses)}
        if self.config.overlap:
            learning["lag"] = fmean(self._lags)
        return Iteration(self._episode_metrics, learning | self.extra_metrics(), self._callback_metrics)

    def _sample_round(self) -> Minibatches:
        """Advances the schedules, samples a round, counts it, and returns the minibatches to learn from."""
        config, counters, group = self.config, self.counters, self.worker_group
        counters.explored = max(counters.explored, self.progress)
        self._lr = config.lr * (1 - (1 - config.final_lr_fraction) * self.progress)

        started_at = time.perf_counter()
        rollouts = self._sample()
        local_steps = sum(rollout.steps for rollout in rollouts)
        episodes = [episode for rollout in rollouts for episode in rollout.episodes]
        self._episode_metrics += episodes
        total_steps, total_episodes = group.record_round(
            steps=local_steps,
            episodes=len(episodes),
            length=local_steps / config.num_envs_per_env_runner,
            seconds=time.perf_counter() - started_at,
        )
        counters.steps += total_steps
        counters.episodes += total_episodes

        fragments = [fragment for rollout in rollouts for fragment in rollout.fragments]
        minibatches = self.minibatches(fragments, total_steps // group.size)
        # Workers take as many gradient steps as the one with the fewest, which may have nothing to replay
        # yet. They also agree on the time, so that under a budget of minutes they all stop together.
        self._add_elapsed_time()
        minibatch_count, counters.seconds = group.gather(len(minibatches), counters.seconds).min(0).tolist()
        return minibatches[: int(minibatch_count)]

    def _update_arguments(self, minibatches: Minibatches) -> dict[str, object]:
        """Returns the keywords for `LearnerGroup.update`, with the minibatches dealt among the learners."""
        timesteps = {"steps": self.counters.steps, "lr": self._lr, "progress": self.counters.explored}
        if not self.config.num_learners:
            return {"batch": minibatches, "timesteps": timesteps}
        batches = [
            [SerializedFragments(fragments) for fragments in minibatches[learner :: self.learner_count]]
            for learner in range(self.learner_count)
        ]
        return {"batches": batches, "timesteps": timesteps}

    def _after_update(self, losses: list[dict[str, float]]) -> None:
        """Records what each learner logged in the round, and that the weights have changed."""
        self._losses += losses
        self._weights_are_fetched = False
        self._weights_version += 1

    def _update_average(self) -> None:
        fraction = self.config.average_fraction
        if fraction and self.progress >= 1 - fraction:
            self.average = self.average or AveragedModel(self.current_model())
            self.average.add(self.current_model())

    def _sample(self) -> list[Rollout]:
        """Returns one rollout from each healthy remote runner, or else one from the local runner."""
        results = self._sample_remotely() or [self._sample_locally()]
        self._lags += [self._weights_version - result.weights_version for result in results]
        self._callback_metrics += [result.callback_metrics for result in results if result.callback_metrics]
        return [result.rollout for result in results]

    def _sample_locally(self) -> RoundResult:
        self.current_model()  # Fetches any remote learner's weights into the local runner.
        max_length = self._remaining_length(runners=self.worker_group.size)
        length, seconds = self.worker_group.round_limits(self.config.round_length, max_length)
        return self.env_runner.sample_round(self._round_request(length), seconds)

    def _sample_remotely(self) -> list[RoundResult]:
        """Requests as many rounds as the queue and the budget allow, and returns the oldest round."""
        runners = self.env_runner_group.num_healthy_remote_workers()
        weights = None
        while runners and self._queue.has_room and (lengths := self._next_round_lengths(runners)):
            weights = weights or ray.put(numpy_weights(self.current_model()))
            steps = sum(lengths) * runners * self.config.num_envs_per_env_runner
            self._queue.request([self._round_request(length) for length in lengths], weights, steps)
        return self._queue.take()

    def _next_round_lengths(self, runners: int) -> list[int]:
        """Returns the length of each round of the next remote call. They stop at the end of a step budget."""
        length = self.config.round_length
        total = int(min(length * self._queue.rounds_per_call, self._remaining_length(runners)))
        return [min(length, total - start) for start in range(0, total, length)]

    def _remaining_length(self, runners: int) -> float:
        """Returns the steps per slot that would use up a step budget. Infinite with none, or a spent one."""
        remaining_steps = (self.budget.steps or 0) - self.counters.steps
        if remaining_steps <= 0:
            return math.inf
        slots = runners * self.config.num_envs_per_env_runner
        return math.ceil((remaining_steps - self._queue.pending_steps) / slots)

    def _round_request(self, length: int) -> RoundRequest:
        return RoundRequest(length, self.counters.explored, self.counters.steps, self._weights_version)

    @classmethod
    def _should_create_evaluation_env_runners(cls, eval_config: AlgorithmConfig) -> bool:
        return False

    def _evaluate_on_local_env_runner(self, env_runner: EnvRunner) -> tuple[None, int, int, list]:
        """Implements RLlib's `evaluate()`: plays each sentence of the validation split once, greedily."""
        policy = self.policy()
        overrides = dict(self.config.evaluation_config or {}).get("env_config") or {}
        episodes = play_policy(policy, policy.make_env(**{"split": "validation", **overrides}))
        results = (
            summarise(episodes, policy.task.family.metrics)
            | _rllib_episode_means(episodes)
            | {"num_episodes": len(episodes)}
        )
        logger = MetricsLogger(root=False)
        logger.log_dict({name: value for name, value in results.items() if value is not None}, window=1)
        self.metrics.aggregate([logger.reduce()], key=(EVALUATION_RESULTS, ENV_RUNNER_RESULTS))
        steps = int(sum(episode["steps"] for episode in episodes))
        return None, steps, steps, []


def _rllib_episode_means(episodes: list[dict[str, float]]) -> dict[str, float]:
    """Returns the mean return and length under RLlib's names, which users' Tune scripts look for."""
    return {
        "episode_return_mean": fmean(episode["return"] for episode in episodes),
        "episode_len_mean": fmean(episode["steps"] for episode in episodes),
    }
