"""The compiled kernels of dependency episodes: steps, rewards, oracle costs, state features and replay.

All episodes live in the arrays of one `Pool`, with a slot for each. An `action` is a transition or a label,
as arc_hybrid.py numbers them. A `choice` is an action's position among those that are legal in a state.
"""

from typing import NamedTuple

import numpy as np

from rllib_parse.core.protocol import Status
from rllib_parse.envs.dependency import arc_hybrid
from rllib_parse.envs.dependency.arc_hybrid import FIRST_LABEL, LEFT, RIGHT, ROOT, SHIFT, reachable_gold_arcs
from rllib_parse.utils.compiled import NONE, Record, copy_rows, jit, jit_no_alloc

RUNNING, PARSED, STEP_LIMIT = map(int, (Status.RUNNING, Status.PARSED, Status.STEP_LIMIT))
STEPS_PER_WORD = 3  # A shift, an arc and a label.

# A parser configuration, extended with the counters of its episode.
EPISODE = np.dtype(
    [
        *arc_hybrid.PARSER.descr,
        ("steps", np.int32),
        ("moves", np.int32),  # The steps whose action was legal.
        ("status", np.int32),
        ("is_projective", np.int32),  # Whether the gold tree is.
        ("total", np.float64),  # The return so far.
    ],
    align=True,
)

# A state holds the usual features of a transition-based parser. s0 is the top of the stack, b0 is the front
# of the buffer, and s0_left and s0_left2 are the two leftmost dependents of s0. An absent word is -1.
FOCUS = ("s0", "s1", "s2", "b0", "b1", "b2")
DEPENDENTS = ("s0_left", "s0_left2", "s0_right", "s0_right2", "s1_left", "s1_right", "b0_left", "b0_left2")
COUNTS = ("depth", "s0_lefts", "s0_rights", "s1_lefts", "s1_rights", "b0_lefts")
LABELS = tuple(f"{name}_label" for name in DEPENDENTS)
STATE_COLUMNS = ("words", "arcs", "end_seen", "pending", *FOCUS, *DEPENDENTS, *LABELS, *COUNTS)
ARC_COLUMNS = ("dependent", "head", "label")

_STATE_WIDTH = len(STATE_COLUMNS)
_FIRST_FOCUS = STATE_COLUMNS.index(FOCUS[0])
_FIRST_DEPENDENT = STATE_COLUMNS.index(DEPENDENTS[0])
_FIRST_COUNT = STATE_COLUMNS.index(COUNTS[0])


class Rules(NamedTuple):
    """The settings that all episodes of an environment share."""

    root_labels: int  # How many of the labels are for arcs from the root.
    labels: int  # The number of labels, or 0 for unlabelled parsing.
    reward_invalid: float
    step_limit: int  # 0 for no limit.


class Pool(NamedTuple):
    """The state of every episode. The first axis of each array is the slot."""

    episodes: np.ndarray  # [slots] `EPISODE` records.
    words: np.ndarray  # [slots, capacity] `WORD` records.
    symbols: np.ndarray  # [slots, capacity, word columns]
    arcs: np.ndarray  # [slots, capacity, arc columns], in the order in which they were built.
    choices: np.ndarray  # [slots, STEPS_PER_WORD * capacity]


def new_pool(slots: int, capacity: int, word_columns: int) -> Pool:
    """Allocates a pool for sentences of up to `capacity` words, counting the root."""
    return Pool(
        episodes=np.zeros(slots, EPISODE),
        words=np.zeros((slots, capacity), arc_hybrid.WORD),
        symbols=np.zeros((slots, capacity, word_columns), np.int32),
        arcs=np.zeros((slots, capacity, len(ARC_COLUMNS)), np.int32),
        choices=np.zeros((slots, STEPS_PER_WORD * capacity), np.int32),
    )


@jit(boundscheck=True)
def start(pool: Pool, slot: int, symbols: np.ndarray, gold: np.ndarray, is_projective: bool) -> None:
    """Starts an episode. `gold` has a head and a label for each row of `symbols`, or -1 with no gold tree."""
    episode, words = pool.episodes[slot], pool.words[slot]
    arc_hybrid.begin(episode, words, len(symbols) - 1)
    episode.steps = episode.moves = 0
    episode.status = RUNNING
    episode.is_projective = is_projective
    episode.total = 0.0
    pool.symbols[slot, : len(symbols)] = symbols
    for word in range(len(symbols)):
        words[word].gold_head = gold[word, 0]
        words[word].gold_label = gold[word, 1]


@jit(boundscheck=True)
def copy(source: Pool, source_slot: int, pool: Pool, slot: int) -> None:
    """Copies an episode in progress into `slot` of `pool`."""
    episode = source.episodes[source_slot]
    pool.episodes[slot] = episode
    copy_rows(source.words[source_slot], 0, episode.length + 1, pool.words[slot], 0)
    copy_rows(source.symbols[source_slot], 0, episode.length + 1, pool.symbols[slot], 0)
    copy_rows(source.arcs[source_slot], 0, episode.length, pool.arcs[slot], 0)
    copy_rows(source.choices[source_slot], 0, episode.moves, pool.choices[slot], 0)


