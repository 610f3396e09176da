"""Shift and reduce, compiled. An episode is a `head` of counts, and `rows` with one for each word.

The two texts of a pair are parsed one after the other, and the first one's root stays on the stack.
"""

import numpy as np

from rllib_parse.core.protocol import Status
from rllib_parse.envs.latent.task import NOTHING, PHRASE
from rllib_parse.utils.compiled import jit

SHIFT, REDUCE = 0, 1
LENGTH, FIRST_LENGTH, READ, DEPTH, MASKED, HEAD_WIDTH = range(6)
# Row i has word i, item i of the stack (where it and its right child start), and join i.
WORD, START, MIDDLE, JOIN, ROW_WIDTH = 0, 1, 2, 3, 6
JOIN_COLUMNS = ("start", "middle", "stop")
# Of the stack's top two items: the word or PHRASE, the right child, the first word and the last word.
# A word is its own child, so that what is learned of a word carries over to phrases.
WINDOW_COLUMNS = (
    *(f"{item}_{part}" for item in ("s0", "s1") for part in ("word", "child", "first", "last")),
    "next",
)
STATE_COLUMNS = ("words", "joins", "first_length", "read", "s0_size", "s1_size", "ended", *WINDOW_COLUMNS)
STATE_WIDTH, WINDOW = len(STATE_COLUMNS), STATE_COLUMNS.index("s0_word")
RUNNING, PARSED, STEP_LIMIT = int(Status.RUNNING), int(Status.PARSED), int(Status.STEP_LIMIT)


@jit(boundscheck=True)
def _extent(head: np.ndarray) -> tuple[int, int]:
    """Of the text in hand: its items on the stack, and where it stops."""
    read, first = head[READ], head[FIRST_LENGTH]
    is_second = first < head[LENGTH] and (read > first or (read == first and head[DEPTH] == 1))
    return (head[DEPTH] - 1, head[LENGTH]) if is_second else (head[DEPTH] + 0, first)


@jit(boundscheck=True)
def licensed(head: np.ndarray) -> tuple[int, int]:
    """The first licensed action, and how many there are."""
    items, stop = _extent(head)
    can_shift, can_reduce = head[READ] < stop, items > 1
    return REDUCE if can_reduce and not can_shift else SHIFT, int(can_shift) + int(can_reduce)


@jit(boundscheck=True)
def first_actions(heads: np.ndarray, slots: np.ndarray) -> np.ndarray:
    return np.array([licensed(heads[slot])[0] for slot in slots])


@jit(boundscheck=True)
def steps_taken(head: np.ndarray) -> int:
    """Masked actions are left out."""
    return 2 * head[READ] - head[DEPTH]


@jit(boundscheck=True)
def status(head: np.ndarray, step_limit: int) -> int:
    if not licensed(head)[1]:
        return PARSED
    return STEP_LIMIT if 0 < step_limit <= steps_taken(head) + head[MASKED] else RUNNING


@jit(boundscheck=True)
def start(head: np.ndarray, rows: np.ndarray, words: np.ndarray, first_length: int) -> None:
    head[:] = 0
    head[LENGTH], head[FIRST_LENGTH] = len(words), first_length
    for place in range(len(words)):
        rows[place, WORD] = words[place]


@jit(boundscheck=True)
def _apply(head: np.ndarray, rows: np.ndarray, action: int) -> None:
    read, depth = head[READ], head[DEPTH]
    if action == SHIFT:
        rows[depth, START] = rows[depth, MIDDLE] = read
        head[READ], head[DEPTH] = read + 1, depth + 1
    else:
        begin, middle, join = rows[depth - 2, START], rows[depth - 1, START], read - depth
        rows[join, JOIN], rows[join, JOIN + 1], rows[join, JOIN + 2] = begin, middle, read
        rows[depth - 2, MIDDLE], head[DEPTH] = middle, depth - 1


