"""Imitation of a reference policy: DAgger, and LOLS (locally optimal learning to search).

Runners label each state that they roll in to with its actions' costs, and learners fit the scores to those.
DAgger takes the costs from the reference, and LOLS estimates them with roll-outs. Both learn from each round
once, and keep no data set. The labelling is in roll_outs.py, and the losses are in cost_losses.py.
"""

from collections.abc import Iterable
from typing import ClassVar, Literal, cast

import numpy as np
import torch
from torch import Tensor

from rllib_parse.core.options import inherited, option
from rllib_parse.core.protocol import PackedEnv
from rllib_parse.nn.groups import best_rows
from rllib_parse.nn.interface import Model
from rllib_parse.rllib.algorithms.cost_losses import (
    COST_LOSSES,
    CostOptions,
    Costs,
    clip_costs,
    softmax_losses,
)
from rllib_parse.rllib.algorithms.roll_outs import RollIn, SearchCollector, SearchSettings, SelectedStates
from rllib_parse.rllib.array_algorithm import ArrayAlgorithm
from rllib_parse.rllib.array_config import ArrayConfig
from rllib_parse.rllib.collector import Collector, Explore
from rllib_parse.rllib.experience import Batched, CostedFragment, Steps
from rllib_parse.rllib.learner import ArrayLearner, Minibatches
from rllib_parse.rllib.options import ReturnOptions
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.public import public


def _without_values(options: "DAggerOptions") -> object:
    return not options.value_coeff and "with --value-coeff 0"


def _with_every_state_needed(options: "DAggerOptions") -> object:
    return (options.value_coeff or options.cost_loss != "softmax") and "with values or a logistic loss"


class DAggerOptions(CostOptions, ReturnOptions):
    """The options of `--algo dagger`."""

    defaults: ClassVar = {"lr": 5e-3, "rollout_length": 8, "td_lambda": 0.5}

    gamma: float = inherited(ReturnOptions, "gamma", _without_values)
    td_lambda: float = inherited(ReturnOptions, "td_lambda", _without_values)
    value_coeff: float = option(0.0, "The weight of a value loss.", sets="vf_loss_coeff", ge=0)
    easy_share: float = option(
        1.0,
        "Learn from this share of the states that the agent gets right, which is faster.",
        idle=_with_every_state_needed,
        gt=0,
        le=1,
    )
    reference: Literal["optimal", "suboptimal", "bad"] = option("optimal", "The policy to imitate.")
    roll_in: Literal["reference", "learned"] = option("learned", "Who reaches the states.")
    handover_fraction: float = option(
        0.1,
        "The budget's share over which a learned roll-in takes over.",
        idle=lambda options: options.roll_in == "reference" and "with --roll-in reference",
        ge=0,
        le=1,
    )


class LOLSOptions(DAggerOptions):
    """The options of `--algo lols`: DAgger's, and those of the roll-outs."""

    defaults: ClassVar = {"rollout_length": 2, "handover_fraction": 0.0}

    roll_out: Literal["reference", "mixture", "learned"] = option("mixture", "Who plays a tried action out.")
    beta: float = option(
        0.5,
        "The reference's share of a mixture's roll-outs.",
        idle=lambda options: options.roll_out != "mixture" and f"with --roll-out {options.roll_out}",
        ge=0,
        le=1,
    )
    roll_out_actions: int = option(4, "The most actions to try in a state.", ge=2)
    roll_out_horizon: int = option(0, "The most steps of a roll-out; 0 for no limit.", ge=0)


