"""Locally optimal learning to search, and DAgger, its form with no roll-outs.

Runners label each state that they roll in to with its actions' costs, and learners fit the scores to those.
"""

from collections.abc import Iterable
from typing import Any, ClassVar, Literal, cast

import numpy as np
import torch
from torch import Tensor

from rllib_parse.core.options import inherited, option
from rllib_parse.core.protocol import PackedEnv
from rllib_parse.nn.groups import best_rows
from rllib_parse.nn.interface import Model
from rllib_parse.rllib.algorithms.cost_losses import COST_LOSSES, CostOptions, Costs, softmax_losses
from rllib_parse.rllib.algorithms.roll_outs import RollIn, Search, SearchCollector, SelectedStates
from rllib_parse.rllib.array_algorithm import ArrayAlgorithm
from rllib_parse.rllib.array_config import ArrayConfig
from rllib_parse.rllib.collector import Collector, Explore
from rllib_parse.rllib.experience import Batched, CostedFragment, Steps
from rllib_parse.rllib.learner import ArrayLearner, Minibatches
from rllib_parse.rllib.options import ReturnOptions
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.public import public


def _without_values(options: Any) -> object:
    return not options.value_coeff and "with --value-coeff 0"


class DAggerOptions(CostOptions, ReturnOptions):
    defaults: ClassVar = {"lr": 5e-3, "rollout_length": 8, "td_lambda": 0.5}

    gamma: float = inherited(ReturnOptions, "gamma", _without_values)
    td_lambda: float = inherited(ReturnOptions, "td_lambda", _without_values)
    value_coeff: float = option(0.0, "The weight of a value loss.", sets="vf_loss_coeff", ge=0)
    easy_share: float = option(
        1.0,
        "Learn from this share of the states that the agent gets right, which is faster.",
        idle=lambda own: (own.value_coeff or own.cost_loss != "softmax") and "with values or a logistic loss",
        gt=0,
        le=1,
    )
    reference: Literal["optimal", "suboptimal", "bad"] = option("optimal", "The policy to imitate.")
    roll_in: Literal["reference", "learned"] = option("learned", "Who reaches the states.")
    handover_fraction: float = option(
        0.1,
        "The budget's share over which a learned roll-in takes over.",
        idle=lambda own: own.roll_in == "reference" and "with --roll-in reference",
        ge=0,
        le=1,
    )


class LOLSOptions(DAggerOptions):
    defaults: ClassVar = {"rollout_length": 2, "handover_fraction": 0.0}

    roll_out: Literal["reference", "mixture", "learned"] = option("mixture", "Who plays a tried action out.")
    beta: float = option(
        0.5,
        "The reference's share of a mixture's roll-outs.",
        idle=lambda own: own.roll_out != "mixture" and f"with --roll-out {own.roll_out}",
        ge=0,
        le=1,
    )
    roll_out_actions: int = option(4, "The most actions to try in a state.", ge=2)
    roll_out_horizon: int = option(0, "The most steps of a roll-out; 0 for no limit.", ge=0)


@public
class SearchLearner(ArrayLearner):
    def prepare_minibatches(self, minibatches: Minibatches, steps_sampled: int) -> Iterable[Batched]:
        if self.config.learnt_share == 1:
            return super().prepare_minibatches(minibatches, steps_sampled)
        return (
            SelectedStates(cast(list[CostedFragment], fragments), self.env, self.model)
            for fragments in minibatches
        )

    def selected_loss(self, states: SelectedStates) -> Tensor:
        steps = states.step_count
        scores, candidates, costs = self.score(states).candidates, states.batch.candidates, states.costs
        self.log(chosen_cost=(states.weights * costs[best_rows(scores, candidates)]).nansum() / steps)
        costs = costs.clamp(max=self.config.max_cost) if self.config.max_cost else costs
        return states.weights @ softmax_losses(scores, costs, candidates, self.config.free_weight) / steps

    def loss(self, steps: Steps | SelectedStates) -> Tensor:
        if isinstance(steps, SelectedStates):
            return self.selected_loss(steps)
        assert steps.costs is not None
        return self.search_loss(steps, steps.costs)

    def search_loss(self, steps: Steps, costs: Costs) -> Tensor:
        config = self.config
        scores, values = self.score(steps, values=config.vf_loss_coeff > 0)
        costs = torch.as_tensor(costs).to(scores.device)
        self.log(chosen_cost=costs[best_rows(scores, steps.batch.candidates)].nansum() / len(steps.state))
        costs = costs.clamp(max=config.max_cost) if config.max_cost else costs
        total = COST_LOSSES[config.cost_loss](scores, costs, steps.batch.candidates, config.free_weight)
        if values is None:
            return total / len(steps.state)
        value_loss = (
            (steps.returns(values, config.gamma, config.lambda_) - values[steps.state]).square().mean()
        )
        self.log(value_loss=value_loss)
        return total / len(steps.state) + config.vf_loss_coeff * value_loss


@public
class DAggerConfig(ArrayConfig):
    options_class, default_learner = DAggerOptions, SearchLearner

    def check_fits(self, env: PackedEnv, model_kind: type) -> None:
        if not (family := self.env_config["task"].family).has_oracle:
            raise InputError(f"imitation needs an oracle, and the {family.name} environment has none")
        if not self.env_config.get("oracle", True):
            raise InputError("imitation needs an oracle, and with --no-oracle or on this track there is none")

    @property
    def learnt_share(self) -> float:
        """Of the easy states. Values need every step, and the logistic loss finds no state easy."""
        return 1.0 if self.vf_loss_coeff or self.cost_loss != "softmax" else self.easy_share

    @property
    def search(self) -> Search:
        return Search(
            self.reference, rolls_out=False, beta=1.0, actions=0, horizon=0, easy_share=self.learnt_share
        )

    def collector(self, env: PackedEnv, model: Model, rng: np.random.Generator) -> Collector:
        return SearchCollector(env, model, self.num_envs_per_env_runner, rng, self.search)

    def reference_share(self, progress: float) -> float:
        if self.roll_in == "reference":
            return 1.0
        return max(0.0, 1 - progress / self.handover_fraction) if self.handover_fraction else 0.0

    def explorer(self, progress: float) -> Explore:
        return RollIn(self.reference_share(progress))


@public
class LOLSConfig(DAggerConfig):
    options_class = LOLSOptions

    @property
    def search(self) -> Search:
        beta = {"reference": 1.0, "mixture": self.beta, "learned": 0.0}[self.roll_out]
        return Search(
            self.reference, True, beta, self.roll_out_actions, self.roll_out_horizon, self.learnt_share
        )


@public
class DAgger(ArrayAlgorithm):
    config_class = DAggerConfig


@public
class LOLS(ArrayAlgorithm):
    config_class = LOLSConfig
