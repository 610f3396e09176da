"""Labelled-bracket F1 of a parse against the treebank's tree, counted in two ways.

`f1` compares all the brackets as they stand. `evalb_f1` counts as EVALB does under COLLINS.prm, the
parameters of published scores: it ignores punctuation and function tags. Both are computed from *tallies*,
the counts of matched, built and gold brackets, which are summed over sentences before the ratio is taken.
"""

import re
from collections import Counter
from itertools import accumulate
from typing import TypeVar

import numpy as np

from rllib_parse.core.metrics import Metrics, Score
from rllib_parse.data.tree import Brackets, Tree

BRACKET_TALLIES = ("matched", "built", "gold")
EVALB_TALLIES = ("evalb_matched", "evalb_built", "evalb_gold")
EVALB_DELETED_LABELS = frozenset({"TOP", "-NONE-", ",", ":", "``", "''", "."})
EVALB_EQUAL_LABELS = {"PRT": "ADVP"}
Number = TypeVar("Number", float, np.ndarray)


def f1(matched: Number, built: Number, gold: Number) -> Number:
    """Returns the harmonic mean of precision, `matched / built`, and recall, `matched / gold`."""
    return 2 * matched / (built + gold)


METRICS = Metrics(
    (Score("f1", BRACKET_TALLIES, f1), Score("evalb_f1", EVALB_TALLIES, f1)), counts=("gave_up",)
)


def bracket_tallies(gold: Brackets, tree: Tree | None) -> tuple[int, int, int]:
    """Returns one sentence's counts of matched, built and gold brackets. `tree` is None if parsing failed."""
    return _tallies(gold, tree.brackets() if tree else Counter())


def evalb_tallies(gold: Tree, tree: Tree | None) -> tuple[int, int, int]:
    """Returns the same counts as EVALB would. The gold tree's tags decide which words are punctuation."""
    positions = [0, *accumulate(tag not in EVALB_DELETED_LABELS for tag in _tags(gold))]
    built = _evalb_brackets(tree, positions) if tree else Counter()
    return _tallies(_evalb_brackets(gold, positions), built)


def _tallies(gold: Brackets, built: Brackets) -> tuple[int, int, int]:
    return (gold & built).total(), built.total(), gold.total()


def _tags(tree: Tree) -> list[str]:
    """Returns the label directly above each word."""
    tags, open_labels = [], []
    for node in tree.walk():
        if isinstance(node, Tree):
            open_labels.append(node.label)
        elif node is None:
            open_labels.pop()
        else:
            tags.append(open_labels[-1])
    return tags


def _evalb_brackets(tree: Tree, positions: list[int]) -> Brackets:
    """Returns the brackets that EVALB counts. `positions` renumbers word boundaries to skip punctuation."""
    brackets: Brackets = Counter()
    for (label, start, end), count in tree.brackets().items():
        category = re.split("[-=]", label)[0]
        if category not in EVALB_DELETED_LABELS and positions[start] < positions[end]:
            brackets[EVALB_EQUAL_LABELS.get(category, category), positions[start], positions[end]] += count
    return brackets
