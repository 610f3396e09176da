"""Sums the weights of all paths in a sparse graph of categories, without forming the dense matrix of sums."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from rllib_parse.utils.compiled import compiled


def path_sums(edges: sparse.sparray) -> SuperLU:
    """Factors `I - edges`, so that `solve(x)` is the sum over all k of `edges ** k @ x`.

    With the diagonal as pivots, the terms of a solution all have one sign. So it is exactly zero where there
    is no path, and a tiny weight keeps its precision.
    """
    matrix = sparse.csc_array(sparse.eye_array(edges.shape[0]) - edges)
    return splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


class Sweep(NamedTuple):
    """`path_sums(edges).solve` as a list of updates in place, which compiled code can apply."""

    targets: np.ndarray
    sources: np.ndarray
    weights: np.ndarray


def sweep_of(edges: sparse.sparray) -> Sweep:
    """Lists the steps of forward and back substitution. A step with one category on both sides scales it."""
    factors = path_sums(edges)
    pivots, categories = factors.U.diagonal(), np.argsort(factors.perm_c)
    lower, upper = (sparse.coo_array(factor.sorted_indices()) for factor in (factors.L, factors.U))
    is_diagonal = upper.row == upper.col
    forward, backward = lower.row != lower.col, ~is_diagonal | (pivots[upper.row] != 1)
    upper_weights = np.where(is_diagonal, 1 / pivots[upper.row] - 1, -upper.data)
    rows, columns, weights = (
        np.concatenate([first[forward], second[backward][::-1]])
        for first, second in ((lower.row, upper.row), (lower.col, upper.col), (-lower.data, upper_weights))
    )
    return Sweep(categories[rows], categories[columns], weights)


@compiled
def apply_sweep(sweep: Sweep, values: np.ndarray) -> None:
    for step in range(len(sweep.weights)):
        values[sweep.targets[step]] += sweep.weights[step] * values[sweep.sources[step]]
