"""The baseline for a wide-coverage reader: the treebank PCFG of its train split.

Word frequency and trigram surprisal, which effort must beat to be of interest.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import collapsed
from rllib_parse.envs.chart.grammar.grammar import Grammar

ORDER, DISCOUNT = 3, 0.75
START = "<s>"


class Trigrams:
    """Interpolated Kneser-Ney over lower-cased tokens. All unknown tokens are one more word."""

    def __init__(self, sentences: Iterable[Sequence[str]]) -> None:
        self.counts = Counter(gram for sentence in sentences for gram in _grams(sentence))
        self.words: Counter[str] = Counter()
        for gram, count in self.counts.items():
            self.words[gram[-1]] += count
        self.token_count = self.words.total()
        for order in range(ORDER, 1, -1):  # A shorter gram counts the words that it has followed.
            self.counts.update([gram[1:] for gram in self.counts if len(gram) == order])
        self.totals: Counter[tuple[str, ...]] = Counter()
        self.kinds: Counter[tuple[str, ...]] = Counter()
        for gram, count in self.counts.items():
            self.totals[gram[:-1]] += count
            self.kinds[gram[:-1]] += 1

    def log_frequency(self, token: str) -> float:
        return math.log((self.words[token.lower()] + 1) / self.token_count)

    def probability(self, gram: tuple[str, ...]) -> float:
        lower = self.probability(gram[1:]) if len(gram) > 1 else 1 / (len(self.words) + 1)
        if not (total := self.totals[gram[:-1]]):
            return lower
        return (max(self.counts[gram] - DISCOUNT, 0) + DISCOUNT * self.kinds[gram[:-1]] * lower) / total

    def surprisals(self, sentence: Sequence[str]) -> list[float]:
        """By token, in bits."""
        return [-math.log2(self.probability(gram)) for gram in _grams(sentence)]


def _grams(sentence: Sequence[str]) -> list[tuple[str, ...]]:
    padded = [START] * (ORDER - 1) + [token.lower() for token in sentence]
    return [tuple(padded[first : first + ORDER]) for first in range(len(sentence))]


UNSEEN = 0.5  # The count of a lexical entry that the open vocabulary added, but no tree has.


def treebank_pcfg(trees: Sequence[Tree]) -> Grammar:
    """Relative frequencies of the trees' own flat rules, with the reader's open vocabulary."""
    trees = [collapsed(tree) for tree in trees]
    grammar = Grammar.induce(trees, open_vocabulary=True)
    number = grammar.category_numbers
    counts: Counter[tuple[int, tuple[int, ...]]] = Counter()
    for tree in trees:
        for label, children in tree.subtrees():
            rhs = (grammar.encode([c])[0] if isinstance(c, str) else number[c.label] for c in children)
            counts[number[label], tuple(rhs)] += 1
        if grammar.has_added_root:
            counts[grammar.start, (number[tree.label],)] += 1
    return grammar.weighted([counts.get(rule, UNSEEN) for rule in grammar.rules])
