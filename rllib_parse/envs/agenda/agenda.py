"""The agenda of parser states that wait to be expanded, and the compiled steps of a search over it.

One agenda serves a whole sentence, so a repair can reach any distance back. A state's score is its
log-probability given the words that it has read, so states at different words are comparable.

An *entry* is a successor that waits: an expanded state and an action from it. Entries wait in one max-heap
for each number of words read, and an expansion takes the best entry of one heap. The sentence's end counts as
one more word. These functions never enlarge the arrays: `search.Search` does that beforehand.
"""

from typing import NamedTuple

import numpy as np

from rllib_parse.envs.agenda import transitions
from rllib_parse.envs.agenda.scoring import (
    MIN_ACTION_SCORE,
    Buffers,
    Network,
    WordInputs,
    action_scores,
    quickest_action,
)
from rllib_parse.envs.agenda.transitions import CLOSE, DEPTH, END, ITEM_LAST, READ, WIDTH
from rllib_parse.utils.compiled import NONE, jit, jit_no_alloc, look_up, put

# The columns of an entry: a state, an action from it, and the entry's two children in its skew heap.
ENTRY_PARENT, ENTRY_ACTION, LEFT, RIGHT, ENTRY_WIDTH = range(5)
# The counters: the states, the entries, the most words that an expanded state has read, and the expansions
# since a state first read that many.
STATES, ENTRIES, FRONTIER, SPENT = range(4)

OFFERED = 4  # The most heaps that an agent chooses among.
TENTHS = 10  # Observations are integers, so they give scores in tenths of a nat.
STATE_COLUMNS = (
    "read",  # The `FRONTIER` counter.
    "spent",  # The `SPENT` counter.
    "doubt",  # Minus the score of the first state that reached the frontier.
    "last_doubt",  # How much the last word added to that.
)
CANDIDATE_COLUMNS = (
    "behind",  # 0 if the entry reads a new word, 1 if it is at the frontier, and so on.
    "gap",  # How far its score is below the best on offer.
    "fall",  # How far its score is below that of the first state to read as many words, up to the frontier.
    "step",  # Its kind of action: 0 projects, 1 attaches, 2 closes, and 3 reads or ends.
    "depth",  # The open phrases before that action.
)
PROJECT_STEP, READ_STEP = 0, 3


class Agenda(NamedTuple):
    """The arrays of one search.

    Entries that lead to states with the same key are duplicates. A duplicate is added only if its score is
    better than that of every earlier one.
    """

    states: np.ndarray  # [states, WIDTH]: the start, and then the expanded states in order.
    state_scores: np.ndarray  # [states]
    entries: np.ndarray  # [entries, ENTRY_WIDTH]
    entry_scores: np.ndarray  # [entries]
    # A hash table, from a state's key to its best entry, and from a parent's key to a row of `best_entries`.
    duplicates: np.ndarray
    best_entries: np.ndarray  # [states, symbols]: the best entry for each action that reads or projects.
    roots: np.ndarray  # [words + 2]: each heap's best entry, or `NONE`.
    first_scores: np.ndarray  # [words + 2]: the score of the first state to have read that many words.
    counts: np.ndarray  # [4]: the counters.
    buffers: Buffers
    successor: np.ndarray  # Scratch space for one state.
    successor_scores: np.ndarray  # Scratch space for the score of each action.


@jit_no_alloc(forceinline=True)
def _merge_heaps(agenda: Agenda, heap: int, other: int) -> int:
    """Merges two skew heaps, each named by its root entry or `NONE`, and returns the new root."""
    entries = agenda.entries
    root = last = NONE
    while heap != NONE or other != NONE:
        if heap == NONE or (other != NONE and agenda.entry_scores[other] > agenda.entry_scores[heap]):
            heap, other = other, heap
        if last == NONE:
            root = heap
        else:
            entries[last, LEFT] = heap
        if other == NONE:
            break
        last = heap
        heap = entries[last, RIGHT]
        entries[last, RIGHT] = entries[last, LEFT]
    return root


@jit_no_alloc(forceinline=True)
def _best_entries_row(agenda: Agenda, state_id: int) -> int:
    """Returns a state's row of `best_entries`, and starts one if there is none.

    Reading or projecting gives duplicates only from parents that differ in no more than `ITEM_LAST`. Such
    parents share a row, which saves a hash look-up for each of their many successors.
    """
    key = transitions.state_key(agenda.states[state_id], ITEM_LAST)
    row = look_up(agenda.duplicates, key)
    if row == NONE:
        row = state_id
        put(agenda.duplicates, key, row)
        for action in range(agenda.best_entries.shape[1]):
            agenda.best_entries[row, action] = NONE
    return row


