"""Recurrent chart encoders: Elman, GRU and LSTM, one-way and bidirectional."""

import numpy as np
import torch
from torch import Tensor

from rllib_parse.core.packed import Packed
from rllib_parse.envs.chart.encoders.encoder import ChartEncoder, EdgeOptions
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.nn.cells import Cell, ElmanCell, GRUCell, LSTMCell, schedule, unread_schedule
from rllib_parse.nn.interface import Batch, Memory
from rllib_parse.nn.transfer import Arrays, derived, host_batch, upload


class RecurrentEncoder(ChartEncoder):
    """Encodes a state as the last hidden state of an RNN over its edges, oldest first.

    A bidirectional encoder appends that of a second RNN, over the reverse order. The chart only grows, so one
    forward pass serves all the states of an episode. The reverse pass starts anew at each state, which makes
    its cost quadratic in the episode's length.
    """

    cell_class: type[Cell]
    directions = 1

    def __init__(self, grammar: Grammar, options: EdgeOptions) -> None:
        self.edge_size_factor = self.directions * self.cell_class.gate_count
        super().__init__(grammar, options)
        self.size = options.hidden_size
        self.state_size = self.directions * self.size
        self.onward = self.cell_class(self.size)
        self.reverse = self.cell_class(self.size) if self.directions == 2 else None

    def encode_states(self, batch: Batch, memory: Memory | None) -> Tensor:
        if memory:
            plans = upload(self._schedules(host_batch(batch), memory), batch.states.offsets.device)
        else:
            plans = derived(batch, ("schedules", self.directions), self._schedules)
        onward = plans["onward"]
        if memory and not self.reverse:  # Only the new edges need vectors.
            gates = self.inputs.edge_vectors(batch, onward["unread"])
            return self.onward.resume(gates, onward, memory, "carry")[1][:, : self.size]
        gates, *reverse_gates = self.inputs.edge_vectors(batch).chunk(self.directions, 1)
        if memory:
            states = self.onward.resume(gates.index_select(0, onward["unread"]), onward, memory, "carry")[1]
        else:
            states = self.onward.run(gates, onward)[0].index_select(0, onward["states"])
        if not self.reverse:
            return states
        reverse = self.reverse.run(reverse_gates[0], plans["reverse"])[1]
        return torch.cat([states[:, : self.size], reverse[:, : self.size]], 1)

    def _schedules(self, observations: Packed[np.ndarray], memory: Memory | None = None) -> Arrays:
        """Returns the order in which each direction's cell reads the edges, and where its states end up."""
        edges = observations.sequences["edges"]
        edge_counts, episode = observations.states["edges"], observations.states.group
        if memory:
            onward = unread_schedule(edges, "edges_read", memory)
        else:
            onward = schedule(edges.offsets[:-1], edges.sizes, 1)
            onward["states"] = onward["offsets"][edge_counts] + onward["rank"][episode]
        if not self.reverse:
            return {"onward": onward}
        last_edges = edges.offsets[episode] + edge_counts - 1
        return {"onward": onward, "reverse": schedule(last_edges, edge_counts, -1)}


class RNNEncoder(RecurrentEncoder):
    """Reads the edges with an Elman network."""

    cell_class = ElmanCell


class GRUEncoder(RecurrentEncoder):
    """Reads the edges with a GRU."""

    cell_class = GRUCell


class LSTMEncoder(RecurrentEncoder):
    """Reads the edges with an LSTM."""

    cell_class = LSTMCell


class BiRNNEncoder(RNNEncoder):
    """Reads the edges with an Elman network in each direction."""

    directions = 2


class BiGRUEncoder(GRUEncoder):
    """Reads the edges with a GRU in each direction."""

    directions = 2


class BiLSTMEncoder(LSTMEncoder):
    """Reads the edges with an LSTM in each direction."""

    directions = 2
