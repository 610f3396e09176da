"""The generative model's forward pass for one parser state, compiled. Both searches spend most time here.

A user's first `read` waits for this code to compile. It is written as plain loops, because Numba compiles a
loop far sooner than an array expression, a sort or an assignment to a row.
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

MIN_ACTION_SCORE = -20.0  # Both searches prune an action with a lower score.
CACHE_LINE = 64  # In bytes.
FLOAT_BYTES = 4
ROWS_AT_ONCE = 4  # Rows of a layer's weights in one pass, so its outputs are loaded and stored less often.


class Penalties(NamedTuple):
    """Grammatical penalties on the network's log-probabilities, in nats. constraints.py builds them."""

    # [actions]. The part of a log-probability that lies below this counts `1 + severity` times.
    thresholds: np.ndarray
    severity: float
    # [phrase, its last child or `NOTHING`, the next child or `CLOSE`]: whether the treebank hardly has that.
    # With `END` in place of a phrase, the last axis marks the unlikely roots.
    is_misfit: np.ndarray
    lacks_subject: np.ndarray  # [phrase, its last child]: whether a finite verb would have no subject there.
    is_finite: np.ndarray  # [actions]: whether the action reads a finite verb.
    cost: float  # Of a misfit, and of a finite verb with no subject.


class Network(NamedTuple):
    """The layers that score a state. Each matrix has its inputs along the first axis, and is `aligned`."""

    symbols: Symbols
    features: np.ndarray  # [symbol features, symbols, size]: what each value adds to the first layer.
    second: np.ndarray
    second_bias: np.ndarray
    output: np.ndarray
    output_bias: np.ndarray
    penalties: Penalties


class WordInputs(NamedTuple):
    """What one sentence's words contribute to the scores. It is computed once, before the search."""

    roles: np.ndarray  # [1 + words, word features, size]: what a word adds to the first layer in each role.
    # These two are [words + 1, symbols]: the log-probabilities of each word's tag, and then of the end.
    tag_prior: np.ndarray  # Given the words before it.
    tag_posterior: np.ndarray  # Given the word too.
    fragment_cost: float  # The penalty for ending in an unlikely root.


class Buffers(NamedTuple):
    """One search's scratch space for the layers' values, so that scoring allocates nothing."""

    first: np.ndarray
    second: np.ndarray
    logits: np.ndarray
    active_rows: np.ndarray  # The indices of a layer's positive inputs.
    active_values: np.ndarray


def aligned(array: np.ndarray) -> np.ndarray:
    """Copies an array as float32, with zeros after each row, so that every row fills whole cache lines."""
    floats_per_line = CACHE_LINE // FLOAT_BYTES
    width = array.shape[-1]
    padding = -width % floats_per_line
    shape = (*array.shape[:-1], width + padding)
    memory = np.zeros(np.prod(shape) + floats_per_line, np.float32)
    start = (-memory.ctypes.data % CACHE_LINE) // FLOAT_BYTES
    copy = memory[start : start + np.prod(shape)].reshape(shape)
    copy[..., :width] = array
    return copy


def new_buffers(network: Network) -> Buffers:
    """Returns zeroed scratch space for one search, sized for the layers of `network`."""
    hidden_size = network.second.shape[1]
    max_active = len(network.second) + ROWS_AT_ONCE
    return Buffers(
        first=aligned(np.zeros(hidden_size)),
        second=aligned(np.zeros(hidden_size)),
        logits=aligned(np.zeros(network.output.shape[1])),
        active_rows=np.zeros(max_active, np.uint64),
        active_values=np.zeros(max_active, np.float32),
    )


@jit_no_alloc
def _relu_linear(
    inputs: np.ndarray, weights: np.ndarray, bias: np.ndarray, buffers: Buffers, outputs: np.ndarray
) -> None:
    """Writes `relu(inputs) @ weights + bias` into `outputs`. Most inputs are cut to zero, and are skipped."""
    rows, values = buffers.active_rows, buffers.active_values
    count = np.uint64(0)
    for row in range(len(weights)):  # With no branch, since the processor could not predict it.
        rows[count] = row
        values[count] = inputs[row]
        count += np.uint64(inputs[row] > 0)
    for index in range(count, count + ROWS_AT_ONCE):  # Pads the last pass.
        rows[index] = 0
        values[index] = 0
    for column in range(len(bias)):
        outputs[column] = bias[column]
    for index in range(0, count, ROWS_AT_ONCE):
        w0 = weights[rows[index]]
        w1 = weights[rows[index + 1]]
        w2 = weights[rows[index + 2]]
        w3 = weights[rows[index + 3]]
        x0, x1, x2, x3 = values[index], values[index + 1], values[index + 2], values[index + 3]
        for unit in range(len(outputs)):
            outputs[unit] = outputs[unit] + x0 * w0[unit] + x1 * w1[unit] + x2 * w2[unit] + x3 * w3[unit]


