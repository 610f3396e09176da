"""The agent's observation: integer features of the state, and of each legal action.

They depend only on the source words read so far, the output and the offers, and never on the reference.
"""

import math
import zlib
from collections.abc import Sequence
from functools import lru_cache

from rllib_parse.core.plain_env import Columns, View
from rllib_parse.envs.translation.corpus import Words
from rllib_parse.envs.translation.table import NEXT_WORD, VERB, WAIT, Offer

BUCKETS = 4096  # Words are hashed, so that an external translator may use any vocabulary.

STATE_WORDS = ("word", "word_before", "last_said", "next_word", "verb")
STATE_COUNTS = ("read", "said", "behind")  # The lengths of the source and the output, and their difference.
STATE_PERCENTS = ("next_word_confidence", "verb_confidence")

# An offer's new words are those that it would append to the output.
OFFER_COUNTS = (
    "action",
    "added",  # The number of new words.
    "clashes",  # The words of the output that differ from this translation.
    "joins",  # Whether this translation agrees with the last word of the output.
    "repeats",  # Whether the first new word is among the last three of the output.
    "unforeseen",  # The new words that no offer of the previous step had in the same position.
    "disputed",  # The new words for which another offer of this step has a different word.
)
OFFER_WORDS = ("first_added", "last_added")
# The probability of the guess, and the lowest, the last and the product of the new words' probabilities.
OFFER_PERCENTS = ("confidence", "least_sure", "last_sure", "all_sure")

COLUMNS = Columns(
    (*STATE_WORDS, *STATE_COUNTS, *STATE_PERCENTS), (*OFFER_COUNTS, *OFFER_WORDS, *OFFER_PERCENTS)
)
ENDED = View([0] * len(COLUMNS.state), [])  # The observation after the last step.


@lru_cache(1 << 16)
def _hash_word(word: str) -> int:
    """Returns a word's bucket. Bucket 0 is for no word."""
    return 1 + zlib.crc32(word.lower().encode()) % (BUCKETS - 1) if word else 0


def build_view(
    source: Words, output: Words, offers: Sequence[Offer], previous_offers: Sequence[Offer]
) -> View:
    """Builds the observation after the prefix `source`. `previous_offers` are those of the step before."""
    by_action = {offer.action: offer for offer in offers}
    next_word = by_action.get(NEXT_WORD, Offer(NEXT_WORD))
    verb = by_action.get(VERB, Offer(VERB))
    word_before, word = ("", "", *source)[-2:]
    words = (word, word_before, output[-1] if output else "", next_word.guess, verb.guess)
    counts = (len(source), len(output), len(source) - len(output))
    state = [*map(_hash_word, words), *counts, next_word.confidence, verb.confidence]
    return View(state, [_offer_features(offer, output, offers, previous_offers) for offer in offers])


def _offer_features(
    offer: Offer, output: Words, offers: Sequence[Offer], previous_offers: Sequence[Offer]
) -> list[int]:
    """Returns a row of `COLUMNS.candidates`. If there are no new words, all but the action are 0."""
    words, start = offer.words, len(output)
    if offer.action == WAIT or len(words) <= start:
        return [offer.action] + [0] * (len(COLUMNS.candidates) - 1)
    unforeseen = disputed = 0
    for position, word in enumerate(words[start:], start):
        unforeseen += word not in _words_at(previous_offers, position)
        disputed += len(_words_at(offers, position) - {word}) > 0
    confidences = offer.word_confidences[start:]
    return [
        offer.action,
        len(words) - start,
        sum(emitted != proposed for emitted, proposed in zip(output, words, strict=False)),
        words[start - 1 : start] == output[-1:],
        words[start] in output[-3:],
        unforeseen,
        disputed,
        _hash_word(words[start]),
        _hash_word(words[-1]),
        offer.confidence,
        min(confidences),
        confidences[-1],
        round(100 * math.prod(percent / 100 for percent in confidences)),
    ]


def _words_at(offers: Sequence[Offer], position: int) -> set[str]:
    return {offer.words[position] for offer in offers if position < len(offer.words)}
