"""A sparse product and dropout, compiled for CPUs, where torch's own cost several times as much."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rllib_parse.models.fused import array_of, is_compiled
from rllib_parse.models.lanes import Lanes, filled, lanes_for, load, store
from rllib_parse.parsing.compiled import borrowing, compiled

# The columns of a sparse matrix's int32 entries. The last holds the bits of a float32.
TARGET, SOURCE, WEIGHT = range(3)


def sparse_product(entries: Tensor, table: Tensor, height: int) -> Tensor:
    """[height, width]: each of `entries` [any, 3] adds a weighted row of `table` to a row of the result."""
    if is_compiled(table):
        if not torch.is_grad_enabled():
            return _multiply(entries.numpy(), table, height, TARGET, SOURCE)
        return _SparseProduct.apply(table, entries.numpy(), height)
    rows = table.index_select(0, entries[:, SOURCE]) * entries[:, WEIGHT, None].view(torch.float32)
    return table.new_zeros(height, table.shape[1]).index_add(0, entries[:, TARGET], rows)


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, entries: np.ndarray, height: int) -> Tensor:
        context.entries, context.height = entries, table.shape[0]
        return _multiply(entries, table, height, TARGET, SOURCE)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return _multiply(context.entries, gradients[0], context.height, SOURCE, TARGET), None, None


def _multiply(entries: np.ndarray, table: Tensor, height: int, writes: int, reads: int) -> Tensor:
    product = torch.zeros(height, table.shape[1])
    if not _add_rows(entries, array_of(table), product.numpy(), writes, reads, lanes_for(table.shape[1])):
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
