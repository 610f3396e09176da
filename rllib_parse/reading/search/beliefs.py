"""What the searcher's model believes after each word, and how far each word moves that belief."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rllib_parse.families.agenda.beam import Ways, Width, ways_by_word
from rllib_parse.families.agenda.generator import Generative
from rllib_parse.families.agenda.transitions import ACTION
from rllib_parse.reading.search.derivations import Derivations, DerivationTracker

# Of the Rényi divergence. On the pairs of examples/garden-paths.csv, orders 1 and 2 made reduced relatives
# too easy beside NP/Z.
ORDER = 5
WIDTH = Width()


class Beliefs(NamedTuple):
    """Each is by token, and then for the sentence's end. The numbers are bits."""

    updates: np.ndarray
    surprisals: np.ndarray
    entropies: np.ndarray
    tags: list[str]
    derivations: list[Derivations]


def beliefs_of(model: Generative, tokens: Sequence[str], vectors: bytes, width: Width = WIDTH) -> Beliefs:
    """Runs the beam over a sentence, and keeps all that the table, the trees and the viewer need of it."""
    # The beam is wide enough to keep a participle at its own small probability.
    words = model.words(tokens, vectors, doubts_past_forms=False)
    inner, tracker, nats, tags = np.zeros(1), DerivationTracker(), [], []
    for read, ways in enumerate(ways_by_word(model.network, words, width)):
        actions, logs = ways.table[ways.states, ACTION], ways.scores - _logsumexp(ways.scores)
        chances = np.exp(logs)
        # An analysis stands for many derivations, and `inner` is the entropy among those.
        within, masses = chances * (inner[ways.origins] - logs), np.bincount(ways.analyses, chances)
        inner = np.bincount(ways.analyses, within) / masses + np.log(masses)
        surprisal = -_logsumexp(ways.scores + words.before[read, actions])
        nats.append((_divergence(ways, chances), surprisal, within.sum()))
        by_tag: dict[str, float] = defaultdict(float)
        for label, chance in zip(
            model.inventory.plain_labels, np.bincount(actions, chances).tolist(), strict=False
        ):
            by_tag[label] += chance
        tags.append(max(by_tag, key=by_tag.__getitem__))
        tracker.add(ways, logs)
    updates, surprisals, entropies = np.array(nats).T.clip(min=0) / math.log(2)
    return Beliefs(updates, surprisals, entropies, tags, tracker.finish())


def _logsumexp(logs: np.ndarray) -> float:
    """SciPy's spends far longer on its checks than on so few numbers."""
    highest = logs.max()
    return highest + math.log(np.exp(logs - highest).sum())


def _divergence(ways: Ways, chances: np.ndarray) -> float:
    """Of the belief in the earlier analyses after the word, from that before it."""
    after = np.bincount(ways.origins, chances)
    [alive] = after.nonzero()
    return _logsumexp(ORDER * np.log(after[alive]) - (ORDER - 1) * ways.before[alive]) / (ORDER - 1)
