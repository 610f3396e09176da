"""Self-attention over a growing sequence, brought up to date one row at a time.

A new row costs time in proportion to the rows before it, where attending afresh costs their square.
"""

import numpy as np

from rllib_parse.utils.compiled import REORDER_SUMS, jit, jit_no_alloc

# A row of the table has these vectors, and then its largest logit and the sum of its odds against that.
QUERY, KEY, VALUE, OUTPUT = range(4)
LARGEST, TOTAL = -2, -1


def table_width(size: int) -> int:
    return 4 * size + 2


@jit(fastmath=REORDER_SUMS)
def extend_attention(table: np.ndarray, done: int, new: np.ndarray, mean: np.ndarray) -> None:
    """Puts `new` [any, 3 * size] after the `done` rows of `table`, and adds the mean output to `mean`."""
    size, count = len(mean), done + len(new)
    for row in range(done, count):
        latest = table[row]
        for unit in range(3 * size):
            latest[unit] = new[row - done, unit]
        latest[OUTPUT * size :] = 0
        latest[LARGEST] = -np.inf
        _attend(latest, latest, size)
        for earlier in range(row):
            _attend(latest, table[earlier], size)
            _attend(table[earlier], latest, size)
    for row in range(count):
        output, share = table[row, OUTPUT * size :], np.float32(1 / count)
        for unit in range(size):
            mean[unit] += share * output[unit]


@jit_no_alloc(fastmath=REORDER_SUMS)
def _attend(asking: np.ndarray, answering: np.ndarray, size: int) -> None:
    """Moves the output of the row `asking` towards the other's value, by that row's share of the softmax."""
    key, value, output = answering[KEY * size :], answering[VALUE * size :], asking[OUTPUT * size :]
    logit = np.float32(0)
    for unit in range(size):
        logit += asking[unit] * key[unit]
    logit /= np.float32(np.sqrt(size))
    if logit > asking[LARGEST]:
        asking[TOTAL] *= np.exp(asking[LARGEST] - logit)
        asking[LARGEST] = logit
    odds = np.exp(logit - asking[LARGEST])
    asking[TOTAL] += odds
    share = odds / asking[TOTAL]
    for unit in range(size):
        output[unit] += share * (value[unit] - output[unit])
