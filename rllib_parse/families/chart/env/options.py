"""The options of a task, and the rules of an episode."""

import os
from collections.abc import Iterator
from typing import ClassVar, Literal, Self

from pydantic import field_validator, model_validator

from rllib_parse.core.common_options import SharedEpisodeOptions
from rllib_parse.core.options import Options, option
from rllib_parse.families.chart.treebank.options import RungOptions


class TaskOptions(RungOptions):
    grammar: str | None = option(None, "A file in NLTK's CFG format, in place of the induced grammar.")
    grammar_from: Literal["all", "train"] = option(
        "all", "The trees that the grammar is induced from. With 'train', unknown words go by their shape."
    )
    factored: bool = option(False, "Left-factor the grammar, so that no rule guesses at unread children.")

    def idle_options(self) -> Iterator[tuple[str, str]]:
        yield from super().idle_options()
        if self.grammar:
            yield from ((name, "with --grammar") for name in ("grammar_from", "factored"))

    @field_validator("grammar", mode="before")
    @classmethod
    def _path_as_text(cls, value: object) -> object:
        return os.fspath(value) if isinstance(value, os.PathLike) else value


class EpisodeOptions(SharedEpisodeOptions):
    for_scoring: ClassVar = {"oracle": True}

    end: Literal["hidden", "marked"] = option("hidden", "Whether the last word reveals the end.")
    target: Literal["forest", "gold"] = option("forest", "What is rewarded: any parse, or the treebank's.")
    reading: Literal["free", "self-paced"] = option(
        "free", "Whether each word must be attached before the next."
    )
    word_budget: int = option(100, "Self-paced reading gives up on a word after this many steps.", ge=1)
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

    def idle_options(self) -> Iterator[tuple[str, str]]:
        yield from super().idle_options()
        if self.reading == "free":
            yield "word_budget", "without --reading self-paced"

    def optimal_return(self, steps: int) -> float:
        """The return of a shortest finish of `steps` actions."""
        return self.reward_parse + self.reward_useful * (steps - 1)


class PracticeOptions(Options):
    invented: int = option(
        0, "Also train on this many sentences, made from the training trees and the grammar.", ge=0, le=10**5
    )
    novelty: float = option(
        0.5, "The share of those that are built around a rule drawn at random.", ge=0, le=1
    )

    def idle_options(self) -> Iterator[tuple[str, str]]:
        yield from super().idle_options()
        if not self.invented:
            yield "novelty", "without --invented"
