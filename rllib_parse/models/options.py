"""The options that shape a model."""

from typing import Literal

from rllib_parse.options import Options, option

ENCODERS = {
    "rnn": "rllib_parse.models.recurrent:RNNEncoder",
    "gru": "rllib_parse.models.recurrent:GRUEncoder",
    "lstm": "rllib_parse.models.recurrent:LSTMEncoder",
    "birnn": "rllib_parse.models.recurrent:BiRNNEncoder",
    "bigru": "rllib_parse.models.recurrent:BiGRUEncoder",
    "bilstm": "rllib_parse.models.recurrent:BiLSTMEncoder",
    "attention": "rllib_parse.models.attention:AttentionEncoder",
    "boundary": "rllib_parse.models.boundary:BoundaryEncoder",
}
TABLE = "table"  # No encoder at all: the look-up table of tabular Q-learning.
# These are whole models, with no scoring layer in common.
MODELS = {"reader": "rllib_parse.models.reader:Reader", "window": "rllib_parse.models.window:WindowModel"}


class ModelOptions(Options):
    encoder: str = option(
        "gru", f"{', '.join(ENCODERS | MODELS)}, or module:Class. Dependency takes window, by default."
    )
    hidden_size: int = option(256, "The units of the encoder and of each head.", ge=1, le=8192)
    inputs: Literal["cues", "paper"] = option("cues", "How edges and actions become vectors.")
    detach_value: bool = option(False, "Let the value loss train only the value head.")
    dropout: float = option(
        0.0, "Boundary, reader, window: the share of units dropped while learning.", ge=0, lt=1
    )
    without_cues: tuple[Literal["wanted", "lookahead", "known"], ...] = option(
        (), "Boundary encoder: a group of cues to leave out: wanted, lookahead or known. Repeat for several."
    )