@jit_no_alloc(forceinline=True)
def _arc_count(episode: Record) -> int:
    shifted = episode.length if episode.front == ROOT else episode.front - 1
    return shifted - episode.depth


@jit
def _gold_arcs_after(episode: Record, words: np.ndarray, transition: int, individually: bool) -> int:
    """Returns the number of gold arcs that a transition would build or leave reachable."""
    top, front = episode.top, episode.front
    if transition == SHIFT:
        words[front].beneath = top  # Harmless: nothing else reads it before a real shift writes it again.
        next_front = arc_hybrid.next_in_buffer(episode, front)
        return reachable_gold_arcs(episode, words, front, next_front, individually)
    is_gold = arc_hybrid.arc_head(episode, words, transition) == words[top].gold_head
    return is_gold + reachable_gold_arcs(episode, words, words[top].beneath, front, individually)


@jit
def _reward(episode: Record, words: np.ndarray, action: int) -> float:
    """Returns -1 for each gold arc that the action makes unreachable or mislabels.

    If the penalty were delayed until the wrong arc is built, an agent that discounts would shift in order to
    postpone every arc.
    """
    if words[1].gold_head == NONE:  # The sentence has no gold tree.
        return 0.0
    if action < FIRST_LABEL:
        before = reachable_gold_arcs(episode, words, episode.top, episode.front, True)
        return float(_gold_arcs_after(episode, words, action, True) - before)
    dependent = words[episode.top]
    has_gold_head = arc_hybrid.arc_head(episode, words, episode.pending) == dependent.gold_head
    return -1.0 if has_gold_head and action - FIRST_LABEL != dependent.gold_label else 0.0


@jit_no_alloc(forceinline=True)
def _apply(pool: Pool, rules: Rules, slot: int, action: int) -> None:
    """Applies a legal action, and records any arc that it completes."""
    episode, words = pool.episodes[slot], pool.words[slot]
    if action == SHIFT:
        arc_hybrid.shift(episode, words)
    elif action < FIRST_LABEL and rules.labels:
        episode.pending = action
    else:
        if action < FIRST_LABEL:
            direction, label = action, NONE
        else:
            direction, label = episode.pending, action - FIRST_LABEL
        arc = pool.arcs[slot, _arc_count(episode)]
        arc[0] = episode.top
        arc[1] = arc_hybrid.arc_head(episode, words, direction)
        arc[2] = label
        arc_hybrid.attach(episode, words, direction, label)


@jit(boundscheck=True)
def step_one(pool: Pool, rules: Rules, slot: int, choice: int) -> tuple[float, int]:
    """Steps one episode, and returns the reward and the status.

    An episode that has ended ignores the choice, and earns 0. An illegal choice earns `reward_invalid`, and
    leaves the parser as it was.
    """
    episode = pool.episodes[slot]
    if episode.status != RUNNING:
        return 0.0, episode.status
    first, stop = arc_hybrid.licensed(episode, rules.root_labels, rules.labels)
    reward = rules.reward_invalid
    if 0 <= choice < stop - first:
        reward = _reward(episode, pool.words[slot], first + choice)
        _apply(pool, rules, slot, first + choice)
        pool.choices[slot, episode.moves] = choice
        episode.moves += 1
    episode.steps += 1
    episode.total += reward
    if arc_hybrid.is_finished(episode):
        episode.status = PARSED
    elif episode.steps == rules.step_limit:
        episode.status = STEP_LIMIT
    return reward, episode.status


