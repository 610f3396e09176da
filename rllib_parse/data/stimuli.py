"""Splits the text of an experimental item into the sentences and tokens that a grammar can read.

The end of an English sentence is judged from its tokens so far, and from those of the next word.
"""

import re
from bisect import bisect_right
from collections.abc import Container, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol, Self

from rllib_parse.core.protocol import Sentence
from rllib_parse.data.tokens import (
    is_punctuation,
    known_spelling,
    split_at_marks,
    straightened,
    tokens_by_piece,
    unsplit_parts,
    words_of,
)


def _word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Abbreviations that never end a sentence.
NEVER_FINAL = _word_set("mr mrs ms messrs mme mlle prof mt approx ca cf viz vs v e.g i.e")
# Titles that are abbreviations before a name, if they have a capital.
TITLES = _word_set("adm cmdr col cpl fr ft gov hon maj pres pvt rep sen ste supt")
# These may be ordinary words, or end a sentence. They are abbreviations before a number or a lower-case word.
SHORT_FORMS = _word_set(
    "apt art assn ave avg blvd c ch chap dept ed eds eq eqs esp est excl ext fig figs ft govt hr hrs ibid "
    "incl jul jun lb lbs mar max min mins misc no nos oz p para pp pt rd ref refs resp sec sect tab tbsp tel "
    "tsp univ vol vols wk yd yr yrs mon tue tues wed thu thur thurs fri"
)
# Words that have a capital only where they begin a sentence.
SENTENCE_STARTERS = _word_set(
    "a after afterwards all also although an and another as at because before both but by despite did do "
    "does during each even eventually every everybody everyone everything finally for from he her here his "
    "how however if in instead is it its later many meanwhile most my neither no nobody none not nothing now "
    "on once one only our perhaps please several she since so some somebody someone something sometimes "
    "soon still such suddenly that the their then there therefore these they this those though thus to today "
    "unfortunately was we were what when where which while who why with yesterday yet you your"
)
MAX_ABBREVIATION_LETTERS = 5  # An unknown word that is longer than this is not taken for an abbreviation.
# Quotes and brackets, which may follow a sentence's final punctuation.
_TRAILING = _word_set("\" ' '' ` \u2019 \u201d ) ] } -RRB- -RSB-")
_CLOSING_BRACKETS = _word_set(") ] } -RRB- -RSB-")
_ELLIPSIS = re.compile(r"\.{2,}|…\.?")


class Vocabulary(Protocol):
    """What tokenising needs to know about a grammar."""

    @property
    def word_numbers(self) -> Mapping[str, int]:
        """The number of each word that the grammar has."""

    @property
    def is_open(self) -> bool:
        """Whether the grammar can also read words that it lacks."""


class _OwnedTokens(NamedTuple):
    tokens: list[str]
    owners: list[int]  # For each token, the index of the item's word that it came from.


class Stimulus(_OwnedTokens):
    """One sentence of an item. It unpacks as `tokens, owners`.

    Attributes:
        is_finished: False if the tokens are only a sentence's beginning, so that its end must not be scored.
    """

    is_finished: bool = True

    def __new__(cls, tokens: list[str], owners: list[int], is_finished: bool = True) -> Self:
        sentence = super().__new__(cls, tokens, owners)
        sentence.is_finished = is_finished
        return sentence


class _WellSplitWords:
    """A treebank's vocabulary, without the tokens that its makers failed to split, such as `week.`."""

    def __init__(self, words: Container[str]) -> None:
        self.words = words

    def __contains__(self, token: object) -> bool:
        return token in self.words and not unsplit_parts(str(token), self.words)


def closed_vocabulary_words(grammar: Vocabulary | None) -> Container[str]:
    """Returns the words of a closed vocabulary, or none for an open one. A sign in these is not markup."""
    return () if grammar is None or grammar.is_open else grammar.word_numbers


def tokens_by_sentence(text: Sentence, grammar: Vocabulary) -> list[list[str]]:
    """Returns the tokens of each sentence of a text.

    A list of tokens is taken as one sentence. Only its quotes and Unicode spellings may be changed.
    """
    known = grammar.word_numbers
    if isinstance(text, str):
        return [sentence.tokens for sentence in split_into_sentences(words_of(text, known), grammar)] or [[]]
    return [[known_spelling(word, known) or straightened(word) for word in text]]


