"""Translates the model settings of an RLlib config, on either API stack, into our model options."""

import dataclasses
from collections.abc import Mapping
from typing import cast

from ray.rllib.models import MODEL_DEFAULTS
from ray.rllib.utils.serialization import deserialize_type

from rllib_parse.core.family import Family
from rllib_parse.core.options import normalise_class_name
from rllib_parse.nn.building import model_options_class
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.ray_internals import registered_model
from rllib_parse.utils.types import Settings

# Keys of RLlib's `model` dict that are handled separately, and so are left out of `modelv2_config`.
SEPARATE_KEYS = "custom_model", "custom_model_config", "_disable_preprocessor_api"


def changed_model_keys(model: Mapping[str, object]) -> Settings:
    """Returns the entries of RLlib's `model` dict that configure a ModelV2 and are not at their defaults."""
    return {
        name: value
        for name, value in model.items()
        if name not in SEPARATE_KEYS and value != MODEL_DEFAULTS.get(name)
    }


def custom_model_class(custom_model: type | str) -> type:
    """Returns the class for RLlib's `custom_model`: a class, a registered name, or `module.Class`."""
    if isinstance(custom_model, type):
        return custom_model
    model_class = registered_model(custom_model) or deserialize_type(custom_model)
    if not isinstance(model_class, type):
        raise InputError(
            f"no model is registered as {custom_model!r} in this process. Call "
            "ModelCatalog.register_custom_model first, or for a checkpoint, give --encoder module:Class"
        )
    return model_class


def modelv2_settings(model: Settings, family: Family) -> Settings:
    """Returns the model options for RLlib's `model` dict, whose `custom_model` is a user's ModelV2."""
    model_class = custom_model_class(model["custom_model"])
    settings = _model_settings(model_class, model["custom_model_config"], family)
    return settings | {"modelv2_config": changed_model_keys(model)}


def module_settings(module_class: type, model_config: object, family: Family) -> Settings:
    """Returns the model options for a user's RLModule and its `model_config`."""
    return _model_settings(module_class, as_dict(model_config), family)


def as_dict(model_config: object) -> Settings:
    """Copies a `model_config` to a dict. It may be a dict, None, or a dataclass like `DefaultModelConfig`."""
    if dataclasses.is_dataclass(model_config) and not isinstance(model_config, type):
        return dataclasses.asdict(model_config)
    return dict(cast(Settings | None, model_config) or {})


def _model_settings(model_class: type, config: Mapping[str, object], family: Family) -> Settings:
    """Divides a model's `config` into our model options and a `custom_model_config` for the class itself.

    Only a class that is built on one of our encoders has any of our options.
    """
    options: Settings = {}
    if hasattr(model_class, "encoder_class"):
        fields = model_options_class(family, str(normalise_class_name(model_class))).model_fields
        options = {name: value for name, value in config.items() if name in fields}
        config = {name: value for name, value in config.items() if name not in (*fields, "task")}
    return options | {"encoder": model_class, "custom_model_config": dict(config)}
