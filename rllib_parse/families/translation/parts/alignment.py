"""Finds how much of a translation each prefix of its source accounts for.

It is IBM Model 1 with a preference for the diagonal, as in Dyer, Chahuneau and Smith (2013).
"""

from collections.abc import Sequence

import numpy as np

Pair = tuple[Sequence[str], Sequence[str]]  # A source and its translation, neither of them empty.
ROUNDS, TENSION, NULL_SHARE = 6, 3.0, 0.08
NULL = -1  # In place of a source word, for a target word that translates none.


def alignments(pairs: Sequence[Pair]) -> list[np.ndarray]:
    """For each pair, [target words]: the place of the source word that each translates, or `NULL`."""
    numbers: dict[str, int] = {"": 0}
    grids, priors = [], []  # Each [target words, 1 + source words].
    for source, target in pairs:
        left, right = (
            np.array([numbers.setdefault(word, len(numbers)) for word in side], np.int64)
            for side in (["", *source], target)
        )
        grids.append(left << 32 | right[:, None])
        here, there = ((np.arange(len(side)) + 0.5) / len(side) for side in (source, target))
        near = np.exp(-TENSION * abs(here - there[:, None]))
        priors.append(np.insert((1 - NULL_SHARE) * near / near.sum(1, keepdims=True), 0, NULL_SHARE, 1))
    links, link = np.unique(np.concatenate(grids, axis=None), return_inverse=True)
    widths = np.concatenate([np.full(*grid.shape) for grid in grids])
    prior, row, giver = np.concatenate(priors, axis=None), np.arange(len(widths)).repeat(widths), links >> 32
    chances = np.ones(len(links))
    for _ in range(ROUNDS):
        belief = prior * chances[link]
        counts = np.bincount(link, belief / np.bincount(row, belief)[row])
        # Without the extra count, a rare word would claim all the words around it.
        chances = counts / (np.bincount(giver, counts) + 1)[giver]
    parts = np.split(prior * chances[link], np.cumsum([grid.size for grid in grids[:-1]], dtype=int))
    return [part.reshape(grid.shape).argmax(1) + NULL for part, grid in zip(parts, grids, strict=True)]


def covered(alignment: np.ndarray, read: int) -> int:
    """The longest start of the target that needs only `read` source words, and ends in one's translation."""
    usable = np.flatnonzero((np.maximum.accumulate(alignment) < read) & (alignment != NULL))
    return int(usable[-1]) + 1 if len(usable) else 0
