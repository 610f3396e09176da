"""The paper's seven chart encoders, each as a `TorchModelV2`."""

from rllib_parse.envs.chart.encoders import recurrent
from rllib_parse.envs.chart.encoders.attention import AttentionEncoder
from rllib_parse.nn.modelv2 import EncoderModelV2
from rllib_parse.utils.public import public


@public
class RNNModelV2(EncoderModelV2):
    """A ModelV2 that reads the chart's edges with an Elman RNN, as `--encoder rnn` does."""

    encoder_class = recurrent.RNNEncoder


@public
class GRUModelV2(EncoderModelV2):
    """A ModelV2 that reads the chart's edges with a GRU, as `--encoder gru` does."""

    encoder_class = recurrent.GRUEncoder


@public
class LSTMModelV2(EncoderModelV2):
    """A ModelV2 that reads the chart's edges with an LSTM, as `--encoder lstm` does."""

    encoder_class = recurrent.LSTMEncoder


@public
class BiRNNModelV2(EncoderModelV2):
    """A ModelV2 that reads the chart's edges with a bidirectional Elman RNN, as `--encoder birnn` does."""

    encoder_class = recurrent.BiRNNEncoder


@public
class BiGRUModelV2(EncoderModelV2):
    """A ModelV2 that reads the chart's edges with a bidirectional GRU, as `--encoder bigru` does."""

    encoder_class = recurrent.BiGRUEncoder


@public
class BiLSTMModelV2(EncoderModelV2):
    """A ModelV2 that reads the chart's edges with a bidirectional LSTM, as `--encoder bilstm` does."""

    encoder_class = recurrent.BiLSTMEncoder


@public
class AttentionModelV2(EncoderModelV2):
    """A ModelV2 that reads the chart's edges with self-attention, as `--encoder attention` does."""

    encoder_class = AttentionEncoder
