"""The embedding depth of a parser state: how many separate pieces of tree a left-corner parser must hold.

The searcher's stack has every open phrase, so it also grows with right branching. An arc-eager parser
(Resnik 1992) joins a phrase to the one outside it if it will end that one. Here each pair is joined unless
its labels show that the outer phrase needs more afterwards. The depth is thus the least that the analysis
allows, and needs no later word. The rules assume Penn Treebank labels.
"""

from typing import NamedTuple

import numpy as np

from rllib_parse.envs.agenda.inventory import Inventory
from rllib_parse.envs.agenda.transitions import (
    BELOW,
    CHILD_BEFORE,
    DEPTH,
    FIRST_CHILD,
    ITEM,
    LABEL,
    LAST_CHILD,
    NOTHING,
)
from rllib_parse.envs.agenda.trees import MARK
from rllib_parse.reading.readers.heads import (
    ADJECTIVES,
    ADVERBS,
    CLAUSES,
    NOUN_PHRASES,
    SUBORDINATE_CLAUSES,
    VERBS,
)
from rllib_parse.utils.compiled import jit

PREMODIFIERS = ADJECTIVES | {"DT", "PRP$"}  # After one of these, a noun phrase still lacks its noun.
# Words that may stand in a clause without beginning a phrase. Punctuation is added to them.
LOOSE_WORDS = ADVERBS | {"CC", "HYPH", "NFP", "UH"}


class EmbeddingRules(NamedTuple):
    """Tables that tell when a constituent cannot end the open phrase outside it. They are by symbol."""

    is_subject: np.ndarray  # [inner]: a subject never can, since its verb must follow.
    # [outer, child]: whether the child leaves the phrase still without its predicate, clause or noun.
    leaves_waiting: np.ndarray
    interrupts: np.ndarray  # [outer, inner]: whether the inner one cannot be what the outer one waits for.


def embedding_rules(inventory: Inventory) -> EmbeddingRules:
    """Builds the tables for a searcher's symbols."""
    labels = np.array(inventory.base_labels)
    is_phrase = np.arange(len(labels)) >= inventory.symbols.first_phrase

    def among(names: frozenset[str]) -> np.ndarray:
        return np.isin(labels, list(names))

    is_mark = ~is_phrase & np.array([not label[:1].isalpha() and label != "$" for label in labels])
    is_predicate = among(CLAUSES | VERBS | {"VP"})
    delays_predicate = ~(is_predicate | among(LOOSE_WORDS) | is_mark)
    is_absent = np.arange(len(labels)) == NOTHING  # Stands for a child that the phrase does not have.

    leaves_waiting, interrupts = np.zeros((2, len(labels), len(labels)), bool)
    leaves_waiting[among(CLAUSES)] = ~among(CLAUSES | {"VP"})
    leaves_waiting[among(SUBORDINATE_CLAUSES)] = ~among(CLAUSES | SUBORDINATE_CLAUSES)
    interrupts[among(CLAUSES | SUBORDINATE_CLAUSES)] = delays_predicate
    leaves_waiting[among(NOUN_PHRASES)] = among(PREMODIFIERS) | is_absent
    interrupts[among(NOUN_PHRASES)] = is_phrase
    is_subject = np.array([label.endswith(f"{MARK}subject") for label in inventory.labels])
    return EmbeddingRules(is_subject, leaves_waiting, interrupts)


@jit(nogil=True)
def embedding_depths(rules: EmbeddingRules, states: np.ndarray, state_ids: np.ndarray) -> np.ndarray:
    """Returns the depth, from 1, of each of the states `state_ids`, which have just read a token."""
    depths = np.ones(len(state_ids))
    for index in range(len(state_ids)):
        state_id = state_ids[index]
        inner = states[state_id, ITEM]
        while states[state_id, DEPTH]:
            outer = states[state_id, LABEL]
            is_waiting = (
                rules.leaves_waiting[outer, states[state_id, FIRST_CHILD]]
                and rules.leaves_waiting[outer, states[state_id, CHILD_BEFORE]]
                and rules.leaves_waiting[outer, states[state_id, LAST_CHILD]]
            )
            if rules.is_subject[inner] or (is_waiting and rules.interrupts[outer, inner]):
                depths[index] += 1
            inner = outer
            state_id = states[state_id, BELOW]
    return depths
