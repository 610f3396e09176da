"""The example type of the latent environment, and the tokenisation of its texts."""

from collections.abc import Container, Iterable
from functools import lru_cache
from typing import NamedTuple

from rllib_parse.data.tokens import tokens_of, words_of

SHIFTED, REDUCED = "0", "1"  # The characters of a string of actions.
CLITICS = frozenset({"'s", "'re", "'ve", "'ll", "'d", "'m"})  # Kept whole in pre-tokenised text.


class LabelledText(NamedTuple):
    """A text, or a pair of texts, with its class label.

    Words and trees are stored as strings to save memory, since a task may have half a million examples.
    """

    text: str  # Its words, separated by single spaces.
    label: str
    split: str
    source: str
    second: str = ""  # The other text of a pair.
    tree: str = ""  # The shifts and reduces that build its gold trees, if it has any.
    place: str = ""  # Its file and row, for messages.

    @property
    def words(self) -> tuple[str, ...]:
        return tuple(f"{self.text} {self.second}".split(" ") if self.second else self.text.split(" "))

    @property
    def first_length(self) -> int:
        return self.text.count(" ") + 1

    @property
    def length(self) -> int:
        second_length = self.second.count(" ") + 1 if self.second else 0
        return self.first_length + second_length


def from_brackets(tokens: Iterable[str]) -> tuple[str, str]:
    """Returns the text and the actions of a bracketed binary tree, such as `( ( a b ) c )`."""
    kept = [token for token in tokens if token != "("]
    actions = "".join(REDUCED if token == ")" else SHIFTED for token in kept)
    return " ".join(token for token in kept if token != ")"), actions


def tokenised(text: str, known: Container[str] = ()) -> str:
    """Splits off punctuation and clitics with spaces. A word that is in `known` stays whole."""
    return " ".join(word if word in known else _tokenise_word(word) for word in words_of(text, known)).strip()


@lru_cache(maxsize=1 << 16)
def _tokenise_word(word: str) -> str:
    return " ".join(tokens_of(word, CLITICS)) or word
