"""What an encoder is. A new one subclasses `ChartEncoder`, or `Encoder` for full control."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.envs.protocol import Packed
from rllib_parse.models.cue_inputs import CueInputs
from rllib_parse.models.features import Term
from rllib_parse.models.options import ModelOptions
from rllib_parse.models.paper_inputs import PaperInputs
from rllib_parse.parsing.grammar import Grammar

Batch = Packed[Tensor]
INPUTS: dict[str, type[CueInputs | PaperInputs]] = {"cues": CueInputs, "paper": PaperInputs}


class Encoding(NamedTuple):
    """A candidate's vector is the sum of one row from each term, so shared parts are computed once."""

    states: Tensor  # [states, state_size]
    candidates: list[Term]  # Each: rows [any, hidden_size], and an index [candidates] into them.


class ArrayEncoding(NamedTuple):
    """An `Encoding` in NumPy, with each term's rows among `tables` and its index among `indices`."""

    states: np.ndarray
    tables: tuple[np.ndarray, ...]
    indices: tuple[np.ndarray, ...]


class Memory:
    """What an encoder keeps between the steps of running episodes, to avoid reading them again.

    It is only a cache: all zeros means that nothing has been read, and must give the same result.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self.slots = torch.arange(size)  # Those of the batch at hand.
        self._kept: dict[str, Tensor] = {}
        self._rows: dict[str, Tensor] = {}

    def load(self, name: str, blank: Tensor) -> Tensor:
        """What was stored for the batch's episodes. `blank` is zeros of that shape."""
        return self._kept[name][self.slots] if name in self._kept else blank

    def store(self, name: str, values: Tensor) -> None:
        if name not in self._kept:
            self._kept[name] = values.new_zeros(self.size, *values.shape[1:])
        self._kept[name][self.slots] = values

    def rows(self, name: str, count: int, like: Tensor) -> Tensor:
        """[all slots, `count` or more, len(like)], to use in place. `forget` leaves it as it is."""
        old = self._rows.get(name, like.new_zeros(self.size, 0, len(like)))
        if old.shape[1] < count or name not in self._rows:
            self._rows[name] = torch.cat([old, like.new_zeros(self.size, count + 16, len(like))], 1)
        return self._rows[name]

    def table(self, name: str, like: Tensor) -> Tensor:
        """[all slots, len(like)], on the same terms as `rows`."""
        if name not in self._rows:
            self._rows[name] = like.new_zeros(self.size, len(like))
        return self._rows[name]

    def advance(self, name: str, sizes: np.ndarray) -> np.ndarray:
        """How much of each episode's sequence had been read, on the host. Now all of `sizes` has."""
        done = self.load(name, torch.zeros(len(sizes), dtype=torch.int64)).numpy()
        self.store(name, torch.from_numpy(sizes).long())
        return done

    def forget(self, slots: list[int] | slice = slice(None)) -> None:
        for values in self._kept.values():
            values[slots] = 0


class Encoder(nn.Module):
    """Maps a packed batch to vectors for its states and its candidates."""

    reads: type = Grammar  # What it is built over. For the dependency environment, that is a `Vocabulary`.

    def __init__(self, grammar: Grammar, options: ModelOptions) -> None:
        super().__init__()
        self.state_size = options.hidden_size

    def forward(self, batch: Batch, memory: Memory | None = None) -> Encoding:
        raise NotImplementedError

    def encode_arrays(self, observations: Packed[np.ndarray]) -> ArrayEncoding | None:
        """What `forward` gives in evaluation mode, if the encoder can find it without torch.

        An acting step of a small model spends more on calling torch than on arithmetic.
        """
        return None


class ChartEncoder(Encoder):
    """An encoder that sums up the chart's edges, and leaves their features and the candidates' to us."""

    edge_size_factor = 1  # `summarise` gets vectors of this many times `hidden_size`.

    def __init__(self, grammar: Grammar, options: ModelOptions) -> None:
        super().__init__(grammar, options)
        self.inputs = INPUTS[options.inputs](
            grammar, self.edge_size_factor * options.hidden_size, options.hidden_size
        )

    def forward(self, batch: Batch, memory: Memory | None = None) -> Encoding:
        return Encoding(self.encode_states(batch, memory), self.inputs.candidate_terms(batch))

    def encode_states(self, batch: Batch, memory: Memory | None) -> Tensor:
        edges = batch.sequences["edges"]
        first = edges.offsets[batch.states.group]
        return self.summarise(self.inputs.edge_vectors(edges.values), first, batch.states["edges"])

    def summarise(self, edges: Tensor, first: Tensor, count: Tensor) -> Tensor:
        """[states, state_size]. State `s` sees `edges[first[s] : first[s] + count[s]]`, which may be none."""
        raise NotImplementedError
