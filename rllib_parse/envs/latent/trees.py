"""Conversions and statistics of unlabelled binary trees.

A tree has two forms. Its actions are a string of `SHIFTED` and `REDUCED`. Its joins are an array
[phrases, 3], bottom-up, with each phrase's start, the start of its right child, and its stop.
"""

from collections.abc import Sequence

import numpy as np

from rllib_parse.data.tree import Tree
from rllib_parse.envs.latent import stepping
from rllib_parse.envs.latent.example import REDUCED, SHIFTED

PHRASE_LABEL = "X"


def actions_to_joins(actions: str) -> np.ndarray:
    """Returns the joins that a string of shifts and reduces builds, [phrases, 3]."""
    return stepping.run_actions(np.frombuffer(actions.encode(), np.uint8) - ord(SHIFTED))


def joins_to_actions(joins: np.ndarray, length: int) -> str:
    """Returns the string of shifts and reduces that builds `joins` over `length` words."""
    reduces_after_word = np.bincount(joins[:, 2], minlength=length + 1)[1:]
    return "".join(SHIFTED + REDUCED * count for count in reduces_after_word.tolist())


def inner_spans(joins: np.ndarray, first_length: int, length: int) -> set[tuple[int, int]]:
    """Returns the (start, stop) of each phrase, except those of whole texts, which every tree has."""
    return {(start, stop) for start, _, stop in joins.tolist()} - {(0, first_length), (first_length, length)}


def longest_constituent_stops(joins: np.ndarray, length: int) -> np.ndarray:
    """Returns, for each word, the stop of the longest constituent that starts at it, [words]."""
    reach = np.arange(1, length + 1, dtype=np.int32)
    np.maximum.at(reach, joins[:, 0], joins[:, 2])
    return reach


def tallies(
    joins: np.ndarray, gold_joins: np.ndarray | None, first_length: int, length: int
) -> dict[str, float]:
    """Returns the counts behind depth, and behind F1 against gold, left- and right-branching trees.

    All binary trees of a text have the same number of phrases, so F1 is just the share of phrases in common.
    """
    spans = inner_spans(joins, first_length, length)
    counts = {
        "phrases": len(spans),
        "left_phrases": sum(start in (0, first_length) for start, _ in spans),
        "right_phrases": sum(stop in (first_length, length) for _, stop in spans),
        "mean_depth": float((joins[:, 2] - joins[:, 0]).sum() / length),
        "texts": 1,
    }
    if gold_joins is None:
        return counts
    gold_spans = inner_spans(gold_joins, first_length, length)
    return counts | {"given_phrases": len(gold_spans), "found_phrases": len(spans & gold_spans)}


def as_tree(joins: np.ndarray, words: Sequence[str]) -> Tree:
    """Builds a `Tree` from joins. The two trees of a pair are put under a PAIR node."""
    node_at_word: dict[int, Tree | str] = dict(enumerate(words))
    for start, middle, _ in joins.tolist():
        node_at_word[start] = Tree(PHRASE_LABEL, (node_at_word[start], node_at_word.pop(middle)))
    roots = [
        node if isinstance(node, Tree) else Tree(PHRASE_LABEL, (node,)) for node in node_at_word.values()
    ]
    return roots[0] if len(roots) == 1 else Tree("PAIR", tuple(roots))
