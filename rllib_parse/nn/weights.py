"""Converts a model's weights to and from NumPy arrays, the form in which processes exchange them."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn

from rllib_parse.nn.transfer import download


def numpy_weights(model: nn.Module) -> dict[str, np.ndarray]:
    """Returns the model's `state_dict` in NumPy. On a CPU the arrays share the weights' memory."""
    state = model.state_dict()
    return dict(zip(state, download(list(state.values())), strict=True))


def load_weights(model: nn.Module, weights: Mapping[str, object], prefix: str = "") -> None:
    """Loads the arrays whose names start with `prefix`, under which an RLlib module holds our model."""
    state = {
        name.removeprefix(prefix): torch.tensor(array)
        for name, array in weights.items()
        if name.startswith(prefix)
    }
    model.load_state_dict(state)
