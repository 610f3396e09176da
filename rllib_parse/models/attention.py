"""The self-attention chart encoder."""

import torch
from torch import Tensor

from rllib_parse.models.encoder import ChartEncoder

BLOCK = 4096  # Padded rows at a time. States of like size go together, so there is little padding.


class AttentionEncoder(ChartEncoder):
    """One head of scaled dot-product attention among the chart's edges, with its outputs averaged."""

    edge_size_factor = 3

    def summarise(self, edges: Tensor, first: Tensor, count: Tensor) -> Tensor:
        if not len(edges):
            return edges.new_zeros(len(count), self.state_size) + edges.sum()
        count, order = count.sort(descending=True, stable=True)
        first, pooled, done = first[order], [], 0
        while done < len(count):
            block = slice(done, done + max(1, BLOCK // max(1, int(count[done]))))
            pooled.append(self._attend(edges, first[block], count[block]))
            done = block.stop
        return torch.cat(pooled).index_select(0, order.argsort())

    def _attend(self, edges: Tensor, first: Tensor, count: Tensor) -> Tensor:
        places = torch.arange(max(1, int(count[0])), device=edges.device)
        real = places < count[:, None]
        rows = edges.index_select(0, torch.where(real, first[:, None] + places, 0).flatten())
        queries, keys, values = rows.unflatten(0, real.shape).chunk(3, 2)
        logits = (queries @ keys.transpose(1, 2)) * self.state_size**-0.5
        attention = logits.masked_fill(~real[:, None], torch.finfo(logits.dtype).min).softmax(2)
        # Averaging the weights first gives the mean output without making each edge's own.
        shares = real / count.clamp(min=1)[:, None]
        return (shares[:, None] @ attention @ values)[:, 0]