@jit(boundscheck=True)
def step(pool: Pool, rules: Rules, slots: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Steps each of the slots, and returns their rewards and statuses."""
    rewards = np.empty(len(slots))
    statuses = np.empty(len(slots), np.int64)
    for index, slot in enumerate(slots):
        rewards[index], statuses[index] = step_one(pool, rules, slot, choices[index])
    return rewards, statuses


@jit(boundscheck=True)
def licensed(pool: Pool, rules: Rules, slots: np.ndarray) -> np.ndarray:
    """Returns each slot's range of legal actions as (first, stop), [slots, 2]."""
    ranges = np.empty((len(slots), 2), np.int64)
    for index, slot in enumerate(slots):
        first, stop = arc_hybrid.licensed(pool.episodes[slot], rules.root_labels, rules.labels)
        ranges[index, 0], ranges[index, 1] = first, stop
    return ranges


@jit(boundscheck=True)
def optimal_return(pool: Pool, slot: int) -> int:
    """Returns the best return for the slot's sentence, which is 0 if its gold tree is projective."""
    episode = pool.episodes[slot]
    words = pool.words[slot, : episode.length + 1].copy()
    for word in words:
        word.head = NONE
    return reachable_gold_arcs(episode, words, NONE, 1, episode.is_projective != 0) - episode.length


@jit(boundscheck=True)
def reference_costs(pool: Pool, rules: Rules, slots: np.ndarray) -> np.ndarray:
    """Returns the dynamic oracle's cost of each legal action, concatenated over the slots.

    An action's cost is the return that it loses against the best action, if optimal play follows both.
    """
    ranges = licensed(pool, rules, slots)
    costs = np.zeros((ranges[:, 1] - ranges[:, 0]).sum(), np.float32)
    offset = 0
    for index, slot in enumerate(slots):
        episode, words = pool.episodes[slot], pool.words[slot]
        first, stop = ranges[index]
        values = costs[offset : offset + stop - first]
        if len(values) > 1 and words[1].gold_head != NONE:
            for action in range(first, stop):
                if action < FIRST_LABEL:
                    values[action - first] = _gold_arcs_after(
                        episode, words, action, episode.is_projective != 0
                    )
                else:
                    values[action - first] = _reward(episode, words, action)
            values[:] = values.max() - values
        offset += len(values)
    return costs


@jit
def _write_state(episode: Record, words: np.ndarray, state: np.ndarray) -> None:
    """Fills `state`, a row of `STATE_COLUMNS`."""
    s0 = episode.top
    s1 = words[s0].beneath if s0 != NONE else NONE
    s2 = words[s1].beneath if s1 != NONE else NONE
    b0 = episode.front
    b1 = arc_hybrid.next_in_buffer(episode, b0)
    b2 = arc_hybrid.next_in_buffer(episode, b1)
    state[0] = episode.length + 1
    state[1] = _arc_count(episode)
    state[2] = b0 == ROOT
    state[3] = episode.pending
    for index, word in enumerate(np.array((s0, s1, s2, b0, b1, b2))):
        state[_FIRST_FOCUS + index] = word
    state[_FIRST_COUNT] = episode.depth

    # In the order of DEPENDENTS and COUNTS: a head, a side, and how many of those dependents are shown.
    groups = np.array(((s0, LEFT, 2), (s0, RIGHT, 2), (s1, LEFT, 1), (s1, RIGHT, 1), (b0, LEFT, 2)))
    column = _FIRST_DEPENDENT
    for index, (head, side, shown) in enumerate(groups):
        if head == NONE:
            dependent, count = NONE, 0
        elif side == LEFT:
            dependent, count = words[head].leftmost, words[head].left_count
        else:
            dependent, count = words[head].rightmost, words[head].right_count
        state[_FIRST_COUNT + 1 + index] = count
        for _ in range(shown):
            label_column = column + len(DEPENDENTS)
            state[column] = dependent
            state[label_column] = NONE
            if dependent != NONE:
                state[label_column] = words[dependent].label
                dependent = words[dependent].sibling
            column += 1


@jit(boundscheck=True)
def states(pool: Pool, slots: np.ndarray) -> np.ndarray:
    """Returns the slots' current states, [slots, STATE_COLUMNS]."""
    rows = np.empty((len(slots), _STATE_WIDTH), np.int32)
    for index, slot in enumerate(slots):
        _write_state(pool.episodes[slot], pool.words[slot], rows[index])
    return rows


@jit(boundscheck=True)
def replay(pool: Pool, rules: Rules, choices: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Replays trajectories, and returns the states that they visit and those states' legal action ranges.

    Trajectory `i` is replayed in slot `i`, which must just have been started. `sizes[i]` holds its number of
    steps and the first step whose state is wanted. `choices` is concatenated over the trajectories.
    """
    state_count = (sizes[:, 0] - sizes[:, 1] + 1).sum()
    rows = np.empty((state_count, _STATE_WIDTH), np.int32)
    ranges = np.empty((state_count, 2), np.int64)
    row = next_choice = 0
    for slot, (steps, first_step) in enumerate(sizes):
        episode = pool.episodes[slot]
        for step_number in range(steps + 1):
            first, stop = arc_hybrid.licensed(episode, rules.root_labels, rules.labels)
            if step_number >= first_step:
                _write_state(episode, pool.words[slot], rows[row])
                ranges[row, 0], ranges[row, 1] = first, stop
                row += 1
            if step_number < steps:
                if arc_hybrid.is_finished(episode) or not 0 <= choices[next_choice] < stop - first:
                    raise ValueError("a trajectory takes an action that is not licensed")
                _apply(pool, rules, slot, first + choices[next_choice])
                next_choice += 1
    return rows, ranges


@jit(boundscheck=True)
def leading_rows(table: np.ndarray, slots: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Concatenates the first `counts[i]` rows of each `table[slots[i]]`."""
    rows = np.empty((counts.sum(), table.shape[2]), table.dtype)
    offset = 0
    for index, slot in enumerate(slots):
        copy_rows(table[slot], 0, counts[index], rows, offset)
        offset += counts[index]
    return rows
