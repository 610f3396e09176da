"""The distributions that each tier's grammars are drawn from, and the levels of each split.

These numbers define the benchmark, so they must never change.
"""

from typing import Literal, NamedTuple

TierName = Literal["easy", "long", "wide"]
Bounds = tuple[int, int]  # Of a uniform draw, both included.


class Tier(NamedTuple):
    """A distribution over grammars and sentence lengths."""

    seed: int
    phrase_count: Bounds  # Phrasal categories, which rewrite to categories.
    tag_count: Bounds  # Preterminals, which rewrite to words.
    rules_per_phrase: Bounds
    words_per_tag: Bounds
    phrasal_percent: Bounds  # Of children: those that are phrases, and not tags.
    unary_percent: int  # Of rules: those with one child.
    skew_percent: int  # Of symbols: those that are drawn with a bias towards a few frequent ones.
    extra_tag_percent: int  # The probability that a word gets one more tag.
    sentence_length: Bounds


_EASY = Tier(
    seed=1,
    phrase_count=(4, 10),
    tag_count=(5, 11),
    rules_per_phrase=(3, 6),
    words_per_tag=(2, 4),
    phrasal_percent=(30, 50),
    unary_percent=12,
    skew_percent=25,
    extra_tag_percent=30,
    sentence_length=(5, 16),
)
TIERS: dict[str, Tier] = {
    "easy": _EASY,
    "long": _EASY._replace(seed=2, sentence_length=(25, 40)),
    "wide": Tier(
        seed=3,
        phrase_count=(14, 30),
        tag_count=(16, 36),
        rules_per_phrase=(8, 42),
        words_per_tag=(4, 24),
        phrasal_percent=(21, 37),
        unary_percent=4,
        skew_percent=40,
        extra_tag_percent=20,
        sentence_length=(8, 20),
    ),
}

TEST_LEVELS = range(500)
VALIDATION_LEVELS = range(500, 700)
FIRST_TRAINING_LEVEL = 700
MAX_TRAINING_LEVELS = 2**31
SENTENCES_PER_LEVEL = 2**24  # An example's number is `level * SENTENCES_PER_LEVEL + sentence`.
