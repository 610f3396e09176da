"""What a model is.

An `Encoder` gives vectors, which the shared scorer turns into scores. A `Model` gives the scores itself. Both
are built from a task's `grammar` and its family's model options.

What a model keeps between the steps of running episodes.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.core.family import Family
from rllib_parse.core.options import Options
from rllib_parse.core.packed import Packed
from rllib_parse.nn.transfer import Preparing, download, upload_batch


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

    def slot_rows(self, name: str, slot: int, count: int, width: int) -> np.ndarray:
        """As `rows`, for one slot and on the host, so that a long episode takes no room for the others."""
        key = f"{name} of slot {slot}"
        if key not in self._rows:
            self._rows[key] = torch.zeros(0, width)
        if self._rows[key].shape[0] < count:
            self._rows[key] = torch.cat([self._rows[key], torch.zeros(count + 16, width)])
        return self._rows[key].numpy()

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

    def to_arrays(self) -> list[dict[str, np.ndarray]]:
        """Empty if any of it is on a GPU, where runs do not repeat anyway."""
        parts = self._kept, self._rows
        if not all(values.is_cpu for part in parts for values in part.values()):
            return [{}, {}]
        return [{name: values.numpy().copy() for name, values in part.items()} for part in parts]

    def load_arrays(self, parts: list[dict[str, np.ndarray]]) -> None:
        self._kept, self._rows = ({name: torch.tensor(array) for name, array in one.items()} for one in parts)

    def forget(self, slots: list[int] | slice = slice(None)) -> None:
        for values in self._kept.values():
            values[slots] = 0


class Term(NamedTuple):
    """One part of each candidate's vector: `rows` [any, width], looked up by `index` [candidates]."""

    rows: Tensor
    index: Tensor  # type: ignore[assignment]


Batch = Packed[Tensor]
Reads = type | tuple[type, ...]


class Encoding(NamedTuple):
    """What an `Encoder` returns: a vector for each state, and the terms of a vector for each candidate.

    A candidate's vector is the sum of one row from each term, so shared parts are computed once.
    """

    states: Tensor  # [states, state_size]
    candidates: list[Term]  # Each: rows [any, hidden_size], and an index [candidates] into them.


class ArrayEncoding(NamedTuple):
    """An `Encoding` in NumPy, with each term's rows among `tables` and its index among `indices`."""

    states: np.ndarray
    tables: tuple[np.ndarray, ...]
    indices: tuple[np.ndarray, ...]


class Encoder(nn.Module):
    """Maps a packed batch to vectors for its states and its candidates."""

    options_class: type[Options] = Options  # Its own options. It also has those of its base classes.
    reads: Reads = object  # The class of `grammar` that it can be built over.
    is_portable = False  # Whether no weights belong to a word or a rule, so that it can play any grammar.
    state_flags: tuple[str, ...] = ()  # Columns of the states, which the scorer sees beside their vectors.

    def __init__(self, grammar: object, options: ModelOptions) -> None:
        super().__init__()
        self.state_size = options.hidden_size

    def forward(self, batch: Batch, memory: Memory | None = None) -> Encoding:
        raise NotImplementedError

    def encode_arrays(self, observations: Packed[np.ndarray]) -> ArrayEncoding | None:
        """What `forward` gives in evaluation mode, if the encoder can find it without torch.

        An acting step of a small model spends more on calling torch than on arithmetic. Without this,
        `best` takes a quarter longer at height 4, and a third longer on `sparse` at height 5.
        """
        return None


class Scores(NamedTuple):
    """What a `Model` returns. The candidates stand in the order of `batch.candidates`."""

    candidates: Tensor  # [candidates]: action values, or logits.
    values: Tensor | None  # [states], if asked for.


def on_host(observations: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().numpy() for name, tensor in observations.items()}


def at_actions(scores: Tensor, mask: np.ndarray, masked: float) -> Tensor:
    """Returns [states, actions]: the candidates' scores where the mask is true, and elsewhere `masked`."""
    return scores.new_full(mask.shape, masked).masked_scatter(
        torch.from_numpy(mask).to(scores.device), scores
    )


class Model(nn.Module):
    """Maps a packed batch to a score for each candidate and, if asked, a value for each state."""

    options_class: type[Options] = Options  # These three are as for `Encoder`.
    reads: Reads = object
    is_portable = False
    has_learned_buffers = False  # Whether a warm start carries buffers too, such as batch norm's.

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def tensors(self, observations: Packed[np.ndarray]) -> Batch:
        """The observations on the model's device, in one copy."""
        return upload_batch(observations, self.device, self._preparing)

    @cached_property
    def _preparing(self) -> list[Preparing]:
        return [module for module in self.modules() if isinstance(module, Preparing)]

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        raise NotImplementedError

    def infer(
        self, observations: Packed[np.ndarray], memory: Memory | None = None, values: bool = False
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """`forward` in NumPy, with no gradient. Returns scores [candidates], and values [states] or None."""
        with torch.no_grad():
            scores, found = self(self.tensors(observations), memory, values)
        arrays = download([scores] if found is None else [scores, found])
        return arrays[0], None if found is None else arrays[1]

    def score_padded(
        self, observations: Mapping[str, Tensor], family: Family, masked: float, values: bool = True
    ) -> tuple[Tensor, Tensor | None]:
        """Scores a batch of Gymnasium's observations, for RLlib's own runners and learners.

        Returns scores [states, actions], which are `masked` where no action is licensed, and values [states].
        """
        packed, mask = family.pack(on_host(observations))
        scores, state_values = self(self.tensors(packed), values=values)
        return at_actions(scores, mask, masked), state_values

    def custom_loss(self, loss: Tensor, columns: Mapping[str, Any]) -> tuple[Tensor, Mapping[str, Any]]:
        """Returns the loss with any that the model adds to it, and the model's metrics, as a ModelV2 has."""
        return loss, {}


class GoalModel(Model):
    """A policy that pursues one goal at a time."""

    def goal_costs(self, batch: Batch, costs: Tensor) -> Tensor:
        """Hindsight's `costs` [candidates], with a charge for leaving a goal that is still worth reaching."""
        raise NotImplementedError


class Appraisal(NamedTuple):
    rewards: Tensor  # [states]: added to the environment's reward for the step that reaches each.
    loss: Tensor  # A scalar, which is added to the algorithm's loss.
    tallies: Mapping[str, Tensor] = {}  # Each [episodes]. Evaluation adds them to the episodes' metrics.


class RewardModel(Model):
    """A policy together with a model that computes its reward, such as a classifier, and learns beside it."""

    policy_weights: tuple[
        str, ...
    ] = ()  # How the names of the weights that act begin. A restart keeps those.

    def appraise(self, batch: Batch, inputs: Mapping[str, Tensor]) -> Appraisal:
        """`inputs` are the environment's `reward_inputs` for the batch's episodes, ended or not."""
        raise NotImplementedError
