"""The compiled core of dependency episodes. The packed, single and vector forms all use it."""

from typing import Any, NamedTuple

import numpy as np

from rllib_parse.core.protocol import Status
from rllib_parse.envs.dependency import arc_hybrid as system
from rllib_parse.envs.dependency.arc_hybrid import (
    FIRST_LABEL,
    LEFT,
    RIGHT,
    ROOT,
    SHIFT,
    Parser,
    Words,
    attainable,
)
from rllib_parse.utils.compiled import (
    NONE,
    copy_rows,
    jit,
    jit_no_alloc,
)

RUNNING, PARSED, STEP_LIMIT = map(int, (Status.RUNNING, Status.PARSED, Status.STEP_LIMIT))
# A parser, with what its episode has to remember. `moves` are the steps that were not masked.
EPISODE = np.dtype(
    [
        *system.PARSER.descr,
        *((name, np.int32) for name in ("steps", "moves", "status", "is_projective")),
        ("total", np.float64),
    ],
    align=True,
)
STEPS_PER_WORD = 3

# A state names the words that a parser looks at: s0 is the stack's top, b0 the buffer's front, and s0_left
# and s0_left2 are the two outermost dependents on its left. A word that is not there is -1.
FOCUS = ("s0", "s1", "s2", "b0", "b1", "b2")
DEPENDENTS = ("s0_left", "s0_left2", "s0_right", "s0_right2", "s1_left", "s1_right", "b0_left", "b0_left2")
COUNTS = ("depth", "s0_lefts", "s0_rights", "s1_lefts", "s1_rights", "b0_lefts")
LABELS = tuple(f"{name}_label" for name in DEPENDENTS)
STATE_COLUMNS = ("words", "arcs", "end_seen", "pending", *FOCUS, *DEPENDENTS, *LABELS, *COUNTS)
ARC_COLUMNS = ("dependent", "head", "label")
_STATE_WIDTH = len(STATE_COLUMNS)


class Rules(NamedTuple):
    root_labels: int
    labels: int  # 0 if arcs take none.
    reward_invalid: float
    step_limit: int  # 0 for none.


class Pool(NamedTuple):
    """By slot."""

    episodes: Any  # `EPISODE` records.
    words: Any  # [slots, capacity] `WORD` records.
    symbols: np.ndarray  # [slots, capacity, word columns]
    arcs: np.ndarray  # [slots, capacity, arc columns], in the order made.
    choices: np.ndarray  # [slots, 3 * capacity]


def new_pool(slots: int, capacity: int, word_columns: int) -> Pool:
    shapes = (capacity, word_columns), (capacity, len(ARC_COLUMNS)), (STEPS_PER_WORD * capacity,)
    return Pool(
        np.zeros(slots, EPISODE),
        np.zeros((slots, capacity), system.WORD),
        *(np.zeros((slots, *shape), np.int32) for shape in shapes),
    )


@jit(boundscheck=True)
def start(pool: Pool, slot: int, symbols: np.ndarray, gold: np.ndarray, is_projective: bool) -> None:
    """`gold` has a head and a label for each row of `symbols`, which are -1 if there is no tree."""
    episode, words = pool.episodes[slot], pool.words[slot]
    system.begin(episode, words, len(symbols) - 1)
    episode.steps = episode.moves = 0
    episode.status, episode.is_projective, episode.total = RUNNING, is_projective, 0.0
    pool.symbols[slot, : len(symbols)] = symbols
    for word in range(len(symbols)):
        words[word].gold_head, words[word].gold_label = gold[word, 0], gold[word, 1]


@jit(boundscheck=True)
def copy(source: Pool, source_slot: int, pool: Pool, slot: int) -> None:
    episode = pool.episodes[slot] = source.episodes[source_slot]
    copy_rows(source.words[source_slot], 0, episode.length + 1, pool.words[slot], 0)
    copy_rows(source.symbols[source_slot], 0, episode.length + 1, pool.symbols[slot], 0)
    copy_rows(source.arcs[source_slot], 0, episode.length, pool.arcs[slot], 0)
    copy_rows(source.choices[source_slot], 0, episode.moves, pool.choices[slot], 0)


