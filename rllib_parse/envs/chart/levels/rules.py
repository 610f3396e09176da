"""Draws a level's grammar, and the hidden weights that its sentences follow."""

import numpy as np

from rllib_parse.envs.chart.levels.chance import Stream, below, between, happens, shuffled, skewed
from rllib_parse.envs.chart.levels.tiers import TIERS, Tier
from rllib_parse.utils.compiled import NONE, jit, jit_no_alloc

LONGEST = 7  # Right side.
WIDTH = 1 + LONGEST  # A rule is a row: its left side, its children, and then NONE.
# Percentages of rules. A right side of two or more grows by one more child with `LONGER`.
LONGER, LEFT_RECURSIVE, RIGHT_RECURSIVE, CENTRE_EMBEDDING = 45, 15, 15, 10
WITH_CYCLE = 25  # The percentage of grammars that are given a unary cycle. Others have one by chance.
MOST_TAGS = 5


def most_rows(tier: str) -> int:
    """No grammar of the tier has more children in all its rules. It is rounded up, for `Blanks`."""
    own = TIERS[tier]
    rows = own.phrases[1] * (own.rules[1] + 1) * LONGEST + 2 + own.tags[1] * own.words[1] * MOST_TAGS
    return -(-rows // 64) * 64


@jit
def draw_rules(stream: Stream, tier: Tier) -> tuple[np.ndarray, np.ndarray, int, int, int]:
    """The rules [rules, WIDTH], their weights, the start symbol, and the numbers of categories and words."""
    phrases, tags = between(stream, tier.phrases), between(stream, tier.tags)
    categories, words = phrases + tags, tags * between(stream, tier.words)
    rules = np.full((phrases * (tier.rules[1] + 1) + 2 + words * MOST_TAGS, WIDTH), NONE, np.int32)
    count = _draw_phrase_rules(stream, tier, phrases, tags, rules)
    for word in range(words):
        first = count
        while count == first or (count < first + MOST_TAGS and happens(stream, tier.another_tag)):
            tag = word if word < tags and count == first else skewed(stream, tags, tier.common)
            rules[count, 0], rules[count, 1] = phrases + tag, categories + word
            count += _is_new(rules, first, count)

    # Until here the numbers have told what each symbol is for, and the order has told how a rule was made.
    numbers = np.concatenate((shuffled(stream, categories), categories + shuffled(stream, words)))
    ranks, weights = np.zeros(categories), np.empty(count)
    for rule in shuffled(stream, count):
        ranks[rules[rule, 0]] += 1
        weights[rule] = 1 / ranks[rules[rule, 0]]  # Zipf's law, within each category.
        for place in range(WIDTH):
            rules[rule, place] = NONE if rules[rule, place] == NONE else numbers[rules[rule, place]]
    order = shuffled(stream, count)
    return rules[order], weights[order], numbers[0], categories, words


@jit
def _draw_phrase_rules(stream: Stream, tier: Tier, phrases: int, tags: int, rules: np.ndarray) -> int:
    """Phrase 0 is the start symbol. Returns the number of rules."""
    phrasal, count = between(stream, tier.phrasal), 0
    for lhs in range(phrases):
        first = count
        for _ in range(between(stream, tier.rules)):
            size = _draw_rule(stream, tier, phrases, tags, phrasal, lhs, rules[count])
            if count == first:  # With only tags and later phrases in one rule, every category ends.
                for place in range(1, size + 1):
                    if rules[count, place] <= lhs:
                        rules[count, place] = phrases + below(stream, tags)
            count += _is_new(rules, first, count)
    for child in range(1, phrases):  # Every phrase can be reached.
        size = _draw_rule(stream, tier, phrases, tags, phrasal, below(stream, child), rules[count])
        rules[count, 1 + below(stream, size)] = child
        count += _is_new(rules, 0, count)
    if happens(stream, WITH_CYCLE):
        one = below(stream, phrases)
        other = (one + 1 + below(stream, phrases - 1)) % phrases
        for lhs, child in ((one, other), (other, one)):
            rules[count] = NONE
            rules[count, 0], rules[count, 1] = lhs, child
            count += _is_new(rules, 0, count)
    rules[count] = NONE
    return count


@jit
def _draw_rule(
    stream: Stream, tier: Tier, phrases: int, tags: int, phrasal: int, lhs: int, rule: np.ndarray
) -> int:
    """Returns the number of its children."""
    size = 1 if happens(stream, tier.unary) else 2
    while 1 < size < LONGEST and happens(stream, LONGER):
        size += 1
    rule[:] = NONE
    rule[0] = lhs
    for place in range(1, size + 1):
        is_phrase = happens(stream, phrasal)
        rule[place] = (
            phrases - 1 - skewed(stream, phrases, tier.common)
            if is_phrase
            else phrases + skewed(stream, tags, tier.common)
        )
    if size == 1 and rule[1] == lhs:
        rule[1] = phrases + below(stream, tags)
    elif size > 1 and happens(stream, LEFT_RECURSIVE):
        rule[1] = lhs
    elif size > 1 and happens(stream, RIGHT_RECURSIVE):
        rule[size] = lhs
    elif size > 2 and happens(stream, CENTRE_EMBEDDING):
        rule[2] = lhs
    return size


@jit_no_alloc(forceinline=True)
def _is_new(rules: np.ndarray, first: int, rule: int) -> bool:
    for other in range(first, rule):
        place = 0
        while place < WIDTH and rules[other, place] == rules[rule, place]:
            place += 1
        if place == WIDTH:
            return False
    return True


@jit
def rows_of(rules: np.ndarray) -> np.ndarray:
    """A `Grammar`'s `rows`, which plain Python would take longer to list than an episode lasts."""
    rows, count = np.empty(((rules != NONE).sum() - len(rules), 3), np.int32), 0
    for rule in range(len(rules)):
        for symbol in rules[rule, 1:]:
            if symbol != NONE:
                rows[count, 0], rows[count, 1], rows[count, 2] = rule, rules[rule, 0], symbol
                count += 1
    return rows