@public
class SearchLearner(ArrayLearner):
    """The learner of `DAgger` and `LOLS`, which fits the scores to the costs that the runners send."""

    def prepare_minibatches(self, minibatches: Minibatches, steps_sampled: int) -> Iterable[Batched]:
        """Returns each minibatch as `Steps`, or as `SelectedStates` if easy states are subsampled."""
        if self.config.effective_easy_share == 1:
            return super().prepare_minibatches(minibatches, steps_sampled)
        return (
            SelectedStates(cast(list[CostedFragment], fragments), self.env, self.model)
            for fragments in minibatches
        )

    def loss(self, steps: Steps | SelectedStates) -> Tensor:
        """Computes the cost-sensitive loss that `cost_loss` names, as a mean over steps.

        By default it is:

            L = Σ_a π(a|s) * cost(a) - free_weight * log Σ_{a: cost(a) = 0} π(a|s)

        The costs are first clipped at `max_cost`. With a value loss, `vf_loss_coeff * (G - V(s))²` is added,
        where G is the λ-return.

        Args:
            steps: The minibatch.

        Returns:
            The loss, as a scalar.
        """
        if isinstance(steps, SelectedStates):
            return self.selected_loss(steps)
        assert steps.costs is not None
        return self.search_loss(steps, steps.costs)

    def search_loss(self, steps: Steps, costs: Costs) -> Tensor:
        """Computes `loss` on every step of a minibatch.

        Args:
            steps: The minibatch.
            costs: [candidates]: the cost of each, or NaN if it was not tried.

        Returns:
            The loss, as a scalar.
        """
        config = self.config
        candidates = steps.batch.candidates
        step_count = len(steps.state)
        scores, values = self.score(steps, values=config.vf_loss_coeff > 0)
        costs = torch.as_tensor(costs).to(scores.device)
        self.log(chosen_cost=costs[best_rows(scores, candidates)].nansum() / step_count)
        costs = clip_costs(costs, config.max_cost)
        cost_loss = COST_LOSSES[config.cost_loss](scores, costs, candidates, config.free_weight) / step_count
        if values is None:
            return cost_loss
        returns = steps.returns(values, config.gamma, config.lambda_)
        value_loss = (returns - values[steps.state]).square().mean()
        self.log(value_loss=value_loss)
        return cost_loss + config.vf_loss_coeff * value_loss

    def selected_loss(self, states: SelectedStates) -> Tensor:
        """Computes an unbiased estimate of the softmax `loss` from a sample of a minibatch's states.

        Args:
            states: The sampled states, with their importance weights.

        Returns:
            The weighted sum of their losses, divided by the steps that they were sampled from.
        """
        scores = self.score(states).candidates
        candidates = states.batch.candidates
        greedy_costs = states.costs[best_rows(scores, candidates)]
        self.log(chosen_cost=(states.weights * greedy_costs).nansum() / states.step_count)
        costs = clip_costs(states.costs, self.config.max_cost)
        losses = softmax_losses(scores, costs, candidates, self.config.free_weight)
        return states.weights @ losses / states.step_count


@public
class DAggerConfig(ArrayConfig):
    """The configuration of `DAgger`. It has an attribute for each field of `DAggerOptions`."""

    options_class = DAggerOptions
    default_learner = SearchLearner

    def check_fits(self, env: PackedEnv, model_kind: type) -> None:
        """Raises `InputError` unless the environment has an oracle, and the run is allowed to use it."""
        family = self.env_config["task"].family
        if not family.has_oracle:
            raise InputError(f"imitation needs an oracle, and the {family.name} environment has none")
        if not self.env_config.get("oracle", True):
            raise InputError("imitation needs an oracle, and with --no-oracle or on this track there is none")

    @property
    def effective_easy_share(self) -> float:
        """`easy_share`, or 1 if every state is needed.

        A value loss needs every step for its returns. The logistic loss has a gradient even in a state where
        a best action has by far the highest score.
        """
        if self.vf_loss_coeff or self.cost_loss != "softmax":
            return 1.0
        return self.easy_share

    @property
    def search_settings(self) -> SearchSettings:
        """How the runners label their states."""
        return SearchSettings(self.reference, easy_share=self.effective_easy_share)

    def collector(self, env: PackedEnv, model: Model, rng: np.random.Generator) -> Collector:
        return SearchCollector(env, model, self.num_envs_per_env_runner, rng, self.search_settings)

    def reference_share(self, progress: float) -> float:
        """Returns the probability that the reference takes a step of the roll-in.

        With a learned roll-in, it falls linearly from 1 to 0 over `handover_fraction` of the budget.

        Args:
            progress: The fraction of the budget that has been used.
        """
        if self.roll_in == "reference":
            return 1.0
        if not self.handover_fraction:
            return 0.0
        return max(0.0, 1 - progress / self.handover_fraction)

    def explorer(self, progress: float) -> Explore:
        """Returns the roll-in policy, which mixes the reference with the greedy learned policy."""
        return RollIn(self.reference_share(progress))


@public
class LOLSConfig(DAggerConfig):
    """The configuration of `LOLS`. It has an attribute for each field of `LOLSOptions`."""

    options_class = LOLSOptions

    @property
    def search_settings(self) -> SearchSettings:
        beta_by_roll_out = {"reference": 1.0, "mixture": self.beta, "learned": 0.0}
        return SearchSettings(
            self.reference,
            rolls_out=True,
            beta=beta_by_roll_out[self.roll_out],
            max_actions=self.roll_out_actions,
            horizon=self.roll_out_horizon,
            easy_share=self.effective_easy_share,
        )


@public
class DAgger(ArrayAlgorithm):
    """Online DAgger: imitation of a reference policy, in the states that the learned policy reaches.

    Build it from a `DAggerConfig`. `SearchLearner.loss` gives its loss.
    """

    config_class = DAggerConfig


@public
class LOLS(ArrayAlgorithm):
    """Locally optimal learning to search: DAgger, with each action's cost estimated by a roll-out.

    Build it from a `LOLSConfig`. `SearchLearner.loss` gives its loss.
    """

    config_class = LOLSConfig
