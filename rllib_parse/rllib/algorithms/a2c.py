"""A2C: one policy-gradient step on each round of fresh experience."""

import math
from typing import ClassVar

import numpy as np
from torch import Tensor

from rllib_parse import migrations
from rllib_parse.core.options import inherited, option
from rllib_parse.core.protocol import PackedEnv
from rllib_parse.nn.groups import group_sum, log_softmax
from rllib_parse.nn.interface import Model
from rllib_parse.rllib.array_algorithm import ArrayAlgorithm
from rllib_parse.rllib.array_config import ArrayConfig
from rllib_parse.rllib.collector import Collector, Explore, Round, WholeCollector
from rllib_parse.rllib.experience import Fragment, Steps, weighted_mean
from rllib_parse.rllib.learner import ArrayLearner, Minibatches
from rllib_parse.rllib.options import LearningOptions, ReturnOptions
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.public import public


class A2COptions(ReturnOptions):
    defaults: ClassVar = {"envs_per_runner": 16, "rollout_length": 8, "td_lambda": 0.5}

    rollout_length: int = inherited(
        ReturnOptions, "rollout_length", lambda own: own.samples and "with --samples"
    )
    value_coeff: float = option(0.25, "The weight of the value loss.", sets="vf_loss_coeff", ge=0)
    entropy_coeff: float = option(0.01, "The weight of the entropy bonus.", ge=0)
    samples: int = option(
        0, "Play this many whole episodes of an example, for a leave-one-out baseline.", ge=0
    )


@public
class A2CLearner(ArrayLearner):
    def loss(self, steps: Steps) -> Tensor:
        logits, values = self.score(steps, values=True)
        assert values is not None
        log_probabilities = log_softmax(logits, steps.batch.candidates)
        taken = log_probabilities[steps.taken]
        importance = steps.importance(taken)
        errors = (
            steps.returns(values, self.config.gamma, self.config.lambda_, importance) - values[steps.state]
        )
        advantages = steps.leave_one_out(self.config.samples) if self.config.samples > 1 else errors.detach()
        policy_loss = -weighted_mean(taken * advantages, importance)
        return self.total_loss(steps, policy_loss, errors, log_probabilities, importance)

    def total_loss(
        self,
        steps: Steps,
        policy_loss: Tensor,
        value_errors: Tensor,
        log_probabilities: Tensor,
        importance: Tensor | None = None,
    ) -> Tensor:
        entropy = -group_sum(log_probabilities.exp() * log_probabilities, steps.batch.candidates)[
            steps.state
        ].mean()
        value_loss = weighted_mean(value_errors.square(), importance)
        self.log(value_loss=value_loss, entropy=entropy)
        if importance is not None:
            self.log(importance=importance.mean())
        return policy_loss + self.config.vf_loss_coeff * value_loss + self.entropy_loss(steps, entropy)

    def entropy_loss(self, steps: Steps, entropy: Tensor) -> Tensor:
        return -self.config.entropy_coeff * entropy


@public
class A2CConfig(ArrayConfig):
    options_class: ClassVar[type[LearningOptions]] = A2COptions
    default_learner: ClassVar[type[ArrayLearner]] = A2CLearner

    def validate(self) -> None:
        if self.samples > self.num_envs_per_env_runner:
            raise InputError(f"{self.samples} samples of an example need as many --envs-per-runner")
        if self.samples and self.batch_steps:
            raise InputError(
                "with --samples, a round is --envs-per-runner whole episodes: give no train batch size"
            )
        if "searches" not in self.options_class.model_fields and migrations.had_restarts(vars(self)):
            raise InputError("this checkpoint has restarts: open a copy from rllib_parse.upgrade_checkpoint")
        super().validate()

    @property
    def fewest_envs(self) -> int:
        return max(super().fewest_envs, self.samples)

    @property
    def is_on_policy(self) -> bool:
        return self.samples > 0 or super().is_on_policy

    def round_at(self, progress: float) -> Round:
        """What a round of whole episodes plays."""
        return Round(self.samples)

    def explorer(self, progress: float) -> Explore:
        return self.round_at(progress) if self.samples else super().explorer(progress)

    def collector(self, env: PackedEnv, model: Model, rng: np.random.Generator) -> Collector:
        if not self.samples:
            return super().collector(env, model, rng)
        return WholeCollector(env, model, self.num_envs_per_env_runner, rng, self.overlap)


@public
class A2C(ArrayAlgorithm):
    config_class: ClassVar[type[ArrayConfig]] = A2CConfig

    def minibatches(self, fragments: list[Fragment], new_steps: int) -> Minibatches:
        """The samples of one example stay together."""
        if not self.config.samples:
            return super().minibatches(fragments, new_steps)
        samples = self.config.round_at(self.counters.explored).samples
        groups = [fragments[first : first + samples] for first in range(0, len(fragments), samples)]
        updates = round(new_steps / (self.config.minibatch_size or math.inf))
        count = max(1, min(updates, len(groups) // self.learner_count)) * self.learner_count
        return [
            [fragment for group in groups[place % len(groups) :: count] for fragment in group]
            for place in range(count)
        ]
