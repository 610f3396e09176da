"""The studies' baselines: word frequency and trigram surprisal for effort, and a treebank PCFG for F1."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import collapsed
from rllib_parse.envs.chart.grammar.grammar import Grammar

ORDER = 3
DISCOUNT = 0.75
START = "<s>"
UNSEEN_COUNT = 0.5  # For a lexical rule that the open vocabulary adds, but that no tree has.


class Trigrams:
    """An interpolated Kneser-Ney model of lower-cased tokens. All unknown tokens count as one extra word."""

    def __init__(self, sentences: Iterable[Sequence[str]]) -> None:
        self.counts = Counter(gram for sentence in sentences for gram in _ngrams(sentence))
        self.word_counts: Counter[str] = Counter()
        for gram, count in self.counts.items():
            self.word_counts[gram[-1]] += count
        self.token_count = self.word_counts.total()
        # Lower orders use continuation counts: the number of distinct words that precede the n-gram.
        for order in range(ORDER, 1, -1):
            self.counts.update([gram[1:] for gram in self.counts if len(gram) == order])
        self.context_totals: Counter[tuple[str, ...]] = Counter()
        self.context_types: Counter[tuple[str, ...]] = Counter()
        for gram, count in self.counts.items():
            self.context_totals[gram[:-1]] += count
            self.context_types[gram[:-1]] += 1

    def log_frequency(self, token: str) -> float:
        """Returns the natural logarithm of the token's relative frequency, with one added to its count."""
        return math.log((self.word_counts[token.lower()] + 1) / self.token_count)

    def probability(self, gram: tuple[str, ...]) -> float:
        """Returns the probability of an n-gram's last token, given the tokens before it."""
        backoff = self.probability(gram[1:]) if len(gram) > 1 else 1 / (len(self.word_counts) + 1)
        context = gram[:-1]
        total = self.context_totals[context]
        if not total:
            return backoff
        discounted = max(self.counts[gram] - DISCOUNT, 0)
        return (discounted + DISCOUNT * self.context_types[context] * backoff) / total

    def surprisals(self, sentence: Sequence[str]) -> list[float]:
        """Returns each token's surprisal in bits."""
        return [-math.log2(self.probability(gram)) for gram in _ngrams(sentence)]


def _ngrams(sentence: Sequence[str]) -> list[tuple[str, ...]]:
    padded = [START] * (ORDER - 1) + [token.lower() for token in sentence]
    return [tuple(padded[first : first + ORDER]) for first in range(len(sentence))]


def treebank_pcfg(trees: Sequence[Tree]) -> Grammar:
    """Returns the relative-frequency PCFG of the trees' unbinarised rules, with an open vocabulary."""
    trees = [collapsed(tree) for tree in trees]
    grammar = Grammar.induce(trees, open_vocabulary=True)
    category_numbers = grammar.category_numbers
    counts: Counter[tuple[int, tuple[int, ...]]] = Counter()
    for tree in trees:
        for label, children in tree.subtrees():
            rhs = (
                grammar.encode([child])[0] if isinstance(child, str) else category_numbers[child.label]
                for child in children
            )
            counts[category_numbers[label], tuple(rhs)] += 1
        if grammar.has_added_root:
            counts[grammar.start, (category_numbers[tree.label],)] += 1
    return grammar.weighted([counts.get(rule, UNSEEN_COUNT) for rule in grammar.rules])
