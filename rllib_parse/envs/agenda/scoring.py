"""Scores the actions from one state with the generative model. Both searches spend most of their time here.

A user's first `read` waits for this code to compile, and Numba compiles a loop far sooner than an array
expression, a sort or an assignment to a row.
"""

from typing import NamedTuple

import numpy as np

from rllib_parse.envs.agenda import transitions
from rllib_parse.envs.agenda.transitions import (
    ATTACH,
    CLOSE,
    DEPTH,
    END,
    ITEM,
    LABEL,
    LAST_CHILD,
    NOTHING,
    READ,
    Symbols,
)
from rllib_parse.utils.compiled import jit_no_alloc

HOPELESS = -20.0  # A search passes over an action with a lower score.
CACHE_LINE = 64  # In bytes.
ROWS_AT_ONCE = 4  # Of a layer's weights, so that its outputs are loaded and stored less often.


class Refusals(NamedTuple):
    lenience: np.ndarray  # By action. Below this log-probability, the excess counts `1 + severity` times.
    severity: float
    # [phrase, its last child or `NOTHING`, the next or `CLOSE`]: whether the treebank hardly has that.
    # In place of a phrase, `END` has the unlikely roots.
    misfits: np.ndarray
    lacks_subject: np.ndarray  # [phrase, its last child]: whether a finite verb would have none there.
    is_finite: np.ndarray  # By action.
    cost: float


class Network(NamedTuple):
    """The generative model's layers, with their inputs along the first axis. Each matrix is `aligned`."""

    symbols: Symbols
    features: np.ndarray  # [symbol features, symbols, size]
    second: np.ndarray
    second_bias: np.ndarray
    output: np.ndarray
    output_bias: np.ndarray
    refusals: Refusals


class Words(NamedTuple):
    roles: np.ndarray  # [1 + words, word features, size]: what each adds to the first layer.
    # These are [words + 1, symbols] log-probabilities of a word's tag, or of the end.
    before: np.ndarray  # Given the words before it.
    after: np.ndarray  # Given the word too.
    fragment_cost: float  # Of ending in an unlikely root.


class Buffers(NamedTuple):
    """One search's room for the layers' values, so that scoring allocates nothing."""

    first: np.ndarray
    second: np.ndarray
    logits: np.ndarray
    active_rows: np.ndarray
    active_values: np.ndarray


