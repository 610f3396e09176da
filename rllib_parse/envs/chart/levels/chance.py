"""Random draws that are the same on every platform and under every release of NumPy: SplitMix64."""

import numpy as np

from rllib_parse.utils.compiled import jit, jit_no_alloc

Stream = np.ndarray  # One uint64, which each draw moves on.


@jit
def new_stream(tier: int, level: int, purpose: int) -> Stream:
    stream = np.zeros(1, np.uint64)
    for part in (tier, level, purpose):
        stream[0] = _bits(stream) ^ np.uint64(part)
    return stream


@jit_no_alloc(forceinline=True)
def _bits(stream: Stream) -> np.uint64:
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = (stream[0] ^ (stream[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@jit_no_alloc(forceinline=True)
def below(stream: Stream, count: int) -> int:
    return np.int64((_bits(stream) >> np.uint64(32)) * np.uint64(count) >> np.uint64(32))  # type: ignore[return-value]


@jit_no_alloc(forceinline=True)
def between(stream: Stream, ends: tuple[int, int]) -> int:
    return ends[0] + below(stream, ends[1] - ends[0] + 1)


@jit_no_alloc(forceinline=True)
def skewed(stream: Stream, count: int, percentage: int) -> int:
    """That share of the draws favours low numbers, as a treebank favours a few of its symbols."""
    return below(stream, below(stream, count) + 1 if happens(stream, percentage) else count)


@jit_no_alloc(forceinline=True)
def happens(stream: Stream, percentage: int) -> bool:
    return below(stream, 100) < percentage


@jit_no_alloc(forceinline=True)
def weighted(stream: Stream, weights: np.ndarray) -> int:
    """The sums run in a fixed order, so that their rounding is the same everywhere."""
    total, last = 0.0, 0
    for weight in weights:
        total += weight
    left = total * (np.int64(_bits(stream) >> np.uint64(11)) / 2.0**53)
    for place in range(len(weights)):
        if weights[place] > 0:
            last, left = place, left - weights[place]
            if left < 0:
                break
    return last


@jit
def shuffled(stream: Stream, count: int) -> np.ndarray:
    order = np.arange(count)
    for place in range(count - 1, 0, -1):
        other = below(stream, place + 1)
        order[place], order[other] = order[other], order[place]
    return order
