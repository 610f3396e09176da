"""The searcher's left-corner steps, on states that share their stacks.

A state has a stack of open phrases, and perhaps a finished *item*. With no item, it can read a word with a
tag, or close the innermost phrase. With one, it can project a parent from it, attach it, or end the sentence.

Symbols and actions share their numbers: after those below come the tags, and then the phrases. The action of
a tag reads, and that of a phrase projects. Words are counted from 1, and 0 is none.
"""

from typing import NamedTuple

import numpy as np

from rllib_parse.utils.compiled import jit, jit_no_alloc, mixed

NOTHING, ATTACH, CLOSE, END, FIRST_TAG = range(5)
# A state's row. It holds its innermost phrase, and `BELOW` is a state whose innermost phrase is the next one.
(
    PARENT,
    ACTION,
    BELOW,
    BELOW_KEY,
    DEPTH,
    LABEL,
    FIRST_CHILD,
    LAST_CHILD,
    CHILD_BEFORE,
    START,
    HEAD,
    LAST_HEAD,
    READ,
    ITEM,
    ITEM_START,
    ITEM_HEAD,
    ITEM_LAST,
    WIDTH,
) = range(18)
SYMBOL_FEATURES, WORD_FEATURES = 16, 8


class Symbols(NamedTuple):
    first_phrase: int
    takes_head: np.ndarray  # [symbols, symbols]: whether a phrase's head word becomes that of such a child.


@jit_no_alloc(forceinline=True)
def key_of(state: np.ndarray, stop: int) -> int:
    """States with one key have one future. With `READ` as `stop`, it is a key of the stack alone."""
    key = 1
    for column in range(BELOW_KEY, stop):
        key = (key ^ state[column]) * 0x2545F4914F6CDD1D & 0x3FFFFFFFFFFFFFFF
        key ^= key >> 29
    return key


@jit_no_alloc(forceinline=True)
def is_licensed(symbols: Symbols, has_item: bool, has_phrase: bool, action: int) -> bool:
    if has_item:
        return action >= symbols.first_phrase or action == (ATTACH if has_phrase else END)
    return FIRST_TAG <= action < symbols.first_phrase or (action == CLOSE and has_phrase)


@jit_no_alloc(forceinline=True)
def follow(symbols: Symbols, states: np.ndarray, parent: int, action: int, new: np.ndarray) -> None:
    """Writes the state after `action` into `new`."""
    old = states[parent]
    for column in range(WIDTH):
        new[column] = old[column] if column < ITEM else 0
    new[PARENT], new[ACTION] = parent, action
    if action == ATTACH:
        new[CHILD_BEFORE], new[LAST_CHILD], new[LAST_HEAD] = old[LAST_CHILD], old[ITEM], old[ITEM_HEAD]
        if symbols.takes_head[old[LABEL], old[ITEM]]:
            new[HEAD] = old[ITEM_HEAD]
    elif action == CLOSE:
        for column in range(BELOW, READ):
            new[column] = states[old[BELOW], column]
        new[ITEM], new[ITEM_START], new[ITEM_HEAD], new[ITEM_LAST] = (
            old[LABEL],
            old[START],
            old[HEAD],
            old[LAST_CHILD],
        )
    elif action < symbols.first_phrase:
        new[READ] = new[ITEM_START] = new[ITEM_HEAD] = old[READ] + 1
        new[ITEM] = action
    else:
        new[BELOW], new[BELOW_KEY], new[DEPTH], new[LABEL] = parent, key_of(old, READ), old[DEPTH] + 1, action
        new[FIRST_CHILD], new[LAST_CHILD], new[CHILD_BEFORE] = old[ITEM], old[ITEM], NOTHING
        new[START], new[HEAD], new[LAST_HEAD] = old[ITEM_START], old[ITEM_HEAD], old[ITEM_HEAD]


@jit_no_alloc(forceinline=True)
def _size(start: int, read: int) -> int:
    length = read - start + 1 if start else 0
    return min(length, 4 + length // 4, 9)


@jit_no_alloc(forceinline=True)
def features_of(states: np.ndarray, number: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The symbols and the words that a step depends on. No word is unread."""
    top = states[number]
    second = states[top[BELOW]]
    third, read = states[second[BELOW]], top[READ]
    return (
        top[ITEM], top[ITEM_LAST],
        top[LABEL], top[FIRST_CHILD], top[LAST_CHILD], top[CHILD_BEFORE],
        second[LABEL], second[FIRST_CHILD], second[LAST_CHILD], second[CHILD_BEFORE],
        third[LABEL], third[LAST_CHILD], third[CHILD_BEFORE],
        _size(top[ITEM_START], read), _size(top[START], read), min(top[DEPTH], 9),
    ), (
        read, max(0, read - 1), top[ITEM_HEAD], top[ITEM_START],
        top[HEAD], top[LAST_HEAD], top[START], second[HEAD],
    )  # fmt: skip


@jit_no_alloc(forceinline=True)
def features_key(states: np.ndarray, number: int) -> int:
    """A hash of `features_of`, which is never negative."""
    symbols, places = features_of(states, number)
    key = 0
    for feature in symbols + places:
        key = mixed(key, feature)
    return key & 0x3FFFFFFFFFFFFFFF


@jit
def targets_of(symbols: Symbols, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Before each action of a derivation: its symbol features, its word features, and what is licensed."""
    count, kinds = len(actions), len(symbols.takes_head)
    states, licensed = np.zeros((count + 1, WIDTH), np.int64), np.empty((count, kinds), np.bool_)
    own, words = np.empty((count, SYMBOL_FEATURES), np.int32), np.empty((count, WORD_FEATURES), np.int32)
    for step in range(count):
        own[step], words[step] = features_of(states, step)
        for action in range(kinds):
            licensed[step, action] = is_licensed(
                symbols, states[step, ITEM] > 0, states[step, DEPTH] > 0, action
            )
        follow(symbols, states, step, actions[step], states[step + 1])
    return own, words, licensed
