"""Draws a sentence of a chosen length from a weighted grammar."""

import numba
import numpy as np

from rllib_parse.envs.chart.levels.chance import Stream, weighted
from rllib_parse.utils.compiled import NONE, jit

CHAIN = 4  # The most unary rules in a row, a word's tag included. It keeps a unary cycle finite.


@jit
def count_ways(
    rules: np.ndarray, weights: np.ndarray, categories: int, words: int, longest: int
) -> tuple[np.ndarray, np.ndarray]:
    """The summed weight of the derivations of each length.

    The first array is [CHAIN + 1, symbols, length], by how many unary rules may come at the top. The second
    is [rules, place, length], for a rule's children from that place on.
    """
    ways = np.zeros((CHAIN + 1, categories + words, longest + 1))
    ways[:, categories:, 1] = 1
    sizes = (rules != NONE).sum(1) - 1
    rests = np.zeros((len(rules), rules.shape[1], longest + 1))
    for length in range(1, longest + 1):
        for rule in range(len(rules)):
            for place in range(1, sizes[rule]):
                total, own, later = 0.0, ways[CHAIN, rules[rule, place]], rests[rule, place + 1]
                for taken in range(1, length):
                    total += own[taken] * later[length - taken]
                rests[rule, place, length] = total
            if sizes[rule] > 1:
                ways[0, rules[rule, 0], length] += weights[rule] * rests[rule, 1, length]
        for chain in range(1, CHAIN + 1):
            for category in range(categories):
                ways[chain, category, length] = ways[0, category, length]
            for rule in range(len(rules)):
                if sizes[rule] == 1:
                    ways[chain, rules[rule, 0], length] += (
                        weights[rule] * ways[chain - 1, rules[rule, 1], length]
                    )
        for rule in range(len(rules)):
            rests[rule, sizes[rule], length] = ways[CHAIN, rules[rule, sizes[rule]], length]
    return ways, rests


@jit
def draw_sentence(
    stream: Stream,
    rules: np.ndarray,
    weights: np.ndarray,
    start: int,
    categories: int,
    words: int,
    lengths: tuple[int, int],
) -> np.ndarray:
    """Every length that the grammar allows is equally likely. Empty unless it allows half of `lengths`."""
    ways, rests = count_ways(rules, weights, categories, words, lengths[1])
    allowed = (ways[CHAIN, start, lengths[0] :] > 0) * 1.0
    if 2 * allowed.sum() < len(allowed):
        return np.empty(0, np.int32)
    sentence = np.empty(lengths[0] + weighted(stream, allowed), np.int32)
    odds = np.empty(max(len(rules), len(sentence) + 1))
    pending = [(start, 0, len(sentence), CHAIN)]
    while pending:
        symbol, at, length, chain = pending.pop()
        if symbol >= categories:
            sentence[at] = symbol
            continue
        for rule in range(len(rules)):
            odds[rule] = 0
            if rules[rule, 0] == symbol and rules[rule, 2] != NONE:
                odds[rule] = weights[rule] * rests[rule, 1, length]
            elif rules[rule, 0] == symbol and chain:
                odds[rule] = weights[rule] * ways[chain - 1, rules[rule, 1], length]
        rule, place = weighted(stream, odds[: len(rules)]), 1
        while place + 1 < rules.shape[1] and rules[rule, place + 1] != NONE:
            for taken in range(length):
                odds[taken] = ways[CHAIN, rules[rule, place], taken] * rests[rule, place + 1, length - taken]
            taken = weighted(stream, odds[:length])
            pending.append((numba.int64(rules[rule, place]), at, taken, CHAIN))
            at, length, place = at + taken, length - taken, place + 1
        pending.append((numba.int64(rules[rule, place]), at, length, CHAIN if place > 1 else chain - 1))
    return sentence
