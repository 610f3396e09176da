"""What the tasks of all families share: sentences in splits, as one serialisable value."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Self

from rllib_parse.corpora.options import SPLITS
from rllib_parse.errors import InputError
from rllib_parse.families import DEFAULT_FAMILY, Family, family_named, refuse_foreign

Sentence = str | Sequence[str]


def as_words(sentence: Sentence) -> tuple[str, ...]:
    """Text is split at ASCII spaces, as treebanks are."""
    if isinstance(sentence, str):
        return tuple(word.decode() for word in sentence.encode().split())
    return tuple(sentence)


@dataclass(frozen=True, repr=False)
class BaseTask:
    family: ClassVar[Family]

    grammar: Any  # The symbols that models are built over.
    examples: tuple[Any, ...] = ()  # Each has `words`, `tree`, `split` and `source`.
    name: str = "own sentences"
    selection: str = ""  # How the examples were chosen, for the message about an empty split.
    options: dict[str, Any] = field(default_factory=dict, hash=False)  # What `load_task` chose them by.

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

    def checksums(self) -> list[str]:
        """By example."""
        return [hashlib.sha256(self._identity(example).encode()).hexdigest() for example in self.examples]

    def _identity(self, example: Any) -> str:
        return str(example.tree)

    def to_json(self) -> dict[str, Any]:
        return {
            "env": self.family.name,
            "name": self.name,
            "selection": self.selection,
            "options": self.options,
            "grammar": self.grammar.to_json(),
            "examples": [example._asdict() for example in self.examples],
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        raise NotImplementedError

    @cached_property
    def json_text(self) -> str:
        return json.dumps(self.to_json())

    def __reduce__(self) -> tuple[Any, ...]:
        """RLlib pickles a task many times for each checkpoint, which tree by tree takes a minute."""
        return task_from_text, (self.json_text,)

    def __deepcopy__(self, memo: dict) -> Self:
        return self  # It never changes, and RLlib copies its configurations often.


@lru_cache(maxsize=2)
def task_from_text(text: str) -> Any:
    data = json.loads(text)
    task = family_named(data.get("env", DEFAULT_FAMILY)).task_class.from_json(data)
    vars(task)["json_text"] = text
    return task


def load_task(corpus: Any = "sample", *, env: str = DEFAULT_FAMILY, **options: Any) -> Any:
    """Reads a corpus. The keywords are the fields of `TaskOptions`, or for dependencies `CorpusOptions`."""
    family = family_named(env)
    refuse_foreign(family, options)
    return family.build_task(family.task_options.checked({"corpus": corpus, **options}))


def check_family(task: BaseTask, family: Family) -> None:
    if task.family is not family:
        raise InputError(f"{task.name} is a task for {task.family.env_id}, and not for {family.env_id}")
