"""Splits English words, as a reader sees them, into Penn Treebank tokens, and gives unknown words a shape.

Each word is tokenised alone, and a word that the vocabulary has stays whole. Decisions that need the next
word, such as where a sentence ends, are made in `stimuli`.
"""

import re
import unicodedata
from collections.abc import Container, Sequence

# Shapes share a vocabulary with real words. Each contains a space, so it cannot be mistaken for one.
ANY_SHAPE = "<any word>"
SUFFIXES = ("ing", "ed", "ly", "ion", "ity", "est", "er", "al", "ive", "ble", "ous", "ic", "ss", "s", "y")
RARE_WORD_COUNT = 5  # A word that is seen at most this often may well have a tag that it was never seen with.

INVISIBLE = "\u200b\u00ad\ufeff"  # A zero-width space, a soft hyphen and a byte-order mark.
_DROP_INVISIBLE = str.maketrans("", "", INVISIBLE)
_STRAIGHTEN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d\u201e", '\'\'"""', INVISIBLE)
BRACKETS = {"(": "-LRB-", ")": "-RRB-"}
ABBREVIATIONS = "mr|mrs|ms|dr|prof|st|mt|jr|sr|vs|etc|inc|ltd|co|gen|sgt|capt|lt|rev|corp|bros"
MONTHS = "Jan|Feb|Apr|Aug|Sept?|Oct|Nov|Dec"
PUNCTUATION = ".,;:!?'\"`()[]{}-\u2013\u2014…«»¿¡"
_ABBREVIATION = re.compile(
    rf"(?:(?i:{ABBREVIATIONS})|{MONTHS}|al|[A-HJ-Z])\.|(?:[A-Z][a-z]?\.|[a-z]\.){{2,}}"
)
_OPENERS, _CLOSERS = "\"'([{$£€#", "\"')]},;:.!?%…"
# A clitic is a shortened word that is written onto another, and that treebanks split off: `do n't`, `it 's`.
_CLITIC = re.compile(r"(.+)(n't|'s|'re|'ve|'ll|'d|'m|(?<=^can)not)", re.IGNORECASE)
_JOINTS = re.compile("(--+|[\u2013\u2014…]|\\.\\.\\.|(?<=\\w)-(?=\\w))")
_DASH = "--+|[\u2013\u2014]"
_DASH_BESIDE_SIGN = re.compile(
    rf"((?<=[{re.escape(_CLOSERS)}\u2019\u201d])(?:{_DASH})|(?:{_DASH})(?=[{re.escape(_OPENERS)}\u2018\u201c]))"
)
ADDRESS = r"\w+://\S*|www\.\S+|[\w.+-]+@[\w.-]+"
_CLOSER, _OPENER = f"[{re.escape(_CLOSERS)}\u2019\u201d]", "[(\\[{$£€\u2018\u201c\u201e]"
# Punctuation inside a word that should have had a space beside it.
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
# The point before the second of two clitics, as in `wouldn't've`.
_SECOND_CLITIC = re.compile(r"(?<=['\u2019][tdm])(?=['\u2019]ve\b)|(?<=['\u2019]ll)(?=['\u2019]ve\b)")
TREEBANK_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "``": '"', "''": '"'}
NO_SPACE_AFTER = {"(", "[", "$", "-", "/"}
NO_SPACE_BEFORE = {*".,;:!?)]%-/", "...", "n't", "'s", "'re", "'ve", "'ll", "'d", "'m", "'"}


def shape_of(word: str) -> str:
    """Returns the class that stands in for an unknown word, such as `<capital hyphenated -ing>`."""
    has_letter = any(character.isalpha() for character in word)
    if any(character.isdigit() for character in word):
        return "<mixed number>" if has_letter else "<plain number>"
    if not has_letter:
        return "<other signs>"
    if word.isupper():
        case = "upper"
    elif word[0].isupper():
        case = "capital"
    else:
        case = "lower"
    hyphenation = " hyphenated" if "-" in word else ""
    endings = (f"-{suffix}" for suffix in SUFFIXES if word.endswith(suffix) and len(word) > len(suffix) + 1)
    return f"<{case}{hyphenation} {next(endings, 'word')}>"


def straightened(word: str) -> str:
    """Returns the word in Unicode's composed form, with straight quotes and no invisible characters."""
    return unicodedata.normalize("NFC", word).translate(_STRAIGHTEN_QUOTES)


def as_written(tokens: Sequence[str]) -> list[str]:
    """Returns a treebank's tokens as they stand in ordinary text, each with its leading space, if any."""
    written = []
    joins_next = True
    in_quotes = False
    for token in tokens:
        text = straightened(TREEBANK_ESCAPES.get(token, token))
        is_quote = text == '"'
        if is_quote:
            in_quotes = not in_quotes
        joins_previous = text.lower() in NO_SPACE_BEFORE or (is_quote and not in_quotes)
        written.append(text if joins_next or joins_previous else f" {text}")
        joins_next = text in NO_SPACE_AFTER or (is_quote and in_quotes)
    return written


