"""A task of sentence pairs: the trained parts, and what they give at each word."""

import json
import random
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from rllib_parse.core.task import BaseTask
from rllib_parse.envs.translation.corpus import SentencePair, read_pairs
from rllib_parse.envs.translation.digests import source_digest
from rllib_parse.envs.translation.options import TranslationTaskOptions
from rllib_parse.envs.translation.table import tables_of
from rllib_parse.utils.errors import InputError, extra, warn

if TYPE_CHECKING:
    from rllib_parse.envs.translation.translator import Parts


@dataclass(frozen=True, repr=False)
class TranslationTask(BaseTask):
    """Its `grammar` is the parts as JSON, so that playing needs no torch."""

    example_class = SentencePair

    grammar: dict[str, Any]
    examples: tuple[SentencePair, ...] = ()

    @classmethod
    def of(cls, options: TranslationTaskOptions, parts: "Parts | None" = None) -> Self:
        """The translator is far better on what it was trained on, so the agent gets other pairs."""
        from rllib_parse.envs.translation.translator import Parts, outside_translator

        extra("sacrebleu", "translation")  # These faults must show now, and not after training.
        pairs = read_pairs(options)
        if options.translator:
            outside_translator(options.translator)
        train = sorted({_key(pair) for pair in pairs if pair.split == "train"})
        kept = set(random.Random(options.split_seed).sample(train, min(options.agent_pairs, len(train) // 3)))
        examples = [pair for pair in pairs if pair.split != "train" or _key(pair) in kept]
        seen = [
            (_key(pair), pair.reference)
            for pair in pairs
            if pair.split == "train" and _key(pair) not in kept and pair.words and pair.reference
        ]
        if not (parts or (kept and seen)):
            raise InputError(
                f"{len(train)} train pairs are too few to share between a translator and an agent"
            )
        parts = parts or Parts.trained(
            seen, options.translator_epochs, options.translator, options.translator_prompt
        )
        tables = tables_of(parts, [pair.words for pair in examples])
        return cls(
            parts.to_json(),
            tuple(pair._replace(table=table) for pair, table in zip(examples, tables, strict=True)),
            f"{pairs[0].source}, translations",
            f"Of {len(pairs):,} pairs, {len(seen):,} of the train split are kept for training the parts.",
            {"env": "translation", **options.model_dump(mode="json")},
        )

    @cached_property
    def parts(self) -> "Parts":
        from rllib_parse.envs.translation.translator import Parts

        return Parts(**self.grammar)

    def count_trained_on(self, sentences: Iterable[tuple[str, ...]]) -> int:
        """By the agent, or by its translator and guessers."""
        if self.parts.taught is None:
            warn("this run has no record of its translator's training pairs, so they cannot be pointed out")
        own = (pair.words for pair in self.examples if pair.split == "train")
        trained = {*map(source_digest, own), *(self.parts.taught or "").split()}
        return sum(source_digest(words) in trained for words in sentences)

    def _identity(self, example: Any) -> str:
        return json.dumps([example.words, example.reference, example.split])

    def __repr__(self) -> str:
        return f"TranslationTask({self.name}: {len(self.examples)} pairs)"


def _key(pair: SentencePair) -> tuple[str, ...]:
    return tuple(map(str.lower, pair.words))
