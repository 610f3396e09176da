"""Hindsight: plays episodes to their end, and imitates the shortest way inside what each one built.

It needs no oracle and no shaped reward. It can hand over to PPO, which learns from the rewards.
"""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from torch import Tensor

from rllib_parse.core.hindsight import Lesson, LooksBack
from rllib_parse.core.protocol import Trajectory
from rllib_parse.models.groups import best_rows, sampled_choices
from rllib_parse.models.interface import GoalModel
from rllib_parse.models.policy import Policy
from rllib_parse.training.algorithms.lols import COST_LOSSES
from rllib_parse.training.algorithms.ppo import PPOConfig, PPOLearner
from rllib_parse.training.engine.array_algorithm import ArrayAlgorithm
from rllib_parse.training.engine.array_config import ArrayConfig
from rllib_parse.training.engine.collector import Explore
from rllib_parse.training.engine.experience import Fragment, States, Steps
from rllib_parse.training.engine.learner import ArrayLearner, Minibatches

CRITIC_FRACTION = 0.1  # The budget's share, just before the handover, in which PPO's values are fitted.


class HindsightLearner(PPOLearner):
    def learn(self, minibatches: Minibatches, steps_sampled: int) -> None:
        """Fragments that come with lessons train only the values."""
        if not isinstance(minibatches[0][0], Lesson):
            super().learn(minibatches, steps_sampled)
            return
        for minibatch in minibatches:
            if isinstance(minibatch[0], Lesson):
                self.descend(self.imitation_loss(States(cast(list[Lesson], minibatch), self.env, self.model)))
            else:
                self.descend(self.value_loss(Steps(minibatch, self.env, self.model)))

    def imitation_loss(self, states: States) -> Tensor:
        scores, candidates = self.score(states).candidates, states.batch.candidates
        self.log(chosen_cost=states.costs[best_rows(scores, candidates)].mean())
        costs = states.costs.clamp(max=self.config.max_cost)
        if isinstance(self.model, GoalModel):
            costs = self.model.goal_costs(states.batch, costs)
        total = COST_LOSSES[self.config.cost_loss](scores, costs, candidates, self.config.free_weight)
        return total / len(states.batch.states)

    def value_loss(self, steps: Steps) -> Tensor:
        values = cast(Tensor, self.score(steps, values=True).values)
        errors = steps.returns(values, self.config.gamma, self.config.lambda_) - values[steps.state]
        self.log(value_loss=errors.square().mean())
        return self.config.vf_loss_coeff * errors.square().mean()


class HindsightConfig(PPOConfig):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or Hindsight)
        # An untrained agent's episodes are long. With many at once, the first lesson would come late.
        self.num_envs_per_env_runner, self.rollout_fragment_length = 8, 24
        self.lr, self.minibatch_size, self.training_intensity = 5e-3, 128, 2 / 3
        self.replay_capacity, self.lessons_per_episode = 10_000, 64
        self.cost_loss, self.free_weight, self.max_cost = "softmax", 0.05, 2.0
        self.ppo_fraction, self.gamma, self.lambda_ = 0.0, 0.99, 0.9
        self.temperature, self.ppo_lr_fraction, self.entropy_coeff = 1.0, 0.1, 0.0

    def imitates(self, progress: float) -> bool:
        return not self.ppo_fraction or progress < 1 - self.ppo_fraction

    @property
    def is_on_policy(self) -> bool:
        return self.ppo_fraction > 0

    def explorer(self, progress: float) -> Explore:
        """Heat falls to 1 over the budget. Without it, the agent keeps to the first parses that it finds."""
        heat = self.temperature + (1 - self.temperature) * progress if self.imitates(progress) else 1
        return lambda scores, candidates, stream: sampled_choices(scores / heat, candidates, stream)

    @property
    def sampling_env_config(self) -> dict[str, Any]:
        """Only an episode that ends has a lesson."""
        return self.env_config | {"step_limit": None}

    def get_default_learner_class(self) -> type[ArrayLearner]:
        return HindsightLearner


class Hindsight(ArrayAlgorithm):
    @classmethod
    def get_default_config(cls) -> ArrayConfig:
        return HindsightConfig(cls)

    def setup(self, config: Any) -> None:
        super().setup(config)
        self.lessons: list[Lesson] = []

    def minibatches(self, fragments: list[Fragment], new_steps: int) -> Minibatches:
        config = self.config
        if not config.imitates(self.counters.explored):
            self._lr *= config.ppo_lr_fraction
            return super().minibatches(fragments, new_steps)
        self._look_back([fragment.trajectory for fragment in fragments if fragment.terminated])
        if not self.lessons:
            return []
        updates = max(1, round(new_steps * config.training_intensity / config.minibatch_size))
        shape = updates * self.learner_count, max(1, config.minibatch_size // self.learner_count)
        drawn: list[Any] = [
            [self.lessons[index] for index in row]
            for row in self.stream.integers(len(self.lessons), size=shape).tolist()
        ]
        if config.imitates(self.counters.explored + CRITIC_FRACTION):
            return drawn
        return [*drawn, *super().minibatches(fragments, new_steps)]

    def _look_back(self, ended: list[Trajectory]) -> None:
        """A long episode gives only some of its states, so that it does not crowd out the rest."""
        env: LooksBack = self.env_runner.env
        for trajectory in ended:
            steps = self.stream.permutation(len(trajectory.choices))[: self.config.lessons_per_episode]
            self.lessons += env.lessons(trajectory, np.sort(steps))
        del self.lessons[: -self.config.replay_capacity]

    def extra_metrics(self) -> dict[str, float]:
        return {"lessons": len(self.lessons)}

    def policy(self) -> Policy:
        policy = super().policy()
        return replace(policy, has_values=policy.has_values and self.config.ppo_fraction > 0)

    def get_state(self, components: Any = None, **keywords: Any) -> dict[str, Any]:
        state = super().get_state(components, **keywords)
        if not components:  # Plain tuples, so that stored checkpoints do not depend on our classes.
            state["lessons"] = [(*trajectory, *rest) for trajectory, *rest in self.lessons]
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if "lessons" in state:
            self.lessons = [Lesson(Trajectory(*stored[:3]), *stored[3:]) for stored in state["lessons"]]
