"""The base classes of models, and the types that they take and return.

An `Encoder` returns vectors, which the shared `CandidateScorer` turns into scores. A `Model` returns the
scores itself. Both are constructed as `cls(grammar, options)`, from a task's grammar and the model options of
its family of environments.

A *candidate* is an action that is legal in a state. States differ in their number of candidates, so batches
are packed, not padded. In shapes, `states` is the number of states in the batch, and `candidates` is the
number of candidates of all those states together.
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

SPARE_ROWS = 16  # A buffer of `Memory` grows by this many more rows than are asked for.

Batch = Packed[Tensor]
"""A `Packed` batch of observations, as int64 tensors on the model's device.

`batch.states["name"]` is a column [states], and `batch.candidates["name"]` is a column [candidates].
`batch.candidates.group` [candidates] gives each candidate's state.
"""

Reads = type | tuple[type, ...]  # The grammar classes that a model supports, as `isinstance` takes them.


class Memory:
    """A cache in which a model keeps its work between the steps of running episodes.

    It spares a recurrent or attentional encoder from reading the whole episode again at each step. Models get
    one while acting, and None while learning. They may ignore it, and must return the same result with it as
    without it.

    Each running episode has a numbered *slot*. There are two kinds of storage. What is written by `store`
    or `advance` is zeroed when a new episode takes the slot, or when the weights change, so zeros must mean
    "nothing has been read". The buffers from `rows`, `slot_rows` and `table` are never cleared: use `advance`
    to know which part of them is valid.

    Args:
        size: The number of slots.

    Attributes:
        size: The number of slots.
        slots: [episodes], the slot of each episode of the current batch. The caller sets it before each step.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self.slots = torch.arange(size)
        self._stored: dict[str, Tensor] = {}
        self._buffers: dict[str, Tensor] = {}

    def load(self, name: str, blank: Tensor) -> Tensor:
        """Returns what `store` saved for the episodes of the current batch.

        Args:
            name: The name that the values were stored under.
            blank: [episodes, ...] zeros, which are returned if nothing has been stored under that name.

        Returns:
            A tensor of `blank`'s shape.
        """
        return self._stored[name][self.slots] if name in self._stored else blank

    def store(self, name: str, values: Tensor) -> None:
        """Saves one value for each episode of the current batch.

        Args:
            name: The name to store them under.
            values: [episodes, ...]. The other axes must be the same at every call.
        """
        if name not in self._stored:
            self._stored[name] = values.new_zeros(self.size, *values.shape[1:])
        self._stored[name][self.slots] = values

    def rows(self, name: str, count: int, like: Tensor) -> Tensor:
        """Returns a buffer with room for a sequence of vectors in every slot, to read and write in place.

        Args:
            name: The buffer's name.
            count: The number of rows that each slot needs. The buffer grows to fit, and keeps its contents.
            like: [width], a vector with the width, type and device of a row.

        Returns:
            [size, at least `count`, width]. Index it with `slots`.
        """
        buffer = self._buffers.get(name, like.new_zeros(self.size, 0, len(like)))
        if buffer.shape[1] < count or name not in self._buffers:
            added = like.new_zeros(self.size, count + SPARE_ROWS, len(like))
            self._buffers[name] = torch.cat([buffer, added], 1)
        return self._buffers[name]

    def slot_rows(self, name: str, slot: int, count: int, width: int) -> np.ndarray:
        """Returns a NumPy buffer for one slot's sequence of vectors, to read and write in place.

        Unlike with `rows`, one long episode does not make the buffers of the other slots grow.

        Args:
            name: The buffer's name.
            slot: The episode's slot.
            count: The number of rows needed. The buffer grows to fit, and keeps its contents.
            width: The length of a row.

        Returns:
            [at least `count`, width], float32.
        """
        key = f"{name} of slot {slot}"
        if key not in self._buffers:
            self._buffers[key] = torch.zeros(0, width)
        if self._buffers[key].shape[0] < count:
            self._buffers[key] = torch.cat([self._buffers[key], torch.zeros(count + SPARE_ROWS, width)])
        return self._buffers[key].numpy()

    def table(self, name: str, like: Tensor) -> Tensor:
        """Returns a buffer with one vector for every slot, to read and write in place.

        Args:
            name: The buffer's name.
            like: [width], a vector with the width, type and device of a row.

        Returns:
            [size, width]. Index it with `slots`.
        """
        if name not in self._buffers:
            self._buffers[name] = like.new_zeros(self.size, len(like))
        return self._buffers[name]

    def advance(self, name: str, sizes: np.ndarray) -> np.ndarray:
        """Records that each episode's sequence has now been read to its end.

        Args:
            name: The name of the counter.
            sizes: [episodes], the present length of each sequence.

        Returns:
            [episodes], how many rows had been read before this call. It is 0 for a new episode.
        """
        read_counts = self.load(name, torch.zeros(len(sizes), dtype=torch.int64)).numpy()
        self.store(name, torch.from_numpy(sizes).long())
        return read_counts

    def to_arrays(self) -> list[dict[str, np.ndarray]]:
        """Returns a copy of the contents for a checkpoint, so that a resumed run repeats exactly.

        The copy is empty if anything is on a GPU, where runs do not repeat exactly anyway.
        """
        parts = self._stored, self._buffers
        if not all(values.is_cpu for part in parts for values in part.values()):
            return [{}, {}]
        return [{name: values.numpy().copy() for name, values in part.items()} for part in parts]

    def load_arrays(self, parts: list[dict[str, np.ndarray]]) -> None:
        """Restores the contents from what `to_arrays` returned."""
        stored, buffers = parts
        self._stored = {name: torch.tensor(array) for name, array in stored.items()}
        self._buffers = {name: torch.tensor(array) for name, array in buffers.items()}

    def forget(self, slots: list[int] | slice = slice(None)) -> None:
        """Zeroes what `store` and `advance` saved, so that the episodes are read again from their start.

        Args:
            slots: The slots to reset. By default, all of them.
        """
        for values in self._stored.values():
            values[slots] = 0


