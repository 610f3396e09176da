"""The self-attention chart encoder."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from rllib_parse.envs.chart.encoders.encoder import ChartEncoder
from rllib_parse.nn.cells import unread_rows
from rllib_parse.nn.fused import array_of, is_compiled
from rllib_parse.nn.interface import Batch, Memory
from rllib_parse.nn.running_attention import extend_attention, table_width
from rllib_parse.nn.transfer import Arrays, derived, host_of, upload

BLOCK_PAIRS = 2**16  # Padded pairs of edges at a time. Charts of like size go together, so few are padding.
LARGEST_EXPONENT = 300  # The squares of sums of such powers stay finite in float64.


class AttentionEncoder(ChartEncoder):
    """One head of scaled dot-product attention among the chart's edges, with its outputs averaged.

    A chart only grows, so all the states of an episode share one matrix of logits. Each reads a corner of it.
    When acting on a CPU, each new edge updates the outputs of those before it.
    """

    edge_size_factor = 3

    def encode_states(self, batch: Batch, memory: Memory | None) -> Tensor:
        if type(self).summarise is not AttentionEncoder.summarise:  # A subclass has its own.
            return super().encode_states(batch, memory)
        if memory and is_compiled(self.inputs.word_vectors):
            return self._resume(batch, memory)
        plan = derived(
            batch,
            "attention",
            lambda host: _plan(host.sequences["edges"].offsets[host.states.group], host.states["edges"]),
        )
        return self._pool(self.inputs.edge_vectors(batch), plan)

    def _resume(self, batch: Batch, memory: Memory) -> Tensor:
        """Returns the states of running episodes, from their new edges and the tables in `memory`."""
        edges, width = host_of(batch).sequences["edges"], table_width(self.state_size)
        done = memory.advance("edges_read", edges.sizes)
        new = array_of(self.inputs.edge_vectors(batch, torch.from_numpy(unread_rows(edges, done))))
        states, first = np.zeros((len(done), self.state_size), np.float32), 0
        for state, slot, read, count in zip(
            states, memory.slots.tolist(), done.tolist(), edges.sizes.tolist(), strict=True
        ):
            table, stop = memory.slot_rows("attention", slot, count, width), first + count - read
            extend_attention(table, read, new[first:stop], state)
            first = stop
        return torch.from_numpy(states)

    def summarise(self, edges: Tensor, first: Tensor, count: Tensor) -> Tensor:
        return self._pool(edges, upload(_plan(first.cpu().numpy(), count.cpu().numpy()), edges.device))

    def _pool(self, edges: Tensor, plan: Arrays) -> Tensor:
        if not len(edges):
            return edges.new_zeros(len(plan["places"]), self.state_size) + edges.sum()
        pooled = [self._attend(edges, **block) for block in plan["blocks"].values()]
        return torch.cat(pooled).index_select(0, plan["places"])

    def _attend(self, edges: Tensor, rows: Tensor, counts: Tensor) -> Tensor:
        """Returns [charts * states, size], from `rows` [charts, width] and `counts` [charts, states]."""
        queries, keys, values = edges.index_select(0, rows.flatten()).unflatten(0, rows.shape).chunk(3, 2)
        logits = (queries @ keys.mT).double() * self.state_size**-0.5
        # Every state that has an edge has the edge's logit with itself, so no total below is under 1.
        odds = (logits - logits.detach().diagonal(0, 1, 2)[..., None]).clamp(max=LARGEST_EXPONENT).exp()
        is_seen = (torch.arange(rows.shape[1], device=rows.device) < counts[..., None]).double()
        totals = (is_seen @ odds.mT).clamp(min=1)  # [charts, states, queries]
        # Averaging the weights first gives the mean output without making each edge's own.
        shares = is_seen / (totals * counts.clamp(min=1)[..., None])
        return (((shares @ odds) * is_seen).to(values.dtype) @ values).flatten(0, 1)


def _plan(first: np.ndarray, count: np.ndarray) -> Arrays:
    """Groups the states by chart, and the charts in blocks. `places` has each state's row of the results."""
    starts, chart = np.unique(first, return_inverse=True)
    sizes = np.zeros(len(starts), np.int64)
    np.maximum.at(sizes, chart, count)
    state_counts, by_chart = np.bincount(chart), chart.argsort(kind="stable")
    rank = np.empty(len(chart), np.int64)  # Each state's place among those of its chart.
    rank[by_chart] = np.arange(len(chart)) - (state_counts.cumsum() - state_counts)[chart[by_chart]]

    blocks, places, done = {}, np.empty(len(chart), np.int64), 0
    for number, members in enumerate(_blocks_of(sizes)):
        width, height = max(1, sizes[members[0]]), state_counts[members].max()
        place_in_block = np.full(len(starts), -1)
        place_in_block[members] = np.arange(len(members))
        [states] = (place_in_block[chart] >= 0).nonzero()
        cells, counts = (
            place_in_block[chart[states]] * height + rank[states],
            np.zeros(len(members) * height, np.int64),
        )
        counts[cells], places[states] = count[states], done + cells
        rows = np.where(np.arange(width) < sizes[members, None], starts[members, None] + np.arange(width), 0)
        blocks[number] = {"rows": rows, "counts": counts.reshape(len(members), height)}
        done += len(counts)
    return {"blocks": blocks, "places": places}


def _blocks_of(sizes: np.ndarray) -> Iterator[np.ndarray]:
    """Yields the charts of each block, the largest first."""
    order = np.argsort(-sizes, kind="stable")
    while len(order):
        block, order = np.split(order, [max(1, BLOCK_PAIRS // max(1, sizes[order[0]]) ** 2)])
        yield block
