"""The left-corner transition system: parser states, the actions between them, and the states' features.

A state has a stack of open phrases, and perhaps an *item*: a finished constituent that has no parent yet.
With no item, the parser can read a word with a tag, or close the innermost phrase. Either gives it an item.
With an item, it can project a parent from it, attach it to the innermost phrase, or end the sentence.

Symbols and actions share their numbers: first the four constants below, then the tags, then the phrases. A
tag's action reads a word, and a phrase's action projects that phrase. Words are counted from 1; 0 is no word.

A state is a row of an integer table [states, WIDTH], whose row 0 is the start. The row holds only the
innermost phrase, and points to an earlier row for the rest of the stack, so states share their stacks.
"""

from typing import NamedTuple

import numpy as np

from rllib_parse.utils.compiled import HASH_MULTIPLIER, hash_combine, jit, jit_no_alloc

NOTHING, ATTACH, CLOSE, END, FIRST_TAG = range(5)

# The columns of a state. Their order matters, since ranges of them are copied and hashed.
(
    PARENT,  # The state that this one was reached from.
    ACTION,  # The action that reached it.
    BELOW,  # A state whose innermost phrase is the next one down the stack.
    BELOW_KEY,  # A hash of that state's stack.
    DEPTH,  # The number of open phrases.
    LABEL,  # The innermost phrase's symbol. The next six columns also describe that phrase.
    FIRST_CHILD,
    LAST_CHILD,
    CHILD_BEFORE,  # The child before the last.
    START,  # Its first word.
    HEAD,  # Its head word.
    LAST_HEAD,  # The head word of its last child.
    READ,  # The number of words read.
    ITEM,  # The item's symbol, or `NOTHING`.
    ITEM_START,
    ITEM_HEAD,
    ITEM_LAST,  # The item's last child.
    WIDTH,  # The number of columns.
) = range(18)

SYMBOL_FEATURES = 16
WORD_FEATURES = 8
MAX_SIZE_FEATURE = 9  # The cap on the features that are lengths or depths.
KEY_MASK = 0x3FFFFFFFFFFFFFFF  # Keeps a hash from being negative.


class Symbols(NamedTuple):
    """What compiled code needs to know of the symbols."""

    first_phrase: int  # The tags are the symbols from `FIRST_TAG` up to this one.
    takes_head: np.ndarray  # [phrase, child]: whether attaching the child gives the phrase its head word.


@jit_no_alloc(forceinline=True)
def state_key(state: np.ndarray, stop: int) -> int:
    """Returns a hash of a state's columns from `BELOW_KEY` up to `stop`.

    With `WIDTH` as `stop`, states that have the same key have the same continuations, with the same scores.
    With `READ`, the key covers the stack alone.
    """
    key = 1
    for column in range(BELOW_KEY, stop):
        key = (key ^ state[column]) * HASH_MULTIPLIER & KEY_MASK
        key ^= key >> 29
    return key


@jit_no_alloc(forceinline=True)
def is_legal(symbols: Symbols, has_item: bool, has_phrase: bool, action: int) -> bool:
    """Returns whether the action may be taken, given whether there is an item and an open phrase."""
    if has_item:
        return action >= symbols.first_phrase or action == (ATTACH if has_phrase else END)
    return FIRST_TAG <= action < symbols.first_phrase or (action == CLOSE and has_phrase)


