"""F1 on held-out trees, with its bootstrap."""

from collections.abc import Iterable

import numpy as np

from rllib_parse.corpora.tree import Tree
from rllib_parse.corpora.treebank.scores import BRACKET_TALLIES, bracket_tallies, f1
from rllib_parse.evaluation.intervals import interval, sum_resamples

SHORT = 20  # The most tokens in a sentence that counts as short, which a PCFG can parse.


def bounds(resamples: np.ndarray) -> dict[str, float]:
    _, low, high = interval(resamples)
    return {"low": low, "high": high}


def f1_resamples(pairs: Iterable[tuple[Tree, Tree | None]]) -> np.ndarray:
    tallies = np.array([bracket_tallies(gold.brackets(), tree) for gold, tree in pairs], float)
    with np.errstate(invalid="ignore"):
        return f1(*sum_resamples(tallies.reshape(-1, len(BRACKET_TALLIES))).T)
