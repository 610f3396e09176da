"""The arc-hybrid transition system and its exact dynamic oracle, compiled with Numba.

A parser configuration is a `PARSER` record and an array of `WORD` records. Words are numbered from 1. The
root is word 0, and comes to the front of the buffer after the last word. There are three transitions:

- SHIFT moves the front of the buffer onto the stack.
- LEFT pops the top of the stack, and attaches it to the front of the buffer.
- RIGHT pops the top of the stack, and attaches it to the word beneath it.

In labelled parsing, LEFT and RIGHT leave the arc pending until a second action has chosen its label.

The oracle, `reachable_gold_arcs`, counts the gold arcs that the best continuation can still build. It is
exact for non-projective gold trees too.
"""

import numpy as np

from rllib_parse.utils.compiled import NONE, Record, jit, jit_no_alloc

SHIFT, LEFT, RIGHT, FIRST_LABEL = range(4)  # Label number k is the action FIRST_LABEL + k.
ROOT = 0
IMPOSSIBLE = -(10**6)  # The score of an arc that can no longer be built.

PARSER = np.dtype(
    [
        ("length", np.int32),  # The number of words, without the root.
        ("front", np.int32),  # The first word of the buffer.
        ("top", np.int32),  # The top word of the stack, or NONE.
        ("depth", np.int32),  # The number of words on the stack.
        ("pending", np.int32),  # LEFT or RIGHT while an arc waits for its label, and otherwise NONE.
    ],
    align=True,
)
WORD = np.dtype(
    [
        ("head", np.int32),
        ("label", np.int32),
        ("beneath", np.int32),  # The next word down the stack, which is a linked list.
        ("leftmost", np.int32),  # The outermost dependent on each side.
        ("rightmost", np.int32),
        ("sibling", np.int32),  # The next sibling in the direction of the head.
        ("left_count", np.int32),  # The number of dependents on each side.
        ("right_count", np.int32),
        ("gold_head", np.int32),
        ("gold_label", np.int32),
    ],
    align=True,
)


@jit_no_alloc(forceinline=True)
def begin(parser: Record, words: np.ndarray, length: int) -> None:
    """Sets the initial configuration: an empty stack, a full buffer and no arcs."""
    parser.length = length
    parser.front = 1
    parser.depth = 0
    parser.top = parser.pending = NONE
    for word in words[: length + 1]:
        word.head = word.label = word.beneath = word.leftmost = word.rightmost = word.sibling = NONE
        word.left_count = word.right_count = 0


@jit_no_alloc(forceinline=True)
def is_finished(parser: Record) -> bool:
    """Returns whether the parse is over: the stack is empty, and only the root is left in the buffer."""
    return parser.front == ROOT and parser.depth == 0


@jit_no_alloc(forceinline=True)
def next_in_buffer(parser: Record, word: int) -> int:
    """Returns the word after `word`. The root follows the last word, and NONE follows the root."""
    if word <= ROOT:
        return NONE
    return word + 1 if word < parser.length else ROOT


@jit_no_alloc(forceinline=True)
def arc_head(parser: Record, words: np.ndarray, direction: int) -> int:
    """Returns the head that LEFT or RIGHT would give to the top of the stack."""
    return parser.front if direction == LEFT else words[parser.top].beneath


@jit_no_alloc(forceinline=True)
def licensed(parser: Record, root_labels: int, labels: int) -> tuple[int, int]:
    """Returns the legal actions, which are always consecutive, as the range (first, stop).

    The first `root_labels` of the `labels` are for arcs from the root, and the rest are for other arcs. The
    root may take only the last remaining word, so every parse is a single tree. A finished parser offers a
    shift that does nothing, since every state must have at least one action.
    """
    if parser.pending == LEFT and parser.front == ROOT:
        return FIRST_LABEL, FIRST_LABEL + root_labels
    if parser.pending != NONE:
        return FIRST_LABEL + root_labels, FIRST_LABEL + labels
    last = min(parser.depth, RIGHT)  # LEFT needs a word on the stack, and RIGHT needs two.
    first = last if parser.front == ROOT else SHIFT
    return first, last + 1


@jit_no_alloc(forceinline=True)
def shift(parser: Record, words: np.ndarray) -> None:
    """Moves the word at the front of the buffer onto the stack."""
    words[parser.front].beneath = parser.top
    parser.top = parser.front
    parser.front = next_in_buffer(parser, parser.front)
    parser.depth += 1


