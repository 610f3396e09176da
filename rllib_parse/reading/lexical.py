"""The predictors that need only the word itself: its length, its frequency and its punctuation."""

import unicodedata
from functools import lru_cache

import regex

from rllib_parse.data.tokens import straightened

LEXICAL_COLUMNS = ("length", "log_frequency", "has_punctuation")
ENGLISH = "en"
# Wordfreq's large lists end at 10 occurrences in a billion words. A word that it lacks is put at that floor.
MIN_ZIPF = 1.0
_EDGE_PUNCTUATION = regex.compile(r"^[\p{P}`]+|[\p{P}`]+$")


def lexical_cells(word: str, language: str = ENGLISH) -> dict[str, float | None]:
    """Returns `LEXICAL_COLUMNS` for a word as it was shown, with any punctuation.

    `length` counts its characters, less the punctuation at either end, and `has_punctuation` is 1 if there is
    any there. `log_frequency` is on the Zipf scale: log10 of the occurrences in a billion words. It is None
    for punctuation alone.
    """
    return dict(zip(LEXICAL_COLUMNS, _lexical_values(word, language), strict=True))


@lru_cache(maxsize=2**16)
def _lexical_values(word: str, language: str) -> tuple[int, float | None, int]:
    from wordfreq import zipf_frequency

    shown = straightened(word)
    bare = _EDGE_PUNCTUATION.sub("", shown)
    length = sum(not unicodedata.combining(character) for character in bare)
    log_frequency = zipf_frequency(bare, language, minimum=MIN_ZIPF) if bare else None
    return length, log_frequency, int(bare != shown)
