"""The product of a sparse matrix and a dense table.

The matrix is an int32 array of *entries*, [entries, 3]. An entry adds row `SOURCE` of the table, times
`WEIGHT`, to row `TARGET` of the result. The weight's column holds the bits of a float32.

In torch, the product has to write a temporary row for every entry. On a CPU a kernel avoids that, and adds
several columns at once with SIMD instructions (see `lanes`).
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rllib_parse.nn.fused import AutogradContext, can_use_kernels, contiguous_array
from rllib_parse.nn.lanes import Lanes, empty_aligned_table, filled, lanes_for, load, store
from rllib_parse.nn.lookups import with_zero_row
from rllib_parse.utils.compiled import SOURCE, TARGET, WEIGHT, jit, jit_no_alloc


def sparse_product(entries: Tensor, table: Tensor, height: int) -> Tensor:
    """Returns [height, width]: the sparse matrix `entries` times `table` [rows, width]."""
    if not can_use_kernels(table):
        rows = table.index_select(0, entries[:, SOURCE]) * entries[:, WEIGHT, None].view(torch.float32)
        return table.new_zeros(height, table.shape[1]).index_add(0, entries[:, TARGET], rows)
    if not torch.is_grad_enabled():  # When acting, autograd's wrapper would cost more than the product.
        return torch.from_numpy(sparse_product_arrays(entries.numpy(), contiguous_array(table), height))
    return _SparseProduct.apply(table, entries.numpy(), height)


def sparse_product_arrays(entries: np.ndarray, table: np.ndarray, height: int) -> np.ndarray:
    """Computes `sparse_product` in NumPy. Raises IndexError if an entry is out of range."""
    return _product(entries, table, height, TARGET, SOURCE, lanes_for(table.shape[1]))


def sum_rows(table: Tensor, index: Tensor) -> Tensor:
    """Returns [height, width]: `table[index].sum(1)`, for `index` [height, any]. An index of -1 adds 0."""
    if can_use_kernels(table):
        return sparse_product(torch.from_numpy(summing_entries(index.numpy())), table, len(index))
    # On a GPU, the gradient of `table[index]` would add up the uses of each row one at a time.
    return functional.embedding_bag(index.remainder(len(table) + 1), with_zero_row(table), mode="sum")


@jit
def summing_entries(index: np.ndarray) -> np.ndarray:
    """Returns the entries with which `sparse_product` computes `sum_rows` for `index` [height, any]."""
    entries = np.empty((index.size, 3), np.int32)
    count = 0
    for target in range(len(index)):
        for column in range(index.shape[1]):
            entries[count, TARGET] = target
            entries[count, SOURCE] = index[target, column]
            entries[count, WEIGHT] = np.float32(1).view(np.int32)
            count += index[target, column] >= 0  # An entry for -1 is overwritten, which avoids a branch.
    return entries[:count]


class _SparseProduct(torch.autograd.Function):
    """`sparse_product`, with a gradient for the table."""

    Context = AutogradContext[tuple[np.ndarray, int]]

    @staticmethod
    def forward(context: Context, table: Tensor, entries: np.ndarray, height: int) -> Tensor:
        context.saved = entries, table.shape[0]
        return torch.from_numpy(sparse_product_arrays(entries, contiguous_array(table), height))

    @staticmethod
    def backward(context: Context, *output_grads: Tensor) -> tuple[Tensor, None, None]:
        entries, table_height = context.saved
        output_grad = contiguous_array(output_grads[0])
        lanes = lanes_for(output_grad.shape[1])
        # Swapping the sources and the targets transposes the sparse matrix.
        table_grad = _product(entries, output_grad, table_height, SOURCE, TARGET, lanes)
        return torch.from_numpy(table_grad), None, None


@jit
def _product(
    entries: np.ndarray, table: np.ndarray, height: int, target_column: int, source_column: int, lanes: Lanes
) -> np.ndarray:
    """Returns the product, given which columns of `entries` hold the targets and the sources."""
    product = empty_aligned_table(height, table.shape[1])
    product[:] = 0
    if not _add_rows(entries, table, product, target_column, source_column, lanes):
        raise IndexError("a sparse entry lies outside its matrix")
    return product


@jit_no_alloc
def _add_rows(
    entries: np.ndarray,
    table: np.ndarray,
    product: np.ndarray,
    target_column: int,
    source_column: int,
    lanes: Lanes,
) -> bool:
    """Adds each entry's weighted row to `product`. Stops and returns False at one that is out of range."""
    for entry in range(len(entries)):
        target, source = entries[entry, target_column], entries[entry, source_column]
        if not (0 <= target < len(product) and 0 <= source < len(table)):
            return False
        weight = filled(np.int32(entries[entry, WEIGHT]).view(np.float32), lanes)
        for unit in range(0, table.shape[1], len(lanes)):
            weighted = weight * load(table, source, unit, lanes)
            store(product, target, unit, load(product, target, unit, lanes) + weighted)
    return True
