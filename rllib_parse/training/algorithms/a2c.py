"""A2C: one policy-gradient step on each round of fresh experience."""

from torch import Tensor

from rllib_parse.models.groups import group_sum, log_softmax
from rllib_parse.training.algorithms.searches import Phase, SearchesAlgorithm, SearchesConfig
from rllib_parse.training.engine.array_config import ArrayConfig
from rllib_parse.training.engine.experience import Steps, weighted_mean
from rllib_parse.training.engine.learner import ArrayLearner


class A2CLearner(ArrayLearner):
    @property
    def phase(self) -> Phase:
        return self.config.phase(self.progress)

    def loss(self, steps: Steps) -> Tensor:
        if self.phase.plan.is_greedy:  # Only the reward model learns.
            return self.score(steps).candidates.new_zeros(())
        logits, values = self.score(steps, values=True)
        assert values is not None
        log_probabilities = log_softmax(logits, steps.batch.candidates)
        taken = log_probabilities[steps.taken]
        importance = steps.importance(taken)
        errors = (
            steps.returns(values, self.config.gamma, self.config.lambda_, importance) - values[steps.state]
        )
        advantages = steps.over_peers(self.config.samples) if self.config.samples > 1 else errors.detach()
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
        if least := self.phase.least_entropy:
            share_with_choice = (steps.batch.candidates.sizes[steps.state] > 1).float().mean().clamp(min=1e-6)
            policy_loss = policy_loss + (least - entropy / share_with_choice).relu()
        return policy_loss + self.config.vf_loss_coeff * value_loss - self.config.entropy_coeff * entropy


class A2CConfig(SearchesConfig):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or A2C)
        self.num_envs_per_env_runner, self.rollout_fragment_length = 16, 8
        self.lambda_ = 0.5
        self.vf_loss_coeff, self.entropy_coeff = 0.25, 0.01

    def get_default_learner_class(self) -> type[ArrayLearner]:
        return A2CLearner


class A2C(SearchesAlgorithm):
    @classmethod
    def get_default_config(cls) -> ArrayConfig:
        return A2CConfig(cls)