class Term(NamedTuple):
    """One summand of every candidate's vector: candidate `c` gets `rows[index[c]]`.

    Candidates that have something in common, such as a rule, share a row, which is then computed only once.

    Attributes:
        rows: [any number, hidden_size], the distinct vectors.
        index: [candidates], int64, each candidate's row.
    """

    rows: Tensor
    index: Tensor  # type: ignore[assignment]


class Encoding(NamedTuple):
    """What an `Encoder` returns: a vector for each state, and a vector for each candidate.

    Attributes:
        states: [states, state_size].
        candidates: The terms of the candidates' vectors. Candidate `c` has the vector
            `sum(term.rows[term.index[c]] for term in candidates)`, of length `hidden_size`.
    """

    states: Tensor
    candidates: list[Term]


class ArrayEncoding(NamedTuple):
    """An `Encoding` in NumPy."""

    states: np.ndarray  # [states, state_size]
    tables: tuple[np.ndarray, ...]  # Each term's `rows`, as contiguous float32.
    indices: tuple[np.ndarray, ...]  # Each term's `index`, as int64.


class Encoder(nn.Module):
    """The base class of networks that map a packed batch to vectors for its states and its candidates.

    Subclass it, implement `forward`, and name the class with `--encoder module:Class`. A shared head turns
    the vectors into the candidates' scores and the states' values.

    Args:
        grammar: The task's grammar, which gives the sizes of vocabularies.
        options: The model options, including those of `options_class`.

    Attributes:
        options_class: The options that this class adds. It also gets those of its base classes.
        reads: The class or classes of `grammar` that it supports. Other tasks are refused.
        is_portable: True if no weight belongs to a particular word or rule, so that the trained model can
            play with any grammar.
        state_flags: Columns of `batch.states` that the head appends to each state's vector.
        state_size: The length of a state's vector. It starts as `options.hidden_size`.
    """

    options_class: type[Options] = Options
    reads: Reads = object
    is_portable = False
    state_flags: tuple[str, ...] = ()

    def __init__(self, grammar: object, options: ModelOptions) -> None:
        super().__init__()
        self.state_size = options.hidden_size

    def forward(self, batch: Batch, memory: Memory | None = None) -> Encoding:
        """Encodes a batch.

        Args:
            batch: The observations.
            memory: A cache of earlier steps while acting, and None while learning. It may be ignored.

        Returns:
            The states' vectors [states, state_size], and the terms of the candidates' vectors.
        """
        raise NotImplementedError

    def encode_arrays(self, observations: Packed[np.ndarray]) -> ArrayEncoding | None:
        """Computes without torch what `forward` returns in evaluation mode. Overriding it is optional.

        An acting step of a small model spends more time on calling torch than on arithmetic. Without this
        path, the preset `best` takes a quarter longer at height 4, and a third longer on the `sparse` track
        at height 5.

        Args:
            observations: The batch, in NumPy.

        Returns:
            The encoding in NumPy, or None to have `forward` called.
        """
        return None


class Scores(NamedTuple):
    """What a `Model` returns.

    Attributes:
        candidates: [candidates], logits or action values, in the order of `batch.candidates`.
        values: [states], the value of each state. None unless `values=True` was passed.
    """

    candidates: Tensor
    values: Tensor | None


