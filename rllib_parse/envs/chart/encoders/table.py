"""The chart's look-up table."""

import numpy as np

from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.kernels.edges import EDGE_COLUMNS
from rllib_parse.nn.interface import Batch
from rllib_parse.nn.scorer import Table
from rllib_parse.nn.transfer import host_of


class LookupTable(Table):
    """A value for each (set of edges, `end_seen`, action).

    Entries are known by a 64-bit hash, so a million of them have a 1 in 10**7 chance of any clash.
    """

    reads = Grammar

    def keys(self, batch: Batch) -> list[int]:
        arrays = host_of(batch)
        edges, states, candidates = arrays.sequences["edges"], arrays.states, arrays.candidates
        # A sum ignores the order in which the edges were added.
        sums = np.concatenate([np.zeros(1, np.uint64), _hashed(edges.values).cumsum()])
        first = edges.offsets[states.group]
        charts = sums[first + states["edges"]] - sums[first] + states["end_seen"].astype(np.uint64)
        return (
            _hashed(candidates.values[:, : len(EDGE_COLUMNS)], charts[candidates.group])
            .view(np.int64)
            .tolist()
        )


def _hashed(rows: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
    mixed = np.ones(len(rows), np.uint64) if start is None else start
    for column in rows.T.astype(np.uint64):
        for _ in range(2):
            mixed = (mixed + column) * np.uint64(0x2545F4914F6CDD1D)
            mixed ^= mixed >> np.uint64(29)
    return mixed
