"""The array path: an Algorithm that moves whole arrays between RLlib's runner and learner groups.

A new algorithm subclasses `ArrayConfig`, `ArrayLearner` and `ArrayAlgorithm`; see a2c.py.
"""

import math
from statistics import fmean
from typing import Any, Self

import numpy as np
import ray
import torch
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME

from rllib_parse.envs.protocol import PackedEnv
from rllib_parse.envs.registry import make_packed
from rllib_parse.errors import InputError
from rllib_parse.models.groups import drawn_choices
from rllib_parse.models.scorer import Model, load_weights, numpy_weights
from rllib_parse.training.algorithm import ParsingAlgorithm
from rllib_parse.training.averaging import AveragedModel
from rllib_parse.training.budget import DEFAULT_BUDGET
from rllib_parse.training.collector import Collector, Explore, Rollout
from rllib_parse.training.experience import Fragment, deal, step_count
from rllib_parse.training.learner import Minibatches
from rllib_parse.training.module import CandidateModule
from rllib_parse.training.runner import ArrayEnvRunner


class ArrayConfig(AlgorithmConfig):
    """`training()` sets any of a subclass's attributes by name, as well as RLlib's."""

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class)
        self.env_runner_cls = ArrayEnvRunner
        self.num_env_runners, self.num_envs_per_env_runner, self.rollout_fragment_length = 0, 32, 16
        self.create_local_env_runner = True  # It stands in while no remote runner is healthy.
        self.env_runner_health_probe_timeout_s = 0.2
        self.sample_timeout_s = None
        self.merge_env_runner_states = self.broadcast_env_runner_states = False
        self._dont_auto_sync_env_runner_states = True
        self.torch_ddp_kwargs = {"find_unused_parameters": True}
        self.lr, self.gamma, self.lambda_, self.grad_clip = 2e-3, 0.5, 0.0, 1.0
        self.final_lr_fraction, self.average_fraction, self.weight_decay = 0.1, 0.0, 0.0
        self.budget, self.validations = DEFAULT_BUDGET, 10
        self.steps_per_iteration, self.torch_threads = 2048, 1

    def training(self, **settings: Any) -> Self:
        stock = vars(AlgorithmConfig())
        for name in [name for name in settings if name in vars(self) and name not in stock]:
            setattr(self, name, settings.pop(name))
        return super().training(**settings)

    def validate(self) -> None:
        if self.evaluation_interval or self.evaluation_num_env_runners:
            raise InputError("RLlib's evaluation runners are not used here: set training(validations=N)")
        if not isinstance(self.lr, int | float):
            raise InputError("lr must be one number; final_lr_fraction sets how it falls over the budget")
        super().validate()

    @property
    def learns_from_replay(self) -> bool:
        """Whether runners hand over whole episodes, rather than each round's steps."""
        return False

    def collector(self, env: PackedEnv, model: Model, stream: np.random.Generator) -> Collector:
        return Collector(env, model, self.num_envs_per_env_runner, stream)

    def explorer(self, progress: float) -> Explore:
        """How runners choose from the scores."""
        return drawn_choices

    @property
    def model_settings(self) -> dict[str, Any]:
        spec = self._rl_module_spec
        return self.model_config | ((spec.model_config or {}) if spec else {})

    @property
    def _model_config_auto_includes(self) -> dict[str, Any]:
        return {"task": self.env_config.get("task")}

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(module_class=CandidateModule)


