"""A task of labelled texts: the vocabulary, the examples and their splits."""

from dataclasses import dataclass
from typing import Any, Self

from rllib_parse.core.task import BaseTask
from rllib_parse.families.latent.corpus.example import LabelledText
from rllib_parse.families.latent.corpus.options import LatentTaskOptions
from rllib_parse.families.latent.vocabulary import Vocabulary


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
