"""The scorer's hidden layer as one fused kernel, and helpers that all the CPU kernels share.

For every candidate, the layer computes `relu(sum of looked-up rows) @ weight`. In torch that writes and reads
several [candidates, width] arrays, which takes most of the training time on a CPU. The kernel keeps a
candidate's hidden units in SIMD registers (see `lanes`), and its backward pass skips the candidates whose
gradient is zero.
"""

from itertools import accumulate
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rllib_parse.nn.interface import Term
from rllib_parse.nn.lanes import (
    Lanes,
    VectorType,
    empty_aligned_table,
    filled,
    lanes_for,
    load,
    store,
    total,
    where_positive,
)
from rllib_parse.utils.compiled import jit, jit_inline, jit_no_alloc

# One array for each term. Numba compiles a kernel for each number of terms, and unrolls the loop over them.
TermArrays = tuple[np.ndarray, ...]
SavedT = TypeVar("SavedT")


class AutogradContext(Protocol[SavedT]):
    """The context of a `torch.autograd.Function` that saves NumPy arrays for its backward pass."""

    saved: SavedT


class _ScorerGradients(NamedTuple):
    """The arrays that the backward kernel adds to."""

    tables: TermArrays  # Each has the shape of its term's table.
    weight: np.ndarray  # [1, width]


def can_use_kernels(values: Tensor) -> bool:
    """Returns whether the compiled kernels can take a tensor. Other devices and dtypes go through torch."""
    return values.is_cpu and values.dtype == torch.float32


def contiguous_array(values: Tensor) -> np.ndarray:
    """Returns a CPU tensor as a contiguous array, which shares its memory if possible."""
    return np.ascontiguousarray(values.detach().numpy())


def matmul_arrays(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Returns `left @ right`. It uses torch, since NumPy's BLAS would start a second pool of threads."""
    return torch.mm(torch.from_numpy(left), torch.from_numpy(right)).numpy()


@jit
def zeros_like_table(table: np.ndarray) -> np.ndarray:
    """Returns float32 zeros of the table's shape, aligned to a cache line."""
    zeros = empty_aligned_table(len(table), table.shape[1])
    zeros[:] = 0
    return zeros


def score_terms(terms: list[Term], weight: Tensor) -> Tensor:
    """Returns the scores [candidates]: `relu(sum of the terms) @ weight`, where `weight` is [width]."""
    if not can_use_kernels(terms[0].rows):
        return _score_in_torch(terms, weight)
    indices = tuple(np.ascontiguousarray(term.index.numpy(), np.int64) for term in terms)
    if not torch.is_grad_enabled():
        tables = tuple(contiguous_array(term.rows) for term in terms)
        return torch.from_numpy(score_arrays(tables, indices, contiguous_array(weight)))
    return _FusedScores.apply(indices, weight, *(term.rows for term in terms))


def score_arrays(tables: TermArrays, indices: TermArrays, weight: np.ndarray) -> np.ndarray:
    """Computes `score_terms` in NumPy. The tables must be contiguous float32, and the indices int64."""
    if not _are_terms_valid(tables, indices, len(weight)):
        raise IndexError("an encoder's term has the wrong width, or an index outside its rows")
    scores = np.empty(len(indices[0]), np.float32)
    _forward(tables, indices, weight[None], scores, lanes_for(len(weight)))
    return scores


def _score_in_torch(terms: list[Term], weight: Tensor) -> Tensor:
    """Computes `score_terms` with one `embedding_bag` over the rows of all the terms."""
    starts = accumulate((term.rows.shape[0] for term in terms), initial=0)
    index = torch.stack([term.index + start for term, start in zip(terms, starts, strict=False)])
    rows = torch.cat([term.rows for term in terms])
    return functional.embedding_bag(index.T, rows, mode="sum").relu() @ weight


class _FusedScores(torch.autograd.Function):
    """`score_arrays` with a gradient. The backward pass recomputes the hidden units."""

    Context = AutogradContext[tuple[TermArrays, TermArrays, np.ndarray]]

    @staticmethod
    def forward(context: Context, indices: TermArrays, weight: Tensor, *tables: Tensor) -> Tensor:
        context.saved = tuple(map(contiguous_array, tables)), indices, contiguous_array(weight)
        return torch.from_numpy(score_arrays(*context.saved))

    @staticmethod
    def backward(context: Context, *output_grads: Tensor) -> tuple[Tensor | None, ...]:
        tables, indices, weight = context.saved
        table_grads = tuple(map(zeros_like_table, tables))
        weight_grad = np.zeros_like(weight)
        grads = _ScorerGradients(table_grads, weight_grad[None])
        _backward(
            tables, indices, weight[None], contiguous_array(output_grads[0]), grads, lanes_for(len(weight))
        )
        return None, torch.from_numpy(weight_grad), *map(torch.from_numpy, table_grads)


@jit
def _are_terms_valid(tables: TermArrays, indices: TermArrays, width: int) -> bool:
    """Checks the shapes and the indices once, since the kernels check nothing."""
    for term in range(len(tables)):
        table, index = tables[term], indices[term]
        largest = np.uint64(0)
        for candidate in range(len(index)):
            largest = max(largest, np.uint64(index[candidate]))  # As unsigned, a negative index is huge.
        if largest >= len(table) or table.shape[1] != width or len(index) != len(indices[0]):
            return False
    return True


@jit_inline
def _sum_rows(tables: TermArrays, indices: TermArrays, candidate: int, unit: int, lanes: Lanes) -> VectorType:
    """Returns `len(lanes)` of a candidate's hidden units, from `unit` on, before the ReLU."""
    hidden = load(tables[0], indices[0][candidate], unit, lanes)
    for term in range(1, len(tables)):
        hidden = hidden + load(tables[term], indices[term][candidate], unit, lanes)
    return hidden


@jit_no_alloc
def _forward(
    tables: TermArrays, indices: TermArrays, weight: np.ndarray, scores: np.ndarray, lanes: Lanes
) -> None:
    """Fills `scores` [candidates]. `weight` is [1, width], because `load` takes a matrix."""
    for candidate in range(len(scores)):
        partial_sums = filled(0, lanes)
        for unit in range(0, weight.shape[1], len(lanes)):
            hidden = _sum_rows(tables, indices, candidate, unit, lanes)
            partial_sums = partial_sums + where_positive(hidden, hidden) * load(weight, 0, unit, lanes)
        scores[candidate] = total(partial_sums)


@jit_no_alloc
def _backward(
    tables: TermArrays,
    indices: TermArrays,
    weight: np.ndarray,
    score_grads: np.ndarray,
    grads: _ScorerGradients,
    lanes: Lanes,
) -> None:
    """Adds to `grads` the gradients that follow from those of the scores, `score_grads` [candidates]."""
    table_grads, weight_grad = grads
    for candidate in range(len(score_grads)):
        if score_grads[candidate] == 0:
            continue
        score_grad = filled(score_grads[candidate], lanes)
        for unit in range(0, weight.shape[1], len(lanes)):
            hidden = _sum_rows(tables, indices, candidate, unit, lanes)
            masked_grad = where_positive(hidden, score_grad)  # Zero where the ReLU is off.
            store(weight_grad, 0, unit, load(weight_grad, 0, unit, lanes) + masked_grad * hidden)
            hidden_grad = masked_grad * load(weight, 0, unit, lanes)
            for term in range(len(tables)):
                row = indices[term][candidate]
                store(table_grads[term], row, unit, load(table_grads[term], row, unit, lanes) + hidden_grad)
