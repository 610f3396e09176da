"""Fits scores to the costs of actions, for the algorithms that imitate."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rllib_parse.core.options import option
from rllib_parse.core.packed import Rows
from rllib_parse.nn.groups import group_sum, log_softmax
from rllib_parse.rllib.options import LearningOptions

Costs = np.ndarray | Tensor  # By candidate. One that was not tried has NaN.
NEGLIGIBLE = -9.0  # A costly action that scores below this has next to no gradient, and is skipped.
UNTRIED = -1e4


class CostOptions(LearningOptions):
    cost_loss: Literal["softmax", "logistic"] = option("softmax", "How scores are fitted to costs.")
    free_weight: float = option(
        0.5, "The weight of passing over a best action, against the others' costs.", gt=0
    )
    max_cost: float | None = option(None, "The most that one mistake counts.", gt=0)


def softmax_loss(scores: Tensor, costs: Costs, candidates: Rows[Tensor], free_weight: float) -> Tensor:
    """The expected cost, and the log-loss of the free actions together, which never flattens out."""
    return softmax_losses(scores, costs, candidates, free_weight).sum()


def softmax_losses(scores: Tensor, costs: Costs, candidates: Rows[Tensor], free_weight: float) -> Tensor:
    """[states]."""
    cost = torch.as_tensor(costs).to(scores.device)
    is_tried, is_free = ~cost.isnan(), (cost == 0).float()
    chances = log_softmax(torch.where(is_tried, scores, UNTRIED), candidates).exp()
    free = torch.where(group_sum(is_free, candidates) > 0, group_sum(chances * is_free, candidates) + 1e-8, 1)
    return group_sum(chances * cost.nan_to_num(), candidates) - free_weight * free.log()


def logistic_loss(scores: Tensor, costs: Costs, _: Rows[Tensor], free_weight: float) -> Tensor:
    """One against all: each score is the log-odds that its action is free, with errors weighed by cost."""
    cost = torch.as_tensor(costs).to(scores.device)
    is_counted = (cost == 0) | ((cost > 0) & (scores > NEGLIGIBLE))
    if scores.is_cpu:  # Few are counted. A GPU would have to be waited for, to learn how many.
        rows = torch.from_numpy(np.flatnonzero(is_counted.numpy()))
        scores, cost, is_counted = (one.index_select(0, rows) for one in (scores, cost, is_counted))
    weights = torch.where(is_counted, torch.where(cost == 0, free_weight, cost), 0)
    return (weights * functional.softplus(torch.where(cost == 0, -scores, scores))).sum()


COST_LOSSES = {"softmax": softmax_loss, "logistic": logistic_loss}