class ArrayAlgorithm(ParsingAlgorithm):
    def setup(self, config: Any) -> None:
        # Only the driver reads a corpus. Workers get the task inside the configuration.
        self.config = config = config.copy(copy_frozen=False)
        config.env_config = make_packed(config.env, **config.env_config).arguments
        config.freeze()
        torch.set_num_threads(config.torch_threads)
        super().setup(config)
        # RLlib's seeding turns this on. What we use is deterministic on a CPU without it, and faster.
        torch.use_deterministic_algorithms(False)
        self.stream = np.random.default_rng(config.seed)
        self.learner_count = max(1, config.num_learners)
        self._weights_are_fetched = False
        self.average: AveragedModel | None = None
        if not config.num_learners:
            self.env_runner.model = self._ask_learner(lambda learner: learner.model)

    def minibatches(self, fragments: list[Fragment], new_steps: int) -> Minibatches:
        """What to learn from after a round of sampling: a multiple of `learner_count` minibatches."""
        updates = max(1, round(step_count(fragments) / (self.config.minibatch_size or math.inf)))
        order = self.stream.permutation(len(fragments))
        return deal([fragments[index] for index in order], updates * self.learner_count)

    def extra_metrics(self) -> dict[str, float]:
        return {}

    def training_step(self) -> None:
        config, counters, was_over = self.config, self.counters, self.progress == 1
        first_step = counters.steps
        self._losses: list[dict[str, float]] = []
        while counters.steps - first_step < config.steps_per_iteration and (was_over or self.progress < 1):
            counters.explored = max(counters.explored, self.progress)
            self._lr = config.lr * (1 - (1 - config.final_lr_fraction) * self.progress)
            rollouts = self._sample()
            new_steps = sum(rollout.steps for rollout in rollouts)
            episodes = [episode for rollout in rollouts for episode in rollout.episodes]
            counters.steps, counters.episodes = counters.steps + new_steps, counters.episodes + len(episodes)
            self.ended_episodes += episodes
            self._learn(
                self.minibatches([one for rollout in rollouts for one in rollout.fragments], new_steps)
            )
            if config.average_fraction and self.progress >= 1 - config.average_fraction:
                self.average = self.average or AveragedModel(self.current_model())
                self.average.add(self.current_model())
            self.clock()
            if self.should_stop():
                break
        key = (ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME)
        self.metrics.log_value(key, counters.steps - first_step, reduce="lifetime_sum")
        if self.ended_episodes:  # Under RLlib's usual names, for users' own Tune scripts.
            means = {
                f"episode_{theirs}_mean": fmean(episode[ours] for episode in self.ended_episodes)
                for theirs, ours in (("return", "return"), ("len", "steps"))
            }
            self.metrics.log_dict(means, key=ENV_RUNNER_RESULTS, window=1)

    def count(self, result: dict[str, Any]) -> None:
        names = self._losses[0] if self._losses else ()
        losses = {name: fmean(one[name] for one in self._losses) for name in names}
        result["learning"] = {"lr": self._lr, **losses, **self.extra_metrics()}

    def _sample(self) -> list[Rollout]:
        runners, length = self.env_runner_group, self.config.rollout_fragment_length
        if (left := (self.budget.steps or 0) - self.counters.steps) > 0:
            width = max(1, runners.num_healthy_remote_workers()) * self.config.num_envs_per_env_runner
            length = min(length, math.ceil(left / width))
        call: dict[str, Any] = {
            "length": length,
            "progress": self.counters.explored,
            "steps": self.counters.steps,
        }
        rollouts = []
        if runners.num_healthy_remote_workers():
            weights = ray.put(numpy_weights(self.current_model()))
            rollouts = runners.foreach_env_runner(
                lambda runner: runner.sample(**call, weights=weights), local_env_runner=False
            )
        if not rollouts:
            self.current_model()
            rollouts = [self.env_runner.sample(**call)]
        return rollouts

    def _learn(self, minibatches: Minibatches) -> None:
        if not minibatches:
            return
        shares = [minibatches[learner :: self.learner_count] for learner in range(self.learner_count)]
        data = {"batches": shares} if self.config.num_learners else {"batch": shares[0]}
        self._losses += self.learner_group.update(
            **data, timesteps={"steps": self.counters.steps, "lr": self._lr}
        )
        self._weights_are_fetched = False

    def current_model(self) -> Model:
        """The local runner's model, which is the learner's own unless that is remote."""
        if self.config.num_learners and not self._weights_are_fetched:
            weights = self._ask_learner(lambda learner: learner.numpy_weights())
            load_weights(self.env_runner.model, weights)
            self._weights_are_fetched = True
        return self.env_runner.model

    def policy_model(self) -> Model:
        # A longer budget moves the stretch that is averaged, so a resumed run may be short of it again.
        if self.progress < 1 - self.config.average_fraction:
            self.average = None
        return self.average.model if self.average else self.current_model()

    def model_settings(self) -> dict[str, Any]:
        return self.config.model_settings

    def _ask_learner(self, question: Any) -> Any:
        return next(iter(self.learner_group.foreach_learner(question, remote_actor_ids=[0]))).get()

    def get_checkpointable_components(self) -> list[tuple[str, Any]]:
        return [
            (name, part)
            for name, part in super().get_checkpointable_components()
            if part is self.learner_group
        ]

    def get_state(self, components: Any = None, **keywords: Any) -> dict[str, Any]:
        state = super().get_state(components, **keywords)
        if components:
            return state
        if self.average:
            state["average"] = self.average.count, numpy_weights(self.average.model)
        return state | {"stream": self.stream.bit_generator.state}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._weights_are_fetched = False
        if "stream" in state:
            self.stream.bit_generator.state = state["stream"]
        if "average" in state:
            self.average = AveragedModel(self.current_model())
            self.average.count, weights = state["average"]
            load_weights(self.average.model, weights)
