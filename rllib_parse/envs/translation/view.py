"""What the agent sees. It is made from the words read and their offers, and never from the reference."""

import math
import zlib
from collections.abc import Sequence
from functools import lru_cache

from rllib_parse.core.plain_env import Columns, View
from rllib_parse.envs.translation.corpus import Words
from rllib_parse.envs.translation.table import NEXT_WORD, VERB, WAIT, Offer

BUCKETS = 4096  # Words are hashed, so a user's translator may say any.
STATE_WORDS = ("word", "word_before", "last_said", "next_word", "verb")
STATE_COUNTS, STATE_PERCENTS = ("read", "said", "behind"), ("next_word_confidence", "verb_confidence")
OFFER_WORDS = ("first_added", "last_added")
OFFER_COUNTS = (
    "action",
    "added",
    "clashes",  # The words said that this translation has otherwise.
    "joins",  # Whether it agrees with the last of them.
    "repeats",  # Whether its first new word is among the last three said.
    "unforeseen",  # Its new words that no offer had in that place, one word ago.
    "disputed",  # Its new words that another offer has otherwise.
)
OFFER_PERCENTS = ("confidence", "least_sure", "last_sure", "all_sure")
COLUMNS = Columns(
    (*STATE_WORDS, *STATE_COUNTS, *STATE_PERCENTS), (*OFFER_COUNTS, *OFFER_WORDS, *OFFER_PERCENTS)
)
ENDED = View([0] * len(COLUMNS.state), [])


@lru_cache(1 << 16)
def bucket(word: str) -> int:
    return 1 + zlib.crc32(word.lower().encode()) % (BUCKETS - 1) if word else 0


def view_of(read: Words, said: Words, offers: Sequence[Offer], earlier: Sequence[Offer]) -> View:
    """`offers` are those after the words `read`, and `earlier` those one word before."""
    by_action = {offer.action: offer for offer in offers}
    guesses = [by_action.get(action, Offer(action)) for action in (NEXT_WORD, VERB)]
    *_, before, word = "", "", *read
    words = (word, before, said[-1] if said else "", *(one.guess for one in guesses))
    counts = len(read), len(said), len(read) - len(said)
    state = [*map(bucket, words), *counts, *(one.confidence for one in guesses)]
    return View(state, [_offer_row(offer, said, offers, earlier) for offer in offers])


def _offer_row(offer: Offer, said: Words, offers: Sequence[Offer], earlier: Sequence[Offer]) -> list[int]:
    """An action that adds nothing is a wait, and is shown as one but for its name."""
    words, start = offer.words, len(said)
    if offer.action == WAIT or len(words) <= start:
        return [offer.action, *[0] * (len(COLUMNS.candidates) - 1)]
    new, sure = list(enumerate(words))[start:], offer.sureness[start:]
    return [
        offer.action,
        len(new),
        sum(one != other for one, other in zip(said, words, strict=False)),
        words[start - 1 : start] == said[-1:],
        words[start] in said[-3:],
        sum(all(one.words[place : place + 1] != (word,) for one in earlier) for place, word in new),
        sum(any(one.words[place : place + 1] not in ((), (word,)) for one in offers) for place, word in new),
        bucket(words[start]),
        bucket(words[-1]),
        offer.confidence,
        min(sure),
        sure[-1],
        round(100 * math.prod(one / 100 for one in sure)),
    ]