def split_into_sentences(
    words: list[str], grammar: Vocabulary, starts: Sequence[int] | None = None, is_finished: bool = True
) -> list[Stimulus]:
    """Tokenises an item's words, and divides them into sentences.

    Punctuation that the grammar cannot read is dropped. A token is put in lower case if the grammar has it
    only so.

    Args:
        words: The item's words.
        grammar: The vocabulary that the tokens are for.
        starts: The indices of the words that begin sentences, in order. By default, punctuation decides.
        is_finished: If false, the last sentence is unfinished, unless it has its final punctuation.
    """
    known = _WellSplitWords(grammar.word_numbers) if grammar.is_open else grammar.word_numbers
    keeps_all_punctuation = grammar.is_open and "." in known
    pieces = [
        (word_index, tokens)
        for word_index, word in enumerate(words)
        for part in split_at_marks(word, known)
        for tokens in tokens_by_piece(part, known)
        if tokens
    ]
    sentences = [Stimulus([], [])]
    raw_tokens: list[str] = []  # The current sentence so far, with all its capitals and punctuation.
    quote_count = 0
    for (word_index, tokens), (next_index, following) in pairwise([*pieces, (len(words), [])]):
        sentence = sentences[-1]
        if starts is not None and bisect_right(starts, next_index) > bisect_right(starts, word_index):
            following = []
        raw_tokens += tokens
        quote_count += tokens.count('"')
        if len(tokens) > 1 and _ends_in_abbreviation(raw_tokens, following, known):
            abbreviation = "".join(tokens[-2:])
            raw_tokens[-2:] = [abbreviation]
            if grammar.is_open:
                tokens = [*tokens[:-2], abbreviation]
        for token in tokens:
            if is_punctuation(token) and token not in known and not keeps_all_punctuation:
                continue
            sentence.tokens.append(_adjust_case(token, sentence.tokens, known, grammar.is_open))
            sentence.owners.append(word_index)
        if next_index == len(words):
            sentence.is_finished = is_finished or _ends_sentence(raw_tokens, following)
        elif not following or (starts is None and _ends_sentence(raw_tokens, following, quote_count)):
            sentences.append(Stimulus([], []))
            raw_tokens = []
    return [sentence for sentence in sentences if sentence.tokens]


def _adjust_case(token: str, preceding: list[str], known: Container[str], is_open: bool) -> str:
    """Returns the token in lower case if only that is known, and otherwise unchanged."""
    if token in known:
        return token
    # After a sentence's first word, a capital is the best sign of a name, which an open vocabulary can use.
    if is_open and any(map(str.isalnum, "".join(preceding[:20]))):
        return token
    return known_spelling(token.lower(), known) or token


def _ends_in_abbreviation(tokens: Sequence[str], following: Sequence[str], known: Container[str]) -> bool:
    """Returns whether `tokens` end in an abbreviation's full stop. `following` are the next word's tokens."""
    if len(tokens) < 2 or tokens[-1] != "." or not tokens[-2].isalpha() or not following:
        return False
    word = tokens[-2]
    lowered = word.lower()
    next_word = _first_word(following)
    if lowered in NEVER_FINAL or (lowered in TITLES and word.istitle() and not _is_starter(following)):
        return True
    continues = _continues_sentence(tokens, next_word)
    if lowered in SHORT_FORMS:
        return continues or any(map(str.isdigit, next_word))
    return continues and len(word) <= MAX_ABBREVIATION_LETTERS and word not in known and lowered not in known


def _ends_sentence(tokens: Sequence[str], following: Sequence[str], quote_count: int = 0) -> bool:
    """Returns whether a sentence ends with the last of `tokens`. `following` are the next word's tokens.

    `quote_count` is the number of double quotes in the text so far, which tells whether the next one closes.
    """
    closers = {".", "!", "?", *_CLOSING_BRACKETS, *('"' if quote_count % 2 else "")}
    if following and closers.issuperset(following):
        return False
    end = len(tokens)
    while end > 1 and tokens[end - 1] in _TRAILING:
        end -= 1
    last = tokens[end - 1]
    next_word = _first_word(following)
    if _ELLIPSIS.fullmatch(last) or list(tokens[max(0, end - 2) : end]) == [".", "."]:
        has_words = not all(map(is_punctuation, tokens))
        return has_words and next_word[:1].isupper() and next_word != "I"
    if last in ("!", "?"):
        return not _continues_sentence(tokens, next_word)
    if last == ".":
        return end == len(tokens) or not _continues_sentence(tokens, next_word)
    if not last.endswith((".", "!")) or last[:-1].lower() in NEVER_FINAL:
        return False
    # The last token has its own punctuation, as `U.S.` and `Yahoo!` do, so only the next word can tell.
    return _is_starter(following) or (last == "etc." and next_word.istitle() and next_word != "I")


def _first_word(tokens: Sequence[str]) -> str:
    return next((token for token in tokens if not is_punctuation(token)), "")


def _continues_sentence(tokens: Sequence[str], next_word: str) -> bool:
    """Returns whether the next word is in lower case, in a sentence that itself began with a capital."""
    return next_word.islower() and next_word[0].isalpha() and not _first_word(tokens).islower()


def _is_starter(following: Sequence[str]) -> bool:
    """Returns whether the next word has a capital that only the start of a sentence would give it."""
    word = _first_word(following)
    return word.istitle() and word.lower() in SENTENCE_STARTERS
