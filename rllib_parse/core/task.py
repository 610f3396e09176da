"""`BaseTask`, which holds examples in splits as one serialisable value, and functions to load tasks."""

import base64
import hashlib
import json
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

import safetensors

from rllib_parse.core.family import Family
from rllib_parse.core.family_options import reject_foreign_options
from rllib_parse.core.protocol import Example, Sentence
from rllib_parse.core.registry import family_named, family_of, reference_to
from rllib_parse.core.run_files import TASK, TASK_WEIGHTS
from rllib_parse.core.splits import SPLITS
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import reading, write_text
from rllib_parse.utils.public import public
from rllib_parse.utils.types import Json, Settings


def as_words(sentence: Sentence) -> tuple[str, ...]:
    """Returns a sentence's words. Text is split only at ASCII whitespace, as treebanks are."""
    if isinstance(sentence, str):
        return tuple(word.decode() for word in sentence.encode().split())
    return tuple(sentence)


@runtime_checkable
class Symbols(Protocol):
    """A grammar or a vocabulary that can be stored as JSON. Its task's `from_json` reads it back."""

    def to_json(self) -> Json: ...


@dataclass(frozen=True, repr=False)
class BaseTask:
    """The base class of tasks: a corpus's examples in their splits, and whatever models are built over.

    A task is immutable. It is sent to workers and stored in each run as JSON, so that only the driver ever
    reads a corpus. Each family has a subclass of its own, which sets `example_class` or overrides
    `from_json`.

    Attributes:
        example_class: The class of the examples: a named tuple with at least `words`, `split` and `source`.
        grammar: What models are built over, such as a grammar or a vocabulary. It is an object with a
            `to_json` method, plain JSON, or None if models need nothing.
        examples: The examples of every split.
        name: The task's name in messages and results.
        selection: Says how the examples were chosen, for `stats` and for the error about an empty split.
        options: The options that `load_task` chose the examples by.
    """

    example_class: ClassVar[Callable[..., Example]]

    grammar: object = None
    examples: tuple[Example, ...] = ()
    name: str = "own sentences"
    selection: str = ""
    options: Settings = field(default_factory=dict, hash=False)

    @cached_property
    def family(self) -> Family:
        """The family whose `task_class` this is."""
        return family_of(type(self))

    @property
    def load_keywords(self) -> Settings:
        """The keywords of `load_task` that build this task, without `env`."""
        return {name: value for name, value in self.options.items() if name != "env"}

    def indices(self, split: str) -> Sequence[int]:
        """Finds the examples of a split.

        Args:
            split: `train`, `validation`, `test` or `all`.

        Returns:
            Their indices in `examples`, in order.

        Raises:
            InputError: If the split is unknown or empty.
        """
        if split not in (*SPLITS, "all"):
            raise InputError(f"unknown split {split!r}: give {', '.join(SPLITS)} or all")
        indices = [index for index, example in enumerate(self.examples) if split in (example.split, "all")]
        if not indices:
            sizes = ", ".join(f"{size} {name}" for name, size in self.split_sizes().items())
            raise InputError(
                f"the {split} split of {self.name} is empty ({sizes}); see --shares and --split-seed. "
                + self.selection
            )
        return indices

    def sampled(self, split: str, count: int | None) -> Self:
        """Builds the task that an evaluation plays, in which a split may be cut down to a sample.

        Args:
            split: The split to sample from.
            count: The most examples to keep of it, which are drawn with a fixed seed. None or 0 keeps all.

        Returns:
            The task without the split's other examples.
        """
        if not count:
            return self
        indices = self.indices(split)
        dropped = set(random.Random(0).sample(indices, max(0, len(indices) - count)))
        kept = tuple(example for index, example in enumerate(self.examples) if index not in dropped)
        return replace(self, examples=kept)

    @property
    def training_size(self) -> str:
        """The size of the train split, in words for people to read."""
        return f"{self.split_sizes()['train']:,} training sentences"

    def split_sizes(self) -> dict[str, int]:
        """Returns the number of examples in `train`, `validation` and `test`."""
        return {split: sum(example.split == split for example in self.examples) for split in SPLITS}

    def count_trained_on(self, sentences: Iterable[tuple[str, ...]]) -> int:
        """Returns how many of the sentences, each a tuple of words, are in the train split."""
        train_sentences = {example.words for example in self.examples if example.split == "train"}
        return sum(words in train_sentences for words in sentences)

    def checksums(self) -> list[str]:
        """Returns a SHA-256 digest of each example. An export stores them in place of the examples."""
        return [hashlib.sha256(self._identity(example).encode()).hexdigest() for example in self.examples]

    def _identity(self, example: Any) -> str:
        """Returns the text that an example's checksum is computed from."""
        return json.dumps(example._asdict())

    def to_json(self) -> Json:
        """Returns the whole task as plain data, with its family's reference under `env`."""
        return {
            "env": reference_to(self.family),
            "name": self.name,
            "selection": self.selection,
            "options": self.options,
            "grammar": self.grammar.to_json() if isinstance(self.grammar, Symbols) else self.grammar,
            "examples": [example._asdict() for example in self.examples],
        }

    @classmethod
    def from_json(cls, data: Json) -> Self:
        """Rebuilds a task. Override it if the `grammar` or the fields of the examples are not plain data.

        Args:
            data: What `to_json` returned.

        Returns:
            The task. Each field of an example that is a list becomes a tuple.
        """
        examples = tuple(cls.example_class(**_lists_as_tuples(fields)) for fields in data["examples"])
        return cls(data["grammar"], examples, data["name"], data["selection"], data["options"])

    @cached_property
    def json_text(self) -> str:
        """The result of `to_json` as text, which `task_from_text` reads."""
        return json.dumps(self.to_json())

    def __reduce__(self) -> tuple[object, ...]:
        """Pickles the cached text. RLlib pickles a task many times for each checkpoint.

        Tree by tree, that would take a minute.
        """
        return task_from_text, (self.json_text,)

    def __deepcopy__(self, memo: dict) -> Self:
        return self  # A task never changes, and RLlib copies its configurations often.


