"""What each tier's grammars are drawn from, and which levels each split has. None of this may ever change."""

from typing import Literal, NamedTuple

TierName = Literal["easy", "long", "wide"]
Between = tuple[int, int]  # Both ends included.


class Tier(NamedTuple):
    seed: int
    phrases: Between  # Categories that have rules of categories.
    tags: Between  # Categories that have words.
    rules: Between  # For each phrase category.
    words: Between  # For each tag.
    phrasal: Between  # The percentage of children that are phrases.
    unary: int  # The percentage of rules that have one child.
    common: int  # The percentage of symbols that are drawn with a skew towards a few.
    another_tag: int  # The chance, as a percentage, that a word has one tag more.
    length: Between  # Of a sentence, in words.


TIERS: dict[str, Tier] = {
    "easy": Tier(1, (4, 10), (5, 11), (3, 6), (2, 4), (30, 50), 12, 25, 30, (5, 16)),
    "long": Tier(2, (4, 10), (5, 11), (3, 6), (2, 4), (30, 50), 12, 25, 30, (25, 40)),
    "wide": Tier(3, (14, 30), (16, 36), (8, 42), (4, 24), (21, 37), 4, 40, 20, (8, 20)),
}

TEST_LEVELS, VALIDATION_LEVELS, FIRST_TRAINING_LEVEL = range(500), range(500, 700), 700
MOST_LEVELS = 2**31
SENTENCES = 2**24  # In each level's stream. An example's number is `level * SENTENCES + sentence`.
