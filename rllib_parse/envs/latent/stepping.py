"""The compiled kernels of the shift-reduce parser that builds unlabelled binary trees.

An episode is two int32 arrays: a `header` of counters, and `rows`, with a row for each word. Each reduce is
recorded as a join: the (start, middle, stop) of the new phrase, whose right child starts at `middle`.

The two texts of a pair are parsed one after the other, and the first text's root stays on the stack.
"""

import numpy as np

from rllib_parse.core.protocol import Status
from rllib_parse.envs.latent.task import NOTHING, PHRASE
from rllib_parse.utils.compiled import jit

SHIFT, REDUCE = 0, 1
RUNNING, PARSED, STEP_LIMIT = int(Status.RUNNING), int(Status.PARSED), int(Status.STEP_LIMIT)

# The header's counters: all the words, those of the first text, the words shifted so far, the depth of the
# stack, and the illegal actions taken.
LENGTH, FIRST_LENGTH, READ, DEPTH, MASKED, HEADER_WIDTH = range(6)
# Three lists share `rows`. Row i holds word i, then the start and the middle of the stack's constituent i,
# and then the three columns of join i.
WORD, START, MIDDLE, JOIN, ROW_WIDTH = 0, 1, 2, 3, 6
JOIN_COLUMNS = ("start", "middle", "stop")

# The window is the word ids that a policy sees. For each of the top two constituents, they are the
# constituent and its right child (each a word id, or PHRASE), its first word and its last word. A single word
# is its own right child, so that what is learned about a word carries over to phrases.
WINDOW_COLUMNS = (
    *(f"{constituent}_{part}" for constituent in ("s0", "s1") for part in ("word", "child", "first", "last")),
    "next",
)
STATE_COLUMNS = ("words", "joins", "first_length", "read", "s0_size", "s1_size", "ended", *WINDOW_COLUMNS)
STATE_WIDTH = len(STATE_COLUMNS)
WINDOW = STATE_COLUMNS.index("s0_word")  # The window's first column.
_TOP_SIZE = STATE_COLUMNS.index("s0_size")
_ENDED = STATE_COLUMNS.index("ended")

_OF_WORDS, _OF_JOINS, _OF_STATES = range(3)  # The rows of a batch's offsets.


@jit(boundscheck=True)
def _current_text(header: np.ndarray) -> tuple[np.int64, int]:
    """Returns how many constituents of the text being parsed are on the stack, and where that text ends."""
    read, depth, first_length = header[READ], header[DEPTH], header[FIRST_LENGTH]
    is_pair = first_length < header[LENGTH]
    is_first_parsed = read > first_length or (read == first_length and depth == 1)
    if is_pair and is_first_parsed:
        return depth - 1, header[LENGTH]
    return np.int64(depth), first_length


@jit(boundscheck=True)
def licensed(header: np.ndarray) -> tuple[int, int]:
    """Returns the first legal action, and the number of legal actions, which is 0 once the parse is done."""
    constituents, text_end = _current_text(header)
    can_shift = header[READ] < text_end
    can_reduce = constituents > 1
    first = REDUCE if can_reduce and not can_shift else SHIFT
    return first, int(can_shift) + int(can_reduce)


