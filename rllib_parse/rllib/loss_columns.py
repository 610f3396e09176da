"""A minibatch under RLlib's column names, for `compute_loss_for_module` and a ModelV2's `custom_loss`.

Our own losses read the packed minibatch, so each column is worked out only if it is asked for.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from torch import Tensor

from rllib_parse.core.packed import Packed
from rllib_parse.core.unpacking import Padded
from rllib_parse.nn.interface import Scores
from rllib_parse.nn.transfer import host_of, upload
from rllib_parse.rllib.experience import Steps
from rllib_parse.rllib.module import MASKED_LOGIT

Q_VALUES = "qf_preds"


class _LazyColumns(Mapping[str, Any]):
    def _makers(self) -> dict[str, Callable[[], Any]]:
        raise NotImplementedError

    def __getitem__(self, name: str) -> Any:
        if name not in (makers := self._makers()):
            raise KeyError(f"{name!r} is not one of this algorithm's columns: {', '.join(makers)}")
        return makers[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers())

    def __len__(self) -> int:
        return len(self._makers())


class BatchColumns(_LazyColumns):
    """The `batch` of the hooks, with a row for each step. `steps` is the packed minibatch.

    Imitation learns from states in place of steps, and so may have only `obs`.
    """

    def __init__(self, steps: Any, unpack: Callable[[Packed[np.ndarray]], Padded]) -> None:
        self.steps, self._unpack = steps, unpack

    @cached_property
    def padded(self) -> dict[str, Any]:
        """The fields of `Padded`, for every state of the minibatch, on its device."""
        batch = self.steps.batch
        return upload(self._unpack(host_of(batch))._asdict(), batch.states.offsets.device)

    @property
    def rows(self) -> Tensor | slice:
        """The states that a step was taken from."""
        return self.steps.state if isinstance(self.steps, Steps) else slice(None)

    def _observations(self, rows: Tensor | slice) -> dict[str, Tensor]:
        return {name: values[rows] for name, values in self.padded["observations"].items()}

    def _makers(self) -> dict[str, Callable[[], Any]]:
        steps, makers = self.steps, {Columns.OBS: lambda: self._observations(self.rows)}
        if isinstance(steps, Steps):
            makers |= {
                Columns.NEXT_OBS: lambda: self._observations(steps.state + 1),
                Columns.ACTIONS: lambda: self.padded["actions"][steps.taken],
                Columns.REWARDS: lambda: torch.as_tensor(steps.rewards, device=steps.state.device),
                Columns.TERMINATEDS: lambda: torch.as_tensor(steps.terminated, device=steps.state.device),
            }
        if old_policy := getattr(steps, "old_policy", None):
            makers |= {
                Columns.ACTION_LOGP: lambda: old_policy.log_probabilities,
                Columns.ADVANTAGES: lambda: old_policy.advantages,
                Columns.VALUE_TARGETS: lambda: old_policy.returns,
            }
        return makers


class OutputColumns(_LazyColumns):
    """The `fwd_out` of `compute_loss_for_module`. `scores` gives the forward pass, with values if asked."""

    def __init__(self, batch: BatchColumns, scores: Callable[[bool], Scores]) -> None:
        self._batch, self._scores = batch, scores

    def _action_scores(self) -> Tensor:
        """[steps, actions]."""
        padded, scores = self._batch.padded, self._scores(False).candidates
        table = scores.new_full(padded["observations"]["action_mask"].shape, MASKED_LOGIT)
        places = self._batch.steps.batch.candidates.group, padded["actions"]
        return table.index_put(places, scores)[self._batch.rows]

    def _values(self) -> Tensor:
        values = self._scores(True).values
        assert values is not None
        return values[self._batch.rows]

    def _makers(self) -> dict[str, Callable[[], Any]]:
        return {
            Columns.ACTION_DIST_INPUTS: self._action_scores,
            Q_VALUES: self._action_scores,
            Columns.VF_PREDS: self._values,
        }
