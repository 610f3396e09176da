"""PPO: several epochs of the clipped objective on each round of fresh experience."""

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
    defaults: ClassVar = {"envs_per_runner": 32, "rollout_length": 16, "batch_size": 256}

    epochs: int = option(3, "Passes over each round's steps.", sets="num_epochs", ge=1)
    clip: float = option(0.2, "The clipping range.", sets="clip_param", gt=0)


@public
class PPOLearner(A2CLearner):
    def prepare_minibatches(self, minibatches: Minibatches, steps_sampled: int) -> Iterable[Batched]:
        """Yields every minibatch once in each epoch, in a new order."""
        batches = [Steps(fragments, self.env, self.model) for fragments in minibatches]
        for steps in batches:
            steps.old_policy = self._old_policy(steps)
        rng = np.random.default_rng(steps_sampled)
        for _ in range(self.config.num_epochs):
            for index in rng.permutation(len(batches)):
                yield batches[index]

    @torch.no_grad()
    def _old_policy(self, steps: Steps) -> OldPolicy:
        logits, values = self.model.eval()(steps.batch, values=True)
        taken = log_softmax(logits, steps.batch.candidates)[steps.taken]
        if isinstance(self.model, RewardModel):
            steps.learned_rewards = self.model.appraise(steps.batch, steps.reward_inputs).rewards
        importance = steps.importance(taken)
        returns = steps.returns(values, self.config.gamma, self.config.lambda_, importance)
        samples = self.config.samples
        advantages = (
            steps.leave_one_out(samples) if samples > 1 else standardised(returns - values[steps.state])
        )
        return OldPolicy(taken, returns, advantages, importance)

    def loss(self, steps: Steps) -> Tensor:
        """Returns the clipped objective, or A2C's loss for a minibatch that is learnt from only once."""
        if (before := steps.old_policy) is None:
            return super().loss(steps)
        logits, values = self.score(steps, values=True)
        assert values is not None
        log_probabilities = log_softmax(logits, steps.batch.candidates)
        ratio = (log_probabilities[steps.taken] - before.log_probabilities).exp()
        clipped = ratio.clamp(1 - self.config.clip_param, 1 + self.config.clip_param)
        gains = torch.minimum(ratio * before.advantages, clipped * before.advantages)
        policy_loss, errors = -weighted_mean(gains, before.importance), before.returns - values[steps.state]
        self.log(clip_fraction=(ratio != clipped).float().mean())
        return self.total_loss(steps, policy_loss, errors, log_probabilities, before.importance)


@public
class PPOConfig(A2CConfig):
    options_class: ClassVar[type[LearningOptions]] = PPOOptions
    default_learner: ClassVar[type[ArrayLearner]] = PPOLearner


@public
class PPO(A2C):
    config_class = PPOConfig
