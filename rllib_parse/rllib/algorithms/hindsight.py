"""Hindsight: self-imitation, which needs no oracle and no shaped reward.

The agent plays each episode to its end. The environment then finds the shortest way to the episode's result
that uses only what the episode built, and labels the visited states with their actions' costs relative to
that. The labelled states go into a replay buffer, and the learner fits its scores to their costs.
"""

import math
from collections.abc import Collection, Iterable
from typing import ClassVar, cast

import numpy as np
from ray.rllib.utils.typing import StateDict
from torch import Tensor

from rllib_parse.core.options import option
from rllib_parse.core.protocol import LabelledState, PackedEnv, SupportsHindsight, Trajectory
from rllib_parse.nn.groups import best_rows, sampled_choices
from rllib_parse.nn.interface import GoalModel, RewardModel
from rllib_parse.rllib.algorithms.cost_losses import COST_LOSSES, CostOptions, clip_costs
from rllib_parse.rllib.array_algorithm import ArrayAlgorithm
from rllib_parse.rllib.array_config import ArrayConfig
from rllib_parse.rllib.collector import Explore
from rllib_parse.rllib.experience import Batched, Fragment, States
from rllib_parse.rllib.learner import ArrayLearner, Minibatches
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.public import public
from rllib_parse.utils.types import Settings

# The most states that are kept of one episode, rounded up to whole sequences, so that a long episode does not
# crowd the others out of the buffer.
MAX_STATES_PER_EPISODE = 64


class HindsightOptions(CostOptions):
    """The options of `--algo hindsight`."""

    defaults: ClassVar = {
        # An untrained agent's episodes are long. With many at once, the first would end late.
        "envs_per_runner": 8,
        "rollout_length": 24,
        "batch_size": 128,
        "lr": 5e-3,
        "free_weight": 0.05,
        "max_cost": 2.0,
    }

    replay_capacity: int = option(10_000, "The states kept for replay.", ge=1)
    replay_ratio: float = option(
        2 / 3, "States replayed for each step taken.", sets="training_intensity", gt=0
    )
    sequence_length: int = option(
        1, "Replay this many consecutive states together, so that an encoder reads their chart once.", ge=1
    )
    temperature: float = option(1.0, "Divides the scores that it samples from, at first.", gt=0)


def _join_states(states: list[LabelledState]) -> LabelledState:
    """Returns consecutive states of one episode as one sequence, with their costs end to end."""
    trajectory = states[-1].trajectory._replace(first=states[0].trajectory.first)
    return LabelledState(trajectory, np.concatenate([state.costs for state in states]))


def _state_count(sequence: LabelledState) -> int:
    """Returns the number of states in a sequence: the one before step `first`, and one after each step."""
    return len(sequence.trajectory.choices) - sequence.trajectory.first + 1


@public
class HindsightLearner(ArrayLearner):
    """The learner of `Hindsight`. Its minibatches hold labelled states, and not steps."""

    def prepare_minibatches(self, minibatches: Minibatches, steps_sampled: int) -> Iterable[Batched]:
        """Yields each minibatch of labelled states as `States`."""
        for minibatch in cast(list[list[LabelledState]], minibatches):
            yield States(minibatch, self.env, self.model)

    def loss(self, states: States) -> Tensor:
        """Computes the cost-sensitive loss that `cost_loss` names, as a mean over states.

        By default it is:

            L = Σ_a π(a|s) * cost(a) - free_weight * log Σ_{a: cost(a) = 0} π(a|s)

        The costs are first clipped at `max_cost`. A `GoalModel` then adds its charge for leaving a goal.

        Args:
            states: The minibatch.

        Returns:
            The loss, as a scalar.
        """
        config = self.config
        scores = self.score(states).candidates
        candidates = states.batch.candidates
        self.log(chosen_cost=states.costs[best_rows(scores, candidates)].mean())
        costs = clip_costs(states.costs, config.max_cost)
        if isinstance(self.model, GoalModel):
            costs = self.model.goal_costs(states.batch, costs)
        summed_loss = COST_LOSSES[config.cost_loss](scores, costs, candidates, config.free_weight)
        return summed_loss / len(states.batch.states)


