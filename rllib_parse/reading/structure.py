"""What a reader understood: its trees, and the columns that come from them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rllib_parse.corpora.tree import Tree
from rllib_parse.reading.base.protocol import Analysis, Reader
from rllib_parse.reading.rows import FLAGS, ItemReading, probability_of

NODE_COUNTS = ("top_down", "bottom_up", "left_corner")
FINAL_TAG = "final_tag"
Understood = list[list[list[Analysis]]]  # By an item's sentence, and then by token.


def understood(reader: Reader, item: ItemReading) -> Understood:
    return [reader.analyses(stimulus.tokens, reading) for stimulus, reading in item.sentences]


def node_counts(tree: Tree) -> tuple[list[str], np.ndarray]:
    """By token: its tag, and [NODE_COUNTS] the phrases that begin at it, that end at it, and whose first
    child ends at it (Brennan et al., 2016). Tags are no phrases."""
    tags: list[str] = []
    counts = np.zeros((len(tree.words()), len(NODE_COUNTS)), int)
    open_nodes: list[tuple[Tree, int]] = []
    for node in tree.walk():
        if isinstance(node, Tree):
            open_nodes.append((node, len(tags)))
        elif node is not None:
            tags.append(open_nodes[-1][0].label)
        else:
            (_, (first, *others)), start = open_nodes.pop()
            if others or isinstance(first, Tree):
                corner = start + (len(first.words()) - 1 if isinstance(first, Tree) else 0)
                counts[[start, len(tags) - 1, corner], range(len(NODE_COUNTS))] += 1
    return tags, counts


def add_node_counts(item: ItemReading, analyses: Understood) -> None:
    """From each sentence's finished tree. They stay empty in one that has none."""
    found: list[dict[str, Any]] = [dict.fromkeys((FINAL_TAG, *NODE_COUNTS)) for _ in item.rows]
    for ((_, owners), _), by_token in zip(item.sentences, analyses, strict=True):
        for tree, _ in by_token[-1][:1]:
            for owner, tag, counts in zip(owners, *node_counts(tree), strict=True):
                own = found[owner]
                own[FINAL_TAG] = "+".join(filter(None, [own[FINAL_TAG], tag]))
                own |= {name: (own[name] or 0) + int(n) for name, n in zip(NODE_COUNTS, counts, strict=True)}
    for row, own in zip(item.rows, found, strict=True):
        row |= own | {last: row.pop(last) for last in (*FLAGS, "note")}


def tree_rows(item: ItemReading, analyses: Understood, at_each_word: bool) -> Iterator[dict[str, Any]]:
    for ((_, owners), _), by_token in zip(item.sentences, analyses, strict=True):
        by_word = list(dict(zip(owners, by_token, strict=True)).items())  # Each has its last token's.
        for owner, leading in by_word if at_each_word else by_word[-1:]:
            place = {name: item.rows[owner][name] for name in ("sentence_number", "position", "word")}
            for rank, (tree, bits) in enumerate(leading, 1):
                yield place | {
                    "rank": rank,
                    "probability": None if bits is None else probability_of(bits, digits=4),
                    "tree": str(tree),
                }
