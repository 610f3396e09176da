"""A dependency task: the vocabulary, the sentences, their trees and their splits.

What the dependency environment has in place of a grammar: its words, tags and labels.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from rllib_parse.core.splits import CorpusOptions
from rllib_parse.core.task import BaseTask
from rllib_parse.data.tokens import as_known, shape_of
from rllib_parse.envs.dependency.conllu import BLANK, DependencyTree
from rllib_parse.envs.dependency.corpus import DependencyExample, read_examples
from rllib_parse.envs.dependency.tagger import Tagger
from rllib_parse.utils.errors import InputError

WORD_COLUMNS = ("form", "shape", "upos", "xpos")
FEATURES = ("Case", "Number", "Gender", "VerbForm")
MORPHOLOGY_COLUMNS = ("lemma", "ending", "features", *FEATURES)
OPEN_COLUMNS = ("form ", "lemma ", "ending ")
UNKNOWN_LABEL = -2  # One that no training tree has, and so no action.
UNKNOWN, ROOT = 0, 1  # The first two symbols.
UNLABELLED = ("root", "dep")  # What a parser with no labels writes, as Universal Dependencies would.


def _symbols_of(tree: DependencyTree, morphology: bool = False) -> list[tuple[str, ...]]:
    words: list[tuple[str, ...]] = [
        (f"form {word.lower()}", f"shape {shape_of(word)}", f"upos {upos}", f"xpos {xpos}")
        for word, upos, xpos in zip(tree.words, tree.upos, tree.xpos, strict=True)
    ]
    if not morphology:
        return words
    blanks = (BLANK,) * len(words)
    rest = zip(tree.words, tree.lemmas or blanks, tree.features or blanks, strict=True)
    return [(*own, *_morphology(*more)) for own, more in zip(words, rest, strict=True)]


def _morphology(word: str, lemma: str, features: str) -> tuple[str, ...]:
    """The features that words agree in, or that choose a construction, also stand alone."""
    by_name = dict(feature.partition("=")[::2] for feature in features.split("|"))
    values = lemma.lower(), word[-2:].lower(), features, *(by_name.get(name, BLANK) for name in FEATURES)
    return tuple(f"{column} {value}" for column, value in zip(MORPHOLOGY_COLUMNS, values, strict=True))


@dataclass(frozen=True, eq=False)
class Vocabulary:
    symbols: Sequence[str]  # One numbering for the values of all `columns`.
    labels: Sequence[str]  # Those of arcs from the root, and then those of other arcs.
    root_labels: int
    tagger: Tagger
    morphology: bool = False

    @classmethod
    def induce(cls, train: Sequence[DependencyTree], morphology: bool = False) -> "Vocabulary":
        """Words that are seen once are left unknown, so that a model meets some."""
        counts = Counter(
            symbol for tree in train for word in _symbols_of(tree, morphology) for symbol in word
        )
        kept = [
            symbol for symbol, count in counts.items() if count > 1 or not symbol.startswith(OPEN_COLUMNS)
        ]
        arcs = {
            (head > 0, label) for tree in train for head, label in zip(tree.heads, tree.labels, strict=True)
        }
        of_root, of_words = (sorted(label for kind, label in arcs if kind == one) for one in (False, True))
        return cls(
            ["unknown", "root", *sorted(kept)],
            [*of_root, *(of_words or UNLABELLED[1:])],
            len(of_root),
            Tagger.train(train),
            morphology,
        )

    @property
    def columns(self) -> tuple[str, ...]:
        return WORD_COLUMNS + MORPHOLOGY_COLUMNS * self.morphology

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {symbol: number for number, symbol in enumerate(self.symbols)}

    @cached_property
    def _label_numbers(self) -> dict[tuple[bool, str], int]:
        return {(number < self.root_labels, label): number for number, label in enumerate(self.labels)}

    def encode(self, tree: DependencyTree) -> np.ndarray:
        """[1 + words, `columns`]. Row 0 stands for the root, so that a word's row is its number."""
        rows = [
            [self._numbers.get(symbol) or self._respelt(symbol) for symbol in word]
            for word in _symbols_of(tree, self.morphology)
        ]
        return np.array([[ROOT] * len(self.columns), *rows], np.int32)

    def _respelt(self, symbol: str) -> int:
        return self._numbers[as_known(symbol, self._numbers) or "unknown"]

    def encode_labels(self, tree: DependencyTree) -> list[int]:
        return [
            self._label_numbers.get((head == 0, label), UNKNOWN_LABEL)
            for head, label in zip(tree.heads, tree.labels, strict=True)
        ]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Vocabulary":
        return cls(
            data["symbols"],
            data["labels"],
            data["root_labels"],
            Tagger(**data["tagger"]),
            data.get("morphology", False),
        )


@dataclass(frozen=True, repr=False)
class DependencyTask(BaseTask):
    grammar: Vocabulary
    examples: tuple[DependencyExample, ...] = ()

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        examples = tuple(
            DependencyExample(
                tuple(one["words"]), DependencyTree(*map(tuple, one["tree"])), one["split"], one["source"]
            )
            for one in data["examples"]
        )
        return cls(
            Vocabulary.from_json(data["grammar"]), examples, data["name"], data["selection"], data["options"]
        )

    def _identity(self, example: Any) -> str:
        """A treebank's files may each hold the same short sentence."""
        return f"{example.split}\n{example.tree}"

    def __repr__(self) -> str:
        return f"DependencyTask({self.name}: {len(self.examples)} sentences)"


def build_task(options: CorpusOptions) -> DependencyTask:
    morphology = getattr(options, "morphology", False)
    examples, selection = read_examples(options)
    name = f"{' + '.join(dict.fromkeys(options.corpus))}, dependencies"
    train = [example.tree for example in examples if example.split == "train"]
    if not train:
        raise InputError(f"the train split of {name} is empty, so it gives no vocabulary. {selection}")
    vocabulary = Vocabulary.induce(train, morphology)
    chosen_by = {
        "env": "dependency",
        **options.part(CorpusOptions).model_dump(mode="json"),
        "morphology": morphology,
    }
    return DependencyTask(vocabulary, tuple(examples), name, selection, chosen_by)
