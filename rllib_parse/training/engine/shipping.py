"""Fragments on their way between processes."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from rllib_parse.core.protocol import Trajectory
from rllib_parse.training.engine.experience import Fragment


class Shipment(list[Fragment]):
    """Fragments that are pickled field by field, and arrive as a plain list.

    Pickling an array costs far more than its bytes do, and a round has hundreds of small ones.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        if len(kinds := set(map(type, self))) != 1:
            return list, (list(self),)
        trajectories, *fields = zip(*self, strict=True)
        return _unpacked, (kinds.pop(), list(map(_joined, [*zip(*trajectories, strict=True), *fields])))


def _joined(field: Sequence[Any]) -> tuple[Any, list[int] | None]:
    """Arrays of one kind as a single array, with their lengths. Any other values stay as they are."""
    are_arrays = all(isinstance(one, np.ndarray) and one.ndim == 1 for one in field)
    if are_arrays and len({one.dtype for one in field}) == 1:
        return np.concatenate(field), list(map(len, field))
    return field, None


def _unpacked(kind: type[Fragment], joined: list[tuple[Any, list[int] | None]]) -> list[Fragment]:
    examples, choices, firsts, *fields = (
        values if sizes is None else [values[a:b] for a, b in pairwise(accumulate(sizes, initial=0))]
        for values, sizes in joined
    )
    return list(map(kind, map(Trajectory, examples, choices, firsts), *fields))
