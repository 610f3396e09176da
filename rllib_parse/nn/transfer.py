"""Moves batches between NumPy on the host and tensors on a device.

Each copy to a GPU has a fixed cost that is far larger than that of its bytes, and each copy back waits for
all queued work. So arrays are copied together, and anything that decides a shape is computed on the host,
from the NumPy batch that an uploaded batch keeps.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.core.packed import Packed, Rows

Arrays = Mapping[Any, Any]  # Arrays by name, in dicts that may nest. Values of other types may be among them.
Tensors = dict[Any, Any]  # `Arrays` after `upload`: every NumPy array has become a tensor.
ALIGNMENT = 16  # In bytes. Arrays that share a buffer start at multiples of this, which suits every dtype.


def _map_arrays(arrays: Arrays, convert: Callable[[np.ndarray], object]) -> Tensors:
    """Applies `convert` to every NumPy array, at any depth, and keeps other values as they are."""
    converted = {}
    for name, value in arrays.items():
        if isinstance(value, np.ndarray):
            converted[name] = convert(value)
        elif type(value) is dict:
            converted[name] = _map_arrays(value, convert)
        else:
            converted[name] = value
    return converted


def upload(arrays: Arrays, device: torch.device) -> Tensors:
    """Returns the arrays as tensors on `device`, with one copy. On a CPU they share the arrays' memory."""
    if device.type == "cpu":
        return _map_arrays(arrays, torch.from_numpy)

    leaves: list[np.ndarray] = []
    _map_arrays(arrays, leaves.append)
    aligned_sizes = (math.ceil(array.nbytes / ALIGNMENT) * ALIGNMENT for array in leaves)
    *starts, total_bytes = itertools.accumulate(aligned_sizes, initial=0)
    # Torch reuses pinned memory, and copies from it without waiting for the GPU's queued work.
    host_buffer = torch.empty(total_bytes, dtype=torch.uint8, pin_memory=device.type == "cuda")
    host_bytes = host_buffer.numpy()
    for start, array in zip(starts, leaves, strict=True):
        host_bytes[start : start + array.nbytes].view(array.dtype).reshape(array.shape)[...] = array
    device_buffer = host_buffer.to(device, non_blocking=True)

    remaining_starts = iter(starts)

    def view_on_device(array: np.ndarray) -> Tensor:
        array_bytes = device_buffer.narrow(0, next(remaining_starts), array.nbytes)
        return array_bytes.view(getattr(torch, array.dtype.name)).view(array.shape)

    return _map_arrays(arrays, view_on_device)


def download(tensors: Sequence[Tensor]) -> list[np.ndarray]:
    """Returns the tensors as arrays, and waits for the device only once. CPU tensors share their memory."""
    device_bytes = [
        tensor.detach().flatten().contiguous().view(torch.uint8) for tensor in tensors if not tensor.is_cpu
    ]
    if not device_bytes:
        return [tensor.detach().numpy() for tensor in tensors]
    host_bytes = iter(torch.cat(device_bytes).cpu().split([len(piece) for piece in device_bytes]))
    # A piece may start at any byte, but its clone is aligned for every dtype.
    host_tensors = [
        tensor if tensor.is_cpu else next(host_bytes).clone().view(tensor.dtype).view(tensor.shape)
        for tensor in tensors
    ]
    return download(host_tensors)


class WideRows(Rows[Tensor]):
    """`Rows` whose values are converted to int64 on first use, since many models never read them."""

    def __init__(self, values: Tensor, offsets: Tensor, columns: tuple[str, ...]) -> None:
        vars(self).update(narrow=values, offsets=offsets, columns=columns)  # `Rows` is a frozen dataclass.

    @cached_property
    def values(self) -> Tensor:  # type: ignore[override]
        return vars(self)["narrow"].long()

    def __len__(self) -> int:
        return vars(self)["narrow"].shape[0]


@dataclass(frozen=True)
class Uploaded(Packed[Tensor]):
    """A batch on a device, with its NumPy original and a cache of the inputs computed from that."""

    host: Packed[np.ndarray]
    input_cache: dict[Hashable, Tensors] = field(default_factory=dict)


def host_batch(batch: Packed[Tensor]) -> Packed[np.ndarray]:
    """Returns the batch in NumPy, with no copy if it came from `upload_batch`."""
    return batch.host if isinstance(batch, Uploaded) else batch.map(lambda tensor: tensor.cpu().numpy())


def derived(batch: Packed[Tensor], key: Hashable, derive: Callable[[Packed[np.ndarray]], Arrays]) -> Tensors:
    """Runs `derive` on the NumPy batch, and returns its arrays as tensors on the batch's device.

    The result is cached in the batch under `key`, so that later passes over the batch reuse it.
    """
    cache = batch.input_cache if isinstance(batch, Uploaded) else {}
    if key not in cache:
        cache[key] = upload(derive(host_batch(batch)), batch.states.offsets.device)
    return cache[key]


class Preparing(nn.Module):
    """The base class of modules that compute some of their inputs in NumPy, such as indices or features.

    Implement `prepare`, and call `prepared` in `forward`. The inputs of all such modules in a model reach a
    GPU in the same copy as the observations, and are computed once however often the batch is used.

    Attributes:
        input_key: The key that the inputs are cached under in a batch. A copy of the module, such as a
            target network, has the same key and so shares them.
    """

    _input_keys = itertools.count()

    def __init__(self) -> None:
        super().__init__()
        self.input_key: Hashable = next(self._input_keys)

    def prepare(self, observations: Packed[np.ndarray]) -> Arrays:
        """Computes the module's inputs on the host. They must not depend on its weights.

        Args:
            observations: A packed batch in NumPy.

        Returns:
            NumPy arrays of any shape by name, in dicts that may nest. Other values, such as counts, are
            passed on unchanged.
        """
        raise NotImplementedError

    def prepared(self, batch: Packed[Tensor]) -> Tensors:
        """Returns what `prepare` computes for a batch, and calls it only if that is not yet cached.

        Args:
            batch: The batch that the model's `forward` received.

        Returns:
            The result of `prepare`, with each array as a tensor on the batch's device.
        """
        return derived(batch, self.input_key, self.prepare)


def upload_batch(
    observations: Packed[np.ndarray], device: torch.device, modules: list[Preparing]
) -> Uploaded:
    """Moves the observations, and the inputs that `modules` prepare from them, to `device` in one copy."""
    tables = [*observations.sequences.values(), observations.states, observations.candidates]
    table_arrays = {
        number: {"values": table.values, "offsets": np.asarray(table.offsets, np.int64)}
        for number, table in enumerate(tables)
    }
    module_inputs = {module.input_key: dict(module.prepare(observations)) for module in modules}
    uploaded = upload({"tables": table_arrays, "inputs": module_inputs}, device)
    *sequence_tables, states, candidates = (
        WideRows(**uploaded["tables"][number], columns=table.columns) for number, table in enumerate(tables)
    )
    if device.type == "cpu":  # Fills a cached property, which NumPy computes faster than torch.
        vars(candidates)["group"] = torch.from_numpy(observations.candidates.group)
    sequences: dict[str, Rows[Tensor]] = dict(zip(observations.sequences, sequence_tables, strict=True))
    return Uploaded(sequences, states, candidates, observations, uploaded["inputs"])
