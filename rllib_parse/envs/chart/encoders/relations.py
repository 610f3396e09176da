"""Learned relations between a grammar's categories, such as "often begins with".

As in Neural LP (Yang, Yang and Cohen, 2017), a relation is a product of soft choices among simpler ones. No
weight belongs to a symbol, so the same weights read any grammar.
"""

import torch
from torch import Tensor, nn

from rllib_parse.envs.chart.features.lattice_layout import IDENTITY, STATED_COUNT

CHAINS = STATED_COUNT - 1  # Each starts as the closure of one stated relation, other than the identity.
SQUARINGS = 2  # The steps towards a closure. Each doubles the length of the paths.
PRODUCT_LAYERS = 2
PRODUCTS = 8  # The relations that each of those layers adds.
GAIN = 8  # Multiplies the logits, so that Adam changes a choice faster than it does the other weights.


def soft_choices(logits: Tensor, relations: Tensor) -> Tensor:
    """Returns soft choices among the relations and their converses. Squaring mutes those not chosen.

    `logits` is [choices, 2 * relations], and `relations` is [relations, ..., categories, categories].
    """
    return torch.tensordot(logits.softmax(1).square(), torch.cat([relations, relations.mT]), 1)


class WeightedRelations(nn.Module):
    """Learns `count` relations, from stated ones whose pairs have weights."""

    def __init__(self, count: int) -> None:
        super().__init__()
        counts = [STATED_COUNT + CHAINS + PRODUCTS * layer for layer in range(PRODUCT_LAYERS + 1)]
        self.chained = nn.Parameter(6 * torch.eye(STATED_COUNT)[1:] / GAIN)
        self.factors = nn.ParameterList(
            2 * torch.randn(2 * PRODUCTS, 2 * size) / GAIN for size in counts[:-1]
        )
        # The results start near the chains, in turn.
        logits = torch.randn(count, 2 * counts[-1])
        logits[torch.arange(count), STATED_COUNT + torch.arange(count) % CHAINS] += 5
        self.chosen = nn.Parameter(logits / GAIN)

    def forward(self, stated: Tensor) -> Tensor:
        """Maps [STATED_COUNT, grammars, categories, categories] to the same with `count` relations."""
        power = torch.tensordot((GAIN * self.chained).softmax(1), stated, 1)
        chains = stated[IDENTITY] + power
        for _ in range(SQUARINGS):
            power = power @ power
            chains = chains + chains @ power
        relations = torch.cat([stated, chains])
        for logits in self.factors:
            left, right = soft_choices(GAIN * logits, relations).chunk(2)
            relations = torch.cat([relations, left @ right])
        return soft_choices(GAIN * self.chosen, relations)
