"""What a reader understood: its trees, and the columns that come from them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rllib_parse.data.tree import Tree
from rllib_parse.reading.protocol import Analysis, Reader
from rllib_parse.reading.rows import FLAGS, ItemReading, probability_of

NODE_COUNTS = ("top_down", "bottom_up", "left_corner")
FINAL_TAG = "final_tag"
Understood = list[dict[int, list[Analysis]]]  # By an item's sentence, and then by word.


def understood(reader: Reader, item: ItemReading, at_each_word: bool) -> Understood:
    """Builds the likeliest trees after each sentence's last word, or after each of its words."""
    by_sentence = []
    for (tokens, owners), reading in item.sentences:
        tokens_read = {owner: count for count, owner in enumerate(owners, 1)}
        words = tokens_read if at_each_word else owners[-1:]
        by_sentence.append({word: reader.analyses(tokens, reading, tokens_read[word]) for word in words})
    return by_sentence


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
    by_row: list[dict[str, Any]] = [dict.fromkeys((FINAL_TAG, *NODE_COUNTS)) for _ in item.rows]
    for ((_, owners), _), by_word in zip(item.sentences, analyses, strict=True):
        for tree, _ in by_word[owners[-1]][:1]:
            for owner, tag, counts in zip(owners, *node_counts(tree), strict=True):
                cells = by_row[owner]
                cells[FINAL_TAG] = "+".join(filter(None, [cells[FINAL_TAG], tag]))
                for name, count in zip(NODE_COUNTS, counts.tolist(), strict=True):
                    cells[name] = (cells[name] or 0) + count
    for row, cells in zip(item.rows, by_row, strict=True):
        row |= cells | {last: row.pop(last) for last in (*FLAGS, "note")}


def tree_rows(item: ItemReading, analyses: Understood) -> Iterator[dict[str, Any]]:
    for by_word in analyses:
        for word, leading in by_word.items():
            place = {name: item.rows[word][name] for name in ("sentence_number", "position", "word")}
            for rank, (tree, bits) in enumerate(leading, 1):
                yield place | {
                    "rank": rank,
                    "probability": None if bits is None else probability_of(bits, digits=4),
                    "tree": str(tree),
                }
