"""What the dependency environment has in place of a grammar: its words, tags and labels."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rllib_parse.corpora.conllu import BLANK, DependencyTree
from rllib_parse.parsing.shapes import shape_of

WORD_COLUMNS = ("form", "shape", "upos", "xpos")
UNKNOWN, ROOT = 0, 1  # The first two symbols.
UNLABELLED = ("root", "dep")  # What a parser with no labels writes, as Universal Dependencies would.


def _symbols_of(tree: DependencyTree) -> list[tuple[str, ...]]:
    return [
        (f"form {word.lower()}", f"shape {shape_of(word)}", f"upos {upos}", f"xpos {xpos}")
        for word, upos, xpos in zip(tree.words, tree.upos, tree.xpos, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class Vocabulary:
    symbols: Sequence[str]  # One numbering for the values of all `WORD_COLUMNS`.
    labels: Sequence[str]  # Those of arcs from the root, and then those of other arcs.
    root_labels: int
    usual_tags: dict[str, Sequence[str]]  # By symbol, its commonest UPOS and XPOS.

    @classmethod
    def induce(cls, train: Sequence[DependencyTree], every: Sequence[DependencyTree]) -> "Vocabulary":
        """Words come from `train`, and those seen once are left unknown, so that a model meets some.

        Labels come from `every` tree, since they are actions, and the oracle must be able to take them.
        """
        tags: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
        for tree in train:
            for symbols, *pair in zip(_symbols_of(tree), tree.upos, tree.xpos, strict=True):
                for symbol in ("", *symbols):
                    tags[symbol][pair[0], pair[1]] += 1
        kept = [name for name, own in tags.items() if name and own.total() > name.startswith("form ")]
        arcs = {
            (head > 0, label) for tree in every for head, label in zip(tree.heads, tree.labels, strict=True)
        }
        of_root, of_words = (sorted(label for kind, label in arcs if kind == one) for one in (False, True))
        return cls(
            ["unknown", "root", *sorted(kept)],
            [*of_root, *(of_words or UNLABELLED[1:])],
            len(of_root),
            {symbol: own.most_common(1)[0][0] for symbol, own in tags.items()},
        )

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {symbol: number for number, symbol in enumerate(self.symbols)}

    @cached_property
    def _label_numbers(self) -> dict[tuple[bool, str], int]:
        return {(number < self.root_labels, label): number for number, label in enumerate(self.labels)}

    def encode(self, tree: DependencyTree) -> np.ndarray:
        """[1 + words, `WORD_COLUMNS`]. Row 0 stands for the root, so that a word's row is its number."""
        rows = [[self._numbers.get(symbol, UNKNOWN) for symbol in word] for word in _symbols_of(tree)]
        return np.array([[ROOT] * len(WORD_COLUMNS), *rows], np.int32)

    def encode_labels(self, tree: DependencyTree) -> list[int]:
        return [
            self._label_numbers[head == 0, label] for head, label in zip(tree.heads, tree.labels, strict=True)
        ]

    def tagged(self, tree: DependencyTree) -> DependencyTree:
        """A missing tag becomes the word's commonest in training, or else its shape's."""
        tags = []
        for symbols, *given in zip(_symbols_of(tree), tree.upos, tree.xpos, strict=True):
            guesses = [self.usual_tags[symbol] for symbol in (*symbols, "") if symbol in self.usual_tags]
            best = max(guesses, key=lambda guess: (guess[0] == given[0]) + (guess[1] == given[1]))
            tags.append(
                [
                    guess if own == BLANK and f"{column} {BLANK}" not in self._numbers else own
                    for column, own, guess in zip(("upos", "xpos"), given, best, strict=True)
                ]
            )
        return tree._replace(upos=tuple(upos for upos, _ in tags), xpos=tuple(xpos for _, xpos in tags))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)
