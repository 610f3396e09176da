"""Removes the markup of experiment software from stimuli, and recovers the text that participants saw.

A *region* is a stretch of a sentence that was shown or measured as a unit. A *region mark* is the sign
between regions, such as PCIbex's `|` in `The horse|raced past the barn|fell.`
"""

import re
from collections.abc import Container, Sequence
from itertools import pairwise
from typing import NamedTuple

import regex

from rllib_parse.data.stimuli import Vocabulary, closed_vocabulary_words
from rllib_parse.data.tokens import ADDRESS, PUNCTUATION
from rllib_parse.utils.errors import InputError

# Values of --region-mark. With "space", each word is a region, and `_` joins words, as in Linger.
NO_MARK, SPACE = "none", "space"
# Replaces a mark between two words that were shown with no space between them. `str.split` splits at it.
SEAM = "\x1f"
# If slashes would make regions of more words than this on average, they are more likely part of the text.
MAX_MEAN_REGION_WORDS = 25

_SLASH_PHRASES = "and/or|he/she|she/he|s/he|his/her|him/her|km/h|n/a|w/o"
_WINDOWS_PATH = r"(?-i:\b[C-Z]:\\(?![nt](?![a-z])))\S*"  # It does not match `Q:\nWhy?`.
_PART_OF_A_WORD = re.compile(
    rf"{ADDRESS}|{_WINDOWS_PATH}|\d+(?:/\d+)+|\b(?:{_SLASH_PHRASES})\b", re.IGNORECASE
)
_SPACED_FRACTION = re.compile(
    rf"\d+(?: */ *\d+)+|\b(?:{_SLASH_PHRASES.replace('/', ' */ *')})\b", re.IGNORECASE
)
_LOOSE_SLASH = re.compile(r"(?<!\S)/|/(?!\S)")
_LINE_BREAK = re.compile(r"\\r\\n|\\[nt]|<(?i:br) ?/?>")
_HTML = re.compile(r"(?i)</?(?:b|i|u|p|em|strong|span|div|font)(?:\s[^<>]*)?>|&(?:[a-z]{2,6}|#\d+);")
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[\d;]*[A-Za-z])?")
# Bold words. Single stars count as text, since linguists use them to mark ungrammatical sentences.
_MARKDOWN = re.compile(r"(?<!\S)(\*\*\*?|___?)[^\W_](?:[^*_]*[^\s*_])?\1(?=[.,;:!?]*(?!\S))")
# A sign between two words that may or may not be a region mark.
_OTHER_MARK = re.compile(r"(?:[^\W\d_]{2}|\b[aAI])[.,;:!?]?(?P<gap> ?)(?P<sign>[*^~#\\_])(?P=gap)[^\W\d_]")
# Punctuation and clitics that attach to the word before them, even if the mark has spaces around it.
_ALWAYS_JOINS_LEFT = re.compile(r"[,.)\]](?![\w.])|(?:['\u2019](?:s|re|ve|ll|d|m)|n['\u2019]t)\b")
# Scripts that are written without spaces.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\u3000-\u303f\uff00-\uffef"
# Signs that attach to the word on their left, or on their right, unless the mark has a space beside it.
_JOINS_LEFT = regex.compile(rf"[-\u2013\u2014…;:!?%\u201d\u2019{_UNSPACED}]|\.\.|[\"'](?!\w)")
_JOINS_RIGHT = regex.compile(rf"(?:[-\u2013\u2014(\[$£€\u201c\u2018{_UNSPACED}]|(?<!\S)[\"'])\Z")
# A whole row of a table that belongs to the word in the row before, or to that in the row after.
_CLOSING_ROW = re.compile(
    r"[,.;:!?%…)\]}\u201d\u2019]+\"?|(?i:['\u2019](?:s|re|ve|ll|d|m)|n['\u2019]t)[,.;:!?]*"
)
_OPENING_ROW = re.compile(r"[(\[{$£€¿¡\u201c\u2018]+|.*\w-")
_JOINED_WORDS = re.compile(r"[^\W\d_][.,;:!?]?_[^\W\d_]")


class Shown(NamedTuple):
    """A stimulus as participants saw it."""

    text: str  # Without the marks.
    regions: list[str]  # Empty regions are included, so that the others keep their numbers.


