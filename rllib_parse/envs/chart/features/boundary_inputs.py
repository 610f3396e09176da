"""The boundary encoder's inputs, as sparse matrices in the form that `nn.sparse.sparse_product` takes.

A *boundary* is a position between words, so a state that has read `n` words has `n + 1`. The boundaries of
all the states of a batch are numbered consecutively. A sparse matrix is an array of entries [entries, 3], and
the shapes given below are those of the matrices.
"""

from typing import NamedTuple

import numpy as np

from rllib_parse.envs.chart.grammar.tables import item_index
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START, SYMBOL
from rllib_parse.envs.chart.kernels.views import (
    CANDIDATES_FROM,
    CANDIDATES_TO,
    EDGES_FROM,
    EDGES_TO,
    END_SEEN,
    WORDS_FROM,
    WORDS_TO,
    FlatBatch,
)
from rllib_parse.utils.compiled import NONE, SOURCE, TARGET, WEIGHT, Record, jit, jit_inline

# A boundary's vector is a sum of rows of one table. The table has a row for each category in each of six
# groups. The first four are the *marks* that edges leave: a constituent ends here, a constituent starts here,
# an incomplete edge waits for the category here, and an incomplete edge of the category ends here.
ENDS_HERE, STARTS_HERE, AWAITED, UNDER_WAY = range(4)
# The other two are the tags of the word before and of the word after. Then come four rows for the boundary's
# place: the first, an inner one, and the last before and after the sentence's end is seen.
BEFORE, AFTER, PLACES = range(4, 7)


class WordTags(NamedTuple):
    """The words' vectors over categories, as a compressed sparse row matrix."""

    offsets: np.ndarray  # [words + 1]
    categories: np.ndarray
    weights: np.ndarray


@jit(boundscheck=True)
def boundary_marks(tables: Record, edges: np.ndarray, views: np.ndarray) -> np.ndarray:
    """Returns the marks as a dense array [boundaries, 4, categories], a reference for `boundary_entries`."""
    first_item, category_count = tables.first_item, tables.category_count
    boundary_count = (1 + views[:, WORDS_TO] - views[:, WORDS_FROM]).sum()
    marks = np.zeros((boundary_count, 4, category_count), np.float32)
    first_boundary = 0
    for view in views:
        for edge in edges[view[EDGES_FROM] : view[EDGES_TO]]:
            if edge[RULE] == NONE:
                continue
            start, end = first_boundary + edge[START], first_boundary + edge[END]
            needed = tables.next_symbol[item_index(first_item, edge[RULE], edge[DOT])]
            if needed == NONE:
                marks[end, ENDS_HERE, edge[SYMBOL]] = marks[start, STARTS_HERE, edge[SYMBOL]] = 1
            else:
                marks[end, UNDER_WAY, edge[SYMBOL]] = 1
                if needed < category_count:
                    marks[end, AWAITED, needed] = 1
        first_boundary += 1 + view[WORDS_TO] - view[WORDS_FROM]
    return marks


@jit_inline
def _append(entries: np.ndarray, count: int, target: int, source: int, weight: float) -> int:
    """Writes an entry after the first `count`, and returns the new count."""
    entries[count, TARGET] = target
    entries[count, SOURCE] = source
    entries[count, WEIGHT] = np.float32(weight).view(np.int32)
    return count + 1


@jit(boundscheck=True)
def boundary_entries(tables: Record, tags: WordTags, batch: FlatBatch) -> np.ndarray:
    """Returns the matrix [boundaries, table rows] of each boundary's marks, adjacent tags and place."""
    words, edges, views, _ = batch
    tag_offsets, tag_categories, tag_weights = tags
    first_item, next_symbol, category_count = tables.first_item, tables.next_symbol, tables.category_count
    word_counts = views[:, WORDS_TO] - views[:, WORDS_FROM]
    capacity = 2 * (views[:, EDGES_TO] - views[:, EDGES_FROM]).sum() + len(views)
    for state in range(len(views)):
        for row in range(views[state, WORDS_FROM], views[state, WORDS_TO]):
            word = words[row] - category_count
            capacity += 1 + 2 * (tag_offsets[word + 1] - tag_offsets[word])
    entries = np.empty((capacity, 3), np.int32)
    # The last state to make each mark at each position, so that a state makes no mark twice.
    marked_by = np.full((1 + word_counts.max(), 4 * category_count), NONE, np.int32)
    first_place_row = PLACES * category_count

    count = first_boundary = 0
    for state in range(len(views)):
        for edge in range(views[state, EDGES_FROM], views[state, EDGES_TO]):
            rule, symbol, end = edges[edge, RULE], np.int64(edges[edge, SYMBOL]), edges[edge, END]
            if rule == NONE:
                continue
            needed = next_symbol[item_index(first_item, rule, edges[edge, DOT])]
            mark = (ENDS_HERE if needed == NONE else UNDER_WAY) * category_count + symbol
            if marked_by[end, mark] != state:
                marked_by[end, mark] = state
                count = _append(entries, count, first_boundary + end, mark, 1.0)
            if needed == NONE:
                position, mark = edges[edge, START], STARTS_HERE * category_count + symbol
            else:
                position, mark = end, AWAITED * category_count + needed
            if needed < category_count and marked_by[position, mark] != state:
                marked_by[position, mark] = state
                count = _append(entries, count, first_boundary + position, mark, 1.0)

        for position in range(word_counts[state]):
            boundary = first_boundary + position
            word = words[views[state, WORDS_FROM] + position] - category_count
            for tag in range(tag_offsets[word], tag_offsets[word + 1]):
                category, weight = tag_categories[tag], tag_weights[tag]
                count = _append(entries, count, boundary + 1, BEFORE * category_count + category, weight)
                count = _append(entries, count, boundary, AFTER * category_count + category, weight)
            count = _append(entries, count, boundary, first_place_row + (position > 0), 1.0)
        last_boundary = first_boundary + word_counts[state]
        count = _append(entries, count, last_boundary, first_place_row + 2 + views[state, END_SEEN], 1.0)
        first_boundary = last_boundary + 1
    return entries[:count]


