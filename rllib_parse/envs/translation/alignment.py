"""Finds the verbs that end German clauses, by rule, in text that has no tags.

Finds how much of a translation each prefix of its source accounts for.

It is IBM Model 1 with a preference for the diagonal, as in Dyer, Chahuneau and Smith (2013).
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

Pair = tuple[Sequence[str], Sequence[str]]  # A source and its translation, neither of them empty.
ROUNDS, TENSION, NULL_SHARE = 6, 3.0, 0.08
NULL = -1  # In place of a source word, for a target word that translates none.


def alignments(pairs: Sequence[Pair]) -> list[np.ndarray]:
    """For each pair, [target words]: the place of the source word that each translates, or `NULL`."""
    numbers: dict[str, int] = {"": 0}
    grids, priors = [], []  # Each [target words, 1 + source words].
    for source, target in pairs:
        left, right = (
            np.array([numbers.setdefault(word, len(numbers)) for word in side], np.int64)
            for side in (["", *source], target)
        )
        grids.append(left << 32 | right[:, None])
        here, there = ((np.arange(len(side)) + 0.5) / len(side) for side in (source, target))
        near = np.exp(-TENSION * abs(here - there[:, None]))
        priors.append(np.insert((1 - NULL_SHARE) * near / near.sum(1, keepdims=True), 0, NULL_SHARE, 1))
    links, link = np.unique(np.concatenate(grids, axis=None), return_inverse=True)
    widths = np.concatenate([np.full(*grid.shape) for grid in grids])
    prior, row, giver = np.concatenate(priors, axis=None), np.arange(len(widths)).repeat(widths), links >> 32
    chances = np.ones(len(links))
    for _ in range(ROUNDS):
        belief = prior * chances[link]
        counts = np.bincount(link, belief / np.bincount(row, belief)[row])
        # Without the extra count, a rare word would claim all the words around it.
        chances = counts / (np.bincount(giver, counts) + 1)[giver]
    parts = np.split(prior * chances[link], np.cumsum([grid.size for grid in grids[:-1]], dtype=int))
    return [part.reshape(grid.shape).argmax(1) + NULL for part, grid in zip(parts, grids, strict=True)]


def covered(alignment: np.ndarray, read: int) -> int:
    """The longest start of the target that needs only `read` source words, and ends in one's translation."""
    usable = np.flatnonzero((np.maximum.accumulate(alignment) < read) & (alignment != NULL))
    return int(usable[-1]) + 1 if len(usable) else 0


def _any_of(words: str) -> frozenset[str]:
    return frozenset(words.split())


CONJUNCTIONS = _any_of("als bevor da damit dass indem nachdem ob obwohl um weil wenn wie wo wobei während")
RELATIVES = _any_of("das dem den denen der deren dessen die was welche welcher welches")
AUXILIARIES = _any_of("haben hat kann können muss möchte soll werden will wird wollen wurde wurden")
ARTICLES = _any_of("am das dem den der des die ein eine einem einen einer eines im zur")
NOUN_SHARE = 0.08  # A word that follows an article more often than this is no verb.


def _clauses(words: Sequence[str]) -> Iterator[tuple[int, int]]:
    marks = [place for place, word in enumerate(words) if word in ",.;:!?"]
    for mark, stop in zip([-1, *marks], [*marks, len(words)], strict=True):
        if stop - mark > 2:
            yield mark + 1, stop


def _holds_its_verb_back(words: Sequence[str], start: int, stop: int) -> bool:
    is_relative = start > 0 and not RELATIVES.isdisjoint(words[start : start + 2])
    return is_relative or words[start] in CONJUNCTIONS or not AUXILIARIES.isdisjoint(words[start : stop - 1])


def final_verbs(sentences: Iterable[Sequence[str]]) -> list[str]:
    """The words that twice end such a clause, have a verb's ending, and seldom follow an article."""
    seen, as_noun, as_last = Counter[str](), Counter[str](), Counter[str]()
    for words in sentences:
        seen.update(words)
        # After a comma, the same words are pronouns.
        as_noun.update(
            c for a, b, c in zip(["", *words], words, words[1:], strict=False) if b in ARTICLES and a != ","
        )
        as_last.update(
            words[stop - 1] for start, stop in _clauses(words) if _holds_its_verb_back(words, start, stop)
        )
    return sorted(
        word
        for word, count in as_last.items()
        if count > 1
        and re.search("(t|[elr]n|ind|ann|tun)$", word)
        and as_noun[word] < NOUN_SHARE * seen[word]
    )


def verbs_to_come(words: Sequence[str], verbs: frozenset[str]) -> list[str]:
    """After each word, the verb that will end its clause, or "" if there is none still to come."""
    found = [""] * len(words)
    for start, stop in _clauses(words):
        if words[stop - 1] in verbs and _holds_its_verb_back(words, start, stop):
            found[start : stop - 1] = [words[stop - 1]] * (stop - 1 - start)
    return found
