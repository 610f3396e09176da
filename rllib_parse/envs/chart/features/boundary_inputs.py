"""The boundary encoder's inputs as sparse matrices, in the form that `sparse_product` takes.

The boundaries of all states stand in one run. `views` are from `host_views`.

What a chart says of each boundary between words.
"""

import numpy as np

from rllib_parse.envs.chart.grammar.tables import item_of
from rllib_parse.envs.chart.kernels.edges import DOT, END, RULE, START, SYMBOL
from rllib_parse.envs.chart.kernels.views import (
    CANDIDATES_FROM,
    CANDIDATES_TO,
    EDGES_FROM,
    EDGES_TO,
    END_SEEN,
    WORDS_FROM,
    WORDS_TO,
)
from rllib_parse.utils.compiled import NONE, SOURCE, TARGET, WEIGHT, Record, jit, jit_inline

# What is marked at a boundary, by category.
ENDS_HERE, STARTS_HERE, AWAITED, UNDER_WAY = range(4)


@jit(boundscheck=True)
def boundary_marks(tables: Record, edges: np.ndarray, views: np.ndarray) -> np.ndarray:
    """[boundaries of all states, 4, categories]: the chart's edges, summed up at their two ends."""
    first_item, categories = tables.first_item, tables.category_count
    marks, first = (
        np.zeros(((1 + views[:, WORDS_TO] - views[:, WORDS_FROM]).sum(), 4, categories), np.float32),
        0,
    )
    for view in views:
        for edge in edges[view[EDGES_FROM] : view[EDGES_TO]]:
            if edge[RULE] != NONE:
                start, end = first + edge[START], first + edge[END]
                following = tables.next_symbol[item_of(first_item, edge[RULE], edge[DOT])]
                if following == NONE:
                    marks[end, ENDS_HERE, edge[SYMBOL]] = marks[start, STARTS_HERE, edge[SYMBOL]] = 1
                else:
                    marks[end, UNDER_WAY, edge[SYMBOL]] = 1
                    if following < categories:
                        marks[end, AWAITED, following] = 1
        first += 1 + view[WORDS_TO] - view[WORDS_FROM]
    return marks


# The table that boundaries are summed from has a row for each category in each of these groups: the four
# marks, and the tags of the word before and the word after. Then come the four places.
BEFORE, AFTER, PLACES = range(4, 7)


@jit_inline
def _enter(entries: np.ndarray, count: int, target: int, source: int, weight: float) -> int:
    entries[count, TARGET], entries[count, SOURCE] = target, source
    entries[count, WEIGHT] = np.float32(weight).view(np.int32)
    return count + 1


@jit(boundscheck=True)
def boundary_entries(
    tables: Record, tags: tuple[np.ndarray, ...], words: np.ndarray, edges: np.ndarray, views: np.ndarray
) -> np.ndarray:
    """[boundaries, table]: the marks of `boundary_marks`, the tags on both sides, and the place.

    `tags` are the offsets by word, the categories and the weights of the words' sparse vectors.
    """
    first_item, next_symbol, categories = tables.first_item, tables.next_symbol, tables.category_count
    (tag_offsets, tag_categories, tag_weights), sizes = tags, views[:, WORDS_TO] - views[:, WORDS_FROM]
    room = 2 * (views[:, EDGES_TO] - views[:, EDGES_FROM]).sum() + len(views)
    for state in range(len(views)):
        for place in range(views[state, WORDS_FROM], views[state, WORDS_TO]):
            word = words[place] - categories
            room += 1 + 2 * (tag_offsets[word + 1] - tag_offsets[word])
    entries, count, first = np.empty((room, 3), np.int32), 0, 0
    marked = np.full((1 + sizes.max(), 4 * categories), NONE, np.int32)  # The last state to mark each.
    for state in range(len(views)):
        for edge in range(views[state, EDGES_FROM], views[state, EDGES_TO]):
            rule, symbol, end = edges[edge, RULE], np.int64(edges[edge, SYMBOL]), edges[edge, END]
            if rule == NONE:
                continue
            following = next_symbol[item_of(first_item, rule, edges[edge, DOT])]
            own = (ENDS_HERE if following == NONE else UNDER_WAY) * categories + symbol
            if marked[end, own] != state:
                marked[end, own], count = state, _enter(entries, count, first + end, own, 1.0)
            if following < categories:
                at = edges[edge, START] if following == NONE else end
                own = (
                    STARTS_HERE * categories + symbol
                    if following == NONE
                    else AWAITED * categories + following
                )
                if marked[at, own] != state:
                    marked[at, own], count = state, _enter(entries, count, first + at, own, 1.0)
        for place in range(sizes[state]):
            word = words[views[state, WORDS_FROM] + place] - categories
            for tag in range(tag_offsets[word], tag_offsets[word + 1]):
                category, weight = tag_categories[tag], tag_weights[tag]
                count = _enter(entries, count, first + place + 1, BEFORE * categories + category, weight)
                count = _enter(entries, count, first + place, AFTER * categories + category, weight)
            count = _enter(entries, count, first + place, PLACES * categories + (place > 0), 1.0)
        first += sizes[state] + 1
        count = _enter(entries, count, first - 1, PLACES * categories + 2 + views[state, END_SEEN], 1.0)
    return entries[:count]


