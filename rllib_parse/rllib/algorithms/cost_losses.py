"""The cost-sensitive classification losses of the imitation algorithms: DAgger, LOLS and hindsight.

An action's cost is how much worse it is than the best action of its state. An action of cost 0 is called
free, and a state may have several. An action that was not tried has a cost of NaN, and gets no gradient.
"""

from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rllib_parse.core.options import option
from rllib_parse.core.packed import Rows
from rllib_parse.nn.groups import group_sum, log_softmax
from rllib_parse.rllib.options import LearningOptions

Costs = np.ndarray | Tensor  # [candidates].

NEGLIGIBLE_SCORE = -9.0  # The logistic loss skips a costly action below this, which has almost no gradient.
UNTRIED_LOGIT = -1e4  # Masks an untried action out of the softmax.


class CostOptions(LearningOptions):
    """The options of an algorithm that fits its scores to costs."""

    cost_loss: Literal["softmax", "logistic"] = option("softmax", "How scores are fitted to costs.")
    free_weight: float = option(
        0.5, "The weight of passing over a best action, against the others' costs.", gt=0
    )
    max_cost: float | None = option(None, "The most that one mistake counts.", gt=0)


def clip_costs(costs: Tensor, max_cost: float | None) -> Tensor:
    """Returns `costs` capped at `max_cost`, or unchanged if that is None or 0."""
    return costs.clamp(max=max_cost) if max_cost else costs


def softmax_losses(scores: Tensor, costs: Costs, candidates: Rows[Tensor], free_weight: float) -> Tensor:
    """Returns each state's loss [states]: its expected cost, plus the log-loss of its free actions together.

        L = Σ_a π(a) * cost(a) - free_weight * log Σ_{free a} π(a)

    π is the softmax of the `scores` [candidates] over the tried actions. The first term's gradient vanishes
    when the policy is confidently wrong, and the second's does not. A state with no free action has only the
    first.
    """
    cost = torch.as_tensor(costs).to(scores.device)
    is_tried = ~cost.isnan()
    is_free = (cost == 0).float()
    probabilities = log_softmax(torch.where(is_tried, scores, UNTRIED_LOGIT), candidates).exp()
    has_free_action = group_sum(is_free, candidates) > 0
    free_probability = torch.where(has_free_action, group_sum(probabilities * is_free, candidates) + 1e-8, 1)
    expected_cost = group_sum(probabilities * cost.nan_to_num(), candidates)
    return expected_cost - free_weight * free_probability.log()


def softmax_loss(scores: Tensor, costs: Costs, candidates: Rows[Tensor], free_weight: float) -> Tensor:
    """Returns the sum of `softmax_losses` over all states."""
    return softmax_losses(scores, costs, candidates, free_weight).sum()


def logistic_loss(scores: Tensor, costs: Costs, candidates: Rows[Tensor], free_weight: float) -> Tensor:
    """Returns a cost-weighted one-against-all loss, summed over all candidates, whatever their state.

        L = Σ_{free a} free_weight * softplus(-score(a)) + Σ_{costly a} cost(a) * softplus(score(a))

    Each of the `scores` [candidates] is thus trained as the log-odds that its action is free.
    """
    cost = torch.as_tensor(costs).to(scores.device)
    is_counted = (cost == 0) | ((cost > 0) & (scores > NEGLIGIBLE_SCORE))
    # Few candidates count, so dropping the rest is faster. On a GPU that would force a synchronisation.
    if scores.is_cpu:
        counted_rows = torch.from_numpy(np.flatnonzero(is_counted.numpy()))
        scores = scores.index_select(0, counted_rows)
        cost = cost.index_select(0, counted_rows)
        is_counted = is_counted.index_select(0, counted_rows)
    is_free = cost == 0
    weights = torch.where(is_counted, torch.where(is_free, free_weight, cost), 0)
    return (weights * functional.softplus(torch.where(is_free, -scores, scores))).sum()


COST_LOSSES = {"softmax": softmax_loss, "logistic": logistic_loss}
