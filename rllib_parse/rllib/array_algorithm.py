"""The array path: an Algorithm that moves whole arrays between RLlib's runner and learner groups.

A new algorithm subclasses `LearningOptions`, `ArrayLearner`, `ArrayConfig` and `ArrayAlgorithm`; see a2c.py.
"""

import json
import math
import time
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar
from unittest import mock

import numpy as np
import ray
import torch
from ray.rllib.core import COMPONENT_METRICS_LOGGER, DEFAULT_MODULE_ID
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, EVALUATION_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger
from ray.tune import PlacementGroupFactory
from ray.tune.result import TRAINING_ITERATION

from rllib_parse import migrations
from rllib_parse.core.run_files import POLICY_FOLDER, SETTINGS
from rllib_parse.core.summary import summarise
from rllib_parse.evaluation.agents import play_policy
from rllib_parse.nn.interface import Model
from rllib_parse.nn.policy import load_policy
from rllib_parse.nn.weights import load_weights, numpy_weights
from rllib_parse.rllib.algorithm import ParsingAlgorithm
from rllib_parse.rllib.array_config import ALGORITHM_OF, ArrayConfig
from rllib_parse.rllib.averaging import AveragedModel
from rllib_parse.rllib.collector import Rollout
from rllib_parse.rllib.experience import Fragment, Shipment, split_evenly
from rllib_parse.rllib.learner import Minibatches
from rllib_parse.rllib.module import check_model_settings, is_rllib_model, observation_boxes
from rllib_parse.rllib.overlap import RoundQueue
from rllib_parse.rllib.runner import Report, spaces_by_id
from rllib_parse.rllib.snapshots import resume_from, take_snapshots
from rllib_parse.rllib.worker_group import Iteration, Team, means_by_name
from rllib_parse.rllib.workers import Workers, worker_bundle
from rllib_parse.utils.files import reading
from rllib_parse.utils.public import public


def _usual_means(episodes: list[dict[str, float]]) -> dict[str, float]:
    """Under RLlib's own names, for users' Tune scripts."""
    return {
        f"episode_{theirs}_mean": fmean(episode[ours] for episode in episodes)
        for theirs, ours in (("return", "return"), ("len", "steps"))
    }


