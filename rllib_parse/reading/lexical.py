"""The predictors that need only the word itself: its length, its frequency and its punctuation."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from statistics import median

import regex

from rllib_parse.data.tokens import straightened
from rllib_parse.utils.errors import InputError, warn

LEXICAL_COLUMNS = ("length", "log_frequency", "has_punctuation")
ENGLISH = "en"
# Wordfreq's large lists end at 10 occurrences in a billion words. A word that it lacks is put at that floor.
MIN_ZIPF = 1.0
# In running text, the median word is above 5. Texts of this many words that fall below this are suspect.
MIN_WORDS_TO_JUDGE, MIN_MEDIAN_ZIPF = 20, 3.5
_EDGE_PUNCTUATION = regex.compile(r"^[\p{P}`]+|[\p{P}`]+$")


def lexical_cells(word: str, language: str = ENGLISH) -> dict[str, float | None]:
    """Returns `LEXICAL_COLUMNS` for a word as it was shown, with any punctuation.

    `length` counts its characters, less the punctuation at either end, and `has_punctuation` is 1 if there is
    any there. `log_frequency` is on the Zipf scale: log10 of the occurrences in a billion words. It is None
    for punctuation alone.
    """
    return dict(zip(LEXICAL_COLUMNS, _lexical_values(word, language), strict=True))


def check_language(language: str) -> None:
    """Raises `InputError` if wordfreq has no list for this code, or lacks the library to split its words."""
    from wordfreq import available_languages

    if language not in available_languages():
        codes = ", ".join(sorted(available_languages()))
        raise InputError(f"--language {language!r} has no word frequencies. These have: {codes}")
    try:
        lexical_cells("a", language)
    except ImportError:
        raise InputError(f"--language {language} needs: pip install 'wordfreq[cjk]'") from None


def warn_of_rare_words(words: Iterable[str], language: str) -> None:
    """Warns if the words are so rare in the language that they seem to be of another."""
    frequencies = [zipf for word in words if (zipf := _lexical_values(word, language)[1])]
    if len(frequencies) >= MIN_WORDS_TO_JUDGE and median(frequencies) < MIN_MEDIAN_ZIPF:
        warn(
            f"log_frequency is from the list for {language!r}, in which most of these words are rare. "
            "If they are of another language, give its code with --language"
        )


@lru_cache(maxsize=2**16)
def _lexical_values(word: str, language: str) -> tuple[int, float | None, int]:
    from wordfreq import zipf_frequency

    shown = straightened(word)
    bare = _EDGE_PUNCTUATION.sub("", shown)
    length = sum(not unicodedata.combining(character) for character in bare)
    log_frequency = zipf_frequency(bare, language, minimum=MIN_ZIPF) if bare else None
    return length, log_frequency, int(bare != shown)
