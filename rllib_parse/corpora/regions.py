"""Stimuli whose regions are marked with `|` or `/`, as in PCIbex and Linger files."""

import re
from collections.abc import Sequence
from typing import Literal, get_args

from rllib_parse.utils.errors import InputError

Mark = Literal["|", "/", "none"]
# Fractions, dates, addresses and a few set phrases.
_OWN_SLASH = re.compile(
    r"\w+://\S*|\d+(?:/\d+)+|\b(?:and/or|he/she|she/he|s/he|his/her|him/her|km/h|n/a|w/o)\b", re.IGNORECASE
)
_LOOSE_SLASH = re.compile(r"(?<!\S)/|/(?!\S)")


def _masked(text: str) -> str:
    """Of the same length, with no slash that is plainly part of a word."""
    return _OWN_SLASH.sub(lambda found: found[0].replace("/", "x"), text)


def mark_of(texts: Sequence[str], given: str | None = None) -> str | None:
    """A bar is always a mark, and so is a slash beside a space. Any other slash may be part of a word."""
    if given is not None:
        if given not in get_args(Mark):
            raise InputError(f"--region-mark is '|', '/' or none, and not {given!r}")
        return None if given == "none" else given
    has_bars = any("|" in text for text in texts)
    for text in texts:
        for word, masked in zip(text.split(), _masked(text).split(), strict=True):
            if _LOOSE_SLASH.search(masked) if has_bars else "/" in masked.strip("/"):
                raise InputError(
                    f"in {text[:60]!r}, it is unclear whether the slash of {word[:40]!r} marks a region. "
                    "Say which mark does with --region-mark: '|', '/' or none"
                )
    return "|" if has_bars else "/" if any("/" in _masked(text) for text in texts) else None


def regions_of(text: str, mark: str | None) -> list[str]:
    """A mark at either end parts nothing. Two together enclose an empty region, which keeps its number."""
    if not mark:
        return [text]
    text = text.strip()
    places = [place for place, sign in enumerate(_masked(text)) if sign == mark]
    regions = [
        text[after + 1 : stop].strip()
        for after, stop in zip([-1, *places], [*places, len(text)], strict=True)
    ]
    return regions[text.startswith(mark) : len(regions) - text.endswith(mark)]


def unmarked(texts: Sequence[str], given: str | None = None) -> list[str]:
    mark = mark_of(texts, given)
    return [" ".join(regions_of(text, mark)) for text in texts]
