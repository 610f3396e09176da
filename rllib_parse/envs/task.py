"""A task: the grammar, the sentences, their trees and their splits, as one serialisable value."""

import contextlib
import hashlib
import json
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

from rllib_parse.corpora.factoring import collapsed, factored
from rllib_parse.corpora.options import SPLITS, RungOptions
from rllib_parse.corpora.rungs import Example, select_rung
from rllib_parse.corpora.sources import Document, find_documents
from rllib_parse.corpora.tree import Tree
from rllib_parse.envs.options import TaskOptions
from rllib_parse.errors import InputError, InputWarning, warn
from rllib_parse.files import cache_folder, source_digest, write_text
from rllib_parse.parsing.grammar import Grammar

Sentence = str | Sequence[str]
SELECTING_SOURCE = ("files.py", "corpora/*.py", "parsing/grammar.py", "parsing/shapes.py", "envs/task.py")


def as_words(sentence: Sentence) -> tuple[str, ...]:
    """Text is split at ASCII spaces, as treebanks are."""
    if isinstance(sentence, str):
        return tuple(word.decode() for word in sentence.encode().split())
    return tuple(sentence)


@dataclass(frozen=True, repr=False)
class Task:
    grammar: Grammar
    examples: tuple[Example, ...] = ()
    name: str = "own sentences"
    selection: str = ""  # How the examples were chosen, for the message about an empty split.
    options: dict[str, Any] = field(default_factory=dict, hash=False)  # The `RungOptions` that chose them.

    @classmethod
    def from_sentences(cls, grammar: Grammar, sentences: Iterable[Sentence] = ()) -> "Task":
        """Sentences that have no trees, all in the train split."""
        return cls(grammar, tuple(Example(as_words(one), None, "train", "") for one in sentences))

    def indices(self, split: str) -> list[int]:
        if split not in (*SPLITS, "all"):
            raise InputError(f"unknown split {split!r}: give {', '.join(SPLITS)} or all")
        found = [index for index, example in enumerate(self.examples) if split in (example.split, "all")]
        if not found:
            sizes = ", ".join(f"{size} {name}" for name, size in self.split_sizes().items())
            raise InputError(
                f"the {split} split of {self.name} is empty ({sizes}); see --shares and --split-seed. "
                + self.selection
            )
        return found

    def split_sizes(self) -> dict[str, int]:
        return {split: sum(example.split == split for example in self.examples) for split in SPLITS}

    def to_json(self) -> dict[str, Any]:
        examples = [example._asdict() for example in self.examples]
        return {
            "name": self.name,
            "selection": self.selection,
            "options": self.options,
            "grammar": self.grammar.to_json(),
            "examples": examples,
        }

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

    @cached_property
    def json_text(self) -> str:
        return json.dumps(self.to_json())

    def __reduce__(self) -> tuple[Any, ...]:
        """RLlib pickles a task many times for each checkpoint, which tree by tree takes a minute."""
        return _unpickled_task, (self.json_text,)

    def __deepcopy__(self, memo: dict) -> "Task":
        return self  # It never changes, and RLlib copies its configurations often.

    def __repr__(self) -> str:
        return f"Task({self.name}: {len(self.examples)} sentences, {len(self.grammar.rules)} rules)"


@lru_cache(maxsize=2)
def _unpickled_task(text: str) -> Task:
    task = Task.from_json(json.loads(text))
    vars(task)["json_text"] = text
    return task


def load_task(corpus: Any = "sample", **options: Any) -> Task:
    """Reads a corpus and selects a rung. The keywords are the fields of `TaskOptions`."""
    return build_task(TaskOptions.checked({"corpus": corpus, **options}))


def build_task(options: TaskOptions) -> Task:
    own_grammar = Grammar.from_file(options.grammar) if options.grammar else None
    task = _cached_task(find_documents(options.corpus), options.part(TaskOptions))
    return replace(task, grammar=own_grammar) if own_grammar else task


def _cached_task(documents: list[Document], options: TaskOptions) -> Task:
    """Reading a treebank takes seconds, so the rung is cached under all that it depends on."""
    digest = hashlib.sha256(options.model_dump_json().encode())
    digest.update(source_digest(*SELECTING_SOURCE).encode())
    for document in documents:
        digest.update(f"{document.name!r} {len(document.data)}".encode() + document.data)
    path = cache_folder() / "tasks" / f"{digest.hexdigest()[:32]}.json"
    messages: list[str] = []
    try:
        try:
            stored = json.loads(path.read_bytes())
            task, messages = Task.from_json(stored["task"]), stored["warnings"]
        except (OSError, ValueError, KeyError, TypeError):
            task = _select(documents, options, messages)
            with contextlib.suppress(OSError):
                write_text(path, json.dumps({"task": task.to_json(), "warnings": messages}))
    finally:
        for message in messages:
            warn(message)
    return task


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
    grammar = Grammar.induce(trees, open_vocabulary=from_train)
    return Task(grammar, tuple(examples), name, selection, options.part(RungOptions).model_dump(mode="json"))
