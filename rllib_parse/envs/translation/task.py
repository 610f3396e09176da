"""The translation task: sentence pairs with their precomputed offers, and the models that computed them."""

import json
import random
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from rllib_parse.core.task import BaseTask
from rllib_parse.envs.translation.corpus import SentencePair, Words, read_pairs
from rllib_parse.envs.translation.options import TranslationTaskOptions
from rllib_parse.envs.translation.table import build_offer_tables
from rllib_parse.utils.errors import InputError, import_optional, warn
from rllib_parse.utils.types import Json

if TYPE_CHECKING:
    from rllib_parse.envs.translation.translator import TranslationModels


@dataclass(frozen=True, repr=False)
class TranslationTask(BaseTask):
    """The agent's sentence pairs, each with a table of what its actions would output.

    `grammar` holds the translator and the guesser as JSON, so that playing an episode needs no torch.
    """

    example_class = SentencePair

    grammar: Json
    examples: tuple[SentencePair, ...] = ()

    @classmethod
    def build(cls, options: TranslationTaskOptions, parts: "TranslationModels | None" = None) -> Self:
        """Reads the corpus, trains the translator and the guesser unless given `parts`, and runs them.

        The train split is divided between them and the agent. The translator is far better on its training
        data than on new text, so an agent that learned from the same pairs would trust it too much.
        """
        from rllib_parse.envs.translation.translator import TranslationModels, load_external_translator

        # A missing package or a bad translator must be reported now, and not after training.
        import_optional("sacrebleu", "translation")
        pairs = read_pairs(options)
        if options.translator:
            load_external_translator(options.translator)

        train_sources = sorted({_lowercase_source(pair) for pair in pairs if pair.split == "train"})
        agent_count = min(options.agent_pairs, len(train_sources) // 3)
        agent_sources = set(random.Random(options.split_seed).sample(train_sources, agent_count))
        examples = []
        translator_pairs = []
        for pair in pairs:
            source = _lowercase_source(pair)
            if pair.split != "train" or source in agent_sources:
                examples.append(pair)
            elif source and pair.reference:
                translator_pairs.append((source, pair.reference))

        if parts is None:
            if not (agent_sources and translator_pairs):
                raise InputError(
                    f"{len(train_sources)} train pairs are too few to share between a translator and an agent"
                )
            parts = TranslationModels.trained(
                translator_pairs, options.translator_epochs, options.translator, options.translator_prompt
            )
        tables = build_offer_tables(parts, [pair.words for pair in examples])
        selection = (
            f"Of {len(pairs):,} pairs, {len(translator_pairs):,} of the train split are kept for training "
            "the parts."
        )
        return cls(
            grammar=parts.to_json(),
            examples=tuple(pair._replace(table=table) for pair, table in zip(examples, tables, strict=True)),
            name=f"{pairs[0].source}, translations",
            selection=selection,
            options={"env": "translation", **options.model_dump(mode="json")},
        )

    @cached_property
    def parts(self) -> "TranslationModels":
        from rllib_parse.envs.translation.translator import TranslationModels

        return TranslationModels(**self.grammar)

    def count_trained_on(self, sentences: Iterable[tuple[str, ...]]) -> int:
        """Counts the sentences that the agent, or the translator and the guesser, were trained on."""
        from rllib_parse.envs.translation.translator import source_digest

        if self.parts.taught is None:
            warn("this run has no record of its translator's training pairs, so they cannot be pointed out")
        trained = {source_digest(pair.words) for pair in self.examples if pair.split == "train"}
        trained.update((self.parts.taught or "").split())
        return sum(source_digest(words) in trained for words in sentences)

    def _identity(self, example: Any) -> str:
        return json.dumps([example.words, example.reference, example.split])

    def __repr__(self) -> str:
        return f"TranslationTask({self.name}: {len(self.examples)} pairs)"


def _lowercase_source(pair: SentencePair) -> Words:
    return tuple(map(str.lower, pair.words))
