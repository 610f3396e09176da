"""Grammatical penalties and corrections, which are applied on top of the network's probabilities.

The network is trained only on correct analyses, so it gives an ungrammatical one about as much probability as
a rare but sound repair. The settings here were chosen on `open`'s validation trees, and on the pairs of
examples/garden-paths.csv. They assume Penn Treebank labels.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from rllib_parse.envs.agenda.inventory import Inventory
from rllib_parse.envs.agenda.scoring import Penalties
from rllib_parse.envs.agenda.transitions import CLOSE, END, FIRST_TAG
from rllib_parse.envs.agenda.trees import MARK, VERB_FORMS, base_label

THRESHOLD = -4.0  # The part of a log-probability that lies below this counts `1 + SEVERITY` times.
SEVERITY = 0.5
RARE_CHILD = 0.004  # The share below which a child is a misfit in a phrase.
RARE_SISTER = 0.002  # The share below which a child is a misfit after a certain sister.
MISFIT_COST = 6.0  # In nats.
# A text that ends in a full stop may be a phrase, but is seldom one of these.
UNLIKELY_ROOTS = ("SBAR", "SQ", "SINV", "FRAG", "PRN", "UCP", "X")
UNLIKELY_CLAUSES = ("S", f"S{MARK}gapped")  # With no verb, and with no subject.
FRAGMENT_COST = 12.0  # In nats, for such a root.
SPELLING_SHARE = 0.15  # The weight of a word's own counts in the choice between past tense and participle.


def build_penalties(inventory: Inventory) -> Penalties:
    """Builds the tables of penalties from the treebank's counts of adjacent children."""
    labels = inventory.labels
    # [phrase, a child or `NOTHING`, the next child or `CLOSE`]
    counts = np.zeros((len(labels),) * 3, np.float32)
    phrases, children, next_children, frequencies = np.array(inventory.sisters).T
    counts[phrases, children, next_children] = frequencies

    # A rare tag is unlikely in every state, which says nothing against any one state. Its threshold is lower.
    tags = slice(FIRST_TAG, inventory.symbols.first_phrase)
    tag_counts = counts.sum((0, 1))[tags] + 1
    thresholds = np.full(len(labels), THRESHOLD)
    thresholds[tags] = np.log(tag_counts / tag_counts.sum()).clip(max=THRESHOLD)

    return Penalties(
        thresholds=thresholds,
        severity=SEVERITY,
        is_misfit=_find_misfits(inventory, counts),
        lacks_subject=np.array([[_lacks_subject(phrase, child) for child in labels] for phrase in labels]),
        is_finite=np.array([VERB_FORMS.get(base_label(label)) == "finite" for label in labels]),
        cost=MISFIT_COST,
    )


def _find_misfits(inventory: Inventory, counts: np.ndarray) -> np.ndarray:
    """Returns `Penalties.is_misfit`, from counts of the same shape."""
    labels, first_phrase = inventory.labels, inventory.symbols.first_phrase
    # The counts of tags that refine the same treebank tag are pooled. A bracket keeps phrases apart.
    pools = np.array([*inventory.base_labels[:first_phrase], *(f"({label}" for label in inventory.phrases)])
    same_pool = (pools == pools[:, None]).astype(np.float32)
    triple_counts = same_pool @ counts @ same_pool
    child_counts = counts.sum(1) @ same_pool  # [phrase, next child]
    sister_counts = counts.sum(2) @ same_pool  # [phrase, last child]

    is_rare_for_child = child_counts < RARE_CHILD * child_counts.sum(0)
    is_rare_for_phrase = child_counts < RARE_CHILD * counts.sum((1, 2))[:, None]
    opportunities = np.minimum(sister_counts[:, :, None], 10 * child_counts[:, None])
    is_rare_sister = triple_counts + 1 < RARE_SISTER * opportunities
    is_misfit = (is_rare_for_child & is_rare_for_phrase)[:, None] | is_rare_sister

    # A clause that ends right after a subordinate clause is taken to lack its main clause.
    base_labels = np.array(inventory.base_labels)
    ends_clause = (base_labels == ".") | (np.arange(len(labels)) == CLOSE)
    is_misfit[np.ix_(base_labels == "S", base_labels == "SBAR", ends_clause)] = True

    is_misfit[:first_phrase] = False
    is_misfit[END] = [label in UNLIKELY_CLAUSES or base_label(label) in UNLIKELY_ROOTS for label in labels]
    return is_misfit


def _lacks_subject(phrase: str, last_child: str) -> bool:
    """Returns whether a finite verb that came next in this phrase would have no subject.

    This is a rule and not a count, because treebanks that a parser made have many such verbs.
    """
    if base_label(phrase) in ("S", "SINV", "SQ", "SBAR"):
        return last_child in ("SBAR", f"SBAR{MARK}adverbial")
    return base_label(last_child) in ("NP", "PP", "ADJP", "S", "SBAR", "VP", "NN", "NNS", "NNP")


def fragment_cost(words: Sequence[str]) -> float:
    """Returns the penalty for giving this sentence an unlikely root."""
    return FRAGMENT_COST if words[-1] == "." else 0.0


def smooth_past_forms(inventory: Inventory, words: Sequence[str], tag_log_probs: np.ndarray) -> None:
    """Moves each word's split between past tense and participle towards that word's counts, in place.

    The language model goes down the garden path too, so its vector for "raced" leaves the participle almost
    no probability. `tag_log_probs` is [words, symbols].
    """
    if not {"VBD", "VBN"} <= set(inventory.tags):
        return
    past_tags = [inventory.labels.index(tag) for tag in ("VBD", "VBN")]
    counts = np.array([inventory.past_forms.get(word.lower(), (0, 0)) for word in words]) + 0.5
    by_network = tag_log_probs[:, past_tags]
    by_spelling = logsumexp(by_network, 1, keepdims=True) + np.log(counts / counts.sum(1, keepdims=True))
    tag_log_probs[:, past_tags] = np.logaddexp(
        np.log1p(-SPELLING_SHARE) + by_network, np.log(SPELLING_SHARE) + by_spelling
    )
