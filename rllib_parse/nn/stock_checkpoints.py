"""Reads the model out of a checkpoint that one of RLlib's stock algorithms wrote, on either API stack.

Such a checkpoint is made of pickles, so reading it runs whatever code they name.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from rllib_parse.core.registry import make_packed
from rllib_parse.core.run_files import CONSTRUCTOR, OLD_STACK_POLICY, OLD_STACK_STATE, load_trusted_pickle
from rllib_parse.core.unpacking import boxes_of
from rllib_parse.nn.building import find_encoder_class
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.types import Settings

MODULE_FOLDER = "learner_group/learner/rl_module/default_policy"
Weights = dict[str, np.ndarray]


class StockModel(NamedTuple):
    """What a stock checkpoint says about its model."""

    settings: Settings  # The task and the model options, for `model_from_config`.
    weights: Weights  # Named as in the model that `model_from_config` builds.
    env_config: Settings


def read_stock_model(folder: Path, encoder: str | None = None) -> StockModel:
    """Reads the checkpoint in `folder`. `encoder` names a class to use in place of the stored one."""
    if (folder / OLD_STACK_POLICY).exists():
        return _read_modelv2(folder, encoder)
    return _read_rl_module(folder, encoder)


def _read_modelv2(folder: Path, encoder: str | None) -> StockModel:
    """Reads a checkpoint of the old API stack."""
    from ray.rllib.utils.serialization import space_from_dict

    from rllib_parse.nn.rllib_config import modelv2_settings

    config = load_trusted_pickle(folder / OLD_STACK_STATE)["config"]
    policy_state = load_trusted_pickle(folder / OLD_STACK_POLICY)
    model_config, weights = config["model"], policy_state["weights"]
    if not model_config["custom_model"]:
        raise InputError(
            "it has RLlib's default model, which cannot mask actions. Only a custom_model is read"
        )
    if _wraps_our_model(model_config["custom_model_config"], weights):
        return _our_model(model_config["custom_model_config"], weights, config["env_config"])

    env_config = _checked_env_config(config)
    family = env_config["task"].family
    if encoder:
        model_config = model_config | {"custom_model": find_encoder_class(family, encoder)}
    settings = modelv2_settings(model_config, family)
    settings["modelv2_config"]["_disable_preprocessor_api"] = config["_disable_preprocessor_api"]
    space = space_from_dict(policy_state["policy_spec"]["observation_space"])
    return _users_model(settings, weights, env_config, getattr(space, "original_space", space))


def _read_rl_module(folder: Path, encoder: str | None) -> StockModel:
    """Reads a checkpoint of the new API stack."""
    from rllib_parse.nn.rllib_config import module_settings

    (config,), _ = load_trusted_pickle(folder / CONSTRUCTOR)["ctor_args_and_kwargs"]
    module_constructor = load_trusted_pickle(folder / MODULE_FOLDER / CONSTRUCTOR)
    _, module_keywords = module_constructor["ctor_args_and_kwargs"]
    weights = load_trusted_pickle(folder / MODULE_FOLDER / "module_state.pkl")
    if _wraps_our_model(module_keywords["model_config"], weights):
        return _our_model(module_keywords["model_config"], weights, config["env_config"])

    env_config = _checked_env_config(config)
    family = env_config["task"].family
    module_class = find_encoder_class(family, encoder) if encoder else module_constructor["class"]
    settings = module_settings(module_class, module_keywords["model_config"], family)
    return _users_model(settings, weights, env_config, module_keywords["observation_space"])


def _wraps_our_model(model_config: Settings, weights: Weights) -> bool:
    """Returns whether the network is a `CandidateModule` or a `CandidateModelV2`, which hold a `Model`."""
    return "task" in model_config and any(name.startswith("model.") for name in weights)


def _checked_env_config(config: Settings) -> Settings:
    """Returns the environment's keywords, with its task.

    Raises InputError if the observations were transformed on their way to the model.
    """
    if config["_env_to_module_connector"] or config["observation_filter"] != "NoFilter":
        raise InputError("its observations went through connectors or filters, which are not run here")
    return make_packed(config["env"], **config["env_config"]).arguments


def _our_model(settings: Settings, weights: Weights, env_config: Settings) -> StockModel:
    """Describes the `Model` that the checkpoint's network holds as its `model`."""
    model_weights = {
        name.removeprefix("model."): array for name, array in weights.items() if name.startswith("model.")
    }
    return StockModel(settings, model_weights, env_config)


def _users_model(
    settings: Settings, weights: Weights, env_config: Settings, space: spaces.Space
) -> StockModel:
    """Describes a user's network, which an `RLlibModel` will hold as its `network`."""
    if not isinstance(space, spaces.Dict) or "action_mask" not in space.spaces:
        raise InputError("its model was not given the environment's own observations")
    settings |= {"task": env_config["task"], "observation_boxes": boxes_of(space)}
    return StockModel(settings, {f"network.{name}": array for name, array in weights.items()}, env_config)
