"""One sentence's search, with the room that it needs as it grows."""

import numpy as np

from rllib_parse.envs.agenda import agenda, transitions
from rllib_parse.envs.agenda.agenda import ENTRIES, NEWEST, SPENT, STATES
from rllib_parse.envs.agenda.scoring import Network, Words, buffers_for
from rllib_parse.utils.compiled import NONE, grown, grown_table, new_table

# A choice holds for one more expansion for each so many that the word has taken. A word may take thousands,
# and a reward at the end could not tell so many choices apart.
PATIENCE = 8
KEYS_A_STATE = 2  # In `twins`: its own, and that of the one way to attach, close or end from it.


def path_to(states: np.ndarray, number: int) -> list[int]:
    """The numbers of the states that lead to one, with it and without the start."""
    path, parents = [], states[:, transitions.PARENT]
    while number:
        path.append(number)
        number = int(parents[number])
    return path[::-1]


def first_readings(states: np.ndarray) -> list[int]:
    """The start, the first state that read each token, and the state that ended the sentence."""
    read = states[:, transitions.READ]
    return np.maximum.accumulate(read).searchsorted(np.arange(read[-1] + 1)).tolist()


class Search:
    def __init__(self, network: Network, words: Words, budget: int) -> None:
        self.network, self.words, self.budget = network, words, budget
        self.length = len(words.roles) - 1
        self.agenda = agenda.Agenda(
            np.zeros((1, transitions.WIDTH), np.int64),
            np.zeros(1),
            np.empty((1, 4), np.int32),
            np.empty(1),
            new_table(1),
            np.empty((1, len(network.output_bias)), np.int32),
            np.full(self.length + 2, NONE),
            np.zeros(self.length + 2),
            np.array([1, 0, 0, 0]),
            buffers_for(network),
            np.empty(transitions.WIDTH, np.int64),
            np.empty(len(network.output_bias), np.float32),
        )
        self._make_room(1)
        agenda.grow(self.agenda, network, words, 0, False)

    @property
    def has_ended(self) -> bool:
        return bool(self.agenda.counts[NEWEST] > self.length)

    @property
    def states(self) -> np.ndarray:
        """The start, and then the state of each expansion."""
        return self.agenda.states[: self.agenda.counts[STATES]]

    def tokens_past_budget(self) -> list[int]:
        """The tokens at which the budget narrowed the search. The sentence's end counts as its last."""
        places = np.flatnonzero(np.diff(first_readings(self.states)) > self.budget)
        return sorted(set(places.clip(max=self.length - 1).tolist()))

    def offers(self) -> list[tuple[int, int, float]]:
        """By choice: its action, the words that it has read, and its score."""
        heaps = agenda.on_offer(self.agenda, self.budget)
        entries = self.agenda.roots[heaps]
        columns = self.agenda.entries[entries, agenda.STEP], heaps, self.agenda.scores[entries]
        return list(zip(*(one.tolist() for one in columns), strict=True))

    def view(self) -> tuple[np.ndarray, np.ndarray]:
        return agenda.view(self.agenda, self.budget)

    def expand(self, choice: int) -> bool:
        """Returns whether the choice was on offer."""
        self._make_room(most := 1 + self.agenda.counts[SPENT] // PATIENCE)
        return agenda.pursue(self.agenda, self.network, self.words, choice, self.budget, most)

    def expand_at(self, read: int) -> None:
        """The best state that has read so many words, and no other."""
        self._make_room(1)
        agenda.expand(self.agenda, self.network, self.words, read, self.budget)

    def _make_room(self, expansions: int) -> None:
        roomy, counts = self.agenda, self.agenda.counts
        states = counts[STATES] + expansions
        entries = counts[ENTRIES] + expansions * len(self.network.output_bias)
        if states > len(roomy.states):
            roomy = roomy._replace(
                states=grown(roomy.states, states),
                state_scores=grown(roomy.state_scores, states),
                twin_rows=grown(roomy.twin_rows, states),
            )
        if entries > len(roomy.entries):
            roomy = roomy._replace(entries=grown(roomy.entries, entries), scores=grown(roomy.scores, entries))
        while 2 * KEYS_A_STATE * states > len(roomy.twins):
            roomy = roomy._replace(twins=grown_table(roomy.twins))
        self.agenda = roomy
