"""A recurrent cell's whole pass as one compiled call, for CPUs.

Charts differ greatly in length, so most time steps hold only a few rows, and in torch each costs far
more to dispatch than to compute. With torch's operations, the paper's agents take a quarter longer.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rllib_parse.nn.fused import array_of
from rllib_parse.nn.lanes import empty_table
from rllib_parse.nn.products import multiply
from rllib_parse.utils.compiled import REORDER_SUMS, jit, jit_inline, jit_no_alloc

ELMAN, GRU, LSTM = 1, 3, 4  # A cell is known by its number of gates.
ONE, HALF = np.float32(1), np.float32(0.5)
ABOVE, BELOW = (
    tuple(np.float32(term / 135135) for term in terms) for terms in ((17325, 378, 1), (62370, 3150, 28))
)


# A gradient that has faded to this share of the largest is lost in float32's rounding, and is not followed.
NEGLIGIBLE = np.float32(2**-24)
BUFFERED_ROWS = 256  # The weight's gradient is summed over this many rows at a time, which stay in the cache.


def run_recurrence(
    gates: Tensor, weight: Tensor, bias: Tensor, carry: Tensor, rows: Tensor, sizes: Tensor
) -> Tensor:
    """Returns the first carries, and then those of each time step.

    Time step `t` reads the next `sizes[t]` of `rows`, which index `gates`.
    """
    if torch.is_grad_enabled():
        return _Recurrence.apply(gates, weight, bias, carry, rows, sizes)
    return torch.from_numpy(_forward(*map(array_of, (gates, weight, bias, carry, rows, sizes)), False)[0])


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *arguments: Tensor) -> Tensor:
        gates, weight, bias, carry, rows, sizes = map(array_of, arguments)
        carries, recurrent = _forward(gates, weight, bias, carry, rows, sizes, True)
        context.arrays = gates, array_of(arguments[1].T), carries, recurrent, rows, sizes
        return torch.from_numpy(carries[:])

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        for_carries = gradients[0].numpy().copy()
        floor = NEGLIGIBLE * max(for_carries.max(), -for_carries.min())
        return *map(torch.from_numpy, _backward(*context.arrays, for_carries, floor)), None, None


@jit_inline
def _tanh(value: Any) -> Any:
    """Lambert's fraction at a quarter of the value, doubled twice: exact to float32, and it vectorises."""
    limit = np.float32(9)
    quarter = np.float32(0.25) * (limit if value > limit else -limit if value < -limit else value)
    square = quarter * quarter
    above = quarter * (ONE + square * (ABOVE[0] + square * (ABOVE[1] + square * ABOVE[2])))
    below = ONE + square * (BELOW[0] + square * (BELOW[1] + square * BELOW[2]))
    above, below = (above + above) * below, above * above + below * below
    return (above + above) * below / (above * above + below * below)


@jit_inline
def _sigmoid(value: Any) -> Any:
    return HALF + HALF * _tanh(HALF * value)


@jit_no_alloc(fastmath=REORDER_SUMS)
def _activate(gates: np.ndarray, recurrent: np.ndarray, active: np.ndarray) -> None:
    """Fills `active` [gates, size] with one row's gates, in torch's order."""
    kind, size = active.shape
    for gate in range(kind):
        given, own, out = gates[gate * size :], recurrent[gate * size :], active[gate]
        if kind == GRU and gate == 2:
            reset = active[0]
            for unit in range(size):
                out[unit] = _tanh(given[unit] + reset[unit] * own[unit])
        elif kind == ELMAN or gate == 2:
            for unit in range(size):
                out[unit] = _tanh(given[unit] + own[unit])
        else:
            for unit in range(size):
                out[unit] = _sigmoid(given[unit] + own[unit])


