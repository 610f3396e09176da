"""Splits a written token into its words as a treebank does: `didn't` into `did` and `n't`, say."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple, Self

from rllib_parse.data.tokens import straightened

# An ending is split off unseen tokens if it was split off this many tokens, and this share of all with it.
MIN_ENDING_COUNT, MIN_ENDING_SHARE = 3, 0.7


def _key(text: str) -> str:
    return straightened(text).lower()


class WordSplitter(NamedTuple):
    """What a treebank shows of tokens that hold several words. It is all in lower case.

    Attributes:
        words_by_token: The usual words of each training token that is split, or that `endings` would split.
        endings: The words that are split off the end of any other token, longest first.
    """

    words_by_token: dict[str, list[str]]
    endings: list[str]

    @classmethod
    def train(cls, tokens: Iterable[tuple[str, tuple[str, ...]]]) -> Self:
        """Learns from pairs of a token and its words."""
        analyses = defaultdict[str, Counter[tuple[str, ...]]](Counter)
        for token, words in tokens:
            analyses[_key(token)][tuple(map(_key, words))] += 1
        usual = {token: list(counts.most_common(1)[0][0]) for token, counts in analyses.items()}
        split_counts = Counter(
            words[-1] for token, words in usual.items() if len(words) == 2 and "".join(words) == token
        )
        endings = tuple(
            ending
            for ending, count in split_counts.items()
            if count >= MIN_ENDING_COUNT
            and count >= MIN_ENDING_SHARE * sum(token.endswith(ending) for token in usual)
        )
        return cls(
            {token: words for token, words in usual.items() if len(words) > 1 or token.endswith(endings)},
            sorted(endings, key=len, reverse=True),
        )

    def words(self, token: str) -> tuple[str, ...]:
        """Returns a token's words. If they spell the token, they keep its capitals and its apostrophes."""
        key = _key(token)
        words = self.words_by_token.get(key) or next(
            ([key[: -len(ending)], ending] for ending in self.endings if key[1:].endswith(ending)), [key]
        )
        if len(words) == 1:
            return (token,)
        composed = unicodedata.normalize("NFC", token)
        if "".join(words) != key or len(composed) != len(key):
            return words[0].capitalize() if token[0].isupper() else words[0], *words[1:]
        letters = iter(composed)
        return tuple("".join(next(letters) for _ in word) for word in words)
