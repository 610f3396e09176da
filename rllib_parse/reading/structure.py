"""The trees that a reader builds, as the table of `--trees` and the columns that need a finished tree."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from rllib_parse.data.stimuli import Stimulus
from rllib_parse.data.tree import Tree
from rllib_parse.reading.locality import LOCALITY_COSTS, locality_costs
from rllib_parse.reading.readers.protocol import Analysis, Reader
from rllib_parse.reading.rows import ItemReading, Row, add_cells, join_tags, probability_from_log2

NODE_COUNTS = ("top_down", "bottom_up", "left_corner")
FINAL_TAG = "final_tag"

# For each of an item's sentences, the likeliest analyses after a word, by the word's index in the item.
ItemAnalyses: TypeAlias = list[dict[int, list[Analysis]]]


def likeliest_analyses(reader: Reader, item: ItemReading, at_each_word: bool) -> ItemAnalyses:
    """Builds the likeliest trees after each sentence's last word, or after each of its words."""
    by_sentence = []
    for sentence, reading in item.sentences:
        tokens, owners = sentence
        tokens_read = {word: count for count, word in enumerate(owners, 1)}
        words = list(tokens_read) if at_each_word else owners[-1:]
        by_word = {word: reader.analyses(tokens, reading, tokens_read[word]) for word in words}
        if not sentence.is_finished:
            by_word[owners[-1]] = reader.prefix_analyses(tokens, reading)
        by_sentence.append(by_word)
    return by_sentence


def node_counts(tree: Tree) -> tuple[list[str], np.ndarray]:
    """Returns each token's tag, and its [tokens, 3] node counts (Brennan et al., 2016).

    The counts are of the phrases that begin at the token (top-down), that end at it (bottom-up), and whose
    first child ends at it (left-corner). Preterminals do not count as phrases.
    """
    tags: list[str] = []
    counts = np.zeros((len(tree.words()), len(NODE_COUNTS)), int)
    top_down, bottom_up, left_corner = counts.T
    open_nodes: list[tuple[Tree, int]] = []  # Each with its first token.
    for node in tree.walk():
        if isinstance(node, Tree):
            open_nodes.append((node, len(tags)))
        elif node is not None:
            tags.append(open_nodes[-1][0].label)
        else:  # The innermost open node ends here.
            closed, start = open_nodes.pop()
            first_child = closed.children[0]
            if len(closed.children) > 1 or isinstance(first_child, Tree):
                first_child_length = len(first_child.words()) if isinstance(first_child, Tree) else 1
                top_down[start] += 1
                bottom_up[len(tags) - 1] += 1
                left_corner[start + first_child_length - 1] += 1
    return tags, counts


def add_node_counts(item: ItemReading, analyses: ItemAnalyses) -> None:
    """Adds the tags and node counts of each sentence's best tree to the rows. With no tree they are empty."""
    for row in item.rows:
        add_cells(row, dict.fromkeys((FINAL_TAG, *NODE_COUNTS)))
    for sentence, tree in _finished_trees(item, analyses):
        tags, counts = node_counts(tree)
        for word, tag, token_counts in zip(sentence.owners, tags, counts.tolist(), strict=True):
            row = item.rows[word]
            row[FINAL_TAG] = join_tags(row[FINAL_TAG], tag)
            for column, count in zip(NODE_COUNTS, token_counts, strict=True):
                row[column] = (row[column] or 0) + count


def add_locality_costs(item: ItemReading, analyses: ItemAnalyses) -> None:
    """Adds `LOCALITY_COSTS` from each sentence's best tree to the rows. With no tree they are empty.

    A word has the sum of its tokens' integration costs, and the storage cost after its last token.
    """
    for row in item.rows:
        add_cells(row, dict.fromkeys(LOCALITY_COSTS))
    for sentence, tree in _finished_trees(item, analyses):
        costs = locality_costs(tree)
        if costs is None:
            continue
        for word, (integration, storage) in zip(sentence.owners, costs.tolist(), strict=True):
            row = item.rows[word]
            row["integration_cost"] = (row["integration_cost"] or 0) + integration
            row["storage_cost"] = storage


def _finished_trees(item: ItemReading, analyses: ItemAnalyses) -> Iterator[tuple[Stimulus, Tree]]:
    """Yields each finished sentence that has a tree, with its best one."""
    for (sentence, _), by_word in zip(item.sentences, analyses, strict=True):
        final_analyses = by_word[sentence.owners[-1]]
        if sentence.is_finished and final_analyses:
            yield sentence, final_analyses[0].tree


def tree_rows(item: ItemReading, analyses: ItemAnalyses) -> Iterator[Row]:
    """Yields a row for each analysis, with its place in the item, its rank and its probability."""
    for by_word in analyses:
        for word, ranked in by_word.items():
            place = {column: item.rows[word][column] for column in ("sentence_number", "position", "word")}
            for rank, (tree, log2) in enumerate(ranked, 1):
                probability = None if log2 is None else probability_from_log2(log2, digits=4)
                yield place | {"rank": rank, "probability": probability, "tree": str(tree)}