def shown_texts(
    texts: Sequence[str], region_mark: str | None = None, grammar: Vocabulary | None = None
) -> tuple[list[Shown], str | None]:
    """Returns the texts as they were shown, and the region mark that they use, if any.

    Raises InputError where a sign may be either markup or text, and `region_mark` does not say which.
    """
    if region_mark == NO_MARK:
        return [Shown(text, [text]) for text in texts], None
    known = closed_vocabulary_words(grammar)
    for text in texts:
        _refuse_formatting(text, "_" if region_mark == SPACE else region_mark, known)
    texts = [_replace_line_breaks(text) for text in texts]
    if region_mark and not re.fullmatch(rf"[^\w\s]|_|{SPACE}", region_mark):
        raise InputError(
            f"--region-mark is one sign, such as '|' or '*', space or none, and not {region_mark!r}"
        )
    mark = region_mark or _detect_mark(texts, known)
    return [_split_regions(text, mark) for text in texts], mark


def unmarked(
    texts: Sequence[str], region_mark: str | None = None, grammar: Vocabulary | None = None
) -> list[str]:
    """Returns the texts without their region marks."""
    return [shown.text for shown in shown_texts(texts, region_mark, grammar)[0]]


def joined_rows(
    rows: Sequence[str], region_mark: str | None = None, grammar: Vocabulary | None = None
) -> Shown:
    """Returns the text that the rows of a table make together, with each row as one region.

    A space separates the rows, except where print has none: around a row of punctuation or a clitic, and
    after a hyphen. `region_mark` may say that underscores stand for spaces, or that every sign is text.
    """
    if region_mark not in (None, NO_MARK, SPACE):
        raise InputError("with --item, each row is a region, so --region-mark takes only space or none")
    regions = [_plain_row(row, region_mark, closed_vocabulary_words(grammar)) for row in rows]
    parts: list[str] = []
    quote_count = 0
    follows_opener = False
    for region in filter(None, regions):
        is_quote = region == '"'
        is_closer = quote_count % 2 if is_quote else _CLOSING_ROW.fullmatch(region)
        parts += [SEAM if follows_opener or is_closer else " ", region]
        follows_opener = not is_closer if is_quote else bool(_OPENING_ROW.fullmatch(region))
        quote_count += region.count('"')
    return Shown("".join(parts[1:]), regions)


def _plain_row(row: str, region_mark: str | None, known: Container[str]) -> str:
    """Returns a row's text without markup. Raises InputError for a sign that may be either."""
    if region_mark == NO_MARK:
        return row.strip()
    _refuse_formatting(row, "_" if region_mark == SPACE else None, known)
    if region_mark == SPACE:
        row = row.replace("_", " ")
    elif _JOINED_WORDS.search(_mask_signs(_mask_known_words(row, known))):
        raise _unclear_sign_error(row, "_")
    return _replace_line_breaks(row).strip()


def words_with_spacing(text: str, words: Sequence[str]) -> list[str]:
    """Returns the `words` of an unmarked text, each with a leading space if one was shown before it."""
    spaced: list[str] = []
    end = 0
    for word in words:
        start = text.index(word, end)
        follows_space = spaced and text[end:start].strip(SEAM)
        spaced.append(f" {word}" if follows_space else word)
        end = start + len(word)
    return spaced


def _mask_signs(text: str, words: re.Pattern[str] = _PART_OF_A_WORD) -> str:
    """Replaces with `x` each sign that is plainly part of a word, as in a URL or `and/or`."""
    return words.sub(lambda match: re.sub(r"[/\\_~#]", "x", match[0]), text)


def _refuse_formatting(text: str, sign_in_use: str | None, known: Container[str]) -> None:
    """Raises InputError for markup that styles a text, since it would be read as part of the words."""
    for pattern, kind in ((_HTML, "HTML"), (_TERMINAL_CODE, "a terminal's code"), (_MARKDOWN, "Markdown")):
        for markup in (match[0] for match in pattern.finditer(text)):
            if markup[0] != sign_in_use and markup not in known:
                raise InputError(
                    f"in {text[:60]!r}, {markup[:40]!r} seems to be {kind}. Take it out, or if participants "
                    "saw it, give --region-mark none"
                )


def _replace_line_breaks(text: str) -> str:
    r"""Replaces with a space each `\n` and `<br>`, which PsychoPy and PCIbex show as line breaks."""
    for line_break in reversed(list(_LINE_BREAK.finditer(_mask_signs(text)))):
        text = f"{text[: line_break.start()]} {text[line_break.end() :]}"
    return text


