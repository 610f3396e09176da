"""Tabular Q-learning: DQN's exploration and targets, over a look-up table."""

from pathlib import Path
from typing import Any

from ray.rllib.core import DEFAULT_MODULE_ID

from rllib_parse.core.common_options import TABLE
from rllib_parse.models.policy import load_policy
from rllib_parse.models.table import Table
from rllib_parse.models.weights import numpy_weights
from rllib_parse.training.algorithms.dqn import DQN, DQNConfig, DQNLearner
from rllib_parse.training.engine.array_config import ArrayConfig
from rllib_parse.training.engine.experience import Steps
from rllib_parse.training.engine.learner import ArrayLearner, Minibatches


class TabularLearner(DQNLearner):
    def learn(self, minibatches: Minibatches, steps_sampled: int) -> None:
        table, rate = self.model, self.get_optimizer().param_groups[0]["lr"]
        assert isinstance(table, Table)
        for fragments in minibatches:
            steps = Steps(fragments, self.env, table)
            keys, targets = table.keys(steps.batch), self.targets(steps, table(steps.batch).candidates)
            for taken, target in zip(steps.taken.tolist(), targets.tolist(), strict=True):
                value = table.entries.get(keys[taken], 0.0)
                table.entries[keys[taken]] = value + rate * (target - value)


class TabularConfig(DQNConfig):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or Tabular)
        self.replay_capacity = self.target_network_update_freq = 0
        self.rollout_fragment_length, self.lambda_, self.lr = 1, 0.0, 0.1

    @property
    def model_settings(self) -> dict[str, Any]:
        return super().model_settings | {"encoder": TABLE}

    @property
    def _model_config_auto_includes(self) -> dict[str, Any]:
        return super()._model_config_auto_includes | {"encoder": TABLE}

    def validate(self) -> None:
        super().validate()
        if self.num_learners > 1 or self.target_network_update_freq:
            self._value_error("a look-up table takes one learner, and no target network")
        if self.average_fraction or self.weight_decay:
            self._value_error("a look-up table has no weights to average or decay")

    def get_default_learner_class(self) -> type[ArrayLearner]:
        return TabularLearner


class Tabular(DQN):
    @classmethod
    def get_default_config(cls) -> ArrayConfig:
        return TabularConfig(cls)

    def _restore_ours(self, folder: Path) -> None:
        """The first release's learner state has half of each key. The policy beside it has them whole."""
        super()._restore_ours(folder)
        table = numpy_weights(load_policy(folder).model)
        self.set_weights({DEFAULT_MODULE_ID: {f"model.{name}": array for name, array in table.items()}})
