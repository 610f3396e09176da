"""The symbols and labels that a dependency model is built over, and the encoding of sentences with them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Self

import numpy as np

from rllib_parse.data.tokens import known_spelling, shape_of, straightened
from rllib_parse.envs.dependency.conllu import BLANK, DependencyTree
from rllib_parse.envs.dependency.lifting import MARK, lifted, unmarked
from rllib_parse.envs.dependency.tagger import Tagger
from rllib_parse.utils.types import Json

WORD_COLUMNS = ("form", "shape", "upos", "xpos")
# These features mark agreement or select a construction, so each also has a column to itself.
FEATURES = ("Case", "Number", "Gender", "VerbForm")
MORPHOLOGY_COLUMNS = ("lemma", "ending", "features", *FEATURES)
# The letters of the word that each column of spelling holds. `ending` has the last two.
SPELLINGS = {
    "first1": slice(1),
    "first3": slice(3),
    "first5": slice(5),
    "last1": slice(-1, None),
    "last3": slice(-3, None),
    "last4": slice(-4, None),
}
SYMBOL_COLUMNS = (*WORD_COLUMNS, *MORPHOLOGY_COLUMNS, *SPELLINGS)  # A task has the first group, two, or all.
OPEN_COLUMNS = ("form", "lemma", "ending", *SPELLINGS)  # Their values are unbounded.
UNKNOWN, ROOT = 0, 1  # The first two symbols.
UNKNOWN_LABEL = -2  # A gold label that no training tree has, so that no action produces it.
UNLABELLED = ("root", "dep")  # The labels that an unlabelled parser writes, as Universal Dependencies would.
MIN_MARKED_COUNT = 3  # A lifted word's marked label needs this many training examples to become an action.


def word_columns(width: int) -> tuple[str, ...]:
    """Returns the names of a table of words' columns. Those after the symbols hold a pretrained vector."""
    return (*SYMBOL_COLUMNS[:width], *(f"vector{index}" for index in range(width - len(SYMBOL_COLUMNS))))


def _word_values(tree: DependencyTree, morphology: bool, spelling: bool) -> list[list[str]]:
    """Returns each word's value in each of the symbol columns."""
    words = list(map(straightened, tree.words)) if spelling else tree.words
    rows = [
        [word.lower(), shape_of(word), upos, xpos]
        for word, upos, xpos in zip(words, tree.upos, tree.xpos, strict=True)
    ]
    if morphology:
        blanks = (BLANK,) * len(rows)
        for row, word, lemma, features in zip(
            rows, words, tree.lemmas or blanks, tree.features or blanks, strict=True
        ):
            feature_values = dict(feature.partition("=")[::2] for feature in features.split("|"))
            row += [lemma.lower(), word[-2:].lower(), features]
            row += [feature_values.get(name, BLANK) for name in FEATURES]
    if spelling:
        for row in rows:
            row += [row[0][letters] for letters in SPELLINGS.values()]
    return rows


