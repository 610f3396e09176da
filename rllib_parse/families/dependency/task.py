"""A dependency task: the vocabulary, the sentences, their trees and their splits."""

from dataclasses import dataclass
from typing import Any, Self

from rllib_parse.core.splits import CorpusOptions
from rllib_parse.core.task import BaseTask
from rllib_parse.families.dependency.conllu import DependencyTree
from rllib_parse.families.dependency.corpus import DependencyExample, read_examples
from rllib_parse.families.dependency.vocabulary import Vocabulary
from rllib_parse.utils.errors import InputError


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
