"""The scorer's hidden layer: `relu(sum of looked-up rows) @ weight`, for every candidate.

In torch this writes and reads several [candidates, width] arrays, which is most of a CPU's training
time. The compiled form keeps one row at a time, and skips the candidates that have no gradient.
"""

from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rllib_parse.nn.interface import Term
from rllib_parse.nn.lanes import Lanes, empty_table, filled, lanes_for, load, store, total, where_positive
from rllib_parse.utils.compiled import jit, jit_inline, jit_no_alloc

Arrays = tuple[np.ndarray, ...]  # One for each term. Numba compiles for their number, and unrolls the loop.


def score_terms(terms: list[Term], weight: Tensor) -> Tensor:
    """[candidates]: `relu(sum of the terms) @ weight`, where `weight` is [width]."""
    if not is_compiled(terms[0].rows):
        firsts = accumulate((term.rows.shape[0] for term in terms), initial=0)
        index = torch.stack([term.index + first for term, first in zip(terms, firsts, strict=False)])
        return score_in_torch(torch.cat([term.rows for term in terms]), index, weight)
    indices = tuple(np.ascontiguousarray(term.index.numpy(), np.int64) for term in terms)
    if not torch.is_grad_enabled():
        return torch.from_numpy(
            score_arrays(tuple(array_of(term.rows) for term in terms), indices, array_of(weight))
        )
    return _Fused.apply(indices, weight, *(term.rows for term in terms))


def score_arrays(tables: Arrays, indices: Arrays, weight: np.ndarray) -> np.ndarray:
    """`score_terms` with no gradient. The tables are contiguous float32, and the indices int64."""
    if not _fit(tables, indices, len(weight)):
        raise IndexError("an encoder's term has the wrong width, or an index outside its rows")
    scores = np.empty(len(indices[0]), np.float32)
    _forward(tables, indices, weight[None], scores, lanes_for(len(weight)))
    return scores


def score_in_torch(rows: Tensor, index: Tensor, weight: Tensor) -> Tensor:
    return functional.embedding_bag(index.T, rows, mode="sum").relu() @ weight


def is_compiled(values: Tensor) -> bool:
    """Whether the compiled kernels can take it. Other devices and precisions go through torch."""
    return values.is_cpu and values.dtype == torch.float32


def array_of(values: Tensor) -> np.ndarray:
    return np.ascontiguousarray(values.detach().numpy())


def dense_arrays(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Torch's product, since NumPy's would start threads of its own."""
    return torch.mm(torch.from_numpy(left), torch.from_numpy(right)).numpy()


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, indices: Arrays, weight: Tensor, *tables: Tensor) -> Tensor:
        context.arrays = tuple(map(array_of, tables)), indices, array_of(weight)
        return torch.from_numpy(score_arrays(*context.arrays))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        tables, indices, weight = context.arrays
        for_tables, for_weight = tuple(map(zeros_like_table, tables)), np.zeros_like(weight)
        _backward(
            tables,
            indices,
            weight[None],
            array_of(gradients[0]),
            for_tables,
            for_weight[None],
            lanes_for(len(weight)),
        )
        return None, *map(torch.from_numpy, (for_weight, *for_tables))


@jit
def zeros_like_table(table: np.ndarray) -> np.ndarray:
    zeros = empty_table(len(table), table.shape[1])
    zeros[:] = 0
    return zeros


@jit
def _fit(tables: Arrays, indices: Arrays, width: int) -> bool:
    for term in range(len(tables)):
        table, index, largest = tables[term], indices[term], np.uint64(0)
        for candidate in range(len(index)):
            largest = max(largest, np.uint64(index[candidate]))  # A negative one becomes huge.
        if largest >= len(table) or table.shape[1] != width or len(index) != len(indices[0]):
            return False
    return True


@jit_inline
def _sum_rows(tables: Arrays, indices: Arrays, candidate: int, unit: int, lanes: Lanes) -> Any:
    summed = load(tables[0], indices[0][candidate], unit, lanes)
    for term in range(1, len(tables)):
        summed = summed + load(tables[term], indices[term][candidate], unit, lanes)
    return summed


@jit_no_alloc
def _forward(tables: Arrays, indices: Arrays, weight: np.ndarray, scores: np.ndarray, lanes: Lanes) -> None:
    for candidate in range(len(scores)):
        score = filled(0, lanes)
        for unit in range(0, weight.shape[1], len(lanes)):
            hidden = _sum_rows(tables, indices, candidate, unit, lanes)
            score = score + where_positive(hidden, hidden) * load(weight, 0, unit, lanes)
        scores[candidate] = total(score)


@jit_no_alloc
def _backward(
    tables: Arrays,
    indices: Arrays,
    weight: np.ndarray,
    gradient: np.ndarray,
    for_tables: Arrays,
    for_weight: np.ndarray,
    lanes: Lanes,
) -> None:
    for candidate in range(len(gradient)):
        if gradient[candidate] == 0:
            continue
        outer = filled(gradient[candidate], lanes)
        for unit in range(0, weight.shape[1], len(lanes)):
            hidden = _sum_rows(tables, indices, candidate, unit, lanes)
            passed = where_positive(hidden, outer)
            store(for_weight, 0, unit, load(for_weight, 0, unit, lanes) + passed * hidden)
            passed = passed * load(weight, 0, unit, lanes)
            for term in range(len(tables)):
                row = indices[term][candidate]
                store(for_tables[term], row, unit, load(for_tables[term], row, unit, lanes) + passed)
