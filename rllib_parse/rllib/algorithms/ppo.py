"""PPO (proximal policy optimisation): several epochs of the clipped objective on each round's experience.

It extends A2C, whose value loss, entropy bonus and `samples` option it shares.
"""

from collections.abc import Iterable
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from rllib_parse.core.options import option
from rllib_parse.nn.groups import log_softmax
from rllib_parse.nn.interface import RewardModel
from rllib_parse.rllib.algorithms.a2c import A2C, A2CConfig, A2CLearner, A2COptions
from rllib_parse.rllib.experience import Batched, OldPolicy, Steps, standardised, weighted_mean
from rllib_parse.rllib.learner import ArrayLearner, Minibatches
from rllib_parse.rllib.options import LearningOptions
from rllib_parse.utils.public import public


class PPOOptions(A2COptions):
    """The options of `--algo ppo`: A2C's, with the number of epochs and the clipping range."""

    defaults: ClassVar = {"envs_per_runner": 32, "rollout_length": 16, "batch_size": 256}

    epochs: int = option(3, "Passes over each round's steps.", sets="num_epochs", ge=1)
    clip: float = option(0.2, "The clipping range.", sets="clip_param", gt=0)


@public
class PPOLearner(A2CLearner):
    """PPO's learner. It has no KL penalty, and does not clip the value loss."""

    def prepare_minibatches(self, minibatches: Minibatches, steps_sampled: int) -> Iterable[Batched]:
        """Sets each minibatch's `old_policy`, and then yields them all in each epoch, in a new order."""
        prepared = [Steps(fragments, self.env, self.model) for fragments in minibatches]
        for steps in prepared:
            steps.old_policy = self._old_policy(steps)
        rng = np.random.default_rng(steps_sampled)
        for _ in range(self.config.num_epochs):
            for index in rng.permutation(len(prepared)):
                yield prepared[index]

    @torch.no_grad()
    def _old_policy(self, steps: Steps) -> OldPolicy:
        """Returns the log-probabilities, returns and advantages, which stay fixed through the epochs."""
        config = self.config
        logits, values = self.model.eval()(steps.batch, values=True)
        taken_log_probabilities = log_softmax(logits, steps.batch.candidates)[steps.taken]
        if isinstance(self.model, RewardModel):
            steps.learned_rewards = self.model.appraise(steps.batch, steps.reward_inputs).rewards
        importance = steps.importance(taken_log_probabilities)
        returns = steps.returns(values, config.gamma, config.lambda_, importance)
        if config.samples > 1:
            advantages = steps.leave_one_out(config.samples)
        else:
            advantages = standardised(returns - values[steps.state])
        return OldPolicy(taken_log_probabilities, returns, advantages, importance)

    def loss(self, steps: Steps) -> Tensor:
        """Computes the clipped surrogate loss, as a mean over steps, plus A2C's value and entropy terms.

            L_policy = -w * min(r * A, clip(r, 1 - clip_param, 1 + clip_param) * A)

        The ratio r is π(a|s) / π_old(a|s). A is the GAE advantage, standardised within the minibatch, or with
        `samples` above 1 the leave-one-out advantage. The weight w is 1, or V-trace's importance weight if
        the runners' weights lag. A minibatch with no `old_policy` is learnt from only once, and gets A2C's
        loss.

        Args:
            steps: The minibatch.

        Returns:
            The loss, as a scalar.
        """
        old_policy = steps.old_policy
        if old_policy is None:
            return super().loss(steps)
        logits, values = self.score(steps, values=True)
        assert values is not None
        log_probabilities = log_softmax(logits, steps.batch.candidates)
        ratio = (log_probabilities[steps.taken] - old_policy.log_probabilities).exp()
        clipped_ratio = ratio.clamp(1 - self.config.clip_param, 1 + self.config.clip_param)
        surrogate = torch.minimum(ratio * old_policy.advantages, clipped_ratio * old_policy.advantages)
        policy_loss = -weighted_mean(surrogate, old_policy.importance)
        value_errors = old_policy.returns - values[steps.state]
        self.log(clip_fraction=(ratio != clipped_ratio).float().mean())
        return self.total_loss(steps, policy_loss, value_errors, log_probabilities, old_policy.importance)


@public
class PPOConfig(A2CConfig):
    """The configuration of `PPO`. It has an attribute for each field of `PPOOptions`."""

    options_class: ClassVar[type[LearningOptions]] = PPOOptions
    default_learner: ClassVar[type[ArrayLearner]] = PPOLearner


@public
class PPO(A2C):
    """Proximal policy optimisation. Build it from a `PPOConfig`. `PPOLearner.loss` gives its loss."""

    config_class = PPOConfig
