"""What the searcher's model believes after each word, and how far each word moves that belief."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rllib_parse.corpora.tree import Tree
from rllib_parse.families.agenda.agenda import Words
from rllib_parse.families.agenda.beam import Ways, Width, ways_by_word
from rllib_parse.families.agenda.generator import Generative
from rllib_parse.families.agenda.transitions import ACTION, PARENT
from rllib_parse.families.agenda.trees import plain
from rllib_parse.reading.base.protocol import Analysis

# Of the Rényi divergence. On the pairs of examples/garden-paths.csv, orders 1 and 2 made reduced relatives
# too easy beside NP/Z.
ORDER = 5
WIDTH = Width()
FOLLOWED, SHOWN = 8, 5  # Derivations of each analysis; and trees, of which several derivations may make one.
logsumexp = np.logaddexp.reduce  # SciPy's spends far longer on its checks than on so few numbers.


class Beliefs(NamedTuple):
    """Each is by token, and then for the sentence's end. The numbers are bits."""

    updates: np.ndarray
    surprisals: np.ndarray
    entropies: np.ndarray
    tags: list[str]


def beliefs_of(model: Generative, tokens: Sequence[str], vectors: bytes, width: Width = WIDTH) -> Beliefs:
    words, inner = _words(model, tokens, vectors), np.zeros(1)
    nats, tags = [], []
    for read, ways in enumerate(ways_by_word(model.network, words, width)):
        actions, logs = ways.table[ways.states, ACTION], ways.scores - logsumexp(ways.scores)
        chances = np.exp(logs)
        # An analysis stands for many derivations, and `inner` is the entropy among those.
        within, masses = chances * (inner[ways.origins] - logs), np.bincount(ways.analyses, chances)
        inner = np.bincount(ways.analyses, within) / masses + np.log(masses)
        surprisal = -logsumexp(ways.scores + words.before[read, actions])
        nats.append((_divergence(ways, chances), surprisal, within.sum()))
        by_tag: dict[str, float] = defaultdict(float)
        for action in np.unique(actions).tolist():
            by_tag[plain(model.inventory.labels[action])] += chances[actions == action].sum()
        tags.append(max(by_tag, key=by_tag.__getitem__))
    updates, surprisals, entropies = np.array(nats).T.clip(min=0) / math.log(2)
    return Beliefs(updates, surprisals, entropies, tags)


def _words(model: Generative, tokens: Sequence[str], vectors: bytes) -> Words:
    """The beam is wide enough to keep a participle at its own small probability."""
    return model.words(tokens, vectors, doubts_past_forms=False)


def _divergence(ways: Ways, chances: np.ndarray) -> float:
    """Of the belief in the earlier analyses after the word, from that before it."""
    after = np.bincount(ways.origins, chances)
    [alive] = after.nonzero()
    return logsumexp(ORDER * np.log(after[alive]) - (ORDER - 1) * ways.before[alive]) / (ORDER - 1)


def leading_analyses(
    model: Generative, tokens: Sequence[str], vectors: bytes, width: Width = WIDTH
) -> list[list[Analysis]]:
    """By token, the likeliest trees over the tokens so far. The last token's are finished."""
    best = np.array([[0.0] + [-np.inf] * (FOLLOWED - 1)])  # [analyses, FOLLOWED]: log-probabilities.
    history: list[tuple[Ways, np.ndarray]] = []
    found = []
    for ways in ways_by_word(model.network, _words(model, tokens, vectors), width):
        steps = ways.scores - logsumexp(ways.scores) - ways.before[ways.origins]
        best, pointers = _best_of_each((steps[:, None] + best[ways.origins]).ravel(), ways.analyses)
        history.append((ways, pointers))
        chances: dict[Tree, float] = defaultdict(float)
        for place in np.argsort(-best, None, kind="stable")[:FOLLOWED].tolist():
            if chance := math.exp(best.flat[place]):
                actions = _derivation(history, *divmod(place, FOLLOWED))
                chances[_nested(model.inventory.built_by(actions, tokens))] += chance
        ranked = sorted(chances, key=chances.__getitem__, reverse=True)
        found.append([Analysis(tree, math.log2(chances[tree])) for tree in ranked[:SHOWN]])
    return [*found[:-2], found[-1]]


def _best_of_each(logs: np.ndarray, analyses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[analyses, FOLLOWED]: the highest of `logs` [ways * FOLLOWED], and their places."""
    owners = analyses.repeat(FOLLOWED)
    order = np.lexsort((-logs, owners))
    places = order[owners[order].searchsorted(np.arange(owners.max() + 1))[:, None] + np.arange(FOLLOWED)]
    return logs[places], places


def _derivation(history: list[tuple[Ways, np.ndarray]], analysis: int, rank: int) -> list[int]:
    actions = []
    for ways, pointers in reversed(history):
        way, rank = divmod(pointers[analysis, rank], FOLLOWED)
        analysis, state = ways.origins[way], ways.states[way]
        while state != ways.sources[analysis]:
            actions.append(int(ways.table[state, ACTION]))
            state = ways.table[state, PARENT]
    return actions[::-1]


def _nested(stack: list[Tree]) -> Tree:
    """Each open phrase has the next as its last child, though more may yet come between them."""
    *outer, tree = stack
    for label, children in reversed(outer):
        tree = Tree(label, (*children, tree))
    return tree
