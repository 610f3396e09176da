"""DQN. Only licensed actions are ever scored, so exploration, targets and loss are masked by construction.

The replay buffer.
"""

from collections.abc import Iterable
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from torch import Tensor
from torch.nn import functional

from rllib_parse.core.choices import best_choices
from rllib_parse.core.options import option
from rllib_parse.core.packed import Rows
from rllib_parse.core.protocol import Trajectory
from rllib_parse.nn.groups import best_rows
from rllib_parse.nn.interface import Model
from rllib_parse.rllib.array_algorithm import ArrayAlgorithm
from rllib_parse.rllib.array_config import ArrayConfig
from rllib_parse.rllib.collector import Explore
from rllib_parse.rllib.experience import Batched, Fragment, Steps
from rllib_parse.rllib.learner import ArrayLearner, Minibatches
from rllib_parse.rllib.options import ReturnOptions
from rllib_parse.utils.public import public


class Replay:
    """The latest whole episodes, up to `capacity` steps. Every step is as likely to be drawn as any other."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.steps = capacity, 0
        self.episodes: list[Fragment] = []

    def add(self, episodes: list[Fragment]) -> None:
        self.episodes += episodes
        self.steps += sum(len(episode.rewards) for episode in episodes)
        oldest = 0
        while self.steps > self.capacity and oldest < len(self.episodes) - 1:
            self.steps -= len(self.episodes[oldest].rewards)
            oldest += 1
        del self.episodes[:oldest]

    def sample(self, steps: float, rng: np.random.Generator) -> list[Fragment]:
        """Episodes with about `steps` steps in all."""
        count = max(1, round(steps * len(self.episodes) / self.steps))
        return [self.episodes[index] for index in rng.integers(len(self.episodes), size=count)]


LOSSES: dict[str, Any] = {"huber": functional.huber_loss, "mse": functional.mse_loss}


def _without_replay(options: Any) -> object:
    return not options.replay_capacity and "with no replay"


class DQNOptions(ReturnOptions):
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
    def build(self) -> None:
        super().build()
        self.target: Model | None = None
        if self.config.target_network_update_freq:
            module = self.module[DEFAULT_MODULE_ID].unwrapped()
            module.make_target_networks()
            self.target = module.target
        self._steps_before: int | None = None

    def prepare_minibatches(self, minibatches: Minibatches, steps_sampled: int) -> Iterable[Batched]:
        """First copies the weights to the target network, if that is due."""
        period, before = self.config.target_network_update_freq, self._steps_before
        if self.target and before is not None and steps_sampled // period > before // period:
            self.target.load_state_dict(self.model.state_dict())
        self._steps_before = steps_sampled
        return super().prepare_minibatches(minibatches, steps_sampled)

    def snapshot(self) -> dict[str, Any]:
        return super().snapshot() | {"steps_before": self._steps_before}

    def resume(self, snapshot: dict[str, Any]) -> None:
        super().resume(snapshot)
        self._steps_before = snapshot.get("steps_before")

    def loss(self, steps: Steps) -> Tensor:
        action_values = self.score(steps).candidates
        taken = action_values[steps.taken]
        self.log(action_value=taken.mean())
        return LOSSES[self.config.td_error_loss_fn](taken, self.targets(steps, action_values.detach()))

    @torch.no_grad()
    def targets(self, steps: Steps, action_values: Tensor) -> Tensor:
        estimates = self.target.eval()(steps.batch).candidates if self.target else action_values
        best = best_rows(action_values if self.config.double_q else estimates, steps.batch.candidates)
        return steps.returns(estimates[best], self.config.gamma, self.config.lambda_)


@public
class DQNConfig(ArrayConfig):
    options_class, default_learner = DQNOptions, DQNLearner
    divided_among_workers = ("minibatch_size", "replay_capacity")

    @property
    def learns_from_replay(self) -> bool:
        return self.replay_capacity > 0

    def epsilon_at(self, progress: float) -> float:
        return 1 - (1 - self.final_epsilon) * min(1.0, progress / self.exploration_fraction)

    def explorer(self, progress: float) -> Explore:
        epsilon = self.epsilon_at(progress)

        def epsilon_greedy(
            scores: np.ndarray, candidates: Rows[np.ndarray], rng: np.random.Generator
        ) -> np.ndarray:
            explores = rng.random(len(candidates.sizes)) < epsilon
            return np.where(explores, rng.integers(candidates.sizes), best_choices(scores, candidates))

        return epsilon_greedy


@public
class DQN(ArrayAlgorithm):
    config_class = DQNConfig

    def setup(self, config: Any) -> None:
        super().setup(config)
        self.replay, self._updates_owed = Replay(config.replay_capacity), 0.0

    def minibatches(self, fragments: list[Fragment], new_steps: int) -> Minibatches:
        config = self.config
        if not config.learns_from_replay:
            return super().minibatches(fragments, new_steps)
        self.replay.add(fragments)
        if self.counters.steps < config.num_steps_sampled_before_learning_starts:
            return []
        updates, self._updates_owed = divmod(
            self._updates_owed + new_steps * config.training_intensity / config.minibatch_size, 1
        )
        if not self.replay.steps:
            return []
        share = config.minibatch_size * self.worker_group.share / self.learner_count
        return [self.replay.sample(share, self.rng) for _ in range(int(updates) * self.learner_count)]

    def extra_metrics(self) -> dict[str, float]:
        return {"epsilon": self.config.epsilon_at(self.counters.explored), "replay_steps": self.replay.steps}

    def get_state(self, components: Any = None, **keywords: Any) -> dict[str, Any]:
        state = super().get_state(components, **keywords)
        if not components:  # Plain tuples, so that stored checkpoints do not depend on our classes.
            state["replay"] = [
                (*trajectory, rewards, ended) for trajectory, rewards, ended in self.replay.episodes
            ]
            state["updates_owed"] = self._updates_owed
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if "replay" in state:
            self._updates_owed = state.get("updates_owed", 0.0)
            self.replay = Replay(self.config.replay_capacity)
            self.replay.add([Fragment(Trajectory(*stored[:3]), *stored[3:]) for stored in state["replay"]])
