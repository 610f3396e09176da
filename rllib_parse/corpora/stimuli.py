"""Cuts an item into the sentences and tokens that a grammar can read."""

from collections.abc import Container, Mapping
from typing import NamedTuple, Protocol

from rllib_parse.core.protocol import Sentence
from rllib_parse.corpora.sentence_ends import ends_sentence, is_abbreviated
from rllib_parse.corpora.tokens import (
    as_known,
    is_punctuation,
    pieces_of,
    split_at_marks,
    straightened,
    stray_parts,
    words_of,
)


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