@jit_no_alloc
def push_successors(
    agenda: Agenda, network: Network, words: WordInputs, state_id: int, only_quickest: bool
) -> None:
    """Puts a state's successors on the agenda, except for very unlikely ones and worse duplicates.

    With `only_quickest`, it adds only the successor on the shortest way to the next word. That one then
    replaces the rest of its heap.
    """
    symbols, counts, scores = network.symbols, agenda.counts, agenda.successor_scores
    state = agenda.states[state_id]
    best_entries = agenda.best_entries[_best_entries_row(agenda, state_id)]
    action_scores(network, words, agenda.states, state_id, agenda.buffers, scores)
    quickest = quickest_action(words, state, scores)
    # The successors first make two small heaps, since a merge into a large heap is slow.
    same_word_heap = next_word_heap = NONE
    for action in range(len(scores)):
        if action != quickest and (only_quickest or scores[action] < MIN_ACTION_SCORE):
            continue
        score = agenda.state_scores[state_id] + scores[action]

        key = NONE  # An action that reads or projects needs none.
        if action <= END:
            transitions.apply_action(symbols, agenda.states, state_id, action, agenda.successor)
            key = transitions.state_key(agenda.successor, WIDTH)
        duplicate = best_entries[action] if key == NONE else look_up(agenda.duplicates, key)
        if duplicate != NONE and agenda.entry_scores[duplicate] >= score and not only_quickest:
            continue

        entry = counts[ENTRIES]
        counts[ENTRIES] = entry + 1
        if key == NONE:
            best_entries[action] = entry
        else:
            put(agenda.duplicates, key, entry)
        agenda.entry_scores[entry] = score
        row = agenda.entries[entry]
        row[ENTRY_PARENT] = state_id
        row[ENTRY_ACTION] = action
        row[LEFT] = row[RIGHT] = NONE

        reads_word = END <= action < symbols.first_phrase
        if only_quickest:
            agenda.roots[state[READ] + reads_word] = entry
        elif reads_word:
            next_word_heap = _merge_heaps(agenda, next_word_heap, entry)
        else:
            same_word_heap = _merge_heaps(agenda, same_word_heap, entry)
    for heap, root in ((state[READ], same_word_heap), (state[READ] + 1, next_word_heap)):
        agenda.roots[heap] = _merge_heaps(agenda, agenda.roots[heap], root)


@jit
def offered_heaps(agenda: Agenda, budget: int) -> np.ndarray:
    """Returns up to `OFFERED` heaps to choose from, the best first. The furthest heap is always among them.

    After `budget` expansions at one word, the heaps behind the frontier are left out. After twice that many,
    only the furthest is offered.
    """
    roots, scores = agenda.roots, agenda.entry_scores
    furthest = len(roots) - 1
    while furthest and roots[furthest] == NONE:
        furthest -= 1
    if agenda.counts[SPENT] < budget:
        earliest = 0
    elif agenda.counts[SPENT] < 2 * budget:
        earliest = min(agenda.counts[FRONTIER], furthest)
    else:
        earliest = furthest

    # An insertion sort. The spare last cell takes the heap that drops out.
    heaps = np.empty(OFFERED + 1, np.int64)
    count = 0
    for heap in range(earliest, furthest + 1):
        if roots[heap] == NONE:
            continue
        rank = count
        while rank and scores[roots[heap]] > scores[roots[heaps[rank - 1]]]:
            heaps[rank] = heaps[rank - 1]
            rank -= 1
        if heap == furthest:
            rank = min(rank, OFFERED - 1)
        heaps[rank] = heap
        count = min(count + 1, OFFERED)
    return heaps[:count]


@jit_no_alloc
def expand(agenda: Agenda, network: Network, words: WordInputs, heap: int, budget: int) -> None:
    """Pops a heap's best entry, builds its state, and puts that state's successors on the agenda."""
    counts = agenda.counts
    entry = agenda.roots[heap]
    row = agenda.entries[entry]
    parent, action = row[ENTRY_PARENT], row[ENTRY_ACTION]
    agenda.roots[heap] = _merge_heaps(agenda, row[LEFT], row[RIGHT])

    state_id = counts[STATES]
    transitions.apply_action(network.symbols, agenda.states, parent, action, agenda.states[state_id])
    agenda.state_scores[state_id] = agenda.entry_scores[entry]
    counts[STATES] += 1
    counts[SPENT] += 1
    if heap > counts[FRONTIER]:
        counts[FRONTIER] = heap
        counts[SPENT] = 0
        agenda.first_scores[heap] = agenda.entry_scores[entry]
    if action != END:
        push_successors(agenda, network, words, state_id, counts[SPENT] >= 2 * budget)


@jit
def repeat_choice(
    agenda: Agenda, network: Network, words: WordInputs, choice: int, budget: int, repeats: int
) -> bool:
    """Expands the offered heap of rank `choice`, `repeats` times or until a new word is read.

    Returns whether that rank was on offer at first. If fewer heaps are offered later, it takes the last.
    """
    frontier = agenda.counts[FRONTIER]
    for repeat in range(repeats):
        heaps = offered_heaps(agenda, budget)
        if repeat == 0 and not 0 <= choice < len(heaps):
            return False
        expand(agenda, network, words, heaps[min(choice, len(heaps) - 1)], budget)
        if agenda.counts[FRONTIER] > frontier:
            break
    return True


@jit
def observe(agenda: Agenda, budget: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns a row of `STATE_COLUMNS`, and a row of `CANDIDATE_COLUMNS` for each heap on offer.

    A search that has ended gets one candidate row of zeros.
    """
    frontier, first_scores = agenda.counts[FRONTIER], agenda.first_scores
    doubt = -first_scores[frontier]
    last_doubt = first_scores[max(0, frontier - 1)] - first_scores[frontier]
    state = np.array([frontier, agenda.counts[SPENT], TENTHS * doubt, TENTHS * last_doubt]).astype(np.int32)
    if frontier == len(agenda.roots) - 1:
        return state, np.zeros((1, len(CANDIDATE_COLUMNS)), np.int32)

    heaps = offered_heaps(agenda, budget)
    scores = agenda.entry_scores[agenda.roots[heaps]]
    candidates = np.empty((len(heaps), len(CANDIDATE_COLUMNS)), np.int32)
    for rank, heap in enumerate(heaps):
        parent, action, _, _ = agenda.entries[agenda.roots[heap]]
        behind = frontier + 1 - heap
        gap = scores[0] - scores[rank]
        fall = first_scores[min(heap, frontier)] - scores[rank]
        if action <= CLOSE:
            step = action
        elif heap > agenda.states[parent, READ]:
            step = READ_STEP
        else:
            step = PROJECT_STEP
        candidates[rank] = behind, int(TENTHS * gap), int(TENTHS * fall), step, agenda.states[parent, DEPTH]
    return state, candidates
