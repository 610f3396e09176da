"""From English words as a participant sees them to a treebank's tokens.

Each word is judged alone, so that nothing about it can depend on a later one.
"""

import re
import unicodedata
from collections.abc import Container

STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u201e", '\'\'"""', "\u200b\u00ad\ufeff")
BRACKETS = {"(": "-LRB-", ")": "-RRB-"}
TITLES = "mr|mrs|ms|dr|prof|st|mt|jr|sr|vs|etc|inc|ltd|co|gen|sgt|capt|lt|rev"
_ABBREVIATION = re.compile(rf"(?i:{TITLES})\.|(?:[A-Za-z]\.){{2,}}|[A-HJ-Z]\.")
_PARTS = re.compile(r"""(["'(\[{$£€#]*)(.*?)(["')\]},;:.!?%…]*)""", re.DOTALL)
_CLITIC = re.compile(r"(.+?)(n't|'s|'re|'ve|'ll|'d|'m|(?<=^can)not)", re.IGNORECASE)
_JOINTS = re.compile("(--+|[\u2013\u2014…]|\\.\\.\\.|(?<=\\w)-(?=\\w))")


def straightened(word: str) -> str:
    return unicodedata.normalize("NFC", word).translate(STRAIGHT)


def tokens_of(word: str, vocabulary: Container[str]) -> tuple[list[str], bool]:
    """The word's tokens, and whether it ends a sentence. A compound in the vocabulary stays whole."""
    before, core, after = _PARTS.fullmatch(straightened(word)).groups()  # type: ignore[union-attr]
    if after.startswith(".") and _ABBREVIATION.fullmatch(core + "."):
        core, after = core + ".", after[1:]
    tokens = list(before)
    for part in filter(None, [core] if core in vocabulary else _JOINTS.split(core)):
        clitic = None if part in vocabulary else _CLITIC.fullmatch(part)
        tokens += clitic.groups() if clitic else [part]
    closers = re.findall(r"\.{2,}|.", after)
    ends_sentence = bool({".", "!", "?"} & set(closers)) and closers[-1] not in ",;:"
    return [BRACKETS.get(token, token) for token in tokens + closers], ends_sentence
