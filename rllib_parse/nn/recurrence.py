"""The forward and backward passes of an Elman, GRU or LSTM layer, each as one compiled call, for CPUs.

Sequences differ greatly in length, so most time steps hold only a few rows, and in torch each step costs far
more to dispatch than to compute. With torch's operations, the paper's agents take a quarter longer to train.

The terms used here:

- `gates` [rows, gate_count * size] is the input's contribution to the gates, which the caller computes.
- `recurrent` is the hidden state's contribution, `hidden @ weight + bias`.
- `activations` [gate_count, size] are one row's gates after their sigmoid or tanh.
- A *carry* is the state that one step passes to the next: the hidden state, and for an LSTM the cell state
  after it. `carries` holds the initial carries and then those of each time step in turn.

The loops over units are short and free of branches, so that the compiler can *vectorise* them: process
several units in one SIMD instruction.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rllib_parse.nn.fused import AutogradContext, contiguous_array
from rllib_parse.nn.lanes import empty_aligned_table
from rllib_parse.nn.products import multiply
from rllib_parse.utils.compiled import REORDER_SUMS, jit, jit_inline, jit_no_alloc

ELMAN, GRU, LSTM = 1, 3, 4  # The type of a cell is identified by its number of gates.
# The gates, in torch's order. In both cells, the third is the proposed new state, and has a tanh.
RESET, UPDATE = 0, 1  # Of a GRU.
INPUT, FORGET, OUTPUT = 0, 1, 3  # Of an LSTM.
PROPOSAL = 2

ONE, HALF = np.float32(1), np.float32(0.5)  # Python's own floats would promote the arithmetic to float64.
# The coefficients of x**2, x**4 and x**6 in a rational approximation of tanh(x) / x.
TANH_NUMERATOR = tuple(np.float32(term / 135135) for term in (17325, 378, 1))
TANH_DENOMINATOR = tuple(np.float32(term / 135135) for term in (62370, 3150, 28))

# A gradient that has faded to this fraction of the largest is lost in float32's rounding, so it is dropped.
NEGLIGIBLE = np.float32(2**-24)
BUFFERED_ROWS = 256  # The weight's gradient is summed over this many rows at a time, which stay in the cache.


class TimeSteps(NamedTuple):
    """The order of reading. Time step `t` reads the next `sizes[t]` of `rows`, one for each live sequence."""

    rows: np.ndarray  # Indices into `gates`.
    sizes: np.ndarray  # [time steps], never increasing.


class _ForwardPass(NamedTuple):
    """What the backward pass needs from the forward pass."""

    gates: np.ndarray
    transposed_weight: np.ndarray  # [gate_count * size, size]
    carries: np.ndarray  # [sequences + rows read, carry size]
    recurrent: np.ndarray  # [rows read, gate_count * size]
    steps: TimeSteps


class _CarryPair(NamedTuple):
    """A sequence's carries before and after one step, or their gradients."""

    old: np.ndarray
    new: np.ndarray


def run_recurrence(
    gates: Tensor, weight: Tensor, bias: Tensor, carry: Tensor, rows: Tensor, sizes: Tensor
) -> Tensor:
    """Runs a recurrent layer over packed sequences.

    Args:
        gates: [any, gate_count * size], the inputs, already mapped to the gates.
        weight: [size, gate_count * size], the recurrent weight.
        bias: [gate_count * size], the recurrent bias.
        carry: [sequences, carry size], the initial carries, with the longest sequence first.
        rows: [rows read], indices into `gates`, in the order of reading.
        sizes: [time steps], how many of `rows` each time step reads.

    Returns:
        [sequences + rows read, carry size]: the initial carries, and then those of each time step.
    """
    steps = TimeSteps(contiguous_array(rows), contiguous_array(sizes))
    if torch.is_grad_enabled():
        return _Recurrence.apply(gates, weight, bias, carry, steps)
    carries, _ = _forward(
        contiguous_array(gates),
        contiguous_array(weight),
        contiguous_array(bias),
        contiguous_array(carry),
        steps,
        False,
    )
    return torch.from_numpy(carries)


