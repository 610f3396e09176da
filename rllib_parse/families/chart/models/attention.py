"""The self-attention chart encoder."""

import torch
from torch import Tensor

from rllib_parse.families.chart.models.encoder import ChartEncoder
from rllib_parse.models.interface import Batch
from rllib_parse.models.memory import Memory
from rllib_parse.models.transfer import host_of

BLOCK = 4096  # Padded rows at a time. States of like size go together, so there is little padding.


class AttentionEncoder(ChartEncoder):
    """One head of scaled dot-product attention among the chart's edges, with its outputs averaged."""

    edge_size_factor = 3

    def encode_states(self, batch: Batch, memory: Memory | None) -> Tensor:
        if type(self).summarise is not AttentionEncoder.summarise:  # A subclass has its own.
            return super().encode_states(batch, memory)
        edges, counts = batch.sequences["edges"], host_of(batch).states["edges"].tolist()
        first = edges.offsets[batch.states.group]
        return self._pool(self.inputs.edge_vectors(edges.values), first, batch.states["edges"], counts)

    def summarise(self, edges: Tensor, first: Tensor, count: Tensor) -> Tensor:
        return self._pool(edges, first, count, count.tolist())

    def _pool(self, edges: Tensor, first: Tensor, count: Tensor, host_counts: list[int]) -> Tensor:
        if not len(edges):
            return edges.new_zeros(len(count), self.state_size) + edges.sum()
        count, order = count.sort(descending=True, stable=True)
        first, pooled, done, widths = first[order], [], 0, sorted(host_counts, reverse=True)
        while done < len(count):
            width = max(1, widths[done])
            block = slice(done, done + max(1, BLOCK // width))
            pooled.append(self._attend(edges, first[block], count[block], width))
            done = block.stop
        return torch.cat(pooled).index_select(0, order.argsort())

    def _attend(self, edges: Tensor, first: Tensor, count: Tensor, width: int) -> Tensor:
        places = torch.arange(width, device=edges.device)
        real = places < count[:, None]
        rows = edges.index_select(0, torch.where(real, first[:, None] + places, 0).flatten())
        queries, keys, values = rows.unflatten(0, real.shape).chunk(3, 2)
        logits = (queries @ keys.transpose(1, 2)) * self.state_size**-0.5
        attention = logits.masked_fill(~real[:, None], torch.finfo(logits.dtype).min).softmax(2)
        # Averaging the weights first gives the mean output without making each edge's own.
        shares = real / count.clamp(min=1)[:, None]
        return (shares[:, None] @ attention @ values)[:, 0]
