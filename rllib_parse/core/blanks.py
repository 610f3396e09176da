"""Recycled arrays of zeros for padded observations.

A padded observation is mostly padding, so zeroing a whole new one at every step costs more than the step.
`Blanks` reuses the memory of observations that the caller has dropped, and zeroes only the rows that were
written.
"""

import weakref
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from rllib_parse.utils.compiled import jit_no_alloc

MAX_BUFFERS = 3  # The array being filled, the one that the caller is acting on, and the one before that.
BLOCK_WORDS = 16  # The size of a block, in words of 8 bytes. Rows in use never hold so many zeros together.


class Blanks:
    """Hands out arrays of zeros, [batch, *shape], whose users write only the leading rows of each element.

    A buffer is reused only once nothing refers to its array, or to any view of that array.
    """

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.shape = shape
        self.dtype = np.dtype(dtype)
        self._element_bytes = prod(shape) * self.dtype.itemsize
        self._buffers: list[tuple[bytearray, weakref.ref[np.ndarray]]] = []  # Each with the array over it.

    def take(self, batch_size: int) -> np.ndarray:
        """Returns zeros, [batch_size, *shape]. The batch size must be the same in every call."""
        if self._element_bytes % (8 * BLOCK_WORDS):
            return np.zeros((batch_size, *self.shape), self.dtype)
        free = [index for index, (_, array) in enumerate(self._buffers) if array() is None]
        buffer = self._buffers.pop(free[-1])[0] if free else bytearray(batch_size * self._element_bytes)
        words = np.frombuffer(buffer, np.int64)  # Every view keeps this array alive.
        self._buffers = [*self._buffers[1 - MAX_BUFFERS :], (buffer, weakref.ref(words))]
        _zero_used_blocks(words.reshape(batch_size, -1, BLOCK_WORDS))
        return words.view(self.dtype).reshape(batch_size, *self.shape)

    def __reduce__(self) -> tuple[object, ...]:
        return Blanks, (self.shape, self.dtype)


@jit_no_alloc
def _zero_used_blocks(blocks: np.ndarray) -> None:
    """Zeroes each element of `blocks`, [batch, blocks, BLOCK_WORDS], up to its first block of zeros.

    If its last block is not zero, a caller has written into the padding, and the whole element is zeroed.
    """
    for element in range(len(blocks)):
        is_padding_dirty = _zero_block(blocks[element, -1])
        for block in range(blocks.shape[1] - 1):
            was_used = _zero_block(blocks[element, block])
            if not (was_used or is_padding_dirty):
                break


@jit_no_alloc(forceinline=True)
def _zero_block(block: np.ndarray) -> bool:
    """Zeroes a block, and returns whether it held anything."""
    bits = 0
    for word in range(BLOCK_WORDS):
        bits |= block[word]
    if bits:
        for word in range(BLOCK_WORDS):
            block[word] = 0
    return bits != 0
