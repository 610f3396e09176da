"""The model of every agent: one score for each licensed action, and a value for each state."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.envs.protocol import Packed
from rllib_parse.errors import InputError
from rllib_parse.models.encoder import Batch, Encoder, Memory
from rllib_parse.models.features import Term
from rllib_parse.models.fused import array_of, score_arrays, score_terms
from rllib_parse.models.layers import dense_arrays
from rllib_parse.models.options import ENCODERS, MODELS, TABLE, ModelOptions
from rllib_parse.models.transfer import Preparing, download, upload_batch
from rllib_parse.options import find_class
from rllib_parse.parsing.grammar import Grammar


class Scores(NamedTuple):
    candidates: Tensor  # [candidates]: action values, or logits.
    values: Tensor | None  # [states], if asked for.


class Model(nn.Module):
    reads: type = Grammar  # As for `Encoder`.

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def tensors(self, observations: Packed[np.ndarray]) -> Batch:
        return upload_batch(observations, self.device, self._preparing)

    @cached_property
    def _preparing(self) -> list[Preparing]:
        return [module for module in self.modules() if isinstance(module, Preparing)]

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        raise NotImplementedError

    def judge(
        self, observations: Packed[np.ndarray], memory: Memory | None = None, values: bool = False
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """`forward` for acting: from the host's arrays to the host's arrays."""
        with torch.no_grad():
            scores, found = self(self.tensors(observations), memory, values)
        arrays = download([scores] if found is None else [scores, found])
        return arrays[0], None if found is None else arrays[1]


class CandidateScorer(Model):
    """The chart's vector and `end_seen`, with a candidate's vector, go through one hidden layer."""

    def __init__(self, encoder: Encoder, options: ModelOptions) -> None:
        super().__init__()
        size, self.detach_value = options.hidden_size, options.detach_value
        self.encoder = encoder
        self.state_layer = nn.Linear(encoder.state_size + 1, size)
        self.output = nn.Linear(size, 1)
        self.value_head = nn.Sequential(
            nn.Linear(encoder.state_size + 1, size), nn.ReLU(), nn.Linear(size, 1)
        )

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        states, terms = self.encoder(batch, memory)
        states = torch.cat([states, batch.states["end_seen"][:, None]], 1)
        terms = [Term(self.state_layer(states), batch.candidates.group), *terms]
        scores = score_terms(terms, self.output.weight[0]) + self.output.bias
        if not values:
            return Scores(scores, None)
        return Scores(scores, self.value_head(states.detach() if self.detach_value else states)[:, 0])

    def judge(
        self, observations: Packed[np.ndarray], memory: Memory | None = None, values: bool = False
    ) -> tuple[np.ndarray, np.ndarray | None]:
        needs_torch = values or self.training or type(self) is not CandidateScorer
        if needs_torch or not (found := self.encoder.encode_arrays(observations)):
            return super().judge(observations, memory, values)
        states = np.concatenate([found.states, observations.states["end_seen"][:, None]], 1, dtype=np.float32)
        hidden = dense_arrays(states, array_of(self.state_layer.weight).T)
        hidden += array_of(self.state_layer.bias)
        tables, indices = (hidden, *found.tables), (observations.candidates.group, *found.indices)
        scores = score_arrays(tables, indices, array_of(self.output.weight)[0])
        scores += array_of(self.output.bias)
        return scores, None


def numpy_weights(model: nn.Module) -> dict[str, np.ndarray]:
    state = model.state_dict()
    return dict(zip(state, download(list(state.values())), strict=True))


def load_weights(model: nn.Module, weights: Mapping[str, Any], prefix: str = "") -> None:
    """RLlib's modules hold the model under a `prefix`, beside whatever else they have."""
    own = {name.removeprefix(prefix): array for name, array in weights.items() if name.startswith(prefix)}
    model.load_state_dict({name: torch.tensor(array) for name, array in own.items()})


def encoder_class(name: str) -> Any:
    """An `Encoder`, or for one of `MODELS` the whole `Model`."""
    return find_class(name, ENCODERS | MODELS, Model if name in MODELS else Encoder, "encoder")


def check_fit(name: str, grammar: Any) -> None:
    if not isinstance(grammar, Grammar if name == TABLE else encoder_class(name).reads):
        kind = "tabular Q-learning" if name == TABLE else f"the encoder {name!r}"
        raise InputError(
            f"{kind} cannot read this environment, whose models are built over a {type(grammar).__name__}. "
            "See --env and --encoder"
        )


def build_model(grammar: Any, options: ModelOptions, word_vectors: np.ndarray | None = None) -> Model:
    """`word_vectors` [words + 1, categories] take the place of the inputs' own."""
    check_fit(options.encoder, grammar)
    if options.encoder == TABLE:
        from rllib_parse.models.table import LookupTable

        return LookupTable()
    built = encoder_class(options.encoder)(grammar, options)
    model = built if isinstance(built, Model) else CandidateScorer(built, options)
    if word_vectors is not None:
        for name, buffer in model.named_buffers():
            if name.endswith("word_vectors"):
                buffer.copy_(torch.tensor(word_vectors))
    return model
