"""The look-up table of tabular Q-learning.

The model around an `Encoder`: one score for each licensed action, and a value for each state.
"""

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.core.packed import Packed
from rllib_parse.nn.fused import array_of, dense_arrays, score_arrays, score_terms
from rllib_parse.nn.interface import Batch, Encoder, Encoding, Memory, Model, Scores, Term


class CandidateScorer(Model):
    """A state's vector and flags, with a candidate's vector, go through one hidden layer."""

    def __init__(self, encoder: Encoder, options: ModelOptions) -> None:
        super().__init__()
        size, self.detach_value = options.hidden_size, options.detach_value
        self.encoder, self.is_portable = encoder, encoder.is_portable
        state_size = encoder.state_size + len(encoder.state_flags)
        self.state_layer = nn.Linear(state_size, size)
        self.output = nn.Linear(size, 1)
        self.value_head = nn.Sequential(nn.Linear(state_size, size), nn.ReLU(), nn.Linear(size, 1))

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        states, terms = self.encode(batch, memory)
        scores = score_terms(terms, self.output.weight[0]) + self.output.bias
        return Scores(scores, self.value_of(states) if values else None)

    def encode(self, batch: Batch, memory: Memory | None) -> Encoding:
        """The encoder's vectors, with the states' flags, and with each state as a term of its candidates."""
        states, terms = self.encoder(batch, memory)
        states = torch.cat([states, *(batch.states[name][:, None] for name in self.encoder.state_flags)], 1)
        return Encoding(states, [Term(self.state_layer(states), batch.candidates.group), *terms])

    def value_of(self, states: Tensor) -> Tensor:
        return self.value_head(states.detach() if self.detach_value else states)[:, 0]

    def infer(
        self, observations: Packed[np.ndarray], memory: Memory | None = None, values: bool = False
    ) -> tuple[np.ndarray, np.ndarray | None]:
        needs_torch = values or self.training or type(self) is not CandidateScorer
        if needs_torch or not (found := self.encoder.encode_arrays(observations)):
            return super().infer(observations, memory, values)
        flags = [observations.states[name][:, None] for name in self.encoder.state_flags]
        states = np.concatenate([found.states, *flags], 1, dtype=np.float32)
        hidden = dense_arrays(states, array_of(self.state_layer.weight).T)
        hidden += array_of(self.state_layer.bias)
        tables, indices = (hidden, *found.tables), (observations.candidates.group, *found.indices)
        scores = score_arrays(tables, indices, array_of(self.output.weight)[0])
        scores += array_of(self.output.bias)
        return scores, None


class Table(Model):
    """A value for each key, which is zero until it is first updated. A family says what the keys are."""

    def __init__(self, grammar: object = None, options: ModelOptions | None = None) -> None:
        super().__init__()
        self.entries: dict[int, float] = {}
        self.anchor = nn.Parameter(torch.zeros(1))  # RLlib wants a parameter to give its optimiser.

    @property
    def device(self) -> torch.device:
        """The entries are on the host, wherever RLlib has put the module."""
        return torch.device("cpu")

    def keys(self, batch: Batch) -> list[int]:
        """For each candidate, a signed 64-bit number that stands for it and its state."""
        raise NotImplementedError

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        return Scores(torch.tensor([self.entries.get(key, 0.0) for key in self.keys(batch)]), None)

    def _save_to_state_dict(self, destination: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        destination[prefix + "keys"] = torch.tensor(list(self.entries), dtype=torch.int64)
        destination[prefix + "values"] = torch.tensor(list(self.entries.values()))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *_: object) -> None:  # type: ignore[override]
        self.entries = dict(
            zip(state[prefix + "keys"].tolist(), state[prefix + "values"].tolist(), strict=True)
        )