@jit_no_alloc(forceinline=True)
def _arc_count(episode: Parser) -> int:
    return (episode.length if episode.front == ROOT else episode.front - 1) - episode.depth


@jit
def _prospect(episode: Parser, words: Words, action: int, one_by_one: bool) -> int:
    """The correct arcs that an action makes or leaves within reach, either one by one or all together."""
    top, front = episode.top, episode.front
    if action == SHIFT:
        words[front].beneath = top  # Nothing reads this until the word is shifted, which writes it again.
        return attainable(episode, words, front, system.after(episode, front), one_by_one)
    is_right = system.head_by(episode, words, action) == words[top].gold_head
    return is_right + attainable(episode, words, words[top].beneath, front, one_by_one)


@jit
def _reward(episode: Parser, words: Words, action: int) -> float:
    """A word loses its point at the step that puts its gold arc out of reach, or mislabels it.

    If the loss waited for the wrong arc, a discounting agent would shift to put every arc off.
    """
    if words[1].gold_head == NONE:
        return 0.0
    if action < FIRST_LABEL:
        before = attainable(episode, words, episode.top, episode.front, True)
        return float(_prospect(episode, words, action, True) - before)
    word = words[episode.top]
    has_right_head = system.head_by(episode, words, episode.pending) == word.gold_head
    return -1.0 if has_right_head and action - FIRST_LABEL != word.gold_label else 0.0


@jit_no_alloc(forceinline=True)
def _move(pool: Pool, rules: Rules, slot: int, action: int) -> None:
    episode, words = pool.episodes[slot], pool.words[slot]
    if action == SHIFT:
        system.shift(episode, words)
    elif action < FIRST_LABEL and rules.labels:
        episode.pending = action
    else:
        arc, label = (action, NONE) if action < FIRST_LABEL else (episode.pending, action - FIRST_LABEL)
        row = pool.arcs[slot, _arc_count(episode)]
        row[0], row[1], row[2] = episode.top, system.head_by(episode, words, arc), label
        system.attach(episode, words, arc, label)


@jit(boundscheck=True)
def step_one(pool: Pool, rules: Rules, slot: int, choice: int) -> tuple[float, int]:
    """An ended episode ignores its action, and earns nothing. A masked action changes nothing but costs."""
    episode = pool.episodes[slot]
    if episode.status != RUNNING:
        return 0.0, episode.status
    first, stop = system.licensed(episode, rules.root_labels, rules.labels)
    reward = rules.reward_invalid
    if 0 <= choice < stop - first:
        reward = _reward(episode, pool.words[slot], first + choice)
        _move(pool, rules, slot, first + choice)
        pool.choices[slot, episode.moves] = choice
        episode.moves += 1
    episode.steps += 1
    episode.total += reward
    if system.is_finished(episode):
        episode.status = PARSED
    elif episode.steps == rules.step_limit:
        episode.status = STEP_LIMIT
    return reward, episode.status


