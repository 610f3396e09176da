"""Generates an example's grammar from its number, and samples its sentence."""

from functools import cache, cached_property, lru_cache
from itertools import groupby
from operator import itemgetter

import numba
import numpy as np

from rllib_parse.envs.chart.grammar.grammar import Grammar, Rule
from rllib_parse.envs.chart.grammar.tables import LHS, RULE, SYMBOL, tables_from_rows
from rllib_parse.envs.chart.levels.rng import Rng, categorical, new_rng
from rllib_parse.envs.chart.levels.rules import WeightedGrammar, draw_grammar, rules_to_rows
from rllib_parse.envs.chart.levels.tiers import SENTENCES_PER_LEVEL, TIERS
from rllib_parse.utils.compiled import NONE, Record, jit

# The most unary rules in a row, a word's tag included. Without a limit, a unary cycle would never end.
MAX_UNARY_CHAIN = 4
CACHED_EXAMPLES = 512  # Learners replay recent episodes. An older example is generated again.
ALL_TIERS = tuple(TIERS.values())
GRAMMAR_SEQUENCE = -1  # Seeds the grammar's generator, as a sentence's number seeds that sentence's.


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


class GeneratedGrammar(Grammar):
    """A grammar that is made from its arrays, and builds `rules` only if they are read.

    Episodes read only the arrays, and a thousand `Rule`s take as long to make as ten steps.
    """

    @classmethod
    def from_rows(
        cls, rows: np.ndarray, category_count: int, word_count: int, start: int, tables: Record
    ) -> Grammar:
        """Fills in the fields and the cached properties directly, since the constructor needs `rules`."""
        grammar = object.__new__(cls)
        vars(grammar).update(_vocabulary(category_count, word_count), start=start, rows=rows, tables=tables)
        return grammar

    @cached_property
    def rules(self) -> tuple[Rule, ...]:  # type: ignore[override]
        rows_by_rule = groupby(self.rows.tolist(), itemgetter(RULE, LHS))
        return tuple(Rule(lhs, tuple(row[SYMBOL] for row in rows)) for (_, lhs), rows in rows_by_rule)


@lru_cache(CACHED_EXAMPLES)
def generate_example(tier: str, example: int) -> tuple[Grammar, tuple[str, ...]]:
    """Returns the grammar and the words of an example. They depend only on the arguments."""
    level, sentence_number = divmod(example, SENTENCES_PER_LEVEL)
    sentence, *grammar_parts = _generate(list(TIERS).index(tier), level, sentence_number)
    grammar = GeneratedGrammar.from_rows(*grammar_parts)
    return grammar, tuple(grammar.names[symbol] for symbol in sentence.tolist())


@jit
def _generate(
    tier_index: int, level: int, sentence_number: int
) -> tuple[np.ndarray, np.ndarray, int, int, int, Record]:
    """Returns the sentence's symbols, followed by the arguments of `GeneratedGrammar.from_rows`.

    It takes an index, because Numba needs longer to unbox a `Tier` than to draw a grammar.
    """
    tier = ALL_TIERS[tier_index]
    grammar_rng = new_rng(tier.seed, level, GRAMMAR_SEQUENCE)
    while True:  # Grammars that derive too few of the tier's sentence lengths are rejected.
        grammar = draw_grammar(grammar_rng, tier)
        sentence_rng = new_rng(tier.seed, level, sentence_number)
        sentence = draw_sentence(sentence_rng, grammar, tier.sentence_length)
        if len(sentence):
            rows = rules_to_rows(grammar.rules)
            tables = tables_from_rows(rows, grammar.category_count, numba.int64(grammar.start))
            return sentence, rows, grammar.category_count, grammar.word_count, grammar.start, tables


@lru_cache(CACHED_EXAMPLES)
def _vocabulary(category_count: int, word_count: int) -> dict[str, object]:
    """Returns the attributes that are the same for all generated grammars with these numbers of symbols."""
    grammar = Grammar(_numbered_names("C", category_count), _numbered_names("w", word_count), (), 0)
    return {name: getattr(grammar, name) for name in ("categories", "words", "names", "word_numbers")}


@cache
def _numbered_names(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}{number}" for number in range(count))
