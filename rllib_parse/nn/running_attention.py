"""Self-attention over a growing sequence, updated one row at a time with an online softmax.

Every row attends to every other, so a new row changes all the outputs. Updating them takes time in proportion
to the number of rows, whereas computing the attention again takes its square.
"""

import numpy as np

from rllib_parse.utils.compiled import REORDER_SUMS, jit, jit_no_alloc

# A row of the table holds these four vectors, each of length `size`.
QUERY, KEY, VALUE, OUTPUT = range(4)
# It ends with the state of its softmax: the largest logit so far, and the sum of exp(logit - largest).
MAX_LOGIT, NORMALISER = -2, -1


def table_width(size: int) -> int:
    """Returns the width of a table's row: four vectors of length `size`, and the softmax's two numbers."""
    return 4 * size + 2


@jit(fastmath=REORDER_SUMS)
def extend_attention(table: np.ndarray, done: int, new: np.ndarray, mean: np.ndarray) -> None:
    """Appends rows to a sequence, and updates the output of every row.

    Args:
        table: [at least done + new rows, table_width(size)], which is updated in place.
        done: The number of rows that the table already holds.
        new: [new rows, 3 * size], each with its query, key and value.
        mean: [size]. The mean of all the rows' outputs is added to it.
    """
    size = len(mean)
    row_count = done + len(new)
    for row in range(done, row_count):
        latest = table[row]
        for unit in range(3 * size):
            latest[unit] = new[row - done, unit]
        latest[OUTPUT * size :] = 0
        latest[MAX_LOGIT] = -np.inf
        _attend(latest, latest, size)
        for earlier in range(row):
            _attend(latest, table[earlier], size)
            _attend(table[earlier], latest, size)
    for row in range(row_count):
        output = table[row, OUTPUT * size :]
        weight = np.float32(1 / row_count)
        for unit in range(size):
            mean[unit] += weight * output[unit]


@jit_no_alloc(fastmath=REORDER_SUMS)
def _attend(query_row: np.ndarray, key_row: np.ndarray, size: int) -> None:
    """Adds `key_row` to the rows that `query_row` attends to, and updates the output of `query_row`."""
    key, value = key_row[KEY * size :], key_row[VALUE * size :]
    output = query_row[OUTPUT * size :]
    logit = np.float32(0)
    for unit in range(size):
        logit += query_row[unit] * key[unit]
    logit /= np.float32(np.sqrt(size))
    if logit > query_row[MAX_LOGIT]:
        query_row[NORMALISER] *= np.exp(query_row[MAX_LOGIT] - logit)
        query_row[MAX_LOGIT] = logit
    weight = np.exp(logit - query_row[MAX_LOGIT])
    query_row[NORMALISER] += weight
    probability = weight / query_row[NORMALISER]
    for unit in range(size):
        output[unit] += probability * (value[unit] - output[unit])
