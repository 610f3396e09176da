"""From stimuli with the marks of experiment software, such as PCIbex's `|`, to the texts that were shown."""

import re
from collections.abc import Container, Sequence
from typing import NamedTuple

import regex

from rllib_parse.data.stimuli import Vocabulary, closed_words
from rllib_parse.data.tokens import ADDRESS, PUNCTUATION
from rllib_parse.utils.errors import InputError

NO_MARK, SPACE = "none", "space"
# Stands where a mark parted two words that were shown with no space between them. `str.split` splits at it.
SEAM = "\x1f"
LONGEST_REGION = (
    25  # In words, on average. Slashes that are rarer than that are more likely part of the text.
)

_PHRASES = "and/or|he/she|she/he|s/he|his/her|him/her|km/h|n/a|w/o"
_WINDOWS_PATH = r"(?-i:\b[C-Z]:\\(?![nt](?![a-z])))\S*"  # A speaker's line, as in `Q:\nWhy?`, is none.
_PART_OF_A_WORD = re.compile(rf"{ADDRESS}|{_WINDOWS_PATH}|\d+(?:/\d+)+|\b(?:{_PHRASES})\b", re.IGNORECASE)
_SPACED_FRACTION = re.compile(rf"\d+(?: */ *\d+)+|\b(?:{_PHRASES.replace('/', ' */ *')})\b", re.IGNORECASE)
_LOOSE_SLASH = re.compile(r"(?<!\S)/|/(?!\S)")
_LINE_BREAK = re.compile(r"\\r\\n|\\[nt]|<(?i:br) ?/?>")
_HTML = re.compile(r"(?i)</?(?:b|i|u|p|em|strong|span|div|font)(?:\s[^<>]*)?>|&(?:[a-z]{2,6}|#\d+);")
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[\d;]*[A-Za-z])?")
# Bold words. Single stars are text, since people write them for emphasis and for ungrammatical sentences.
_MARKDOWN = re.compile(r"(?<!\S)(\*\*\*?|___?)[^\W_](?:[^*_]*[^\s*_])?\1(?=[.,;:!?]*(?!\S))")
_OTHER_MARK = re.compile(r"(?:[^\W\d_]{2}|\b[aAI])[.,;:!?]?(?P<gap> ?)(?P<sign>[*^~#\\_])(?P=gap)[^\W\d_]")
# What follows a word with no space however the mark is padded, and what does so if it is not padded.
_CLINGS = re.compile(r"[,.)\]](?![\w.])|(?:['\u2019](?:s|re|ve|ll|d|m)|n['\u2019]t)\b")
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\u3000-\u303f\uff00-\uffef"
_JOINS_LEFT = regex.compile(rf"[-\u2013\u2014…;:!?%\u201d\u2019{_UNSPACED}]|\.\.|[\"'](?!\w)")
_JOINS_RIGHT = regex.compile(rf"(?:[-\u2013\u2014(\[$£€\u201c\u2018{_UNSPACED}]|(?<!\S)[\"'])\Z")


class Shown(NamedTuple):
    text: str  # With no marks.
    regions: list[str]  # An empty one keeps its place.


def shown_texts(
    texts: Sequence[str], region_mark: str | None = None, grammar: Vocabulary | None = None
) -> tuple[list[Shown], str | None]:
    """The texts as they were shown, and the mark that parted their regions, if any.

    Raises an `InputError` where a sign may be either markup or text, and `region_mark` does not say which.
    """
    if region_mark == NO_MARK:
        return [Shown(text, [text]) for text in texts], None
    known = closed_words(grammar)
    for text in texts:
        _refuse_formatting(text, "_" if region_mark == SPACE else region_mark, known)
    texts = [_without_breaks(text) for text in texts]
    if region_mark and not re.fullmatch(rf"[^\w\s]|_|{SPACE}", region_mark):
        raise InputError(
            f"--region-mark is one sign, such as '|' or '*', space or none, and not {region_mark!r}"
        )
    mark = region_mark or _mark_of(texts, known)
    return [_shown(text, mark) for text in texts], mark


def unmarked(
    texts: Sequence[str], region_mark: str | None = None, grammar: Vocabulary | None = None
) -> list[str]:
    return [shown.text for shown in shown_texts(texts, region_mark, grammar)[0]]


def as_shown(text: str, words: Sequence[str]) -> list[str]:
    """The `words` of an unmarked text, each with the space that was shown before it, if any."""
    spaced, end = list[str](), 0
    for word in words:
        start = text.index(word, end)
        spaced.append(f" {word}" if spaced and text[end:start].strip(SEAM) else word)
        end = start + len(word)
    return spaced


