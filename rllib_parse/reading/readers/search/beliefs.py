"""The measures that come from the beam search: belief update, surprisal, entropy, depth and tags."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rllib_parse.envs.agenda.beam import BeamWidth, Extensions, beam_search
from rllib_parse.envs.agenda.generator import GenerativeModel
from rllib_parse.envs.agenda.inventory import Inventory
from rllib_parse.envs.agenda.transitions import ACTION
from rllib_parse.reading.readers.search.depth import embedding_depths, embedding_rules
from rllib_parse.reading.readers.search.derivations import Derivations, DerivationTracker

# On the pairs of examples/garden-paths.csv, orders 1 and 2 made reduced relatives too easy beside NP/Z.
RENYI_ORDER = 5
DEFAULT_WIDTH = BeamWidth()


class Beliefs(NamedTuple):
    """A sentence's measures. Each has an entry for each token, and then one for the sentence's end."""

    updates: np.ndarray  # In bits: how far the token moves belief among the analyses before it.
    surprisals: np.ndarray  # In bits: the syntactic surprisal.
    entropies: np.ndarray  # In bits, over the derivations so far.
    depths: np.ndarray  # The expected embedding depth as the token is read.
    tags: list[str]  # The likeliest tag as the token is read.
    derivations: list[Derivations]


def compute_beliefs(
    model: GenerativeModel, tokens: Sequence[str], vectors: bytes, width: BeamWidth = DEFAULT_WIDTH
) -> Beliefs:
    """Runs the beam over a sentence, and returns all that the table, the trees and the viewer need of it."""
    # The beam is wide enough to keep a participle at its own small probability, without smoothing.
    words = model.words(tokens, vectors, smooth_past_forms=False)
    rules = embedding_rules(model.inventory)
    tracker = DerivationTracker()
    inner_entropies = np.zeros(1)  # By analysis: the entropy among the derivations that were merged into it.
    measures = []  # In nats.
    tags, depths = [], []
    for position, extensions in enumerate(beam_search(model.network, words, width)):
        actions = extensions.states[extensions.state_ids, ACTION]
        log_probs = extensions.scores - _logsumexp(extensions.scores)
        probs = np.exp(log_probs)

        # By the chain rule, these sum to the entropy over all derivations.
        entropy_terms = probs * (inner_entropies[extensions.origins] - log_probs)
        masses = np.bincount(extensions.merged_into, probs)
        inner_entropies = np.bincount(extensions.merged_into, entropy_terms) / masses + np.log(masses)

        # The scores were divided by the tag's prior. Without that, they sum to the parser's probability of
        # the next tag, averaged over the tags that the word may have.
        surprisal = -_logsumexp(extensions.scores + words.tag_prior[position, actions])
        measures.append((_belief_update(extensions, probs), surprisal, entropy_terms.sum()))
        tags.append(_likeliest_tag(model.inventory, actions, probs))
        depths.append(probs @ embedding_depths(rules, extensions.states, extensions.state_ids))
        tracker.add(extensions, log_probs)
    updates, surprisals, entropies = np.array(measures).T.clip(min=0) / math.log(2)
    return Beliefs(updates, surprisals, entropies, np.array(depths), tags, tracker.finish())


def _belief_update(extensions: Extensions, probs: np.ndarray) -> float:
    """Returns the Rényi divergence of the belief in the earlier analyses after a word from that before it."""
    posterior = np.bincount(extensions.origins, probs)
    [survivors] = posterior.nonzero()
    log_prior = extensions.beam.log_probs[survivors]
    log_terms = RENYI_ORDER * np.log(posterior[survivors]) - (RENYI_ORDER - 1) * log_prior
    return _logsumexp(log_terms) / (RENYI_ORDER - 1)


def _likeliest_tag(inventory: Inventory, actions: np.ndarray, probs: np.ndarray) -> str:
    """Returns the treebank's tag that has the most probability, summed over its refinements."""
    tag_probs: dict[str, float] = defaultdict(float)
    for tag, prob in zip(inventory.base_labels, np.bincount(actions, probs).tolist(), strict=False):
        tag_probs[tag] += prob
    return max(tag_probs, key=tag_probs.__getitem__)


def _logsumexp(values: np.ndarray) -> float:
    """Replaces SciPy's, which spends far longer on its checks than on so few numbers."""
    highest = values.max()
    return highest + math.log(np.exp(values - highest).sum())
