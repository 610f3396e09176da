"""From English words as a participant sees them to a treebank's tokens.

Each word is judged alone, so that nothing about it can depend on a later one.
"""

import re
import unicodedata
from collections.abc import Container

STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u201e", '\'\'"""', "\u200b\u00ad\ufeff")
BRACKETS = {"(": "-LRB-", ")": "-RRB-"}
TITLES = "mr|mrs|ms|dr|prof|st|mt|jr|sr|vs|etc|inc|ltd|co|gen|sgt|capt|lt|rev"
MONTHS = "Jan|Feb|Apr|Aug|Sept?|Oct|Nov|Dec"
PUNCTUATION = ".,;:!?'\"`()[]{}-\u2013\u2014…«»¿¡"
_ABBREVIATION = re.compile(rf"(?:(?i:{TITLES})|{MONTHS}|[A-HJ-Z])\.|(?:[A-Z][a-z]?\.|[a-z]\.){{2,}}")
_OPENERS, _CLOSERS = "\"'([{$£€#", "\"')]},;:.!?%…"
_CLITIC = re.compile(r"(.+)(n't|'s|'re|'ve|'ll|'d|'m|(?<=^can)not)", re.IGNORECASE)
_JOINTS = re.compile("(--+|[\u2013\u2014…]|\\.\\.\\.|(?<=\\w)-(?=\\w))")


def straightened(word: str) -> str:
    return unicodedata.normalize("NFC", word).translate(STRAIGHT)


def words_of(text: str, vocabulary: Container[str] = ()) -> list[str]:
    """Any white space parts words, but for a non-breaking space inside one that the vocabulary has."""
    pieces = re.split(r"\s+", text, flags=re.ASCII)
    return [word for piece in pieces for word in ([piece] if piece in vocabulary else piece.split())]


def is_punctuation(token: str) -> bool:
    return token in BRACKETS.values() or not token.strip(PUNCTUATION)


def tokens_of(word: str, vocabulary: Container[str]) -> tuple[list[str], bool]:
    """The word's tokens, and whether it ends a sentence. What the vocabulary has stays whole."""
    if word in vocabulary:
        return [word], word in (".", "!", "?")
    word = word.translate({key: None for key, plain in STRAIGHT.items() if plain is None})
    plain = straightened(word)
    if plain in vocabulary:
        return [plain], False
    rest = plain.lstrip(_OPENERS)
    before, core = plain[: len(plain) - len(rest)], rest.rstrip(_CLOSERS)
    after = rest[len(core) :]
    if len(word) == len(plain) and (typed := word[len(before) :][: len(core)]) in vocabulary:
        core = typed  # A grammar may spell its own words with curly apostrophes.
    if core and after.startswith(".") and (f"{core}." in vocabulary or _ABBREVIATION.fullmatch(f"{core}.")):
        core, after = core + ".", after[1:]
    tokens = list(before)
    for part in filter(
        None, [core] if core in vocabulary or core.lower() in vocabulary else _JOINTS.split(core)
    ):
        clitic = None if part in vocabulary or part.lower() in vocabulary else _CLITIC.fullmatch(part)
        tokens += clitic.groups() if clitic else [part]
    closers = re.findall(r"\.{2,}|.", after)
    ends_sentence = bool({".", "!", "?"} & set(closers)) and closers[-1] not in ",;:"
    return [one if one in vocabulary else BRACKETS.get(one, one) for one in tokens + closers], ends_sentence
