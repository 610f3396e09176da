"""The options that every environment and every model has. A family extends them."""

from collections.abc import Mapping
from typing import ClassVar

from pydantic import field_validator

from rllib_parse.core.errors import InputError
from rllib_parse.core.options import Options, built_in_name, option


class PlayOptions(Options):
    split: str = option("train", "The sentences to play: train, validation, test or all.")
    step_limit: int | None = option(None, "Truncate an episode after this many steps.", ge=1)


class SharedEpisodeOptions(Options):
    for_scoring: ClassVar[Mapping[str, object]] = {}  # What an evaluation has, whatever training had.

    reward_invalid: float = option(-2.0, "The reward for a failed scan, a masked action or a dead end.")
    max_sentence: int = option(500, "Refuse a sentence with more words.", ge=1, le=4095)

    def check_length(self, words: int) -> None:
        if words > self.max_sentence:
            raise InputError(
                f"a sentence of {words} words is past the limit of {self.max_sentence} (--max-sentence)"
            )


TABLE = "table"  # In place of an encoder: the look-up table of tabular Q-learning.


class ModelOptions(Options):
    shaping: ClassVar[tuple[str, ...]] = ("encoder", "hidden_size")  # A warm start cannot change these.

    encoder: str = option(..., "One of the family's models, or module:Class.")
    hidden_size: int = option(256, "The units of the encoder and of each head.", ge=1, le=8192)
    detach_value: bool = option(False, "Let the value loss train only the value head.")
    dropout: float = option(
        0.0, "The share of units dropped while learning, in the models that have dropout.", ge=0, lt=1
    )

    _lower_encoder = field_validator("encoder", mode="before")(built_in_name)

    @property
    def uses_cues(self) -> bool | None:
        """Whether the model is given hand-made cues, if that is known."""
        return None

    def describe(self, has_given_vectors: bool) -> str:
        """The agent's name in results."""
        return f"{self.encoder} ({self.hidden_size} units)"