@public
class HindsightConfig(ArrayConfig):
    """The configuration of `Hindsight`. It has an attribute for each field of `HindsightOptions`."""

    options_class = HindsightOptions
    default_learner = HindsightLearner
    divided_among_workers = ("minibatch_size", "replay_capacity")

    def explorer(self, progress: float) -> Explore:
        """Returns softmax sampling, at a temperature that goes linearly from `temperature` to 1.

        A high temperature keeps the agent from settling on the first parses that it finds.
        """
        temperature = self.temperature + (1 - self.temperature) * progress
        return lambda scores, candidates, rng: sampled_choices(scores / temperature, candidates, rng)

    @property
    def learns_from_replay(self) -> bool:
        return True

    @property
    def sampling_env_config(self) -> Settings:
        """The runners' keywords, with no step limit, since a truncated episode cannot be labelled."""
        return self.env_config | {"step_limit": None}

    def check_fits(self, env: PackedEnv, model_kind: type) -> None:
        """Raises `InputError` unless the environment can label its episodes, and any parse is the target."""
        if not isinstance(env, SupportsHindsight) or issubclass(model_kind, RewardModel):
            raise InputError(
                "hindsight needs an environment that can look back on an episode, such as the chart"
            )
        if self.env_config.get("target") == "gold":
            raise InputError("hindsight learns to find any parse, and the target here is the gold tree")


@public
class Hindsight(ArrayAlgorithm):
    """Imitation of the shortest way through the agent's own episodes. Build it from a `HindsightConfig`.

    `HindsightLearner.loss` gives its loss.

    Attributes:
        replay: The replay buffer, oldest first, which is saved in checkpoints. Each entry is a sequence of
            `sequence_length` consecutive states, or of fewer at the end of an episode.
    """

    config_class = HindsightConfig

    def setup(self, config: ArrayConfig) -> None:
        super().setup(config)
        self.replay: list[LabelledState] = []

    def minibatches(self, fragments: list[Fragment], new_steps: int) -> Minibatches:
        """Labels the episodes that terminated, adds them to the buffer, and draws sequences from that."""
        config = self.config
        for fragment in fragments:
            if fragment.terminated:
                self.replay += self._labelled_sequences(fragment.trajectory)
        max_sequences = math.ceil(config.replay_capacity / config.sequence_length)
        del self.replay[:-max_sequences]
        if not self.replay:
            return []

        updates = max(1, round(new_steps * config.training_intensity / config.minibatch_size))
        states_per_learner = int(config.minibatch_size * self.worker_group.share / self.learner_count)
        sequences_per_learner = max(1, states_per_learner // config.sequence_length)
        shape = (updates * self.learner_count, sequences_per_learner)
        drawn = self.rng.integers(len(self.replay), size=shape).tolist()
        return cast(Minibatches, [[self.replay[index] for index in indices] for indices in drawn])

    def _labelled_sequences(self, trajectory: Trajectory) -> list[LabelledState]:
        """Cuts an episode into sequences, and returns a random few, labelled. A failed episode has none."""
        env: SupportsHindsight = self.env_runner.env
        length = self.config.sequence_length
        episode_length = len(trajectory.choices)
        shuffled = self.rng.permutation(math.ceil(episode_length / length))
        first_steps = length * np.sort(shuffled[: math.ceil(MAX_STATES_PER_EPISODE / length)])
        steps = (first_steps[:, None] + np.arange(length)).flatten()
        states = env.labelled_states(trajectory, steps[steps < episode_length])
        # Only the episode's last sequence can be short, so every sequence starts at a multiple of `length`.
        return [_join_states(states[start : start + length]) for start in range(0, len(states), length)]

    def extra_metrics(self) -> dict[str, float]:
        """Returns `replay_steps`, which is the number of states in the buffer."""
        return {"replay_steps": sum(map(_state_count, self.replay))}

    def get_state(self, components: str | Collection[str] | None = None, **kwargs: object) -> StateDict:
        state = super().get_state(components, **kwargs)
        if not components:  # Plain tuples, so that stored checkpoints do not depend on our classes.
            state["labelled"] = [(*trajectory, costs) for trajectory, costs in self.replay]
        return state

    def set_state(self, state: StateDict) -> None:
        super().set_state(state)
        if "labelled" in state:
            self.replay = [
                LabelledState(Trajectory(example, choices, first), costs)
                for example, choices, first, costs in state["labelled"]
            ]
