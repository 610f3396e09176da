"""Cuts an item into the sentences and tokens that a grammar can read.

Where English sentences end, judged from a sentence's tokens so far and those of the next word.
"""

import re
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple, Protocol

from rllib_parse.core.protocol import Sentence
from rllib_parse.data.tokens import (
    as_known,
    is_punctuation,
    pieces_of,
    split_at_marks,
    straightened,
    stray_parts,
    words_of,
)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Abbreviations that something always follows.
LEADING = _words("mr mrs ms messrs mme mlle prof mt approx ca cf viz vs v e.g i.e")
# Titles that are abbreviations before a name, if they have a capital.
TITLES = _words("adm cmdr col cpl fr ft gov hon maj pres pvt rep sen ste supt")
# These may be words, or may end a sentence. They are abbreviations before a number or a small letter.
SHORT_FORMS = _words(
    "apt art assn ave avg blvd c ch chap dept ed eds eq eqs esp est excl ext fig figs ft govt hr hrs ibid "
    "incl jul jun lb lbs mar max min mins misc no nos oz p para pp pt rd ref refs resp sec sect tab tbsp tel "
    "tsp univ vol vols wk yd yr yrs mon tue tues wed thu thur thurs fri"
)
# Words that have a capital only where they begin a sentence.
STARTERS = _words(
    "a after afterwards all also although an and another as at because before both but by despite did do "
    "does during each even eventually every everybody everyone everything finally for from he her here his "
    "how however if in instead is it its later many meanwhile most my neither no nobody none not nothing now "
    "on once one only our perhaps please several she since so some somebody someone something sometimes "
    "soon still such suddenly that the their then there therefore these they this those though thus to today "
    "unfortunately was we were what when where which while who why with yesterday yet you your"
)
LONGEST_UNLISTED = 5  # In letters. A longer word that the vocabulary lacks is not taken for an abbreviation.
_TRAILING = _words("\" ' '' ` \u2019 \u201d ) ] } -RRB- -RSB-")
_ELLIPSIS = re.compile(r"\.{2,}|…\.?")


def is_abbreviated(tokens: Sequence[str], following: Sequence[str], vocabulary: Container[str]) -> bool:
    """Whether the last of `tokens` is a full stop that the next word shows to be part of the one before."""
    if len(tokens) < 2 or tokens[-1] != "." or not tokens[-2].isalpha() or not following:
        return False
    word, lowered, next_word = tokens[-2], tokens[-2].lower(), _first_word(following)
    if lowered in LEADING or (lowered in TITLES and word.istitle() and not _is_starter(following)):
        return True
    goes_on = _goes_on(tokens, next_word)
    if lowered in SHORT_FORMS:
        return goes_on or any(map(str.isdigit, next_word))
    return goes_on and len(word) <= LONGEST_UNLISTED and word not in vocabulary and lowered not in vocabulary


def ends_sentence(tokens: Sequence[str], following: Sequence[str]) -> bool:
    """Whether a sentence ends with the last of `tokens`, where `following` are the next word's."""
    end = len(tokens)
    while end > 1 and tokens[end - 1] in _TRAILING:
        end -= 1
    mark, next_word = tokens[end - 1], _first_word(following)
    if following and all(token in (".", "!", "?") for token in following):
        return False
    if _ELLIPSIS.fullmatch(mark) or list(tokens[max(0, end - 2) : end]) == [".", "."]:
        has_words = not all(map(is_punctuation, tokens))
        return has_words and next_word[:1].isupper() and next_word != "I"
    if mark in ("!", "?"):
        return not _goes_on(tokens, next_word)
    if mark == ".":
        return end == len(tokens) or not _goes_on(tokens, next_word)
    if not mark.endswith((".", "!")) or mark[:-1].lower() in LEADING:
        return False
    return _is_starter(following) or (mark == "etc." and next_word.istitle() and next_word != "I")


def _first_word(tokens: Sequence[str]) -> str:
    return next((token for token in tokens if not is_punctuation(token)), "")


def _goes_on(tokens: Sequence[str], next_word: str) -> bool:
    """A small letter continues a sentence, unless that began with one, as in text that has no capitals."""
    return next_word.islower() and next_word[0].isalpha() and not _first_word(tokens).islower()


def _is_starter(following: Sequence[str]) -> bool:
    word = _first_word(following)
    return word.istitle() and word.lower() in STARTERS


class Vocabulary(Protocol):
    @property
    def word_numbers(self) -> Mapping[str, int]: ...

    @property
    def is_open(self) -> bool: ...


class Stimulus(NamedTuple):
    tokens: list[str]
    owners: list[int]  # By token, the item's word that it is part of.


class _WithoutStrays:
    def __init__(self, words: Container[str]) -> None:
        self.words = words

    def __contains__(self, token: object) -> bool:
        return token in self.words and not stray_parts(str(token), self.words)


def closed_words(grammar: Vocabulary | None) -> Container[str]:
    """The words of a closed vocabulary, in which a sign is no markup."""
    return () if grammar is None or grammar.is_open else grammar.word_numbers


def sentences_of(words: list[str], grammar: Vocabulary) -> list[Stimulus]:
    """A grammar with no punctuation is shown none. A capital that it does not know is lowered."""
    known = _WithoutStrays(grammar.word_numbers) if grammar.is_open else grammar.word_numbers
    keeps_signs = grammar.is_open and "." in known
    pieces = [
        (place, tokens)
        for place, word in enumerate(words)
        for part in split_at_marks(word, known)
        for tokens in pieces_of(part, known)
        if tokens
    ]
    sentences = [Stimulus([], [])]
    typed: list[str] = []  # The sentence's tokens so far, with all its capitals and punctuation.
    for number, (place, tokens) in enumerate(pieces, 1):
        sentence, following = sentences[-1], pieces[number][1] if number < len(pieces) else []
        typed += tokens
        if tokens[1:] and is_abbreviated(typed, following, known):
            typed[-2:] = [abbreviation := "".join(tokens[-2:])]
            if grammar.is_open:
                tokens = [*tokens[:-2], abbreviation]
        for token in tokens:
            if is_punctuation(token) and token not in known and not keeps_signs:
                continue
            # Inside a sentence, a capital is an open vocabulary's best hint of a name.
            may_lower = not (grammar.is_open and any(map(str.isalnum, "".join(sentence.tokens[:20]))))
            lowered = as_known(token.lower(), known) if may_lower and token not in known else None
            sentence.tokens.append(lowered or token)
            sentence.owners.append(place)
        if ends_sentence(typed, following):
            sentences.append(Stimulus([], []))
            typed = []
    return [sentence for sentence in sentences if sentence.tokens]


def tokens_by_sentence(text: Sentence, grammar: Vocabulary) -> list[list[str]]:
    """Text is split as `read` does it. A list of tokens is one sentence, in which only quotes may change."""
    known = grammar.word_numbers
    if isinstance(text, str):
        return [one.tokens for one in sentences_of(words_of(text, known), grammar)] or [[]]
    return [[as_known(word, known) or straightened(word) for word in text]]
