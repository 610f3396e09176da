"""Reads the model out of a checkpoint of RLlib's own. That runs whatever code its pickles name."""

from pathlib import Path
from typing import Any, NamedTuple

from gymnasium import spaces

from rllib_parse.core.registry import make_packed
from rllib_parse.core.run_files import CONSTRUCTOR, OLD_STACK_POLICY, OLD_STACK_STATE, unpickled
from rllib_parse.core.unpacking import boxes_of
from rllib_parse.nn.building import encoder_named
from rllib_parse.utils.errors import InputError

MODULE = "learner_group/learner/rl_module/default_policy"


class StockModel(NamedTuple):
    settings: dict[str, Any]  # The task and the model's options, for `model_of`.
    weights: dict[str, Any]  # Named as in the model that `model_of` builds.
    env_config: dict[str, Any]


def read_stock_model(folder: Path, encoder: str | None = None) -> StockModel:
    """Reads a checkpoint of either stack. `encoder` is the model's class, in place of the stored one."""
    if (folder / OLD_STACK_POLICY).exists():
        return _modelv2_in(folder, encoder)
    return _module_in(folder, encoder)


def _modelv2_in(folder: Path, encoder: str | None) -> StockModel:
    from ray.rllib.utils.serialization import space_from_dict

    from rllib_parse.nn.rllib_config import modelv2_settings

    config, policy = unpickled(folder / OLD_STACK_STATE)["config"], unpickled(folder / OLD_STACK_POLICY)
    model, weights = config["model"], policy["weights"]
    if not model["custom_model"]:
        raise InputError(
            "it has RLlib's default model, which cannot mask actions. Only a custom_model is read"
        )
    if _is_ours(model["custom_model_config"], weights):
        return StockModel(model["custom_model_config"], _renamed(weights, "model.", ""), config["env_config"])
    env_config = _checked_env_config(config)
    family = env_config["task"].family
    model = model | ({"custom_model": encoder_named(family, encoder)} if encoder else {})
    settings = modelv2_settings(model, family)
    settings["modelv2_config"]["_disable_preprocessor_api"] = config["_disable_preprocessor_api"]
    space = space_from_dict(policy["policy_spec"]["observation_space"])
    return _users_model(settings, weights, env_config, getattr(space, "original_space", space))


def _module_in(folder: Path, encoder: str | None) -> StockModel:
    from rllib_parse.nn.rllib_config import module_settings

    (config,), _ = unpickled(folder / CONSTRUCTOR)["ctor_args_and_kwargs"]
    constructor = unpickled(folder / MODULE / CONSTRUCTOR)
    _, arguments = constructor["ctor_args_and_kwargs"]
    weights = unpickled(folder / MODULE / "module_state.pkl")
    if _is_ours(arguments["model_config"], weights):
        return StockModel(arguments["model_config"], _renamed(weights, "model.", ""), config["env_config"])
    env_config = _checked_env_config(config)
    family = env_config["task"].family
    module_class = encoder_named(family, encoder) if encoder else constructor["class"]
    settings = module_settings(module_class, arguments["model_config"], family)
    return _users_model(settings, weights, env_config, arguments["observation_space"])


def _is_ours(model_config: dict[str, Any], weights: dict[str, Any]) -> bool:
    """Returns whether the network is `CandidateModule` or `CandidateModelV2`, which hold our `model`."""
    return "task" in model_config and any(name.startswith("model.") for name in weights)


def _checked_env_config(config: dict[str, Any]) -> dict[str, Any]:
    """Returns the environment's keywords, with its task, if its observations reached the model unchanged."""
    if config["_env_to_module_connector"] or config["observation_filter"] != "NoFilter":
        raise InputError("its observations went through connectors or filters, which are not run here")
    return make_packed(config["env"], **config["env_config"]).arguments


def _users_model(
    settings: dict[str, Any], weights: dict[str, Any], env_config: dict[str, Any], space: spaces.Space
) -> StockModel:
    if not isinstance(space, spaces.Dict) or "action_mask" not in space.keys():  # noqa: SIM118
        raise InputError("its model was not given the environment's own observations")
    settings |= {"task": env_config["task"], "observation_boxes": boxes_of(space)}
    return StockModel(settings, _renamed(weights, "", "network."), env_config)


def _renamed(weights: dict[str, Any], old_prefix: str, new_prefix: str) -> dict[str, Any]:
    return {
        new_prefix + name.removeprefix(old_prefix): array
        for name, array in weights.items()
        if name.startswith(old_prefix)
    }
