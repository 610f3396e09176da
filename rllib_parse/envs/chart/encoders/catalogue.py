"""The chart's models, by the names that `--encoder` takes."""

from rllib_parse.core.common_options import TABLE
from rllib_parse.envs.chart.encoders import recurrent
from rllib_parse.envs.chart.encoders.attention import AttentionEncoder
from rllib_parse.envs.chart.encoders.boundary import BoundaryEncoder
from rllib_parse.envs.chart.encoders.hierarchy import Hierarchy
from rllib_parse.envs.chart.encoders.merit import MeritModel
from rllib_parse.envs.chart.encoders.messages import MessageEncoder
from rllib_parse.envs.chart.encoders.reader import ReaderModel
from rllib_parse.envs.chart.encoders.table import LookupTable

ENCODERS: dict[str, type] = {
    "rnn": recurrent.RNNEncoder,
    "gru": recurrent.GRUEncoder,
    "lstm": recurrent.LSTMEncoder,
    "birnn": recurrent.BiRNNEncoder,
    "bigru": recurrent.BiGRUEncoder,
    "bilstm": recurrent.BiLSTMEncoder,
    "attention": AttentionEncoder,
    "boundary": BoundaryEncoder,
    "merit": MeritModel,
    "messages": MessageEncoder,
    "hierarchy": Hierarchy,
    "reader": ReaderModel,
    TABLE: LookupTable,
}
