"""A sparse product, compiled for CPUs, where torch's way writes a row for every entry."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rllib_parse.nn.fused import array_of, is_compiled
from rllib_parse.nn.lanes import Lanes, empty_table, filled, lanes_for, load, store
from rllib_parse.nn.lookups import with_zero_row
from rllib_parse.utils.compiled import (
    SOURCE,
    TARGET,
    WEIGHT,
    jit,
    jit_no_alloc,
)


def sparse_product(entries: Tensor, table: Tensor, height: int) -> Tensor:
    """[height, width]: each of `entries` [any, 3] adds a weighted row of `table` to a row of the result."""
    if is_compiled(table):
        if not torch.is_grad_enabled():  # When acting, autograd's wrapper would cost more than the product.
            return torch.from_numpy(sparse_arrays(entries.numpy(), array_of(table), height))
        return _SparseProduct.apply(table, entries.numpy(), height)
    rows = table.index_select(0, entries[:, SOURCE]) * entries[:, WEIGHT, None].view(torch.float32)
    return table.new_zeros(height, table.shape[1]).index_add(0, entries[:, TARGET], rows)


def sum_rows(table: Tensor, index: Tensor) -> Tensor:
    """Returns, for each row of `index` [height, any], the sum of the rows that it names. -1 names none."""
    if is_compiled(table):
        return sparse_product(torch.from_numpy(summing_entries(index.numpy())), table, len(index))
    return with_zero_row(table)[index].sum(1)


@jit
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


@jit
def _sparse(
    entries: np.ndarray, table: np.ndarray, height: int, writes: int, reads: int, lanes: Lanes
) -> np.ndarray:
    product = empty_table(height, table.shape[1])
    product[:] = 0
    if not _add_rows(entries, table, product, writes, reads, lanes):
        raise IndexError("a sparse entry lies outside its matrix")
    return product


@jit_no_alloc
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
