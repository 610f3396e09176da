"""Finds the class that `--encoder` names, validates its options, and builds the model for a task."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from torch import nn

from rllib_parse import migrations
from rllib_parse.core.common_options import TABLE, ModelOptions
from rllib_parse.core.divisions import checked_division
from rllib_parse.core.family import Family
from rllib_parse.core.options import find_class, normalise_class_name, warn_of_no_effect
from rllib_parse.core.registry import built_in_families
from rllib_parse.core.task import BaseTask
from rllib_parse.nn.interface import Encoder, Model
from rllib_parse.nn.proposing import build_proposer
from rllib_parse.nn.rllib_options import inner_encoder_class, is_rllib_model, options_class_for
from rllib_parse.nn.scorer import CandidateScorer
from rllib_parse.nn.weights import load_weights, numpy_weights
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.types import Settings

if TYPE_CHECKING:
    from rllib_parse.nn.rllib_models import WrapperOptions


def find_encoder_class(family: Family, name: str) -> type:
    """Returns the class for a value of `--encoder`: a built-in name, or `module:Class`."""
    built_in = family.encoders()
    is_unknown_name = name not in built_in and ":" not in name
    if is_unknown_name and any(name in other.encoders() for other in built_in_families()):
        raise _unsupported_encoder_error(family, name)
    encoder_class = find_class(name, built_in, object, "encoder")
    if not (issubclass(encoder_class, Encoder | Model) or is_rllib_model(encoder_class)):
        raise InputError(
            f"the encoder {name!r} is not a subclass of rllib_parse.Encoder or Model, or of RLlib's "
            "TorchModelV2 or TorchRLModule"
        )
    checked_division(getattr(encoder_class, "division", None))
    return encoder_class


def model_class(task: BaseTask, name: str) -> type:
    """Returns the class that `--encoder` names. Raises InputError if it does not support the task."""
    encoder_class = find_encoder_class(task.family, name)
    if not _supports(inner_encoder_class(encoder_class), task):
        raise _unsupported_encoder_error(task.family, name, task)
    return encoder_class


def _supports(encoder_class: type, task: BaseTask) -> bool:
    return isinstance(task.grammar, getattr(encoder_class, "reads", object))


def _unsupported_encoder_error(family: Family, name: str, task: BaseTask | None = None) -> InputError:
    """Builds an error that lists the encoders that would work, for the task if there is one."""
    subject = "tabular Q-learning" if name == TABLE else f"the encoder {name!r}"
    supported = ", ".join(
        other_name
        for other_name, other_class in family.encoders().items()
        if not task or _supports(other_class, task)
    )
    return InputError(
        f"{subject} cannot read this environment, which takes {supported}. See --env and --encoder"
    )


def encoder_name(family: Family, settings: Mapping[str, object]) -> str:
    """Returns the name of the encoder that the settings choose, or else the family's default."""
    name = (
        settings.get("encoder")
        or family.defaults.get("encoder")
        or family.model_options.default_encoder(settings)
    )
    return str(normalise_class_name(name))


def model_options_class(family: Family, encoder: str) -> type[ModelOptions]:
    """Returns the class that combines the family's model options with those of the named encoder."""
    return options_class_for(family, find_encoder_class(family, encoder))


def settings_for_encoder(family: Family, encoder: str, settings: Mapping[str, object]) -> dict[str, object]:
    """Returns the settings without those that only the family's other encoders have.

    This lets a preset run with any encoder. It warns of each dropped setting that was not at its default.
    """
    encoder_fields = model_options_class(family, encoder).model_fields
    dropped_fields = {
        name: field
        for other_encoder in family.encoders()
        for name, field in model_options_class(family, other_encoder).model_fields.items()
        if name in settings and name not in encoder_fields
    }
    for name, field in dropped_fields.items():
        if settings[name] not in (field.default, None, []):
            warn_of_no_effect(name, f"with the encoder {encoder}")
    return {name: value for name, value in settings.items() if name not in dropped_fields}


def model_options(family: Family, settings: Mapping[str, object]) -> ModelOptions:
    """Validates a model's settings, and fills in the family's defaults. Raises InputError for a bad one."""
    encoder = encoder_name(family, settings)
    options_class = model_options_class(family, encoder)
    defaults = {name: value for name, value in family.defaults.items() if name in options_class.model_fields}
    return options_class.checked(
        {**defaults, **settings_for_encoder(family, encoder, settings), "encoder": encoder}
    )


def build_model(task: BaseTask, options: ModelOptions, word_vectors: np.ndarray | None = None) -> Model:
    """Builds a model with fresh weights.

    An `Encoder` is put under a `CandidateScorer`, and an RLlib model is wrapped, so that the result is always
    a `Model`. `word_vectors` [words + 1, size] are copied into the model's buffers of that name.
    """
    model: Model
    network_class = model_class(task, options.encoder)
    if is_rllib_model(network_class):
        from rllib_parse.nn.rllib_models import build_rllib_model

        model = build_rllib_model(network_class, task, cast("WrapperOptions", options))
    else:
        network = network_class(task.grammar, options)
        model = network if isinstance(network, Model) else CandidateScorer(network, options)
    if proposer := build_proposer(task, options):
        model.action_proposer = proposer
    if word_vectors is not None:
        for buffer in word_vector_buffers(model):
            buffer.copy_(torch.tensor(word_vectors))
    return model


def word_vector_buffers(model: nn.Module) -> list[torch.Tensor]:
    """Returns the buffers of `model` and its submodules that hold word vectors."""
    return [buffer for name, buffer in model.named_buffers() if name.endswith("word_vectors")]


def model_options_from_config(model_config: Settings) -> ModelOptions:
    """Returns the model options in RLlib's `model_config`, and ignores its other keys."""
    family = model_config["task"].family
    model_config = migrations.model_options(model_config, is_whole=False)
    names = model_options_class(family, encoder_name(family, model_config)).model_fields
    return model_options(family, {name: model_config[name] for name in names if name in model_config})


def model_from_config(model_config: Settings) -> Model:
    """Builds the model that RLlib's `model_config` describes.

    Beside the model options it holds the `task`, and may hold `word_vectors` and a warm start's
    `first_weights`.
    """
    if "task" not in model_config:
        raise InputError("the model needs its task's grammar: use rllib_parse.module_spec(task)")
    options = model_options_from_config(model_config)
    model = build_model(model_config["task"], options, model_config.get("word_vectors"))
    if first_weights := model_config.get("first_weights"):
        load_weights(model, numpy_weights(model) | first_weights)
    return model