def _detect_mark(texts: Sequence[str], known: Container[str]) -> str | None:
    """Returns the texts' region mark, or None. Raises InputError if it is unclear.

    A bar is always a mark. A slash beside a space is one if the texts use it throughout.
    """
    texts = [text for text in texts if text.strip()]
    unknown_texts = [_mask_known_words(text, known) for text in texts]
    has_bars = any("|" in text for text in unknown_texts)
    masked_texts = [_mask_signs(_mask_signs(text), _SPACED_FRACTION) for text in unknown_texts]
    slash_counts = [masked.count("/") for masked in masked_texts]
    word_count = sum(len(masked.split()) for masked in masked_texts)
    is_in_few_texts = 2 * sum(map(bool, slash_counts)) < len(texts)
    is_slash_rare = is_in_few_texts or sum(slash_counts) * MAX_MEAN_REGION_WORDS < word_count
    for text, unknown_text, masked in zip(texts, unknown_texts, masked_texts, strict=True):
        if other_mark := _OTHER_MARK.search(masked):
            raise _unclear_sign_error(text, other_mark["sign"])
        if any(slash_counts) and not has_bars:
            masked = _mask_signs(unknown_text)  # If slashes are marks, the one in `5 / 10` may be one too.
        _check_slashes(text, masked, has_bars, is_slash_rare)
    if has_bars:
        return "|"
    return "/" if any(slash_counts) else None


def _mask_known_words(text: str, known: Container[str]) -> str:
    """Replaces each word of the grammar with `x`s, since it holds no mark, whatever signs it has."""

    def mask(match: re.Match[str]) -> str:
        word = match[0]
        bare = word.strip(PUNCTUATION)
        return "x" * len(word) if word in known or bare in known or bare.lower() in known else word

    return re.sub(r"\S+", mask, text)


def _check_slashes(text: str, masked: str, has_bars: bool, is_slash_rare: bool) -> None:
    """Raises InputError for a slash that could be either a mark or text. `masked` hides the clear cases."""
    fractions = [match[0] for match in _SPACED_FRACTION.finditer(masked) if "/" in match[0]]
    for word, masked_word in zip(text.split(), masked.split(), strict=True):
        is_unclear_at_edge = _LOOSE_SLASH.search(masked_word) and (has_bars or is_slash_rare or fractions)
        is_unclear_inside = "/" in masked_word.strip("/") and not has_bars
        if is_unclear_at_edge or is_unclear_inside:
            example = fractions[0] if fractions else word
            raise InputError(
                f"in {text[:60]!r}, it is unclear whether the slash of {example[:40]!r} "
                "marks a region. Say which mark does with --region-mark: '|', '/' or none"
            )


def _unclear_sign_error(text: str, sign: str) -> InputError:
    if sign == "_":
        return InputError(
            f"in {text[:60]!r}, underscores may join words that were shown together, as in Linger. If so, "
            "give --region-mark space. If participants saw them, give --region-mark none"
        )
    return InputError(
        f"in {text[:60]!r}, it is unclear whether {sign} marks a region. If so, give --region-mark '{sign}'. "
        "If participants saw it, give --region-mark none"
    )


def _split_regions(text: str, mark: str | None) -> Shown:
    """Splits a text at its marks. One at either end is ignored, and two together enclose an empty region."""
    if not mark:
        return Shown(text, [text])
    if mark == SPACE:
        return Shown(text.replace("_", " "), [region.replace("_", " ") for region in text.split()])
    text = text.strip()
    positions = [position for position, sign in enumerate(_mask_signs(text)) if sign == mark]
    regions = [text[previous + 1 : end] for previous, end in pairwise([-1, *positions, len(text)])]
    if text.startswith(mark):
        regions = regions[1:]
    if text.endswith(mark):
        regions = regions[:-1]
    shown = previous_region = ""
    for region in filter(str.strip, regions):
        if previous_region:
            shown += _gap_between(previous_region, region)
        shown += region.strip()
        previous_region = region
    return Shown(shown, [region.strip() for region in regions])


def _gap_between(before: str, after: str) -> str:
    """Returns what stood between two regions on the screen: a space, or a `SEAM` if they touched."""
    is_padded = before[-1].isspace() or after[0].isspace()
    is_joined = not is_padded and (_JOINS_LEFT.match(after) or _JOINS_RIGHT.search(before))
    return SEAM if is_joined or _ALWAYS_JOINS_LEFT.match(after.lstrip()) else " "
