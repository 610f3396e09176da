"""The scorer's hidden layer: `relu(sum of looked-up rows) @ weight`, for every candidate.

In torch this writes and reads several [candidates, width] arrays, which is most of a CPU's training
time. The compiled form keeps one row at a time, and skips the candidates that have no gradient.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rllib_parse.models.features import Term
from rllib_parse.parsing.compiled import compiled


def score_terms(terms: list[Term], weight: Tensor) -> Tensor:
    rows, index = _joined(terms)
    if rows.device.type != "cpu" or rows.dtype != torch.float32:
        return score_in_torch(rows, index, weight)
    if rows.shape[1] != len(weight) or index.min() < 0 or index.max() >= len(rows):
        raise IndexError("an encoder's term has the wrong width, or an index outside its rows")
    return _Fused.apply(rows, index, weight)


def score_in_torch(rows: Tensor, index: Tensor, weight: Tensor) -> Tensor:
    return functional.embedding_bag(index.T, rows, mode="sum").relu() @ weight


def _joined(terms: list[Term]) -> tuple[Tensor, Tensor]:
    """All rows in one table, and an index [terms, candidates] into it."""
    index = torch.stack([term.index for term in terms])
    sizes = torch.tensor([0] + [len(term.rows) for term in terms[:-1]], device=index.device)
    return torch.cat([term.rows for term in terms]), index + sizes.cumsum(0)[:, None]


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, index: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(rows, index, weight)
        return torch.from_numpy(_forward(rows.detach().numpy(), index.numpy(), weight.detach().numpy()))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, Tensor]:
        arrays = [tensor.detach().contiguous().numpy() for tensor in (*context.saved_tensors, *gradients)]
        rows_gradient, weight_gradient = _backward(*arrays)
        return torch.from_numpy(rows_gradient), None, torch.from_numpy(weight_gradient)


def vectorised(function: Any) -> Any:
    """Lets sums be reordered, without which they cannot use vector instructions."""
    return compiled(function, fastmath={"reassoc", "contract"})


@numba.njit(inline="always")
def _sum_rows(rows: np.ndarray, index: np.ndarray, candidate: int, total: np.ndarray) -> None:
    total[:] = 0
    for term in range(len(index)):
        row = np.uint64(index[term, candidate])
        for unit in range(len(total)):
            total[unit] += rows[row, unit]


@vectorised
def _forward(rows: np.ndarray, index: np.ndarray, weight: np.ndarray) -> np.ndarray:
    scores, total = np.empty(index.shape[1], np.float32), np.empty_like(weight)
    for candidate in range(len(scores)):
        _sum_rows(rows, index, candidate, total)
        score = np.float32(0)
        for unit in range(len(total)):
            score += (np.float32(0) if total[unit] < 0 else total[unit]) * weight[unit]
        scores[candidate] = score
    return scores


@vectorised
def _backward(
    rows: np.ndarray, index: np.ndarray, weight: np.ndarray, gradient: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    rows_gradient, weight_gradient, total = np.zeros_like(rows), np.zeros_like(weight), np.empty_like(weight)
    for candidate in range(len(gradient)):
        if gradient[candidate] == 0:
            continue
        _sum_rows(rows, index, candidate, total)
        outer = gradient[candidate]
        for unit in range(len(total)):
            passed = outer if total[unit] > 0 else np.float32(0)
            weight_gradient[unit] += passed * total[unit]
            total[unit] = passed * weight[unit]
        for term in range(len(index)):
            row = np.uint64(index[term, candidate])
            for unit in range(len(total)):
                rows_gradient[row, unit] += total[unit]
    return rows_gradient, weight_gradient
