"""Warm starts: initialises a model from a trained policy, whose grammar may differ.

A parameter with one slice for each symbol, such as an embedding, is copied symbol by symbol. Its module
declares that with `symbol_axes = {"parameter": (axis, symbol names)}`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.core.common_options import TABLE, ModelOptions
from rllib_parse.nn.building import build_model
from rllib_parse.nn.policy import Policy
from rllib_parse.utils.errors import InputError, warn


class SymbolAxis(NamedTuple):
    """The axis of a parameter that runs over symbols, and the symbol at each position along it."""

    axis: int
    symbols: tuple[str, ...]


def warm_start_weights(
    source: Policy, grammar: object, options: ModelOptions, seed: int
) -> dict[str, np.ndarray]:
    """Returns initial weights for a model of `grammar`, copied from `source`.

    Symbols that the source lacks get fresh weights, drawn with `seed`. Raises InputError if the two models
    differ in an option that decides the shapes of weights.
    """
    _check_compatible(source.model_options, options)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = build_model(replace(source.task, grammar=grammar), options)
    source_axes, new_axes = _symbol_axes(source.model), _symbol_axes(model)
    source_weights = _learned_weights(source.model, with_buffers=model.has_learned_buffers)
    initial_weights = {}
    for name, weight in _learned_weights(model, with_buffers=model.has_learned_buffers).items():
        if name in new_axes:
            _copy_by_symbol(source_weights[name], source_axes[name], weight, new_axes[name])
        elif name in source_weights and source_weights[name].shape == weight.shape:
            weight = source_weights[name]
        else:
            warn(f"{name} starts afresh: its shape has changed, and its module has no symbol_axes for it")
        initial_weights[name] = weight.numpy().copy()
    return initial_weights


def _check_compatible(source_options: ModelOptions, options: ModelOptions) -> None:
    if TABLE in (options.encoder, source_options.encoder):
        raise InputError("a look-up table has no weights to carry to or from another run")
    for name in source_options.shaping:
        source_value = getattr(source_options, name)
        if source_value != getattr(options, name, None):
            raise InputError(f"the run to start from has {name}={source_value!r}, so this one must too")


def _learned_weights(model: nn.Module, with_buffers: bool) -> dict[str, Tensor]:
    """Returns the detached parameters and, if asked, every buffer but the fixed word vectors."""
    if with_buffers:
        return {
            name: value for name, value in model.state_dict().items() if not name.endswith("word_vectors")
        }
    return {name: parameter.detach() for name, parameter in model.named_parameters()}


def _symbol_axes(model: nn.Module) -> dict[str, SymbolAxis]:
    """Collects the `symbol_axes` of all the modules, by each parameter's full name."""
    return {
        f"{prefix}.{name}".lstrip("."): SymbolAxis(*declared)
        for prefix, module in model.named_modules()
        for name, declared in getattr(module, "symbol_axes", {}).items()
    }


def _copy_by_symbol(source: Tensor, source_axis: SymbolAxis, target: Tensor, target_axis: SymbolAxis) -> None:
    """Copies the slices of the symbols that both tensors have.

    If they differ along another axis, such as that of the positions in a rule, the overlap is copied.
    """
    source = source.movedim(source_axis.axis, 0)
    target = target.movedim(target_axis.axis, 0)
    source_row_of = {symbol: row for row, symbol in enumerate(source_axis.symbols)}
    target_rows = [row for row, symbol in enumerate(target_axis.symbols) if symbol in source_row_of]
    source_rows = [source_row_of[target_axis.symbols[row]] for row in target_rows]
    overlap: list[slice | list[int]] = [
        slice(min(sizes)) for sizes in zip(source.shape[1:], target.shape[1:], strict=True)
    ]
    target[target_rows, *overlap] = source[source_rows, *overlap]
