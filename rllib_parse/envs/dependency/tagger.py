"""A bigram hidden Markov model tagger, which fills in the part-of-speech tags that user input lacks."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rllib_parse.data.tokens import RARE_WORD_COUNT, shape_of
from rllib_parse.envs.dependency.conllu import BLANK, DependencyTree

# The pseudo-count of a back-off distribution. A word backs off to its shape, and a shape to the tag prior.
SMOOTHING = 0.5
MISMATCH_LOG_PROB = -100.0  # The penalty for contradicting a tag that the input already has.

TagCounts = Sequence[Sequence[int]]  # Pairs of [tag index, count], which survive a round trip through JSON.


@dataclass(frozen=True, eq=False)
class Tagger:
    """The tagger's counts, and Viterbi decoding over them. A tag is a (UPOS, XPOS) pair."""

    tags: Sequence[Sequence[str]]
    by_word: dict[str, TagCounts]
    by_shape: dict[str, TagCounts]  # Counted over rare words, which are the best guide to unseen ones.
    by_previous: Sequence[TagCounts]  # By the previous tag. The last entry is for the start of a sentence.

    @classmethod
    def train(cls, trees: Sequence[DependencyTree]) -> "Tagger":
        """Counts the emissions and transitions of tagged sentences."""
        tags = sorted({pair for tree in trees for pair in zip(tree.upos, tree.xpos, strict=True)})
        tag_indices = {pair: index for index, pair in enumerate(tags)}
        word_counts = Counter(word.lower() for tree in trees for word in tree.words)
        by_word = defaultdict[str, Counter[int]](Counter)
        by_shape = defaultdict[str, Counter[int]](Counter)
        by_previous = [Counter[int]() for _ in range(len(tags) + 1)]
        for tree in trees:
            previous = len(tags)
            for word, upos, xpos in zip(tree.words, tree.upos, tree.xpos, strict=True):
                tag = tag_indices[upos, xpos]
                by_word[word.lower()][tag] += 1
                by_shape[shape_of(word)][tag] += word_counts[word.lower()] <= RARE_WORD_COUNT
                by_previous[previous][tag] += 1
                previous = tag
        return cls(
            tags,
            {word: list(counts.items()) for word, counts in by_word.items()},
            {shape: list(counts.items()) for shape, counts in by_shape.items()},
            [list(counts.items()) for counts in by_previous],
        )

    def tagged(self, tree: DependencyTree) -> DependencyTree:
        """Returns the sentence with its missing tags filled in.

        Tags that it already has are kept, and constrain the others. A blank counts as such a tag if the
        training trees had blanks in that column too.
        """
        tagset = np.array(self.tags, object)  # [tags, 2]
        input_tags = np.array([tree.upos, tree.xpos], object).T  # [words, 2]
        is_missing = (input_tags == BLANK) & ~(tagset == BLANK).any(0)
        if not is_missing.any():
            return tree

        scores = np.append(np.full(len(tagset), -np.inf), 0)  # The extra state is the start of the sentence.
        backpointers = []
        for word, word_tags, missing in zip(tree.words, input_tags, is_missing, strict=True):
            path_scores = scores[:, None] + self._log_transitions
            backpointers.append(path_scores.argmax(0))
            mismatches = ((tagset != word_tags) & ~missing).sum(1)
            tag_scores = path_scores.max(0) + self._log_emissions(word) + MISMATCH_LOG_PROB * mismatches
            scores = np.append(tag_scores, -np.inf)

        path = [scores.argmax()]
        for best_previous in reversed(backpointers[1:]):
            path.append(best_previous[path[-1]])
        upos, xpos = np.where(is_missing, tagset[path[::-1]], input_tags).T
        return tree._replace(upos=tuple(upos), xpos=tuple(xpos))

    def _log_emissions(self, word: str) -> np.ndarray:
        """Returns log P(word | tag) up to a constant, [tags]."""
        shape_probs = _smoothed(self.by_shape.get(shape_of(word), ()), self._prior)
        word_probs = _smoothed(self.by_word.get(word.lower(), ()), shape_probs)
        return np.log(word_probs / self._prior)

    @cached_property
    def _log_transitions(self) -> np.ndarray:
        return np.log([_smoothed(counts, self._prior) for counts in self.by_previous])

    @cached_property
    def _prior(self) -> np.ndarray:
        return _smoothed([pair for counts in self.by_previous for pair in counts], np.ones(len(self.tags)))


def _smoothed(counts: TagCounts, backoff: np.ndarray) -> np.ndarray:
    """Returns a distribution over the tags: the counts, smoothed towards `backoff`."""
    weights = SMOOTHING * backoff
    for tag, count in counts:
        weights[tag] += count
    return weights / weights.sum()