def aligned(array: np.ndarray) -> np.ndarray:
    """Copies an array as float32, with zeros after each row, so that every row fills whole cache lines."""
    lanes = CACHE_LINE // 4
    shape = (*array.shape[:-1], -(-array.shape[-1] // lanes) * lanes)
    memory = np.zeros(np.prod(shape) + lanes, np.float32)
    start = -memory.ctypes.data % CACHE_LINE // 4
    copy = memory[start : start - lanes].reshape(shape)
    copy[..., : array.shape[-1]] = array
    return copy


def buffers_for(network: Network) -> Buffers:
    size, most_active = network.second.shape[1], len(network.second) + ROWS_AT_ONCE
    first, second, logits = (aligned(np.zeros(width)) for width in (size, size, network.output.shape[1]))
    return Buffers(first, second, logits, np.zeros(most_active, np.uint64), np.zeros(most_active, np.float32))


@jit_no_alloc
def _dense(
    inputs: np.ndarray, weights: np.ndarray, bias: np.ndarray, buffers: Buffers, outputs: np.ndarray
) -> None:
    """Applies a rectifier and then a layer. Most inputs are cut to zero, and are skipped."""
    rows, values, count = buffers.active_rows, buffers.active_values, np.uint64(0)
    for row in range(len(weights)):  # With no branch, which the processor could not foresee.
        rows[count], values[count] = row, inputs[row]
        count += np.uint64(inputs[row] > 0)
    for place in range(count, count + ROWS_AT_ONCE):
        rows[place], values[place] = 0, 0
    for column in range(len(bias)):
        outputs[column] = bias[column]
    for at in range(0, count, ROWS_AT_ONCE):
        w0, w1, w2, w3 = (
            weights[rows[at]],
            weights[rows[at + 1]],
            weights[rows[at + 2]],
            weights[rows[at + 3]],
        )
        x0, x1, x2, x3 = values[at], values[at + 1], values[at + 2], values[at + 3]
        for c in range(len(outputs)):
            outputs[c] = outputs[c] + x0 * w0[c] + x1 * w1[c] + x2 * w2[c] + x3 * w3[c]


@jit_no_alloc(forceinline=True)
def _add_to(total: np.ndarray, values: np.ndarray) -> None:
    for place in range(len(values)):
        total[place] += values[place]


@jit_no_alloc
def step_scores(
    network: Network, words: Words, states: np.ndarray, number: int, buffers: Buffers, scores: np.ndarray
) -> None:
    """Writes the network's log-probability of each action from a state into `scores` [symbols]."""
    symbols, places = transitions.features_of(states, number)
    first, logits = buffers.first, buffers.logits
    for unit in range(len(first)):
        first[unit] = 0
    for feature in range(len(symbols)):
        _add_to(first, network.features[feature, symbols[feature]])
    for role in range(len(places)):
        _add_to(first, words.roles[places[role], role])
    _dense(first, network.second, network.second_bias, buffers, buffers.second)
    _dense(buffers.second, network.output, network.output_bias, buffers, logits)
    has_item, has_phrase = states[number, ITEM] > 0, states[number, DEPTH] > 0
    highest, total = np.float32(-np.inf), np.float32(0)
    for action in range(len(scores)):
        is_licensed = transitions.is_licensed(network.symbols, has_item, has_phrase, action)
        scores[action] = logits[action] if is_licensed else -np.inf
        highest = max(highest, scores[action])
    for action in range(len(scores)):
        if scores[action] > -np.inf:
            total += np.exp(scores[action] - highest)
    log_total = np.log(total)
    for action in range(len(scores)):
        scores[action] = scores[action] - highest - log_total


@jit_no_alloc(forceinline=True)
def _refuse(
    refusals: Refusals, symbols: Symbols, state: np.ndarray, fragment_cost: float, scores: np.ndarray
) -> None:
    lenience, severity, misfits, lacks_subject, is_finite, cost = refusals
    for action in range(len(scores)):
        scores[action] += severity * min(scores[action] - lenience[action], 0)
    if state[ITEM]:
        for action in range(symbols.first_phrase, len(scores)):
            scores[action] -= cost * misfits[action, NOTHING, state[ITEM]]
    elif lacks_subject[state[LABEL], state[LAST_CHILD]]:
        for action in range(symbols.first_phrase):
            scores[action] -= cost * is_finite[action]
    scores[ATTACH] -= cost * misfits[state[LABEL], state[LAST_CHILD], state[ITEM]]
    scores[CLOSE] -= cost * misfits[state[LABEL], state[LAST_CHILD], CLOSE]
    scores[END] -= fragment_cost * misfits[END, NOTHING, state[ITEM]]


@jit_no_alloc
def action_scores(
    network: Network, words: Words, states: np.ndarray, number: int, buffers: Buffers, scores: np.ndarray
) -> None:
    """As `step_scores`, with the refusals' costs, and with what the next word says of each way to read it.

    States that have the same `transitions.features_of` get the same scores.
    """
    step_scores(network, words, states, number, buffers, scores)
    _refuse(network.refusals, network.symbols, states[number], words.fragment_cost, scores)
    before, after = words.before[states[number, READ]], words.after[states[number, READ]]
    for offset in range(network.symbols.first_phrase - END):
        scores[END + offset] += after[END + offset] - before[END + offset]


@jit_no_alloc
def quickest_action(words: Words, state: np.ndarray, scores: np.ndarray) -> int:
    """The next on the shortest way to read a word, or to end the sentence."""
    if state[DEPTH] and (state[ITEM] or state[READ] == len(words.roles) - 1):
        return ATTACH if state[ITEM] else CLOSE
    quickest = END
    if scores[END] == -np.inf:
        for action in range(END, len(scores)):
            if scores[action] > scores[quickest]:
                quickest = action
    return quickest