@jit_no_alloc(forceinline=True)
def apply_action(symbols: Symbols, states: np.ndarray, parent: int, action: int, new: np.ndarray) -> None:
    """Writes the state that `action` leads to from `states[parent]` into the row `new`."""
    old = states[parent]
    for column in range(WIDTH):
        new[column] = old[column] if column < ITEM else 0
    new[PARENT] = parent
    new[ACTION] = action
    if action == ATTACH:
        new[CHILD_BEFORE] = old[LAST_CHILD]
        new[LAST_CHILD] = old[ITEM]
        new[LAST_HEAD] = old[ITEM_HEAD]
        if symbols.takes_head[old[LABEL], old[ITEM]]:
            new[HEAD] = old[ITEM_HEAD]
    elif action == CLOSE:  # The innermost phrase is popped, and becomes the item.
        for column in range(BELOW, READ):
            new[column] = states[old[BELOW], column]
        new[ITEM] = old[LABEL]
        new[ITEM_START] = old[START]
        new[ITEM_HEAD] = old[HEAD]
        new[ITEM_LAST] = old[LAST_CHILD]
    elif action < symbols.first_phrase:  # A word is read. `END` counts as reading one more.
        new[READ] = new[ITEM_START] = new[ITEM_HEAD] = old[READ] + 1
        new[ITEM] = action
    else:  # A phrase is pushed, with the item as its first child.
        new[BELOW] = parent
        new[BELOW_KEY] = state_key(old, READ)
        new[DEPTH] = old[DEPTH] + 1
        new[LABEL] = action
        new[FIRST_CHILD] = new[LAST_CHILD] = old[ITEM]
        new[CHILD_BEFORE] = NOTHING
        new[START] = old[ITEM_START]
        new[HEAD] = new[LAST_HEAD] = old[ITEM_HEAD]


@jit_no_alloc(forceinline=True)
def _length_bucket(start: int, read: int) -> int:
    """Returns the bucket of the length of a span from word `start` to word `read`, or 0 for no span."""
    length = read - start + 1 if start else 0
    return min(length, 4 + length // 4, MAX_SIZE_FEATURE)


@jit_no_alloc(forceinline=True)
def state_features(states: np.ndarray, state_id: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Returns all that the network sees of a state: its symbol features, and its word features.

    A word feature is the position of a word that has been read, so the network cannot look ahead.
    """
    top = states[state_id]
    second = states[top[BELOW]]
    third = states[second[BELOW]]
    read = top[READ]
    symbol_features = (
        top[ITEM], top[ITEM_LAST],
        top[LABEL], top[FIRST_CHILD], top[LAST_CHILD], top[CHILD_BEFORE],
        second[LABEL], second[FIRST_CHILD], second[LAST_CHILD], second[CHILD_BEFORE],
        third[LABEL], third[LAST_CHILD], third[CHILD_BEFORE],
        _length_bucket(top[ITEM_START], read), _length_bucket(top[START], read),
        min(top[DEPTH], MAX_SIZE_FEATURE),
    )  # fmt: skip
    word_features = (
        read, max(0, read - 1), top[ITEM_HEAD], top[ITEM_START],
        top[HEAD], top[LAST_HEAD], top[START], second[HEAD],
    )  # fmt: skip
    return symbol_features, word_features


@jit_no_alloc(forceinline=True)
def features_key(states: np.ndarray, state_id: int) -> int:
    """Returns a hash of `state_features`, which is never negative."""
    symbol_features, word_features = state_features(states, state_id)
    key = 0
    for feature in symbol_features + word_features:
        key = hash_combine(key, feature)
    return key & KEY_MASK


@jit
def derivation_features(symbols: Symbols, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Replays a derivation, and returns the network's inputs before each of its actions.

    Those are the symbol features [steps, SYMBOL_FEATURES], the word features [steps, WORD_FEATURES], and the
    mask of legal actions [steps, symbols].
    """
    steps = len(actions)
    symbol_count = len(symbols.takes_head)
    states = np.zeros((steps + 1, WIDTH), np.int64)
    symbol_features = np.empty((steps, SYMBOL_FEATURES), np.int32)
    word_features = np.empty((steps, WORD_FEATURES), np.int32)
    legal = np.empty((steps, symbol_count), np.bool_)
    for step in range(steps):
        symbol_features[step], word_features[step] = state_features(states, step)
        for action in range(symbol_count):
            legal[step, action] = is_legal(symbols, states[step, ITEM] > 0, states[step, DEPTH] > 0, action)
        apply_action(symbols, states, step, actions[step], states[step + 1])
    return symbol_features, word_features, legal
