"""The chart environment's options: for its task, its episodes, and augmenting its training data."""

import os
from typing import ClassVar, Literal, Self

from pydantic import field_validator, model_validator

from rllib_parse.core.common_options import SharedEpisodeOptions
from rllib_parse.core.options import Options, option
from rllib_parse.data.treebanks import TreeSelectionOptions
from rllib_parse.envs.chart.levels.tiers import MAX_TRAINING_LEVELS, TierName


def _idle_with_grammar_file(options: "TaskOptions") -> str | None:
    """Returns why the options for inducing a grammar have no effect, or None if they have."""
    return "with --grammar" if options.grammar else None


def _idle_word_budget(options: "EpisodeOptions") -> str | None:
    """Returns why `word_budget` has no effect, or None if it has. `options` may include the task's."""
    if getattr(options, "tier", None):
        return "with --tier"
    return "without --reading self-paced" if options.reading == "free" else None


class TaskOptions(TreeSelectionOptions):
    """Chooses the sentences and the grammar: from a corpus, or from a tier of generated grammars."""

    follows: ClassVar = {"max_height": "height", "tier": "corpus", "levels": "corpus"}

    tier: TierName | None = option(None, "Play generated grammars, in place of a corpus.")
    levels: int | None = option(
        None,
        "Train on only this many generated grammars.",
        idle=lambda options: not options.tier and "without --tier",
        ge=1,
        le=MAX_TRAINING_LEVELS,
    )
    grammar: str | None = option(None, "A file in NLTK's CFG format, in place of the induced grammar.")
    grammar_from: Literal["all", "train"] = option(
        "all",
        "The trees that the grammar is induced from. With 'train', unknown words go by their shape.",
        idle=_idle_with_grammar_file,
    )
    factored: bool = option(
        False,
        "Left-factor the grammar, so that no rule guesses at unread children.",
        idle=_idle_with_grammar_file,
    )

    @field_validator("grammar", mode="before")
    @classmethod
    def _grammar_as_text(cls, value: object) -> object:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    def changed_corpus_options(self) -> list[str]:
        """Returns the names of the options that apply only to a corpus, and differ from their defaults."""
        fields = TaskOptions.model_fields
        return [
            name
            for name in fields.keys() - {"tier", "levels", "encoding"}
            if getattr(self, name) != fields[name].default
        ]


class EpisodeOptions(SharedEpisodeOptions):
    """The rules and the rewards of an episode."""

    for_scoring: ClassVar = {"oracle": True}

    end: Literal["hidden", "marked"] = option("hidden", "Whether the last word reveals the end.")
    target: Literal["forest", "gold"] = option("forest", "What is rewarded: any parse, or the treebank's.")
    reading: Literal["free", "self-paced"] = option(
        "free", "Whether each word must be attached before the next."
    )
    word_budget: int = option(
        100,
        "Self-paced reading gives up on a word after this many steps.",
        idle=_idle_word_budget,
        ge=1,
    )
    reward_parse: float = option(5.0, "The reward for finishing the parse.")
    reward_useful: float = option(-0.25, "The reward for an edge that some parse uses.")
    reward_useless: float = option(-0.75, "The reward for any other edge.")
    max_forest: int = option(5_000_000, "Refuse a sentence whose forest has more links.", ge=1, le=10**9)
    oracle: bool = option(True, "Without it, training has no oracle and no forest. Evaluation always has.")

    @model_validator(mode="after")
    def _check_rewards(self) -> Self:
        if not self.oracle and (self.reward_useless != self.reward_useful or self.target == "gold"):
            raise ValueError(
                "with no oracle, the target is any parse, and reward_useless equals reward_useful"
            )
        return self

    def optimal_return(self, steps: int) -> float:
        """Returns the return of an episode that parses in `steps` actions and wastes none."""
        return self.reward_parse + self.reward_useful * (steps - 1)


class PracticeOptions(Options):
    """Data augmentation for the train split. See `inventing.py`."""

    invented: int = option(
        0, "Also train on this many sentences, made from the training trees and the grammar.", ge=0, le=10**5
    )
    novelty: float = option(
        0.5,
        "The share of those that are built around a rule drawn at random.",
        idle=lambda options: not options.invented and "without --invented",
        ge=0,
        le=1,
    )
