"""The options that every environment and every model has. A family subclasses them to add its own."""

from collections.abc import Mapping
from typing import ClassVar

from pydantic import field_validator

from rllib_parse.core.options import Options, normalise_class_name, option, traits_of
from rllib_parse.utils.errors import InputError

TABLE = "table"  # The value of `encoder` for the look-up table of tabular Q-learning.


class PlayOptions(Options):
    """The keywords of every environment that say what to play. They are not among a family's groups."""

    split: str = option("train", "The sentences to play: train, validation, test or all.")
    step_limit: int | None = option(None, "Truncate an episode after this many steps.", ge=1)


class SharedEpisodeOptions(Options):
    """The base class of a family's `episode_options`, which set its rules and its rewards.

    Attributes:
        for_scoring: Values that every evaluation uses, whatever values training had.
        reward_invalid: The reward for a failed scan, a masked action or a dead end.
        max_sentence: The most words that a sentence may have.
    """

    for_scoring: ClassVar[Mapping[str, object]] = {}

    reward_invalid: float = option(-2.0, "The reward for a failed scan, a masked action or a dead end.")
    max_sentence: int = option(500, "Refuse a sentence with more words.", ge=1, le=4095)

    def check_length(self, words: int) -> None:
        """Checks the length of a sentence.

        Args:
            words: Its number of words.

        Raises:
            InputError: If that is more than `max_sentence`.
        """
        if words > self.max_sentence:
            raise InputError(
                f"a sentence of {words} words is past the limit of {self.max_sentence} (--max-sentence)"
            )


def _with_a_table(options: "ModelOptions") -> object:
    return options.encoder == TABLE and "with a look-up table"


def _without_values(options: "ModelOptions") -> object:
    return not getattr(options, "value_coeff", 0) and "where no values are learnt"


class ModelOptions(Options):
    """The options of every model, and the base class of a family's `model_options`.

    An encoder or a model adds options of its own by naming a subclass as its `options_class`.

    Attributes:
        encoder: The name of one of the family's models, or a `module:Class`. A class is accepted too.
        hidden_size: The number of units of the encoder and of each head.
        detach_value: Whether the value loss trains only the value head, and not the encoder.
        dropout: The share of units that are dropped while learning, in the models that have dropout.
    """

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

    _lower_encoder = field_validator("encoder", mode="before")(normalise_class_name)

    @classmethod
    def default_encoder(cls, values: Mapping[str, object]) -> str:
        """Chooses the encoder for a user who named none.

        Args:
            values: The options that the user did set, which a subclass may take into account.

        Returns:
            The encoder's name. By default it is the default of the `encoder` field.
        """
        return cls.model_fields["encoder"].default

    @property
    def shaping(self) -> list[str]:
        """The names of the options that determine the weights, which a warm start cannot change."""
        return [name for name, field in type(self).model_fields.items() if traits_of(field).shapes]

    @property
    def uses_cues(self) -> bool | None:
        """Whether the model's inputs include hand-made cues, or None if that is not known."""
        return None

    def describe(self, has_given_vectors: bool) -> str:
        """Names the agent in results.

        Args:
            has_given_vectors: Whether the model has word vectors that were read from a file.

        Returns:
            A short description, such as "gru (256 units)".
        """
        return f"{self.encoder} ({self.hidden_size} units)"


def is_generating(actions: str | None) -> bool:
    """Returns whether a value of `--actions` is "generate". Raises `InputError` for an unknown value."""
    if actions not in (None, "select", "generate"):
        raise InputError(f"actions must be 'select' or 'generate', not {actions!r}")
    return actions == "generate"
