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
}
TABLE = "table"  # No encoder at all: the look-up table of tabular Q-learning.


class ModelOptions(Options):
    encoder: str = option("gru", f"The chart encoder: {', '.join(ENCODERS)}, or module:Class.")
    hidden_size: int = option(256, "The units of the encoder and of each head.", ge=1, le=8192)
    inputs: Literal["cues", "paper"] = option("cues", "How edges and actions become vectors.")
    detach_value: bool = option(False, "Let the value loss train only the value head.")
