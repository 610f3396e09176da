"""The messages encoder's questions, as sparse matrices in the form that `nn.sparse.sparse_product` takes.

A *question* pairs one of a candidate's symbols with a boundary. Its *reply* says how each kind of mark at
that boundary is related to the symbol. boundary_inputs.py defines boundaries and marks.
"""

from typing import NamedTuple

import numpy as np

from rllib_parse.core.packed import Packed, offsets_of
from rllib_parse.envs.chart.features.boundary_inputs import AFTER, PLACES
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START
from rllib_parse.nn.transfer import Arrays
from rllib_parse.utils.compiled import NONE, SOURCE, TARGET, WEIGHT, jit

# The kinds of mark at a boundary are the six groups of `boundary_entries`, and one more: the tags of all the
# words after the next.
LATER = PLACES
MARKS = LATER + 1
AHEAD = 3  # How many of the symbols after its dot a candidate asks about.
QUESTIONS = 5 + AHEAD  # See `Questions._boundaries_and_symbols`.
# The questions that the chart cannot answer: the symbol is no category, or the boundary is past the words
# read, before or after the sentence's end is seen.
NO_CATEGORY, PAST_WORDS_READ, UNANSWERED = 0, 1, 3


class _Marks(NamedTuple):
    """The marks of a batch's boundaries."""

    entries: np.ndarray  # The matrix [boundaries, MARKS * categories], in order of boundary.
    offsets: np.ndarray  # [boundaries + 1]: where each boundary's entries begin.
    category_count: int


class Questions:
    """Lays out the questions that candidates ask under one grammar."""

    def __init__(self, grammar: Grammar, first_item: np.ndarray) -> None:
        self.category_count = len(grammar.categories)
        self.first_item = first_item
        self.item_symbols = _item_symbols(grammar)

    def inputs(self, observations: Packed[np.ndarray], boundary_entries: np.ndarray) -> list[Arrays]:
        """Returns a dict for each question. Candidates that ask the same thing share a reply.

        `count` is the number of replies, and `replies` is the matrix [count * MARKS, MARKS * categories *
        categories] that makes them from a table of relations. `index` has each candidate's row, among the
        `UNANSWERED` and then the replies.
        """
        boundary_counts = observations.states["words"] + 1
        first_boundaries = offsets_of(boundary_counts)[:-1]
        positions = np.arange(boundary_counts.sum()) - first_boundaries.repeat(boundary_counts)
        marks = self._marks(boundary_entries, positions)

        state_of = observations.candidates.group
        first = first_boundaries[state_of]
        last = first + boundary_counts[state_of] - 1
        past_last = PAST_WORDS_READ + observations.states["end_seen"][state_of]
        inputs: list[Arrays] = []
        for boundaries, symbols in self._boundaries_and_symbols(observations.candidates.values, first, last):
            pairs, index = _distinct_pairs(marks, boundaries, symbols, last, past_last)
            inputs.append({"replies": _reply_entries(marks, pairs), "count": len(pairs), "index": index})
        return inputs

    def _boundaries_and_symbols(
        self, candidates: np.ndarray, first: np.ndarray, last: np.ndarray
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Returns the boundary and the symbol of each question, as arrays [candidates].

        `first` and `last` are the outer boundaries of each candidate's state. The questions suppose that
        each symbol after the dot takes one word.
        """
        rules = candidates[:, RULE]
        items = np.where(rules == NONE, NONE, self.first_item[rules] + candidates[:, DOT] - 1)
        lhs, final, *ahead, symbols_left = self.item_symbols.take(items, 1)
        start, end = first + candidates[:, START], first + candidates[:, END]
        earliest_finish = end + symbols_left
        return [
            (start, lhs),
            (earliest_finish, lhs),
            (last, lhs),
            (last, final),
            (earliest_finish, final),
            *((end + distance, symbol) for distance, symbol in enumerate(ahead)),
        ]

    def _marks(self, entries: np.ndarray, positions: np.ndarray) -> _Marks:
        """Returns the marks, given `boundary_entries` and each boundary's position in its state."""
        entries = entries[entries[:, SOURCE] < PLACES * self.category_count]
        # The tags of the word after a boundary are LATER marks at all the boundaries before it.
        next_tags = entries[entries[:, SOURCE] >= AFTER * self.category_count]
        copies = positions[next_tags[:, TARGET]]
        later = next_tags.repeat(copies, 0)
        later[:, TARGET] -= 1 + np.arange(len(later)) - offsets_of(copies)[:-1].repeat(copies)
        later[:, SOURCE] += (LATER - AFTER) * self.category_count
        entries = np.concatenate([entries, later])
        offsets = offsets_of(np.bincount(entries[:, TARGET], minlength=len(positions)))
        return _Marks(entries[entries[:, TARGET].argsort(kind="stable")], offsets, self.category_count)


def _item_symbols(grammar: Grammar) -> np.ndarray:
    """Returns a column for each item, and a last one for a scan [AHEAD + 3, items + 1].

    A column has the left side. Of the symbols after the dot, it then has the last, the first `AHEAD`, and
    their number. NONE stands for a missing symbol.
    """
    items = [(lhs, rhs[dot:]) for lhs, rhs in grammar.rules for dot in range(1, len(rhs) + 1)]
    columns = []
    for lhs, remaining in [*items, (grammar.start, ())]:
        final = remaining[-1] if remaining else NONE
        padded = [*remaining, *[NONE] * AHEAD]
        columns.append([lhs, final, *padded[:AHEAD], len(remaining)])
    return np.array(columns).T.copy()


@jit(boundscheck=True)
def _distinct_pairs(
    marks: _Marks, boundaries: np.ndarray, symbols: np.ndarray, last: np.ndarray, past_last: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distinct pairs [any, 2] of a boundary and a category, and each candidate's index.

    The arrays are [candidates]. `past_last` is a candidate's index if its boundary lies past `last`.
    """
    index_of_pair = np.full((len(marks.offsets) - 1, marks.category_count), NONE, np.int32)
    pairs = np.empty((len(symbols), 2), np.int32)
    index = np.empty(len(symbols), np.int64)
    count = 0
    for candidate in range(len(symbols)):
        boundary, symbol = boundaries[candidate], symbols[candidate]
        if not 0 <= symbol < marks.category_count:
            index[candidate] = NO_CATEGORY
        elif boundary > last[candidate]:
            index[candidate] = past_last[candidate]
        else:
            if index_of_pair[boundary, symbol] == NONE:
                index_of_pair[boundary, symbol] = UNANSWERED + count
                pairs[count, 0], pairs[count, 1] = boundary, symbol
                count += 1
            index[candidate] = index_of_pair[boundary, symbol]
    return pairs[:count], index


@jit
def _reply_entries(marks: _Marks, pairs: np.ndarray) -> np.ndarray:
    """Returns an entry for each pair and each mark at its boundary."""
    mark_entries, offsets, category_count = marks
    kinds = mark_entries[:, SOURCE] // category_count
    entries = np.empty((np.diff(offsets)[pairs[:, 0]].sum(), 3), np.int32)
    count = 0
    for pair in range(len(pairs)):
        boundary, category = pairs[pair, 0], pairs[pair, 1]
        for mark in range(offsets[boundary], offsets[boundary + 1]):
            entries[count, TARGET] = pair * MARKS + kinds[mark]
            entries[count, SOURCE] = mark_entries[mark, SOURCE] * category_count + category
            entries[count, WEIGHT] = mark_entries[mark, WEIGHT]
            count += 1
    return entries
