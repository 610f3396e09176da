"""Products and dropout, compiled for CPUs, where torch's own cost several times as much at these sizes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rllib_parse.models.fused import array_of, is_compiled
from rllib_parse.models.lanes import Lanes, empty_table, filled, lanes_for, load, store
from rllib_parse.utils.compiled import SOURCE, TARGET, WEIGHT, borrowing, compiled

MOST_WEIGHTS = 1 << 15  # A larger matrix outgrows the fastest caches, and torch's product is better at that.


def sparse_product(entries: Tensor, table: Tensor, height: int) -> Tensor:
    """[height, width]: each of `entries` [any, 3] adds a weighted row of `table` to a row of the result."""
    if is_compiled(table):
        return _SparseProduct.apply(table, entries.numpy(), height)
    rows = table.index_select(0, entries[:, SOURCE]) * entries[:, WEIGHT, None].view(torch.float32)
    return table.new_zeros(height, table.shape[1]).index_add(0, entries[:, TARGET], rows)


@compiled
def summing_entries(index: np.ndarray) -> np.ndarray:
    """The entries that sum, for each row of `index` [height, any], the rows that it names. -1 names none."""
    entries, count = np.empty((index.size, 3), np.int32), 0
    for target in range(len(index)):
        for place in range(index.shape[1]):
            entries[count, TARGET], entries[count, SOURCE] = target, index[target, place]
            entries[count, WEIGHT] = np.float32(1).view(np.int32)
            count += index[target, place] >= 0
    return entries[:count]


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, entries: np.ndarray, height: int) -> Tensor:
        context.entries, context.height = entries, table.shape[0]
        return torch.from_numpy(sparse_arrays(entries, array_of(table), height))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        passed = sparse_arrays(context.entries, array_of(gradients[0]), context.height, SOURCE, TARGET)
        return torch.from_numpy(passed), None, None


def sparse_arrays(
    entries: np.ndarray, table: np.ndarray, height: int, writes: int = TARGET, reads: int = SOURCE
) -> np.ndarray:
    """`sparse_product` with no gradient."""
    return _sparse(entries, table, height, writes, reads, lanes_for(table.shape[1]))


@compiled
def _sparse(
    entries: np.ndarray, table: np.ndarray, height: int, writes: int, reads: int, lanes: Lanes
) -> np.ndarray:
    product = empty_table(height, table.shape[1])
    product[:] = 0
    if not _add_rows(entries, table, product, writes, reads, lanes):
        raise IndexError("a sparse entry lies outside its matrix")
    return product


@borrowing
def _add_rows(
    entries: np.ndarray, table: np.ndarray, product: np.ndarray, writes: int, reads: int, lanes: Lanes
) -> bool:
    for entry in range(len(entries)):
        target, source = entries[entry, writes], entries[entry, reads]
        if not (0 <= target < len(product) and 0 <= source < len(table)):
            return False
        weight = filled(np.int32(entries[entry, WEIGHT]).view(np.float32), lanes)
        for unit in range(0, table.shape[1], len(lanes)):
            added = weight * load(table, source, unit, lanes)
            store(product, target, unit, load(product, target, unit, lanes) + added)
    return True


def dense_product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, for many rows and a small matrix of weights."""
    if is_compiled(left) and right.numel() <= MOST_WEIGHTS:
        return _DenseProduct.apply(left, right)
    return left @ right


class _DenseProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor) -> Tensor:
        context.arrays = array_of(left), right.detach().numpy()
        return torch.from_numpy(dense_arrays(*context.arrays))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        (left, right), outer = context.arrays, array_of(gradients[0])
        for_left, for_right = dense_arrays(outer, right.T), dense_arrays(left.T, outer)
        return torch.from_numpy(for_left), torch.from_numpy(for_right)


def dense_arrays(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`dense_product` with no gradient."""
    if left.shape[1] != len(right):
        raise IndexError(f"shapes {left.shape} and {right.shape} cannot be multiplied")
    return _dense(left, np.ascontiguousarray(right), lanes_for(right.shape[1]))


@compiled
def _dense(left: np.ndarray, right: np.ndarray, lanes: Lanes) -> np.ndarray:
    """Four rows at a time, whose sums stay in registers. At the end, the last row stands in for any lack."""
    product, last = empty_table(len(left), right.shape[1]), len(left) - 1
    for unit in range(0, right.shape[1], len(lanes)):
        for row0 in range(0, len(left), 4):
            row1, row2, row3 = min(row0 + 1, last), min(row0 + 2, last), min(row0 + 3, last)
            sum0 = sum1 = sum2 = sum3 = filled(0, lanes)
            for inner in range(len(right)):
                run = load(right, inner, unit, lanes)
                sum0 = sum0 + filled(left[row0, inner], lanes) * run
                sum1 = sum1 + filled(left[row1, inner], lanes) * run
                sum2 = sum2 + filled(left[row2, inner], lanes) * run
                sum3 = sum3 + filled(left[row3, inner], lanes) * run
            store(product, row0, unit, sum0)
            store(product, row1, unit, sum1)
            store(product, row2, unit, sum2)
            store(product, row3, unit, sum3)
    return product


def dropout(values: Tensor, share: float, training: bool) -> Tensor:
    """As torch's, and seeded by torch's generator."""
    if not (training and share):
        return values
    if not is_compiled(values):
        return functional.dropout(values, share)
    scales = _dropout_scales(values.numel(), share, int(torch.randint(1 << 62, ())))
    return values * torch.from_numpy(scales).view(values.shape)


@compiled
def _dropout_scales(count: int, share: float, seed: int) -> np.ndarray:
    """Each draw is a hash of its place (SplitMix64), so the loop has no chain from one to the next."""
    scales, kept = np.empty(count, np.float32), np.float32(1 / (1 - share))
    limit = np.uint64(share * 2.0**32)
    for place in range(count):
        bits = np.uint64(seed + place) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        scales[place] = kept if bits >> np.uint64(32) >= limit else np.float32(0)
    return scales
