"""The dependency task: a treebank in splits, and the vocabulary of words, tags and labels induced from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from rllib_parse.core.task import BaseTask
from rllib_parse.envs.dependency.conllu import DependencyTree
from rllib_parse.envs.dependency.corpus import DependencyExample, Treebank, read_examples
from rllib_parse.envs.dependency.options import DependencyTaskOptions
from rllib_parse.envs.dependency.vocabulary import Vocabulary
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.types import Json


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

    def pretrained_vectors(self, example: int) -> np.ndarray:
        """Returns an example's vectors from the pretrained encoder, [words, size] uint8.

        They are too large to store with a run, so those of a split are computed on first use, and cached.
        """
        from rllib_parse.envs.dependency.pretrained_vectors import load_encoder

        if example not in self._vectors:
            indices = self.indices(self.examples[example].split)
            sentences = [self.examples[index].words for index in indices]
            vectors = load_encoder(self.grammar.pretrained).corpus_vectors(sentences)
            self._vectors.update(zip(indices, vectors, strict=True))
        return self._vectors[example]

    @cached_property
    def _vectors(self) -> dict[int, np.ndarray]:
        return {}

    def _identity(self, example: Any) -> str:
        """Includes the split, because several files of a treebank may hold the same short sentence."""
        return f"{example.split}\n{example.tree}"

    def __repr__(self) -> str:
        return f"DependencyTask({self.name}: {len(self.examples)} sentences)"


def build_task(options: DependencyTaskOptions, vocabulary: Vocabulary | None = None) -> DependencyTask:
    """Reads the treebanks that the options name. With no `vocabulary`, it learns one from the train split."""
    if options.pretrained and not options.raw_text:
        raise InputError("--pretrained needs --raw-text")
    treebank = read_examples(options, morphology=options.shows_morphology)
    name = f"{' + '.join(dict.fromkeys(options.corpus))}, dependencies"
    if not (vocabulary or treebank.train_blocks):
        raise InputError(
            f"the train split of {name} is empty, so it gives no vocabulary. {treebank.selection}"
        )
    task = DependencyTask(
        vocabulary or _learn_vocabulary(treebank, options),
        treebank.examples,
        name,
        treebank.selection,
        {"env": "dependency", **options.part(DependencyTaskOptions).model_dump(mode="json")},
    )
    if options.pretrained and not vocabulary:  # Fills the disk cache once, before any workers all would.
        for example in {example.split: index for index, example in enumerate(task.examples)}.values():
            task.pretrained_vectors(example)
    return task


def _learn_vocabulary(treebank: Treebank, options: DependencyTaskOptions) -> Vocabulary:
    """Induces the symbols and labels, and adds the parts that the options ask for, which need torch."""
    train = [example.tree for example in treebank.examples if example.split == "train"]
    vocabulary = Vocabulary.induce(
        train, options.shows_morphology, spelling=options.raw_text, crossing=options.crossing
    )
    if options.pretrained:
        from rllib_parse.envs.dependency.pretrained_vectors import load_encoder

        vector_size = load_encoder(options.pretrained).size
        folder = Path(options.pretrained).expanduser()  # The run must find a folder from anywhere.
        name = str(folder.resolve()) if folder.is_dir() else options.pretrained
        vocabulary = replace(vocabulary, pretrained=name, vector_size=vector_size)
    if options.raw_text:
        from rllib_parse.envs.dependency.segmenter import train_segmenter

        vocabulary = replace(vocabulary, segmenter=train_segmenter(treebank.train_blocks))
    return vocabulary
