"""The options that every chart model has. Each encoder declares the rest in its own file."""

from collections.abc import Mapping

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.core.options import Options, option


class ChartModelOptions(ModelOptions):
    encoder: str = option(
        "boundary",
        "boundary, merit, messages, hierarchy, reader, rnn, gru, lstm, birnn, bigru, bilstm, attention, "
        "or module:Class, which may be a TorchModelV2 or a TorchRLModule.",
        shapes=True,
    )

    @classmethod
    def default_encoder(cls, given: Mapping[str, object]) -> str:
        """Only `merit` plays generated grammars, and only the paper's encoders have a choice of inputs."""
        if given.get("tier"):
            return "merit"
        return "gru" if given.get("inputs") else super().default_encoder(given)

    @property
    def has_cues(self) -> bool:
        """Whether the model is given hand-made cues. The options of each encoder that is say so."""
        return False

    @property
    def uses_cues(self) -> bool | None:
        return self.has_cues

    def describe(self, has_given_vectors: bool) -> str:
        return f"{self.encoder} ({self.hidden_size} units, {'cues' if self.has_cues else 'no cues'})"


class VectorOptions(Options):
    vectors: str | None = option(None, "Word vectors for --inputs paper: a GloVe text file, or 'glove'.")
