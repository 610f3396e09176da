"""Locally optimal learning to search, and DAgger, its form with no roll-outs.

Runners label each state that they roll in to with its actions' costs, and learners fit the scores to those.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rllib_parse.core.packed import Rows
from rllib_parse.core.protocol import PackedEnv
from rllib_parse.models.groups import best_rows, group_sum, log_softmax
from rllib_parse.models.interface import Model
from rllib_parse.training.algorithms.search_collector import RollIn, Search, SearchCollector
from rllib_parse.training.engine.array_algorithm import ArrayAlgorithm
from rllib_parse.training.engine.array_config import ArrayConfig
from rllib_parse.training.engine.collector import Collector, Explore
from rllib_parse.training.engine.experience import Steps
from rllib_parse.training.engine.learner import ArrayLearner

Costs = np.ndarray | Tensor  # By candidate. One that was not tried has NaN.
SETTLED = -9.0  # A costly action that scores below this has next to no gradient, and is skipped.
UNTRIED = -1e4


def softmax_loss(scores: Tensor, costs: Costs, candidates: Rows[Tensor], free_weight: float) -> Tensor:
    """The expected cost, and the log-loss of the free actions together, which never flattens out."""
    cost = torch.as_tensor(costs).to(scores.device)
    is_tried, is_free = ~cost.isnan(), (cost == 0).float()
    chances = log_softmax(torch.where(is_tried, scores, UNTRIED), candidates).exp()
    free = torch.where(group_sum(is_free, candidates) > 0, group_sum(chances * is_free, candidates) + 1e-8, 1)
    return (chances * cost.nan_to_num()).sum() - free_weight * free.log().sum()


def logistic_loss(scores: Tensor, costs: Costs, _: Rows[Tensor], free_weight: float) -> Tensor:
    """One against all: each score is the log-odds that its action is free, with errors weighed by cost."""
    cost = torch.as_tensor(costs).to(scores.device)
    is_counted = (cost == 0) | ((cost > 0) & (scores > SETTLED))
    if scores.is_cpu:  # Few are counted. A GPU would have to be waited for, to learn how many.
        rows = torch.from_numpy(np.flatnonzero(is_counted.numpy()))
        scores, cost, is_counted = (one.index_select(0, rows) for one in (scores, cost, is_counted))
    weights = torch.where(is_counted, torch.where(cost == 0, free_weight, cost), 0)
    return (weights * functional.softplus(torch.where(cost == 0, -scores, scores))).sum()


COST_LOSSES = {"softmax": softmax_loss, "logistic": logistic_loss}


class SearchLearner(ArrayLearner):
    def loss(self, steps: Steps) -> Tensor:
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


class DAggerConfig(ArrayConfig):
    max_cost: float | None = None  # On the class, since the configurations of older checkpoints lack it.

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or DAgger)
        self.num_envs_per_env_runner, self.rollout_fragment_length = 32, 8
        self.lr, self.vf_loss_coeff, self.lambda_ = 5e-3, 0.0, 0.5
        self.reference, self.roll_in, self.handover_fraction = "optimal", "learned", 0.1
        self.cost_loss, self.free_weight = "softmax", 0.5

    @property
    def search(self) -> Search:
        return Search(self.reference, rolls_out=False, beta=1.0, actions=0, horizon=0)

    def collector(self, env: PackedEnv, model: Model, stream: np.random.Generator) -> Collector:
        return SearchCollector(env, model, self.num_envs_per_env_runner, stream, self.search)

    def reference_share(self, progress: float) -> float:
        if self.roll_in == "reference":
            return 1.0
        return max(0.0, 1 - progress / self.handover_fraction) if self.handover_fraction else 0.0

    def explorer(self, progress: float) -> Explore:
        return RollIn(self.reference_share(progress))

    def get_default_learner_class(self) -> type[ArrayLearner]:
        return SearchLearner


class LOLSConfig(DAggerConfig):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or LOLS)
        self.num_envs_per_env_runner, self.rollout_fragment_length = 32, 2
        self.handover_fraction = 0.0
        self.roll_out, self.beta, self.roll_out_actions, self.roll_out_horizon = "mixture", 0.5, 4, 0

    @property
    def search(self) -> Search:
        beta = {"reference": 1.0, "mixture": self.beta, "learned": 0.0}[self.roll_out]
        return Search(self.reference, True, beta, self.roll_out_actions, self.roll_out_horizon)


class DAgger(ArrayAlgorithm):
    @classmethod
    def get_default_config(cls) -> ArrayConfig:
        return DAggerConfig(cls)


class LOLS(ArrayAlgorithm):
    @classmethod
    def get_default_config(cls) -> ArrayConfig:
        return LOLSConfig(cls)
