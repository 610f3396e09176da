"""Recurrent chart encoders: Elman, GRU and LSTM, one-way and bidirectional.

The cells are torch's equations, but take their input already mapped to the gates. That lets the map be
a look-up, and lets every state of an episode share it.
"""

import torch
from torch import Tensor, nn

from rllib_parse.models.encoder import Batch, ChartEncoder, Memory
from rllib_parse.models.options import ModelOptions
from rllib_parse.models.recurrence import Recurrence
from rllib_parse.parsing.grammar import Grammar


class Cell(nn.Module):
    """`forward` takes the input's share of the gates, the hidden state's share, and the carry."""

    gate_count = 1
    carry_count = 1  # A carry is the hidden state, and for an LSTM the cell state after it.

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.weight = nn.Parameter(torch.empty(size, self.gate_count * size).uniform_(-1, 1) * size**-0.5)
        self.bias = nn.Parameter(torch.zeros(self.gate_count * size))

    def read(
        self, gates: Tensor, first: Tensor, length: Tensor, stride: int, carry: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Reads `gates[first[k] + stride * t]` for `t < length[k]`, for all `k` at once.

        The carry of `k` after `t` rows is `carries[offsets[t] + rank[k]]`, of the three returned.
        """
        length, order = length.sort(descending=True, stable=True)
        times = torch.arange(int(length[0]), device=gates.device)
        live = length > times[:, None]
        rows, sizes = (first[order] + stride * times[:, None])[live], live.sum(1)
        carry = gates.new_zeros(len(first), self.carry_count * self.size) if carry is None else carry[order]
        offsets = torch.cat([sizes.new_tensor([0, len(first)]), sizes]).cumsum(0)
        if gates.device.type == "cpu" and gates.dtype == torch.float32 and type(self) in COMPILED_CELLS:
            if len(rows) and not 0 <= rows.min() <= rows.max() < len(gates):
                raise IndexError("a sequence runs outside its gates")
            return (
                Recurrence.apply(gates, self.weight, self.bias, carry, rows, sizes),
                offsets,
                order.argsort(),
            )
        carries = [carry]
        for own in gates.index_select(0, rows).split(sizes.tolist()) if len(rows) else ():
            carry = carries[-1][: len(own)]
            carries.append(
                self.forward(own, torch.addmm(self.bias, carry[:, : self.size], self.weight), carry)
            )
        return torch.cat(carries), offsets, order.argsort()

    def final(
        self, gates: Tensor, first: Tensor, length: Tensor, stride: int, carry: Tensor | None = None
    ) -> Tensor:
        carries, offsets, rank = self.read(gates, first, length, stride, carry)
        return carries.index_select(0, offsets[length] + rank)


class ElmanCell(Cell):
    def forward(self, gates: Tensor, recurrent: Tensor, hidden: Tensor) -> Tensor:
        return torch.tanh(gates + recurrent)


class GRUCell(Cell):
    gate_count = 3

    def forward(self, gates: Tensor, recurrent: Tensor, hidden: Tensor) -> Tensor:
        sizes = [2 * self.size, self.size]
        (switches, new), (old_switches, old) = (
            gates.split_with_sizes(sizes, 1),
            recurrent.split_with_sizes(sizes, 1),
        )
        reset, keep = torch.sigmoid(switches + old_switches).chunk(2, 1)
        return torch.lerp(torch.tanh(torch.addcmul(new, reset, old)), hidden, keep)


class LSTMCell(Cell):
    gate_count, carry_count = 4, 2

    def forward(self, gates: Tensor, recurrent: Tensor, carry: Tensor) -> Tensor:
        cell = carry[:, self.size :]
        admit, keep, new, emit = (gates + recurrent).chunk(4, 1)
        cell = torch.addcmul(keep.sigmoid() * cell, admit.sigmoid(), new.tanh())
        return torch.cat([emit.sigmoid() * cell.tanh(), cell], 1)


COMPILED_CELLS = (ElmanCell, GRUCell, LSTMCell)


class RecurrentEncoder(ChartEncoder):
    """The last hidden state over the edges in the order added, and if two-way, that over the reverse.

    The chart only grows, so one forward pass serves all the states of an episode. The reverse pass
    starts anew at each state, which makes a two-way encoder's cost quadratic in an episode's length.
    """

    cell_class: type[Cell]
    directions = 1

    def __init__(self, grammar: Grammar, options: ModelOptions) -> None:
        self.edge_size_factor = self.directions * self.cell_class.gate_count
        super().__init__(grammar, options)
        self.size, self.state_size = options.hidden_size, self.directions * options.hidden_size
        self.onward = self.cell_class(self.size)
        self.reverse = self.cell_class(self.size) if self.directions == 2 else None

    def encode_states(self, batch: Batch, memory: Memory | None) -> Tensor:
        edges, count, episode = batch.sequences["edges"], batch.states["edges"], batch.states.group
        if memory and not self.reverse:
            return self._catch_up(batch, memory)
        gates = self.inputs.edge_vectors(edges.values).chunk(self.directions, 1)
        if memory:
            onward = self._catch_up(batch, memory)
        else:
            carries, offsets, rank = self.onward.read(gates[0], edges.offsets[:-1], edges.sizes, 1)
            onward = carries.index_select(0, offsets[count] + rank[episode])[:, : self.size]
        if not self.reverse:
            return onward
        reverse = self.reverse.final(gates[1], edges.offsets[episode] + count - 1, count, -1)
        return torch.cat([onward, reverse[:, : self.size]], 1)

    def _catch_up(self, batch: Batch, memory: Memory) -> Tensor:
        """Reads only the edges that are new since the last step."""
        edges = batch.sequences["edges"]
        done = memory.load("edges_read", torch.zeros_like(edges.sizes))
        blank = self.onward.weight.new_zeros(len(done), self.onward.carry_count * self.size)
        unread = edges.sizes - done
        first = unread.cumsum(0) - unread
        shift = (edges.offsets[:-1] + done - first).repeat_interleave(unread)
        rows = edges.values.index_select(0, shift + torch.arange(len(shift), device=shift.device))
        gates = self.inputs.edge_vectors(rows).chunk(self.directions, 1)[0]
        carry = self.onward.final(gates, first, unread, 1, memory.load("carry", blank))
        memory.store("edges_read", edges.sizes)
        memory.store("carry", carry)
        return carry[:, : self.size]


class RNNEncoder(RecurrentEncoder):
    cell_class = ElmanCell


class GRUEncoder(RecurrentEncoder):
    cell_class = GRUCell


class LSTMEncoder(RecurrentEncoder):
    cell_class = LSTMCell


class BiRNNEncoder(RNNEncoder):
    directions = 2


class BiGRUEncoder(GRUEncoder):
    directions = 2


class BiLSTMEncoder(LSTMEncoder):
    directions = 2