@jit_no_alloc(forceinline=True)
def attach(parser: Record, words: np.ndarray, direction: int, label: int) -> None:
    """Pops the top of the stack, and attaches it by a LEFT or a RIGHT arc."""
    dependent = words[parser.top]
    dependent.head = arc_head(parser, words, direction)
    dependent.label = label
    head = words[dependent.head]
    if direction == LEFT:
        dependent.sibling = head.leftmost
        head.leftmost = parser.top
        head.left_count += 1
    else:
        dependent.sibling = head.rightmost
        head.rightmost = parser.top
        head.right_count += 1
    parser.top = dependent.beneath
    parser.pending = NONE
    parser.depth -= 1


@jit
def reachable_gold_arcs(parser: Record, words: np.ndarray, top: int, front: int, individually: bool) -> int:
    """Returns the most gold arcs that can still be built among the words that have no head yet.

    The stack is taken from `top` down and the buffer from `front` on. They need not be the parser's current
    ones, so a transition can be scored without being applied.

    With `individually`, it counts the arcs that are each reachable by themselves. If the gold tree is
    projective, those are also reachable together, so the count is exact, in linear time in place of cubic.
    """
    if individually:
        return _individually_reachable_arcs(parser, words, top, front)
    return _jointly_reachable_arcs(parser, words, top, front)


@jit_no_alloc(forceinline=True)
def _in_buffer(word: int, front: int) -> bool:
    return front != ROOT and word >= front


@jit_no_alloc(forceinline=True)
def _on_stack(words: np.ndarray, word: int, top: int) -> bool:
    """The stack consists of the words up to its top that have no head yet."""
    return word <= top and words[word].head == NONE


@jit
def _individually_reachable_arcs(parser: Record, words: np.ndarray, top: int, front: int) -> int:
    count = 0
    word = top
    while word != NONE:
        head = words[word].gold_head
        beneath = words[word].beneath
        count += head == beneath or _in_buffer(head, front) or (head == ROOT and beneath == NONE)
        word = beneath
    if front != ROOT:
        for word in range(front, parser.length + 1):
            head = words[word].gold_head
            count += head == ROOT or head >= front or _on_stack(words, head, top)
    return count


@jit
def _jointly_reachable_arcs(parser: Record, words: np.ndarray, top: int, front: int) -> int:
    """Runs Eisner's algorithm over the unattached words, with only the arcs that the stack still allows."""
    unattached = np.array(
        [
            word
            for word in range(1, parser.length + 1)
            if _in_buffer(word, front) or _on_stack(words, word, top)
        ]
    )
    if not len(unattached):
        return 0
    remaining = _drop_certain_dependents(words, unattached, top)
    size = len(remaining)
    certain_arcs = len(unattached) - size

    def arc_score(head: int, dependent: int) -> int:
        # Between two words of the stack, the only possible arc is from a word to the one just above it.
        is_allowed = head == dependent - 1 or remaining[max(head, dependent)] > top
        return int(words[remaining[dependent]].gold_head == remaining[head]) if is_allowed else IMPOSSIBLE

    # Eisner's complete and incomplete spans, indexed by [head, other end].
    complete = np.zeros((size, size), np.int32)
    incomplete = np.zeros((size, size), np.int32)
    for width in range(1, size):
        for start in range(size - width):
            end = start + width
            joined = rightward = leftward = IMPOSSIBLE
            for split in range(start, end):
                joined = max(joined, complete[start, split] + complete[end, split + 1])
            incomplete[start, end] = joined + arc_score(start, end)
            incomplete[end, start] = joined + arc_score(end, start)
            for split in range(start, end):
                rightward = max(rightward, incomplete[start, split + 1] + complete[split + 1, end])
                leftward = max(leftward, incomplete[end, split] + complete[split, start])
            complete[start, end] = rightward
            complete[end, start] = leftward
    best = 0
    for root in range(size):
        is_gold_root = words[remaining[root]].gold_head == ROOT
        best = max(best, complete[root, 0] + complete[root, size - 1] + is_gold_root)
    return best + certain_arcs


@jit
def _drop_certain_dependents(words: np.ndarray, unattached: np.ndarray, top: int) -> np.ndarray:
    """Drops each buffer word that has no gold dependent left and is adjacent to its head in the buffer.

    Such a word's arc can be added to any parse of the rest, and no other gold arc needs it. Little but the
    stack and the crossing arcs remains, so the cubic search is short.
    """
    dependent_counts = np.zeros(len(words), np.int32)
    for word in unattached:
        dependent_counts[words[word].gold_head] += 1
    kept = np.empty_like(unattached)
    size = 0
    for word in unattached:
        kept[size] = word
        size += 1
        while size > 1 and kept[size - 2] > top:
            left, right = kept[size - 2], kept[size - 1]
            if words[left].gold_head == right and not dependent_counts[left]:
                kept[size - 2] = right
            elif words[right].gold_head != left or dependent_counts[right]:
                break
            size -= 1
            dependent_counts[kept[size - 1]] -= 1
    return kept[:size]
