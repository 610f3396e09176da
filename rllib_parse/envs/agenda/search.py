"""One sentence's agenda search as a Python object, and functions that read its table of states."""

from typing import NamedTuple

import numpy as np

from rllib_parse.envs.agenda import agenda, transitions
from rllib_parse.envs.agenda.agenda import ENTRIES, ENTRY_ACTION, ENTRY_WIDTH, FRONTIER, SPENT, STATES
from rllib_parse.envs.agenda.scoring import Network, WordInputs, new_buffers
from rllib_parse.utils.compiled import NONE, grown, grown_table, new_table

# A choice is repeated once more for each so many expansions that the word has taken. A word may take
# thousands, and a reward at the end could not assign credit among so many choices.
EXPANSIONS_PER_REPEAT = 8
# The keys that an expansion may add to `Agenda.duplicates`: its state's, and that of the one successor that
# attaches, closes or ends.
KEYS_PER_STATE = 2


class Offer(NamedTuple):
    """The entry that one choice would expand."""

    action: int
    words_read: int  # After that action.
    score: float


def path_to(states: np.ndarray, state_id: int) -> list[int]:
    """Returns the ids of the states that lead to a state, including it but not the start."""
    parents = states[:, transitions.PARENT]
    path = []
    while state_id:
        path.append(state_id)
        state_id = int(parents[state_id])
    return path[::-1]


def frontier_states(states: np.ndarray) -> list[int]:
    """Returns the ids of the start, the first state that read each token, and the state that ended."""
    read = states[:, transitions.READ]
    return np.maximum.accumulate(read).searchsorted(np.arange(read[-1] + 1)).tolist()


def counted_as_tokens(positions: list[int], length: int) -> list[int]:
    """Returns the distinct positions in a sentence of `length` tokens, with its end as its last token."""
    return sorted({min(position, length - 1) for position in positions})


class Search:
    """The search for one sentence's parse. It owns the agenda, and enlarges its arrays as they fill.

    `budget` is the number of expansions at one word after which the search is narrowed.
    """

    def __init__(self, network: Network, words: WordInputs, budget: int) -> None:
        self.network = network
        self.words = words
        self.budget = budget
        self.length = len(words.roles) - 1
        action_count = len(network.output_bias)
        self.agenda = agenda.Agenda(
            states=np.zeros((1, transitions.WIDTH), np.int64),
            state_scores=np.zeros(1),
            entries=np.empty((1, ENTRY_WIDTH), np.int32),
            entry_scores=np.empty(1),
            duplicates=new_table(1),
            best_entries=np.empty((1, action_count), np.int32),
            roots=np.full(self.length + 2, NONE),
            first_scores=np.zeros(self.length + 2),
            counts=np.array([1, 0, 0, 0]),  # There is one state: the start.
            buffers=new_buffers(network),
            successor=np.empty(transitions.WIDTH, np.int64),
            successor_scores=np.empty(action_count, np.float32),
        )
        self._reserve(1)
        agenda.push_successors(self.agenda, network, words, 0, False)

    @property
    def has_ended(self) -> bool:
        return bool(self.agenda.counts[FRONTIER] > self.length)

    @property
    def states(self) -> np.ndarray:
        """[1 + expansions, WIDTH]: the start, and then the state of each expansion."""
        return self.agenda.states[: self.agenda.counts[STATES]]

    def positions_past_budget(self) -> list[int]:
        """Returns the tokens at which the budget narrowed the search. The end counts as one more token."""
        return np.flatnonzero(np.diff(frontier_states(self.states)) > self.budget).tolist()

    def tokens_past_budget(self) -> list[int]:
        """Returns `positions_past_budget`, with the end counted as the last token."""
        return counted_as_tokens(self.positions_past_budget(), self.length)

    def offers(self) -> list[Offer]:
        """Returns the entry that each choice would expand."""
        heaps = agenda.offered_heaps(self.agenda, self.budget)
        entries = self.agenda.roots[heaps]
        actions = self.agenda.entries[entries, ENTRY_ACTION]
        scores = self.agenda.entry_scores[entries]
        return list(map(Offer, actions.tolist(), heaps.tolist(), scores.tolist()))

    def view(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the observation: the state's row, and a row for each choice."""
        return agenda.observe(self.agenda, self.budget)

    def expand(self, choice: int) -> bool:
        """Takes an agent's step, of one or more expansions. Returns whether the choice was on offer."""
        repeats = 1 + self.agenda.counts[SPENT] // EXPANSIONS_PER_REPEAT
        self._reserve(repeats)
        return agenda.repeat_choice(self.agenda, self.network, self.words, choice, self.budget, repeats)

    def expand_at(self, words_read: int) -> None:
        """Makes exactly one expansion, of the best entry that has read that many words."""
        self._reserve(1)
        agenda.expand(self.agenda, self.network, self.words, words_read, self.budget)

    def _reserve(self, expansions: int) -> None:
        """Enlarges the agenda's arrays, where needed, to hold that many more expansions."""
        arrays = self.agenda
        state_count = arrays.counts[STATES] + expansions
        entry_count = arrays.counts[ENTRIES] + expansions * len(self.network.output_bias)
        if state_count > len(arrays.states):
            arrays = arrays._replace(
                states=grown(arrays.states, state_count),
                state_scores=grown(arrays.state_scores, state_count),
                best_entries=grown(arrays.best_entries, state_count),
            )
        if entry_count > len(arrays.entries):
            arrays = arrays._replace(
                entries=grown(arrays.entries, entry_count),
                entry_scores=grown(arrays.entry_scores, entry_count),
            )
        while 2 * KEYS_PER_STATE * state_count > len(arrays.duplicates):  # It stays at most half full.
            arrays = arrays._replace(duplicates=grown_table(arrays.duplicates))
        self.agenda = arrays
