"""What the tasks of all families share: examples in splits, as one serialisable value."""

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
from rllib_parse.core.family_options import refuse_foreign
from rllib_parse.core.protocol import Example, Sentence
from rllib_parse.core.registry import family_named, family_of, reference_to
from rllib_parse.core.run_files import TASK, TASK_WEIGHTS
from rllib_parse.core.splits import SPLITS
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import reading, write_text
from rllib_parse.utils.public import public


def as_words(sentence: Sentence) -> tuple[str, ...]:
    """Text is split at ASCII spaces, as treebanks are."""
    if isinstance(sentence, str):
        return tuple(word.decode() for word in sentence.encode().split())
    return tuple(sentence)


@runtime_checkable
class Symbols(Protocol):
    """A grammar or a vocabulary. The task's `from_json` reads it back."""

    def to_json(self) -> dict[str, Any]: ...


@dataclass(frozen=True, repr=False)
class BaseTask:
    """It travels to workers and into each run as JSON, so that nothing but the driver reads a corpus."""

    example_class: ClassVar[Callable[..., Example]]  # For `from_json`, unless a subclass has its own.

    grammar: object = None  # What models are built over: `Symbols`, plain JSON, or None if they need nothing.
    examples: tuple[Example, ...] = ()
    name: str = "own sentences"
    selection: str = ""  # How the examples were chosen, for the message about an empty split.
    options: dict[str, Any] = field(default_factory=dict, hash=False)  # What `load_task` chose them by.

    @cached_property
    def family(self) -> Family:
        return family_of(type(self))

    @property
    def chosen_by(self) -> dict[str, Any]:
        """The keywords of `load_task`, but for the family."""
        return {name: value for name, value in self.options.items() if name != "env"}

    def indices(self, split: str) -> Sequence[int]:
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

    def sampled(self, split: str, count: int | None) -> Self:
        """The task to be scored: with `count` of the split's examples, drawn with a fixed seed, or all."""
        if not count:
            return self
        indices = self.indices(split)
        dropped = set(random.Random(0).sample(indices, max(0, len(indices) - count)))
        return replace(self, examples=tuple(one for n, one in enumerate(self.examples) if n not in dropped))

    @property
    def training_size(self) -> str:
        return f"{self.split_sizes()['train']:,} training sentences"

    def split_sizes(self) -> dict[str, int]:
        return {split: sum(example.split == split for example in self.examples) for split in SPLITS}

    def count_trained_on(self, sentences: Iterable[tuple[str, ...]]) -> int:
        trained = {example.words for example in self.examples if example.split == "train"}
        return sum(words in trained for words in sentences)

    def checksums(self) -> list[str]:
        """One for each example. An export keeps them in place of the examples."""
        return [hashlib.sha256(self._identity(example).encode()).hexdigest() for example in self.examples]

    def _identity(self, example: Any) -> str:
        return json.dumps(example._asdict())

    def to_json(self) -> dict[str, Any]:
        return {
            "env": reference_to(self.family),
            "name": self.name,
            "selection": self.selection,
            "options": self.options,
            "grammar": self.grammar.to_json() if isinstance(self.grammar, Symbols) else self.grammar,
            "examples": [example._asdict() for example in self.examples],
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        examples = tuple(
            cls.example_class(
                **{name: tuple(one) if isinstance(one, list) else one for name, one in fields.items()}
            )
            for fields in data["examples"]
        )
        return cls(data["grammar"], examples, data["name"], data["selection"], data["options"])

    @cached_property
    def json_text(self) -> str:
        return json.dumps(self.to_json())

    def __reduce__(self) -> tuple[object, ...]:
        """RLlib pickles a task many times for each checkpoint, which tree by tree takes a minute."""
        return task_from_text, (self.json_text,)

    def __deepcopy__(self, memo: dict) -> Self:
        return self  # It never changes, and RLlib copies its configurations often.


@public
@lru_cache(maxsize=2)
def task_from_text(text: str) -> BaseTask:
    data = json.loads(text)
    task = family_named(data.get("env")).read_task(data)
    vars(task)["json_text"] = text
    return task


def read_task(path: Path) -> BaseTask:
    weights = None
    if (apart := path.with_name(TASK_WEIGHTS)).exists():
        with reading(apart) as weights:
            safetensors.deserialize(weights)  # Damage shows now, and not at their first use.
    with reading(path) as data:
        text = data.decode()
        if weights:
            stored = json.loads(text)
            stored["grammar"]["weights"] = base64.b64encode(weights).decode()
            text = json.dumps(stored)
        return task_from_text(text)


def write_task_apart(task: BaseTask, folder: Path) -> None:
    """With a trained grammar's weights in a file of their own, which other programs can open."""
    stored = json.loads(task.json_text)
    if isinstance(grammar := stored["grammar"], dict) and isinstance(grammar.get("weights"), str):
        (folder / TASK_WEIGHTS).write_bytes(base64.b64decode(grammar.pop("weights")))
    write_text(folder / TASK, json.dumps(stored))


def load_task(corpus: object = None, *, env: str | Family | None = None, **options: object) -> BaseTask:
    """Reads a corpus, by default the family's sample. The keywords are the family's `task_options`."""
    family = family_named(env)
    refuse_foreign(family, options)
    return family.build_task(
        family.task_options.checked(options | ({} if corpus is None else {"corpus": corpus}))
    )


def task_like(own: BaseTask, changes: Mapping[str, object]) -> BaseTask:
    """A task chosen as `own` was, but for the changes."""
    family, follows = own.family, own.family.task_options.follows
    options = {name: one for name, one in own.chosen_by.items() if follows.get(name) not in changes} | {
        **changes
    }
    refuse_foreign(family, options)
    return family.build_task_for(own, family.task_options.checked(options))


def require_unchanged(own: BaseTask, options: object, names: Iterable[str]) -> None:
    """For `build_task_for`: the options that a run's trained parts were made with."""
    if changed := [name for name in names if getattr(options, name) != own.options[name]]:
        raise InputError(f"a run keeps the parts that it trained, so {changed[0]!r} cannot change")


def require_family(task: BaseTask, family: Family) -> None:
    if task.family is not family:
        raise InputError(f"{task.name} is a task for {task.family.env_id}, and not for {family.env_id}")