class _Recurrence(torch.autograd.Function):
    """`run_recurrence`, with backpropagation through time."""

    Context = AutogradContext[_ForwardPass]

    @staticmethod
    def forward(
        context: Context, gates: Tensor, weight: Tensor, bias: Tensor, carry: Tensor, steps: TimeSteps
    ) -> Tensor:
        gate_array = contiguous_array(gates)
        carries, recurrent = _forward(
            gate_array, contiguous_array(weight), contiguous_array(bias), contiguous_array(carry), steps, True
        )
        context.saved = _ForwardPass(gate_array, contiguous_array(weight.T), carries, recurrent, steps)
        return torch.from_numpy(carries[:])

    @staticmethod
    def backward(context: Context, *output_grads: Tensor) -> tuple[Tensor | None, ...]:
        carry_grads = output_grads[0].numpy().copy()
        threshold = NEGLIGIBLE * max(carry_grads.max(), -carry_grads.min())
        input_grads = _backward(context.saved, carry_grads, threshold)
        return *map(torch.from_numpy, input_grads), None


@jit_inline
def _tanh(value: np.float32) -> np.float32:
    """Returns tanh to float32's precision, with plain arithmetic that vectorises, unlike the library's.

    It evaluates Lambert's continued fraction at a quarter of the value, and then applies the formula
    `tanh(2x) = 2 tanh(x) / (1 + tanh(x)**2)` twice.
    """
    limit = np.float32(9)  # Beyond this, tanh rounds to 1.
    clamped = limit if value > limit else -limit if value < -limit else value  # NaN stays NaN.
    quarter = np.float32(0.25) * clamped
    square = quarter * quarter
    top, bottom = TANH_NUMERATOR, TANH_DENOMINATOR
    numerator = quarter * (ONE + square * (top[0] + square * (top[1] + square * top[2])))
    denominator = ONE + square * (bottom[0] + square * (bottom[1] + square * bottom[2]))
    half_numerator = (numerator + numerator) * denominator
    half_denominator = numerator * numerator + denominator * denominator
    return (
        (half_numerator + half_numerator)
        * half_denominator
        / (half_numerator * half_numerator + half_denominator * half_denominator)
    )


@jit_inline
def _sigmoid(value: np.float32) -> np.float32:
    return HALF + HALF * _tanh(HALF * value)


@jit_no_alloc(fastmath=REORDER_SUMS)
def _activate(gates: np.ndarray, recurrent: np.ndarray, activations: np.ndarray) -> None:
    """Fills `activations` from one row of `gates` and of `recurrent`."""
    cell_type, size = activations.shape
    for gate in range(cell_type):
        from_input = gates[gate * size :]
        from_hidden = recurrent[gate * size :]
        activation = activations[gate]
        if cell_type == GRU and gate == PROPOSAL:
            reset = activations[RESET]
            for unit in range(size):
                activation[unit] = _tanh(from_input[unit] + reset[unit] * from_hidden[unit])
        elif cell_type == ELMAN or gate == PROPOSAL:
            for unit in range(size):
                activation[unit] = _tanh(from_input[unit] + from_hidden[unit])
        else:
            for unit in range(size):
                activation[unit] = _sigmoid(from_input[unit] + from_hidden[unit])


