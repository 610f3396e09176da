"""The latent-tree task: labelled texts in splits, and the vocabulary of the train split."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from rllib_parse.core.task import BaseTask
from rllib_parse.envs.latent.example import LabelledText
from rllib_parse.envs.latent.options import LatentTaskOptions
from rllib_parse.utils.types import Json

NOTHING, PHRASE, UNKNOWN = range(3)  # The reserved word ids.
RESERVED = ("(nothing)", "(a phrase)", "(unknown word)")
MIN_COUNT = 2  # A rarer word is unknown, and so trains the embedding of unknown words.


@dataclass(frozen=True)
class Vocabulary:
    """The words and class labels that a model is built over. It serves as the task's `grammar`."""

    words: Sequence[str]  # In lower case, after the reserved ones.
    labels: Sequence[str]
    has_pairs: bool
    has_trees: bool  # Whether any training example has a gold tree.
    tokenise: bool = True  # Whether punctuation and clitics are split off from a user's text.

    @classmethod
    def induce(cls, train: Sequence[LabelledText], has_pairs: bool, tokenise: bool) -> Self:
        """Builds the vocabulary of the training examples."""
        all_text = " ".join(f"{example.text} {example.second}" for example in train)
        counts = Counter(all_text.lower().split(" "))
        words = sorted(word for word, count in counts.items() if word and count >= MIN_COUNT)
        labels = sorted({example.label for example in train})
        has_trees = any(example.tree for example in train)
        return cls([*RESERVED, *words], labels, has_pairs, has_trees, tokenise)

    @cached_property
    def _word_ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words) if index >= len(RESERVED)}

    def __contains__(self, word: object) -> bool:
        return str(word).lower() in self._word_ids

    def numbers(self, words: Sequence[str]) -> np.ndarray:
        """Returns the id of each word."""
        return np.array([self._word_ids.get(word.lower(), UNKNOWN) for word in words], np.int32)

    def to_json(self) -> Json:
        return asdict(self)


@dataclass(frozen=True, repr=False)
class LatentTask(BaseTask):
    """Labelled texts, or pairs of texts, with the vocabulary of their train split."""

    grammar: Vocabulary
    examples: tuple[LabelledText, ...] = ()

    @classmethod
    def from_examples(cls, examples: list[LabelledText], options: LatentTaskOptions) -> Self:
        """Builds the task from the examples that were read with `options`."""
        train = [example for example in examples if example.split == "train"]
        vocabulary = Vocabulary.induce(train, any(example.second for example in examples), options.tokenise)
        name = " + ".join(dict.fromkeys(options.corpus))
        if "sst" in options.corpus:
            name += f", {options.classes} classes"
        selection = f"{len(examples):,} labelled {'pairs' if vocabulary.has_pairs else 'texts'} were read."
        if options.trees_from:
            selection += f" Their trees are model-labelled, by the parser of {options.trees_from}."
        task_options = {"env": "latent", **options.model_dump(mode="json")}
        return cls(vocabulary, tuple(examples), name, selection, task_options)

    @classmethod
    def from_json(cls, data: Json) -> Self:
        examples = tuple(LabelledText(**fields) for fields in data["examples"])
        return cls(Vocabulary(**data["grammar"]), examples, data["name"], data["selection"], data["options"])

    def _identity(self, example: Any) -> str:
        return "\n".join((example.text, example.second, example.label, example.split))

    def __repr__(self) -> str:
        return f"LatentTask({self.name}: {len(self.examples)} examples)"
