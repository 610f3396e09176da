"""The settings of the array path."""

import copy
import inspect
import math
from dataclasses import replace
from typing import Any, ClassVar, Self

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
from rllib_parse.rllib.budget import DEFAULT_BUDGET, WAIT_MINUTES, Budget
from rllib_parse.rllib.collector import Collector, Explore, OffPolicyCollector
from rllib_parse.rllib.learner import ArrayLearner
from rllib_parse.rllib.module import CandidateModule
from rllib_parse.rllib.nodes import check_unshared
from rllib_parse.rllib.options import LearningOptions, ReturnOptions, attribute_of
from rllib_parse.rllib.rllib_settings import check_settings
from rllib_parse.rllib.runner import ArrayEnvRunner
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.public import public

# By configuration, the first algorithm that names it. As an attribute it would make a cycle of classes, which
# Ray follows for ever when it exports an actor.
ALGORITHM_OF: dict[type, type] = {}
STOCK_BATCH_SIZE = AlgorithmConfig().train_batch_size
FEWEST_ROUNDS = 1000  # Workers enlarge a round only so far as a run keeps about this many.


@public
class ArrayConfig(AlgorithmConfig):
    """Each field of `options_class` is an attribute, which `training()` sets by name as it does RLlib's."""

    options_class: ClassVar[type[LearningOptions]] = ReturnOptions
    default_learner: ClassVar[type[ArrayLearner]] = ArrayLearner
    fixed_encoder: ClassVar[str | None] = None  # For an algorithm that can train no other.
    divided_among_workers: ClassVar[tuple[str, ...]] = ("minibatch_size",)

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(
            algo_class=algo_class or next(filter(None, map(ALGORITHM_OF.get, type(self).__mro__)), None)
        )
        for name, value in self.options_class.default_values().items():
            setattr(self, attribute_of(self.options_class, name), value)
        self.env_runner_cls, self.num_env_runners = ArrayEnvRunner, 0
        self.create_local_env_runner = True  # It stands in while no remote runner is healthy.
        self.env_runner_health_probe_timeout_s = 0.2
        self.sample_timeout_s = None
        self.merge_env_runner_states = self.broadcast_env_runner_states = False
        self._dont_auto_sync_env_runner_states = True
        self.torch_ddp_kwargs = {"find_unused_parameters": True}
        self.budget, self.validations = DEFAULT_BUDGET, 10
        self.steps_per_iteration, self.torch_threads = 2048, 1
        self.workers, self.overlap, self.wait_minutes = 0, False, WAIT_MINUTES
        self.max_lag: int | None = None
        self.observation_boxes: Boxes | None = None  # For a model of RLlib's. The algorithm works them out.

    def training(self, **settings: Any) -> Self:
        stock = inspect.signature(AlgorithmConfig.training).parameters
        for name in [name for name in settings if name not in stock]:
            if name not in vars(self):
                similar = nearest(name, vars(self))
                raise InputError(f"this algorithm has no setting {name!r}; the nearest is {similar!r}")
            setattr(self, name, settings.pop(name))
        if settings.get("train_batch_size") == STOCK_BATCH_SIZE:  # It would pass for one that was not set.
            settings.setdefault("train_batch_size_per_learner", STOCK_BATCH_SIZE // self.learner_total)
        return super().training(**settings)

    def update_from_dict(self, config_dict: Any) -> Self:
        super().update_from_dict(config_dict)
        self.budget = Budget(*self.budget)  # Tune makes a plain tuple of it.
        return self

    def validate(self) -> None:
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
        check_unshared(self.num_learners or self.workers, self.num_gpus_per_learner)
        if not isinstance(self.lr, int | float):
            raise InputError("lr must be one number; final_lr_fraction sets how it falls over the budget")
        super().validate()

    def _check_batch_size(self) -> None:
        if self.batch_steps and self.learns_from_batches_of_replay:
            if self.minibatch_size not in (
                self.options_class.default_values()["batch_size"],
                self.batch_steps,
            ):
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
        family, spec = config.env_config["task"].family, self._rl_module_spec
        if self.model["custom_model"]:
            if spec:
                raise InputError("give either a custom_model or an rl_module_spec, and not both")
            settings = as_dict(self._model_config) | modelv2_settings(self.model, family)
            if (encoder := as_dict(self._model_config).get("encoder")) is not None:
                raise InputError(f"give either a custom_model or the encoder {encoder!r}, and not both")
            config.model, config._model_config = copy.deepcopy(MODEL_DEFAULTS), settings
        elif self.names_user_model:
            model_config = as_dict(self._model_config) | as_dict(spec.model_config)
            config._model_config = module_settings(spec.module_class, model_config, family)
            config._rl_module_spec = replace(spec, module_class=None, model_config=None)
        if self.batch_steps and self.learns_from_batches_of_replay:
            config.minibatch_size = self.batch_steps
        return config

    @property
    def learner_total(self) -> int:
        return self.workers or self.num_learners or 1

    @property
    def episodes_at_once(self) -> int:
        return self.num_envs_per_env_runner * max(1, self.num_env_runners)

    @property
    def batch_steps(self) -> int | None:
        """RLlib's train batch, over all learners, if one was asked for.

        As in RLlib, it is the steps of one update where they are replayed, and otherwise those of a round.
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
        return bool(getattr(self, "replay_capacity", 0))

    def for_worker(self) -> Self:
        """One worker's configuration. The workers divide a round, which grows only if the budget is long.

        A larger batch costs each worker less for a step, but a short run needs all its updates.
        """
        envs, worker = self.num_envs_per_env_runner, self.copy(copy_frozen=False)
        if self.batch_steps:  # The user has chosen the batch, so it does not grow.
            share = 1 / self.workers
            worker.train_batch_size_per_learner = math.ceil(self.batch_steps * share)
            worker.num_envs_per_env_runner = math.ceil(envs * share)
        else:
            rounds = (self.budget.steps or math.inf) / (envs * self.rollout_fragment_length)
            growth = max(1, round(min(self.workers, rounds / FEWEST_ROUNDS)))
            worker.num_envs_per_env_runner = max(
                round(envs * growth / self.workers), min(envs, self.fewest_envs)
            )
            share = worker.num_envs_per_env_runner / envs
        for name in self.divided_among_workers:
            setattr(worker, name, getattr(self, name) and math.ceil(getattr(self, name) * share))
        worker.workers, worker.lr = 0, self.lr * (share * self.workers) ** 0.5  # Adam's square-root rule.
        return worker

    @property
    def fewest_envs(self) -> int:
        """In a worker. With fewer, it would spend most of its time on calling its model."""
        return 8

    def check_fits(self, env: PackedEnv, model_kind: type) -> None:
        """Raises an `InputError` if the algorithm cannot train such a model in this environment."""

    def get_default_learner_class(self) -> type[ArrayLearner]:
        return self.default_learner

    @property
    def allowed_lag(self) -> int:
        """In rounds. Small ones may lag further, and so share calls, unless the lag would cost learning."""
        round_steps = self.num_env_runners * self.num_envs_per_env_runner * self.round_length
        usual = 8 if round_steps <= 256 and not self.is_on_policy else 2
        return (self.max_lag or usual) if self.overlap else 0

    @property
    def is_on_policy(self) -> bool:
        return not self.learns_from_replay and self.explorer(0) is sampled_choices

    @property
    def learns_from_replay(self) -> bool:
        """Whether runners hand over whole episodes, rather than each round's steps."""
        return False

    @property
    def sampling_env_config(self) -> dict[str, Any]:
        return self.env_config

    def collector(self, env: PackedEnv, model: Model, stream: np.random.Generator) -> Collector:
        return (OffPolicyCollector if self.overlap and self.is_on_policy else Collector)(
            env, model, self.num_envs_per_env_runner, stream
        )

    def explorer(self, progress: float) -> Explore:
        """How runners choose from the scores."""
        return sampled_choices

    @property
    def model_settings(self) -> dict[str, Any]:
        spec = self._rl_module_spec
        return self.model_config | as_dict(spec and spec.model_config)

    @property
    def _model_config_auto_includes(self) -> dict[str, Any]:
        return {"task": self.env_config.get("task"), "observation_boxes": self.observation_boxes}

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(module_class=CandidateModule)
