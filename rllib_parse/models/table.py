"""The look-up table of tabular Q-learning."""

import torch
from torch import Tensor, nn

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.models.interface import Batch, Model, Scores
from rllib_parse.models.memory import Memory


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
