"""Word frequency and trigram surprisal, which effort must beat to be of interest."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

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
