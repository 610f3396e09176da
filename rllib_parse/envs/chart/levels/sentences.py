"""Samples a sentence from a weighted grammar: first its length, and then a derivation of that length."""

import numba
import numpy as np

from rllib_parse.envs.chart.levels.rng import Rng, categorical
from rllib_parse.envs.chart.levels.rules import WeightedGrammar
from rllib_parse.utils.compiled import NONE, jit

# The most unary rules in a row, a word's tag included. Without a limit, a unary cycle would never end.
MAX_UNARY_CHAIN = 4


@jit
def inside_weights(grammar: WeightedGrammar, max_length: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the total weight of the derivations of each length, for symbols and for suffixes of rules.

    `inside[chain, symbol, length]` counts those that begin with at most `chain` unary rules.
    `suffix_inside[rule, column, length]` counts those of a rule's children from that column on.
    """
    rules, weights, _, category_count, word_count = grammar
    inside = np.zeros((MAX_UNARY_CHAIN + 1, category_count + word_count, max_length + 1))
    inside[:, category_count:, 1] = 1
    suffix_inside = np.zeros((len(rules), rules.shape[1], max_length + 1))
    rhs_lengths = (rules != NONE).sum(1) - 1
    for length in range(1, max_length + 1):
        # Branching rules need only the weights of shorter lengths.
        for rule in range(len(rules)):
            for column in range(1, rhs_lengths[rule]):
                child_inside = inside[MAX_UNARY_CHAIN, rules[rule, column]]
                rest_inside = suffix_inside[rule, column + 1]
                total = 0.0
                for child_length in range(1, length):
                    total += child_inside[child_length] * rest_inside[length - child_length]
                suffix_inside[rule, column, length] = total
            if rhs_lengths[rule] > 1:
                inside[0, rules[rule, 0], length] += weights[rule] * suffix_inside[rule, 1, length]

        for chain in range(1, MAX_UNARY_CHAIN + 1):
            for category in range(category_count):
                inside[chain, category, length] = inside[0, category, length]
            for rule in range(len(rules)):
                if rhs_lengths[rule] == 1:
                    lhs, child = rules[rule, 0], rules[rule, 1]
                    inside[chain, lhs, length] += weights[rule] * inside[chain - 1, child, length]

        for rule in range(len(rules)):
            last_column = rhs_lengths[rule]
            last_child = rules[rule, last_column]
            suffix_inside[rule, last_column, length] = inside[MAX_UNARY_CHAIN, last_child, length]
    return inside, suffix_inside


@jit
def draw_sentence(rng: Rng, grammar: WeightedGrammar, length_bounds: tuple[int, int]) -> np.ndarray:
    """Returns the symbols of a sentence. Every length within the bounds that has a derivation is as likely.

    Returns an empty array if fewer than half of those lengths have one.
    """
    rules, weights = grammar.rules, grammar.weights
    min_length, max_length = length_bounds
    inside, suffix_inside = inside_weights(grammar, max_length)
    is_derivable = (inside[MAX_UNARY_CHAIN, grammar.start, min_length:] > 0).astype(np.float64)
    if 2 * is_derivable.sum() < len(is_derivable):
        return np.empty(0, np.int32)

    sentence = np.empty(min_length + categorical(rng, is_derivable), np.int32)
    rule_weights = np.empty(len(rules))
    split_weights = np.empty(len(sentence))
    # The constituents still to expand: their symbol, start, length, and the unary rules that they may use.
    stack = [(grammar.start, 0, len(sentence), MAX_UNARY_CHAIN)]
    while stack:
        symbol, start, length, chain = stack.pop()
        if symbol >= grammar.category_count:
            sentence[start] = symbol
            continue
        for rule in range(len(rules)):
            rule_weights[rule] = 0
            if rules[rule, 0] == symbol and rules[rule, 2] != NONE:
                rule_weights[rule] = weights[rule] * suffix_inside[rule, 1, length]
            elif rules[rule, 0] == symbol and chain:
                rule_weights[rule] = weights[rule] * inside[chain - 1, rules[rule, 1], length]
        rule = categorical(rng, rule_weights)

        # Draw the length of each child but the last, which takes the words that are left.
        column = 1
        while column + 1 < rules.shape[1] and rules[rule, column + 1] != NONE:
            child = numba.int64(rules[rule, column])
            for split in range(length):
                rest = suffix_inside[rule, column + 1, length - split]
                split_weights[split] = inside[MAX_UNARY_CHAIN, child, split] * rest
            child_length = categorical(rng, split_weights[:length])
            stack.append((child, start, child_length, MAX_UNARY_CHAIN))
            start += child_length
            length -= child_length
            column += 1
        last_chain = MAX_UNARY_CHAIN if column > 1 else chain - 1
        stack.append((numba.int64(rules[rule, column]), start, length, last_chain))
    return sentence
