"""A chart task: the grammar, the sentences, their trees and their splits, as one serialisable value."""

import hashlib
import json
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from rllib_parse.core.protocol import Sentence
from rllib_parse.core.task import BaseTask, as_words
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_transforms import collapsed, factored
from rllib_parse.data.treebanks import Document, Example, find_documents, select_rung
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.options import TaskOptions
from rllib_parse.utils.cache import remembered
from rllib_parse.utils.errors import InputError, InputWarning, warn
from rllib_parse.utils.progress import waiting


@dataclass(frozen=True, repr=False)
class Task(BaseTask):
    grammar: Grammar
    examples: tuple[Example, ...] = ()

    @classmethod
    def from_sentences(cls, grammar: Grammar, sentences: Iterable[Sentence] = ()) -> "Task":
        """Sentences that have no trees, all in the train split."""
        return cls(grammar, tuple(Example(as_words(one), None, "train", "") for one in sentences))

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Task":
        examples = tuple(
            Example(
                tuple(one["words"]), one["tree"] and Tree.from_lists(one["tree"]), one["split"], one["source"]
            )
            for one in data["examples"]
        )
        return cls(
            Grammar.from_json(data["grammar"]), examples, data["name"], data["selection"], data["options"]
        )

    def problem(self, example: int) -> tuple[Grammar, tuple[str, ...], Tree | None]:
        """What an episode on that example is played under, its words and its tree."""
        return self.grammar, *self.examples[example][:2]

    @property
    def word_limit(self) -> int | None:
        """The most words that its sentences were allowed."""
        names = self.options.keys() & {"height", "max_height", "max_words"}
        return TaskOptions.checked({name: self.options[name] for name in names}).word_limit

    def _identity(self, example: Any) -> str:
        return str(example.tree)

    def __repr__(self) -> str:
        return f"Task({self.name}: {len(self.examples)} sentences, {len(self.grammar.rules)} rules)"


def build_task(options: TaskOptions) -> Task:
    own_grammar = Grammar.from_file(options.grammar, options.encoding) if options.grammar else None
    task = _cached_task(find_documents(options.corpus), options.part(TaskOptions))
    return replace(task, grammar=own_grammar) if own_grammar else task


def _cached_task(documents: list[Document], options: TaskOptions) -> Task:
    """Reading a treebank takes seconds, so the task is cached, with the warnings that it drew."""
    contents = [(one.name, one.split, hashlib.sha256(one.data).hexdigest()) for one in documents]
    inputs, messages = f"{options.model_dump_json()} {contents}", list[str]()
    try:
        stored, messages = remembered(
            "tasks", __file__, inputs, lambda: (_select(documents, options, messages).json_text, messages)
        )
    finally:
        for message in messages:
            warn(message)
    return Task.from_json(json.loads(stored))


def _select(documents: list[Document], options: TaskOptions, messages: list[str]) -> Task:
    with warnings.catch_warnings(record=True, action="always", category=InputWarning) as caught:
        try:
            examples, selection = select_rung(documents, options)
        finally:
            messages += [str(warning.message) for warning in caught]
    heights = (
        f"heights {options.height}-{options.max_height}" if options.max_height else f"height {options.height}"
    )
    name = f"{' + '.join(dict.fromkeys(options.corpus))}, {heights}"
    from_train = options.grammar_from == "train"
    trees = [one.tree for one in examples if one.tree and (one.split == "train" or not from_train)]
    if options.factored:
        trees = [factored(collapsed(tree)) for tree in trees]
    if not trees:
        raise InputError(f"the train split of {name} is empty, so it gives no grammar. {selection}")
    with waiting("Inducing the grammar"):
        grammar = Grammar.induce(trees, open_vocabulary=from_train)
    return Task(
        grammar,
        tuple(examples),
        name,
        selection,
        options.model_dump(mode="json", exclude={"grammar", "tier", "levels"}),
    )
