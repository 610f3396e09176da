"""The RLlib configuration of our algorithms: its settings, its checks, and the sizes that follow from it."""

import copy
import inspect
import math
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.models import MODEL_DEFAULTS

from rllib_parse.core.options import nearest
from rllib_parse.core.protocol import PackedEnv
from rllib_parse.core.registry import make_packed
from rllib_parse.core.unpacking import Boxes
from rllib_parse.nn.groups import sampled_choices
from rllib_parse.nn.interface import Model
from rllib_parse.nn.rllib_config import as_dict, modelv2_settings, module_settings
from rllib_parse.rllib.collector import Collector, Explore, OffPolicyCollector
from rllib_parse.rllib.learner import ArrayLearner
from rllib_parse.rllib.module import CandidateModule
from rllib_parse.rllib.options import (
    DEFAULT_BUDGET,
    WAIT_MINUTES,
    Budget,
    LearningOptions,
    ReturnOptions,
    config_attribute_of,
)
from rllib_parse.rllib.rllib_settings import check_settings
from rllib_parse.rllib.runner import ArrayEnvRunner
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.public import public
from rllib_parse.utils.types import Settings

# For each configuration class, the first algorithm that names it as its `config_class`. An attribute of the
# configuration would make a cycle of classes, which Ray follows for ever when it exports an actor.
ALGORITHM_BY_CONFIG: dict[type, type] = {}
STOCK_BATCH_SIZE = AlgorithmConfig().train_batch_size
MIN_ROUNDS = 1000  # Workers enlarge a round only as long as the run keeps about this many rounds.


