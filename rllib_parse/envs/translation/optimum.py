"""Sentence BLEU, and the oracle's search for the highest latency-BLEU return, compiled with Numba.

The reference's words have ids from 1, and every other word is 0. Outputs that differ only in those other
words therefore merge in the search. That loses nothing, since they earn the same from then on.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rllib_parse.utils.compiled import NONE, jit, look_up, new_table, put

ORDER = 4  # BLEU's longest n-gram.
HASH_MULTIPLIER = 0x100000001B3
HASH_MASK = 0x3FFFFFFFFFFFFFFF  # It keeps keys positive.


class NgramTrie(NamedTuple):
    """A reference's n-grams, as a trie whose root is node 0."""

    children: np.ndarray  # [nodes, 1 + distinct words], with 0 for no child.
    counts: np.ndarray  # [nodes]: how often each n-gram occurs in the reference.
    length: int  # The reference's length.


class Hypotheses(NamedTuple):
    """The translation that each choice would commit to at each step. Choice 0 waits, and choice 1 commits."""

    words: np.ndarray  # [steps, choices, longest translation]: word ids.
    lengths: np.ndarray  # [steps, choices], with NONE after a step's last choice.


class _Beam(NamedTuple):
    """The distinct outputs that the search has reached after a step."""

    outputs: np.ndarray  # [outputs, longest translation]: word ids.
    lengths: np.ndarray  # [outputs]
    returns: np.ndarray  # [outputs, choices]: the best return so far, by the search's first choice.


def build_ngram_trie(reference: Sequence[int]) -> NgramTrie:
    """Builds a trie of the reference's n-grams of up to `ORDER` words, with the count of each."""
    children = np.zeros((1 + ORDER * len(reference), 1 + max(reference, default=0)), np.int32)
    counts = np.zeros(len(children), np.int32)
    node_count = 1
    for start in range(len(reference)):
        node = 0
        for word in reference[start : start + ORDER]:
            if not children[node, word]:
                children[node, word] = node_count
                node_count += 1
            node = children[node, word]
            counts[node] += 1
    return NgramTrie(children[:node_count], counts[:node_count], len(reference))


@jit
def bleu(reference: NgramTrie, words: np.ndarray) -> float:
    """Returns sentence BLEU from 0 to 1, with add-one smoothing above unigrams (Lin and Och, 2004)."""
    unmatched = reference.counts.copy()
    matches = np.zeros(ORDER)  # The clipped counts of unigrams, bigrams and so on.
    for start in range(len(words)):
        node = 0
        for offset in range(min(ORDER, len(words) - start)):
            node = reference.children[node, words[start + offset]]
            if not node:
                break
            matches[offset] += unmatched[node] > 0
            unmatched[node] -= 1
    if not matches[0]:
        return 0.0
    precision_product = matches[0] / len(words)
    for offset in range(1, ORDER):
        precision_product *= (matches[offset] + 1) / (max(0, len(words) - offset) + 1)
    brevity_penalty = math.exp(min(0.0, 1 - reference.length / len(words)))
    return brevity_penalty * math.sqrt(math.sqrt(precision_product))


@jit
def best_returns(
    reference: NgramTrie,
    hypotheses: Hypotheses,
    prefix: np.ndarray,
    first_step: int,
    final_weight: float,
    beam_size: int,
) -> tuple[np.ndarray, bool]:
    """Returns the best return from `first_step` on after each choice, [choices], and whether it is exact.

    `prefix` is the output so far. The search is a dynamic programme over the distinct outputs after each
    step. If there are more than `beam_size`, it keeps those that would earn most by waiting until the end,
    and the returns are lower bounds.
    """
    step_count, choice_count, max_length = hypotheses.words.shape
    full_translation = hypotheses.words[-1, 1]
    full_length = hypotheses.lengths[-1, 1]
    beam = _Beam(np.zeros((1, max_length), np.int16), np.array([len(prefix)]), np.zeros((1, choice_count)))
    beam.outputs[0, : len(prefix)] = prefix
    best = np.full(choice_count, -np.inf)
    is_exact = True
    for step in range(first_step, step_count):
        outputs, lengths, returns = _expand(beam, hypotheses, step, step == first_step)
        priorities = np.full(len(lengths), -np.inf)
        for state in range(len(lengths)):
            output, length = outputs[state], lengths[state]
            step_reward = bleu(reference, output[:length]) / step_count
            # After the last source word, the output is completed from the full translation.
            for position in range(length, full_length):
                output[position] = full_translation[position]
            final_reward = bleu(reference, output[: max(length, full_length)]) * (
                final_weight + 1 / step_count
            )
            for first_choice in range(choice_count):
                by_waiting = (
                    returns[state, first_choice] + (step_count - 1 - step) * step_reward + final_reward
                )
                best[first_choice] = max(best[first_choice], by_waiting)
                priorities[state] = max(priorities[state], by_waiting)
                returns[state, first_choice] += step_reward
        fits = len(lengths) <= beam_size
        is_exact &= fits or step == step_count - 1
        kept = np.arange(len(lengths)) if fits else np.argsort(-priorities)[:beam_size]
        beam = _Beam(outputs[kept], lengths[kept], returns[kept])
    return best, is_exact


@jit
def _expand(beam: _Beam, hypotheses: Hypotheses, step: int, is_first_step: bool) -> _Beam:
    """Applies each of a step's choices to each output, and merges equal outputs. It adds no reward."""
    _, choice_count, max_length = hypotheses.words.shape
    capacity = len(beam.lengths) * choice_count
    state_by_hash = new_table(capacity)
    outputs = np.empty((capacity, max_length), np.int16)
    lengths = np.empty(capacity, np.int64)
    returns = np.full((capacity, choice_count), -np.inf)
    count = 0
    for parent in range(len(beam.lengths)):
        parent_length = beam.lengths[parent]
        for choice in range(choice_count):
            if hypotheses.lengths[step, choice] == NONE:
                break
            # Write the output in the next free row, which is kept only if the output is new.
            length = max(parent_length, hypotheses.lengths[step, choice])
            key = 1
            for position in range(length):
                if position < parent_length:
                    word = beam.outputs[parent, position]
                else:
                    word = hypotheses.words[step, choice, position]
                outputs[count, position] = word
                key = (key * HASH_MULTIPLIER + word + 1) & HASH_MASK
            state = look_up(state_by_hash, key)
            if state == NONE:
                state = count
                count += 1
                put(state_by_hash, key, state)
                lengths[state] = length
            for first_choice in range(choice_count):
                if not is_first_step or first_choice == choice:
                    returns[state, first_choice] = max(
                        returns[state, first_choice], beam.returns[parent, first_choice]
                    )
    return _Beam(outputs[:count], lengths[:count], returns[:count])
