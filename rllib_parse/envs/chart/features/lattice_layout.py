"""The arrays that `encoders.lattice` computes on, and the layout of the table that it returns.

A sentence's *lattice* has a cell for each boundary and each node. Boundaries are counted back from the end
of the sentence, so word `b` is the one after boundary `b`, and "word" 0 is the end. A grammar's *nodes* are
its categories, which stand for complete edges, and then its *open items*: dotted rules with a symbol to come.

A sentence's table has a row for each cell, by boundary, and then a row for each pair of categories.
"""

from typing import NamedTuple

import numpy as np

from rllib_parse.envs.chart.features.batch_grammars import Grammars
from rllib_parse.envs.chart.grammar.tables import LHS, RULE, SYMBOL
from rllib_parse.envs.chart.kernels.views import WORDS_FROM, WORDS_TO, FlatBatch
from rllib_parse.utils.compiled import jit, jit_inline

# The relations that the rules state. Each is weighted as if all of a category's rules were equally likely.
IDENTITY, FIRST_CHILD, LAST_CHILD, ONLY_CHILD, NEXT_SIBLING, CHILD = range(6)
STATED_COUNT = CHILD + 1
# What is listed for an open item: its left side, the symbols on each side of its dot, and its next node.
PARENT, BEFORE_DOT, AFTER_DOT, SUCCESSOR = range(4)


class Lattices(NamedTuple):
    """Several sentences' lattices, padded to the same numbers of categories and boundaries.

    Their nodes are numbered together: all the padded categories, and then all the open items. The last
    category of each sentence is spare, and stands for any word in a rule.
    """

    stated: np.ndarray  # [STATED_COUNT, sentences, categories, categories]
    tags: np.ndarray  # [boundaries + 1, sentences, categories]: each word's. The end has the start symbol.
    items: np.ndarray  # [4, open items], of nodes.
    item_weights: np.ndarray  # [open items, 1]: the share of its category's rules that each one's rule is.
    order: np.ndarray  # Picks the sentences' tables from all the cells, followed by all the pairs.
    table_sizes: np.ndarray  # [sentences]


@jit_inline
def is_last_child(rows: np.ndarray, row: int) -> bool:
    """Returns whether a row of `Grammar.rows` is the last of its rule."""
    return row + 1 == len(rows) or rows[row + 1, RULE] != rows[row, RULE]


@jit_inline
def open_items_before(rows: np.ndarray, row: int) -> int:
    """Returns the number of open items before a row. Each earlier rule has one row that is not open."""
    return row - rows[row, RULE]


@jit_inline
def grammar_rows(grammars: Grammars, state: int) -> np.ndarray:
    """Returns the rows of a state's grammar."""
    grammar = grammars.of_state[state]
    return grammars.rows[grammars.offsets[grammar] : grammars.offsets[grammar + 1]]


@jit(boundscheck=True)
def build_lattices(batch: FlatBatch, grammars: Grammars, states: np.ndarray) -> Lattices:
    """Lays out the lattice of the words that each of `states` has read. There must be at least one state."""
    count = len(states)
    category_counts, boundary_counts, item_counts = np.empty((3, count), np.int64)
    for sentence, state in enumerate(states):
        rows = grammar_rows(grammars, state)
        category_counts[sentence] = grammars.headers[grammars.of_state[state], 0]
        boundary_counts[sentence] = batch.views[state, WORDS_TO] - batch.views[state, WORDS_FROM] + 1
        item_counts[sentence] = open_items_before(rows, len(rows) - 1)
    width, length = category_counts.max() + 1, boundary_counts.max()
    table_sizes = boundary_counts * (category_counts + item_counts) + category_counts**2
    lattices = Lattices(
        np.zeros((STATED_COUNT, count, width, width), np.float32),
        np.zeros((length + 1, count, width), np.float32),
        np.empty((SUCCESSOR + 1, item_counts.sum()), np.int64),
        np.empty((item_counts.sum(), 1), np.float32),
        np.empty(table_sizes.sum(), np.int64),
        table_sizes,
    )

    node_count = count * width + item_counts.sum()
    first_item = first_row = 0
    for sentence, state in enumerate(states):
        category_count, start_symbol = grammars.headers[grammars.of_state[state]]
        words = batch.words[batch.views[state, WORDS_FROM] : batch.views[state, WORDS_TO]]
        lattices.tags[0, sentence, start_symbol] = 1
        _add_rules(lattices, sentence, first_item, grammar_rows(grammars, state), category_count, words)

        categories = sentence * width + np.arange(category_count)
        nodes = np.concatenate((categories, count * width + first_item + np.arange(item_counts[sentence])))
        for boundary in range(boundary_counts[sentence]):
            for node in nodes:
                lattices.order[first_row] = boundary * node_count + node
                first_row += 1
        for category in categories:
            for other in range(category_count):
                lattices.order[first_row] = length * node_count + category * width + other
                first_row += 1
        first_item += item_counts[sentence]
    return lattices


@jit(boundscheck=True)
def _add_rules(
    lattices: Lattices,
    sentence: int,
    first_item: int,
    rows: np.ndarray,
    category_count: int,
    words: np.ndarray,
) -> None:
    """Fills in one sentence's stated relations, tags and open items."""
    stated = lattices.stated[:, sentence]
    _, sentence_count, width = lattices.tags.shape
    first_category = sentence * width
    rule_counts = np.zeros(category_count)
    for row in range(len(rows)):
        rule_counts[rows[row, LHS]] += is_last_child(rows, row)

    for row in range(len(rows)):
        lhs, child = rows[row, LHS], min(rows[row, SYMBOL], category_count)
        is_first, is_last = row == 0 or is_last_child(rows, row - 1), is_last_child(rows, row)
        weight = 1 / rule_counts[lhs]
        if child < category_count:
            stated[FIRST_CHILD, lhs, child] += weight * is_first
            stated[LAST_CHILD, lhs, child] += weight * is_last
            stated[ONLY_CHILD, lhs, child] += weight * is_first * is_last
            stated[CHILD, lhs, child] += 1
        elif is_first:
            for position, word in enumerate(words):
                lattices.tags[len(words) - position, sentence, lhs] += weight * (word == rows[row, SYMBOL])
        if not is_last:
            sibling = min(rows[row + 1, SYMBOL], category_count)
            stated[NEXT_SIBLING, child, sibling] += max(child, sibling) < category_count
            item = first_item + open_items_before(rows, row)
            lattices.item_weights[item, 0] = weight
            lattices.items[PARENT, item] = first_category + lhs
            lattices.items[BEFORE_DOT, item] = first_category + child
            lattices.items[AFTER_DOT, item] = first_category + sibling
            lattices.items[SUCCESSOR, item] = (
                first_category + lhs if is_last_child(rows, row + 1) else sentence_count * width + item + 1
            )
    for category in range(category_count):
        stated[IDENTITY, category, category] = 1
        for relation in (NEXT_SIBLING, CHILD):
            stated[relation, category] /= max(1, stated[relation, category].sum())
