"""DQN, with double Q-learning, λ-returns and a replay buffer of whole episodes.

The model scores only licensed actions, so exploration, targets and the loss need no action mask.
"""

from collections.abc import Callable, Collection, Iterable
from typing import ClassVar, Literal

import numpy as np
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.utils.typing import StateDict
from torch import Tensor
from torch.nn import functional

from rllib_parse.core.options import option
from rllib_parse.core.packed import Rows
from rllib_parse.core.protocol import Trajectory
from rllib_parse.core.references import best_choices
from rllib_parse.nn.groups import best_rows
from rllib_parse.nn.interface import Model
from rllib_parse.rllib.array_algorithm import ArrayAlgorithm
from rllib_parse.rllib.array_config import ArrayConfig
from rllib_parse.rllib.collector import Explore
from rllib_parse.rllib.experience import Batched, Fragment, Steps, step_count
from rllib_parse.rllib.learner import ArrayLearner, Minibatches
from rllib_parse.rllib.options import ReturnOptions
from rllib_parse.utils.public import public

TD_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "huber": functional.huber_loss,
    "mse": functional.mse_loss,
}


class Replay:
    """A uniform replay buffer of the latest whole episodes.

    Attributes:
        capacity: The most steps to hold. The newest episode is kept even if it is longer.
        steps: The steps that are held.
        episodes: Their episodes, oldest first.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.steps = 0
        self.episodes: list[Fragment] = []

    def add(self, episodes: list[Fragment]) -> None:
        """Adds episodes, and evicts the oldest until the rest fit."""
        self.episodes += episodes
        self.steps += step_count(episodes)
        evicted = 0
        while self.steps > self.capacity and evicted < len(self.episodes) - 1:
            self.steps -= len(self.episodes[evicted].rewards)
            evicted += 1
        del self.episodes[:evicted]

    def sample(self, steps: float, rng: np.random.Generator) -> list[Fragment]:
        """Returns episodes with about `steps` steps in all. Every step is equally likely to be among them."""
        episode_count = max(1, round(steps * len(self.episodes) / self.steps))
        return [self.episodes[index] for index in rng.integers(len(self.episodes), size=episode_count)]


def _without_replay(options: "DQNOptions") -> object:
    return not options.replay_capacity and "with no replay"


class DQNOptions(ReturnOptions):
    """The options of `--algo dqn`. Tabular Q-learning's extend them."""

    defaults: ClassVar = {"envs_per_runner": 64, "rollout_length": 8, "batch_size": 256, "td_lambda": 0.5}

    replay_capacity: int = option(50_000, "The steps kept for replay; 0 for none.", ge=0)
    replay_ratio: float = option(
        2.0, "Steps replayed for each step taken.", idle=_without_replay, sets="training_intensity", gt=0
    )
    learning_starts: int = option(
        1000,
        "Steps before the first update.",
        idle=_without_replay,
        sets="num_steps_sampled_before_learning_starts",
        ge=0,
    )
    target_update: int = option(
        2000, "Steps between target copies; 0 for no target.", sets="target_network_update_freq", ge=0
    )
    double_q: bool = option(True, "Use double Q-learning.")
    td_loss: Literal["huber", "mse"] = option("huber", "The loss on the TD error.", sets="td_error_loss_fn")
    final_epsilon: float = option(0.01, "The last exploration rate.", ge=0, le=1)
    exploration_fraction: float = option(0.3, "The budget's share that ε falls over.", gt=0, le=1)


@public
class DQNLearner(ArrayLearner):
    """DQN's learner, which regresses Q-values on λ-returns.

    Attributes:
        target: The target network, or None if `target_network_update_freq` is 0.
    """

    def build(self) -> None:
        super().build()
        self.target: Model | None = None
        if self.config.target_network_update_freq:
            module = self.module[DEFAULT_MODULE_ID].unwrapped()
            module.make_target_networks()
            self.target = module.target
        self._steps_before: int | None = None  # The steps that had been sampled at the previous update.

    def prepare_minibatches(self, minibatches: Minibatches, steps_sampled: int) -> Iterable[Batched]:
        """Copies the weights to the target network if that is due, and returns each minibatch as `Steps`."""
        if self.target and self._steps_before is not None:
            period = self.config.target_network_update_freq
            if steps_sampled // period > self._steps_before // period:
                self.target.load_state_dict(self.model.state_dict())
        self._steps_before = steps_sampled
        return super().prepare_minibatches(minibatches, steps_sampled)

    def loss(self, steps: Steps) -> Tensor:
        """Computes the TD loss, as a mean over steps.

            L = huber(Q(s, a) - G), or (Q(s, a) - G)² if `td_error_loss_fn` is "mse"

        G is the result of `targets`.

        Args:
            steps: The minibatch.

        Returns:
            The loss, as a scalar.
        """
        q_values = self.score(steps).candidates
        taken_q_values = q_values[steps.taken]
        self.log(action_value=taken_q_values.mean())
        td_loss = TD_LOSSES[self.config.td_error_loss_fn]
        return td_loss(taken_q_values, self.targets(steps, q_values.detach()))

    @torch.no_grad()
    def targets(self, steps: Steps, action_values: Tensor) -> Tensor:
        """Computes the TD targets, as in Peng's Q(λ): an exploratory action does not cut the trace.

            G = r + gamma * ((1 - λ) * Q_target(s', a*) + λ * G')

        G' is the next step's target. The greedy action a* is the online network's with `double_q`, and
        otherwise the target network's. With no target network, the online one takes its place.

        Args:
            steps: The minibatch.
            action_values: [candidates]: the online network's Q-values.

        Returns:
            The targets [steps], with no gradient.
        """
        config = self.config
        target_values = self.target.eval()(steps.batch).candidates if self.target else action_values
        greedy_rows = best_rows(action_values if config.double_q else target_values, steps.batch.candidates)
        return steps.returns(target_values[greedy_rows], config.gamma, config.lambda_)

    def snapshot(self) -> StateDict:
        return super().snapshot() | {"steps_before": self._steps_before}

    def resume(self, snapshot: StateDict) -> None:
        super().resume(snapshot)
        self._steps_before = snapshot.get("steps_before")


