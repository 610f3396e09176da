"""The options that every environment and every model has. A family extends them."""

from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import field_validator

from rllib_parse.core.options import Options, built_in_name, option, traits_of
from rllib_parse.utils.errors import InputError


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


def _with_a_table(options: Any) -> object:
    return options.encoder == TABLE and "with a look-up table"


def _without_values(options: Any) -> object:
    return not getattr(options, "value_coeff", 0) and "where no values are learnt"


class ModelOptions(Options):
    """What every model has. An encoder adds its own, as its `options_class`."""

    encoder: str = option(..., "One of the family's models, or module:Class.", shapes=True)
    hidden_size: int = option(
        256, "The units of the encoder and of each head.", idle=_with_a_table, shapes=True, ge=1, le=8192
    )
    detach_value: bool = option(False, "Let the value loss train only the value head.", idle=_without_values)
    dropout: float = option(
        0.0,
        "The share of units dropped while learning, in the models that have dropout.",
        idle=_with_a_table,
        ge=0,
        lt=1,
    )

    _lower_encoder = field_validator("encoder", mode="before")(built_in_name)

    @classmethod
    def default_encoder(cls, given: Mapping[str, object]) -> str:
        """The one for options that name none."""
        return cls.model_fields["encoder"].default

    @property
    def shaping(self) -> list[str]:
        """The options that a warm start cannot change."""
        return [name for name, field in type(self).model_fields.items() if traits_of(field).shapes]

    @property
    def uses_cues(self) -> bool | None:
        """Whether the model is given hand-made cues, if that is known."""
        return None

    def describe(self, has_given_vectors: bool) -> str:
        """The agent's name in results."""
        return f"{self.encoder} ({self.hidden_size} units)"
