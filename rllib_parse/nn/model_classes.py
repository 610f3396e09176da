"""The kinds of class that `--encoder` can name, and the options of each. It imports no Ray."""

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.core.family import Family
from rllib_parse.core.options import combined
from rllib_parse.nn.rllib_options import ForeignModelOptions, RLlibModelOptions


def is_rllib_model(model_class: type) -> bool:
    """Returns whether it is a `TorchModelV2` or a `TorchRLModule`."""
    return any(
        base.__name__ in ("TorchModelV2", "TorchRLModule") and base.__module__.startswith("ray.rllib.")
        for base in model_class.__mro__
    )


def encoder_class_of(model_class: type) -> type:
    """Returns the encoder inside an `EncoderModelV2`. Any other class stands for itself."""
    is_wrapper = any(base.__name__ == "EncoderModelV2" for base in model_class.__mro__)
    return model_class.encoder_class if is_wrapper else model_class  # type: ignore[attr-defined]


def options_class_of(family: Family, model_class: type) -> type[ModelOptions]:
    """Returns the family's model options, with those of the class, of its encoder and of their bases."""
    encoder_class = encoder_class_of(model_class)
    bases = dict.fromkeys([*model_class.__mro__, *encoder_class.__mro__])
    groups = [vars(base)["options_class"] for base in bases if "options_class" in vars(base)]
    if is_rllib_model(encoder_class):
        groups.append(ForeignModelOptions)
    if is_rllib_model(model_class):
        groups.append(RLlibModelOptions)
    return combined(family.model_options, *groups)
