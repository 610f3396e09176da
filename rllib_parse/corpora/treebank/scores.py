"""How a parse is scored against the treebank's tree."""

from collections import Counter
from typing import TypeVar

import numpy as np

from rllib_parse.core.metrics import Metrics, Score
from rllib_parse.corpora.tree import Tree
from rllib_parse.corpora.treebank.evalb import EVALB_TALLIES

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
