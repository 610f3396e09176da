"""From English words as a participant sees them to a treebank's tokens.

Each word is judged alone. sentence_ends.py has what needs the next word.

A word's shape, which stands in for it where it is unknown.
"""

import re
import unicodedata
from collections.abc import Container

# Shapes stand among a grammar's words. They hold a space, which no word of a sentence can.
ANY_SHAPE = "<any word>"
SUFFIXES = ("ing", "ed", "ly", "ion", "ity", "est", "er", "al", "ive", "ble", "ous", "ic", "ss", "s", "y")
RARE = 5  # A word seen no more often may well have a tag that it was not seen with.


def shape_of(word: str) -> str:
    if any(letter.isdigit() for letter in word):
        return "<mixed number>" if any(letter.isalpha() for letter in word) else "<plain number>"
    if not any(letter.isalpha() for letter in word):
        return "<other signs>"
    case = "upper" if word.isupper() else "capital" if word[0].isupper() else "lower"
    ending = next((f"-{end}" for end in SUFFIXES if word.endswith(end) and len(word) > len(end) + 1), "word")
    return f"<{case}{' hyphenated' * ('-' in word)} {ending}>"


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
ADDRESS = r"\w+://\S*|www\.\S+|[\w.+-]+@[\w.-]+"
_CLOSER, _OPENER = f"[{re.escape(_CLOSERS)}\u2019\u201d]", "[(\\[{$£€\u2018\u201c\u201e]"
_INNER_MARKS = re.compile(
    rf"""
    # A match with no group stays as it is: an address, 1,000, 6:45, U.S.'s, it's and well-known.
    {ADDRESS} | (?<=\d)[,:](?=\d) | (?<=\w)(?:\.?['\u2019]|-)(?=\w)
    | (?<=[^\W\d]{{2}})(?P<slash>/)(?=[^\W\d]{{2}})
    | (?<=[a-z])(?P<stop>\.)(?=[A-Z][a-z]|[AI]$) | (?<=\w)\.(?=\w)
    | (?<=\w)(?=\W)(?P<closers>{_CLOSER}*?)(?P<hyphen>-?)
        (?P<openers>['\u2019](?=s\b)|(?<=-)["']|{_OPENER}*)(?=\w)
    """,
    re.VERBOSE,
)
_SECOND_CLITIC = re.compile(r"(?<=['\u2019][tdm])(?=['\u2019]ve\b)|(?<=['\u2019]ll)(?=['\u2019]ve\b)")


def straightened(word: str) -> str:
    return unicodedata.normalize("NFC", word).translate(STRAIGHT)


def words_of(text: str, vocabulary: Container[str] = ()) -> list[str]:
    """Any white space parts words, but for a non-breaking space inside one that the vocabulary has."""
    pieces = re.split(r"\s+", text, flags=re.ASCII)
    return [
        word
        for piece in pieces
        for word in ([piece] if piece.strip() and piece in vocabulary else piece.split())
    ]


def is_punctuation(token: str) -> bool:
    return token in BRACKETS.values() or not token.strip(PUNCTUATION)


def as_known(token: str, vocabulary: Container[str]) -> str | None:
    """The vocabulary's spelling of it. Unicode has two for an accented letter."""
    spellings = (token, unicodedata.normalize("NFC", token), unicodedata.normalize("NFD", token))
    return next((one for one in spellings if one in vocabulary), None)


def stray_parts(token: str, vocabulary: Container[str]) -> list[str]:
    """The known tokens of one that a treebank left unsplit, such as `week.` or `it's`. Others have none."""
    plain = straightened(token)
    if is_punctuation(plain) or _ABBREVIATION.fullmatch(plain):
        return []
    bare = plain.lstrip('"([').rstrip('.,;:!?")]')
    clitic = _CLITIC.fullmatch(bare)
    parts = clitic.groups() if clitic else [bare] if bare != plain else []
    spellings = [part if part in vocabulary else part.lower() for part in parts]
    return spellings if all(part in vocabulary for part in spellings) else []


def split_at_marks(word: str, vocabulary: Container[str] = ()) -> list[str]:
    """The words in one that lacks a space beside its punctuation, such as `waited…(for` or `yes,no`."""

    def spaced(marks: re.Match[str]) -> str:
        if marks["slash"] or marks["stop"]:
            return " / " if marks["slash"] else ". "
        return marks[0] if marks["closers"] is None else " ".join(marks.group("closers", "hyphen", "openers"))

    spellings = (word, straightened(word).lstrip(_OPENERS).rstrip(_CLOSERS))
    if any(spelling in vocabulary or spelling.lower() in vocabulary for spelling in spellings):
        return [word]
    return _SECOND_CLITIC.sub(" ", _INNER_MARKS.sub(spaced, word)).split()


def tokens_of(word: str, vocabulary: Container[str]) -> list[str]:
    """The word's tokens. What the vocabulary has stays whole."""
    return [token for tokens in pieces_of(word, vocabulary) for token in tokens]


def pieces_of(word: str, vocabulary: Container[str]) -> list[list[str]]:
    """As `tokens_of`, for each side of a dash, since a sentence ends inside `slept.--The`."""
    pieces = [] if word in vocabulary else list(filter(None, _DASH_BESIDE_SIGN.split(word)))
    return [_piece(piece, vocabulary) for piece in pieces or [word]]


def _piece(word: str, vocabulary: Container[str]) -> list[str]:
    if word in vocabulary:
        return [word]
    word = word.translate({key: None for key, plain in STRAIGHT.items() if plain is None})
    plain = straightened(word)
    if plain in vocabulary:
        return [plain]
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
    tokens += re.findall(r"\.{2,}|.", after)
    return [as_known(token, vocabulary) or BRACKETS.get(token, token) for token in tokens]
