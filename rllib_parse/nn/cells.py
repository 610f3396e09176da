"""Elman, GRU and LSTM layers over sequences of different lengths, and the schedules that they read by.

The cells have torch's equations, but take their input already mapped to the gates. That map can then be an
embedding look-up, and all the states of an episode can share it.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.core.packed import Rows, offsets_of
from rllib_parse.nn.fused import can_use_kernels
from rllib_parse.nn.interface import Memory
from rllib_parse.nn.recurrence import run_recurrence
from rllib_parse.nn.transfer import Arrays

Schedule = dict[str, Any]  # Index arrays by name, as `schedule` lists them. `upload` moves them to a device.


def schedule(first: np.ndarray, length: np.ndarray, stride: int) -> Schedule:
    """Plans the reading of many sequences in parallel, the longest first, as in torch's `PackedSequence`.

    Sequence `k` is the rows `first[k] + stride * t` of the input, for `t < length[k]`.

    Returns:
        A dict of these arrays:

        - `order` [sequences]: the sequences, sorted by falling length. `rank` is its inverse.
        - `rows` [rows read]: the rows of the input, by time step and then by rank.
        - `sizes` [time steps]: the number of sequences that each time step reads.
        - `offsets`: sequence `k`'s state after `t` rows is row `offsets[t] + rank[k]` of a cell's output.
        - `last` [sequences]: the row of the output that has each sequence's final state.
    """
    order = np.argsort(-length, kind="stable")
    rank = order.argsort()
    times = np.arange(length[order[0]])[:, None]
    is_live = length[order] > times  # [time steps, sequences]
    sizes = is_live.sum(1)
    offsets = offsets_of(np.concatenate([[len(first)], sizes]))
    return {
        "order": order,
        "rank": rank,
        "rows": (first[order] + stride * times)[is_live],
        "sizes": torch.from_numpy(sizes),  # `upload` leaves a tensor on the CPU, where torch needs this one.
        "offsets": offsets,
        "last": offsets[length] + rank,
    }


def unread_rows(sequences: Rows[np.ndarray], done: np.ndarray) -> np.ndarray:
    """Returns the indices of the rows of all the sequences, without the first `done[k]` of sequence `k`."""
    counts = sequences.sizes - done
    return np.repeat(sequences.offsets[1:] - counts.cumsum(), counts) + np.arange(counts.sum())


def unread_schedule(sequences: Rows[np.ndarray], name: str, memory: Memory) -> Schedule:
    """Plans the reading of only the rows that are new since the last step, for `Cell.resume`.

    It marks them as read in `memory`, under `name`. The schedule has three more arrays: `unread` picks the
    new rows, which are the cell's input; `slots` has each episode's slot; and `has_begun` says whether the
    episode has a carry in the memory.
    """
    read_counts = memory.advance(name, sequences.sizes)
    counts = sequences.sizes - read_counts
    return schedule(counts.cumsum() - counts, counts, 1) | {
        "unread": unread_rows(sequences, read_counts),
        "slots": memory.slots.numpy(),
        "has_begun": read_counts > 0,
    }


class Cell(nn.Module):
    """A recurrent layer with `size` hidden units. It has only the recurrent weight and bias.

    Its *carry*, the state between steps, is the hidden state, followed for an LSTM by the cell state.
    """

    kernel: str  # The name of torch's function for this cell.
    gate_count = 1
    carry_count = 1  # The number of vectors of length `size` in a carry.

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.weight = nn.Parameter(torch.empty(size, self.gate_count * size).uniform_(-1, 1) * size**-0.5)
        self.bias = nn.Parameter(torch.zeros(self.gate_count * size))

    def run(self, gates: Tensor, plan: Arrays, carry: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Reads a batch of sequences.

        Args:
            gates: [rows, gate_count * size], the inputs, already mapped to the gates.
            plan: An uploaded `schedule`.
            carry: [sequences, carry_count * size], the initial carries. By default, zeros.

        Returns:
            Every hidden state [sequences + rows read, size], in the order that the schedule's `offsets`
            describe, and each sequence's final carry [sequences, carry_count * size].
        """
        rows, order = plan["rows"], plan["order"]
        if carry is None:
            carries = gates.new_zeros(len(order), self.carry_count * self.size)
        else:
            carries = carry.index_select(0, order)
        if len(rows):
            if not can_use_kernels(gates):
                return self._run_in_torch(gates, plan, carries)
            if not 0 <= rows.numpy().min() <= rows.numpy().max() < len(gates):  # The kernel does not check.
                raise IndexError("a sequence runs outside its gates")
            carries = run_recurrence(gates, self.weight, self.bias, carries, rows, plan["sizes"])
        return carries[:, : self.size], carries.index_select(0, plan["last"])

    def resume(self, gates: Tensor, plan: Arrays, memory: Memory, name: str) -> tuple[Tensor, Tensor]:
        """Runs an `unread_schedule` from the carries that `memory` has under `name`, and updates them."""
        saved_carries = memory.table(name, self.bias[: self.carry_count * self.size])
        carry = torch.where(plan["has_begun"][:, None], saved_carries.index_select(0, plan["slots"]), 0)
        hidden, carry = self.run(gates, plan, carry)
        saved_carries.index_copy_(0, plan["slots"], carry)
        return hidden, carry

    def _run_in_torch(self, gates: Tensor, plan: Arrays, initial_carries: Tensor) -> tuple[Tensor, Tensor]:
        """Computes `run` with one call of torch's RNN function, which uses cuDNN on a GPU."""
        nonempty_count = int(plan["sizes"][0])  # Torch takes no empty sequences. They are sorted last.
        state = [
            part.contiguous() for part in initial_carries[None, :nonempty_count].chunk(self.carry_count, 2)
        ]
        hidden, *final_state = getattr(torch, self.kernel)(
            gates.index_select(0, plan["rows"]),
            plan["sizes"],
            state if self.carry_count > 1 else state[0],
            self._torch_weights(gates),
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=torch.is_grad_enabled(),  # If this is false, cuDNN keeps nothing for the backward pass.
            bidirectional=False,
        )
        final_carries = torch.cat([torch.cat(final_state, 2)[0], initial_carries[nonempty_count:]])
        all_hidden = torch.cat([initial_carries[:, : self.size], hidden])
        return all_hidden, final_carries.index_select(0, plan["rank"])

    def _torch_weights(self, gates: Tensor) -> list[Tensor]:
        """Returns the input weight, recurrent weight, input bias and recurrent bias, as torch takes them."""
        # The input is already mapped to the gates, so its weight is the identity and its bias is zero.
        identity = torch.eye(len(self.bias), device=gates.device, dtype=gates.dtype)
        parts = identity, self.weight.T, torch.zeros_like(self.bias), self.bias
        # They must be views of one block of memory. Otherwise cuDNN copies them into one, and warns.
        flat_parts = torch.cat([part.flatten() for part in parts]).split([part.numel() for part in parts])
        return [flat.view(part.shape) for flat, part in zip(flat_parts, parts, strict=True)]


class ElmanCell(Cell):
    """A plain RNN with a tanh."""

    kernel = "rnn_tanh"


class GRUCell(Cell):
    """A gated recurrent unit, with torch's order of gates."""

    kernel = "gru"
    gate_count = 3


class LSTMCell(Cell):
    """An LSTM, with torch's order of gates."""

    kernel = "lstm"
    gate_count = 4
    carry_count = 2
