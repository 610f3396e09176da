"""Matrix multiplication for compiled code on a CPU, and a linear layer that uses it.

A recurrence multiplies only a few rows at a time. At such sizes, BLAS spends much of each call on copying its
operands into its preferred layout, and reaches a third of this kernel's speed.

The kernel uses SIMD: it works on several adjacent columns at once, one in each *lane* of the CPU's vector
registers. See `lanes`.
"""

import numpy as np
import torch
from llvmlite import binding
from torch import Tensor, nn

from rllib_parse.nn.fused import AutogradContext, can_use_kernels, contiguous_array
from rllib_parse.nn.lanes import Lanes, empty_aligned_table, filled, load, store
from rllib_parse.utils.compiled import jit, jit_no_alloc

# The number of columns in a block. Its four rows of running sums must fit in the vector registers, with room
# for the operands: AVX-512 has 32 registers of 16 floats, and AVX2 has 16 of 8.
WIDE_LANES = (None,) * (64 if binding.get_host_cpu_features().get("avx512f") else 24)
NARROW_LANES = (None,) * 8
SINGLE_LANE = (None,)
MIN_ROWS = 128  # With fewer rows of input, transposing a layer's weight costs more than the kernel gains.
CHUNK_ROWS = 256  # A tall matrix is processed this many rows at a time, so that they stay in the CPU's cache.


class Linear(nn.Linear):
    """`nn.Linear`, which uses this file's kernel for a large 2-D input when torch has one CPU thread."""

    def forward(self, input: Tensor) -> Tensor:
        is_large_matrix = input.shape[1:] == (self.in_features,) and len(input) >= MIN_ROWS
        if is_large_matrix and can_use_kernels(input) and torch.get_num_threads() == 1:
            return _LinearProduct.apply(input, self.weight).add_(self.bias)
        return super().forward(input)


class _LinearProduct(torch.autograd.Function):
    """`inputs @ weight.T`, with a gradient."""

    Context = AutogradContext[tuple[np.ndarray, np.ndarray]]

    @staticmethod
    def forward(context: Context, inputs: Tensor, weight: Tensor) -> Tensor:
        input_array = contiguous_array(inputs)
        context.saved = input_array, contiguous_array(weight)
        return torch.from_numpy(_product(input_array, contiguous_array(weight.T)))

    @staticmethod
    def backward(context: Context, *output_grads: Tensor) -> tuple[Tensor, Tensor]:
        inputs, weight = context.saved
        output_grad = contiguous_array(output_grads[0])
        input_grad = _product(output_grad, weight)
        weight_grad = _transposed_product(output_grad, inputs)
        return torch.from_numpy(input_grad), torch.from_numpy(weight_grad)


@jit
def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Returns `left @ right`."""
    product = empty_aligned_table(len(left), right.shape[1])
    for start in range(0, len(left), CHUNK_ROWS):
        multiply(left[start : start + CHUNK_ROWS], right, product[start:])
    return product


@jit
def _transposed_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Returns `left.T @ right`."""
    product = np.zeros((left.shape[1], right.shape[1]), np.float32)
    chunk_product = empty_aligned_table(left.shape[1], right.shape[1])
    for start in range(0, len(left), CHUNK_ROWS):
        multiply(left[start : start + CHUNK_ROWS].T, right[start : start + CHUNK_ROWS], chunk_product)
        product += chunk_product
    return product


@jit_no_alloc
def multiply(left: np.ndarray, right: np.ndarray, product: np.ndarray) -> None:
    """Writes `left[:, : len(right)] @ right` into the first rows of `product`. Shapes are not checked.

    All three must be float32, and `right` and `product` must be contiguous.
    """
    if right.shape[1] >= len(WIDE_LANES):
        _multiply_in_blocks(left, right, product, WIDE_LANES)
    elif right.shape[1] >= len(NARROW_LANES):
        _multiply_in_blocks(left, right, product, NARROW_LANES)
    else:
        _multiply_in_blocks(left, right, product, SINGLE_LANE)


@jit_no_alloc
def _multiply_in_blocks(left: np.ndarray, right: np.ndarray, product: np.ndarray, lanes: Lanes) -> None:
    """Computes the product in blocks of four rows by `len(lanes)` columns, each summed in registers.

    Each vector that is loaded from `right` thus serves four rows. At the edges of the matrix, blocks overlap
    and write some entries twice, which avoids separate code for the remainder.
    """
    last_row = len(left) - 1
    width = right.shape[1]
    for start in range(0, width, len(lanes)):
        column = min(start, width - len(lanes))
        for row0 in range(0, len(left), 4):
            row1 = min(row0 + 1, last_row)
            row2 = min(row0 + 2, last_row)
            row3 = min(row0 + 3, last_row)
            sum0 = sum1 = sum2 = sum3 = filled(0, lanes)
            for inner in range(len(right)):
                weights = load(right, inner, column, lanes)
                # An unsigned index spares Numba its test for a negative one.
                sum0 = sum0 + filled(left[np.uint64(row0), inner], lanes) * weights
                sum1 = sum1 + filled(left[np.uint64(row1), inner], lanes) * weights
                sum2 = sum2 + filled(left[np.uint64(row2), inner], lanes) * weights
                sum3 = sum3 + filled(left[np.uint64(row3), inner], lanes) * weights
            store(product, row0, column, sum0)
            store(product, row1, column, sum1)
            store(product, row2, column, sum2)
            store(product, row3, column, sum3)