@public
class DQNConfig(ArrayConfig):
    """The configuration of `DQN`. It has an attribute for each field of `DQNOptions`."""

    options_class = DQNOptions
    default_learner = DQNLearner
    divided_among_workers = ("minibatch_size", "replay_capacity")

    @property
    def learns_from_replay(self) -> bool:
        return self.replay_capacity > 0

    def epsilon_at(self, progress: float) -> float:
        """Returns ε, which falls linearly from 1 to `final_epsilon` over `exploration_fraction`.

        Args:
            progress: The fraction of the budget that has been used.
        """
        return 1 - (1 - self.final_epsilon) * min(1.0, progress / self.exploration_fraction)

    def explorer(self, progress: float) -> Explore:
        """Returns ε-greedy exploration over the licensed actions."""
        epsilon = self.epsilon_at(progress)

        def epsilon_greedy(
            scores: np.ndarray, candidates: Rows[np.ndarray], rng: np.random.Generator
        ) -> np.ndarray:
            explores = rng.random(len(candidates.sizes)) < epsilon
            return np.where(explores, rng.integers(candidates.sizes), best_choices(scores, candidates))

        return epsilon_greedy


@public
class DQN(ArrayAlgorithm):
    """Deep Q-learning. Build it from a `DQNConfig`. `DQNLearner.loss` gives its loss.

    Attributes:
        replay: The replay buffer, which is saved in checkpoints.
    """

    config_class = DQNConfig

    def setup(self, config: ArrayConfig) -> None:
        super().setup(config)
        self.replay = Replay(config.replay_capacity)
        self._updates_owed = 0.0  # The fraction of an update that the replay ratio carries to the next round.

    def minibatches(self, fragments: list[Fragment], new_steps: int) -> Minibatches:
        """Adds the round's episodes to the buffer, and draws as many minibatches as the replay ratio asks."""
        config = self.config
        if not config.learns_from_replay:
            return super().minibatches(fragments, new_steps)
        self.replay.add(fragments)
        if self.counters.steps < config.num_steps_sampled_before_learning_starts:
            return []
        self._updates_owed += new_steps * config.training_intensity / config.minibatch_size
        updates, self._updates_owed = divmod(self._updates_owed, 1)
        if not self.replay.steps:
            return []
        steps_per_learner = config.minibatch_size * self.worker_group.share / self.learner_count
        minibatch_count = int(updates) * self.learner_count
        return [self.replay.sample(steps_per_learner, self.rng) for _ in range(minibatch_count)]

    def extra_metrics(self) -> dict[str, float]:
        """Returns `epsilon`, and `replay_steps`, which is the number of steps in the buffer."""
        return {"epsilon": self.config.epsilon_at(self.counters.explored), "replay_steps": self.replay.steps}

    def get_state(self, components: str | Collection[str] | None = None, **kwargs: object) -> StateDict:
        state = super().get_state(components, **kwargs)
        if not components:  # Plain tuples, so that stored checkpoints do not depend on our classes.
            state["replay"] = [
                (*trajectory, rewards, terminated) for trajectory, rewards, terminated in self.replay.episodes
            ]
            state["updates_owed"] = self._updates_owed
        return state

    def set_state(self, state: StateDict) -> None:
        super().set_state(state)
        if "replay" in state:
            self._updates_owed = state.get("updates_owed", 0.0)
            episodes = [
                Fragment(Trajectory(example, choices, first), rewards, terminated)
                for example, choices, first, rewards, terminated in state["replay"]
            ]
            self.replay = Replay(self.config.replay_capacity)
            self.replay.add(episodes)
