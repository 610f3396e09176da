"""The chart environment's task, and how it is built from a treebank."""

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
from rllib_parse.data.treebanks import Document, Example, find_documents, select_trees
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.options import TaskOptions
from rllib_parse.utils.cache import disk_cached
from rllib_parse.utils.errors import InputError, InputWarning, warn
from rllib_parse.utils.progress import waiting
from rllib_parse.utils.types import Json


@dataclass(frozen=True, repr=False)
class Task(BaseTask):
    """A grammar and the sentences to parse under it, as one immutable value that can be stored as JSON.

    `load_task` builds one from a corpus, and `from_sentences` from your own sentences. Pass it to a chart
    environment as `task=`, and the environment reads no corpus.

    Attributes:
        grammar: The grammar that episodes are played under.
        examples: The sentences, as named tuples of `words`, `tree` (or None), `split` and `source` (the
            corpus). Environments refer to an example by its index here.
        name: What results and messages call the task.
        selection: A description of how the examples were chosen from the corpus.
        options: The keywords of `load_task` that chose them.

    Example:
        >>> grammar = Grammar.from_text("S -> 'a' S | 'b'")
        >>> Task.from_sentences(grammar, ["a a b", "b"])
        Task(own sentences: 2 sentences, 2 rules)
    """

    grammar: Grammar
    examples: tuple[Example, ...] = ()

    @classmethod
    def from_sentences(cls, grammar: Grammar, sentences: Iterable[Sentence] = ()) -> "Task":
        """Builds a task from sentences that have no trees.

        Args:
            grammar: The grammar to parse them under.
            sentences: Each is a sequence of words, or a string that is split at ASCII white space.

        Returns:
            A task with all the sentences in its train split.
        """
        return cls(grammar, tuple(Example(as_words(sentence), None, "train", "") for sentence in sentences))

    @classmethod
    def from_json(cls, data: Json) -> "Task":
        """Rebuilds a task.

        Args:
            data: What `to_json` returned, after a round trip through JSON.

        Returns:
            The task.

        Raises:
            ValueError: If the stored grammar is damaged.
        """
        examples = tuple(map(_example_from_json, data["examples"]))
        grammar = Grammar.from_json(data["grammar"])
        return cls(grammar, examples, data["name"], data["selection"], data["options"])

    def problem(self, example: int) -> tuple[Grammar, tuple[str, ...], Tree | None]:
        """Looks up what an episode needs.

        Args:
            example: An index into `examples`.

        Returns:
            The grammar that the example is parsed under, its words, and its tree or None.
        """
        words, tree, _, _ = self.examples[example]
        return self.grammar, words, tree

    @property
    def word_limit(self) -> int | None:
        """The limit on sentence length that the examples were selected under, if there was one."""
        names = self.options.keys() & {"height", "max_height", "max_words"}
        return TaskOptions.checked({name: self.options[name] for name in names}).word_limit

    def _identity(self, example: Any) -> str:
        return str(example.tree)

    def __repr__(self) -> str:
        return f"Task({self.name}: {len(self.examples)} sentences, {len(self.grammar.rules)} rules)"


def _example_from_json(fields: Json) -> Example:
    tree = Tree.from_lists(fields["tree"]) if fields["tree"] else None
    return Example(tuple(fields["words"]), tree, fields["split"], fields["source"])


def build_task(options: TaskOptions) -> Task:
    """Builds a corpus's task, with the grammar in the file `options.grammar`, or else the induced one."""
    user_grammar = Grammar.from_file(options.grammar, options.encoding) if options.grammar else None
    task = _cached_task(find_documents(options.corpus), options.part(TaskOptions))
    return replace(task, grammar=user_grammar) if user_grammar else task


def _cached_task(documents: list[Document], options: TaskOptions) -> Task:
    """Returns the documents' task through a disk cache, because reading a treebank takes seconds.

    The warnings from reading it are cached too, and are issued again on every call.
    """
    contents = [
        (document.name, document.split, hashlib.sha256(document.data).hexdigest()) for document in documents
    ]
    cache_key = f"{options.model_dump_json()} {contents}"
    messages: list[str] = []

    def build() -> tuple[str, list[str]]:
        return _task_from_documents(documents, options, messages).json_text, messages

    try:
        json_text, messages = disk_cached("tasks", __file__, cache_key, build)
    finally:
        for message in messages:
            warn(message)
    return Task.from_json(json.loads(json_text))


def _task_from_documents(documents: list[Document], options: TaskOptions, messages: list[str]) -> Task:
    """Selects the examples and induces their grammar. Warnings go to `messages`, even if it raises."""
    with warnings.catch_warnings(record=True, action="always", category=InputWarning) as caught:
        try:
            examples, selection = select_trees(documents, options)
        finally:
            messages += [str(warning.message) for warning in caught]
    heights = (
        f"heights {options.height}-{options.max_height}" if options.max_height else f"height {options.height}"
    )
    name = f"{' + '.join(dict.fromkeys(options.corpus))}, {heights}"

    train_only = options.grammar_from == "train"
    trees = [
        example.tree for example in examples if example.tree and (example.split == "train" or not train_only)
    ]
    if options.factored:
        trees = [factored(collapsed(tree)) for tree in trees]
    if not trees:
        raise InputError(f"the train split of {name} is empty, so it gives no grammar. {selection}")
    with waiting("Inducing the grammar"):
        grammar = Grammar.induce(trees, open_vocabulary=train_only)
    stored_options = options.model_dump(mode="json", exclude={"grammar", "tier", "levels"})
    return Task(grammar, tuple(examples), name, selection, stored_options)
