"""From English words as a participant sees them to a treebank's tokens.

Each word is judged alone, so that nothing about it can depend on a later one.
"""

import re
import unicodedata
from collections.abc import Container

STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u201e", '\'\'"""', "\u200b\u00ad\ufeff")
BRACKETS = {"(": "-LRB-", ")": "-RRB-"}
TITLES = "mr|mrs|ms|dr|prof|st|mt|jr|sr|vs|etc|inc|ltd|co|gen|sgt|capt|lt|rev|corp|bros"
MONTHS = "Jan|Feb|Apr|Aug|Sept?|Oct|Nov|Dec"
PUNCTUATION = ".,;:!?'\"`()[]{}-\u2013\u2014…«»¿¡"
_ABBREVIATION = re.compile(rf"(?:(?i:{TITLES})|{MONTHS}|al|[A-HJ-Z])\.|(?:[A-Z][a-z]?\.|[a-z]\.){{2,}}")
_OPENERS, _CLOSERS = "\"'([{$£€#", "\"')]},;:.!?%…"
_CLITIC = re.compile(r"(.+)(n't|'s|'re|'ve|'ll|'d|'m|(?<=^can)not)", re.IGNORECASE)
_JOINTS = re.compile("(--+|[\u2013\u2014…]|\\.\\.\\.|(?<=\\w)-(?=\\w))")
_DASH = "--+|[\u2013\u2014]"
_DASH_BESIDE_SIGN = re.compile(
    rf"((?<=[{re.escape(_CLOSERS)}\u2019\u201d])(?:{_DASH})|(?:{_DASH})(?=[{re.escape(_OPENERS)}\u2018\u201c]))"
)


def straightened(word: str) -> str:
    return unicodedata.normalize("NFC", word).translate(STRAIGHT)


def words_of(text: str, vocabulary: Container[str] = ()) -> list[str]:
    """Any white space parts words, but for a non-breaking space inside one that the vocabulary has."""
    pieces = re.split(r"\s+", text, flags=re.ASCII)
    return [word for piece in pieces for word in ([piece] if piece in vocabulary else piece.split())]


def is_punctuation(token: str) -> bool:
    return token in BRACKETS.values() or not token.strip(PUNCTUATION)


def as_known(token: str, vocabulary: Container[str]) -> str | None:
    """The vocabulary's spelling of it. Unicode has two for an accented letter."""
    spellings = (token, unicodedata.normalize("NFC", token), unicodedata.normalize("NFD", token))
    return next((one for one in spellings if one in vocabulary), None)


def is_stray(token: str, vocabulary: Container[str]) -> bool:
    """Whether a treebank's token is a word that was left joined to its punctuation, such as `week.`"""
    bare = token.lstrip('"([').rstrip('.,;:!?")]')
    is_joined = bare != token and not is_punctuation(token) and not _ABBREVIATION.fullmatch(token)
    return is_joined and (bare in vocabulary or bare.lower() in vocabulary)


def tokens_of(word: str, vocabulary: Container[str]) -> tuple[list[str], bool]:
    """The word's tokens, and whether it ends a sentence. What the vocabulary has stays whole."""
    pieces = pieces_of(word, vocabulary)
    return [token for tokens, _ in pieces for token in tokens], pieces[-1][1]


def pieces_of(word: str, vocabulary: Container[str]) -> list[tuple[list[str], bool]]:
    """As `tokens_of`, for each side of a dash, since a sentence ends inside `slept.--The`."""
    pieces = [] if word in vocabulary else list(filter(None, _DASH_BESIDE_SIGN.split(word)))
    return [_piece(one, vocabulary) for one in pieces or [word]]


def _piece(word: str, vocabulary: Container[str]) -> tuple[list[str], bool]:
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
    return [as_known(one, vocabulary) or BRACKETS.get(one, one) for one in tokens + closers], ends_sentence
