"""The arc-hybrid transition system, over a `PARSER` record and a row of `WORD` records.

Words count from 1. The root is word 0, and comes to the front of the buffer after the last word. Shift moves
the buffer's front to the stack. Left and right pop the stack's top, and attach it to the buffer's front or to
the word beneath it. With labels, an arc stays pending until a second action has named it.
"""

from typing import Any

import numpy as np

from rllib_parse.utils.compiled import NONE, inlined

SHIFT, LEFT, RIGHT, FIRST_LABEL = range(4)
ROOT = 0


def _record(names: str) -> np.dtype:
    return np.dtype([(name, np.int32) for name in names.split()], align=True)


PARSER = _record("length front top depth pending")
# `left` and `right` are a word's outermost dependents, and `inner` is its next sibling towards its head.
WORD = _record("head label beneath left right inner lefts rights gold_head gold_label")
Parser = Any
Words = Any


@inlined
def begin(parser: Parser, words: Words, length: int) -> None:
    parser.length, parser.front, parser.top, parser.depth, parser.pending = length, 1, NONE, 0, NONE
    for word in words[: length + 1]:
        word.head = word.label = word.beneath = word.left = word.right = word.inner = NONE
        word.lefts = word.rights = 0


@inlined
def is_finished(parser: Parser) -> bool:
    return parser.front == ROOT and parser.depth == 0


@inlined
def after(parser: Parser, word: int) -> int:
    """The next in the buffer."""
    return NONE if word <= ROOT else word + 1 if word < parser.length else ROOT


@inlined
def head_by(parser: Parser, words: Words, arc: int) -> int:
    return parser.front if arc == LEFT else words[parser.top].beneath


@inlined
def licensed(parser: Parser, root_labels: int, labels: int) -> tuple[int, int]:
    """They are always a run of numbers: this is the first, and the one past the last.

    The root takes only the last word left, so every parse is one tree. A finished parser offers a shift that
    does nothing, since no state may lack a candidate.
    """
    if parser.pending == LEFT and parser.front == ROOT:
        return FIRST_LABEL, FIRST_LABEL + root_labels
    if parser.pending != NONE:
        return FIRST_LABEL + root_labels, FIRST_LABEL + labels
    furthest = min(parser.depth, RIGHT)
    return (furthest if parser.front == ROOT else SHIFT), furthest + 1


@inlined
def shift(parser: Parser, words: Words) -> None:
    words[parser.front].beneath = parser.top
    parser.top, parser.front = parser.front, after(parser, parser.front)
    parser.depth += 1


@inlined
def attach(parser: Parser, words: Words, arc: int, label: int) -> None:
    word = words[parser.top]
    word.head, word.label = head_by(parser, words, arc), label
    head = words[word.head]
    if arc == LEFT:
        word.inner, head.left, head.lefts = head.left, parser.top, head.lefts + 1
    else:
        word.inner, head.right, head.rights = head.right, parser.top, head.rights + 1
    parser.top, parser.pending = word.beneath, NONE
    parser.depth -= 1
