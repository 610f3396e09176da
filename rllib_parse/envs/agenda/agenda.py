"""One agenda for a whole sentence, so that a repair can reach any distance back.

A state's score is its log-probability given its own words, so states at different words compare. They wait in
one heap for each number of words read, and an expansion takes the best of one heap.
"""

from typing import NamedTuple

import numpy as np

from rllib_parse.envs.agenda import transitions
from rllib_parse.envs.agenda.scoring import HOPELESS, Buffers, Network, Words, action_scores, quickest_action
from rllib_parse.envs.agenda.transitions import CLOSE, DEPTH, END, ITEM_LAST, READ, WIDTH
from rllib_parse.utils.compiled import (
    NONE,
    jit,
    jit_no_alloc,
    look_up,
    put,
)

FROM, STEP, LEFT, RIGHT = range(4)  # An entry: a state, the action from it, and its children in a skew heap.
STATES, ENTRIES, NEWEST, SPENT = range(
    4
)  # Counts. `SPENT` are the expansions since `NEWEST` words were read.
OFFERED = 4
STATE_COLUMNS = ("read", "spent", "doubt", "last_doubt")
CANDIDATE_COLUMNS = ("behind", "gap", "fall", "step", "depth")
TENTHS = 10  # Scores are observed in tenths of a nat.


class Agenda(NamedTuple):
    states: np.ndarray  # Those expanded, in order.
    state_scores: np.ndarray
    entries: np.ndarray
    scores: np.ndarray  # By entry.
    # Entries that lead to states with one key are twins, and only a better one than the last is added.
    twins: np.ndarray  # A hash table, from a key to its best entry, or from a parent's to its `twin_rows`.
    twin_rows: np.ndarray  # [states, symbols]: the best entry that reads or projects from like parents.
    roots: np.ndarray  # By number of words read, where the end counts as one more.
    first_scores: np.ndarray  # Likewise: the score of the first state to have read so many.
    counts: np.ndarray
    buffers: Buffers
    successor: np.ndarray  # Room for one state.
    successor_scores: np.ndarray  # Room for a score of each action.


@jit_no_alloc(forceinline=True)
def _merged(agenda: Agenda, one: int, other: int) -> int:
    entries, root, last = agenda.entries, NONE, NONE
    while one != NONE or other != NONE:
        if one == NONE or (other != NONE and agenda.scores[other] > agenda.scores[one]):
            one, other = other, one
        if last == NONE:
            root = one
        else:
            entries[last, LEFT] = one
        if other == NONE:
            break
        last, one = one, entries[one, RIGHT]
        entries[last, RIGHT] = entries[last, LEFT]
    return root


@jit_no_alloc(forceinline=True)
def _twin_row(agenda: Agenda, number: int) -> int:
    """Finds a state's row of `twin_rows`, or starts it.

    Reading or projecting gives twins only from parents that differ in no more than `ITEM_LAST`. So those
    share a row, which saves a look-up for each of their many successors.
    """
    key = transitions.key_of(agenda.states[number], ITEM_LAST)
    row = look_up(agenda.twins, key)
    if row == NONE:
        row = number
        put(agenda.twins, key, row)
        for action in range(agenda.twin_rows.shape[1]):
            agenda.twin_rows[row, action] = NONE
    return row


@jit_no_alloc
def grow(agenda: Agenda, network: Network, words: Words, number: int, hurries: bool) -> None:
    """Puts a state's successors on the agenda. If it `hurries`, only the one that is quickest to read on."""
    state, symbols, counts = agenda.states[number], network.symbols, agenda.counts
    scores, twin_row = agenda.successor_scores, agenda.twin_rows[_twin_row(agenda, number)]
    action_scores(network, words, agenda.states, number, agenda.buffers, scores)
    quickest = quickest_action(words, state, scores)
    # The successors first make small heaps of their own, since a merge into a large heap is slow.
    staying, reading = NONE, NONE
    for action in range(len(scores)):
        if action != quickest and (hurries or scores[action] < HOPELESS):
            continue
        score, entry, key = agenda.state_scores[number] + scores[action], counts[ENTRIES], NONE
        if action <= END:
            transitions.follow(symbols, agenda.states, number, action, agenda.successor)
            key = transitions.key_of(agenda.successor, WIDTH)
        twin = twin_row[action] if key == NONE else look_up(agenda.twins, key)
        if twin != NONE and agenda.scores[twin] >= score and not hurries:
            continue
        if key == NONE:
            twin_row[action] = entry
        else:
            put(agenda.twins, key, entry)
        row, agenda.scores[entry], counts[ENTRIES] = agenda.entries[entry], score, entry + 1
        row[FROM], row[STEP], row[LEFT], row[RIGHT] = number, action, NONE, NONE
        reads = END <= action < symbols.first_phrase
        if hurries:
            agenda.roots[state[READ] + reads] = entry
        elif reads:
            reading = _merged(agenda, reading, entry)
        else:
            staying = _merged(agenda, staying, entry)
    for heap, root in ((state[READ], staying), (state[READ] + 1, reading)):
        agenda.roots[heap] = _merged(agenda, agenda.roots[heap], root)


