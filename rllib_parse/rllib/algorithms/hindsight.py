"""Hindsight: plays episodes to their end, and imitates the shortest way inside what each one built.

It needs no oracle and no shaped reward.
"""

import math
from collections.abc import Iterable
from typing import Any, ClassVar, cast

import numpy as np
from torch import Tensor

from rllib_parse.core.options import option
from rllib_parse.core.protocol import LabelledState, PackedEnv, SupportsHindsight, Trajectory
from rllib_parse.nn.groups import best_rows, sampled_choices
from rllib_parse.nn.interface import GoalModel, RewardModel
from rllib_parse.rllib.algorithms.cost_losses import COST_LOSSES, CostOptions
from rllib_parse.rllib.array_algorithm import ArrayAlgorithm
from rllib_parse.rllib.array_config import ArrayConfig
from rllib_parse.rllib.collector import Explore
from rllib_parse.rllib.experience import Batched, Fragment, States
from rllib_parse.rllib.learner import ArrayLearner, Minibatches
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.public import public

STATES_AN_EPISODE = 64  # The most that are kept of one, so that a long one does not crowd out the rest.


class HindsightOptions(CostOptions):
    # An untrained agent's episodes are long. With many at once, the first would end late.
    defaults: ClassVar = {
        **{"envs_per_runner": 8, "rollout_length": 24, "batch_size": 128},
        **{"lr": 5e-3, "free_weight": 0.05, "max_cost": 2.0},
    }

    replay_capacity: int = option(10_000, "The states kept for replay.", ge=1)
    replay_ratio: float = option(
        2 / 3, "States replayed for each step taken.", sets="training_intensity", gt=0
    )
    sequence_length: int = option(
        1, "Replay this many consecutive states together, so that an encoder reads their chart once.", ge=1
    )
    temperature: float = option(1.0, "Divides the scores that it samples from, at first.", gt=0)


def _joined(states: list[LabelledState]) -> LabelledState:
    """Returns consecutive states of one episode as one trajectory, with their costs end to end."""
    trajectory = states[-1].trajectory._replace(first=states[0].trajectory.first)
    return LabelledState(trajectory, np.concatenate([state.costs for state in states]))


@public
class HindsightLearner(ArrayLearner):
    def prepare_minibatches(self, minibatches: Minibatches, steps_sampled: int) -> Iterable[Batched]:
        for minibatch in cast(list[list[LabelledState]], minibatches):
            yield States(minibatch, self.env, self.model)

    def loss(self, states: States) -> Tensor:
        scores, candidates = self.score(states).candidates, states.batch.candidates
        self.log(chosen_cost=states.costs[best_rows(scores, candidates)].mean())
        costs = states.costs.clamp(max=self.config.max_cost)
        if isinstance(self.model, GoalModel):
            costs = self.model.goal_costs(states.batch, costs)
        total = COST_LOSSES[self.config.cost_loss](scores, costs, candidates, self.config.free_weight)
        return total / len(states.batch.states)


@public
class HindsightConfig(ArrayConfig):
    options_class, default_learner = HindsightOptions, HindsightLearner
    divided_among_workers = ("minibatch_size", "replay_capacity")

    def explorer(self, progress: float) -> Explore:
        """Heat falls to 1 over the budget. Without it, the agent keeps to the first parses that it finds."""
        heat = self.temperature + (1 - self.temperature) * progress
        return lambda scores, candidates, rng: sampled_choices(scores / heat, candidates, rng)

    @property
    def learns_from_replay(self) -> bool:
        return True

    @property
    def sampling_env_config(self) -> dict[str, Any]:
        """Only an episode that ends can be looked back on."""
        return self.env_config | {"step_limit": None}

    def check_fits(self, env: PackedEnv, model_kind: type) -> None:
        if not isinstance(env, SupportsHindsight) or issubclass(model_kind, RewardModel):
            raise InputError(
                "hindsight needs an environment that can look back on an episode, such as the chart"
            )
        if self.env_config.get("target") == "gold":
            raise InputError("hindsight learns to find any parse, and the target here is the gold tree")


@public
class Hindsight(ArrayAlgorithm):
    config_class = HindsightConfig

    def setup(self, config: Any) -> None:
        super().setup(config)
        self.replay: list[LabelledState] = []

    def minibatches(self, fragments: list[Fragment], new_steps: int) -> Minibatches:
        config = self.config
        self._look_back([fragment.trajectory for fragment in fragments if fragment.terminated])
        if not self.replay:
            return []
        updates = max(1, round(new_steps * config.training_intensity / config.minibatch_size))
        share = int(config.minibatch_size * self.worker_group.share / self.learner_count)
        shape = updates * self.learner_count, max(1, share // config.sequence_length)
        drawn = self.rng.integers(len(self.replay), size=shape).tolist()
        return cast(Minibatches, [[self.replay[index] for index in row] for row in drawn])

    def _look_back(self, ended: list[Trajectory]) -> None:
        env: SupportsHindsight = self.env_runner.env
        length = self.config.sequence_length
        for trajectory in ended:
            step_count = len(trajectory.choices)
            sequences = self.rng.permutation(math.ceil(step_count / length))
            kept = np.sort(sequences[: math.ceil(STATES_AN_EPISODE / length)])
            steps = (length * kept[:, None] + np.arange(length)).flatten()
            states = env.labelled_states(trajectory, steps[steps < step_count])
            self.replay += [
                _joined(states[first : first + length]) for first in range(0, len(states), length)
            ]
        del self.replay[: -math.ceil(self.config.replay_capacity / length)]

    def extra_metrics(self) -> dict[str, float]:
        return {"replay_steps": len(self.replay) * self.config.sequence_length}

    def get_state(self, components: Any = None, **keywords: Any) -> dict[str, Any]:
        state = super().get_state(components, **keywords)
        if not components:  # Plain tuples, so that stored checkpoints do not depend on our classes.
            state["labelled"] = [(*trajectory, *rest) for trajectory, *rest in self.replay]
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if "labelled" in state:
            self.replay = [LabelledState(Trajectory(*one[:3]), *one[3:]) for one in state["labelled"]]
