"""Between the host's arrays and a device's tensors.

Each copy to a GPU costs far more than its bytes, and each copy back waits for all the work before it. So
arrays travel together, and whatever decides a shape is worked out on the host, from the host's own copy.
"""

import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.core.packed import Packed, Rows

Arrays = Mapping[Any, Any]  # Arrays by name, or more such mappings. Other values stay on the host.
ALIGNMENT = 16


def _converted(arrays: Arrays, convert: Callable[[np.ndarray], Any]) -> dict[Any, Any]:
    return {
        name: convert(one)
        if isinstance(one, np.ndarray)
        else _converted(one, convert)
        if type(one) is dict
        else one
        for name, one in arrays.items()
    }


def upload(arrays: Arrays, device: torch.device) -> dict[Any, Any]:
    """The arrays as tensors, in one copy. On a CPU they share the arrays' memory."""
    if device.type == "cpu":
        return _converted(arrays, torch.from_numpy)
    listed: list[np.ndarray] = []
    _converted(arrays, listed.append)
    starts = [0, *itertools.accumulate(-(-array.nbytes // ALIGNMENT) * ALIGNMENT for array in listed)]
    staged = np.empty(starts[-1], np.uint8)
    for start, array in zip(starts, listed, strict=False):
        staged[start : start + array.nbytes].view(array.dtype).reshape(array.shape)[...] = array
    sent, places = torch.from_numpy(staged).to(device, non_blocking=True), iter(starts)
    return _converted(
        arrays,
        lambda array: (
            sent.narrow(0, next(places), array.nbytes)
            .view(getattr(torch, array.dtype.name))
            .view(array.shape)
        ),
    )


def download(tensors: Sequence[Tensor]) -> list[np.ndarray]:
    """The tensors as arrays, with one wait. Those on a CPU share their memory."""
    remote = [one.detach().flatten().contiguous().view(torch.uint8) for one in tensors if not one.is_cpu]
    if not remote:
        return [one.detach().numpy() for one in tensors]
    pieces = iter(torch.cat(remote).cpu().split([len(piece) for piece in remote]))
    # A clone begins at an address that suits any type.
    return download(
        [one if one.is_cpu else next(pieces).clone().view(one.dtype).view(one.shape) for one in tensors]
    )


class WideRows(Rows[Tensor]):
    """Rows of int64, which are widened on first use: many models never read the candidates on the device."""

    def __init__(self, values: Tensor, offsets: Tensor, columns: tuple[str, ...]) -> None:
        vars(self).update(narrow=values, offsets=offsets, columns=columns)

    @cached_property
    def values(self) -> Tensor:  # type: ignore[override]
        return vars(self)["narrow"].long()

    def __len__(self) -> int:
        return vars(self)["narrow"].shape[0]


@dataclass(frozen=True)
class Uploaded(Packed[Tensor]):
    """Observations on a device, beside the host's copy and what has been worked out from that."""

    host: Packed[np.ndarray]
    derived: dict[Hashable, dict[str, Any]] = field(default_factory=dict)


def host_of(batch: Packed[Tensor]) -> Packed[np.ndarray]:
    return batch.host if isinstance(batch, Uploaded) else batch.map(lambda tensor: tensor.cpu().numpy())


def derived(
    batch: Packed[Tensor], key: Hashable, derive: Callable[[Packed[np.ndarray]], Arrays]
) -> dict[str, Any]:
    """What `derive` makes of the observations, on their device. Later passes over the batch reuse it."""
    kept = batch.derived if isinstance(batch, Uploaded) else {}
    if key not in kept:
        kept[key] = upload(derive(host_of(batch)), batch.states.offsets.device)
    return kept[key]


class Preparing(nn.Module):
    """A module with inputs that the host works out, with no weights. They travel with the observations."""

    _numbers = itertools.count()

    def __init__(self) -> None:
        super().__init__()
        self.input_key: Hashable = next(self._numbers)  # A copy, such as a target network, keeps it.

    def prepare(self, observations: Packed[np.ndarray]) -> Arrays:
        raise NotImplementedError

    def prepared(self, batch: Packed[Tensor]) -> dict[str, Any]:
        return derived(batch, self.input_key, self.prepare)


def upload_batch(
    observations: Packed[np.ndarray], device: torch.device, modules: list[Preparing]
) -> Uploaded:
    """The observations and the modules' prepared inputs, in one copy."""
    tables = [*observations.sequences.values(), observations.states, observations.candidates]
    rows = {
        at: {"values": one.values, "offsets": np.asarray(one.offsets, np.int64)}
        for at, one in enumerate(tables)
    }
    prepared = {module.input_key: dict(module.prepare(observations)) for module in modules}
    rows, prepared = upload({"rows": rows, "prepared": prepared}, device).values()
    *sequences, states, candidates = (
        WideRows(**rows[at], columns=one.columns) for at, one in enumerate(tables)
    )
    if device.type == "cpu":  # NumPy finds it faster.
        vars(candidates)["group"] = torch.from_numpy(observations.candidates.group)
    return Uploaded(
        dict(zip(observations.sequences, sequences, strict=True)), states, candidates, observations, prepared
    )
