"""How a parse is scored against the treebank's tree.

Brackets as EVALB counts them under COLLINS.prm, the parameters of published scores.
"""

import re
from collections import Counter
from itertools import accumulate
from typing import TypeVar

import numpy as np

from rllib_parse.core.metrics import Metrics, Score
from rllib_parse.data.tree import Tree

EVALB_TALLIES = ("evalb_matched", "evalb_built", "evalb_gold")
DELETED = frozenset({"TOP", "-NONE-", ",", ":", "``", "''", "."})
SAME_LABELS = {"PRT": "ADVP"}


def evalb_tallies(gold: Tree, tree: Tree | None) -> tuple[int, int, int]:
    """The gold tags say which words are punctuation. With no tree, no bracket has been built."""
    kept = [0, *accumulate(tag not in DELETED for tag in _tags(gold))]
    wanted, built = (_brackets(one, kept) for one in (gold, tree))
    return (wanted & built).total(), built.total(), wanted.total()


def _tags(tree: Tree) -> list[str]:
    tags, open_labels = [], []
    for node in tree.walk():
        if isinstance(node, Tree):
            open_labels.append(node.label)
        elif node is None:
            open_labels.pop()
        else:
            tags.append(open_labels[-1])
    return tags


def _brackets(tree: Tree | None, kept: list[int]) -> Counter[tuple[str, int, int]]:
    """`kept` has, for each boundary, the words before it that count."""
    found: Counter[tuple[str, int, int]] = Counter()
    for (label, start, end), count in tree.brackets().items() if tree else ():
        bare = re.split("[-=]", label)[0]
        if bare not in DELETED and kept[start] < kept[end]:
            found[SAME_LABELS.get(bare, bare), kept[start], kept[end]] += count
    return found


Number = TypeVar("Number", float, np.ndarray)
BRACKET_TALLIES = ("matched", "built", "gold")


def bracket_tallies(gold: Counter[tuple[str, int, int]], tree: Tree | None) -> tuple[int, int, int]:
    """The `BRACKET_TALLIES` of one sentence. With no tree, no bracket has been built."""
    built = tree.brackets() if tree else gold - gold
    return (gold & built).total(), built.total(), gold.total()


def f1(matched: Number, built: Number, gold: Number) -> Number:
    return 2 * matched / (built + gold)


METRICS = Metrics(
    (Score("f1", BRACKET_TALLIES, f1), Score("evalb_f1", EVALB_TALLIES, f1)), counts=("gave_up",)
)
