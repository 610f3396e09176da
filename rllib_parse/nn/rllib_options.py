"""Recognises models that are written for RLlib, and gives each kind of model class its options.

A `TorchModelV2` or a `TorchRLModule` is recognised by the names of its base classes, so that this file need
not import Ray.
"""

from typing import Literal

from pydantic import ValidationInfo, field_validator

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.core.family import Family
from rllib_parse.core.options import Options, combined, flag_of, inherited, option
from rllib_parse.core.unpacking import BoxSpec
from rllib_parse.utils.types import Settings
from rllib_parse.utils.yaml_files import parse_yaml


class RLlibModelOptions(Options):
    """The options that every `TorchModelV2` and `TorchRLModule` has."""

    custom_model_config: Settings = option(
        {}, "A ModelV2's custom_model_config, or an RLModule's model_config, as YAML.", shapes=True
    )
    padding: Literal["capacity", "batch"] | None = option(
        None,
        "Pad observations to their space's size, or only to the batch's largest. By default, as the class's "
        "observation_padding says, or else to the capacity.",
    )
    modelv2_config: Settings = option(
        {}, "Other keys of RLlib's `model` that a ModelV2 reads, such as fcnet_hiddens, as YAML.", shapes=True
    )
    # The observation space that the model was trained in. It has no flag, and is stored with the policy.
    observation_boxes: dict[str, BoxSpec] | None = None

    @field_validator("custom_model_config", "modelv2_config", mode="before")
    @classmethod
    def _parse_yaml_flag(cls, value: object, field: ValidationInfo) -> object:
        return parse_yaml(value, flag_of(str(field.field_name))) if isinstance(value, str) else value


def _why_unused(options: ModelOptions) -> str:
    return f"with {options.encoder}, whose settings go in --custom-model-config"


class ForeignModelOptions(ModelOptions):
    """The options of an RLlib model that has none of our layers. Setting those of our layers warns."""

    hidden_size: int = inherited(ModelOptions, "hidden_size", _why_unused)
    detach_value: bool = inherited(ModelOptions, "detach_value", _why_unused)
    dropout: float = inherited(ModelOptions, "dropout", _why_unused)

    def describe(self, has_given_vectors: bool) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in vars(self)["custom_model_config"].items())
        return f"{self.encoder} ({settings})" if settings else self.encoder


def is_rllib_model(model_class: type) -> bool:
    """Returns whether the class is a `TorchModelV2` or a `TorchRLModule`."""
    return any(
        base.__name__ in ("TorchModelV2", "TorchRLModule") and base.__module__.startswith("ray.rllib.")
        for base in model_class.__mro__
    )


def inner_encoder_class(model_class: type) -> type:
    """Returns the class of the encoder inside an `EncoderModelV2`. Any other class is returned as it is."""
    is_wrapper = any(base.__name__ == "EncoderModelV2" for base in model_class.__mro__)
    return model_class.encoder_class if is_wrapper else model_class  # type: ignore[attr-defined]


def options_class_for(family: Family, model_class: type) -> type[ModelOptions]:
    """Combines the family's model options with those of the class, of its encoder and of their bases."""
    encoder_class = inner_encoder_class(model_class)
    bases = dict.fromkeys([*model_class.__mro__, *encoder_class.__mro__])
    groups = [vars(base)["options_class"] for base in bases if "options_class" in vars(base)]
    if is_rllib_model(encoder_class):
        groups.append(ForeignModelOptions)
    if is_rllib_model(model_class):
        groups.append(RLlibModelOptions)
    return combined(family.model_options, *groups)