def to_numpy(observations: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    """Returns the observations as NumPy arrays, which share memory with any tensors already on the CPU."""
    return {name: tensor.cpu().numpy() for name, tensor in observations.items()}


def pad_scores(scores: Tensor, mask: np.ndarray, masked: float) -> Tensor:
    """Returns [states, actions]: `scores` [candidates] where `mask` is true, and `masked` elsewhere."""
    is_legal = torch.from_numpy(mask).to(scores.device)
    return scores.new_full(mask.shape, masked).masked_scatter(is_legal, scores)


class Model(nn.Module):
    """The base class of networks that map a packed batch to a score for each candidate.

    Subclass it where the shared head of an `Encoder` does not suit. Give it a constructor that takes
    `(grammar, options)`, implement `forward`, and name the class with `--encoder module:Class`.

    Attributes:
        options_class: The options that this class adds. It also gets those of its base classes.
        reads: The class or classes of `grammar` that it supports. Other tasks are refused.
        is_portable: True if no weight belongs to a particular word or rule, so that the trained model can
            play with any grammar.
        has_learned_buffers: True if buffers are learned too, as batch norm's are. A warm start then copies
            them with the parameters.
    """

    options_class: type[Options] = Options
    reads: Reads = object
    is_portable = False
    has_learned_buffers = False

    @property
    def device(self) -> torch.device:
        """The device of the parameters."""
        return next(self.parameters()).device

    def tensors(self, observations: Packed[np.ndarray]) -> Batch:
        """Moves observations to the model's device, in one copy.

        Args:
            observations: A packed batch in NumPy, as a packed environment returns it.

        Returns:
            The batch for `forward`. It also carries the inputs of the model's `Preparing` modules.
        """
        return upload_batch(observations, self.device, self._preparing_modules)

    @cached_property
    def _preparing_modules(self) -> list[Preparing]:
        return [module for module in self.modules() if isinstance(module, Preparing)]

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        """Scores a batch.

        Args:
            batch: The observations.
            memory: A cache of earlier steps while acting, and None while learning. It may be ignored.
            values: Whether to compute the states' values too.

        Returns:
            The scores [candidates], and the values [states] or None.
        """
        raise NotImplementedError

    def infer(
        self, observations: Packed[np.ndarray], memory: Memory | None = None, values: bool = False
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Runs `forward` without gradients, from NumPy to NumPy. Acting uses this.

        Args:
            observations: A packed batch in NumPy.
            memory: A cache of earlier steps, if there is one.
            values: Whether to compute the states' values too.

        Returns:
            The scores [candidates], and the values [states] or None.
        """
        with torch.no_grad():
            scores, state_values = self(self.tensors(observations), memory, values)
        if state_values is None:
            return download([scores])[0], None
        score_array, value_array = download([scores, state_values])
        return score_array, value_array

    def score_padded(
        self, observations: Mapping[str, Tensor], family: Family, masked: float, values: bool = True
    ) -> tuple[Tensor, Tensor | None]:
        """Scores a batch of padded Gymnasium observations, for RLlib's stock runners and learners.

        Args:
            observations: The entries of the observation space, each [states, ...].
            family: The family of environments, which knows how to pack them.
            masked: The score to give to illegal actions.
            values: Whether to compute the states' values too.

        Returns:
            The scores [states, actions], and the values [states] or None.
        """
        packed, mask = family.pack(to_numpy(observations))
        scores, state_values = self(self.tensors(packed), values=values)
        return pad_scores(scores, mask, masked), state_values

    def custom_loss(self, loss: Tensor, columns: Mapping[str, Any]) -> tuple[Tensor, Mapping[str, Any]]:
        """Lets the model add to the algorithm's loss, as a ModelV2 can. By default it adds nothing.

        Args:
            loss: The algorithm's loss, a scalar.
            columns: The training batch, by RLlib's names for its columns.

        Returns:
            The total loss, and metrics to log, by name.
        """
        return loss, {}


class GoalModel(Model):
    """A hierarchical policy, which pursues one goal at a time."""

    def goal_costs(self, batch: Batch, costs: Tensor) -> Tensor:
        """Returns the hindsight `costs` [candidates], plus a penalty for abandoning a goal that is useful."""
        raise NotImplementedError


class Appraisal(NamedTuple):
    """What `RewardModel.appraise` returns.

    Attributes:
        rewards: [states]. Each is added to the environment's reward for the step that reached that state.
        loss: A scalar that trains the reward model. It is added to the algorithm's loss.
        tallies: Values [episodes] by name, which evaluation adds to the episodes' metrics.
    """

    rewards: Tensor
    loss: Tensor
    tallies: Mapping[str, Tensor] = {}


class RewardModel(Model):
    """A policy together with a network that computes its reward, such as a classifier. They learn jointly.

    Implement `forward` for the policy, and `appraise` for the reward. Only this package's algorithms train
    the reward network.

    Attributes:
        policy_weights: Prefixes of the names of the weights that choose actions. When training tries several
            initialisations, it keeps these weights from the best one, and initialises the others again.
    """

    policy_weights: tuple[str, ...] = ()

    def appraise(self, batch: Batch, inputs: Mapping[str, Tensor]) -> Appraisal:
        """Computes the learned rewards of a batch, and the reward network's loss.

        Args:
            batch: The states of some episodes, which need not have ended.
            inputs: The environment's `reward_inputs` for those episodes, such as their labels. The policy
                never sees them.

        Returns:
            The rewards [states], a scalar loss, and any tallies [episodes].
        """
        raise NotImplementedError
