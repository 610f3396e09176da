"""Draws a level's grammar, and the rule weights that its sentences follow. Agents never see the weights.

A rule is a row of `RULE_WIDTH` numbers: its left side, its children, and NONE as padding. While the rules are
being drawn, the phrases are numbered first, from the start symbol at 0, then the tags, and then the words.
"""

import math
from typing import NamedTuple

import numpy as np

from rllib_parse.envs.chart.grammar.tables import LHS, RULE, SYMBOL
from rllib_parse.envs.chart.levels.rng import (
    Rng,
    bernoulli,
    permutation,
    randint,
    randrange,
    skewed_randrange,
)
from rllib_parse.envs.chart.levels.tiers import TIERS, Tier
from rllib_parse.utils.compiled import NONE, jit, jit_no_alloc

MAX_RHS = 7
RULE_WIDTH = 1 + MAX_RHS
MAX_TAGS_PER_WORD = 5
EXTRA_CHILD_PERCENT = 45  # The probability that a right side of two or more symbols grows by one more.
LEFT_RECURSION_PERCENT = 15
RIGHT_RECURSION_PERCENT = 15
CENTRE_EMBEDDING_PERCENT = 10
UNARY_CYCLE_PERCENT = 25  # Of grammars: those that get a unary cycle on purpose. Others may have one too.


class WeightedGrammar(NamedTuple):
    """A generated grammar, as the sentence sampler reads it."""

    rules: np.ndarray  # int32 [rules, RULE_WIDTH].
    weights: np.ndarray  # [rules], not normalised.
    start: int
    category_count: int
    word_count: int


class _Categories(NamedTuple):
    """What one grammar's children are drawn from."""

    phrase_count: int
    tag_count: int
    phrasal_percent: int


def most_rows(tier_name: str) -> int:
    """Returns an upper bound on `len(grammar.rows)` in a tier, as a multiple of 64 for `Blanks`."""
    tier = TIERS[tier_name]
    phrase_rows = max(tier.phrase_count) * (max(tier.rules_per_phrase) + 1) * MAX_RHS
    cycle_rows = 2
    lexical_rows = max(tier.tag_count) * max(tier.words_per_tag) * MAX_TAGS_PER_WORD
    return math.ceil((phrase_rows + cycle_rows + lexical_rows) / 64) * 64


@jit
def draw_grammar(rng: Rng, tier: Tier) -> WeightedGrammar:
    """Draws a grammar in which every phrase is reachable, and derives some sentence."""
    phrase_count = randint(rng, tier.phrase_count)
    tag_count = randint(rng, tier.tag_count)
    word_count = tag_count * randint(rng, tier.words_per_tag)
    categories = _Categories(phrase_count, tag_count, randint(rng, tier.phrasal_percent))
    category_count = phrase_count + tag_count

    max_rules = phrase_count * (tier.rules_per_phrase[1] + 1) + 2 + word_count * MAX_TAGS_PER_WORD
    rules = np.full((max_rules, RULE_WIDTH), NONE, np.int32)
    rule_count = _draw_phrase_rules(rng, tier, categories, rules)
    for word in range(word_count):
        first_rule = rule_count
        while rule_count == first_rule or (
            rule_count < first_rule + MAX_TAGS_PER_WORD and bernoulli(rng, tier.extra_tag_percent)
        ):
            if word < tag_count and rule_count == first_rule:
                tag = word  # Every tag gets at least one word.
            else:
                tag = skewed_randrange(rng, tag_count, tier.skew_percent)
            rules[rule_count, 0] = phrase_count + tag
            rules[rule_count, 1] = category_count + word
            rule_count += _is_new_rule(rules, first_rule, rule_count)

    # Shuffle the symbols and the rules. Otherwise a symbol's number would reveal its role, and a rule's
    # position would reveal how it was made.
    new_categories = permutation(rng, category_count)
    new_words = category_count + permutation(rng, word_count)
    new_symbols = np.concatenate((new_categories, new_words))
    ranks = np.zeros(category_count)
    weights = np.empty(rule_count)
    for rule in permutation(rng, rule_count):
        lhs = rules[rule, 0]
        ranks[lhs] += 1
        weights[rule] = 1 / ranks[lhs]  # Zipf's law, within each category.
        for column in range(RULE_WIDTH):
            if rules[rule, column] != NONE:
                rules[rule, column] = new_symbols[rules[rule, column]]
    order = permutation(rng, rule_count)
    return WeightedGrammar(rules[order], weights[order], new_symbols[0], category_count, word_count)


