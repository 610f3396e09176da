"""Derives training targets for partial sources from plain parallel text.

Word alignments tell how much of a translation each source prefix accounts for, which the translator needs in
order to train on prefixes. They come from IBM Model 1 with a preference for the diagonal, as in Dyer,
Chahuneau and Smith (2013).

Rules that need no tagger find the verbs that end German clauses, which the verb guesser learns to predict.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

Pair = tuple[Sequence[str], Sequence[str]]  # A source and its translation, neither of them empty.

EM_ITERATIONS = 6
DIAGONAL_TENSION = 3.0  # How strongly the prior prefers links near the diagonal.
NULL_PROBABILITY = 0.08
NULL = -1  # The alignment of a target word that translates no source word.

CONJUNCTIONS = frozenset(
    {"als", "bevor", "da", "damit", "dass", "indem", "nachdem", "ob"}
    | {"obwohl", "um", "weil", "wenn", "wie", "wo", "wobei", "während"}
)
RELATIVE_PRONOUNS = frozenset(
    {"das", "dem", "den", "denen", "der", "deren", "dessen", "die", "was", "welche", "welcher", "welches"}
)
AUXILIARIES = frozenset(
    {"haben", "hat", "kann", "können", "muss", "möchte", "soll"}
    | {"werden", "will", "wird", "wollen", "wurde", "wurden"}
)
ARTICLES = frozenset(
    {"am", "das", "dem", "den", "der", "des", "die", "im", "zur"}
    | {"ein", "eine", "einem", "einen", "einer", "eines"}
)
VERB_ENDING = re.compile("(t|[elr]n|ind|ann|tun)$")
NOUN_SHARE = 0.08  # A word that follows an article in this share of its occurrences is not a verb.


def alignments(pairs: Sequence[Pair]) -> list[np.ndarray]:
    """Returns, for each pair, the source position of each target word or `NULL`, [target words]."""
    # A link is a (source word, target word) pair, packed into one int64. Each sentence pair has a grid of
    # links, [target words, 1 + source words], whose column 0 is for the null word.
    word_ids: dict[str, int] = {"": 0}

    def encode(words: Sequence[str]) -> np.ndarray:
        return np.array([word_ids.setdefault(word, len(word_ids)) for word in words], np.int64)

    grids = [encode(["", *source]) << 32 | encode(target)[:, None] for source, target in pairs]

    # EM runs over the cells of all the grids at once.
    links, cell_link = np.unique(np.concatenate(grids, axis=None), return_inverse=True)
    link_source = links >> 32
    row_widths = np.concatenate([np.full(len(grid), grid.shape[1]) for grid in grids])
    cell_row = np.arange(len(row_widths)).repeat(row_widths)
    prior = np.concatenate([_diagonal_prior(len(source), len(target)) for source, target in pairs], axis=None)
    translation_probs = np.ones(len(links))
    for _ in range(EM_ITERATIONS):
        joint = prior * translation_probs[cell_link]
        expected_counts = np.bincount(cell_link, joint / np.bincount(cell_row, joint)[cell_row])
        # Without the added count, a rare source word would attract all the target words around it.
        translation_probs = expected_counts / (np.bincount(link_source, expected_counts) + 1)[link_source]

    grid_ends = np.cumsum([grid.size for grid in grids[:-1]], dtype=int)
    grid_scores = np.split(prior * translation_probs[cell_link], grid_ends)
    return [
        scores.reshape(grid.shape).argmax(1) + NULL for scores, grid in zip(grid_scores, grids, strict=True)
    ]


def _diagonal_prior(source_length: int, target_length: int) -> np.ndarray:
    """Returns the prior over each target word's alignment, [target words, 1 + source words]."""
    source_positions = (np.arange(source_length) + 0.5) / source_length
    target_positions = (np.arange(target_length) + 0.5) / target_length
    weights = np.exp(-DIAGONAL_TENSION * abs(source_positions - target_positions[:, None]))
    word_probs = (1 - NULL_PROBABILITY) * weights / weights.sum(1, keepdims=True)
    return np.insert(word_probs, 0, NULL_PROBABILITY, 1)


def covered_length(alignment: np.ndarray, read: int) -> int:
    """Returns the length of the longest target prefix that needs only the first `read` source words.

    The prefix must end in an aligned word.
    """
    usable = np.flatnonzero((np.maximum.accumulate(alignment) < read) & (alignment != NULL))
    return int(usable[-1]) + 1 if len(usable) else 0


def final_verbs(sentences: Iterable[Sequence[str]]) -> list[str]:
    """Returns the verbs that end clauses in German sentences.

    They are the words that end at least two verb-final clauses, have a verb's ending, and seldom follow an
    article.
    """
    word_counts = Counter[str]()
    after_article = Counter[str]()
    clause_final = Counter[str]()
    for words in sentences:
        word_counts.update(words)
        for before, article, word in zip(["", *words], words, words[1:], strict=False):
            if article in ARTICLES and before != ",":  # After a comma, it is a relative pronoun.
                after_article[word] += 1
        clause_final.update(words[stop - 1] for _, stop in _verb_final_clauses(words))
    return sorted(
        word
        for word, count in clause_final.items()
        if count > 1 and VERB_ENDING.search(word) and after_article[word] < NOUN_SHARE * word_counts[word]
    )


def upcoming_verbs(words: Sequence[str], verbs: frozenset[str]) -> list[str]:
    """Returns, for each word, the one of `verbs` that will end its clause, or "" if none is still to come."""
    upcoming = [""] * len(words)
    for start, stop in _verb_final_clauses(words):
        if words[stop - 1] in verbs:
            upcoming[start : stop - 1] = [words[stop - 1]] * (stop - 1 - start)
    return upcoming


def _verb_final_clauses(words: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yields the (start, stop) of each clause that should end in a verb.

    A clause is two or more words between punctuation marks. Its verb comes last if it is a relative or a
    subordinate clause, or has an auxiliary.
    """
    marks = [position for position, word in enumerate(words) if word in ",.;:!?"]
    for mark, stop in zip([-1, *marks], [*marks, len(words)], strict=True):
        start = mark + 1
        if stop - start < 2:
            continue
        is_relative = start > 0 and not RELATIVE_PRONOUNS.isdisjoint(words[start : start + 2])
        if is_relative or words[start] in CONJUNCTIONS or not AUXILIARIES.isdisjoint(words[start : stop - 1]):
            yield start, stop
