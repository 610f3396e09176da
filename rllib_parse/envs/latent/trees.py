"""Binary trees, as their joins: rows of a phrase's start, its right child's start, and its stop."""

from collections.abc import Sequence

import numpy as np

from rllib_parse.data.tree import Tree
from rllib_parse.envs.latent import stepping
from rllib_parse.envs.latent.example import REDUCED, SHIFTED

PHRASE_LABEL = "X"


def joins_of(actions: str) -> np.ndarray:
    return stepping.joins_of(np.frombuffer(actions.encode(), np.uint8) - ord(SHIFTED))


def actions_of(joins: np.ndarray, length: int) -> str:
    closed = np.bincount(joins[:, 2], minlength=length + 1)[1:]
    return "".join(SHIFTED + REDUCED * count for count in closed.tolist())


def inner_spans(joins: np.ndarray, first_length: int, length: int) -> set[tuple[int, int]]:
    """A whole text is in every tree, and so is left out."""
    return {(start, stop) for start, _, stop in joins.tolist()} - {(0, first_length), (first_length, length)}


def reach_of(joins: np.ndarray, length: int) -> np.ndarray:
    """[words]: where the longest phrase that starts at each word stops."""
    reach = np.arange(1, length + 1, dtype=np.int32)
    np.maximum.at(reach, joins[:, 0], joins[:, 2])
    return reach


def tallies(joins: np.ndarray, given: np.ndarray | None, first_length: int, length: int) -> dict[str, float]:
    """Two binary trees of a text have as many phrases, so F1 is the share that they have in common."""
    spans = inner_spans(joins, first_length, length)
    found = {
        "phrases": len(spans),
        "left_phrases": sum(start in (0, first_length) for start, _ in spans),
        "right_phrases": sum(stop in (first_length, length) for _, stop in spans),
        "mean_depth": float((joins[:, 2] - joins[:, 0]).sum() / length),
        "texts": 1,
    }
    if given is None:
        return found
    own = inner_spans(given, first_length, length)
    return found | {"given_phrases": len(own), "found_phrases": len(spans & own)}


def as_tree(joins: np.ndarray, words: Sequence[str]) -> Tree:
    """A pair's two trees stand under one root."""
    starting: dict[int, Tree | str] = dict(enumerate(words))
    for start, middle, _ in joins.tolist():
        starting[start] = Tree(PHRASE_LABEL, (starting[start], starting.pop(middle)))
    roots = [one if isinstance(one, Tree) else Tree(PHRASE_LABEL, (one,)) for one in starting.values()]
    return roots[0] if len(roots) == 1 else Tree("PAIR", tuple(roots))
