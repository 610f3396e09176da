"""The chart's models, by the names that `--encoder` takes, and the look-up table of tabular learning."""

import numpy as np

from rllib_parse.core.common_options import TABLE
from rllib_parse.envs.chart.encoders import recurrent
from rllib_parse.envs.chart.encoders.attention import AttentionEncoder
from rllib_parse.envs.chart.encoders.boundary import BoundaryEncoder
from rllib_parse.envs.chart.encoders.hierarchy import Hierarchy
from rllib_parse.envs.chart.encoders.merit import MeritModel
from rllib_parse.envs.chart.encoders.messages import MessageEncoder
from rllib_parse.envs.chart.encoders.reader import ReaderModel
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.kernels.edges import EDGE_COLUMNS
from rllib_parse.nn.interface import Batch
from rllib_parse.nn.scorer import Table
from rllib_parse.nn.transfer import host_batch


class LookupTable(Table):
    """Holds a value for each combination of a set of edges, `end_seen` and an action.

    An entry's key is a 64-bit hash, so a million entries have a 1 in 10**7 chance of any collision.
    """

    reads = Grammar

    def keys(self, batch: Batch) -> list[int]:
        """Returns the key of each candidate."""
        observations = host_batch(batch)
        edges, states, candidates = (
            observations.sequences["edges"],
            observations.states,
            observations.candidates,
        )
        # A chart's hash is the sum of its edges' hashes, which ignores the order in which they were added.
        running_sums = np.concatenate([np.zeros(1, np.uint64), _hash_rows(edges.values).cumsum()])
        first = edges.offsets[states.group]
        chart_hashes = running_sums[first + states["edges"]] - running_sums[first]
        state_hashes = chart_hashes + states["end_seen"].astype(np.uint64)
        added_edges = candidates.values[:, : len(EDGE_COLUMNS)]
        return _hash_rows(added_edges, state_hashes[candidates.group]).view(np.int64).tolist()


def _hash_rows(rows: np.ndarray, seeds: np.ndarray | None = None) -> np.ndarray:
    """Returns a uint64 hash of each row, together with its seed."""
    hashes = np.ones(len(rows), np.uint64) if seeds is None else seeds
    for column in rows.T.astype(np.uint64):
        for _ in range(2):
            hashes = (hashes + column) * np.uint64(0x2545F4914F6CDD1D)
            hashes ^= hashes >> np.uint64(29)
    return hashes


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
