"""Refuses what would pass for a list of sentences, and would be misread as one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath

FEWEST_WORDS, SHARE_OF_WORDS = 3, 0.9  # So many items, of which so many are one word, are a list of words.
SCRIPTS = {
    "a Linger file": re.compile(r"#\s+\S+\s+\d+\s+\S+\s*$|\?\s.*\s[YN]\s*$"),
    "an Ibex or PCIbex script": re.compile(r"\s*(?:var\s+\w+\s*=|PennController\b|newTrial\s*\()"),
    "JSON": re.compile(
        r"""\s*\[?\s*(?:\{\s*)?"[^"]*"\s*:\s*["\d\[{].*[,{\[\]}]\s*$|\s*\[\s*"[^"]*"\s*[,\]]"""
    ),
}
_SENTENCE_END = re.compile(r"[.!?\u3002\uff01\uff1f][\"'\u201d\u2019\u300d)]*$")


def listed(sentences: object, allow_tokens: bool = False) -> list[Any]:
    """The sentences that a caller passed: a text, or an iterable of texts or, if allowed, of token lists.

    Raises an `InputError` for anything else. Iterating over a table would give the names of its columns.
    """
    if isinstance(sentences, str):
        return [sentences]
    if _is_table(sentences) or not isinstance(sentences, Iterable):
        raise InputError(
            f"expected a list of texts, and found a value of type {type(sentences).__name__}. "
            'Give one column of a table, as in table["sentence"], or save it as a file'
        )
    items = list(sentences)
    for number, item in enumerate(items, 1):
        may_be_tokens = allow_tokens and isinstance(item, Iterable) and not _is_table(item)
        if may_be_tokens and not isinstance(item, str):
            item = items[number - 1] = list(item)
        if not (isinstance(item, str) or (may_be_tokens and all(isinstance(token, str) for token in item))):
            raise InputError(
                f"expected a list of texts, and item {number} is of type {type(item).__name__}: "
                f"{repr(item)[:60]}"
            )
    return items


def _is_table(value: object) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "columns")


def check_not_word_by_word(texts: Sequence[str]) -> None:
    """Raises an `InputError` if the items seem to be the words of a running text."""
    items = [text.strip() for text in texts if text.strip()]
    words = [item for item in items if len(re.split(r"[\s|*_]+", item.strip("|*_"))) == 1]
    are_words = len(words) >= max(FEWEST_WORDS, SHARE_OF_WORDS * len(items))
    if are_words and 2 * sum(bool(_SENTENCE_END.search(word)) for word in words) <= len(words):
        raise InputError(
            f"the items are single words ({', '.join(repr(word[:20]) for word in words[:3])}, ...), and each "
            "would be read as a sentence, with no context. Join each text's words in one row. If they are "
            "meant to stand alone, give --single-words"
        )


def check_not_a_script(path: StrPath, lines: Iterable[tuple[int, str]]) -> None:
    """Raises an `InputError` if a file's numbered lines are in a format that holds more than sentences."""
    for number, line in lines:
        for name, pattern in SCRIPTS.items():
            if pattern.match(line):
                raise InputError(
                    f"{path}, line {number}: this seems to be {name}, and each line would be read as an "
                    "item. Save the texts alone, one on each line, or as a table with a column named sentence"
                )
