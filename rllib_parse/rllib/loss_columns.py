"""A minibatch under RLlib's column names, for `compute_loss_for_module` and a ModelV2's `custom_loss`.

Our own losses read the packed minibatch, so each column is computed only if it is read.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.utils.typing import TensorStructType
from torch import Tensor

from rllib_parse.core.packed import Packed
from rllib_parse.core.unpacking import Padded
from rllib_parse.nn.interface import Scores
from rllib_parse.nn.transfer import host_batch, upload
from rllib_parse.rllib.experience import Batched, Steps
from rllib_parse.rllib.module import MASKED_LOGIT

Q_VALUES = "qf_preds"

_Getters = dict[str, Callable[[], TensorStructType]]


class _LazyColumns(Mapping[str, TensorStructType]):
    """A mapping that computes a column each time that it is read."""

    def _getters(self) -> _Getters:
        raise NotImplementedError

    def __getitem__(self, name: str) -> TensorStructType:
        getters = self._getters()
        if name not in getters:
            raise KeyError(f"{name!r} is not one of this algorithm's columns: {', '.join(getters)}")
        return getters[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._getters())

    def __len__(self) -> int:
        return len(self._getters())


class BatchColumns(_LazyColumns):
    """The `batch` argument of RLlib's hooks, with a row for each step.

    A minibatch of labelled states has no steps. It has a row for each state, and only the column `obs`.

    Attributes:
        steps: The packed minibatch.
    """

    def __init__(self, steps: Batched, pad: Callable[[Packed[np.ndarray]], Padded]) -> None:
        self.steps = steps
        self._pad = pad

    @cached_property
    def padded(self) -> dict[str, Any]:
        """The fields of `Padded`, for every state of the minibatch, on its device."""
        batch = self.steps.batch
        return upload(self._pad(host_batch(batch))._asdict(), batch.states.offsets.device)

    @property
    def rows(self) -> Tensor | slice:
        """An index that selects, from all the states, those that a step was taken from."""
        return self.steps.state if isinstance(self.steps, Steps) else slice(None)

    def _observations(self, rows: Tensor | slice) -> dict[str, Tensor]:
        return {name: values[rows] for name, values in self.padded["observations"].items()}

    def _getters(self) -> _Getters:
        steps = self.steps
        getters: _Getters = {Columns.OBS: lambda: self._observations(self.rows)}
        if isinstance(steps, Steps):
            getters |= {
                Columns.NEXT_OBS: lambda: self._observations(steps.state + 1),
                Columns.ACTIONS: lambda: self.padded["actions"][steps.taken],
                Columns.REWARDS: lambda: torch.as_tensor(steps.rewards, device=steps.state.device),
                Columns.TERMINATEDS: lambda: torch.as_tensor(steps.terminated, device=steps.state.device),
            }
        if old_policy := getattr(steps, "old_policy", None):
            getters |= {
                Columns.ACTION_LOGP: lambda: old_policy.log_probabilities,
                Columns.ADVANTAGES: lambda: old_policy.advantages,
                Columns.VALUE_TARGETS: lambda: old_policy.returns,
            }
        return getters


class OutputColumns(_LazyColumns):
    """The `fwd_out` argument of `compute_loss_for_module`, with the same rows as `batch`.

    `forward` returns the model's scores. Its argument says whether the states' values are needed too.
    """

    def __init__(self, batch: BatchColumns, forward: Callable[[bool], Scores]) -> None:
        self._batch = batch
        self._forward = forward

    def _action_scores(self) -> Tensor:
        """Returns [steps, actions]: the scores, with `MASKED_LOGIT` for each action that is not licensed."""
        padded = self._batch.padded
        scores = self._forward(False).candidates
        table = scores.new_full(padded["observations"]["action_mask"].shape, MASKED_LOGIT)
        state_of_candidate = self._batch.steps.batch.candidates.group
        return table.index_put((state_of_candidate, padded["actions"]), scores)[self._batch.rows]

    def _values(self) -> Tensor:
        values = self._forward(True).values
        assert values is not None
        return values[self._batch.rows]

    def _getters(self) -> _Getters:
        return {
            Columns.ACTION_DIST_INPUTS: self._action_scores,
            Q_VALUES: self._action_scores,
            Columns.VF_PREDS: self._values,
        }