@jit(fastmath=REORDER_SUMS)
def _forward(
    gates: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    initial_carries: np.ndarray,
    steps: TimeSteps,
    for_learning: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns `carries` and `recurrent`. Unless `for_learning`, every time step overwrites the latter."""
    rows, sizes = steps
    size, width = weight.shape
    sequence_count = len(initial_carries)
    carries = empty_aligned_table(sequence_count + len(rows), initial_carries.shape[1])
    activations = empty_aligned_table(width // size, size)
    recurrent = empty_aligned_table(len(rows) if for_learning else sequence_count, width)
    for sequence in range(sequence_count):
        _copy(initial_carries[sequence], carries[sequence])
    old_start = 0  # Where the previous time step's carries begin.
    rows_read = 0
    for count in sizes:
        new_start = sequence_count + rows_read
        step_recurrent = recurrent[rows_read if for_learning else 0 :]
        multiply(carries[old_start : old_start + count], weight, step_recurrent)
        for sequence in range(count):
            _add(bias, step_recurrent[sequence])
            _activate(gates[rows[rows_read + sequence]], step_recurrent[sequence], activations)
            _update_carry(activations, carries[old_start + sequence], carries[new_start + sequence])
        old_start = new_start
        rows_read += count
    return carries, recurrent


@jit_no_alloc(fastmath=REORDER_SUMS)
def _update_carry(activations: np.ndarray, old: np.ndarray, new: np.ndarray) -> None:
    """Computes the carry `new` from the carry `old` and the gates."""
    cell_type, size = activations.shape
    if cell_type == ELMAN:
        _copy(activations[0], new)
    elif cell_type == GRU:
        for unit in range(size):
            proposal = activations[PROPOSAL, unit]
            new[unit] = proposal + activations[UPDATE, unit] * (old[unit] - proposal)
    else:
        old_cell, cell = old[size:], new[size:]
        for unit in range(size):
            kept = activations[FORGET, unit] * old_cell[unit]
            cell[unit] = kept + activations[INPUT, unit] * activations[PROPOSAL, unit]
        for unit in range(size):
            new[unit] = activations[OUTPUT, unit] * _tanh(cell[unit])


@jit(fastmath=REORDER_SUMS)
def _backward(
    forward_pass: _ForwardPass, carry_grads: np.ndarray, threshold: np.float32
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Returns the gradients of the gates, the weight, the bias and the initial carries.

    `carry_grads` starts as the gradient of the output, and accumulates what flows back through time. A row
    is skipped if no element of its gradient is larger than `threshold`.
    """
    gates, transposed_weight, carries, recurrent, steps = forward_pass
    rows, sizes = steps
    width, size = transposed_weight.shape
    sequence_count = len(carries) - len(rows)

    gate_grads = np.zeros_like(gates)
    bias_grad = np.zeros(width, np.float32)
    weight_grad = np.zeros((size, width), np.float32)
    partial_weight_grad = empty_aligned_table(size, width)
    # The two factors of the weight's gradient, for the rows that have not yet been added to it.
    buffered_grads = empty_aligned_table(BUFFERED_ROWS + sequence_count, width)
    buffered_hidden = empty_aligned_table(BUFFERED_ROWS + sequence_count, size)
    buffered_count = 0
    # For the rows of one time step that are not skipped: the gradient of the old hidden state, and its row.
    hidden_grads = empty_aligned_table(sequence_count, size)
    old_rows = np.empty(sequence_count, np.int64)
    # For one row: the gates' values, and the gradients of their inputs.
    activations = empty_aligned_table(width // size, size)
    row_grads = empty_aligned_table(width // size, size)
    flat_row_grads = row_grads.reshape(width)

    step_start = len(rows)
    for time in range(len(sizes) - 1, -1, -1):
        step_start -= sizes[time]
        old_start = sequence_count + step_start - sizes[time - 1] if time else 0
        kept_count = 0
        for row in range(step_start, step_start + sizes[time]):
            old = old_start + row - step_start
            new = sequence_count + row
            if _is_negligible(carry_grads[new], threshold):
                continue
            _activate(gates[rows[row]], recurrent[row], activations)
            _backward_row(
                activations,
                recurrent[row],
                _CarryPair(carries[old], carries[new]),
                _CarryPair(carry_grads[old], carry_grads[new]),
                row_grads,
            )
            _add(flat_row_grads, gate_grads[rows[row]])
            if len(activations) == GRU:  # The reset gate scales the recurrent part of the proposal.
                for unit in range(size):
                    row_grads[PROPOSAL, unit] *= activations[RESET, unit]
            _add(flat_row_grads, bias_grad)
            _copy(flat_row_grads, buffered_grads[buffered_count + kept_count])
            _copy(carries[old, :size], buffered_hidden[buffered_count + kept_count])
            old_rows[kept_count] = old
            kept_count += 1

        multiply(
            buffered_grads[buffered_count : buffered_count + kept_count], transposed_weight, hidden_grads
        )
        for kept in range(kept_count):
            _add(hidden_grads[kept], carry_grads[old_rows[kept]])
        buffered_count += kept_count
        if buffered_count >= BUFFERED_ROWS or time == 0:
            multiply(buffered_hidden.T, buffered_grads[:buffered_count], partial_weight_grad)
            _add(partial_weight_grad.reshape(-1), weight_grad.reshape(-1))
            buffered_count = 0
    return gate_grads, weight_grad, bias_grad, carry_grads[:sequence_count]


@jit_no_alloc(fastmath=REORDER_SUMS)
def _backward_row(
    activations: np.ndarray,
    recurrent: np.ndarray,
    carry: _CarryPair,
    carry_grad: _CarryPair,
    grads: np.ndarray,
) -> None:
    """Backpropagates `carry_grad.new` through one step of one sequence.

    It fills `grads` [gate_count, size] with the gradients of the gates' inputs. The part that bypasses the
    gates is added to `carry_grad.old`.
    """
    cell_type, size = activations.shape
    if cell_type == ELMAN:
        _copy(carry_grad.new, grads[0])
    elif cell_type == GRU:
        _backward_gru(activations, recurrent, carry, carry_grad, grads)
    else:
        _backward_lstm(activations, carry, carry_grad, grads)
    for gate in range(cell_type):
        grad, activation = grads[gate], activations[gate]
        # For an output y, the derivative of tanh is (1 + y)(1 - y), and that of a sigmoid is (0 + y)(1 - y).
        offset = ONE if cell_type == ELMAN or gate == PROPOSAL else np.float32(0)
        for unit in range(size):
            grad[unit] *= (offset + activation[unit]) * (ONE - activation[unit])


@jit_no_alloc(fastmath=REORDER_SUMS)
def _backward_gru(
    activations: np.ndarray,
    recurrent: np.ndarray,
    carry: _CarryPair,
    carry_grad: _CarryPair,
    grads: np.ndarray,
) -> None:
    """Fills `grads` with the gradients of a GRU's activations, and adds to the old hidden state's."""
    size = activations.shape[1]
    old_grad, new_grad = carry_grad
    recurrent_proposal = recurrent[PROPOSAL * size :]
    for unit in range(size):
        old_grad[unit] += new_grad[unit] * activations[UPDATE, unit]
    for unit in range(size):
        grads[UPDATE, unit] = new_grad[unit] * (carry.old[unit] - activations[PROPOSAL, unit])
    for unit in range(size):
        grads[PROPOSAL, unit] = new_grad[unit] * (ONE - activations[UPDATE, unit])
    for unit in range(size):
        grads[RESET, unit] = (
            grads[PROPOSAL, unit]
            * (ONE - activations[PROPOSAL, unit] * activations[PROPOSAL, unit])
            * recurrent_proposal[unit]
        )


@jit_no_alloc(fastmath=REORDER_SUMS)
def _backward_lstm(
    activations: np.ndarray, carry: _CarryPair, carry_grad: _CarryPair, grads: np.ndarray
) -> None:
    """Fills `grads` with the gradients of an LSTM's activations, and adds to the old cell state's."""
    size = activations.shape[1]
    old_cell, cell = carry.old[size:], carry.new[size:]
    old_cell_grad, cell_grad = carry_grad.old[size:], carry_grad.new[size:]
    hidden_grad = carry_grad.new
    # The output gate's row holds tanh(cell) until it is multiplied by the hidden state's gradient, below.
    for unit in range(size):
        grads[OUTPUT, unit] = _tanh(cell[unit])
    for unit in range(size):
        cell_grad[unit] += (
            hidden_grad[unit] * activations[OUTPUT, unit] * (ONE - grads[OUTPUT, unit] * grads[OUTPUT, unit])
        )
    # The cell state is a sum of products, so each of these gates' gradients is scaled by its other factor.
    for gate, factor in ((INPUT, activations[PROPOSAL]), (FORGET, old_cell), (PROPOSAL, activations[INPUT])):
        for unit in range(size):
            grads[gate, unit] = cell_grad[unit] * factor[unit]
    for unit in range(size):
        grads[OUTPUT, unit] *= hidden_grad[unit]
    for unit in range(size):
        old_cell_grad[unit] += cell_grad[unit] * activations[FORGET, unit]


@jit_no_alloc(fastmath=REORDER_SUMS)
def _is_negligible(values: np.ndarray, threshold: np.float32) -> bool:
    """Returns whether no magnitude exceeds `threshold`. NaN does, so that a diverged model is noticed."""
    small_count = 0
    for unit in range(len(values)):  # Counting vectorises, and an early exit would not.
        small_count += abs(values[unit]) <= threshold
    return small_count == len(values)


@jit_no_alloc(fastmath=REORDER_SUMS)
def _add(source: np.ndarray, target: np.ndarray) -> None:
    for unit in range(len(source)):
        target[unit] += source[unit]


@jit_no_alloc(fastmath=REORDER_SUMS)
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for unit in range(len(source)):
        target[unit] = source[unit]
