"""The task of generated grammars, in which each example comes with a grammar of its own."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NoReturn, Self, cast

from rllib_parse.core.options import flag_of
from rllib_parse.core.registry import reference_to
from rllib_parse.core.splits import Split
from rllib_parse.data.treebanks import Example
from rllib_parse.envs.chart.grammar.grammar import AnyGrammar, Grammar
from rllib_parse.envs.chart.levels.tiers import (
    FIRST_TRAINING_LEVEL,
    MAX_TRAINING_LEVELS,
    SENTENCES_PER_LEVEL,
    TEST_LEVELS,
    VALIDATION_LEVELS,
)
from rllib_parse.envs.chart.options import TaskOptions
from rllib_parse.envs.chart.task import Task, build_task
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.types import Json

HELD_OUT_LEVELS = {"validation": VALIDATION_LEVELS, "test": TEST_LEVELS}
LEVEL_COUNT = FIRST_TRAINING_LEVEL + MAX_TRAINING_LEVELS


@dataclass(frozen=True)
class GeneratedExamples:
    """A lazy sequence of all of a tier's examples. It can be indexed, but is too long to iterate over."""

    tier: str

    def __len__(self) -> int:
        return LEVEL_COUNT * SENTENCES_PER_LEVEL

    def __getitem__(self, example: int) -> Example:
        _, words = self.generate(example)
        return Example(words, None, _split_of(example // SENTENCES_PER_LEVEL), self.tier)

    def __iter__(self) -> NoReturn:
        raise InputError("that needs a corpus: generated sentences (--tier) never run out")

    def generate(self, example: int) -> tuple[Grammar, tuple[str, ...]]:
        """Returns an example's grammar and words."""
        # Imported here because importing Numba is slow.
        from rllib_parse.envs.chart.levels.drawing import generate_example

        if not 0 <= example < len(self):
            level = example // SENTENCES_PER_LEVEL
            raise InputError(f"there is no level {level}: they run from 0 to {LEVEL_COUNT - 1:,}")
        return generate_example(self.tier, int(example))


def _split_of(level: int) -> Split:
    if level in VALIDATION_LEVELS:
        return "validation"
    return "test" if level in TEST_LEVELS else "train"


@dataclass(frozen=True, repr=False)
class LevelTask(Task):
    """A tier of generated grammars. Examples are generated on demand, so only the options are stored.

    A held-out level is played on its first sentence only, so resampling a held-out split's sentences, as a
    bootstrap does, resamples its grammars.
    """

    # By split: the example numbers that `sampled` chose, which take the place of the whole split.
    samples: dict[str, list[int]] = field(default_factory=dict, hash=False)

    @classmethod
    def from_options(cls, options: TaskOptions) -> Self:
        assert options.tier
        levels = f"{options.levels:,}" if options.levels else "unlimited"
        return cls(
            grammar=cast(Grammar, AnyGrammar()),
            examples=cast(tuple, GeneratedExamples(options.tier)),
            name=f"grammars, {options.tier}",
            selection=f"Generated grammars, with {levels} training levels.",
            options={"tier": options.tier, "levels": options.levels},
        )

    @classmethod
    def from_json(cls, data: Json) -> Self:
        return replace(cls.from_options(TaskOptions.checked(data["options"])), samples=data["samples"])

    def to_json(self) -> Json:
        return {"env": reference_to(self.family), "options": self.options, "samples": self.samples}

    @property
    def _training_level_count(self) -> int:
        return self.options["levels"] or MAX_TRAINING_LEVELS

    def problem(self, example: int) -> tuple[Grammar, tuple[str, ...], None]:
        grammar, words = cast(GeneratedExamples, self.examples).generate(example)
        return grammar, words, None

    def indices(self, split: str) -> Sequence[int]:
        """Returns a split's example numbers: all of a training level's, and one per held-out level."""
        if split in self.samples:
            return self.samples[split]
        if levels := HELD_OUT_LEVELS.get(split):
            return range(
                levels.start * SENTENCES_PER_LEVEL, levels.stop * SENTENCES_PER_LEVEL, SENTENCES_PER_LEVEL
            )
        if split not in ("train", "all"):
            raise InputError(f"unknown split {split!r}: give train, validation, test or all")
        first_level = FIRST_TRAINING_LEVEL if split == "train" else 0
        stop_level = FIRST_TRAINING_LEVEL + self._training_level_count
        return range(first_level * SENTENCES_PER_LEVEL, stop_level * SENTENCES_PER_LEVEL)

    def sampled(self, split: str, count: int | None) -> Self:
        """Returns the task with a split cut to a fixed sample of `count` examples.

        The train split is too large to play in full, so `count` defaults to the size of the test split.
        """
        indices = self.indices(split)
        count = count or len(TEST_LEVELS)
        if len(indices) <= count:
            return self
        sample = sorted(random.Random(0).sample(indices, count))
        return replace(self, samples=self.samples | {split: sample})

    def split_sizes(self) -> dict[str, int]:
        """Returns the number of grammars in each split."""
        held_out = {split: len(levels) for split, levels in HELD_OUT_LEVELS.items()}
        return {"train": self._training_level_count} | held_out

    @property
    def training_size(self) -> str:
        if self.options["levels"]:
            return f"{self.options['levels']:,} training grammars"
        return "a new grammar in every episode"

    def count_trained_on(self, sentences: Iterable[tuple[str, ...]]) -> int:
        """Returns 0, because no corpus has these words, and no two splits share a grammar."""
        return 0

    def checksums(self) -> list[str]:
        return []

    def __repr__(self) -> str:
        return f"Task({self.name})"

    def level(self, level: int) -> Task:
        """Returns an ordinary task with one level's grammar and its first sentence."""
        grammar, words, _ = self.problem(level * SENTENCES_PER_LEVEL)
        return Task.from_sentences(grammar, [words])


def build_chart_task(options: TaskOptions) -> Task:
    """Builds the task that the options describe: a tier of generated grammars, or else a corpus."""
    if not options.tier:
        return build_task(options)
    if inapplicable := sorted(options.changed_corpus_options()):
        raise InputError(f"{flag_of(inapplicable[0])} does not apply to generated grammars (--tier)")
    return LevelTask.from_options(options)
