"""Matrix products for compiled code on a CPU.

A recurrence multiplies a few rows at a time. At such sizes BLAS spends much of each call on packing its
operands, and reaches a third of this kernel's rate.
"""

from typing import Any

import numpy as np
import torch
from llvmlite import binding
from torch import Tensor, nn

from rllib_parse.nn.fused import array_of, is_compiled
from rllib_parse.nn.lanes import Lanes, empty_table, filled, load, store
from rllib_parse.utils.compiled import jit, jit_no_alloc

# Four rows of running sums must fit in the vector registers.
WIDE = (None,) * (64 if binding.get_host_cpu_features().get("avx512f") else 24)
NARROW, SINGLE = (None,) * 8, (None,)
FEWEST_ROWS = 128  # With fewer, transposing a layer's weight costs more than is gained.
INNER_ROWS = 256  # A long product is summed in parts of this many rows, which stay in the cache.


class Linear(nn.Linear):
    """Torch's layer, with this file's product where it runs on one thread of a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        is_table = input.shape[1:] == (self.in_features,) and len(input) >= FEWEST_ROWS
        if is_table and is_compiled(input) and torch.get_num_threads() == 1:
            return _Product.apply(input, self.weight).add_(self.bias)
        return super().forward(input)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor) -> Tensor:
        context.arrays = array_of(rows), array_of(weight)
        return torch.from_numpy(_product(context.arrays[0], array_of(weight.T)))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        (rows, weight), gradient = context.arrays, array_of(gradients[0])
        return torch.from_numpy(_product(gradient, weight)), torch.from_numpy(
            _transposed_product(gradient, rows)
        )


@jit
def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    product = empty_table(len(left), right.shape[1])
    for first in range(0, len(left), INNER_ROWS):
        multiply(left[first : first + INNER_ROWS], right, product[first:])
    return product


@jit
def _transposed_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Returns `left.T @ right`."""
    total, part = (
        np.zeros((left.shape[1], right.shape[1]), np.float32),
        empty_table(left.shape[1], right.shape[1]),
    )
    for first in range(0, len(left), INNER_ROWS):
        multiply(left[first : first + INNER_ROWS].T, right[first : first + INNER_ROWS], part)
        total += part
    return total


@jit_no_alloc
def multiply(left: np.ndarray, right: np.ndarray, product: np.ndarray) -> None:
    """Writes `left[:, : len(right)] @ right` into the first rows of `product`. Nothing is checked.

    All are float32, and the last two are contiguous.
    """
    if right.shape[1] >= len(WIDE):
        _multiply_in_blocks(left, right, product, WIDE)
    elif right.shape[1] >= len(NARROW):
        _multiply_in_blocks(left, right, product, NARROW)
    else:
        _multiply_in_blocks(left, right, product, SINGLE)


@jit_no_alloc
def _multiply_in_blocks(left: np.ndarray, right: np.ndarray, product: np.ndarray, lanes: Lanes) -> None:
    """A block is four rows by `len(lanes)` columns. At the edges, blocks overlap and write some twice."""
    last_row, width = len(left) - 1, right.shape[1]
    for start in range(0, width, len(lanes)):
        column = min(start, width - len(lanes))
        for row0 in range(0, len(left), 4):
            row1, row2, row3 = min(row0 + 1, last_row), min(row0 + 2, last_row), min(row0 + 3, last_row)
            sum0 = sum1 = sum2 = sum3 = filled(0, lanes)
            for inner in range(len(right)):
                weights = load(right, inner, column, lanes)
                sum0 = sum0 + filled(left[np.uint64(row0), inner], lanes) * weights
                sum1 = sum1 + filled(left[np.uint64(row1), inner], lanes) * weights
                sum2 = sum2 + filled(left[np.uint64(row2), inner], lanes) * weights
                sum3 = sum3 + filled(left[np.uint64(row3), inner], lanes) * weights
            store(product, row0, column, sum0)
            store(product, row1, column, sum1)
            store(product, row2, column, sum2)
            store(product, row3, column, sum3)
