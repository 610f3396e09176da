"""A2C (advantage actor-critic): one policy-gradient step on each minibatch of fresh experience.

With `samples`, a round plays several whole episodes of each example, and their mean return is the baseline.
That suits environments whose reward comes only at the end.
"""

import math
from typing import ClassVar

import numpy as np
from torch import Tensor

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
    """The options of `--algo a2c`. PPO's and Restarts' extend them."""

    defaults: ClassVar = {"envs_per_runner": 16, "rollout_length": 8, "td_lambda": 0.5}

    rollout_length: int = inherited(
        ReturnOptions, "rollout_length", lambda options: options.samples and "with --samples"
    )
    value_coeff: float = option(0.25, "The weight of the value loss.", sets="vf_loss_coeff", ge=0)
    entropy_coeff: float = option(0.01, "The weight of the entropy bonus.", ge=0)
    samples: int = option(
        0, "Play this many whole episodes of an example, for a leave-one-out baseline.", ge=0
    )


@public
class A2CLearner(ArrayLearner):
    """A2C's learner, whose loss is a policy gradient, a value loss and an entropy bonus."""

    def loss(self, steps: Steps) -> Tensor:
        """Computes the actor-critic loss, as a mean over steps.

            L = -w * A * log π(a|s) + vf_loss_coeff * w * (G - V(s))² - entropy_coeff * H(π(.|s))

        G is the λ-return, and the advantage A is G - V(s), with no gradient. With `samples` above 1, A is the
        episode's standardised leave-one-out advantage. The weight w is 1, or V-trace's importance weight if
        the runners' weights lag.

        Args:
            steps: The minibatch.

        Returns:
            The loss, as a scalar.
        """
        config = self.config
        logits, values = self.score(steps, values=True)
        assert values is not None
        log_probabilities = log_softmax(logits, steps.batch.candidates)
        taken_log_probabilities = log_probabilities[steps.taken]
        importance = steps.importance(taken_log_probabilities)
        returns = steps.returns(values, config.gamma, config.lambda_, importance)
        value_errors = returns - values[steps.state]
        advantages = steps.leave_one_out(config.samples) if config.samples > 1 else value_errors.detach()
        policy_loss = -weighted_mean(taken_log_probabilities * advantages, importance)
        return self.total_loss(steps, policy_loss, value_errors, log_probabilities, importance)

    def total_loss(
        self,
        steps: Steps,
        policy_loss: Tensor,
        value_errors: Tensor,
        log_probabilities: Tensor,
        importance: Tensor | None = None,
    ) -> Tensor:
        """Adds the value loss and the entropy term to a policy loss, and logs both.

        Args:
            steps: The minibatch.
            policy_loss: A scalar.
            value_errors: [steps]: each return, minus the value of the state that the step was taken from.
            log_probabilities: [candidates]: the policy's, within each state.
            importance: [steps]: V-trace's importance weights, if the runners' weights lag.

        Returns:
            `policy_loss + vf_loss_coeff * mean(importance * value_errors²) + entropy_loss`, as a scalar.
        """
        negative_entropies = group_sum(log_probabilities.exp() * log_probabilities, steps.batch.candidates)
        entropy = -negative_entropies[steps.state].mean()
        value_loss = weighted_mean(value_errors.square(), importance)
        self.log(value_loss=value_loss, entropy=entropy)
        if importance is not None:
            self.log(importance=importance.mean())
        return policy_loss + self.config.vf_loss_coeff * value_loss + self.entropy_loss(steps, entropy)

    def entropy_loss(self, steps: Steps, entropy: Tensor) -> Tensor:
        """Computes the entropy term of the loss.

        Args:
            steps: The minibatch.
            entropy: A scalar: the policy's mean entropy over its steps, in nats.

        Returns:
            `-entropy_coeff * entropy`, as a scalar.
        """
        return -self.config.entropy_coeff * entropy


@public
class A2CConfig(ArrayConfig):
    """The configuration of `A2C`. It has an attribute for each field of `A2COptions`."""

    options_class: ClassVar[type[LearningOptions]] = A2COptions
    default_learner: ClassVar[type[ArrayLearner]] = A2CLearner

    def validate(self) -> None:
        """Checks the settings.

        Raises:
            InputError: If `samples` conflicts with the size of a round.
        """
        if self.samples > self.num_envs_per_env_runner:
            raise InputError(f"{self.samples} samples of an example need as many --envs-per-runner")
        if self.samples and self.batch_steps:
            raise InputError(
                "with --samples, a round is --envs-per-runner whole episodes: give no train batch size"
            )
        super().validate()

    @property
    def fewest_envs(self) -> int:
        """The fewest episode slots for a worker, which must hold all the samples of one example."""
        return max(super().fewest_envs, self.samples)

    @property
    def is_on_policy(self) -> bool:
        return self.samples > 0 or super().is_on_policy

    def round_at(self, progress: float) -> Round:
        """Returns the plan of a round of whole episodes. It is used only with `samples`.

        Args:
            progress: The fraction of the budget that has been used.
        """
        return Round(self.samples)

    def explorer(self, progress: float) -> Explore:
        return self.round_at(progress) if self.samples else super().explorer(progress)

    def collector(self, env: PackedEnv, model: Model, rng: np.random.Generator) -> Collector:
        if not self.samples:
            return super().collector(env, model, rng)
        return WholeCollector(env, model, self.num_envs_per_env_runner, rng, is_off_policy=self.overlap)


@public
class A2C(ArrayAlgorithm):
    """Advantage actor-critic. Build it from an `A2CConfig`. `A2CLearner.loss` gives its loss."""

    config_class: ClassVar[type[ArrayConfig]] = A2CConfig

    def minibatches(self, fragments: list[Fragment], new_steps: int) -> Minibatches:
        """Splits a round into minibatches. With `samples`, the episodes of one example stay together.

        The leave-one-out baseline needs them all in one minibatch, and adjacent.
        """
        if not self.config.samples:
            return super().minibatches(fragments, new_steps)
        samples = self.config.round_at(self.counters.explored).samples
        by_example = [fragments[start : start + samples] for start in range(0, len(fragments), samples)]
        wanted_updates = round(new_steps / (self.config.minibatch_size or math.inf))
        updates = max(1, min(wanted_updates, len(by_example) // self.learner_count))
        minibatch_count = updates * self.learner_count
        minibatches = []
        for index in range(minibatch_count):
            first_example = index % len(by_example)  # With more learners than examples, some repeat.
            examples = by_example[first_example::minibatch_count]
            minibatches.append([episode for episodes in examples for episode in episodes])
        return minibatches
