"""What lets the grammar refuse an analysis, beyond the network's own probabilities.

Trained on right analyses alone, the network gives nonsense about as much as a rare but sound repair. These
settings were chosen on `open`'s validation trees, and on the pairs of examples/garden-paths.csv.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from rllib_parse.envs.agenda.inventory import Inventory
from rllib_parse.envs.agenda.scoring import Refusals
from rllib_parse.envs.agenda.transitions import CLOSE, END, FIRST_TAG
from rllib_parse.envs.agenda.trees import FORMS, MARK, plain

LENIENCE, SEVERITY = -4.0, 0.5
RARE_CHILD, RARE_SISTER, MISFIT_COST = 0.004, 0.002, 6.0
# A text that ends in a full stop may be a phrase, but is seldom one of these.
UNLIKELY_ROOTS, FRAGMENT_COST = ("SBAR", "SQ", "SINV", "FRAG", "PRN", "UCP", "X"), 12.0
UNLIKELY_CLAUSES = ("S", f"S{MARK}gapped")  # With no verb, and with no subject.
SPELLING_SHARE = 0.15


def refusals_of(inventory: Inventory) -> Refusals:
    size, first_phrase = len(inventory.labels), inventory.symbols.first_phrase
    counts = np.zeros((size, size, size), np.float32)  # By phrase, its last child, and the next or `CLOSE`.
    *places, seen = np.array(inventory.sisters).T
    counts[tuple(places)] = seen
    # A function word's own tag counts with the treebank's tag that it refines.
    kinds = np.array(
        [
            plain(label) if place < first_phrase else f"({label}"
            for place, label in enumerate(inventory.labels)
        ]
    )
    same = (kinds == kinds[:, None]).astype(np.float32)
    triples = same @ counts @ same
    pairs, chances = counts.sum(1) @ same, (counts.sum(2) @ same)[:, :, None]
    is_odd_child = (pairs < RARE_CHILD * pairs.sum(0)) & (pairs < RARE_CHILD * counts.sum((1, 2))[:, None])
    is_odd_sister = triples + 1 < RARE_SISTER * np.minimum(chances, 10 * pairs[:, None])
    misfits = is_odd_child[:, None] | is_odd_sister
    bare = np.array(inventory.plain_labels)
    misfits[np.ix_(bare == "S", bare == "SBAR", (bare == ".") | (np.arange(size) == CLOSE))] = True
    misfits[:first_phrase] = False
    misfits[END] = [label in UNLIKELY_CLAUSES or plain(label) in UNLIKELY_ROOTS for label in inventory.labels]

    # A rare tag is unlikely in any state, which is no fault of this one.
    uses, lenience = counts.sum((0, 1))[FIRST_TAG:first_phrase] + 1, np.full(size, LENIENCE)
    lenience[FIRST_TAG:first_phrase] = np.log(uses / uses.sum()).clip(max=LENIENCE)
    is_finite = np.array([FORMS.get(plain(label)) == "finite" for label in inventory.labels])
    lacks_subject = np.array(
        [[_lacks_subject(one, last) for last in inventory.labels] for one in inventory.labels]
    )
    return Refusals(lenience, SEVERITY, misfits, lacks_subject, is_finite, MISFIT_COST)


def _lacks_subject(phrase: str, last_child: str) -> bool:
    """Treebanks that a parser made have such verbs often enough to pass for grammar."""
    if plain(phrase) in ("S", "SINV", "SQ", "SBAR"):
        return last_child in ("SBAR", f"SBAR{MARK}adverbial")
    return plain(last_child) in ("NP", "PP", "ADJP", "S", "SBAR", "VP", "NN", "NNS", "NNP")


def fragment_cost(words: Sequence[str]) -> float:
    return FRAGMENT_COST * (words[-1] == ".")


def doubt_past_forms(inventory: Inventory, words: Sequence[str], tags: np.ndarray) -> None:
    """Moves the split between past tense and participle towards what each word's spelling alone gives.

    A word's vector has gone down the garden path too, and leaves "raced" next to no chance as a participle.
    `tags` are log-probabilities, [words, symbols].
    """
    if not {"VBD", "VBN"} <= set(inventory.tags):
        return
    both = [inventory.labels.index(tag) for tag in ("VBD", "VBN")]
    uses = np.array([inventory.past_forms.get(word.lower(), (0, 0)) for word in words]) + 0.5
    by_spelling = logsumexp(tags[:, both], 1, keepdims=True) + np.log(uses / uses.sum(1, keepdims=True))
    tags[:, both] = np.logaddexp(
        np.log1p(-SPELLING_SHARE) + tags[:, both], np.log(SPELLING_SHARE) + by_spelling
    )
