"""Zeroed arrays for padded observations, without zeroing all their padding at every step."""

import weakref
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from rllib_parse.utils.compiled import jit_no_alloc

KEPT = 3  # The array being filled, the one that the caller acts on, and the one before it.
STRETCH = 16  # In words of 8 bytes. No live rows hold so many zeros together.


class Blanks:
    """Hands out zeros, [copies, *shape], for a fixed number of copies whose live rows will stand in front.

    Memory is used again only once nothing refers to its array, or to any view of that.
    """

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.shape, self.dtype = shape, np.dtype(dtype)
        self._copy_bytes = prod(shape) * self.dtype.itemsize
        self._lent: list[tuple[bytearray, weakref.ref[np.ndarray]]] = []

    def take(self, copies: int) -> np.ndarray:
        if self._copy_bytes % (8 * STRETCH):
            return np.zeros((copies, *self.shape), self.dtype)
        free = [place for place, (_, lent) in enumerate(self._lent) if lent() is None]
        memory = self._lent.pop(free[-1])[0] if free else bytearray(copies * self._copy_bytes)
        words = np.frombuffer(memory, np.int64)  # Every view keeps this array alive.
        self._lent = [*self._lent[1 - KEPT :], (memory, weakref.ref(words))]
        _wipe(words.reshape(copies, -1, STRETCH))
        return words.view(self.dtype).reshape(copies, *self.shape)

    def __reduce__(self) -> tuple[object, ...]:
        return Blanks, (self.shape, self.dtype)


@jit_no_alloc
def _wipe(stretches: np.ndarray) -> None:
    """Zeroes each copy as far as its first blank stretch, or whole if a caller has written at its end."""
    for copy in range(len(stretches)):
        is_spoilt = _clear(stretches[copy, -1])
        for place in range(stretches.shape[1] - 1):
            if not (_clear(stretches[copy, place]) or is_spoilt):
                break


@jit_no_alloc(forceinline=True)
def _clear(stretch: np.ndarray) -> bool:
    """Returns whether it held anything."""
    bits = 0
    for word in range(STRETCH):
        bits |= stretch[word]
    if bits:
        for word in range(STRETCH):
            stretch[word] = 0
    return bits != 0
