"""A bigram hidden Markov tagger, which fills in the tags that a user's sentences lack."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rllib_parse.data.tokens import RARE, shape_of
from rllib_parse.envs.dependency.conllu import BLANK, DependencyTree

SMOOTHING = (
    0.5  # How many sightings a coarser guess is worth: a shape's for a word, and all tags' for a shape.
)
CLASH = -100.0  # The log-chance of going against a given tag.


@dataclass(frozen=True, eq=False)
class Tagger:
    """A tag is a pair of a UPOS and an XPOS. Its counts are lists of [tag's number, count]."""

    tags: Sequence[Sequence[str]]
    by_word: dict[str, Sequence[Sequence[int]]]
    by_shape: dict[str, Sequence[Sequence[int]]]  # Of rare words, which are the best guide to new ones.
    by_previous: Sequence[Sequence[Sequence[int]]]  # The last is for a sentence's first word.

    @classmethod
    def train(cls, trees: Sequence[DependencyTree]) -> "Tagger":
        tags = sorted({pair for tree in trees for pair in zip(tree.upos, tree.xpos, strict=True)})
        numbers = {pair: number for number, pair in enumerate(tags)}
        seen = Counter(word.lower() for tree in trees for word in tree.words)
        by_word, by_shape = defaultdict[str, Counter[int]](Counter), defaultdict[str, Counter[int]](Counter)
        by_previous = [Counter[int]() for _ in range(len(tags) + 1)]
        for tree in trees:
            previous = len(tags)
            for word, upos, xpos in zip(tree.words, tree.upos, tree.xpos, strict=True):
                tag = numbers[upos, xpos]
                by_word[word.lower()][tag] += 1
                by_shape[shape_of(word)][tag] += seen[word.lower()] <= RARE
                by_previous[previous][tag] += 1
                previous = tag
        words, shapes = ({key: list(own.items()) for key, own in one.items()} for one in (by_word, by_shape))
        return cls(tags, dict(words), dict(shapes), [list(own.items()) for own in by_previous])

    def _chances(self, counts: Sequence[Sequence[int]], coarser: np.ndarray) -> np.ndarray:
        weights = SMOOTHING * coarser
        for tag, count in counts:
            weights[tag] += count
        return weights / weights.sum()

    @cached_property
    def _prior(self) -> np.ndarray:
        return self._chances([pair for own in self.by_previous for pair in own], np.ones(len(self.tags)))

    @cached_property
    def _transitions(self) -> np.ndarray:
        return np.log([self._chances(own, self._prior) for own in self.by_previous])

    def tagged(self, tree: DependencyTree) -> DependencyTree:
        """Given tags stay, and steer the others. So does a blank, if the training trees had blanks too."""
        known = np.array(self.tags, object)
        given = np.array([tree.upos, tree.xpos], object).T
        is_missing = (given == BLANK) & ~(known == BLANK).any(0)
        if not is_missing.any():
            return tree
        scores, pointers = np.append(np.full(len(known), -np.inf), 0), []
        for word, own, missing in zip(tree.words, given, is_missing, strict=True):
            of_shape = self._chances(self.by_shape.get(shape_of(word), ()), self._prior)
            fit = np.log(self._chances(self.by_word.get(word.lower(), ()), of_shape) / self._prior)
            paths = scores[:, None] + self._transitions
            pointers.append(paths.argmax(0))
            scores = np.append(paths.max(0) + fit + CLASH * ((known != own) & ~missing).sum(1), -np.inf)
        path = [scores.argmax()]
        for back in pointers[:0:-1]:
            path.append(back[path[-1]])
        upos, xpos = np.where(is_missing, known[path[::-1]], given).T
        return tree._replace(upos=tuple(upos), xpos=tuple(xpos))