@public
class ArrayConfig(AlgorithmConfig):
    """The base class of our algorithms' configurations.

    Each field of `options_class` becomes an attribute. `training()` sets those by name, as it does RLlib's
    settings and the instance attributes below.

    Args:
        algo_class: The algorithm to build. By default, the one whose `config_class` this is.

    Attributes:
        options_class: The algorithm's options. A subclass sets this and the next three on the class.
        default_learner: The algorithm's learner.
        fixed_encoder: The encoder of an algorithm that can train no other.
        divided_among_workers: The settings that are totals over all workers.
        budget: How long to train.
        validations: The number of validations, evenly spaced over the budget.
        validation_sample: The most sentences that a validation plays, or 0 for the whole split.
        steps_per_iteration: The steps that each worker, or the one process, takes in a call of `train()`.
        torch_threads: The threads of each process that learns.
        workers: The number of processes that each sample and learn, or 0 for none.
        overlap: Whether remote runners sample while the learner learns.
        max_lag: With `overlap`, the most rounds by which a runner's weights may lag. See `allowed_lag`.
        wait_minutes: How long to wait for an autoscaler to add a node.
        observation_boxes: Gymnasium's spaces, for a model of RLlib's. The algorithm computes them.
    """

    options_class: ClassVar[type[LearningOptions]] = ReturnOptions
    default_learner: ClassVar[type[ArrayLearner]] = ArrayLearner
    fixed_encoder: ClassVar[str | None] = None
    divided_among_workers: ClassVar[tuple[str, ...]] = ("minibatch_size",)

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class or self._registered_algorithm())
        for name, value in self.options_class.default_values().items():
            setattr(self, config_attribute_of(self.options_class, name), value)

        # RLlib's settings. Our runners have no connector states to synchronise.
        self.env_runner_cls = ArrayEnvRunner
        self.num_env_runners = 0
        self.create_local_env_runner = True  # It stands in while no remote runner is healthy.
        self.env_runner_health_probe_timeout_s = 0.2
        self.sample_timeout_s = None
        self.merge_env_runner_states = False
        self.broadcast_env_runner_states = False
        self._dont_auto_sync_env_runner_states = True
        self.torch_ddp_kwargs = {"find_unused_parameters": True}

        # Our own settings.
        self.budget = DEFAULT_BUDGET
        self.validations = 10
        self.validation_sample = 0
        self.steps_per_iteration = 2048
        self.torch_threads = 1
        self.workers = 0
        self.overlap = False
        self.wait_minutes = WAIT_MINUTES
        self.max_lag: int | None = None
        self.observation_boxes: Boxes | None = None

    @classmethod
    def _registered_algorithm(cls) -> type | None:
        """Returns the algorithm of this class, or else that of its nearest base that has one."""
        return next((ALGORITHM_BY_CONFIG[base] for base in cls.__mro__ if base in ALGORITHM_BY_CONFIG), None)

    def training(self, **settings: object) -> Self:
        """Sets RLlib's training settings, the algorithm's options, and this class's attributes.

        Args:
            **settings: The new values, by the name of the attribute.

        Returns:
            This configuration.

        Raises:
            InputError: If there is no such setting.
        """
        rllib_names = inspect.signature(AlgorithmConfig.training).parameters
        our_names = [name for name in settings if name not in rllib_names]
        for name in our_names:
            if name not in vars(self):
                similar = nearest(name, vars(self))
                raise InputError(f"this algorithm has no setting {name!r}; the nearest is {similar!r}")
            setattr(self, name, settings.pop(name))
        if settings.get("train_batch_size") == STOCK_BATCH_SIZE:  # `batch_steps` would take it for unset.
            settings.setdefault("train_batch_size_per_learner", STOCK_BATCH_SIZE // self.learner_total)
        return super().training(**settings)

    def update_from_dict(self, config_dict: AlgorithmConfig | Settings) -> Self:
        super().update_from_dict(config_dict)
        self.budget = Budget(*self.budget)  # Tune makes a plain tuple of it.
        return self

    def validate(self) -> None:
        """Checks the settings.

        Raises:
            InputError: If some conflict, or if one of RLlib's has been changed and would be ignored.
        """
        if self.names_user_model:  # RLlib would refuse a custom_model on this stack.
            self.resolved().validate()
            return
        if not self.in_evaluation:  # RLlib's copy for evaluation has changes of its own.
            check_settings(self, ArrayConfig())
            self._check_batch_size()
        if self.overlap and not (self.num_env_runners or self.in_evaluation):
            raise InputError(
                "overlap needs a runner to sample meanwhile: add --env-runners 1, or --no-overlap"
            )
        if self.workers and (self.num_env_runners or self.num_learners):
            raise InputError(
                "workers sample and learn for themselves: leave out --env-runners and --learners"
            )
        if not isinstance(self.lr, int | float):
            raise InputError("lr must be one number; final_lr_fraction sets how it falls over the budget")
        super().validate()

    def _check_batch_size(self) -> None:
        """Raises `InputError` if RLlib's train batch size conflicts with our options."""
        if self.batch_steps and self.learns_from_batches_of_replay:
            default_size = self.options_class.default_values()["batch_size"]
            if self.minibatch_size not in (default_size, self.batch_steps):
                raise InputError(
                    "with replay, train_batch_size_per_learner and --batch-size (minibatch_size) both set "
                    "the steps of an update: give only one"
                )
        elif self.batch_steps and self.batch_steps < self.episodes_at_once:
            raise InputError(
                f"a batch of {self.batch_steps} steps is less than one step of each of the "
                f"{self.episodes_at_once} episodes that are played at once: lower --envs-per-runner"
            )

    @property
    def names_user_model(self) -> bool:
        """Whether a user's model is named in one of RLlib's ways, and not yet among our model options."""
        module_class = getattr(self._rl_module_spec, "module_class", None) or CandidateModule
        return bool(self.model["custom_model"]) or not issubclass(module_class, CandidateModule)

    def resolved(self) -> Self:
        """Returns a copy with the task in `env_config`, and with any user's model among our model options."""
        config = self.copy(copy_frozen=False)
        config.env_config = make_packed(self.env, **self.env_config).arguments
        family = config.env_config["task"].family
        spec = self._rl_module_spec
        model_config = as_dict(self._model_config)
        if self.model["custom_model"]:
            if spec:
                raise InputError("give either a custom_model or an rl_module_spec, and not both")
            settings = model_config | modelv2_settings(self.model, family)
            if (encoder := model_config.get("encoder")) is not None:
                raise InputError(f"give either a custom_model or the encoder {encoder!r}, and not both")
            config.model = copy.deepcopy(MODEL_DEFAULTS)
            config.rl_module(model_config=settings)
        elif self.names_user_model:
            settings = module_settings(spec.module_class, model_config | as_dict(spec.model_config), family)
            config.rl_module(
                model_config=settings, rl_module_spec=replace(spec, module_class=None, model_config=None)
            )
        if self.batch_steps and self.learns_from_batches_of_replay:
            config.minibatch_size = self.batch_steps
        return config

    @property
    def learner_total(self) -> int:
        """The number of processes that learn."""
        return self.workers or self.num_learners or 1

    @property
    def episodes_at_once(self) -> int:
        """The number of episode slots, over all runners."""
        return self.num_envs_per_env_runner * max(1, self.num_env_runners)

    @property
    def batch_steps(self) -> int | None:
        """RLlib's train batch size over all learners, or None if it has not been set.

        As in RLlib, it is the steps of one gradient step with a replay buffer, and otherwise of a round.
        """
        if self._train_batch_size_per_learner:
            return self._train_batch_size_per_learner * self.learner_total
        return None if self.train_batch_size == STOCK_BATCH_SIZE else self.train_batch_size

    @property
    def round_length(self) -> int:
        """The steps that each episode slot takes in a round."""
        if self.batch_steps and not self.learns_from_batches_of_replay:
            return math.ceil(self.batch_steps / self.episodes_at_once)
        return self.rollout_fragment_length

    @property
    def learns_from_batches_of_replay(self) -> bool:
        """Whether minibatches are drawn from a replay buffer."""
        return bool(getattr(self, "replay_capacity", 0))

    def for_worker(self) -> Self:
        """Returns the configuration of one worker.

        The workers divide one process's round among them. A larger round would cost each less per step, but a
        short run needs all its gradient steps, so the round grows only if the budget is long.
        """
        worker = self.copy(copy_frozen=False)
        envs = self.num_envs_per_env_runner
        if self.batch_steps:  # The user has chosen the batch size, so it does not grow.
            share = 1 / self.workers
            worker.train_batch_size_per_learner = math.ceil(self.batch_steps * share)
            worker.num_envs_per_env_runner = math.ceil(envs * share)
        else:
            rounds = (self.budget.steps or math.inf) / (envs * self.rollout_fragment_length)
            growth = max(1, round(min(self.workers, rounds / MIN_ROUNDS)))
            min_envs = min(envs, self.fewest_envs)
            worker.num_envs_per_env_runner = max(round(envs * growth / self.workers), min_envs)
            share = worker.num_envs_per_env_runner / envs
        for name in self.divided_among_workers:
            if total := getattr(self, name):
                setattr(worker, name, math.ceil(total * share))
        worker.workers = 0
        # For Adam, the learning rate grows with the square root of the batch size.
        worker.lr = self.lr * (share * self.workers) ** 0.5
        return worker

    @property
    def fewest_envs(self) -> int:
        """The fewest episode slots for a worker. With fewer, the overhead of calling its model dominates."""
        return 8

    def check_fits(self, env: PackedEnv, model_kind: type) -> None:
        """Checks that the algorithm can train a model in an environment. By default, any will do.

        Args:
            env: The environment that a run is to train in.
            model_kind: The class of its model or encoder.

        Raises:
            InputError: If the algorithm cannot.
        """

    def get_default_learner_class(self) -> type[ArrayLearner]:
        return self.default_learner

    @property
    def allowed_lag(self) -> int:
        """The most rounds by which a runner's weights may lag behind the learner's.

        By default, small rounds may lag further so that they can share remote calls, but not for an on-policy
        algorithm, which would learn less.
        """
        if not self.overlap:
            return 0
        if self.max_lag:
            return self.max_lag
        round_steps = self.num_env_runners * self.num_envs_per_env_runner * self.round_length
        return 8 if round_steps <= 256 and not self.is_on_policy else 2

    @property
    def is_on_policy(self) -> bool:
        """Whether the loss assumes that the choices were sampled from the current policy."""
        return not self.learns_from_replay and self.explorer(0) is sampled_choices

    @property
    def learns_from_replay(self) -> bool:
        """Whether runners hand over whole episodes, rather than each round's steps."""
        return False

    @property
    def sampling_env_config(self) -> Settings:
        """The keywords of the runners' environments. By default they are `env_config`."""
        return self.env_config

    def collector(self, env: PackedEnv, model: Model, rng: np.random.Generator) -> Collector:
        """Builds the collector that plays a runner's episodes.

        Args:
            env: The runner's environment.
            model: The model that acts.
            rng: The generator for drawing examples and exploring.

        Returns:
            A collector with `num_envs_per_env_runner` slots.
        """
        collector_class = OffPolicyCollector if self.overlap and self.is_on_policy else Collector
        return collector_class(env, model, self.num_envs_per_env_runner, rng)

    def explorer(self, progress: float) -> Explore:
        """Returns the rule by which runners choose. By default they sample from the softmax of the scores.

        Args:
            progress: The fraction of the budget that has been used.

        Returns:
            A function from the scores [candidates], the candidates and a generator to the choices [states].
        """
        return sampled_choices

    @property
    def model_settings(self) -> Settings:
        """The model's options, with the task under the key `task`."""
        spec = self._rl_module_spec
        return self.model_config | as_dict(spec and spec.model_config)

    @property
    def _model_config_auto_includes(self) -> Settings:
        return {"task": self.env_config.get("task"), "observation_boxes": self.observation_boxes}

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(module_class=CandidateModule)
