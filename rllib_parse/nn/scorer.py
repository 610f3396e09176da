"""Two ready-made models: `CandidateScorer`, the heads on an `Encoder`, and `Table`, for Q-learning."""

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.core.packed import Packed
from rllib_parse.nn.fused import contiguous_array, matmul_arrays, score_arrays, score_terms
from rllib_parse.nn.interface import ArrayEncoding, Batch, Encoder, Encoding, Memory, Model, Scores, Term


class CandidateScorer(Model):
    """Turns an encoder's vectors into a score for each candidate and a value for each state.

    A score is `output(relu(state_layer(state vector and flags) + candidate vector))`.
    """

    def __init__(self, encoder: Encoder, options: ModelOptions) -> None:
        super().__init__()
        self.detach_value = options.detach_value
        self.encoder = encoder
        self.is_portable = encoder.is_portable
        hidden_size = options.hidden_size
        state_size = encoder.state_size + len(encoder.state_flags)
        self.state_layer = nn.Linear(state_size, hidden_size)
        self.output = nn.Linear(hidden_size, 1)
        self.value_head = nn.Sequential(
            nn.Linear(state_size, hidden_size), nn.ReLU(), nn.Linear(hidden_size, 1)
        )

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        states, terms = self.encode(batch, memory)
        scores = score_terms(terms, self.output.weight[0]) + self.output.bias
        return Scores(scores, self.value_of(states) if values else None)

    def encode(self, batch: Batch, memory: Memory | None) -> Encoding:
        """Runs the encoder, appends the flags to each state, and adds the state to its candidates' terms."""
        states, terms = self.encoder(batch, memory)
        flags = [batch.states[name][:, None] for name in self.encoder.state_flags]
        states = torch.cat([states, *flags], 1)
        return Encoding(states, [Term(self.state_layer(states), batch.candidates.group), *terms])

    def value_of(self, states: Tensor) -> Tensor:
        """Returns the values [states] of the state vectors from `encode`."""
        return self.value_head(states.detach() if self.detach_value else states)[:, 0]

    def infer(
        self, observations: Packed[np.ndarray], memory: Memory | None = None, values: bool = False
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """As `Model.infer`, but skips torch's overhead if the encoder has `encode_arrays`."""
        # A subclass may have changed `forward`, which the NumPy path would ignore.
        needs_torch = values or self.training or type(self) is not CandidateScorer
        encoding = None if needs_torch else self.encoder.encode_arrays(observations)
        if encoding is None:
            return super().infer(observations, memory, values)
        return self._score_in_numpy(observations, encoding), None

    def _score_in_numpy(self, observations: Packed[np.ndarray], encoding: ArrayEncoding) -> np.ndarray:
        flags = [observations.states[name][:, None] for name in self.encoder.state_flags]
        states = np.concatenate([encoding.states, *flags], 1, dtype=np.float32)
        state_rows = matmul_arrays(states, contiguous_array(self.state_layer.weight).T)
        state_rows += contiguous_array(self.state_layer.bias)
        tables = (state_rows, *encoding.tables)
        indices = (observations.candidates.group, *encoding.indices)
        scores = score_arrays(tables, indices, contiguous_array(self.output.weight)[0])
        scores += contiguous_array(self.output.bias)
        return scores


class Table(Model):
    """The look-up table of tabular Q-learning. A value is zero until it is first updated.

    A subclass implements `keys` for its environment.
    """

    def __init__(self, grammar: object = None, options: ModelOptions | None = None) -> None:
        super().__init__()
        self.entries: dict[int, float] = {}
        self.anchor = nn.Parameter(torch.zeros(1))  # Unused, but RLlib's optimiser needs a parameter.

    @property
    def device(self) -> torch.device:
        """Always the CPU: the entries are in a dict, wherever RLlib has moved the module."""
        return torch.device("cpu")

    def keys(self, batch: Batch) -> list[int]:
        """Returns, for each candidate, a signed 64-bit number that identifies it and its state."""
        raise NotImplementedError

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        return Scores(torch.tensor([self.entries.get(key, 0.0) for key in self.keys(batch)]), None)

    def _save_to_state_dict(self, destination: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        """Stores the entries as two tensors, so that the table is saved and sent like any other weights."""
        destination[prefix + "keys"] = torch.tensor(list(self.entries), dtype=torch.int64)
        destination[prefix + "values"] = torch.tensor(list(self.entries.values()))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *_: object) -> None:  # type: ignore[override]
        keys = state[prefix + "keys"].tolist()
        values = state[prefix + "values"].tolist()
        self.entries = dict(zip(keys, values, strict=True))
