"""The options of a task, and the rules of an episode."""

import os
from typing import Any, Literal

from pydantic import field_validator

from rllib_parse.corpora.options import RungOptions
from rllib_parse.errors import InputError
from rllib_parse.families import DEFAULT_FAMILY
from rllib_parse.options import Options, option


class FamilyOptions(Options):
    env: Literal["chart", "dependency"] = option(
        DEFAULT_FAMILY, "The environment: left-corner charts, or shift-reduce dependency parsing."
    )


class TaskOptions(RungOptions):
    grammar: str | None = option(None, "A file in NLTK's CFG format, in place of the induced grammar.")
    grammar_from: Literal["all", "train"] = option(
        "all", "The trees that the grammar is induced from. With 'train', unknown words go by their shape."
    )
    factored: bool = option(False, "Left-factor the grammar, so that no rule guesses at unread children.")

    @field_validator("grammar", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value


class PlayOptions(Options):
    split: str = option("train", "The sentences to play: train, validation, test or all.")
    step_limit: int | None = option(None, "Truncate an episode after this many steps.", ge=1)


class SharedEpisodeOptions(Options):
    reward_invalid: float = option(-2.0, "The reward for a failed scan, a masked action or a dead end.")
    max_sentence: int = option(500, "Refuse a sentence with more words.", ge=1, le=4095)

    def check_length(self, words: int) -> None:
        if words > self.max_sentence:
            raise InputError(
                f"a sentence of {words} words is past the limit of {self.max_sentence} (--max-sentence)"
            )


class DependencyOptions(SharedEpisodeOptions):
    labels: bool = option(True, "Dependency: label each arc, and count it correct only with its label.")


class EpisodeOptions(SharedEpisodeOptions):
    """The chart's."""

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

    def optimal_return(self, steps: Any) -> Any:
        """The return of a shortest finish of `steps` actions."""
        return self.reward_parse + self.reward_useful * (steps - 1)