@jit(boundscheck=True)
def step(pool: Pool, rules: Rules, slots: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rewards, statuses = np.empty(len(slots)), np.empty(len(slots), np.int64)
    for index, slot in enumerate(slots):
        rewards[index], statuses[index] = step_one(pool, rules, slot, choices[index])
    return rewards, statuses


@jit(boundscheck=True)
def licensed(pool: Pool, rules: Rules, slots: np.ndarray) -> np.ndarray:
    """By slot, the first licensed action and the one past the last."""
    runs = np.empty((len(slots), 2), np.int64)
    for index, slot in enumerate(slots):
        runs[index, 0], runs[index, 1] = system.licensed(pool.episodes[slot], rules.root_labels, rules.labels)
    return runs


@jit(boundscheck=True)
def optimal_return(pool: Pool, slot: int) -> int:
    episode = pool.episodes[slot]
    words = pool.words[slot, : episode.length + 1].copy()
    for word in words:
        word.head = NONE
    return attainable(episode, words, NONE, 1, episode.is_projective != 0) - episode.length


@jit(boundscheck=True)
def reference_costs(pool: Pool, rules: Rules, slots: np.ndarray) -> np.ndarray:
    runs, at = licensed(pool, rules, slots), 0
    costs = np.zeros((runs[:, 1] - runs[:, 0]).sum(), np.float32)
    for index, slot in enumerate(slots):
        episode, words, (first, stop) = pool.episodes[slot], pool.words[slot], runs[index]
        own = costs[at : at + stop - first]
        if len(own) > 1 and words[1].gold_head != NONE:
            for action in range(first, stop):
                if action < FIRST_LABEL:
                    own[action - first] = _prospect(episode, words, action, episode.is_projective != 0)
                else:
                    own[action - first] = _reward(episode, words, action)
            own[:] = own.max() - own
        at += len(own)
    return costs


@jit
def _describe(episode: Parser, words: Words, row: np.ndarray) -> None:
    """Fills a row of `STATE_COLUMNS`."""
    s0, b0 = episode.top, episode.front
    s1 = words[s0].beneath if s0 != NONE else NONE
    b1 = system.after(episode, b0)
    focus = s0, s1, words[s1].beneath if s1 != NONE else NONE, b0, b1, system.after(episode, b1)
    row[0], row[1], row[2], row[3] = episode.length + 1, _arc_count(episode), b0 == ROOT, episode.pending
    at = 4
    for word in np.array(focus):
        row[at], at = word, at + 1
    count_at = at + 2 * len(DEPENDENTS)
    row[count_at] = episode.depth
    for head, side, wanted in np.array(
        ((s0, LEFT, 2), (s0, RIGHT, 2), (s1, LEFT, 1), (s1, RIGHT, 1), (b0, LEFT, 2))
    ):
        dependent, count = NONE, 0
        if head != NONE:
            own = words[head]
            dependent, count = (own.left, own.lefts) if side == LEFT else (own.right, own.rights)
        count_at += 1
        row[count_at] = count
        for _ in range(wanted):
            row[at], row[at + len(DEPENDENTS)] = dependent, NONE
            if dependent != NONE:
                row[at + len(DEPENDENTS)], dependent = words[dependent].label, words[dependent].inner
            at += 1


@jit(boundscheck=True)
def states(pool: Pool, slots: np.ndarray) -> np.ndarray:
    rows = np.empty((len(slots), _STATE_WIDTH), np.int32)
    for index, slot in enumerate(slots):
        _describe(pool.episodes[slot], pool.words[slot], rows[index])
    return rows


@jit(boundscheck=True)
def replay(pool: Pool, rules: Rules, choices: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The states and their licensed runs. Slot `i` has begun, and `sizes[i]` is its steps and its first."""
    count, at, taken = (sizes[:, 0] - sizes[:, 1] + 1).sum(), 0, 0
    rows, runs = np.empty((count, _STATE_WIDTH), np.int32), np.empty((count, 2), np.int64)
    for slot, (steps, first) in enumerate(sizes):
        episode = pool.episodes[slot]
        for number in range(steps + 1):
            lowest, stop = system.licensed(episode, rules.root_labels, rules.labels)
            if number >= first:
                _describe(episode, pool.words[slot], rows[at])
                runs[at, 0], runs[at, 1], at = lowest, stop, at + 1
            if number < steps:
                if system.is_finished(episode) or not 0 <= choices[taken] < stop - lowest:
                    raise ValueError("a trajectory takes an action that is not licensed")
                _move(pool, rules, slot, lowest + choices[taken])
                taken += 1
    return rows, runs


@jit(boundscheck=True)
def leading_rows(table: np.ndarray, slots: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The first `counts[i]` rows of each `table[slots[i]]`, one after another."""
    rows, at = np.empty((counts.sum(), table.shape[2]), table.dtype), 0
    for index, slot in enumerate(slots):
        copy_rows(table[slot], 0, counts[index], rows, at)
        at += counts[index]
    return rows
