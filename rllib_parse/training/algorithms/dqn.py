"""DQN. Only licensed actions are ever scored, so exploration, targets and loss are masked by construction."""

from typing import Any

import numpy as np
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from torch import Tensor
from torch.nn import functional

from rllib_parse.core.choices import best_choices
from rllib_parse.core.packed import Rows
from rllib_parse.core.protocol import Trajectory
from rllib_parse.models.groups import best_rows
from rllib_parse.models.interface import Model
from rllib_parse.training.algorithms.replay import Replay
from rllib_parse.training.engine.array_algorithm import ArrayAlgorithm
from rllib_parse.training.engine.array_config import ArrayConfig
from rllib_parse.training.engine.collector import Explore
from rllib_parse.training.engine.experience import Fragment, Steps
from rllib_parse.training.engine.learner import ArrayLearner, Minibatches

LOSSES: dict[str, Any] = {"huber": functional.huber_loss, "mse": functional.mse_loss}


class DQNLearner(ArrayLearner):
    def build(self) -> None:
        super().build()
        self.target: Model | None = None
        if self.config.target_network_update_freq:
            module = self.module[DEFAULT_MODULE_ID].unwrapped()
            module.make_target_networks()
            self.target = module.target
        self._steps_before: int | None = None

    def learn(self, minibatches: Minibatches, steps_sampled: int) -> None:
        period, before = self.config.target_network_update_freq, self._steps_before
        if self.target and before is not None and steps_sampled // period > before // period:
            self.target.load_state_dict(self.model.state_dict())
        self._steps_before = steps_sampled
        super().learn(minibatches, steps_sampled)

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
        judged = self.target.eval()(steps.batch).candidates if self.target else action_values
        best = best_rows(action_values if self.config.double_q else judged, steps.batch.candidates)
        return steps.returns(judged[best], self.config.gamma, self.config.lambda_)


class DQNConfig(ArrayConfig):
    """`replay_capacity=0` turns replay off, and `target_network_update_freq=0` the target network."""

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or DQN)
        self.num_envs_per_env_runner, self.rollout_fragment_length = 64, 8
        self.minibatch_size, self.training_intensity = 256, 2.0
        self.replay_capacity, self.num_steps_sampled_before_learning_starts = 50_000, 1000
        self.target_network_update_freq, self.double_q, self.td_error_loss_fn = 2000, True, "huber"
        self.lambda_ = 0.5
        self.final_epsilon, self.exploration_fraction = 0.01, 0.3

    @property
    def learns_from_replay(self) -> bool:
        return self.replay_capacity > 0

    def epsilon_at(self, progress: float) -> float:
        return 1 - (1 - self.final_epsilon) * min(1.0, progress / self.exploration_fraction)

    def explorer(self, progress: float) -> Explore:
        epsilon = self.epsilon_at(progress)

        def epsilon_greedy(
            scores: np.ndarray, candidates: Rows[np.ndarray], stream: np.random.Generator
        ) -> np.ndarray:
            explores = stream.random(len(candidates.sizes)) < epsilon
            return np.where(explores, stream.integers(candidates.sizes), best_choices(scores, candidates))

        return epsilon_greedy

    def get_default_learner_class(self) -> type[ArrayLearner]:
        return DQNLearner


class DQN(ArrayAlgorithm):
    @classmethod
    def get_default_config(cls) -> ArrayConfig:
        return DQNConfig(cls)

    def setup(self, config: Any) -> None:
        super().setup(config)
        self.replay, self._updates_owed = Replay(config.replay_capacity), 0.0

    def minibatches(self, fragments: list[Fragment], new_steps: int) -> Minibatches:
        config = self.config
        if not config.learns_from_replay:
            return super().minibatches(fragments, new_steps)
        self.replay.add(fragments)
        if not self.replay.steps or self.counters.steps < config.num_steps_sampled_before_learning_starts:
            return []
        updates, self._updates_owed = divmod(
            self._updates_owed + new_steps * config.training_intensity / config.minibatch_size, 1
        )
        share = config.minibatch_size / self.learner_count
        return [self.replay.sample(share, self.stream) for _ in range(int(updates) * self.learner_count)]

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