@jit(fastmath=REORDER_SUMS)
def _forward(
    gates: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    carry: np.ndarray,
    rows: np.ndarray,
    sizes: np.ndarray,
    for_learning: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the carries. For learning, it also returns each row's `hidden state @ weight + bias`."""
    size, width = weight.shape
    carries, active = empty_table(len(carry) + len(rows), carry.shape[1]), empty_table(width // size, size)
    recurrent = empty_table(len(rows) if for_learning else len(carry), width)
    for row in range(len(carry)):
        _copy(carry[row], carries[row])
    before = done = 0
    for count in sizes:
        products = recurrent[done if for_learning else 0 :]
        multiply(carries[before : before + count], weight, products)
        for place in range(count):
            _add(bias, products[place])
            _activate(gates[rows[done + place]], products[place], active)
            _update_carry(active, carries[before + place], carries[len(carry) + done + place])
        before, done = len(carry) + done, done + count
    return carries, recurrent


@jit_no_alloc(fastmath=REORDER_SUMS)
def _update_carry(active: np.ndarray, old: np.ndarray, new: np.ndarray) -> None:
    kind, size = active.shape
    if kind == ELMAN:
        _copy(active[0], new)
    elif kind == GRU:
        for unit in range(size):
            new[unit] = active[2, unit] + active[1, unit] * (old[unit] - active[2, unit])
    else:
        old_cell, cell = old[size:], new[size:]
        for unit in range(size):
            cell[unit] = active[1, unit] * old_cell[unit] + active[0, unit] * active[2, unit]
        for unit in range(size):
            new[unit] = active[3, unit] * _tanh(cell[unit])


@jit(fastmath=REORDER_SUMS)
def _backward(
    gates: np.ndarray,
    transposed: np.ndarray,
    carries: np.ndarray,
    recurrent: np.ndarray,
    rows: np.ndarray,
    sizes: np.ndarray,
    for_carries: np.ndarray,
    floor: np.float32,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Returns the gradients of the gates, the weight, the bias and the first carries.

    `transposed` is the weight's transpose. It adds to `for_carries`, and skips a row whose gradient is
    at most `floor` throughout.
    """
    (width, size), first = transposed.shape, len(carries) - len(rows)
    for_gates, for_bias = np.zeros_like(gates), np.zeros(width, np.float32)
    for_weight, weight_part = np.zeros((size, width), np.float32), empty_table(size, width)
    # The rows that have been followed, and are not yet in `for_weight`.
    for_recurrent, hidden = (
        empty_table(BUFFERED_ROWS + first, width),
        empty_table(BUFFERED_ROWS + first, size),
    )
    passed, earlier_rows = empty_table(first, size), np.empty(first, np.int64)
    active, slopes = empty_table(width // size, size), empty_table(width // size, size)
    flat_slopes, done, buffered = slopes.reshape(width), len(rows), 0
    for time in range(len(sizes) - 1, -1, -1):
        count, done = sizes[time], done - sizes[time]
        before, followed = first + done - sizes[time - 1] if time else 0, 0
        for row in range(done, done + count):
            old, new = before + row - done, first + row
            if _is_within(for_carries[new], floor):
                continue
            _activate(gates[rows[row]], recurrent[row], active)
            _gate_slopes(
                active, recurrent[row], carries[old], carries[new], for_carries[new], for_carries[old], slopes
            )
            _add(flat_slopes, for_gates[rows[row]])
            if len(active) == GRU:  # The reset gate scales the recurrent part of the third.
                for unit in range(size):
                    slopes[2, unit] *= active[0, unit]
            _add(flat_slopes, for_bias)
            _copy(flat_slopes, for_recurrent[buffered + followed])
            _copy(carries[old, :size], hidden[buffered + followed])
            earlier_rows[followed], followed = old, followed + 1
        multiply(for_recurrent[buffered : buffered + followed], transposed, passed)
        for place in range(followed):
            _add(passed[place], for_carries[earlier_rows[place]])
        buffered += followed
        if buffered >= BUFFERED_ROWS or time == 0:
            multiply(hidden.T, for_recurrent[:buffered], weight_part)
            _add(weight_part.reshape(-1), for_weight.reshape(-1))
            buffered = 0
    return for_gates, for_weight, for_bias, for_carries[:first]


@jit_no_alloc(fastmath=REORDER_SUMS)
def _is_within(values: np.ndarray, limit: np.float32) -> bool:
    """Returns False for NaN, so that divergence shows."""
    inside = 0
    for unit in range(len(values)):
        inside += abs(values[unit]) <= limit
    return inside == len(values)


@jit_no_alloc(fastmath=REORDER_SUMS)
def _add(source: np.ndarray, target: np.ndarray) -> None:
    for unit in range(len(source)):
        target[unit] += source[unit]


@jit_no_alloc(fastmath=REORDER_SUMS)
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for unit in range(len(source)):
        target[unit] = source[unit]


@jit_no_alloc(fastmath=REORDER_SUMS)
def _gate_slopes(
    active: np.ndarray,
    recurrent: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    for_new: np.ndarray,
    for_old: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """Fills `slopes` with the gradient of each gate's input, and adds what skips the gates to `for_old`."""
    kind, size = active.shape
    if kind == ELMAN:
        for unit in range(size):
            slopes[0, unit] = for_new[unit]
    elif kind == GRU:
        reset_part = recurrent[2 * size :]
        for unit in range(size):
            for_old[unit] += for_new[unit] * active[1, unit]
        for unit in range(size):
            slopes[1, unit] = for_new[unit] * (old[unit] - active[2, unit])
        for unit in range(size):
            slopes[2, unit] = for_new[unit] * (ONE - active[1, unit])
        for unit in range(size):
            slopes[0, unit] = slopes[2, unit] * (ONE - active[2, unit] * active[2, unit]) * reset_part[unit]
    else:
        old_cell, cell, for_cell, for_old_cell = old[size:], new[size:], for_new[size:], for_old[size:]
        for unit in range(size):
            slopes[3, unit] = _tanh(cell[unit])
        for unit in range(size):
            for_cell[unit] += for_new[unit] * active[3, unit] * (ONE - slopes[3, unit] * slopes[3, unit])
        for gate, partner in ((0, active[2]), (1, old_cell), (2, active[0])):
            for unit in range(size):
                slopes[gate, unit] = for_cell[unit] * partner[unit]
        for unit in range(size):
            slopes[3, unit] *= for_new[unit]
        for unit in range(size):
            for_old_cell[unit] += for_cell[unit] * active[1, unit]
    for gate in range(kind):
        own, value = slopes[gate], active[gate]
        rising = (
            ONE if kind == ELMAN or gate == 2 else np.float32(0)
        )  # tanh' is (1 + y)(1 - y); a sigmoid's y(1 - y).
        for unit in range(size):
            own[unit] *= (rising + value[unit]) * (ONE - value[unit])