@jit
def _draw_phrase_rules(rng: Rng, tier: Tier, categories: _Categories, rules: np.ndarray) -> int:
    """Writes the phrasal rules at the start of `rules`, and returns their number.

    Each rule is drawn into the first free row. A duplicate is not counted, so the next rule overwrites it.
    """
    phrase_count = categories.phrase_count
    rule_count = 0
    for lhs in range(phrase_count):
        first_rule = rule_count
        for _ in range(randint(rng, tier.rules_per_phrase)):
            rhs_length = _draw_rule(rng, tier, categories, lhs, rules[rule_count])
            # A phrase's first rule has only tags and later phrases, so every phrase derives some sentence.
            if rule_count == first_rule:
                for column in range(1, rhs_length + 1):
                    if rules[rule_count, column] <= lhs:
                        rules[rule_count, column] = phrase_count + randrange(rng, categories.tag_count)
            rule_count += _is_new_rule(rules, first_rule, rule_count)

    # Each phrase becomes a child of an earlier one, so all can be reached from the start symbol.
    for child in range(1, phrase_count):
        parent = randrange(rng, child)
        rhs_length = _draw_rule(rng, tier, categories, parent, rules[rule_count])
        rules[rule_count, 1 + randrange(rng, rhs_length)] = child
        rule_count += _is_new_rule(rules, 0, rule_count)

    if bernoulli(rng, UNARY_CYCLE_PERCENT):
        phrase = randrange(rng, phrase_count)
        other_phrase = (phrase + 1 + randrange(rng, phrase_count - 1)) % phrase_count
        for lhs, child in ((phrase, other_phrase), (other_phrase, phrase)):
            rules[rule_count] = NONE
            rules[rule_count, 0] = lhs
            rules[rule_count, 1] = child
            rule_count += _is_new_rule(rules, 0, rule_count)
    rules[rule_count] = NONE
    return rule_count


@jit
def _draw_rule(rng: Rng, tier: Tier, categories: _Categories, lhs: int, rule: np.ndarray) -> int:
    """Draws a phrasal rule for `lhs` into the row `rule`, and returns the length of its right side."""
    phrase_count, tag_count, phrasal_percent = categories
    rhs_length = 1 if bernoulli(rng, tier.unary_percent) else 2
    while 1 < rhs_length < MAX_RHS and bernoulli(rng, EXTRA_CHILD_PERCENT):
        rhs_length += 1
    rule[:] = NONE
    rule[0] = lhs
    for column in range(1, rhs_length + 1):
        if bernoulli(rng, phrasal_percent):
            rule[column] = phrase_count - 1 - skewed_randrange(rng, phrase_count, tier.skew_percent)
        else:
            rule[column] = phrase_count + skewed_randrange(rng, tag_count, tier.skew_percent)

    if rhs_length == 1 and rule[1] == lhs:  # No rule is A -> A.
        rule[1] = phrase_count + randrange(rng, tag_count)
    elif rhs_length > 1 and bernoulli(rng, LEFT_RECURSION_PERCENT):
        rule[1] = lhs
    elif rhs_length > 1 and bernoulli(rng, RIGHT_RECURSION_PERCENT):
        rule[rhs_length] = lhs
    elif rhs_length > 2 and bernoulli(rng, CENTRE_EMBEDDING_PERCENT):
        rule[2] = lhs
    return rhs_length


@jit_no_alloc(forceinline=True)
def _is_new_rule(rules: np.ndarray, first_rule: int, rule: int) -> bool:
    """Returns whether `rules[rule]` differs from all of `rules[first_rule:rule]`."""
    for earlier in range(first_rule, rule):
        column = 0
        while column < RULE_WIDTH and rules[earlier, column] == rules[rule, column]:
            column += 1
        if column == RULE_WIDTH:
            return False
    return True


@jit
def rules_to_rows(rules: np.ndarray) -> np.ndarray:
    """Returns the rules as `Grammar.rows`. In plain Python, that would take longer than an episode."""
    rows = np.empty(((rules != NONE).sum() - len(rules), 3), np.int32)
    item = 0
    for rule in range(len(rules)):
        for symbol in rules[rule, 1:]:
            if symbol != NONE:
                rows[item, RULE] = rule
                rows[item, LHS] = rules[rule, 0]
                rows[item, SYMBOL] = symbol
                item += 1
    return rows