@jit_no_alloc(forceinline=True)
def _add_to(total: np.ndarray, values: np.ndarray) -> None:
    for index in range(len(values)):
        total[index] += values[index]


@jit_no_alloc
def action_log_probs(
    network: Network,
    words: WordInputs,
    states: np.ndarray,
    state_id: int,
    buffers: Buffers,
    scores: np.ndarray,
) -> None:
    """Writes the network's log-probability of each action from a state into `scores` [symbols].

    An illegal action gets -inf.
    """
    symbol_features, word_features = transitions.state_features(states, state_id)
    first, logits = buffers.first, buffers.logits
    for unit in range(len(first)):
        first[unit] = 0
    for feature in range(len(symbol_features)):
        _add_to(first, network.features[feature, symbol_features[feature]])
    for role in range(len(word_features)):
        _add_to(first, words.roles[word_features[role], role])
    _relu_linear(first, network.second, network.second_bias, buffers, buffers.second)
    _relu_linear(buffers.second, network.output, network.output_bias, buffers, logits)

    # A log-softmax over the legal actions.
    has_item = states[state_id, ITEM] > 0
    has_phrase = states[state_id, DEPTH] > 0
    highest = np.float32(-np.inf)
    for action in range(len(scores)):
        is_legal = transitions.is_legal(network.symbols, has_item, has_phrase, action)
        scores[action] = logits[action] if is_legal else -np.inf
        highest = max(highest, scores[action])
    total = np.float32(0)
    for action in range(len(scores)):
        if scores[action] > -np.inf:
            total += np.exp(scores[action] - highest)
    log_total = np.log(total)
    for action in range(len(scores)):
        scores[action] = scores[action] - highest - log_total


@jit_no_alloc(forceinline=True)
def _apply_penalties(
    penalties: Penalties, symbols: Symbols, state: np.ndarray, fragment_cost: float, scores: np.ndarray
) -> None:
    """Subtracts the grammatical penalties from the scores of a state's actions."""
    thresholds, severity, is_misfit, lacks_subject, is_finite, cost = penalties
    for action in range(len(scores)):
        scores[action] += severity * min(scores[action] - thresholds[action], 0)
    if state[ITEM]:
        for action in range(symbols.first_phrase, len(scores)):
            scores[action] -= cost * is_misfit[action, NOTHING, state[ITEM]]
    elif lacks_subject[state[LABEL], state[LAST_CHILD]]:
        for action in range(symbols.first_phrase):
            scores[action] -= cost * is_finite[action]
    scores[ATTACH] -= cost * is_misfit[state[LABEL], state[LAST_CHILD], state[ITEM]]
    scores[CLOSE] -= cost * is_misfit[state[LABEL], state[LAST_CHILD], CLOSE]
    scores[END] -= fragment_cost * is_misfit[END, NOTHING, state[ITEM]]


@jit_no_alloc
def action_scores(
    network: Network,
    words: WordInputs,
    states: np.ndarray,
    state_id: int,
    buffers: Buffers,
    scores: np.ndarray,
) -> None:
    """Writes the score that the searches use for each action from a state into `scores` [symbols].

    That is the action's log-probability, less the penalties. An action that reads also gains the log of
    P(tag | next word) / P(tag). By Bayes' rule, that ratio is proportional to P(next word | tag).
    States that have the same `transitions.state_features` get the same scores.
    """
    action_log_probs(network, words, states, state_id, buffers, scores)
    _apply_penalties(network.penalties, network.symbols, states[state_id], words.fragment_cost, scores)
    prior = words.tag_prior[states[state_id, READ]]
    posterior = words.tag_posterior[states[state_id, READ]]
    for offset in range(network.symbols.first_phrase - END):
        scores[END + offset] += posterior[END + offset] - prior[END + offset]


@jit_no_alloc
def quickest_action(words: WordInputs, state: np.ndarray, scores: np.ndarray) -> int:
    """Returns the first action of the shortest way to read the next word, or to end the sentence.

    The searches never prune it, so they always reach a parse.
    """
    has_read_all = state[READ] == len(words.roles) - 1
    if state[DEPTH] and (state[ITEM] or has_read_all):
        return ATTACH if state[ITEM] else CLOSE
    quickest = END
    if scores[END] == -np.inf:
        for action in range(END, len(scores)):
            if scores[action] > scores[quickest]:
                quickest = action
    return quickest
