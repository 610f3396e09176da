"""Checks of users' input, which refuse what looks like a list of sentences but would be misread as one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath

# An input is taken for a list of words if at least this many items, and this share of them, are single words.
MIN_SINGLE_WORDS, MIN_SINGLE_WORD_SHARE = 3, 0.9
# Formats of experiment software and data, each with a pattern for a line that gives it away.
SCRIPT_FORMATS = {
    "a Linger file": re.compile(r"#\s+\S+\s+\d+\s+\S+\s*$|\?\s.*\s[YN]\s*$"),
    "an Ibex or PCIbex script": re.compile(r"\s*(?:var\s+\w+\s*=|PennController\b|newTrial\s*\()"),
    "JSON": re.compile(
        r"""\s*\[?\s*(?:\{\s*)?"[^"]*"\s*:\s*["\d\[{].*[,{\[\]}]\s*$|\s*\[\s*"[^"]*"\s*[,\]]"""
    ),
}
_SENTENCE_END = re.compile(r"[.!?\u3002\uff01\uff1f][\"'\u201d\u2019\u300d)]*$")


def listed(sentences: object, allow_tokens: bool = False) -> list[Any]:
    """Returns a caller's sentences as a list. They may be one text, or an iterable of texts.

    With `allow_tokens`, a sentence may also be an iterable of tokens, which becomes a list. Anything else
    raises InputError. That includes a table, since iterating over one would give the names of its columns.
    """
    if isinstance(sentences, str):
        return [sentences]
    if _is_table(sentences) or not isinstance(sentences, Iterable):
        raise InputError(
            f"expected a list of texts, and found a value of type {type(sentences).__name__}. "
            'Give one column of a table, as in table["sentence"], or save it as a file'
        )
    checked = []
    for number, sentence in enumerate(list(sentences), 1):
        is_valid = isinstance(sentence, str)
        if not is_valid and allow_tokens and isinstance(sentence, Iterable) and not _is_table(sentence):
            sentence = list(sentence)
            is_valid = all(isinstance(token, str) for token in sentence)
        if not is_valid:
            raise InputError(
                f"expected a list of texts, and item {number} is of type {type(sentence).__name__}: "
                f"{repr(sentence)[:60]}"
            )
        checked.append(sentence)
    return checked


def _is_table(value: object) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "columns")


def check_not_word_by_word(texts: Sequence[str]) -> None:
    """Raises InputError if the texts seem to be the words of a running text, one in each row."""
    nonempty = [text.strip() for text in texts if text.strip()]
    words = [text for text in nonempty if len(re.split(r"[\s|*_]+", text.strip("|*_"))) == 1]
    are_mostly_words = len(words) >= max(MIN_SINGLE_WORDS, MIN_SINGLE_WORD_SHARE * len(nonempty))
    # Sentences of a language that is written without spaces also look like words, but end in punctuation.
    sentence_count = sum(bool(_SENTENCE_END.search(word)) for word in words)
    if are_mostly_words and 2 * sentence_count <= len(words):
        raise InputError(
            f"the items are single words ({', '.join(repr(word[:20]) for word in words[:3])}, ...), and each "
            "would be read as a sentence, with no context. Name the column that says which text a word is "
            "from, with --item. If the words are meant to stand alone, give --single-words"
        )


def check_not_a_script(path: StrPath, lines: Iterable[tuple[int, str]]) -> None:
    """Raises InputError if a file's numbered lines are in a format that holds more than sentences."""
    for number, line in lines:
        for name, pattern in SCRIPT_FORMATS.items():
            if pattern.match(line):
                raise InputError(
                    f"{path}, line {number}: this seems to be {name}, and each line would be read as an "
                    "item. Save the texts alone, one on each line, or as a table with a column named sentence"
                )
