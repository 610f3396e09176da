"""The options that every chart model has. Each encoder declares the rest in its own file."""

from collections.abc import Mapping
from typing import Literal

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.core.options import Options, option


class ChartModelOptions(ModelOptions):
    """The choice of a chart encoder, and the options that all of them share."""

    encoder: str = option(
        "boundary",
        "boundary, merit, messages, hierarchy, reader, rnn, gru, lstm, birnn, bigru, bilstm, attention, "
        "or module:Class, which may be a TorchModelV2 or a TorchRLModule.",
        shapes=True,
    )

    actions: Literal["select", "generate"] = option(
        "select",
        "With generate, the agent is given no candidates at test, and composes each action.",
        shapes=True,
    )

    @classmethod
    def default_encoder(cls, overrides: Mapping[str, object]) -> str:
        """Returns the encoder that suits the options set, for a user who names none.

        Only the paper's encoders have a choice of inputs, and `boundary` cannot play generated grammars.
        """
        if overrides.get("tier") and overrides.get("inputs") != "relations":
            return "merit"
        return "gru" if overrides.get("inputs") else super().default_encoder(overrides)

    @property
    def has_cues(self) -> bool:
        """Whether the model gets hand-made features. The options of an encoder that does override this."""
        return False

    @property
    def uses_cues(self) -> bool | None:
        return self.has_cues

    def describe(self, has_given_vectors: bool) -> str:
        """Returns a short description of the model, for reports."""
        return f"{self.encoder} ({self.hidden_size} units, {'cues' if self.has_cues else 'no cues'})"


class VectorOptions(Options):
    """The source of the word vectors for the paper's inputs."""

    vectors: str | None = option(None, "Word vectors for --inputs paper: a GloVe text file, or 'glove'.")