def _masked(text: str, words: re.Pattern[str] = _PART_OF_A_WORD) -> str:
    """The text at the same length, with no sign that is plainly part of a word."""
    return words.sub(lambda match: re.sub(r"[/\\_~#]", "x", match[0]), text)


def _refuse_formatting(text: str, sign_in_use: str | None, known: Container[str]) -> None:
    """Raises an `InputError` for markup that styles a text, since it would be read as part of the words."""
    for pattern, kind in ((_HTML, "HTML"), (_TERMINAL_CODE, "a terminal's code"), (_MARKDOWN, "Markdown")):
        for markup in (match[0] for match in pattern.finditer(text)):
            if markup[0] != sign_in_use and markup not in known:
                raise InputError(
                    f"in {text[:60]!r}, {markup[:40]!r} seems to be {kind}. Take it out, or if participants "
                    "saw it, give --region-mark none"
                )


def _without_breaks(text: str) -> str:
    """Puts a space for each `\\n` and `<br>`, which PsychoPy and PCIbex show as line breaks."""
    for line_break in reversed(list(_LINE_BREAK.finditer(_masked(text)))):
        text = f"{text[: line_break.start()]} {text[line_break.end() :]}"
    return text


def _mark_of(texts: Sequence[str], known: Container[str]) -> str | None:
    """A bar is always a mark, and so is a slash beside a space, if the texts use it throughout."""

    def plain(word: str) -> str:
        """A word of the grammar holds no mark, whatever its signs."""
        bare = word.strip(PUNCTUATION)
        return "x" * len(word) if word in known or bare in known or bare.lower() in known else word

    texts = [text for text in texts if text.strip()]
    plains = [re.sub(r"\S+", lambda word: plain(word[0]), text) for text in texts]
    has_bars = any("|" in text for text in plains)
    masks = [_masked(_masked(text), _SPACED_FRACTION) for text in plains]
    slashes = [mask.count("/") for mask in masks]
    words = sum(len(mask.split()) for mask in masks)
    is_rare = 2 * sum(map(bool, slashes)) < len(texts) or sum(slashes) * LONGEST_REGION < words
    for text, plain_text, mask in zip(texts, plains, masks, strict=True):
        if other := _OTHER_MARK.search(mask):
            raise _unclear_sign(text, other["sign"])
        # Among slashes that are marks, that of `5 / 10` may be one too.
        mask = _masked(plain_text) if any(slashes) and not has_bars else mask
        fractions = [match[0] for match in _SPACED_FRACTION.finditer(mask) if "/" in match[0]]
        for word, masked in zip(text.split(), mask.split(), strict=True):
            is_loose, is_inside = _LOOSE_SLASH.search(masked), "/" in masked.strip("/")
            if (is_loose and (has_bars or is_rare or fractions)) or (is_inside and not has_bars):
                raise InputError(
                    f"in {text[:60]!r}, it is unclear whether the slash of {(fractions or [word])[0][:40]!r} "
                    "marks a region. Say which mark does with --region-mark: '|', '/' or none"
                )
    return "|" if has_bars else "/" if any(slashes) else None


def _unclear_sign(text: str, sign: str) -> InputError:
    if sign == "_":
        return InputError(
            f"in {text[:60]!r}, underscores may join words that were shown together, as in Linger. If so, "
            "give --region-mark space. If participants saw them, give --region-mark none"
        )
    return InputError(
        f"in {text[:60]!r}, it is unclear whether {sign} marks a region. If so, give --region-mark '{sign}'. "
        "If participants saw it, give --region-mark none"
    )


def _shown(text: str, mark: str | None) -> Shown:
    """A mark at either end parts nothing. Two together enclose an empty region."""
    if not mark:
        return Shown(text, [text])
    if mark == SPACE:
        return Shown(text.replace("_", " "), [region.replace("_", " ") for region in text.split()])
    text = text.strip()
    places = [place for place, sign in enumerate(_masked(text)) if sign == mark]
    parts = [text[after + 1 : stop] for after, stop in zip([-1, *places], [*places, len(text)], strict=True)]
    parts = parts[text.startswith(mark) : len(parts) - text.endswith(mark)]
    shown, previous = "", ""
    for part in filter(str.strip, parts):
        shown += (_gap(previous, part) if previous else "") + part.strip()
        previous = part
    return Shown(shown, [part.strip() for part in parts])


def _gap(before: str, after: str) -> str:
    """What stood between two regions on the screen: a space, or a `SEAM` beside punctuation."""
    is_padded = before[-1].isspace() or after[0].isspace()
    is_joined = not is_padded and (_JOINS_LEFT.match(after) or _JOINS_RIGHT.search(before))
    return SEAM if is_joined or _CLINGS.match(after.lstrip()) else " "
