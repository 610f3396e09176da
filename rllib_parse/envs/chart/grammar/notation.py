"""Reads a grammar in NLTK's CFG or PCFG notation, and in the variants of it that people type.

NLTK's reader is not used, because it refuses a comment after a rule, a category such as PRP$, and a word
processor's arrows and quotes. It also takes `''` for a word, and cannot read everything that NLTK prints.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from rllib_parse.utils.errors import InputError

_ARROW = r"(?:--?|[\u2013\u2014])>|[\u2192\u27f6]"
_TOKEN_END = r"(?=[\s|#\[]|$)"
_TOKEN = re.compile(
    rf"""\s*(?:
        (?P<comment>\#.*) | (?P<arrow>{_ARROW}) | (?P<bar>\|) | (?P<weight>\[[^\[\]]*\])
        | (?P<word>'[^']*' | "[^"]*" | [\u2018\u2019]\S*?\u2019{_TOKEN_END}
            | [\u201c\u201d\u201e]\S*?[\u201c\u201d]{_TOKEN_END})
        | (?P<category>(?:(?!{_ARROW})[^\s'"|\#()\[\]\\\u2018\u2019\u201c\u201d\u201e\x00-\x1f\x7f-\x9f])+
            (?:['\u2019]+(?={_TOKEN_END}|{_ARROW}))?)
        | (?P<continued>\\(?=\s*$)) | (?P<invalid>\S+)
    )""",
    re.VERBOSE,
)
# Whatever stands alone before an arrow is a category, even if it looks like notation: the Penn tags
# '' and #, ADVP|PRT, or a name that NLTK made in binarising, such as NP|<JJ-NN>.
_LEFT_SIDE = re.compile(
    rf"""^[^\S\n]*(
        (?:''|\#(?=[^\S\n]+->[^\S\n]+['"]\#)|\#(?=\^<)|(?:(?!{_ARROW})[^\s'"|\#()\[\]<\x00-\x1f\x7f-\x9f])+)
        (?:\|[\w$-]+)* (?:[|^]?<[^\s\x00-\x1f\x7f-\x9f]*>)?
    )[^\S\n]+(?:{_ARROW})""",
    re.VERBOSE | re.MULTILINE,
)
_NON_SPACE = re.compile(r"\s*(\S+)")
_START_DIRECTIVE = re.compile(r"\s*(?:%\s*start\s+(\S+)|Grammar\s.*\(start\sstate\s=\s(\S+)\))\s*(?:#.*)?")
WEIGHT_TOLERANCE = 0.01 + 1e-9  # As in NLTK, so that three rules may have 0.33 each.
EMPTY_SPELLINGS = ("''", '""', "\u2018\u2019", "\u201c\u201d", "ε")


class Symbol(NamedTuple):
    """A word (terminal) or a category (nonterminal). Categories sort before words."""

    is_word: bool
    name: str


Production = tuple[str, tuple[Symbol, ...]]  # A left side's name, and the right side.
WeightedProduction = tuple[Production, float | None]


class _Token(NamedTuple):
    """A token. Its `kind` is "start", or the name of a group in `_TOKEN`."""

    kind: str
    text: str
    line: int


def read_notation(text: str, name: str) -> tuple[list[WeightedProduction], str]:
    """Returns the productions in order, with their weights or None, and the start symbol.

    The start symbol is the first rule's left side, unless the text names another. Raises InputError, with
    `name` in its message, if the text is not a valid grammar.
    """
    productions: list[WeightedProduction] = []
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
    (first_lhs, _), _ = productions[0]
    return productions, start or first_lhs


def _check_weights(productions: list[WeightedProduction], name: str) -> None:
    """Raises InputError unless every rule has a weight, and each category's weights sum to 1."""
    totals: dict[str, float] = defaultdict(float)
    for (lhs, rhs), weight in productions:
        if weight is None:
            children = [repr(symbol.name) if symbol.is_word else symbol.name for symbol in rhs]
            rule = " ".join([lhs, "->", *children])
            raise InputError(f"{name}: {rule[:60]} has no weight, though other rules have")
        totals[lhs] += weight
    for lhs, total in totals.items():
        if abs(total - 1) > WEIGHT_TOLERANCE:
            raise InputError(f"{name}: the weights of {lhs} sum to {total:.6g}, and must sum to 1")


def _statements(text: str, name: str) -> list[list[_Token]]:
    """Returns the tokens of each rule or start directive.

    A rule continues after a backslash, and on a line that starts with a bar.
    """
    statements: list[list[_Token]] = []
    categories = set(_LEFT_SIDE.findall(text))
    after_backslash = False
    for line_number, line in enumerate(text.split("\n"), 1):
        tokens = list(_tokenise(line.rstrip(), line_number, categories))
        if invalid := _first_text(tokens, "invalid"):
            hint = _hint(line, invalid)
            raise InputError(f"{name}, line {line_number}: cannot read {invalid[:40]!r}. {hint}")
        content = [token for token in tokens if token.kind != "continued"]
        if content and statements and (after_backslash or content[0].kind == "bar"):
            statements[-1] += content
        elif content:
            statements.append(content)
        after_backslash = len(content) < len(tokens)
    return statements


def _tokenise(line: str, line_number: int, categories: set[str]) -> Iterator[_Token]:
    """Yields a line's tokens, without its comment.

    Each of `categories` is a single token wherever it stands between spaces, however it is spelt.
    """
    if directive := _START_DIRECTIVE.fullmatch(line):
        yield _Token("start", directive[1] or directive[2], line_number)
        return
    position = 0
    kind = None
    while True:
        chunk = _NON_SPACE.match(line, position)
        token = _TOKEN.match(line, position)
        if not chunk or not token:
            return
        # Even if # is a tag, it begins a comment after a weight, or first on a line that does not define it.
        comment_may_begin = kind == "weight" or (kind is None and not _LEFT_SIDE.match(line))
        if chunk[1] in categories and not (chunk[1] == "#" and comment_may_begin):
            kind, text = "category", chunk[1]
            position = chunk.end()
        else:
            kind, text = str(token.lastgroup), token[0].lstrip()
            position = token.end()
        if kind != "comment":
            yield _Token(kind, text, line_number)


def _first_text(tokens: list[_Token], kind: str) -> str | None:
    return next((token.text for token in tokens if token.kind == kind), None)


def _hint(line: str, invalid: str) -> str:
    """Returns advice on how to correct an invalid token."""
    if line.lstrip().startswith("[") and re.search(_ARROW, line):
        return "This is a Python list. Write each rule on a line of its own, as print(grammar) does"
    return "A weight is like [0.5]" if invalid.startswith("[") else "A word needs a pair of quotes"


def _alternatives(lhs: str, tokens: list[_Token], name: str) -> Iterator[WeightedProduction]:
    """Yields a production for each alternative of a rule. `tokens` begin with the arrow."""
    separators = [index for index, token in enumerate(tokens) if token.kind in ("arrow", "bar")]
    for separator, stop in zip(separators, [*separators[1:], len(tokens)], strict=True):
        rhs = tokens[separator + 1 : stop]
        location = f"{name}, line {tokens[separator].line}"
        weight = None
        if rhs and rhs[-1].kind == "weight":
            weight = _read_weight(rhs.pop().text, location)
        if misplaced := _first_text(rhs, "weight"):
            raise InputError(
                f"{location}: cannot read {misplaced[:40]!r}. "
                "A weight ends its rule, and a bar begins the next"
            )
        if not rhs or any(map(_is_empty_string, rhs)):
            raise InputError(
                f"{location}: {lhs} has an empty rule, which a left-corner chart "
                f"cannot predict. Rewrite the rules that use {lhs} with and without it"
            )
        yield (lhs, tuple(map(_symbol, rhs))), weight


def _is_empty_string(token: _Token) -> bool:
    is_penn_quote_tag = token.kind == "category" and token.text == "''"
    return token.text in EMPTY_SPELLINGS and not is_penn_quote_tag


def _symbol(token: _Token) -> Symbol:
    if token.kind == "word":
        return Symbol(True, token.text[1:-1])
    return Symbol(False, token.text)


def _read_weight(text: str, location: str) -> float:
    """Returns the probability in a token such as `[0.5]`, `[0,5]` or `[1/3]`."""
    numerator, _, denominator = text[1:-1].replace(",", ".").partition("/")
    with suppress(ValueError, ZeroDivisionError):
        weight = float(numerator) / float(denominator or 1)
        if 0 <= weight <= 1:
            return weight
    raise InputError(f"{location}: cannot read {text[:40]!r}. A weight is from 0 to 1, like [0.5] or [1/3]")
