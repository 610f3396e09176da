"""Tabular Q-learning: DQN's exploration and targets, with a look-up table in place of the network."""

from typing import ClassVar, Literal

from rllib_parse.core.common_options import TABLE
from rllib_parse.core.options import inherited
from rllib_parse.nn.scorer import Table
from rllib_parse.rllib.algorithms.dqn import DQN, DQNConfig, DQNLearner, DQNOptions
from rllib_parse.rllib.experience import Steps
from rllib_parse.rllib.learner import Minibatches
from rllib_parse.utils.public import public
from rllib_parse.utils.types import Settings


class TabularOptions(DQNOptions):
    """The options of `--algo tabular`: DQN's, with defaults for one-step Q-learning with no replay."""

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
    """The learner of `Tabular`. It updates the table in place, with no loss or gradient."""

    def learn(self, minibatches: Minibatches, steps_sampled: int) -> None:
        """Applies the Q-learning update for each step in turn. An entry that is not in the table is 0.

            Q(s, a) += lr * (G - Q(s, a))

        G is DQN's target, and is computed for a whole minibatch before any of its updates.

        Args:
            minibatches: A list of fragments for each minibatch.
            steps_sampled: The steps that all runners have taken so far.
        """
        table = self.model
        assert isinstance(table, Table)
        lr = self.get_optimizer().param_groups[0]["lr"]
        for fragments in minibatches:
            steps = Steps(fragments, self.env, table)
            keys = table.keys(steps.batch)
            targets = self.targets(steps, table(steps.batch).candidates)
            for taken_row, target in zip(steps.taken.tolist(), targets.tolist(), strict=True):
                key = keys[taken_row]
                q_value = table.entries.get(key, 0.0)
                table.entries[key] = q_value + lr * (target - q_value)


@public
class TabularConfig(DQNConfig):
    """The configuration of `Tabular`. It has DQN's attributes, and its model is always the look-up table."""

    options_class = TabularOptions
    default_learner = TabularLearner
    fixed_encoder = TABLE

    @property
    def model_settings(self) -> Settings:
        return super().model_settings | {"encoder": TABLE}

    @property
    def _model_config_auto_includes(self) -> Settings:
        return super()._model_config_auto_includes | {"encoder": TABLE}

    def validate(self) -> None:
        """Checks the settings.

        Raises:
            ValueError: If a setting needs gradients, weights, or a second copy of the table.
        """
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
    """Tabular Q-learning. Build it from a `TabularConfig`. `TabularLearner.learn` gives its update."""

    config_class = TabularConfig
