"""A task whose every example has a grammar of its own. It stores nothing but its options."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn, Self, cast

from rllib_parse.core.options import flag_of
from rllib_parse.core.registry import reference_to
from rllib_parse.data.treebanks import Example
from rllib_parse.envs.chart.grammar.grammar import AnyGrammar, Grammar
from rllib_parse.envs.chart.levels.tiers import (
    FIRST_TRAINING_LEVEL,
    MOST_LEVELS,
    SENTENCES,
    TEST_LEVELS,
    VALIDATION_LEVELS,
)
from rllib_parse.envs.chart.options import TaskOptions
from rllib_parse.envs.chart.task import Task, build_task
from rllib_parse.utils.errors import InputError

HELD_OUT = {"validation": VALIDATION_LEVELS, "test": TEST_LEVELS}


@dataclass(frozen=True)
class Examples:
    """All of a tier's, by number. Each is drawn when it is asked for."""

    tier: str

    def __len__(self) -> int:
        return (FIRST_TRAINING_LEVEL + MOST_LEVELS) * SENTENCES

    def __getitem__(self, example: int) -> Example:
        split: Any = next((name for name, own in HELD_OUT.items() if example // SENTENCES in own), "train")
        return Example(self.drawn(example)[1], None, split, self.tier)

    def __iter__(self) -> NoReturn:
        raise InputError("that needs a corpus: generated sentences (--tier) never run out")

    def drawn(self, example: int) -> tuple[Grammar, tuple[str, ...]]:
        from rllib_parse.envs.chart.levels.drawing import drawn_example

        if not 0 <= example < len(self):
            raise InputError(
                f"there is no level {example // SENTENCES}: they run from 0 to {len(self) // SENTENCES - 1:,}"
            )
        return drawn_example(self.tier, int(example))


@dataclass(frozen=True, repr=False)
class LevelTask(Task):
    """A held-out level is played on its first sentence, so to resample sentences is to resample grammars."""

    samples: dict[str, list[int]] = field(default_factory=dict, hash=False)  # Each stands in for its split.

    @classmethod
    def of(cls, options: TaskOptions) -> Self:
        assert options.tier
        levels = f"{options.levels:,}" if options.levels else "unlimited"
        return cls(
            cast(Grammar, AnyGrammar()),
            cast(tuple, Examples(options.tier)),
            f"grammars, {options.tier}",
            f"Generated grammars, with {levels} training levels.",
            {"tier": options.tier, "levels": options.levels},
        )

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return replace(cls.of(TaskOptions.checked(data["options"])), samples=data["samples"])

    def to_json(self) -> dict[str, Any]:
        return {"env": reference_to(self.family), "options": self.options, "samples": self.samples}

    def problem(self, example: int) -> tuple[Grammar, tuple[str, ...], None]:
        return *cast(Examples, self.examples).drawn(example), None

    def indices(self, split: str) -> Sequence[int]:
        if split in self.samples:
            return self.samples[split]
        if levels := HELD_OUT.get(split):
            return range(levels.start * SENTENCES, levels.stop * SENTENCES, SENTENCES)
        if split not in ("train", "all"):
            raise InputError(f"unknown split {split!r}: give train, validation, test or all")
        stop = FIRST_TRAINING_LEVEL + (self.options["levels"] or MOST_LEVELS)
        return range(FIRST_TRAINING_LEVEL * SENTENCES * (split == "train"), stop * SENTENCES)

    def sampled(self, split: str, count: int | None) -> Self:
        """The train split cannot be played whole, so by default it gives as many sentences as the test."""
        indices = self.indices(split)
        count = count or len(TEST_LEVELS)
        if len(indices) <= count:
            return self
        return replace(self, samples=self.samples | {split: sorted(random.Random(0).sample(indices, count))})

    def split_sizes(self) -> dict[str, int]:
        """In grammars."""
        return {"train": self.options["levels"] or MOST_LEVELS} | {
            split: len(levels) for split, levels in HELD_OUT.items()
        }

    @property
    def training_size(self) -> str:
        return (
            f"{self.options['levels']:,} training grammars"
            if self.options["levels"]
            else "a new grammar in every episode"
        )

    def count_trained_on(self, sentences: Iterable[tuple[str, ...]]) -> int:
        """No corpus has these words, and no two splits share a grammar."""
        return 0

    def checksums(self) -> list[str]:
        return []

    def __repr__(self) -> str:
        return f"Task({self.name})"

    def level(self, level: int) -> Task:
        """One level's grammar, with its first sentence."""
        grammar, words, _ = self.problem(level * SENTENCES)
        return Task.from_sentences(grammar, [words])


def task_for(options: TaskOptions) -> Task:
    if not options.tier:
        return build_task(options)
    if unused := sorted(options.about_corpora()):
        raise InputError(f"{flag_of(unused[0])} does not apply to generated grammars (--tier)")
    return LevelTask.of(options)


def task_under(own: Task, grammar: object, level: int | None, encoding: str | None) -> Task:
    """For a user's sentences: under the run's own grammar, the user's, or a level's."""
    if grammar is not None and level is not None:
        raise InputError("give --grammar or --level, but not both")
    if grammar is not None:
        return Task(Grammar.of(grammar, encoding))
    if isinstance(own, LevelTask):
        if level is None:
            raise InputError("this agent has no grammar of its own: give --grammar or --level")
        return own.level(level)
    if level is not None:
        raise InputError("--level is for an agent that was trained on generated grammars")
    return own
