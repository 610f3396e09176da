"""The self-attention chart encoder."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from rllib_parse.core.packed import Packed
from rllib_parse.envs.chart.encoders.encoder import ChartEncoder
from rllib_parse.nn.cells import unread_rows
from rllib_parse.nn.fused import can_use_kernels, contiguous_array
from rllib_parse.nn.interface import Batch, Memory
from rllib_parse.nn.running_attention import extend_attention, table_width
from rllib_parse.nn.transfer import Arrays, derived, host_batch, upload

# The most pairs of edges in one padded block. Charts of similar size go together, so little is padding.
BLOCK_PAIRS = 2**16
LARGEST_EXPONENT = 300  # Of a softmax term, so that the square of a sum of them stays finite in float64.


class AttentionEncoder(ChartEncoder):
    """One head of scaled dot-product attention among the chart's edges, with its outputs averaged.

    A chart only grows, so all the states of an episode share one matrix of logits, and each reads a top-left
    block of it. When acting on a CPU, each new edge updates the cached outputs of the edges before it.
    """

    edge_size_factor = 3  # A query, a key and a value.

    def encode_states(self, batch: Batch, memory: Memory | None) -> Tensor:
        if type(self).summarise is not AttentionEncoder.summarise:  # A subclass overrides it.
            return super().encode_states(batch, memory)
        if memory and can_use_kernels(next(self.inputs.parameters())):
            return self._resume(batch, memory)
        plan = derived(batch, "attention", _plan_batch)
        return self._pool(self.inputs.edge_vectors(batch), plan)

    def _resume(self, batch: Batch, memory: Memory) -> Tensor:
        """Returns the states of running episodes, from their new edges and the tables in `memory`."""
        edges = host_batch(batch).sequences["edges"]
        width = table_width(self.state_size)
        read_counts = memory.advance("edges_read", edges.sizes)
        new_rows = torch.from_numpy(unread_rows(edges, read_counts))
        new_edges = contiguous_array(self.inputs.edge_vectors(batch, new_rows))
        states = np.zeros((len(read_counts), self.state_size), np.float32)
        first = 0
        for state, slot, read_count, edge_count in zip(
            states, memory.slots.tolist(), read_counts.tolist(), edges.sizes.tolist(), strict=True
        ):
            table = memory.slot_rows("attention", slot, edge_count, width)
            stop = first + edge_count - read_count
            extend_attention(table, read_count, new_edges[first:stop], state)
            first = stop
        return torch.from_numpy(states)

    def summarise(self, edges: Tensor, first: Tensor, count: Tensor) -> Tensor:
        plan = _plan_blocks(first.cpu().numpy(), count.cpu().numpy())
        return self._pool(edges, upload(plan, edges.device))

    def _pool(self, edges: Tensor, plan: Arrays) -> Tensor:
        """Returns the states' vectors, by attending within each block of `_plan_blocks`."""
        if not len(edges):  # The empty sum keeps the result in the autograd graph.
            return edges.new_zeros(len(plan["state_rows"]), self.state_size) + edges.sum()
        pooled = [self._attend(edges, **block) for block in plan["blocks"].values()]
        return torch.cat(pooled).index_select(0, plan["state_rows"])

    def _attend(self, edges: Tensor, rows: Tensor, counts: Tensor) -> Tensor:
        """Returns [charts * states, size], for one block.

        `rows` [charts, width] has each chart's edges, and `counts` [charts, states] how many each state sees.
        """
        queries, keys, values = edges.index_select(0, rows.flatten()).unflatten(0, rows.shape).chunk(3, 2)
        logits = (queries @ keys.mT).double() * self.state_size**-0.5
        # Each query's logits are shifted by its logit with itself. Every state that sees the edge sees that
        # logit, so no total below is under 1.
        shifted = logits - logits.detach().diagonal(0, 1, 2)[..., None]
        odds = shifted.clamp(max=LARGEST_EXPONENT).exp()
        is_seen = (torch.arange(rows.shape[1], device=rows.device) < counts[..., None]).double()
        totals = (is_seen @ odds.mT).clamp(min=1)  # [charts, states, queries]
        # Averaging the weights first gives the mean output without computing an output for each edge.
        shares = is_seen / (totals * counts.clamp(min=1)[..., None])
        return (((shares @ odds) * is_seen).to(values.dtype) @ values).flatten(0, 1)


def _plan_batch(observations: Packed[np.ndarray]) -> Arrays:
    states = observations.states
    return _plan_blocks(observations.sequences["edges"].offsets[states.group], states["edges"])


def _plan_blocks(first: np.ndarray, count: np.ndarray) -> Arrays:
    """Groups the states by chart, and the charts in padded blocks. The arguments are those of `summarise`.

    Returns the arguments of `_attend` for each block, and each state's row among the blocks' results.
    """
    starts, chart_of = np.unique(first, return_inverse=True)
    chart_sizes = np.zeros(len(starts), np.int64)
    np.maximum.at(chart_sizes, chart_of, count)
    state_counts = np.bincount(chart_of)
    by_chart = chart_of.argsort(kind="stable")
    rank = np.empty(len(chart_of), np.int64)  # Each state's index among those of its chart.
    rank[by_chart] = np.arange(len(chart_of)) - (state_counts.cumsum() - state_counts)[chart_of[by_chart]]

    blocks = {}
    state_rows = np.empty(len(chart_of), np.int64)
    row_count = 0
    for number, charts in enumerate(_blocks_of(chart_sizes)):
        width, height = max(1, chart_sizes[charts[0]]), state_counts[charts].max()
        index_in_block = np.full(len(starts), -1)
        index_in_block[charts] = np.arange(len(charts))
        states = np.flatnonzero(index_in_block[chart_of] >= 0)
        cells = index_in_block[chart_of[states]] * height + rank[states]
        counts = np.zeros(len(charts) * height, np.int64)
        counts[cells] = count[states]
        state_rows[states] = row_count + cells
        columns = np.arange(width)
        rows = np.where(columns < chart_sizes[charts, None], starts[charts, None] + columns, 0)
        blocks[number] = {"rows": rows, "counts": counts.reshape(len(charts), height)}
        row_count += len(counts)
    return {"blocks": blocks, "state_rows": state_rows}


def _blocks_of(sizes: np.ndarray) -> Iterator[np.ndarray]:
    """Yields the charts of each block, the largest first."""
    order = np.argsort(-sizes, kind="stable")
    while len(order):
        width = max(1, sizes[order[0]])
        block, order = np.split(order, [max(1, BLOCK_PAIRS // width**2)])
        yield block
