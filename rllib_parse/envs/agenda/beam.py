"""A word-synchronous beam search over the generative model: all analyses read a word before any goes on.

An *analysis* is a hypothesis in the beam between two words. An *extension* is a sequence of actions from an
analysis, whose last reads the next word or ends the sentence. Extensions that reach equivalent states are
merged into one new analysis, and their probabilities are summed.
"""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rllib_parse.envs.agenda import transitions
from rllib_parse.envs.agenda.scoring import (
    MIN_ACTION_SCORE,
    Buffers,
    Network,
    WordInputs,
    action_scores,
    new_buffers,
    quickest_action,
)
from rllib_parse.envs.agenda.transitions import DEPTH, END, WIDTH
from rllib_parse.utils.compiled import NONE, grown, jit, look_up, new_table, put

SPARE_STATES = 64  # A margin on the estimate of the states that one word needs.


class BeamWidth(NamedTuple):
    """The limits of the search at each word.

    The margins are relative, so the search goes on for longer where the likeliest analyses fail to read the
    word. On the pairs of examples/garden-paths.csv, a wider beam moved the mean effects by 0.2 bits at most.
    """

    expand_margin: float = 12.0  # States are expanded down to this many nats below all that read the word.
    keep_margin: float = 18.0  # Extensions are kept down to this many nats below the likeliest.
    max_expansions: int = 2000
    max_extensions: int = 2000


class Beam(NamedTuple):
    """The analyses before a word."""

    state_ids: np.ndarray  # [analyses]
    log_probs: np.ndarray  # [analyses], normalised.


class Extensions(NamedTuple):
    """The extensions of a beam over one word, or over the sentence's end, the likeliest first."""

    beam: Beam
    origins: np.ndarray  # [extensions]: the analysis in `beam` that each extends.
    scores: np.ndarray  # [extensions]: that analysis's log-probability, plus the scores of the actions.
    state_ids: np.ndarray  # [extensions]: the state that each reaches.
    merged_into: np.ndarray  # [extensions]: the analysis of the next beam that each belongs to.
    states: np.ndarray  # [states, WIDTH]: all the states so far.


class _StateTable(NamedTuple):
    states: np.ndarray  # [capacity, WIDTH]
    used: int  # The rows that are filled.


def beam_search(network: Network, words: WordInputs, width: BeamWidth) -> Iterator[Extensions]:
    """Yields the extensions at each token of a sentence, and then those at its end."""
    states = np.zeros((1, WIDTH), np.int64)
    state_count = 1
    beam = Beam(state_ids=np.zeros(1, np.int64), log_probs=np.zeros(1))
    buffers = new_buffers(network)
    for _ in range(len(words.roles)):
        # Past its limit on expansions, the search may still need two actions for each open phrase.
        wrap_up = 2 * states[beam.state_ids, DEPTH].max()
        capacity = state_count + width.max_expansions + width.max_extensions + wrap_up + SPARE_STATES
        if capacity > len(states):
            states = grown(states, capacity)
        table = _StateTable(states[:capacity], state_count)
        rows, state_count = _extend_beam(network, words, buffers, table, beam, width)

        rows = rows[np.argsort(-rows[:, 0], kind="stable")[: width.max_extensions]]
        rows = rows[rows[:, 0] >= rows[0, 0] - width.keep_margin]
        scores = rows[:, 0]
        origins, parents, actions = rows[:, 1:].T.astype(np.int64, order="C")
        keys = _append_states(network.symbols, states, state_count, parents, actions)
        state_ids = np.arange(state_count, state_count + len(keys))
        state_count += len(keys)
        _, representatives, merged_into = np.unique(keys, return_index=True, return_inverse=True)
        yield Extensions(beam, origins, scores, state_ids, merged_into, states)

        masses = np.bincount(merged_into, np.exp(scores - scores[0]))
        beam = Beam(state_ids[representatives], np.log(masses / masses.sum()))


@jit(nogil=True)
def _extend_beam(
    network: Network, words: WordInputs, buffers: Buffers, table: _StateTable, beam: Beam, width: BeamWidth
) -> tuple[np.ndarray, int]:
    """Searches best first from a beam's analyses for the extensions that read the next word.

    Returns a row for each extension, and the new number of states in `table`. A row has the extension's
    score, its origin in the beam, and the state and the action with which it reads.
    """
    symbols = network.symbols
    states, state_count = table
    # About half of the states have the same features as an earlier one, and share its row of scores.
    max_rows = len(beam.state_ids) + len(states) - state_count
    score_rows = np.empty((max_rows, len(network.output_bias)), np.float32)
    row_by_key = new_table(max_rows)
    row_count = 0

    # An entry is a cost, which is minus a score, an origin, a state, and the action from it, if any.
    # Adding 0 makes Numba type the action as any integer, and not as the literal -1.
    queue = [
        (-beam.log_probs[origin], origin, beam.state_ids[origin], NONE + 0)
        for origin in range(len(beam.state_ids))
    ]
    heapq.heapify(queue)
    extensions = [(0.0, 0.0, 0.0, 0.0)][:0]  # An empty list whose type Numba knows.
    log_mass = -np.inf  # Of the extensions so far.
    expansions = 0
    while (
        queue
        and -queue[0][0] > log_mass - width.expand_margin
        and (expansions < width.max_expansions or not extensions)
    ):
        cost, origin, state_id, action = heapq.heappop(queue)
        expansions += 1
        if action != NONE:
            if state_count == len(states):
                raise IndexError("the beam has outgrown its room")
            transitions.apply_action(symbols, states, state_id, action, states[state_count])
            state_id = state_count
            state_count += 1

        key = transitions.features_key(states, state_id)
        row = look_up(row_by_key, key)
        if row == NONE:
            row = row_count
            row_count += 1
            put(row_by_key, key, row)
            action_scores(network, words, states, state_id, buffers, score_rows[row])
        scores = score_rows[row]

        for action in range(END, symbols.first_phrase):
            score = scores[action] - cost
            if score > log_mass - width.keep_margin:
                extensions.append((score, float(origin), float(state_id), float(action)))
                log_mass = np.logaddexp(log_mass, score)

        # Past the limit, only this state goes on, by the shortest way to the word.
        quickest = quickest_action(words, states[state_id], scores)
        only_quickest = expansions >= width.max_expansions
        if only_quickest:
            queue.clear()
        threshold = max(MIN_ACTION_SCORE, log_mass - width.expand_margin + cost)
        for action in range(len(scores)):
            is_promising = not only_quickest and scores[action] > threshold
            if not END <= action < symbols.first_phrase and (is_promising or action == quickest):
                heapq.heappush(queue, (cost - scores[action], origin, state_id, action))
    return np.array(extensions), state_count


@jit
def _append_states(
    symbols: transitions.Symbols, states: np.ndarray, first_id: int, parents: np.ndarray, actions: np.ndarray
) -> np.ndarray:
    """Writes the state after each parent's action into `states`, from `first_id` on. Returns their keys."""
    keys = np.empty(len(parents), np.int64)
    for index in range(len(parents)):
        new_state = states[first_id + index]
        transitions.apply_action(symbols, states, parents[index], actions[index], new_state)
        keys[index] = transitions.state_key(new_state, WIDTH)
    return keys
