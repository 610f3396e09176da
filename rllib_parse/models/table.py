"""The look-up table of tabular Q-learning."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.models.encoder import Batch, Memory
from rllib_parse.models.scorer import Model, Scores
from rllib_parse.models.transfer import host_of
from rllib_parse.parsing.edges import EDGE_COLUMNS


class LookupTable(Model):
    """A value for each (set of edges, `end_seen`, action), which is zero until it is first updated.

    Entries are known by a 64-bit hash, so a million of them have a 1 in 10**7 chance of any clash.
    """

    def __init__(self) -> None:
        super().__init__()
        self.entries: dict[int, float] = {}
        self.anchor = nn.Parameter(torch.zeros(1))  # RLlib wants a parameter to give its optimiser.

    @property
    def device(self) -> torch.device:
        """The entries are on the host, wherever RLlib has put the module."""
        return torch.device("cpu")

    def keys(self, batch: Batch) -> list[int]:
        """By candidate."""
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

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        return Scores(torch.tensor([self.entries.get(key, 0.0) for key in self.keys(batch)]), None)

    def _save_to_state_dict(self, destination: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        destination[prefix + "keys"] = torch.tensor(list(self.entries), dtype=torch.int64)
        destination[prefix + "values"] = torch.tensor(list(self.entries.values()))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *_: Any) -> None:  # type: ignore[override]
        self.entries = dict(
            zip(state[prefix + "keys"].tolist(), state[prefix + "values"].tolist(), strict=True)
        )


def _hashed(rows: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
    mixed = np.ones(len(rows), np.uint64) if start is None else start
    for column in rows.T.astype(np.uint64):
        for _ in range(2):
            mixed = (mixed + column) * np.uint64(0x2545F4914F6CDD1D)
            mixed ^= mixed >> np.uint64(29)
    return mixed