def _lists_as_tuples(fields: Json) -> Json:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}


@public
@lru_cache(maxsize=2)
def task_from_text(text: str) -> BaseTask:
    """Rebuilds a task of any family from its JSON. Pickled tasks are loaded through this function.

    Args:
        text: A task's `json_text`, or the contents of a run's task.json.

    Returns:
        The task. The last two are cached.

    Raises:
        InputError: If the family that the text names cannot be loaded.
    """
    data = json.loads(text)
    task = family_named(data.get("env")).read_task(data)
    vars(task)["json_text"] = text  # Fills the cached property.
    return task


def read_task(path: Path) -> BaseTask:
    """Reads a task.json, together with the file of its grammar's weights if one lies beside it."""
    weights = None
    weights_path = path.with_name(TASK_WEIGHTS)
    if weights_path.exists():
        with reading(weights_path) as weights:
            safetensors.deserialize(weights)  # Reports a damaged file now, and not at its first use.
    with reading(path) as data:
        text = data.decode()
        if weights:
            stored = json.loads(text)
            stored["grammar"]["weights"] = base64.b64encode(weights).decode()
            text = json.dumps(stored)
        return task_from_text(text)


def write_exported_task(task: BaseTask, folder: Path) -> None:
    """Writes task.json, with a trained grammar's weights in a separate file that other programs can open."""
    stored = json.loads(task.json_text)
    grammar = stored["grammar"]
    if isinstance(grammar, dict) and isinstance(grammar.get("weights"), str):
        (folder / TASK_WEIGHTS).write_bytes(base64.b64decode(grammar.pop("weights")))
    write_text(folder / TASK, json.dumps(stored))


def load_task(corpus: object = None, *, env: str | Family | None = None, **options: object) -> BaseTask:
    """Reads a corpus, and builds a family's task from it.

    Args:
        corpus: The name of a corpus, a file or a folder, or a list of those. By default it is the family's
            sample.
        env: A family, or what `--env` takes. By default it is `chart`.
        **options: The family's other `task_options`, such as `shares` or `height`.

    Returns:
        An instance of the family's `task_class`, which environments take as `task`.

    Raises:
        InputError: If the family is unknown, an option is bad, or the corpus cannot be read.
    """
    family = family_named(env)
    reject_foreign_options(family, options)
    if corpus is not None:
        options["corpus"] = corpus
    return family.build_task(family.task_options.checked(options))


def derive_task(run_task: BaseTask, changes: Mapping[str, object]) -> BaseTask:
    """Builds a task with the options of a run's task, except for `changes`, and with its trained parts.

    An option that `follows` a changed one goes back to its default.
    """
    family = run_task.family
    follows = family.task_options.follows
    options = {
        name: value for name, value in run_task.load_keywords.items() if follows.get(name) not in changes
    }
    options.update(changes)
    reject_foreign_options(family, options)
    return family.build_task_for(run_task, family.task_options.checked(options))


def require_unchanged(run_task: BaseTask, options: object, names: Iterable[str]) -> None:
    """Raises InputError if one of the named options differs from that of a run's task.

    `Family.build_task_for` calls it with the options that the task's trained parts were made with.
    """
    fields = run_task.family.task_options.model_fields
    run_options = {name: field.default for name, field in fields.items()} | run_task.options
    if changed := [name for name in names if getattr(options, name) != run_options[name]]:
        raise InputError(f"a run keeps the parts that it trained, so {changed[0]!r} cannot change")


def require_family(task: BaseTask, family: Family) -> None:
    """Raises InputError if the task belongs to another family."""
    if task.family is not family:
        raise InputError(f"{task.name} is a task for {task.family.env_id}, and not for {family.env_id}")