@jit(boundscheck=True)
def first_actions(headers: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Returns the first legal action in each of `slots`."""
    return np.array([licensed(headers[slot])[0] for slot in slots])


@jit(boundscheck=True)
def steps_taken(header: np.ndarray) -> int:
    """Returns the number of shifts and reduces so far. Illegal actions are not counted."""
    return 2 * header[READ] - header[DEPTH]


@jit(boundscheck=True)
def status(header: np.ndarray, step_limit: int) -> int:
    """Returns the episode's `Status`. A `step_limit` of 0 is no limit."""
    if not licensed(header)[1]:
        return PARSED
    return STEP_LIMIT if 0 < step_limit <= steps_taken(header) + header[MASKED] else RUNNING


@jit(boundscheck=True)
def start(header: np.ndarray, rows: np.ndarray, words: np.ndarray, first_length: int) -> None:
    """Starts an episode over the word ids `words`, of which the first text has `first_length`."""
    header[:] = 0
    header[LENGTH] = len(words)
    header[FIRST_LENGTH] = first_length
    for position in range(len(words)):
        rows[position, WORD] = words[position]


@jit(boundscheck=True)
def _apply(header: np.ndarray, rows: np.ndarray, action: int) -> None:
    """Applies a legal shift or reduce."""
    read, depth = header[READ], header[DEPTH]
    if action == SHIFT:
        rows[depth, START] = rows[depth, MIDDLE] = read
        header[READ] = read + 1
        header[DEPTH] = depth + 1
    else:
        begin, middle = rows[depth - 2, START], rows[depth - 1, START]
        join = read - depth
        rows[join, JOIN], rows[join, JOIN + 1], rows[join, JOIN + 2] = begin, middle, read
        rows[depth - 2, MIDDLE] = middle
        header[DEPTH] = depth - 1


@jit(boundscheck=True)
def step(
    headers: np.ndarray,
    rows: np.ndarray,
    history: np.ndarray,
    slots: np.ndarray,
    choices: np.ndarray,
    step_limit: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Steps each of the slots, and returns whether its choice was illegal, and its status.

    A choice is a position among the legal actions. Legal choices are appended to the slot's `history`.
    """
    is_masked = np.zeros(len(slots), np.bool_)
    statuses = np.empty(len(slots), np.int64)
    for index, slot in enumerate(slots):
        header = headers[slot]
        if status(header, step_limit) == RUNNING:
            first_action, action_count = licensed(header)
            if 0 <= choices[index] < action_count:
                history[slot, steps_taken(header)] = choices[index]
                _apply(header, rows[slot], first_action + choices[index])
            else:
                is_masked[index] = True
                header[MASKED] += 1
        statuses[index] = status(header, step_limit)
    return is_masked, statuses


@jit(boundscheck=True)
def _write_state(
    header: np.ndarray, rows: np.ndarray, state: np.ndarray, actions: np.ndarray, offset: int
) -> int:
    """Fills `state`, writes its legal actions at `offset` in `actions`, and returns the next offset.

    A final state is given one action, which is never taken.
    """
    constituents, text_end = _current_text(header)
    first_action, action_count = licensed(header)
    read, depth = header[READ], header[DEPTH]
    state[:] = NOTHING
    state[0] = header[LENGTH]
    state[1] = read - depth  # The number of joins.
    state[2] = header[FIRST_LENGTH]
    state[3] = read
    state[_ENDED] = action_count == 0
    if read < text_end:
        state[-1] = rows[read, WORD]
    end = read
    for from_top in range(min(constituents, 2)):
        begin, middle = rows[depth - 1 - from_top, START], rows[depth - 1 - from_top, MIDDLE]
        state[_TOP_SIZE + from_top] = end - begin
        column = WINDOW + 4 * from_top
        state[column] = rows[begin, WORD] if end - begin == 1 else PHRASE
        state[column + 1] = rows[middle, WORD] if end - middle == 1 else PHRASE
        state[column + 2] = rows[begin, WORD]
        state[column + 3] = rows[end - 1, WORD]
        end = begin
    actions[offset, 0] = first_action
    actions[offset + 1, 0] = REDUCE  # If there is only one action, the next state overwrites this.
    return offset + max(action_count, 1)


@jit(boundscheck=True)
def _new_batch(episode_count: int, word_count: int, state_count: int) -> tuple[np.ndarray, ...]:
    """Allocates the arrays of packed observations. `joins` and `actions` have spare rows at the end."""
    words = np.empty((word_count, 1), np.int32)
    joins = np.empty((word_count, len(JOIN_COLUMNS)), np.int32)
    states = np.empty((state_count, STATE_WIDTH), np.int32)
    offsets = np.zeros((3, episode_count + 1), np.int64)  # Of each episode's words, joins and states.
    actions = np.empty((2 * state_count + 1, 1), np.int32)
    action_offsets = np.zeros(state_count + 1, np.int64)
    return words, joins, states, offsets, actions, action_offsets


@jit
def _write_sequences(
    header: np.ndarray,
    rows: np.ndarray,
    words: np.ndarray,
    joins: np.ndarray,
    offsets: np.ndarray,
    episode: int,
) -> None:
    """Appends an episode's words and joins to a batch."""
    first_word, first_join = offsets[_OF_WORDS, episode], offsets[_OF_JOINS, episode]
    join_count = header[READ] - header[DEPTH]
    for position in range(header[LENGTH]):
        words[first_word + position, 0] = rows[position, WORD]
    for join in range(join_count):
        for column in range(len(JOIN_COLUMNS)):
            joins[first_join + join, column] = rows[join, JOIN + column]
    offsets[_OF_WORDS, episode + 1] = first_word + header[LENGTH]
    offsets[_OF_JOINS, episode + 1] = first_join + join_count


@jit(boundscheck=True)
def observe(headers: np.ndarray, rows: np.ndarray, slots: np.ndarray) -> tuple[np.ndarray, ...]:
    """Returns the slots' current observations, as the arrays that `_new_batch` lists."""
    word_count = 0
    for slot in slots:
        word_count += headers[slot, LENGTH]
    batch = _new_batch(len(slots), word_count, len(slots))
    words, joins, states, offsets, actions, action_offsets = batch
    for index, slot in enumerate(slots):
        header = headers[slot]
        action_offsets[index + 1] = _write_state(
            header, rows[slot], states[index], actions, action_offsets[index]
        )
        _write_sequences(header, rows[slot], words, joins, offsets, index)
        offsets[_OF_STATES, index + 1] = index + 1
    return batch


@jit(boundscheck=True)
def replay(texts: np.ndarray, choices: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Replays trajectories, and returns their observations as the arrays that `_new_batch` lists.

    The word ids `texts` and the `choices` are concatenated over the episodes. Each row of `sizes` holds an
    episode's length, its first text's length, its number of steps, and the first step whose state is wanted.
    """
    state_count = 0
    for episode in range(len(sizes)):
        state_count += sizes[episode, 2] - sizes[episode, 3] + 1
    batch = _new_batch(len(sizes), len(texts), state_count)
    words, joins, states, offsets, actions, action_offsets = batch
    header = np.empty(HEADER_WIDTH, np.int32)
    rows = np.empty((len(texts), ROW_WIDTH), np.int32)
    state = first_choice = 0
    for episode in range(len(sizes)):
        length, first_length, steps, first_step = sizes[episode]
        first_word = offsets[_OF_WORDS, episode]
        start(header, rows, texts[first_word : first_word + length], first_length)
        for step_number in range(steps + 1):
            if step_number >= first_step:
                action_offsets[state + 1] = _write_state(
                    header, rows, states[state], actions, action_offsets[state]
                )
                state += 1
            if step_number < steps:
                first_action, action_count = licensed(header)
                choice = choices[first_choice + step_number]
                if not 0 <= choice < action_count:
                    raise IndexError("a trajectory has a choice that its state does not offer")
                _apply(header, rows, first_action + choice)
        _write_sequences(header, rows, words, joins, offsets, episode)
        offsets[_OF_STATES, episode + 1] = state
        first_choice += steps
    return batch


@jit(boundscheck=True)
def run_actions(actions: np.ndarray) -> np.ndarray:
    """Returns the joins that a sequence of shifts and reduces builds, in order, [reduces, 3]."""
    header = np.zeros(HEADER_WIDTH, np.int32)
    rows = np.empty((len(actions), ROW_WIDTH), np.int32)
    for action in actions:
        _apply(header, rows, action)
    return rows[: header[READ] - header[DEPTH], JOIN:].copy()
