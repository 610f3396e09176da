"""The dependency task: a treebank in splits, and the vocabulary of words, tags and labels induced from it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from rllib_parse.core.splits import CorpusOptions
from rllib_parse.core.task import BaseTask
from rllib_parse.data.tokens import known_spelling, shape_of
from rllib_parse.envs.dependency.conllu import BLANK, DependencyTree
from rllib_parse.envs.dependency.corpus import DependencyExample, read_examples
from rllib_parse.envs.dependency.tagger import Tagger
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.types import Json

WORD_COLUMNS = ("form", "shape", "upos", "xpos")
# These features mark agreement or select a construction, so each also has a column to itself.
FEATURES = ("Case", "Number", "Gender", "VerbForm")
MORPHOLOGY_COLUMNS = ("lemma", "ending", "features", *FEATURES)
OPEN_CLASS_PREFIXES = ("form ", "lemma ", "ending ")  # Of the symbols in columns with unbounded values.
UNKNOWN, ROOT = 0, 1  # The first two symbols.
UNKNOWN_LABEL = -2  # A gold label that no training tree has, so that no action produces it.
UNLABELLED = ("root", "dep")  # The labels that an unlabelled parser writes, as Universal Dependencies would.


def _word_symbols(tree: DependencyTree, morphology: bool) -> list[tuple[str, ...]]:
    """Returns each word's symbols. A symbol is a column's name and its value, such as "upos NOUN"."""
    symbols: list[tuple[str, ...]] = [
        (f"form {word.lower()}", f"shape {shape_of(word)}", f"upos {upos}", f"xpos {xpos}")
        for word, upos, xpos in zip(tree.words, tree.upos, tree.xpos, strict=True)
    ]
    if not morphology:
        return symbols
    blanks = (BLANK,) * len(symbols)
    rows = zip(symbols, tree.words, tree.lemmas or blanks, tree.features or blanks, strict=True)
    return [basic + _morphology_symbols(word, lemma, features) for basic, word, lemma, features in rows]


def _morphology_symbols(word: str, lemma: str, features: str) -> tuple[str, ...]:
    """Returns a word's symbols for `MORPHOLOGY_COLUMNS`. `features` is its FEATS cell."""
    feature_values = {}
    for feature in features.split("|"):
        name, _, value = feature.partition("=")
        feature_values[name] = value
    values = [lemma.lower(), word[-2:].lower(), features]
    values += [feature_values.get(name, BLANK) for name in FEATURES]
    return tuple(f"{column} {value}" for column, value in zip(MORPHOLOGY_COLUMNS, values, strict=True))


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The input symbols and arc labels that a model is built over. It serves as the task's `grammar`."""

    symbols: Sequence[str]  # The values of all `columns`, in a single numbering.
    labels: Sequence[str]  # The labels of arcs from the root, followed by those of other arcs.
    root_labels: int  # The size of the first group.
    tagger: Tagger
    morphology: bool = False

    @classmethod
    def induce(cls, train: Sequence[DependencyTree], morphology: bool = False) -> "Vocabulary":
        """Builds the vocabulary of the training trees.

        Forms, lemmas and endings that occur only once are left out, so that training meets unknown words.
        """
        counts = Counter(
            symbol for tree in train for word in _word_symbols(tree, morphology) for symbol in word
        )
        symbols = [
            symbol
            for symbol, count in counts.items()
            if count > 1 or not symbol.startswith(OPEN_CLASS_PREFIXES)
        ]
        arcs = {arc for tree in train for arc in zip(tree.heads, tree.labels, strict=True)}
        root_labels = sorted({label for head, label in arcs if head == 0})
        other_labels = sorted({label for head, label in arcs if head > 0}) or [UNLABELLED[1]]
        return cls(
            symbols=["unknown", "root", *sorted(symbols)],
            labels=root_labels + other_labels,
            root_labels=len(root_labels),
            tagger=Tagger.train(train),
            morphology=morphology,
        )

    @property
    def columns(self) -> tuple[str, ...]:
        return WORD_COLUMNS + MORPHOLOGY_COLUMNS if self.morphology else WORD_COLUMNS

    @cached_property
    def _symbol_ids(self) -> dict[str, int]:
        return {symbol: index for index, symbol in enumerate(self.symbols)}

    @cached_property
    def _label_ids(self) -> dict[tuple[bool, str], int]:
        """Maps (whether the arc is from the root, label) to the label's index."""
        return {(index < self.root_labels, label): index for index, label in enumerate(self.labels)}

    def encode(self, tree: DependencyTree) -> np.ndarray:
        """Returns symbol ids, [1 + words, columns]. Row 0 is the root, so a word's row is its CoNLL-U ID."""
        rows = [
            [self._symbol_ids.get(symbol) or self._fallback_id(symbol) for symbol in word]
            for word in _word_symbols(tree, self.morphology)
        ]
        return np.array([[ROOT] * len(self.columns), *rows], np.int32)

    def _fallback_id(self, symbol: str) -> int:
        """Returns the id of another spelling of an unseen symbol, or else `UNKNOWN`."""
        return self._symbol_ids[known_spelling(symbol, self._symbol_ids) or "unknown"]

    def encode_labels(self, tree: DependencyTree) -> list[int]:
        """Returns the index of each word's label, or `UNKNOWN_LABEL`."""
        return [
            self._label_ids.get((head == 0, label), UNKNOWN_LABEL)
            for head, label in zip(tree.heads, tree.labels, strict=True)
        ]

    def to_json(self) -> Json:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Json) -> "Vocabulary":
        return cls(
            data["symbols"],
            data["labels"],
            data["root_labels"],
            Tagger(**data["tagger"]),
            data.get("morphology", False),
        )


@dataclass(frozen=True, repr=False)
class DependencyTask(BaseTask):
    """Sentences with their gold trees and splits, and the vocabulary of the train split."""

    grammar: Vocabulary
    examples: tuple[DependencyExample, ...] = ()

    @classmethod
    def from_json(cls, data: Json) -> Self:
        examples = tuple(
            DependencyExample(
                words=tuple(example["words"]),
                tree=DependencyTree(*map(tuple, example["tree"])),
                split=example["split"],
                source=example["source"],
            )
            for example in data["examples"]
        )
        vocabulary = Vocabulary.from_json(data["grammar"])
        return cls(vocabulary, examples, data["name"], data["selection"], data["options"])

    def _identity(self, example: Any) -> str:
        """Includes the split, because several files of a treebank may hold the same short sentence."""
        return f"{example.split}\n{example.tree}"

    def __repr__(self) -> str:
        return f"DependencyTask({self.name}: {len(self.examples)} sentences)"


def build_task(options: CorpusOptions) -> DependencyTask:
    """Reads the treebanks that the options name, and induces the vocabulary from their train split."""
    morphology = getattr(options, "morphology", False)
    examples, selection = read_examples(options)
    name = f"{' + '.join(dict.fromkeys(options.corpus))}, dependencies"
    train = [example.tree for example in examples if example.split == "train"]
    if not train:
        raise InputError(f"the train split of {name} is empty, so it gives no vocabulary. {selection}")
    task_options = {
        "env": "dependency",
        **options.part(CorpusOptions).model_dump(mode="json"),
        "morphology": morphology,
    }
    return DependencyTask(
        Vocabulary.induce(train, morphology), tuple(examples), name, selection, task_options
    )
