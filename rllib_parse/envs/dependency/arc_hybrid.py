"""The exact dynamic oracle of the arc-hybrid system: the most gold arcs that a parser can still make.

The arc-hybrid transition system, over a `PARSER` record and a row of `WORD` records.

Words count from 1. The root is word 0, and comes to the front of the buffer after the last word. Shift moves
the buffer's front to the stack. Left and right pop the stack's top, and attach it to the buffer's front or to
the word beneath it. With labels, an arc stays pending until a second action has named it.
"""

from typing import Any

import numpy as np

from rllib_parse.utils.compiled import NONE, jit, jit_no_alloc

SHIFT, LEFT, RIGHT, FIRST_LABEL = range(4)
ROOT = 0


def _record(names: str) -> np.dtype:
    return np.dtype([(name, np.int32) for name in names.split()], align=True)


PARSER = _record("length front top depth pending")
# `left` and `right` are a word's outermost dependents, and `inner` is its next sibling towards its head.
WORD = _record("head label beneath left right inner lefts rights gold_head gold_label")
Parser = Any
Words = Any


@jit_no_alloc(forceinline=True)
def begin(parser: Parser, words: Words, length: int) -> None:
    parser.length, parser.front, parser.top, parser.depth, parser.pending = length, 1, NONE, 0, NONE
    for word in words[: length + 1]:
        word.head = word.label = word.beneath = word.left = word.right = word.inner = NONE
        word.lefts = word.rights = 0


@jit_no_alloc(forceinline=True)
def is_finished(parser: Parser) -> bool:
    return parser.front == ROOT and parser.depth == 0


@jit_no_alloc(forceinline=True)
def after(parser: Parser, word: int) -> int:
    """The next in the buffer."""
    return NONE if word <= ROOT else word + 1 if word < parser.length else ROOT


@jit_no_alloc(forceinline=True)
def head_by(parser: Parser, words: Words, arc: int) -> int:
    return parser.front if arc == LEFT else words[parser.top].beneath


@jit_no_alloc(forceinline=True)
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


@jit_no_alloc(forceinline=True)
def shift(parser: Parser, words: Words) -> None:
    words[parser.front].beneath = parser.top
    parser.top, parser.front = parser.front, after(parser, parser.front)
    parser.depth += 1


@jit_no_alloc(forceinline=True)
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


IMPOSSIBLE = -(10**6)


@jit_no_alloc(forceinline=True)
def _in_buffer(word: int, front: int) -> bool:
    return front != ROOT and word >= front


@jit
def attainable(parser: Parser, words: Words, top: int, front: int, one_by_one: bool) -> int:
    """For the stack from `top` down and the buffer from `front` on, which need not be the parser's own.

    `one_by_one` counts the arcs that can each be made. In a projective tree they can all be made together,
    so that is exact, and takes linear time in place of cubic.
    """
    if one_by_one:
        return _reachable_arcs(parser, words, top, front)
    return _best_completion(parser, words, top, front)


@jit
def _reachable_arcs(parser: Parser, words: Words, top: int, front: int) -> int:
    count, stacked = 0, top
    while stacked != NONE:
        head, beneath = words[stacked].gold_head, words[stacked].beneath
        count += head == beneath or _in_buffer(head, front) or (head == ROOT and beneath == NONE)
        stacked = beneath
    for word in range(front, parser.length + 1 if front != ROOT else 0):
        head = words[word].gold_head
        # The stack is the words up to its top that have no head yet.
        count += head == ROOT or head >= front or (head <= top and words[head].head == NONE)
    return count


@jit
def _best_completion(parser: Parser, words: Words, top: int, front: int) -> int:
    """Eisner's algorithm over the words that are left, with only the arcs that the stack still allows."""
    left_over = np.array(
        [
            word
            for word in range(1, parser.length + 1)
            if _in_buffer(word, front) or (word <= top and words[word].head == NONE)
        ]
    )
    before = len(left_over)
    if not before:
        return 0
    left_over = _without_sure_arcs(words, left_over, top)
    size = len(left_over)

    def gain(head: int, dependent: int) -> int:
        is_allowed = head == dependent - 1 or left_over[max(head, dependent)] > top
        return int(words[left_over[dependent]].gold_head == left_over[head]) if is_allowed else IMPOSSIBLE

    # By [head, other end]: a head with all that lies on one side of it, and an arc with what lies under it.
    complete, open_arc = np.zeros((size, size), np.int32), np.zeros((size, size), np.int32)
    for width in range(1, size):
        for start in range(size - width):
            end = start + width
            joined = rightward = leftward = IMPOSSIBLE
            for split in range(start, end):
                joined = max(joined, complete[start, split] + complete[end, split + 1])
            open_arc[start, end], open_arc[end, start] = joined + gain(start, end), joined + gain(end, start)
            for split in range(start, end):
                rightward = max(rightward, open_arc[start, split + 1] + complete[split + 1, end])
                leftward = max(leftward, open_arc[end, split] + complete[split, start])
            complete[start, end], complete[end, start] = rightward, leftward
    best = 0
    for root in range(size):
        is_gold = words[left_over[root]].gold_head == ROOT
        best = max(best, complete[root, 0] + complete[root, size - 1] + is_gold)
    return best + before - size


@jit
def _without_sure_arcs(words: Words, left_over: np.ndarray, top: int) -> np.ndarray:
    """Drops each buffer word that has no gold dependent left, and stands next to its head in the buffer.

    Its arc can be added to any parse of the rest, and no other gold arc needs it. Little but the stack and
    the crossing arcs remains, so the cubic search is short.
    """
    dependents, kept, size = np.zeros(len(words), np.int32), np.empty_like(left_over), 0
    for word in left_over:
        dependents[words[word].gold_head] += 1
    for word in left_over:
        kept[size], size = word, size + 1
        while size > 1 and kept[size - 2] > top:
            left, right = kept[size - 2], kept[size - 1]
            if words[left].gold_head == right and not dependents[left]:
                kept[size - 2] = right
            elif words[right].gold_head != left or dependents[right]:
                break
            size -= 1
            dependents[kept[size - 1]] -= 1
    return kept[:size]
