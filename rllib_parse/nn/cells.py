"""Recurrent cells over packed sequences: Elman, GRU and LSTM.

The cells are torch's equations, but take their input already mapped to the gates. That lets the map be a
look-up, and lets every state of an episode share it.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.core.packed import Rows, offsets_of
from rllib_parse.nn.fused import is_compiled
from rllib_parse.nn.interface import Memory
from rllib_parse.nn.recurrence import run_recurrence
from rllib_parse.nn.transfer import Arrays


def schedule(first: np.ndarray, length: np.ndarray, stride: int) -> dict[str, Any]:
    """The order in which to read rows `first[k] + stride * t` for `t < length[k]`, for all `k` at once.

    The longest sequences come first, as in torch's packed sequences. What `k` has reached after `t` rows
    stands at `offsets[t] + rank[k]` of the results.
    """
    order = np.argsort(-length, kind="stable")
    times = np.arange(length[order[0]])[:, None]
    live, rank = length[order] > times, order.argsort()
    sizes = live.sum(1)
    offsets = offsets_of(np.concatenate([[len(first)], sizes]))
    return {
        "order": order,
        "rank": rank,
        "rows": (first[order] + stride * times)[live],
        "sizes": torch.from_numpy(sizes),  # As a tensor it stays on the host, where torch wants it.
        "offsets": offsets,
        "last": offsets[length] + rank,
    }


def unread_rows(sequences: Rows[np.ndarray], done: np.ndarray) -> np.ndarray:
    """Returns the rows of each sequence that follow its first `done`."""
    counts = sequences.sizes - done
    return np.repeat(sequences.offsets[1:] - counts.cumsum(), counts) + np.arange(counts.sum())


def unread_schedule(sequences: Rows[np.ndarray], name: str, memory: Memory) -> dict[str, Any]:
    """A schedule over the `unread` rows: those that are new since the last step."""
    done = memory.advance(name, sequences.sizes)
    counts = sequences.sizes - done
    return schedule(counts.cumsum() - counts, counts, 1) | {
        "unread": unread_rows(sequences, done),
        "slots": memory.slots.numpy(),
        "has_begun": done > 0,
    }


class Cell(nn.Module):
    kernel: str  # The name of torch's.
    gate_count = 1
    carry_count = 1  # A carry is the hidden state, and for an LSTM the cell state after it.

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.weight = nn.Parameter(torch.empty(size, self.gate_count * size).uniform_(-1, 1) * size**-0.5)
        self.bias = nn.Parameter(torch.zeros(self.gate_count * size))

    def run(self, gates: Tensor, plan: Arrays, carry: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Reads `gates` [rows, gate_count * size] in the order of a `schedule`.

        Returns every hidden state [sequences + rows read, size], and each sequence's last carry.
        """
        rows, order = plan["rows"], plan["order"]
        if carry is None:
            carries = gates.new_zeros(len(order), self.carry_count * self.size)
        else:
            carries = carry.index_select(0, order)
        if len(rows):
            if not is_compiled(gates):
                return self._run_in_torch(gates, plan, carries)
            if not 0 <= rows.numpy().min() <= rows.numpy().max() < len(gates):
                raise IndexError("a sequence runs outside its gates")
            carries = run_recurrence(gates, self.weight, self.bias, carries, rows, plan["sizes"])
        return carries[:, : self.size], carries.index_select(0, plan["last"])

    def resume(self, gates: Tensor, plan: Arrays, memory: Memory, name: str) -> tuple[Tensor, Tensor]:
        """As `run`, for an `unread_schedule`. The carries come from `memory`, and go back to it."""
        kept = memory.table(name, self.bias[: self.carry_count * self.size])
        carry = torch.where(plan["has_begun"][:, None], kept.index_select(0, plan["slots"]), 0)
        hidden, carry = self.run(gates, plan, carry)
        kept.index_copy_(0, plan["slots"], carry)
        return hidden, carry

    def _run_in_torch(self, gates: Tensor, plan: Arrays, first: Tensor) -> tuple[Tensor, Tensor]:
        """One call, as cuDNN wants. The input is the gates already, so its weight is the identity."""
        width, begun = len(self.bias), int(plan["sizes"][0])
        parts = (
            torch.eye(width, device=gates.device, dtype=gates.dtype),
            self.weight.T,
            torch.zeros_like(self.bias),
            self.bias,
        )
        # Unless they lie in one block, cuDNN copies them into one, and warns.
        block = torch.cat([part.flatten() for part in parts]).split([part.numel() for part in parts])
        weights = [flat.view(part.shape) for flat, part in zip(block, parts, strict=True)]
        state = [part.contiguous() for part in first[None, :begun].chunk(self.carry_count, 2)]
        hidden, *last = getattr(torch, self.kernel)(
            gates.index_select(0, plan["rows"]),
            plan["sizes"],
            state if self.carry_count > 1 else state[0],
            weights,
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=torch.is_grad_enabled(),  # Without it, cuDNN keeps nothing for the backward pass.
            bidirectional=False,
        )
        carries = torch.cat([torch.cat(last, 2)[0], first[begun:]])
        return torch.cat([first[:, : self.size], hidden]), carries.index_select(0, plan["rank"])


class ElmanCell(Cell):
    kernel = "rnn_tanh"


class GRUCell(Cell):
    kernel, gate_count = "gru", 3


class LSTMCell(Cell):
    kernel, gate_count, carry_count = "lstm", 4, 2
