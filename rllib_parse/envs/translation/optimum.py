"""Sentence BLEU, and the search for the highest return.

Words are numbered by the reference, and all those that it lacks are 0. Outputs that differ only in such
words then merge, which loses nothing, since they earn the same from there on.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rllib_parse.utils.compiled import (
    NONE,
    jit,
    look_up,
    new_table,
    put,
)

ORDER = 4


class Grams(NamedTuple):
    """A reference's n-grams as a trie, whose root is 0."""

    children: np.ndarray  # [nodes, 1 + distinct words], with 0 for none.
    counts: np.ndarray  # [nodes]
    length: int


def grams_of(reference: Sequence[int]) -> Grams:
    children = np.zeros((1 + ORDER * len(reference), 1 + max(reference, default=0)), np.int32)
    counts, nodes = np.zeros(len(children), np.int32), 1
    for first in range(len(reference)):
        node = 0
        for word in reference[first : first + ORDER]:
            if not children[node, word]:
                children[node, word], nodes = nodes, nodes + 1
            node = children[node, word]
            counts[node] += 1
    return Grams(children[:nodes], counts[:nodes], len(reference))


@jit
def bleu(grams: Grams, words: np.ndarray) -> float:
    """From 0 to 1. All but single words get one more match and one more try (Lin and Och 2004)."""
    unused, matches = grams.counts.copy(), np.zeros(ORDER)
    for first in range(len(words)):
        node = 0
        for size in range(min(ORDER, len(words) - first)):
            node = grams.children[node, words[first + size]]
            if not node:
                break
            matches[size] += unused[node] > 0
            unused[node] -= 1
    if not matches[0]:
        return 0.0
    product = matches[0] / len(words)
    for size in range(1, ORDER):
        product *= (matches[size] + 1) / (max(0, len(words) - size) + 1)
    return math.exp(min(0.0, 1 - grams.length / len(words))) * math.sqrt(math.sqrt(product))


@jit
def best_returns(
    grams: Grams,
    texts: np.ndarray,
    lengths: np.ndarray,
    said: np.ndarray,
    first: int,
    weight: float,
    most: int,
) -> tuple[np.ndarray, bool]:
    """[choices]: the most that each can earn from the word `first` on. Also whether that is exact.

    `texts` [words, choices, longest] and `lengths` [words, choices] hold what each choice translates, with
    `NONE` as the length of one that is not on offer. Past `most` outputs at a word, those go on that would
    earn most by waiting to the end.
    """
    count, choices, longest = texts.shape
    whole, whole_length = texts[-1, 1], lengths[-1, 1]
    outputs, sizes, earned = np.zeros((1, longest), np.int16), np.array([len(said)]), np.zeros((1, choices))
    outputs[0, : len(said)] = said
    best, is_exact = np.full(choices, -np.inf), True
    for step in range(first, count):
        room, found = len(sizes) * choices, 0
        seen, new_outputs, new_sizes = (
            new_table(room),
            np.empty((room, longest), np.int16),
            np.empty(room, np.int64),
        )
        reached = np.full((room, choices), -np.inf)  # By output and first choice.
        for state in range(len(sizes)):
            for choice in range(choices):
                if lengths[step, choice] == NONE:
                    break
                size, key = max(sizes[state], lengths[step, choice]), 1
                for place in range(size):
                    word = outputs[state, place] if place < sizes[state] else texts[step, choice, place]
                    new_outputs[found, place], key = (
                        word,
                        (key * 0x100000001B3 + word + 1) & 0x3FFFFFFFFFFFFFFF,
                    )
                same = look_up(seen, key)
                if same == NONE:
                    put(seen, key, found)
                    same, new_sizes[found], found = found, size, found + 1
                for opening in range(choices):
                    if step > first or opening == choice:
                        reached[same, opening] = max(reached[same, opening], earned[state, opening])
        promise = np.full(found, -np.inf)
        for state in range(found):
            output, size = new_outputs[state], new_sizes[state]
            each_word = bleu(grams, output[:size]) / count
            for place in range(size, whole_length):
                output[place] = whole[place]
            at_end = bleu(grams, output[: max(size, whole_length)]) * (weight + 1 / count)
            for opening in range(choices):
                by_waiting = reached[state, opening] + (count - 1 - step) * each_word + at_end
                best[opening], promise[state] = (
                    max(best[opening], by_waiting),
                    max(promise[state], by_waiting),
                )
                reached[state, opening] += each_word
        is_exact &= found <= most or step == count - 1
        kept = np.arange(found) if found <= most else np.argsort(-promise)[:most]
        outputs, sizes, earned = new_outputs[kept], new_sizes[kept], reached[kept]
    return best, is_exact