@jit(boundscheck=True)
def neighbour_entries(views: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[3 * boundaries, boundaries]: each between its neighbours. [2 * states, boundaries]: mean and last."""
    counts = views[:, WORDS_TO] - views[:, WORDS_FROM] + 1
    windows = np.empty((3 * counts.sum() - 2 * len(counts), 3), np.int32)
    summaries = np.empty((counts.sum() + len(counts), 3), np.int32)
    in_windows = in_summaries = first = 0
    for state in range(len(counts)):
        stop = first + counts[state]
        for boundary in range(first, stop):
            for other in range(max(first, boundary - 1), min(stop, boundary + 2)):
                in_windows = _enter(windows, in_windows, 2 * boundary + other + 1, other, 1.0)
            in_summaries = _enter(summaries, in_summaries, 2 * state, boundary, 1 / counts[state])
        in_summaries, first = _enter(summaries, in_summaries, 2 * state + 1, stop - 1, 1.0), stop
    return windows, summaries


@jit(boundscheck=True)
def candidate_places(
    tables: Record, views: np.ndarray, candidates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct forms; and [3, candidates]: the place among those, and the boundaries at the two ends."""
    first_item, no_item = tables.first_item, len(tables.lhs)
    place_of = np.full(no_item + 1, NONE, np.int32)
    forms, count = np.empty(no_item + 1, np.int32), 0
    places, first = np.empty((3, len(candidates)), np.int64), 0
    for state in range(len(views)):
        for row in range(views[state, CANDIDATES_FROM], views[state, CANDIDATES_TO]):
            rule = candidates[row, RULE]
            form = no_item if rule == NONE else item_of(first_item, rule, candidates[row, DOT])
            if place_of[form] == NONE:
                place_of[form], forms[count], count = count, form, count + 1
            places[0, row] = place_of[form]
            places[1, row], places[2, row] = first + candidates[row, START], first + candidates[row, END]
        first += views[state, WORDS_TO] - views[state, WORDS_FROM] + 1
    return forms[:count], places


@jit(boundscheck=True)
def form_entries(forms: np.ndarray, form_symbols: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """[forms, places in a rule * categories]. A word is its row of `vectors` [words, categories]."""
    categories = vectors.shape[1]
    room = len(forms) * form_symbols.shape[1]
    for form in forms:
        for place in range(form_symbols.shape[1]):
            room += categories * (form_symbols[form, place] >= categories)
    entries, count = np.empty((room, 3), np.int32), 0
    for target in range(len(forms)):
        for place in range(form_symbols.shape[1]):
            symbol = form_symbols[forms[target], place]
            if symbol >= categories:
                for column in range(categories):
                    weight = vectors[symbol - categories, column]
                    if weight != 0:
                        count = _enter(entries, count, target, place * categories + column, weight)
            elif symbol != NONE:
                count = _enter(entries, count, target, place * categories + symbol, 1.0)
    return entries[:count]


@jit(boundscheck=True)
def cue_entries(cues: np.ndarray, first_value: np.ndarray) -> np.ndarray:
    """[rows of cues, the values of all cues]: one-hot for each cue."""
    entries, count = np.empty((cues.size, 3), np.int32), 0
    for column in range(cues.shape[1]):  # So that no sum has to wait for the one before.
        for row in range(len(cues)):
            count = _enter(entries, count, row, first_value[column] + cues[row, column], 1.0)
    return entries
