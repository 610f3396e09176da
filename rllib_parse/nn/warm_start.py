"""Carries weights from one model to another, whose grammar may differ."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.core.common_options import TABLE, ModelOptions
from rllib_parse.nn.building import build_model
from rllib_parse.nn.policy import Policy
from rllib_parse.utils.errors import InputError, warn

Axis = tuple[int, tuple[str, ...]]


def carried_weights(
    source: Policy, grammar: object, options: ModelOptions, seed: int
) -> dict[str, np.ndarray]:
    """The parameters of a model for `grammar`: the source's, and fresh ones for symbols that it lacks.

    A module's `symbol_axes` says which of its parameters run over symbols: {parameter: (axis, names)}.
    """
    if TABLE in (options.encoder, source.model_options.encoder):
        raise InputError("a look-up table has no weights to carry to or from another run")
    for name in source.model_options.shaping:
        if (theirs := getattr(source.model_options, name)) != getattr(options, name, None):
            raise InputError(f"the run to start from has {name}={theirs!r}, so this one must too")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = build_model(replace(source.task, grammar=grammar), options)
    old_axes, new_axes = _axes(source.model), _axes(model)
    old: dict[str, Tensor] = dict(source.model.named_parameters())
    weights: dict[str, Tensor] = dict(model.named_parameters())
    if model.has_learned_buffers:
        old, weights = source.model.state_dict(), model.state_dict()
        weights = {name: weight for name, weight in weights.items() if not name.endswith("word_vectors")}
    carried = {}
    for name, parameter in weights.items():
        weight = parameter.detach()
        if name in new_axes:
            _copy_by_symbol(old[name].detach(), old_axes[name], weight, new_axes[name])
        elif name in old and old[name].shape == weight.shape:
            weight = old[name].detach()
        else:
            warn(f"{name} starts afresh: its shape has changed, and its module has no symbol_axes for it")
        carried[name] = weight.numpy().copy()
    return carried


def _axes(model: nn.Module) -> dict[str, Axis]:
    return {
        f"{prefix}.{name}".lstrip("."): axis
        for prefix, module in model.named_modules()
        for name, axis in getattr(module, "symbol_axes", {}).items()
    }


def _copy_by_symbol(old: Tensor, old_axis: Axis, new: Tensor, new_axis: Axis) -> None:
    """Along the other axes, such as the places in a rule, the part that both have is copied."""
    old, new = old.movedim(old_axis[0], 0), new.movedim(new_axis[0], 0)
    old_place = {name: place for place, name in enumerate(old_axis[1])}
    shared = [place for place, name in enumerate(new_axis[1]) if name in old_place]
    rest: list[Any] = [slice(min(sizes)) for sizes in zip(old.shape[1:], new.shape[1:], strict=True)]
    new[shared, *rest] = old[[old_place[new_axis[1][place]] for place in shared], *rest]
