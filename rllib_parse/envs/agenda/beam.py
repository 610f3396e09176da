"""A word-by-word beam over the generative model: all analyses read a word before any reads the next."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rllib_parse.envs.agenda import transitions
from rllib_parse.envs.agenda.scoring import (
    HOPELESS,
    Buffers,
    Network,
    Words,
    action_scores,
    buffers_for,
    quickest_action,
)
from rllib_parse.envs.agenda.transitions import END, WIDTH
from rllib_parse.utils.compiled import (
    NONE,
    grown,
    jit,
    look_up,
    new_table,
    put,
)


class Width(NamedTuple):
    """The search at a word goes on for longer where the likeliest analyses fail to read it.

    On the pairs of examples/garden-paths.csv, a wider one changed the mean effects by 0.2 bits at most.
    """

    searched: float = 12.0  # In nats below the mass that has read the word: what is still expanded.
    kept: float = 18.0  # Below the likeliest way to read it: what goes on to the next word.
    expansions: int = 2000  # These two are the most at a word.
    ways: int = 2000


class Ways(NamedTuple):
    """The ways to read one word, or to end the sentence. The first four are by way."""

    origins: np.ndarray  # Which of the analyses before the word it goes on from.
    scores: np.ndarray  # The log of its weight, where those analyses have 1 in all.
    states: np.ndarray  # The numbers of the states that they reach.
    analyses: np.ndarray  # Ways whose states have one future are one analysis.
    before: np.ndarray  # By earlier analysis: its log-probability.
    sources: np.ndarray  # Likewise: the number of its state.
    table: np.ndarray  # All states so far.


def ways_by_word(network: Network, words: Words, width: Width) -> Iterator[Ways]:
    """For each token, and then for the end."""
    table, count = np.zeros((1, WIDTH), np.int64), 1
    sources, before = np.zeros(1, np.int64), np.zeros(1)
    buffers = buffers_for(network)
    for _ in range(len(words.roles)):
        # Past its budget, a search may still need two steps for each open phrase.
        room = count + width.expansions + width.ways + 2 * table[sources, transitions.DEPTH].max() + 64
        table = grown(table, room) if room > len(table) else table
        found, count = _search(
            network,
            words,
            buffers,
            table[:room],
            count,
            sources,
            before,
            width.searched,
            width.kept,
            width.expansions,
        )
        found = found[np.argsort(-found[:, 0], kind="stable")[: width.ways]]
        found = found[found[:, 0] >= found[0, 0] - width.kept]
        scores, (origins, parents, actions) = found[:, 0], found[:, 1:].T.astype(np.int64, order="C")
        keys = _follow_all(network.symbols, table, count, parents, actions)
        _, firsts, analyses = np.unique(keys, return_index=True, return_inverse=True)
        states, count = np.arange(count, count + len(keys)), count + len(keys)
        yield Ways(origins, scores, states, analyses, before, sources, table)
        masses = np.bincount(analyses, np.exp(scores - scores[0]))
        sources, before = states[firsts], np.log(masses / masses.sum())


@jit(nogil=True)
def _search(
    network: Network,
    words: Words,
    buffers: Buffers,
    table: np.ndarray,
    count: int,
    sources: np.ndarray,
    before: np.ndarray,
    searched: float,
    kept: float,
    most: int,
) -> tuple[np.ndarray, int]:
    """Each way's score, origin, last state and reading action; and the number of states in `table`."""
    symbols, total, expanded = network.symbols, -np.inf, 0
    # About half of the states look to the network like an earlier one, and share its row of scores.
    most_rows, row_count = len(sources) + len(table) - count, 0
    score_rows, row_by_key = np.empty((most_rows, len(network.output_bias)), np.float32), new_table(most_rows)
    # An entry: its cost, its origin, and a state with the action from it, if any.
    waiting = [(-before[origin], origin, sources[origin], NONE + 0) for origin in range(len(sources))]
    heapq.heapify(waiting)
    found = [(0.0, 0.0, 0.0, 0.0)][:0]
    while waiting and -waiting[0][0] > total - searched and (expanded < most or not found):
        cost, origin, number, action = heapq.heappop(waiting)
        if action != NONE:
            if count == len(table):
                raise IndexError("the beam has outgrown its room")
            transitions.follow(symbols, table, number, action, table[count])
            number, count = count, count + 1
        key = transitions.features_key(table, number)
        row = look_up(row_by_key, key)
        if row == NONE:
            row, row_count = row_count, row_count + 1
            put(row_by_key, key, row)
            action_scores(network, words, table, number, buffers, score_rows[row])
        scores, expanded = score_rows[row], expanded + 1
        for action in range(END, symbols.first_phrase):
            if scores[action] - cost > total - kept:
                found.append((scores[action] - cost, float(origin), float(number), float(action)))
                total = np.logaddexp(total, scores[action] - cost)
        quickest, hurries = quickest_action(words, table[number], scores), expanded >= most
        if hurries:
            waiting.clear()
        for action in range(len(scores)):
            is_hopeful = not hurries and scores[action] > max(HOPELESS, total - searched + cost)
            if not END <= action < symbols.first_phrase and (is_hopeful or action == quickest):
                heapq.heappush(waiting, (cost - scores[action], origin, number, action))
    return np.array(found), count


@jit
def _follow_all(
    symbols: transitions.Symbols, table: np.ndarray, count: int, parents: np.ndarray, actions: np.ndarray
) -> np.ndarray:
    """Adds their states to `table`, and returns their keys."""
    keys = np.empty(len(parents), np.int64)
    for way in range(len(parents)):
        transitions.follow(symbols, table, parents[way], actions[way], table[count + way])
        keys[way] = transitions.key_of(table[count + way], WIDTH)
    return keys
