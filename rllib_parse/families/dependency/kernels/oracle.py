"""The exact dynamic oracle of the arc-hybrid system: the most gold arcs that a parser can still make."""

import numpy as np

from rllib_parse.families.dependency.kernels.arc_hybrid import ROOT, Parser, Words
from rllib_parse.utils.compiled import NONE, compiled, inlined

IMPOSSIBLE = -(10**6)


@inlined
def _in_buffer(word: int, front: int) -> bool:
    return front != ROOT and word >= front


@compiled
def attainable(parser: Parser, words: Words, top: int, front: int, one_by_one: bool) -> int:
    """For the stack from `top` down and the buffer from `front` on, which need not be the parser's own.

    `one_by_one` counts the arcs that can each be made. In a projective tree they can all be made together,
    so that is exact, and takes linear time in place of cubic.
    """
    if one_by_one:
        return _reachable_arcs(parser, words, top, front)
    return _best_completion(parser, words, top, front)


@compiled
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


@compiled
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


@compiled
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
