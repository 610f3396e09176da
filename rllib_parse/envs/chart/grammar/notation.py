"""Reads a grammar in NLTK's CFG or PCFG notation, and in the forms of it that people type.

NLTK's own reader refuses a comment after a rule, a category such as PRP$, and a word processor's arrows and
quotes. It also takes `''` for a word, and cannot read all that NLTK prints.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from rllib_parse.utils.errors import InputError

_ARROW = r"(?:--?|[\u2013\u2014])>|[\u2192\u27f6]"
_ENDS = r"(?=[\s|#\[]|$)"
_TOKEN = re.compile(
    rf"""\s*(?:
        (?P<comment>\#.*) | (?P<arrow>{_ARROW}) | (?P<bar>\|) | (?P<weight>\[[^\[\]]*\])
        | (?P<word>'[^']*' | "[^"]*" | [\u2018\u2019]\S*?\u2019{_ENDS}
            | [\u201c\u201d\u201e]\S*?[\u201c\u201d]{_ENDS})
        | (?P<category>(?:(?!{_ARROW})[^\s'"|\#()\[\]\\\u2018\u2019\u201c\u201d\u201e\x00-\x1f\x7f-\x9f])+
            (?:['\u2019]+(?={_ENDS}|{_ARROW}))?)
        | (?P<continued>\\(?=\s*$)) | (?P<fault>\S+)
    )""",
    re.VERBOSE,
)
# What stands alone before an arrow is a category, even if it is spelt like notation: the Penn tags '' and #,
# ADVP|PRT, or a name that NLTK made in binarising, such as NP|<JJ-NN>.
_DEFINED = re.compile(
    rf"""^[^\S\n]*(
        (?:''|\#(?=[^\S\n]+->[^\S\n]+['"]\#)|\#(?=\^<)|(?:(?!{_ARROW})[^\s'"|\#()\[\]<\x00-\x1f\x7f-\x9f])+)
        (?:\|[\w$-]+)* (?:[|^]?<[^\s\x00-\x1f\x7f-\x9f]*>)?
    )[^\S\n]+(?:{_ARROW})""",
    re.VERBOSE | re.MULTILINE,
)
_NAME = re.compile(r"\s*(\S+)")
_START = re.compile(r"\s*(?:%\s*start\s+(\S+)|Grammar\s.*\(start\sstate\s=\s(\S+)\))\s*(?:#.*)?")
ROUNDING = 0.01 + 1e-9  # As in NLTK, so that three rules may have 0.33 each.
EMPTY = ("''", '""', "\u2018\u2019", "\u201c\u201d", "ε")
PENN_QUOTE = ("category", "''")


class Symbol(NamedTuple):
    is_word: bool
    name: str


Production = tuple[str, tuple[Symbol, ...]]


class _Token(NamedTuple):
    kind: str
    text: str
    line: int


def read_notation(text: str, name: str) -> tuple[list[tuple[Production, float | None]], str]:
    """The rules in order, with any weights, and the start symbol: one that is named, or the first rule's."""
    productions: list[tuple[Production, float | None]] = []
    start = None
    for tokens in _statements(text, name):
        kinds = [token.kind for token in tokens]
        if kinds == ["start"]:
            start = tokens[0].text
        elif kinds[:2] == ["category", "arrow"] and kinds.count("arrow") == 1:
            productions += _alternatives(tokens[0].text, tokens[1:], name)
        else:
            raise InputError(
                f"{name}, line {tokens[0].line}: expected one rule, such as NP -> D N | 'it', and found "
                f"{' '.join(token.text for token in tokens)[:60]!r}"
            )
    if not productions:
        raise InputError(f"{name}: not a grammar: it has no rule, such as S -> NP VP")
    if any(weight is not None for _, weight in productions):
        _check_weights(productions, name)
    return productions, start or productions[0][0][0]


def _check_weights(productions: list[tuple[Production, float | None]], name: str) -> None:
    totals: dict[str, float] = defaultdict(float)
    for (lhs, rhs), weight in productions:
        if weight is None:
            rule = " ".join([lhs, "->", *(repr(one.name) if one.is_word else one.name for one in rhs)])
            raise InputError(f"{name}: {rule[:60]} has no weight, though other rules have")
        totals[lhs] += weight
    for lhs, total in totals.items():
        if abs(total - 1) > ROUNDING:
            raise InputError(f"{name}: the weights of {lhs} sum to {total:.6g}, and must sum to 1")


def _statements(text: str, name: str) -> list[list[_Token]]:
    """A rule goes on after a backslash, or on a line that starts with a bar."""
    statements: list[list[_Token]] = []
    goes_on, categories = False, set(_DEFINED.findall(text))
    for number, line in enumerate(text.split("\n"), 1):
        tokens = list(_tokens(line.rstrip(), number, categories))
        if fault := next((token.text for token in tokens if token.kind == "fault"), None):
            raise InputError(f"{name}, line {number}: cannot read {fault[:40]!r}. {_hint(line, fault)}")
        kept = [token for token in tokens if token.kind != "continued"]
        if kept and statements and (goes_on or kept[0].kind == "bar"):
            statements[-1] += kept
        elif kept:
            statements.append(kept)
        goes_on = len(kept) < len(tokens)
    return statements


def _tokens(line: str, number: int, categories: set[str]) -> Iterator[_Token]:
    """A line's tokens, less its comment. `categories` are read whole, wherever spaces set them apart."""
    if start := _START.fullmatch(line):
        yield _Token("start", start[1] or start[2], number)
        return
    place, kind = 0, None
    while (word := _NAME.match(line, place)) and (token := _TOKEN.match(line, place)):
        # Even where # is a tag, it begins a comment after a weight, and on a line that is not its own rule.
        is_comment = word[1] == "#" and (kind == "weight" or not (kind or _DEFINED.match(line)))
        if word[1] in categories and not is_comment:
            kind, text, place = "category", word[1], word.end()
        else:
            kind, text, place = str(token.lastgroup), token[0].lstrip(), token.end()
        if kind != "comment":
            yield _Token(kind, text, number)


def _hint(line: str, fault: str) -> str:
    if line.lstrip().startswith("[") and re.search(_ARROW, line):
        return "This is a Python list. Write each rule on a line of its own, as print(grammar) does"
    return "A weight is like [0.5]" if fault.startswith("[") else "A word needs a pair of quotes"


def _alternatives(lhs: str, tokens: list[_Token], name: str) -> Iterator[tuple[Production, float | None]]:
    """`tokens` begin with the arrow."""
    marks = [place for place, token in enumerate(tokens) if token.kind in ("arrow", "bar")]
    for mark, stop in zip(marks, [*marks[1:], len(tokens)], strict=True):
        own, where = tokens[mark + 1 : stop], f"{name}, line {tokens[mark].line}"
        weight = _weight(own.pop().text, where) if own and own[-1].kind == "weight" else None
        if early := next((token.text for token in own if token.kind == "weight"), None):
            raise InputError(
                f"{where}: cannot read {early[:40]!r}. A weight ends its rule, and a bar begins the next"
            )
        if not own or any(token.text in EMPTY and (token.kind, token.text) != PENN_QUOTE for token in own):
            raise InputError(
                f"{where}: {lhs} has an empty rule, which a left-corner chart "
                f"cannot predict. Rewrite the rules that use {lhs} with and without it"
            )
        rhs = tuple(Symbol(kind == "word", text[1:-1] if kind == "word" else text) for kind, text, _ in own)
        yield (lhs, rhs), weight


def _weight(text: str, where: str) -> float:
    above, _, below = text[1:-1].replace(",", ".").partition("/")
    with suppress(ValueError, ZeroDivisionError):
        if 0 <= (weight := float(above) / float(below or 1)) <= 1:
            return weight
    raise InputError(f"{where}: cannot read {text[:40]!r}. A weight is from 0 to 1, like [0.5] or [1/3]")