def words_of(text: str, vocabulary: Container[str] = ()) -> list[str]:
    """Splits a text at white space, except at a non-breaking space inside a word of the vocabulary."""
    words = []
    for chunk in re.split(r"\s+", text, flags=re.ASCII):
        if chunk.strip() and chunk in vocabulary:
            words.append(chunk)
        else:
            words += chunk.split()
    return words


def is_punctuation(token: str) -> bool:
    """Returns whether a token is an escaped bracket, such as -LRB-, or holds nothing but punctuation."""
    return token in BRACKETS.values() or not token.strip(PUNCTUATION)


def known_spelling(token: str, vocabulary: Container[str]) -> str | None:
    """Returns the vocabulary's spelling of a token, or None. Unicode has two for each accented letter."""
    spellings = (token, unicodedata.normalize("NFC", token), unicodedata.normalize("NFD", token))
    return next((spelling for spelling in spellings if spelling in vocabulary), None)


def unsplit_parts(token: str, vocabulary: Container[str]) -> list[str]:
    """Returns the known words in a token that a treebank failed to split, such as `week.` or `it's`.

    Returns an empty list for any other token.
    """
    plain = straightened(token)
    if is_punctuation(plain) or _ABBREVIATION.fullmatch(plain):
        return []
    bare = plain.lstrip('"([').rstrip('.,;:!?")]')
    if clitic := _CLITIC.fullmatch(bare):
        parts = list(clitic.groups())
    elif bare != plain:
        parts = [bare]
    else:
        return []
    spellings = [part if part in vocabulary else part.lower() for part in parts]
    return spellings if all(part in vocabulary for part in spellings) else []


def split_at_marks(word: str, vocabulary: Container[str] = ()) -> list[str]:
    """Splits words that are joined by punctuation with no space, such as `waited…(for` or `yes,no`."""
    bare = straightened(word).lstrip(_OPENERS).rstrip(_CLOSERS)
    if _is_known(word, vocabulary) or _is_known(bare, vocabulary):
        return [word]
    return _SECOND_CLITIC.sub(" ", _INNER_MARKS.sub(_add_spaces, word)).split()


def _add_spaces(marks: re.Match[str]) -> str:
    """Returns a match of `_INNER_MARKS` with the spaces that it should have had."""
    if marks["slash"]:
        return " / "
    if marks["stop"]:
        return ". "
    if marks["closers"] is None:
        return marks[0]
    return " ".join(marks.group("closers", "hyphen", "openers"))


def _is_known(word: str, vocabulary: Container[str]) -> bool:
    return word in vocabulary or word.lower() in vocabulary


def tokens_of(word: str, vocabulary: Container[str]) -> list[str]:
    """Splits a word into tokens: `"Don't!"` gives `"`, `Do`, `n't`, `!` and `"`."""
    return [token for tokens in tokens_by_piece(word, vocabulary) for token in tokens]


def tokens_by_piece(word: str, vocabulary: Container[str]) -> list[list[str]]:
    """Returns a word's tokens, grouped so that a sentence can end between groups, as in `slept.--The`."""
    if word in vocabulary:
        return [[word]]
    pieces = [piece for piece in _DASH_BESIDE_SIGN.split(word) if piece]
    return [_tokenise(piece, vocabulary) for piece in pieces or [word]]


def _tokenise(word: str, vocabulary: Container[str]) -> list[str]:
    """Splits off opening and closing punctuation, and splits the core between them."""
    if word in vocabulary:
        return [word]
    word = word.translate(_DROP_INVISIBLE)
    plain = straightened(word)
    if plain in vocabulary:
        return [plain]
    core_start = len(plain) - len(plain.lstrip(_OPENERS))
    core = plain[core_start:].rstrip(_CLOSERS)
    core_end = core_start + len(core)
    openers, closers = plain[:core_start], plain[core_end:]
    # A grammar may spell its words with curly apostrophes, so the core is also tried as it was typed.
    if len(word) == len(plain) and word[core_start:core_end] in vocabulary:
        core = word[core_start:core_end]
    if core and closers.startswith(".") and (f"{core}." in vocabulary or _ABBREVIATION.fullmatch(f"{core}.")):
        core += "."
        closers = closers[1:]
    tokens = [*openers, *_split_core(core, vocabulary), *re.findall(r"\.{2,}|.", closers)]
    return [known_spelling(token, vocabulary) or BRACKETS.get(token, token) for token in tokens]


def _split_core(core: str, vocabulary: Container[str]) -> list[str]:
    """Splits an unknown word at hyphens, dashes and ellipses, and splits clitics off its unknown parts."""
    parts = [core] if _is_known(core, vocabulary) else _JOINTS.split(core)
    tokens: list[str] = []
    for part in filter(None, parts):
        clitic = None if _is_known(part, vocabulary) else _CLITIC.fullmatch(part)
        tokens += clitic.groups() if clitic else [part]
    return tokens
