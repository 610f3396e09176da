"""From a task and its model options to a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from rllib_parse import migrations
from rllib_parse.core.common_options import TABLE, ModelOptions
from rllib_parse.core.family import Family
from rllib_parse.core.options import built_in_name, find_class, warn_of_no_effect
from rllib_parse.core.registry import built_in_families
from rllib_parse.core.task import BaseTask
from rllib_parse.nn.interface import Encoder, Model
from rllib_parse.nn.model_classes import encoder_class_of, is_rllib_model, options_class_of
from rllib_parse.nn.scorer import CandidateScorer
from rllib_parse.nn.weights import load_weights, numpy_weights
from rllib_parse.utils.errors import InputError


def encoder_named(family: Family, name: str) -> type:
    """Returns the class that `--encoder` names."""
    built_in = family.encoders()
    if (
        name not in built_in
        and ":" not in name
        and any(name in other.encoders() for other in built_in_families())
    ):
        raise _cannot_read(family, name)
    named = find_class(name, built_in, object, "encoder")
    if not (issubclass(named, Encoder | Model) or is_rllib_model(named)):
        raise InputError(
            f"the encoder {name!r} is not a subclass of rllib_parse.Encoder or Model, or of RLlib's "
            "TorchModelV2 or TorchRLModule"
        )
    return named


def model_class(task: BaseTask, name: str) -> type:
    """Returns the class that `--encoder` names, if it can read the task."""
    named = encoder_named(task.family, name)
    if not isinstance(task.grammar, getattr(encoder_class_of(named), "reads", object)):
        raise _cannot_read(task.family, name, task)
    return named


def _cannot_read(family: Family, name: str, task: BaseTask | None = None) -> InputError:
    kind = "tabular Q-learning" if name == TABLE else f"the encoder {name!r}"
    encoders: Mapping[str, Any] = family.encoders()
    offered = ", ".join(
        own for own, one in encoders.items() if not task or isinstance(task.grammar, one.reads)
    )
    return InputError(f"{kind} cannot read this environment, which takes {offered}. See --env and --encoder")


def encoder_name(family: Family, given: Mapping[str, object]) -> str:
    name = (
        given.get("encoder") or family.defaults.get("encoder") or family.model_options.default_encoder(given)
    )
    return str(built_in_name(name))


def model_options_class(family: Family, encoder: str) -> type[ModelOptions]:
    """The family's model options, with those of the encoder and of its base classes."""
    return options_class_of(family, encoder_named(family, encoder))


def for_encoder(family: Family, encoder: str, given: Mapping[str, object]) -> dict[str, object]:
    """Without the options that only the family's other encoders have, so that a preset takes any encoder."""
    own = model_options_class(family, encoder).model_fields
    others = {
        name: field
        for other in family.encoders()
        for name, field in model_options_class(family, other).model_fields.items()
        if name in given and name not in own
    }
    for name, field in others.items():
        if given[name] not in (field.default, None, []):
            warn_of_no_effect(name, f"with the encoder {encoder}")
    return {name: value for name, value in given.items() if name not in others}


def model_options(family: Family, given: Mapping[str, object]) -> ModelOptions:
    """Validates the options of a model."""
    encoder = encoder_name(family, given)
    group = model_options_class(family, encoder)
    defaults = {name: value for name, value in family.defaults.items() if name in group.model_fields}
    return group.checked({**defaults, **for_encoder(family, encoder, given), "encoder": encoder})


def build_model(task: BaseTask, options: ModelOptions, word_vectors: np.ndarray | None = None) -> Model:
    """`word_vectors` take the place of the model's own buffers of that name."""
    model: Model
    if is_rllib_model(named := model_class(task, options.encoder)):
        from rllib_parse.nn.rllib_models import wrapped

        model = wrapped(named, task, options)
    else:
        built = named(task.grammar, options)
        model = built if isinstance(built, Model) else CandidateScorer(built, options)
    if word_vectors is not None:
        for buffer in word_vector_buffers(model):
            buffer.copy_(torch.tensor(word_vectors))
    return model


def word_vector_buffers(model: nn.Module) -> list[torch.Tensor]:
    return [buffer for name, buffer in model.named_buffers() if name.endswith("word_vectors")]


def model_options_of(model_config: dict[str, Any]) -> ModelOptions:
    """Returns the model options in RLlib's `model_config`, where settings of its own stand beside them."""
    family, model_config = model_config["task"].family, migrations.model_options(model_config, is_whole=False)
    names = model_options_class(family, encoder_name(family, model_config)).model_fields
    return model_options(family, {name: model_config[name] for name in names if name in model_config})


def model_of(model_config: dict[str, Any]) -> Model:
    """Builds the model of RLlib's `model_config`, which holds the task and any first weights."""
    if "task" not in model_config:
        raise InputError("the model needs its task's grammar: use rllib_parse.module_spec(task)")
    model = build_model(
        model_config["task"], model_options_of(model_config), model_config.get("word_vectors")
    )
    if weights := model_config.get("first_weights"):
        load_weights(model, numpy_weights(model) | weights)
    return model
