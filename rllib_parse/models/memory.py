"""What a model keeps between the steps of running episodes."""

import numpy as np
import torch
from torch import Tensor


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
