"""One round of messages among a state's licensed actions."""

from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.envs.chart.features.peers import GROUPS, peer_groups
from rllib_parse.nn.interface import Term
from rllib_parse.nn.lookups import weights, with_zero_row
from rllib_parse.nn.sparse import sparse_product, summing_entries
from rllib_parse.nn.transfer import Arrays
from rllib_parse.utils.compiled import SOURCE, TARGET, WEIGHT, Record

CHANNELS = 4
LOUDEST = 10  # The largest log-odds of a vote, so that their sums stay finite.


class Peers(nn.Module):
    """Each candidate votes in the groups of `kernels.peers`, and learns its share and what the others say.

    Alone, an odd rule looks bad even where it is the only way to use a word. Among its peers it does not.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.votes = weights(size, GROUPS * CHANNELS, scale=0.5 * size**-0.5)
        self.shares, self.news = (weights(GROUPS * CHANNELS, size, scale=0.1) for _ in range(2))

    @staticmethod
    def plan(tables: Record, views: np.ndarray, candidates: np.ndarray, is_live: np.ndarray) -> Arrays:
        live, joins, hears, count = peer_groups(tables, views, candidates, is_live)
        index = np.full(len(candidates), len(live))
        index[live] = np.arange(len(live))
        own, heard = summing_entries(joins.reshape(-1, 1)), summing_entries(hears.reshape(-1, 1))
        cast = own.copy()
        cast[:, TARGET], cast[:, SOURCE] = own[:, SOURCE], own[:, TARGET]
        return {"live": live, "index": index, "cast": cast, "own": own, "heard": heard, "count": count}

    def forward(self, terms: list[Term], plan: Arrays) -> Term:
        vectors = _summed_at(terms, plan["live"]).relu_()
        votes = (vectors @ self.votes).clamp(max=LOUDEST).exp().view(-1, CHANNELS)
        totals = sparse_product(plan["cast"], votes, plan["count"])
        shares = votes * sparse_product(plan["own"], 1 / (totals + 0.1), len(votes))
        news = sparse_product(plan["heard"], totals.log1p(), len(votes))
        heard = torch.cat([part.view(-1, GROUPS * CHANNELS) for part in (shares, news)], 1)
        # The last row is for a scan, and for the edges that are ruled out.
        return Term(with_zero_row(heard) @ torch.cat([self.shares, self.news]), plan["index"])


def _summed_at(terms: list[Term], rows: Tensor) -> Tensor:
    """`summed(terms)[rows]`, as one sparse product."""
    entries = rows.new_empty(len(terms), len(rows), 3, dtype=torch.int32)
    entries[..., TARGET] = torch.arange(len(rows), device=rows.device)
    entries[..., WEIGHT] = int(np.float32(1).view(np.int32))
    firsts = accumulate((len(term.rows) for term in terms), initial=0)
    for own, term, first in zip(entries, terms, firsts, strict=False):
        own[:, SOURCE] = term.index.index_select(0, rows) + first
    return sparse_product(entries.flatten(0, 1), torch.cat([term.rows for term in terms]), len(rows))
