"""A SplitMix64 random generator for compiled code.

Unlike NumPy's generators, it gives the same draws on every platform and under every release of NumPy, so a
level is the same everywhere.
"""

import numpy as np

from rllib_parse.utils.compiled import jit, jit_no_alloc

Rng = np.ndarray  # uint64 [1]: the generator's state, which each draw advances in place.


@jit
def new_rng(tier_seed: int, level: int, sequence: int) -> Rng:
    """Returns a generator that is seeded by all three numbers."""
    rng = np.zeros(1, np.uint64)
    for seed in (tier_seed, level, sequence):
        rng[0] = _next_bits(rng) ^ np.uint64(seed)
    return rng


@jit_no_alloc(forceinline=True)
def _next_bits(rng: Rng) -> np.uint64:
    rng[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = (rng[0] ^ (rng[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@jit_no_alloc(forceinline=True)
def randrange(rng: Rng, stop: int) -> int:
    """Returns a uniform integer from 0 to `stop - 1`."""
    high_bits = _next_bits(rng) >> np.uint64(32)
    return np.int64(high_bits * np.uint64(stop) >> np.uint64(32))  # type: ignore[return-value]


@jit_no_alloc(forceinline=True)
def randint(rng: Rng, bounds: tuple[int, int]) -> int:
    """Returns a uniform integer within `bounds`, both included."""
    low, high = bounds
    return low + randrange(rng, high - low + 1)


@jit_no_alloc(forceinline=True)
def bernoulli(rng: Rng, percent: int) -> bool:
    """Returns True with a probability of `percent` / 100."""
    return randrange(rng, 100) < percent


@jit_no_alloc(forceinline=True)
def skewed_randrange(rng: Rng, stop: int, skew_percent: int) -> int:
    """Returns an integer from 0 to `stop - 1`, which `skew_percent` of the draws bias towards 0.

    That imitates a treebank, in which a few symbols are much more frequent than the rest.
    """
    if bernoulli(rng, skew_percent):
        return randrange(rng, randrange(rng, stop) + 1)
    return randrange(rng, stop)


@jit_no_alloc(forceinline=True)
def categorical(rng: Rng, weights: np.ndarray) -> int:
    """Returns an index, with probability in proportion to its weight.

    The sums run in a fixed order, so that they round in the same way everywhere.
    """
    total = 0.0
    for weight in weights:
        total += weight
    uniform = np.int64(_next_bits(rng) >> np.uint64(11)) / 2.0**53
    remaining = total * uniform
    chosen = 0
    for index in range(len(weights)):
        if weights[index] > 0:
            chosen = index
            remaining -= weights[index]
            if remaining < 0:
                break
    return chosen


@jit
def permutation(rng: Rng, count: int) -> np.ndarray:
    """Returns the integers below `count` in random order, by a Fisher-Yates shuffle."""
    order = np.arange(count)
    for index in range(count - 1, 0, -1):
        other = randrange(rng, index + 1)
        order[index], order[other] = order[other], order[index]
    return order