@jit
def on_offer(agenda: Agenda, budget: int) -> np.ndarray:
    """The heaps to choose from, the best first. The one that has read most is always among them.

    Past the budget, only the newest states are offered, and past twice that, only those that read most.
    """
    roots, newest, spent = agenda.roots, agenda.counts[NEWEST], agenda.counts[SPENT]
    furthest = len(roots) - 1
    while furthest and roots[furthest] == NONE:
        furthest -= 1
    first = 0 if spent < budget else min(newest, furthest) if spent < 2 * budget else furthest
    heaps, count = np.empty(OFFERED + 1, np.int64), 0
    for heap in range(first, furthest + 1):
        if roots[heap] == NONE:
            continue
        place = count
        while place and agenda.scores[roots[heap]] > agenda.scores[roots[heaps[place - 1]]]:
            heaps[place], place = heaps[place - 1], place - 1
        heaps[min(place, OFFERED - 1) if heap == furthest else place] = heap
        count = min(count + 1, OFFERED)
    return heaps[:count]


@jit_no_alloc
def expand(agenda: Agenda, network: Network, words: Words, heap: int, budget: int) -> None:
    counts, entry = agenda.counts, agenda.roots[heap]
    row, number = agenda.entries[entry], counts[STATES]
    parent, action = row[FROM], row[STEP]
    agenda.roots[heap] = _merged(agenda, row[LEFT], row[RIGHT])
    transitions.follow(network.symbols, agenda.states, parent, action, agenda.states[number])
    agenda.state_scores[number], counts[STATES], counts[SPENT] = (
        agenda.scores[entry],
        number + 1,
        counts[SPENT] + 1,
    )
    if heap > counts[NEWEST]:
        counts[NEWEST], counts[SPENT], agenda.first_scores[heap] = heap, 0, agenda.scores[entry]
    if action != END:
        grow(agenda, network, words, number, counts[SPENT] >= 2 * budget)


@jit
def pursue(agenda: Agenda, network: Network, words: Words, choice: int, budget: int, most: int) -> bool:
    """Expands by one rank among the offers, until a new word is read. Returns whether it was on offer."""
    newest = agenda.counts[NEWEST]
    for done in range(most):
        heaps = on_offer(agenda, budget)
        if not done and not 0 <= choice < len(heaps):
            return False
        expand(agenda, network, words, heaps[min(choice, len(heaps) - 1)], budget)
        if agenda.counts[NEWEST] > newest:
            break
    return True


@jit
def view(agenda: Agenda, budget: int) -> tuple[np.ndarray, np.ndarray]:
    """A row of `STATE_COLUMNS`, and one of `CANDIDATE_COLUMNS` for each heap on offer."""
    newest, firsts = agenda.counts[NEWEST], agenda.first_scores
    doubt, last_doubt = -firsts[newest], firsts[max(0, newest - 1)] - firsts[newest]
    state = np.array([newest, agenda.counts[SPENT], TENTHS * doubt, TENTHS * last_doubt]).astype(np.int32)
    if newest == len(agenda.roots) - 1:
        return state, np.zeros((1, len(CANDIDATE_COLUMNS)), np.int32)
    heaps = on_offer(agenda, budget)
    rows, scores = (
        np.empty((len(heaps), len(CANDIDATE_COLUMNS)), np.int32),
        agenda.scores[agenda.roots[heaps]],
    )
    for row, heap in enumerate(heaps):
        parent, action, _, _ = agenda.entries[agenda.roots[heap]]
        gap, fall = scores[0] - scores[row], firsts[min(heap, newest)] - scores[row]
        kind = action if action <= CLOSE else 3 * (heap > agenda.states[parent, READ])
        rows[row] = (
            newest + 1 - heap,
            int(TENTHS * gap),
            int(TENTHS * fall),
            kind,
            agenda.states[parent, DEPTH],
        )
    return state, rows
