"""A labelled text, or a pair of them. Words and trees are strings, since a task may have half a million."""

from collections.abc import Container, Iterable
from functools import lru_cache
from typing import NamedTuple

from rllib_parse.data.tokens import tokens_of, words_of

SHIFTED, REDUCED = "0", "1"
CLITICS = frozenset({"'s", "'re", "'ve", "'ll", "'d", "'m"})  # In a text that is split already.


class LabelledText(NamedTuple):
    text: str  # Words, with one space between.
    label: str
    split: str
    source: str
    second: str = ""  # The other text of a pair.
    tree: str = ""  # The actions that build its given trees, if it has any.
    place: str = ""  # Its file and row, for messages.

    @property
    def words(self) -> tuple[str, ...]:
        return tuple(f"{self.text} {self.second}".split(" ") if self.second else self.text.split(" "))

    @property
    def first_length(self) -> int:
        return self.text.count(" ") + 1

    @property
    def length(self) -> int:
        return self.first_length + bool(self.second) + self.second.count(" ")


def from_brackets(tokens: Iterable[str]) -> tuple[str, str]:
    """The text and the tree of `( ( a b ) c )`."""
    kept = [token for token in tokens if token != "("]
    actions = "".join(REDUCED if token == ")" else SHIFTED for token in kept)
    return " ".join(token for token in kept if token != ")"), actions


def tokenised(text: str, known: Container[str] = ()) -> str:
    """A word that is `known` stays whole."""
    return " ".join(word if word in known else _tokens(word) for word in words_of(text, known)).strip()


@lru_cache(maxsize=1 << 16)
def _tokens(word: str) -> str:
    return " ".join(tokens_of(word, CLITICS)) or word
