"""The options of a model that is written for RLlib: a `TorchModelV2` or a `TorchRLModule`."""

from typing import Any, Literal

from pydantic import ValidationInfo, field_validator

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.core.options import Options, flag_of, inherited, option
from rllib_parse.core.unpacking import BoxSpec
from rllib_parse.utils.yaml_files import parse_yaml


class RLlibModelOptions(Options):
    custom_model_config: dict[str, Any] = option(
        {}, "A ModelV2's custom_model_config, or an RLModule's model_config, as YAML.", shapes=True
    )
    padding: Literal["capacity", "batch"] | None = option(
        None,
        "Pad observations to their space's size, or only to the batch's largest. By default, as the class's "
        "observation_padding says, or else to the capacity.",
    )
    modelv2_config: dict[str, Any] = option(
        {}, "Other keys of RLlib's `model` that a ModelV2 reads, such as fcnet_hiddens, as YAML.", shapes=True
    )
    # The observation space that it was trained in. It has no flag, and is stored with the policy.
    observation_boxes: dict[str, BoxSpec] | None = None

    @field_validator("custom_model_config", "modelv2_config", mode="before")
    @classmethod
    def _from_flag(cls, value: object, field: ValidationInfo) -> object:
        return parse_yaml(value, flag_of(str(field.field_name))) if isinstance(value, str) else value


def _with_an_rllib_model(options: Any) -> str:
    return f"with {options.encoder}, whose settings go in --custom-model-config"


class ForeignModelOptions(ModelOptions):
    """For a class that has none of our layers, and so reads none of our options."""

    hidden_size: int = inherited(ModelOptions, "hidden_size", _with_an_rllib_model)
    detach_value: bool = inherited(ModelOptions, "detach_value", _with_an_rllib_model)
    dropout: float = inherited(ModelOptions, "dropout", _with_an_rllib_model)

    def describe(self, has_given_vectors: bool) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in vars(self)["custom_model_config"].items())
        return f"{self.encoder} ({settings})" if settings else self.encoder