@jit(boundscheck=True)
def step(
    heads: np.ndarray, rows: np.ndarray, made: np.ndarray, slots: np.ndarray, choices: np.ndarray, limit: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns which choices were masked, and the statuses. `made` keeps the other choices."""
    is_masked, statuses = np.zeros(len(slots), np.bool_), np.empty(len(slots), np.int64)
    for place, slot in enumerate(slots):
        head = heads[slot]
        if status(head, limit) == RUNNING:
            first, count = licensed(head)
            if 0 <= choices[place] < count:
                made[slot, steps_taken(head)] = choices[place]
                _apply(head, rows[slot], first + choices[place])
            else:
                is_masked[place], head[MASKED] = True, head[MASKED] + 1
        statuses[place] = status(head, limit)
    return is_masked, statuses


@jit(boundscheck=True)
def _write_state(head: np.ndarray, rows: np.ndarray, state: np.ndarray, actions: np.ndarray, at: int) -> int:
    """Returns where the next state's actions go. An ended state gets one, which is never taken."""
    (items, stop), (first, count), end = _extent(head), licensed(head), head[READ]
    state[:] = NOTHING
    state[0], state[1], state[2], state[3] = head[LENGTH], end - head[DEPTH], head[FIRST_LENGTH], end
    state[WINDOW - 1], state[-1] = count == 0, rows[end, WORD] if end < stop else NOTHING
    for item in range(min(items, 2)):
        begin, middle = rows[head[DEPTH] - 1 - item, START], rows[head[DEPTH] - 1 - item, MIDDLE]
        column, state[4 + item] = WINDOW + 4 * item, end - begin
        state[column] = rows[begin, WORD] if end - begin == 1 else PHRASE
        state[column + 1] = rows[middle, WORD] if end - middle == 1 else PHRASE
        state[column + 2], state[column + 3] = rows[begin, WORD], rows[end - 1, WORD]
        end = begin
    actions[at, 0], actions[at + 1, 0] = first, REDUCE
    return at + max(count, 1)


@jit(boundscheck=True)
def _new_batch(episodes: int, words: int, states: int) -> tuple[np.ndarray, ...]:
    """Words, joins, states, the offsets of those three, actions, and theirs."""
    return (
        np.empty((words, 1), np.int32),
        np.empty((words, 3), np.int32),
        np.empty((states, STATE_WIDTH), np.int32),
        np.zeros((3, episodes + 1), np.int64),
        np.empty((2 * states + 1, 1), np.int32),
        np.zeros(states + 1, np.int64),
    )


@jit
def _write_sequences(
    head: np.ndarray,
    rows: np.ndarray,
    words: np.ndarray,
    joins: np.ndarray,
    offsets: np.ndarray,
    episode: int,
) -> None:
    word, join, join_count = offsets[0, episode], offsets[1, episode], head[READ] - head[DEPTH]
    for place in range(head[LENGTH]):
        words[word + place, 0] = rows[place, WORD]
    for place in range(join_count):
        for column in range(3):
            joins[join + place, column] = rows[place, JOIN + column]
    offsets[0, episode + 1], offsets[1, episode + 1] = word + head[LENGTH], join + join_count


@jit(boundscheck=True)
def observe(heads: np.ndarray, rows: np.ndarray, slots: np.ndarray) -> tuple[np.ndarray, ...]:
    total = 0
    for slot in slots:
        total += heads[slot, LENGTH]
    batch = words, joins, states, offsets, actions, firsts = _new_batch(len(slots), total, len(slots))
    for place, slot in enumerate(slots):
        firsts[place + 1] = _write_state(heads[slot], rows[slot], states[place], actions, firsts[place])
        _write_sequences(heads[slot], rows[slot], words, joins, offsets, place)
        offsets[2, place + 1] = place + 1
    return batch


@jit(boundscheck=True)
def replay(texts: np.ndarray, choices: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, ...]:
    """`sizes` has each episode's words, those of its first text, its choices, and its first observed step."""
    count = 0
    for episode in range(len(sizes)):
        count += sizes[episode, 2] - sizes[episode, 3] + 1
    batch = words, joins, states, offsets, actions, firsts = _new_batch(len(sizes), len(texts), count)
    head, rows = np.empty(HEAD_WIDTH, np.int32), np.empty((len(texts), ROW_WIDTH), np.int32)
    state = done = 0
    for episode in range(len(sizes)):
        length, first_length, steps, first_step = sizes[episode]
        start(head, rows, texts[offsets[0, episode] : offsets[0, episode] + length], first_length)
        for number in range(steps + 1):
            if number >= first_step:
                firsts[state + 1] = _write_state(head, rows, states[state], actions, firsts[state])
                state += 1
            if number < steps:
                first, offered = licensed(head)
                if not 0 <= choices[done + number] < offered:
                    raise IndexError("a trajectory has a choice that its state does not offer")
                _apply(head, rows, first + choices[done + number])
        _write_sequences(head, rows, words, joins, offsets, episode)
        offsets[2, episode + 1], done = state, done + steps
    return batch


@jit(boundscheck=True)
def joins_of(actions: np.ndarray) -> np.ndarray:
    """[reduces, 3]: what a sequence of actions builds, in its order."""
    head, rows = np.zeros(HEAD_WIDTH, np.int32), np.empty((len(actions), ROW_WIDTH), np.int32)
    for action in actions:
        _apply(head, rows, action)
    return rows[: head[READ] - head[DEPTH], JOIN:].copy()