@public
class ArrayAlgorithm(ParsingAlgorithm):
    config_class: ClassVar[type[ArrayConfig]] = ArrayConfig

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "config_class" in vars(cls):
            ALGORITHM_OF.setdefault(cls.config_class, cls)

    @classmethod
    def get_default_config(cls) -> ArrayConfig:
        return cls.config_class(cls)

    @classmethod
    def default_resource_request(cls, config: Any) -> Any:
        config = cls.get_default_config().update_from_dict(config)
        if not config.workers:
            return super().default_resource_request(config)
        return PlacementGroupFactory(
            [{}, *[worker_bundle(config)] * config.workers], config.placement_strategy
        )

    def setup(self, config: Any) -> None:
        # Only the driver reads a corpus. Workers get the task inside the configuration.
        self.config = config = config.resolved()
        if is_rllib_model(config.model_settings):
            config.observation_boxes = config.observation_boxes or observation_boxes(config.env_config)
        check_model_settings(config.model_settings)
        self.team, self.worker_group = Team(), Workers(self, config) if config.workers else None
        if config.workers:
            config.num_gpus_per_learner = 0  # The driver's learner only holds their state.
        config.freeze()
        torch.set_num_threads(config.torch_threads)
        with mock.patch.object(
            EnvRunnerGroup, "get_spaces", lambda _: spaces_by_id(config.observation_boxes)
        ):
            super().setup(config)
        del self.spaces
        self.stream = np.random.default_rng(config.seed)
        self.learner_count = max(1, config.num_learners)
        self._weights_are_fetched, self._version = False, 0
        self._queue = RoundQueue(self.env_runner_group, config.allowed_lag)
        self.average: AveragedModel | None = None
        if not config.num_learners:
            self.env_runner.model = self._ask_learner(lambda learner: learner.model)

    @cached_property
    def spaces(self) -> Any:
        """Gymnasium's spaces. They measure every sentence, so `setup` does without them if the model can."""
        return self.env_runner.get_spaces()

    def _learning_device(self) -> str:
        if not self.worker_group:
            return super()._learning_device()
        self.worker_group.wait_until_ready()
        return ", ".join(self.worker_group.devices)

    def cleanup(self) -> None:
        if self.worker_group:
            self.worker_group.stop()
        super().cleanup()

    def join(self, team: Team) -> None:
        """Makes this one of several workers."""
        self.team = team
        self._ask_learner(lambda learner: setattr(learner, "team", team))

    def minibatches(self, fragments: list[Fragment], new_steps: int) -> Minibatches:
        """What to learn from after a round of sampling: a multiple of `learner_count` minibatches.

        Among workers, `new_steps` is their mean, so that all make as many.
        """
        updates = max(1, round(new_steps / (self.config.minibatch_size or math.inf)))
        order = self.stream.permutation(len(fragments))
        return split_evenly([fragments[index] for index in order], updates * self.learner_count)

    def extra_metrics(self) -> dict[str, float]:
        return {}

    def training_step(self) -> None:
        first_step = self.counters.steps
        episodes, self._learning, logged = (self.worker_group or self).iterate(
            first_step + self.config.steps_per_iteration * max(1, self.config.workers)
        )
        self.ended_episodes += episodes
        key = (ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME)
        self.metrics.log_value(key, self.counters.steps - first_step, reduce="lifetime_sum")
        if logged:
            self.metrics.aggregate(logged, key=ENV_RUNNER_RESULTS)
        if episodes:
            self.metrics.log_dict(_usual_means(episodes), key=ENV_RUNNER_RESULTS, window=1)

    def count(self, result: dict[str, Any]) -> None:
        result["learning"] = self._learning

    def iterate(self, until: int) -> Iteration:
        """Rounds of sampling and learning, up to that many steps in all, or to the end of the budget."""
        was_over, self._clocked_at = self.progress == 1, time.monotonic()
        self._losses: list[dict[str, float]] = []
        self._lags: list[int] = []
        self._logged: list[dict[str, Any]] = []
        episodes = self._round()
        while self.counters.steps < until and (was_over or self.progress < 1) and not self.should_stop():
            episodes += self._round()
        lag = {"lag": fmean(self._lags)} if self.config.overlap else {}
        learning = {"lr": self._lr, **means_by_name(self._losses), **lag, **self.extra_metrics()}
        return Iteration(episodes, learning, self._logged)

    def _round(self) -> list[dict[str, float]]:
        """Returns the episodes that it ended."""
        config, counters, team = self.config, self.counters, self.team
        counters.explored = max(counters.explored, self.progress)
        self._lr = config.lr * (1 - (1 - config.final_lr_fraction) * self.progress)
        started, rollouts = time.perf_counter(), self._sample()
        own_steps = sum(rollout.steps for rollout in rollouts)
        episodes = [episode for rollout in rollouts for episode in rollout.episodes]
        steps, ended = team.note_round(
            own_steps,
            len(episodes),
            own_steps / config.num_envs_per_env_runner,
            time.perf_counter() - started,
        )
        counters.steps, counters.episodes = counters.steps + steps, counters.episodes + ended
        fragments = [one for rollout in rollouts for one in rollout.fragments]
        minibatches = self.minibatches(fragments, steps // team.size)
        # A worker may have nothing to replay yet. And under a budget of minutes, all must stop together.
        self.clock()
        updates, counters.seconds = team.gather(len(minibatches), counters.seconds).min(0).tolist()
        self._learn(minibatches[: int(updates)])
        if config.average_fraction and self.progress >= 1 - config.average_fraction:
            self.average = self.average or AveragedModel(self.current_model())
            self.average.add(self.current_model())
        return episodes

    def _sample(self) -> list[Rollout]:
        reports = self._sample_remotely()
        if not reports:
            self.current_model()
            most = self._length_left(runners=self.team.size)
            length, seconds = self.team.allowance(self.config.round_length, most)
            reports = [self.env_runner.report(**self._call(length), seconds=seconds)]
        self._lags += [self._version - report.version for report in reports]
        self._logged += [report.metrics for report in reports if report.metrics]
        return [report.rollout for report in reports]

    def _sample_remotely(self) -> list[Report]:
        """Fills the queue with rounds under the latest weights, as far as the budget goes, and takes one."""
        runners, weights = self.env_runner_group.num_healthy_remote_workers(), None
        while runners and self._queue.has_room and (lengths := self._lengths(runners)):
            weights = weights or ray.put(numpy_weights(self.current_model()))
            steps = sum(lengths) * runners * self.config.num_envs_per_env_runner
            self._queue.ask([self._call(length) for length in lengths], weights, steps)
        return self._queue.take()

    def _lengths(self, runners: int) -> list[int]:
        """Those of the next request's rounds, which stop at the end of a budget of steps."""
        length = self.config.round_length
        total = int(min(length * self._queue.rounds_a_request, self._length_left(runners)))
        return [min(length, total - done) for done in range(0, total, length)]

    def _length_left(self, runners: int) -> float:
        """The steps of each slot that would end a budget of steps."""
        if (left := (self.budget.steps or 0) - self.counters.steps) <= 0:
            return math.inf
        return math.ceil((left - self._queue.steps) / (runners * self.config.num_envs_per_env_runner))

    def _call(self, length: int) -> dict[str, Any]:
        counters = self.counters
        return {
            "length": length,
            "progress": counters.explored,
            "steps": counters.steps,
            "version": self._version,
        }

    def _learn(self, minibatches: Minibatches) -> None:
        if not minibatches:
            return
        shares = [minibatches[learner :: self.learner_count] for learner in range(self.learner_count)]
        data: dict[str, Any] = {"batch": shares[0]}
        if self.config.num_learners:
            data = {"batches": [list(map(Shipment, share)) for share in shares]}
        timesteps = {"steps": self.counters.steps, "lr": self._lr, "progress": self.counters.explored}
        self._losses += self.learner_group.update(**data, timesteps=timesteps)
        self._weights_are_fetched, self._version = False, self._version + 1

    def current_model(self) -> Model:
        """The local runner's model, which is the learner's own unless that is remote."""
        self._catch_up()
        if self.config.num_learners and not self._weights_are_fetched:
            weights = self._ask_learner(lambda learner: learner.numpy_weights())
            load_weights(self.env_runner.model, weights)
            self._weights_are_fetched = True
        return self.env_runner.model

    def policy_model(self) -> Model:
        self._catch_up()
        # A longer budget moves the stretch that is averaged, so a resumed run may be short of it again.
        if self.progress < 1 - self.config.average_fraction:
            self.average = None
        return self.average.model if self.average else self.current_model()

    def model_settings(self) -> dict[str, Any]:
        return self.config.model_settings

    def get_module(self, module_id: str = DEFAULT_MODULE_ID) -> Any:
        self.current_model()
        return self.env_runner.module if module_id == DEFAULT_MODULE_ID else None

    def get_weights(self, policies: Any = None) -> dict[str, Any]:
        self._catch_up()
        return super().get_weights(policies)

    def set_weights(self, weights: dict[str, Any]) -> None:
        self._catch_up()
        self._change_state()
        self.learner_group.set_weights(weights)
        self.average = None

    def begin_again(self, weights: dict[str, np.ndarray]) -> None:
        """Gives the model other weights, and the optimiser a fresh start."""
        self._change_state()
        self.learner_group.foreach_learner(lambda learner: learner.begin_again(weights))
        self.average = None

    def _catch_up(self) -> None:
        if self.worker_group:
            self.worker_group.catch_up()

    def _change_state(self) -> None:
        """Whatever other processes have made of the state so far no longer counts."""
        self._queue.discard()
        self._weights_are_fetched = False
        if self.worker_group:
            self.worker_group.follow_driver()

    @classmethod
    def _should_create_evaluation_env_runners(cls, eval_config: Any) -> bool:
        return False

    def _evaluate_on_local_env_runner(self, env_runner: Any) -> tuple[None, int, int, list]:
        """What RLlib's `evaluate()` plays: each sentence of the validation split once, greedily."""
        policy, given = self.policy(), dict(self.config.evaluation_config or {}).get("env_config") or {}
        episodes = play_policy(policy, policy.make_env(**{"split": "validation", **given}))
        results = (
            summarise(episodes, policy.task.family.metrics)
            | _usual_means(episodes)
            | {"num_episodes": len(episodes)}
        )
        logger = MetricsLogger(root=False)
        logger.log_dict({name: value for name, value in results.items() if value is not None}, window=1)
        self.metrics.aggregate([logger.reduce()], key=(EVALUATION_RESULTS, ENV_RUNNER_RESULTS))
        steps = int(sum(episode["steps"] for episode in episodes))
        return None, steps, steps, []

    def _ask_learner(self, question: Any) -> Any:
        return next(iter(self.learner_group.foreach_learner(question, remote_actor_ids=[0]))).get()

    def _restore_ours(self, folder: Path) -> None:
        super()._restore_ours(folder)
        with reading(folder / POLICY_FOLDER / SETTINGS) as data:
            is_cut = migrations.has_cut_table_keys(json.loads(data))
        if is_cut:
            table = numpy_weights(load_policy(folder).model)
            self.set_weights({DEFAULT_MODULE_ID: {f"model.{name}": array for name, array in table.items()}})

    def save_to_path(self, *arguments: Any, **keywords: Any) -> str:
        self._catch_up()
        return super().save_to_path(*arguments, **keywords)

    def get_checkpointable_components(self) -> list[tuple[str, Any]]:
        return [
            (name, part)
            for name, part in super().get_checkpointable_components()
            if part is self.learner_group
        ]

    def get_state(self, components: Any = None, **keywords: Any) -> dict[str, Any]:
        self._catch_up()
        state = super().get_state(components, **keywords)
        if components:
            return state
        if self.average:
            state["average"] = self.average.count, numpy_weights(self.average.model)
        if self._resumes_exactly:
            state["snapshots"] = take_snapshots(self)
        return state | {"stream": self.stream.bit_generator.state}

    @property
    def _resumes_exactly(self) -> bool:
        """Overlapped runners are ahead of a checkpoint, and workers' rounds follow the clock."""
        return not (self.config.overlap or self.worker_group or self.team.size > 1)

    def training_state(self) -> dict[str, Any]:
        """What passes between the driver and its workers. Each keeps its own records and random streams."""
        own = COMPONENT_METRICS_LOGGER, TRAINING_ITERATION, "snapshots", "stream"
        return {name: part for name, part in self.get_state().items() if name not in own}

    def set_state(self, state: dict[str, Any]) -> None:
        migrations.algorithm_state(state)
        self._change_state()
        super().set_state(state)
        if "stream" in state:
            self.stream.bit_generator.state = state["stream"]
        if "snapshots" in state and self._resumes_exactly:
            resume_from(state["snapshots"], self)
        if "average" in state:
            self.average = AveragedModel(self.current_model())
            self.average.count, weights = state["average"]
            load_weights(self.average.model, weights)