@jit(boundscheck=True)
def neighbour_entries(views: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns two matrices that gather boundaries.

    The windows [3 * boundaries, boundaries] put each boundary between its two neighbours. The summaries
    [2 * states, boundaries] take the mean of each state's boundaries, and its last one.
    """
    counts = views[:, WORDS_TO] - views[:, WORDS_FROM] + 1
    windows = np.empty((3 * counts.sum() - 2 * len(counts), 3), np.int32)
    summaries = np.empty((counts.sum() + len(counts), 3), np.int32)
    window_count = summary_count = first = 0
    for state in range(len(counts)):
        stop = first + counts[state]
        for boundary in range(first, stop):
            for neighbour in range(max(first, boundary - 1), min(stop, boundary + 2)):
                target = 3 * boundary + 1 + (neighbour - boundary)
                window_count = _append(windows, window_count, target, neighbour, 1.0)
            summary_count = _append(summaries, summary_count, 2 * state, boundary, 1 / counts[state])
        summary_count = _append(summaries, summary_count, 2 * state + 1, stop - 1, 1.0)
        first = stop
    return windows, summaries


@jit(boundscheck=True)
def candidate_indices(
    tables: Record, views: np.ndarray, candidates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the candidates' distinct *forms* (dotted rules), and indices [3, candidates].

    The indices are those of each candidate's form among the distinct ones, and of its two boundaries.
    """
    first_item = tables.first_item
    scan_form = len(tables.lhs)
    index_of_form = np.full(scan_form + 1, NONE, np.int32)
    forms = np.empty(scan_form + 1, np.int32)
    indices = np.empty((3, len(candidates)), np.int64)
    form_count = first_boundary = 0
    for state in range(len(views)):
        for row in range(views[state, CANDIDATES_FROM], views[state, CANDIDATES_TO]):
            rule = candidates[row, RULE]
            form = scan_form if rule == NONE else item_index(first_item, rule, candidates[row, DOT])
            if index_of_form[form] == NONE:
                index_of_form[form] = form_count
                forms[form_count] = form
                form_count += 1
            indices[0, row] = index_of_form[form]
            indices[1, row] = first_boundary + candidates[row, START]
            indices[2, row] = first_boundary + candidates[row, END]
        first_boundary += views[state, WORDS_TO] - views[state, WORDS_FROM] + 1
    return forms[:form_count], indices


@jit(boundscheck=True)
def form_entries(forms: np.ndarray, form_symbols: np.ndarray, word_vectors: np.ndarray) -> np.ndarray:
    """Returns the matrix [forms, places in a form * categories] of each form's symbols.

    A category is one-hot, and a word is its row of `word_vectors` [words, categories].
    """
    category_count, place_count = word_vectors.shape[1], form_symbols.shape[1]
    capacity = len(forms) * place_count
    for form in forms:
        for place in range(place_count):
            if form_symbols[form, place] >= category_count:
                capacity += category_count
    entries = np.empty((capacity, 3), np.int32)
    count = 0
    for target in range(len(forms)):
        for place in range(place_count):
            symbol = form_symbols[forms[target], place]
            if symbol >= category_count:
                for category in range(category_count):
                    weight = word_vectors[symbol - category_count, category]
                    if weight != 0:
                        count = _append(entries, count, target, place * category_count + category, weight)
            elif symbol != NONE:
                count = _append(entries, count, target, place * category_count + symbol, 1.0)
    return entries[:count]


@jit(boundscheck=True)
def cue_entries(cues: np.ndarray, first_value: np.ndarray) -> np.ndarray:
    """Returns the matrix [rows of `cues`, values of all cues], which is one-hot for each cue."""
    entries = np.empty((cues.size, 3), np.int32)
    count = 0
    # Column by column, so that consecutive entries add to different rows and do not wait for each other.
    for column in range(cues.shape[1]):
        for row in range(len(cues)):
            count = _append(entries, count, row, first_value[column] + cues[row, column], 1.0)
    return entries
