"""Tracks the likeliest derivations through a beam search, and builds their trees after any word.

The beam merges equivalent derivations into one analysis, so it cannot give a tree by itself. Here each
analysis keeps its `TOP_K` best derivations, as in k-best Viterbi. A derivation's id at a word is
`extension * TOP_K + rank`: its last extension, and the rank of the derivation that this extends among those
of the extension's origin.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rllib_parse.data.tree import Tree
from rllib_parse.envs.agenda.beam import Extensions
from rllib_parse.envs.agenda.inventory import Inventory
from rllib_parse.envs.agenda.transitions import ACTION, PARENT
from rllib_parse.reading.readers.protocol import Analysis
from rllib_parse.utils.compiled import jit

TOP_K = 8
MAX_TREES = 5  # Fewer than `TOP_K`, since several derivations may give the same tree.


class Derivations(NamedTuple):
    """The likeliest derivations after one word, by id."""

    probs: dict[int, float]  # Of the `TOP_K` likeliest, given the words so far.
    # For each of those, and each that a later one extends: its id at the word before, and its actions since.
    back_pointers: dict[int, tuple[int, list[int]]]


class DerivationTracker:
    """Follows one sentence's beam word by word, and keeps the best derivations of each analysis."""

    def __init__(self) -> None:
        # Both are [analyses, TOP_K]. Before the first word there is one derivation.
        self._log_probs = np.array([[0.0] + [-np.inf] * (TOP_K - 1)])
        self._ids = np.zeros((1, TOP_K), np.int64)
        # By word: its extensions, `_ids` before it, and `Derivations.probs`.
        self._history: list[tuple[Extensions, np.ndarray, dict[int, float]]] = []

    def add(self, extensions: Extensions, log_probs: np.ndarray) -> None:
        """Advances by one word. `log_probs` are those of the extensions, given that word."""
        origins, merged_into = extensions.origins, extensions.merged_into
        increments = log_probs - extensions.beam.log_probs[origins]

        # The best derivations over the whole beam, and then the best of each new analysis.
        single_group = np.zeros_like(merged_into)
        [best_log_probs], [best_ids] = _top_derivations(self._log_probs, origins, increments, single_group, 1)
        best = zip(best_ids.tolist(), np.exp(best_log_probs).tolist(), strict=True)
        probs = {derivation: prob for derivation, prob in best if prob}
        self._history.append((extensions, self._ids, probs))
        self._log_probs, self._ids = _top_derivations(
            self._log_probs, origins, increments, merged_into, merged_into.max() + 1
        )

    def finish(self) -> list[Derivations]:
        """Returns the derivations by word. They hold none of the beam's states, which take megabytes."""
        by_word = []
        extended_later: set[int] = set()
        for extensions, previous_ids, probs in reversed(self._history):
            back_pointers = {}
            for derivation in extended_later | probs.keys():
                extension, rank = divmod(derivation, TOP_K)
                previous = previous_ids.item(extensions.origins[extension], rank)
                back_pointers[derivation] = previous, _extension_actions(extensions, extension)
            by_word.append(Derivations(probs, back_pointers))
            extended_later = {previous for previous, _ in back_pointers.values()}
        return by_word[::-1]


@jit(nogil=True)
def _top_derivations(
    previous_log_probs: np.ndarray,
    origins: np.ndarray,
    increments: np.ndarray,
    groups: np.ndarray,
    group_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the log-probabilities and the ids of each group's best derivations, both [groups, TOP_K].

    `previous_log_probs` is [analyses, TOP_K], best first. The next three are by extension: the analysis that
    it extends, what it adds to the log-probability, and its group.
    """
    log_probs = np.full((group_count, TOP_K), -np.inf)
    ids = np.zeros((group_count, TOP_K), np.int64)
    for extension in range(len(origins)):
        group = groups[extension]
        for rank in range(TOP_K):
            log_prob = increments[extension] + previous_log_probs[origins[extension], rank]
            new_rank = TOP_K - 1
            if log_prob <= log_probs[group, new_rank]:
                break
            while new_rank and log_prob > log_probs[group, new_rank - 1]:
                log_probs[group, new_rank] = log_probs[group, new_rank - 1]
                ids[group, new_rank] = ids[group, new_rank - 1]
                new_rank -= 1
            log_probs[group, new_rank] = log_prob
            ids[group, new_rank] = extension * TOP_K + rank
    return log_probs, ids


def _extension_actions(extensions: Extensions, extension: int) -> list[int]:
    origin_state = extensions.beam.state_ids.item(extensions.origins[extension])
    state_id = extensions.state_ids.item(extension)
    actions = []
    while state_id != origin_state:
        actions.append(extensions.states.item(state_id, ACTION))
        state_id = extensions.states.item(state_id, PARENT)
    return actions[::-1]


def likeliest_trees(
    inventory: Inventory, tokens: Sequence[str], by_word: Sequence[Derivations], read: int
) -> list[Analysis]:
    """Returns the likeliest trees over the first `read` tokens.

    If those are all the tokens, and `by_word` has the entry for the sentence's end, the trees are complete.
    """
    last = len(by_word) - 1 if read == len(tokens) else read - 1
    tree_probs: dict[Tree, float] = defaultdict(float)
    for derivation, prob in by_word[last].probs.items():
        actions: list[int] = []
        for derivations in by_word[last::-1]:
            derivation, word_actions = derivations.back_pointers[derivation]
            actions[:0] = word_actions
        tree_probs[_stack_as_tree(inventory.stack_after(actions, tokens))] += prob
    ranked = sorted(tree_probs, key=tree_probs.__getitem__, reverse=True)
    return [Analysis(tree, math.log2(tree_probs[tree])) for tree in ranked[:MAX_TREES]]


def _stack_as_tree(stack: list[Tree]) -> Tree:
    """Makes each phrase on a stack the last child of the one before, though more may yet come between."""
    *outer, tree = stack
    for label, children in reversed(outer):
        tree = Tree(label, (*children, tree))
    return tree
