"""Translates the ways in which RLlib names a user's model into our model options."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ray.rllib.models import MODEL_DEFAULTS
from ray.rllib.utils.serialization import deserialize_type

from rllib_parse.core.family import Family
from rllib_parse.core.options import built_in_name
from rllib_parse.nn.building import model_options_class
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.ray_internals import registered_model

NOT_FOR_THE_MODEL = "custom_model", "custom_model_config", "_disable_preprocessor_api"


def changed_model_keys(model: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the keys of RLlib's `model` that shape a ModelV2, and are not at their defaults."""
    return {
        name: value
        for name, value in model.items()
        if name not in NOT_FOR_THE_MODEL and value != MODEL_DEFAULTS.get(name)
    }


def custom_model_class(custom_model: type | str) -> type:
    """Returns the class for RLlib's `custom_model`: a class, a registered name, or `module.Class`."""
    if isinstance(custom_model, type):
        return custom_model
    named = registered_model(custom_model) or deserialize_type(custom_model)
    if not isinstance(named, type):
        raise InputError(
            f"no model is registered as {custom_model!r} in this process. Call "
            "ModelCatalog.register_custom_model first, or for a checkpoint, give --encoder module:Class"
        )
    return named


def modelv2_settings(model: Mapping[str, Any], family: Family) -> dict[str, Any]:
    """Returns the model options for RLlib's `model`, whose `custom_model` is a user's ModelV2."""
    model_class = custom_model_class(model["custom_model"])
    settings = _split(model_class, model["custom_model_config"], family)
    return settings | {"modelv2_config": changed_model_keys(model)}


def module_settings(module_class: type, model_config: Any, family: Family) -> dict[str, Any]:
    """Returns the model options for a user's RLModule, with its `model_config`."""
    return _split(module_class, as_dict(model_config), family)


def as_dict(model_config: Any) -> dict[str, Any]:
    """Takes a dict, None, or a dataclass such as RLlib's `DefaultModelConfig`."""
    if dataclasses.is_dataclass(model_config) and not isinstance(model_config, type):
        return dataclasses.asdict(model_config)
    return dict(model_config or {})


def _split(model_class: type, config: Mapping[str, Any], family: Family) -> dict[str, Any]:
    """A class that is built on our encoders has their options among its settings. The rest are its alone."""
    options = {}
    if hasattr(model_class, "encoder_class"):
        fields = model_options_class(family, str(built_in_name(model_class))).model_fields
        options = {name: value for name, value in config.items() if name in fields}
        config = {name: value for name, value in config.items() if name not in (*fields, "task")}
    return options | {"encoder": model_class, "custom_model_config": dict(config)}