def _blank_columns(tree: DependencyTree) -> list[int]:
    """Returns the indices of the columns whose CoNLL-U field is blank for the whole sentence."""
    fields = {"upos": tree.upos, "xpos": tree.xpos, "lemma": tree.lemmas}
    fields |= dict.fromkeys(("features", *FEATURES), tree.features)
    return [SYMBOL_COLUMNS.index(name) for name, cells in fields.items() if set(cells) <= {BLANK}]


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The input symbols and arc labels that a model is built over. It serves as the task's `grammar`.

    Attributes:
        symbols: The values of all the symbol columns, in one numbering. A symbol is a column's name and a
            value, such as "upos NOUN".
        labels: The labels of arcs from the root, followed by those of other arcs.
        root_labels: The size of the first group.
        tagger: Fills in missing tags, for a model that cannot do without them.
        morphology: Whether words have `MORPHOLOGY_COLUMNS`.
        spelling: Whether they have `SPELLINGS` too.
        crossing: Whether the gold trees are lifted, and the parser's trees lowered.
        segmenter: A trained `Segmenter` as JSON, if there is one.
        pretrained: The name of the encoder whose vectors follow the symbols, if there is one.
        vector_size: The length of those vectors.
    """

    symbols: Sequence[str]
    labels: Sequence[str]
    root_labels: int
    tagger: Tagger
    morphology: bool = False
    spelling: bool = False
    crossing: bool = False
    segmenter: Json | None = None
    pretrained: str | None = None
    vector_size: int = 0

    @classmethod
    def induce(
        cls,
        train: Sequence[DependencyTree],
        morphology: bool = False,
        spelling: bool = False,
        crossing: bool = False,
    ) -> Self:
        """Builds the vocabulary of the training trees.

        Values of `OPEN_COLUMNS` that occur only once are left out, so that training meets unknown words.
        """
        columns = zip(
            *(row for tree in train for row in _word_values(tree, morphology, spelling)), strict=True
        )
        symbols = [
            f"{name} {value}"
            for name, values in zip(SYMBOL_COLUMNS, columns, strict=False)
            for value, count in Counter(values).items()
            if count > 1 or name not in OPEN_COLUMNS
        ]
        arcs = [
            arc
            for tree in (map(lifted, train) if crossing else train)
            for arc in zip(tree.heads, tree.labels, strict=True)
        ]
        root_labels = sorted({label for head, label in arcs if head == 0})
        counts = Counter(label for head, label in arcs if head > 0)
        other_labels = set(map(unmarked, counts)) or {UNLABELLED[1]}
        other_labels |= {label for label in counts if MARK in label and counts[label] >= MIN_MARKED_COUNT}
        return cls(
            symbols=["unknown", "root", *sorted(symbols)],
            labels=root_labels + sorted(other_labels),
            root_labels=len(root_labels),
            tagger=Tagger.train(train),
            morphology=morphology,
            spelling=spelling,
            crossing=crossing,
        )

    @property
    def symbol_columns(self) -> tuple[str, ...]:
        if self.spelling:
            return SYMBOL_COLUMNS
        return WORD_COLUMNS + MORPHOLOGY_COLUMNS if self.morphology else WORD_COLUMNS

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return word_columns(len(self.symbol_columns) + self.vector_size)

    @cached_property
    def ids_by_column(self) -> dict[str, dict[str, int]]:
        """For each symbol column, the id of each of its values. A column's ids are consecutive."""
        ids: dict[str, dict[str, int]] = {name: {} for name in self.symbol_columns}
        for index, symbol in enumerate(self.symbols[ROOT + 1 :], ROOT + 1):
            name, _, value = symbol.partition(" ")
            ids[name][value] = index
        return ids

    @cached_property
    def _label_ids(self) -> dict[tuple[bool, str], int]:
        """Maps (whether the arc is from the root, label) to the label's index."""
        return {(index < self.root_labels, label): index for index, label in enumerate(self.labels)}

    def encode(self, tree: DependencyTree) -> np.ndarray:
        """Returns symbol ids, [1 + words, symbol columns]. Row 0 is the root, so a row is a CoNLL-U ID.

        With `spelling`, a field that the sentence lacks is `UNKNOWN`, which differs from a blank value.
        """
        column_ids = self.ids_by_column.values()
        rows = [
            [ids.get(value) or _fallback_id(value, ids) for value, ids in zip(row, column_ids, strict=True)]
            for row in _word_values(tree, self.morphology, self.spelling)
        ]
        symbols = np.array([[ROOT] * len(column_ids), *rows], np.int32)
        if self.spelling:
            symbols[1:, _blank_columns(tree)] = UNKNOWN
        return symbols

    def encode_labels(self, tree: DependencyTree) -> list[int]:
        """Returns the index of each word's label, or else of its unmarked form, or else `UNKNOWN_LABEL`."""
        ids = self._label_ids
        return [
            ids.get((head == 0, label), ids.get((head == 0, unmarked(label)), UNKNOWN_LABEL))
            for head, label in zip(tree.heads, tree.labels, strict=True)
        ]

    def to_json(self) -> Json:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Json) -> Self:
        fields: Json = data | {"tagger": Tagger(**data["tagger"])}
        return cls(**fields)


def _fallback_id(value: str, ids: dict[str, int]) -> int:
    """Returns the id of another spelling of an unseen value, or else `UNKNOWN`."""
    spelling = None if value.isascii() else known_spelling(value, ids)
    return ids[spelling] if spelling else UNKNOWN
