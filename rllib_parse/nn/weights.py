"""A model's weights as NumPy arrays, the form in which they travel."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn

from rllib_parse.nn.transfer import download


def numpy_weights(model: nn.Module) -> dict[str, np.ndarray]:
    state = model.state_dict()
    return dict(zip(state, download(list(state.values())), strict=True))


def load_weights(model: nn.Module, weights: Mapping[str, object], prefix: str = "") -> None:
    """RLlib's modules hold the model under a `prefix`, beside whatever else they have."""
    own = {name.removeprefix(prefix): array for name, array in weights.items() if name.startswith(prefix)}
    model.load_state_dict({name: torch.tensor(array) for name, array in own.items()})
