"""A task of labelled texts: the vocabulary, the examples and their splits.

The words and the labels of a train split, as numbers.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from rllib_parse.core.task import BaseTask
from rllib_parse.envs.latent.example import LabelledText
from rllib_parse.envs.latent.options import LatentTaskOptions

NOTHING, PHRASE, UNKNOWN = range(3)
RESERVED = ("(nothing)", "(a phrase)", "(unknown word)")
LEAST_COUNT = 2  # A word that is seen once trains the unknown word's vector.


@dataclass(frozen=True)
class Vocabulary:
    words: Sequence[str]  # In lower case, after the reserved ones.
    labels: Sequence[str]
    has_pairs: bool
    has_trees: bool  # Whether any train example has one.
    tokenise: bool = True  # Whether a user's text is split at more than spaces.

    @classmethod
    def induce(cls, train: Sequence[LabelledText], has_pairs: bool, tokenise: bool) -> Self:
        counts = Counter(" ".join(f"{one.text} {one.second}" for one in train).lower().split(" "))
        words = sorted(word for word, count in counts.items() if word and count >= LEAST_COUNT)
        labels = sorted({one.label for one in train})
        return cls([*RESERVED, *words], labels, has_pairs, any(one.tree for one in train), tokenise)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words) if number >= len(RESERVED)}

    def __contains__(self, word: object) -> bool:
        return str(word).lower() in self._numbers

    def numbers(self, words: Sequence[str]) -> np.ndarray:
        return np.array([self._numbers.get(word.lower(), UNKNOWN) for word in words], np.int32)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, repr=False)
class LatentTask(BaseTask):
    grammar: Vocabulary
    examples: tuple[LabelledText, ...] = ()

    @classmethod
    def of(cls, examples: list[LabelledText], options: LatentTaskOptions) -> Self:
        train = [one for one in examples if one.split == "train"]
        vocabulary = Vocabulary.induce(train, any(one.second for one in examples), options.tokenise)
        name = " + ".join(dict.fromkeys(options.corpus))
        name += f", {options.classes} classes" if "sst" in options.corpus else ""
        selection = f"{len(examples):,} labelled {'pairs' if vocabulary.has_pairs else 'texts'} were read."
        if options.trees_from:
            selection += f" Their trees are model-labelled, by the parser of {options.trees_from}."
        return cls(
            vocabulary, tuple(examples), name, selection, {"env": "latent", **options.model_dump(mode="json")}
        )

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        examples = tuple(LabelledText(**one) for one in data["examples"])
        return cls(Vocabulary(**data["grammar"]), examples, data["name"], data["selection"], data["options"])

    def _identity(self, example: Any) -> str:
        return "\n".join((example.text, example.second, example.label, example.split))

    def __repr__(self) -> str:
        return f"LatentTask({self.name}: {len(self.examples)} examples)"
