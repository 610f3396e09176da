"""Locally optimal learning to search, and DAgger, its form with no roll-outs.

Runners label each state that they roll in to with its actions' costs, and learners fit the scores to those.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rllib_parse.envs.protocol import PackedEnv, Rows
from rllib_parse.models.groups import best_choices, group_sum, log_softmax
from rllib_parse.models.scorer import Model
from rllib_parse.training.array_algorithm import ArrayAlgorithm, ArrayConfig
from rllib_parse.training.collector import Collector, Explore
from rllib_parse.training.experience import Steps
from rllib_parse.training.learner import ArrayLearner, Minibatches
from rllib_parse.training.search_collector import RollIn, Search, SearchCollector

SETTLED = -9.0  # A costly action that scores below this has next to no gradient, and is skipped.
UNTRIED = -1e4


def softmax_loss(scores: Tensor, costs: np.ndarray, candidates: Rows[Tensor], free_weight: float) -> Tensor:
    """The expected cost, and the log-loss of the free actions together, which never flattens out."""
    cost = torch.from_numpy(costs).to(scores.device)
    is_tried, is_free = ~cost.isnan(), cost == 0
    chances = log_softmax(torch.where(is_tried, scores, UNTRIED), candidates).exp()
    free = group_sum(chances * is_free, candidates)[group_sum(is_free.float(), candidates) > 0]
    return (chances * cost.nan_to_num()).sum() - free_weight * (free + 1e-8).log().sum()


def logistic_loss(scores: Tensor, costs: np.ndarray, _: Rows[Tensor], free_weight: float) -> Tensor:
    """One against all: each score is the log-odds that its action is free, with errors weighed by cost."""
    rows = np.flatnonzero((costs == 0) | ((costs > 0) & (scores.detach().cpu().numpy() > SETTLED)))
    scores = scores.index_select(0, torch.from_numpy(rows).to(scores.device))
    cost = torch.from_numpy(costs[rows]).to(scores.device)
    missed = free_weight * functional.softplus(-scores)
    return torch.where(cost == 0, missed, cost * functional.softplus(scores)).sum()


COST_LOSSES = {"softmax": softmax_loss, "logistic": logistic_loss}


class SearchLearner(ArrayLearner):
    def learn(self, minibatches: Minibatches, steps_sampled: int) -> None:
        for fragments in minibatches:
            steps = Steps(fragments, self.env, self.model)
            candidates = steps.observations.candidates
            is_labelled = np.ones(len(candidates.sizes), bool)
            is_labelled[steps.observations.states.offsets[1:] - 1] = False
            costs = np.full(len(candidates), np.nan, np.float32)
            labels: list[Any] = list(fragments)
            costs[np.repeat(is_labelled, candidates.sizes)] = np.concatenate([one.costs for one in labels])
            self.descend(self.search_loss(steps, costs))

    def search_loss(self, steps: Steps, costs: np.ndarray) -> Tensor:
        config, candidates = self.config, steps.observations.candidates
        scores, values = self.score(steps, values=config.vf_loss_coeff > 0)
        chosen = candidates.offsets[:-1] + best_choices(scores.detach().cpu().numpy(), candidates)
        self.log(chosen_cost=torch.tensor(np.nansum(costs[chosen]) / len(steps.state)))
        total = COST_LOSSES[config.cost_loss](scores, costs, steps.batch.candidates, config.free_weight)
        if values is None:
            return total / len(steps.state)
        value_loss = (
            (steps.returns(values, config.gamma, config.lambda_) - values[steps.state]).square().mean()
        )
        self.log(value_loss=value_loss)
        return total / len(steps.state) + config.vf_loss_coeff * value_loss


class DAggerConfig(ArrayConfig):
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
