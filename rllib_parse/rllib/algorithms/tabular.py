"""Tabular Q-learning: DQN's exploration and targets, over a look-up table."""

from typing import Any, ClassVar, Literal

from rllib_parse.core.common_options import TABLE
from rllib_parse.core.options import inherited
from rllib_parse.nn.scorer import Table
from rllib_parse.rllib.algorithms.dqn import DQN, DQNConfig, DQNLearner, DQNOptions
from rllib_parse.rllib.experience import Steps
from rllib_parse.rllib.learner import Minibatches
from rllib_parse.utils.public import public


class TabularOptions(DQNOptions):
    defaults: ClassVar = {
        "lr": 0.1,
        "rollout_length": 1,
        "td_lambda": 0.0,
        "replay_capacity": 0,
        "target_update": 0,
    }

    grad_clip: float = inherited(DQNOptions, "grad_clip", lambda _: "with a look-up table")
    td_loss: Literal["huber", "mse"] = inherited(DQNOptions, "td_loss", lambda _: "with a look-up table")


@public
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


@public
class TabularConfig(DQNConfig):
    options_class, default_learner, fixed_encoder = TabularOptions, TabularLearner, TABLE

    @property
    def model_settings(self) -> dict[str, Any]:
        return super().model_settings | {"encoder": TABLE}

    @property
    def _model_config_auto_includes(self) -> dict[str, Any]:
        return super()._model_config_auto_includes | {"encoder": TABLE}

    def validate(self) -> None:
        super().validate()
        if self.learner_class.compute_loss_for_module is not DQNLearner.compute_loss_for_module:
            self._value_error(
                "a look-up table is updated in place, so compute_loss_for_module is never called"
            )
        if self.num_learners > 1 or self.workers or self.target_network_update_freq:
            self._value_error("a look-up table takes one learner, and no workers or target network")
        if self.average_fraction or self.weight_decay:
            self._value_error("a look-up table has no weights to average or decay")


@public
class Tabular(DQN):
    config_class = TabularConfig
