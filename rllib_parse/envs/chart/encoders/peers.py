"""A layer that passes one round of messages among a state's candidates."""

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

CHANNELS = 4  # The votes that a candidate casts in each of its groups.
MAX_LOG_VOTE = 10  # So that the sums of the votes stay finite.


class Peers(nn.Module):
    """Lets each candidate vote in the groups of `features.peers`, and tells it the results.

    It learns its share of the votes in the groups that it joins, and the totals of the groups that it hears
    from. Scored alone, an unusual rule looks bad even where it is the only way to use a word.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.votes = weights(size, GROUPS * CHANNELS, scale=0.5 * size**-0.5)
        self.shares = weights(GROUPS * CHANNELS, size, scale=0.1)
        self.news = weights(GROUPS * CHANNELS, size, scale=0.1)

    @staticmethod
    def plan(tables: Record, views: np.ndarray, candidates: np.ndarray, is_live: np.ndarray) -> Arrays:
        """Returns the inputs of `forward`: the live rows, and sparse matrices to and from the groups."""
        live, joins, hears, group_count = peer_groups(tables, views, candidates, is_live)
        index = np.full(len(candidates), len(live))
        index[live] = np.arange(len(live))
        from_joined = summing_entries(joins.reshape(-1, 1))
        to_joined = from_joined.copy()  # The transpose.
        to_joined[:, TARGET] = from_joined[:, SOURCE]
        to_joined[:, SOURCE] = from_joined[:, TARGET]
        return {
            "live": live,
            "index": index,
            "to_joined": to_joined,
            "from_joined": from_joined,
            "from_heard": summing_entries(hears.reshape(-1, 1)),
            "group_count": group_count,
        }

    def forward(self, terms: list[Term], plan: Arrays) -> Term:
        """Returns one more term for the candidates, whose vectors so far are the sums of `terms`."""
        vectors = _summed_at(terms, plan["live"]).relu_()
        votes = (vectors @ self.votes).clamp(max=MAX_LOG_VOTE).exp().view(-1, CHANNELS)
        totals = sparse_product(plan["to_joined"], votes, plan["group_count"])
        shares = votes * sparse_product(plan["from_joined"], 1 / (totals + 0.1), len(votes))
        news = sparse_product(plan["from_heard"], totals.log1p(), len(votes))
        messages = torch.cat([part.view(-1, GROUPS * CHANNELS) for part in (shares, news)], 1)
        # The zero row is for a scan, and for the candidates that are not live.
        return Term(with_zero_row(messages) @ torch.cat([self.shares, self.news]), plan["index"])


def _summed_at(terms: list[Term], rows: Tensor) -> Tensor:
    """Returns `summed(terms)[rows]`, by one sparse product."""
    entries = rows.new_empty(len(terms), len(rows), 3, dtype=torch.int32)
    entries[..., TARGET] = torch.arange(len(rows), device=rows.device)
    entries[..., WEIGHT] = int(np.float32(1).view(np.int32))
    offsets = accumulate((len(term.rows) for term in terms), initial=0)
    for term_entries, term, offset in zip(entries, terms, offsets, strict=False):
        term_entries[:, SOURCE] = term.index.index_select(0, rows) + offset
    return sparse_product(entries.flatten(0, 1), torch.cat([term.rows for term in terms]), len(rows))
