"""From validated options to an RLlib configuration."""

from typing import Any

import numpy as np
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.appo import APPO
from ray.rllib.algorithms.impala import IMPALA

from rllib_parse.core.common_options import TABLE
from rllib_parse.core.errors import InputError, warn
from rllib_parse.core.hindsight import LooksBack
from rllib_parse.core.options import Options, find_class, nearest
from rllib_parse.core.protocol import PackedEnv
from rllib_parse.core.registry import make_packed
from rllib_parse.core.task import BaseTask
from rllib_parse.models.building import model_class
from rllib_parse.models.interface import RewardModel
from rllib_parse.models.policy import Policy
from rllib_parse.models.warm_start import carried_weights
from rllib_parse.training.algorithms.catalogue import ALGORITHMS
from rllib_parse.training.algorithms.hindsight import HindsightConfig
from rllib_parse.training.algorithms.lols import DAggerConfig
from rllib_parse.training.algorithms.searches import SearchesConfig
from rllib_parse.training.config.learning import LearningOptions, PolicyGradientOptions, WholeEpisodeOptions
from rllib_parse.training.config.options import TrainOptions
from rllib_parse.training.engine.array_config import ArrayConfig
from rllib_parse.training.engine.devices import check_unshared
from rllib_parse.training.engine.module import module_spec
from rllib_parse.training.engine.stock import check_supported, on_stock_runner

# Where RLlib has its own name for an option.
ATTRIBUTES = {
    "td_lambda": "lambda_",
    "envs_per_runner": "num_envs_per_env_runner",
    "rollout_length": "rollout_fragment_length",
    "batch_size": "minibatch_size",
    "epochs": "num_epochs",
    "clip": "clip_param",
    "value_coeff": "vf_loss_coeff",
    "replay_ratio": "training_intensity",
    "learning_starts": "num_steps_sampled_before_learning_starts",
    "target_update": "target_network_update_freq",
    "td_loss": "td_error_loss_fn",
}
SEARCH_SETTINGS = "search_fraction", "search_length", "search_entropy"


def algorithm_config(
    options: TrainOptions, task: BaseTask, vectors: np.ndarray | None = None, start: Policy | None = None
) -> AlgorithmConfig:
    """Needs no running Ray. The model begins with the weights of `start`."""
    is_modelv2 = options.api_stack == "modelv2"
    algorithm = find_class(options.algo, _algorithms(is_modelv2), Algorithm, "algorithm")
    model_kind = model_class(task, TABLE if options.algo == "tabular" else options.encoder)
    check_supported(algorithm)
    config = algorithm.get_default_config()
    if isinstance(config, DAggerConfig) and not task.family.has_oracle:
        raise InputError(f"{options.algo} needs an oracle, and the {task.family.name} environment has none")
    if isinstance(config, DAggerConfig) and not getattr(options, "oracle", True):
        raise InputError(
            f"{options.algo} needs an oracle, and with --no-oracle or on this track there is none"
        )
    if issubclass(model_kind, RewardModel) and not isinstance(config, ArrayConfig):
        raise InputError(f"RLlib's own learners cannot train {options.encoder!r}, which learns its reward")
    config.algo_class = algorithm if isinstance(config, ArrayConfig) else on_stock_runner(algorithm)
    if algorithm in (IMPALA, APPO):  # Their iterations of ten seconds would run far past a small budget.
        config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=1024)
    _set_learning(config, options)
    _warn_of_idle_settings(config, options)
    if (
        isinstance(config, SearchesConfig)
        and (config.searches or config.settle_fraction)
        and not issubclass(model_kind, RewardModel)
    ):
        raise InputError("--searches and --settle-fraction are for a model that learns its reward")

    episode = options.part(task.family.episode_options).model_dump()
    practice = options.part(task.family.practice_options).model_dump()
    config.environment(
        task.family.env_id,
        env_config={"task": task, "step_limit": options.train_step_limit or None, **episode, **practice},
    )
    env = make_packed(config.env, **config.env_config)  # Whatever it refuses, it refuses before Ray starts.
    if isinstance(config, HindsightConfig):
        _check_hindsight(config, env, model_kind)
    model_options = options.part(task.family.model_options)
    model = model_options.model_dump(exclude={"encoder"} if options.algo == "tabular" else None)
    if start:
        shaped = model_options.model_copy(update={} if "encoder" in model else {"encoder": TABLE})
        model["first_weights"] = carried_weights(start, task.grammar, shaped, options.seed)
    if is_modelv2:
        if options.learners:
            raise InputError("the ModelV2 stack has no remote learners: leave out --learners")
        config.use_model(task, vectors, **model)
    elif isinstance(config, ArrayConfig):
        config.rl_module(model_config={"word_vectors": vectors, **model})
    else:
        config.rl_module(rl_module_spec=module_spec(task, vectors, **model))

    config.env_runners(num_env_runners=options.env_runners).learners(num_learners=options.learners)
    if isinstance(config, ArrayConfig):
        config.overlap, config.max_lag = options.overlap or config.overlap, options.max_lag or config.max_lag
    elif options.overlap:
        raise InputError(
            f"{options.algo} on the {options.api_stack} stack uses RLlib's own runners: leave out --overlap"
        )
    check_unshared(options.learners, options.wants_gpu and options.gpus_per_learner)
    config.debugging(seed=options.seed, log_level="ERROR")
    config.budget, config.validations, config.torch_threads = (
        options.budget,
        options.validations,
        options.threads,
    )
    try:
        config.validate()
    except ValueError as error:
        raise InputError(str(error).partition("\n")[0]) from error
    return config


def _check_hindsight(config: HindsightConfig, env: PackedEnv, model_kind: type) -> None:
    if not isinstance(env, LooksBack) or issubclass(model_kind, RewardModel):
        raise InputError("hindsight needs an environment that can look back on an episode, such as the chart")
    if config.env_config.get("target") == "gold":
        raise InputError("hindsight learns to find any parse, and the target here is the gold tree")
    if config.samples:
        raise InputError("the option 'samples' does not apply to hindsight")
    if not config.replay_capacity:
        raise InputError("hindsight learns from the states that it keeps: give a --replay-capacity above 0")


def _algorithms(is_modelv2: bool) -> dict[str, type]:
    if not is_modelv2:
        return ALGORITHMS
    from rllib_parse.training.algorithms.modelv2 import MODELV2_ALGORITHMS  # It loads RLlib's older stack.

    return MODELV2_ALGORITHMS


def _set_learning(config: AlgorithmConfig, options: TrainOptions) -> None:
    for name, value in options.part(LearningOptions).model_dump(exclude_none=True).items():
        attribute = ATTRIBUTES.get(name, name)
        # Every RLlib configuration has `num_epochs`, but only one that clips can use it.
        if not hasattr(config, "clip_param" if name == "epochs" else attribute):
            if value == options.family.defaults.get(name):  # It is for the algorithms that have the option.
                continue
            raise InputError(
                f"the option {name!r} does not apply to {options.algo} on the {options.api_stack} stack"
            )
        setattr(config, attribute, value or None if name == "grad_clip" else value)
    if options.batch_size and not isinstance(config, ArrayConfig) and config.num_epochs == 1:
        config.train_batch_size = options.batch_size  # With one pass, RLlib's update is its whole batch.
    for name, value in options.algo_options.items():
        if name not in vars(config):
            raise InputError(
                f"{options.algo} has no setting {name!r}; the nearest is {nearest(name, vars(config))!r}"
            )
        if isinstance(value, dict) and isinstance(getattr(config, name), int | float | str):
            raise InputError(
                f"the setting {name!r} takes one value. Search spaces are for `rllib-parse sweep`"
            )
        if isinstance(getattr(config, name), bool) and isinstance(value, str):  # YAML 1.2's `no` is text.
            value = _Switch.checked({"algo_options": value}).algo_options
        setattr(config, name, value)


class _Switch(Options):
    algo_options: bool


def _warn_of_idle_settings(config: AlgorithmConfig, options: TrainOptions) -> None:
    """Stored runs list the algorithm's defaults, so only other values are taken to be meant."""
    usual, known = type(config)(), resolved(options, config)
    teaches = isinstance(config, DAggerConfig)
    conditions = {
        "beta": (known.roll_out != "mixture", f"with --roll-out {known.roll_out}"),
        "handover_fraction": (known.roll_in == "reference", "with --roll-in reference"),
        **dict.fromkeys(("replay_ratio", "learning_starts"), (known.replay_capacity == 0, "with no replay")),
        **dict.fromkeys(("gamma", "td_lambda"), (teaches and not known.value_coeff, "with --value-coeff 0")),
        **dict.fromkeys(SEARCH_SETTINGS, (not known.searches, "without --searches")),
        "settle_length": (not known.settle_fraction, "without --settle-fraction"),
        "rollout_length": (bool(known.samples), "with --samples"),
        "value_coeff": (options.algo in ("dqn", "tabular"), f"with {options.algo}"),
        **dict.fromkeys(("td_loss", "grad_clip"), (options.algo == "tabular", "with a look-up table")),
    }
    if known.ppo_fraction == 0:
        ppo_only = "gamma", "td_lambda", "value_coeff", *PolicyGradientOptions.model_fields
        conditions |= dict.fromkeys(ppo_only, (True, "without --ppo-fraction"))
    for name, (is_idle, reason) in conditions.items():
        defaults = None, getattr(usual, ATTRIBUTES.get(name, name), None), options.family.defaults.get(name)
        if is_idle and getattr(options, name) not in defaults:
            warn(f"--{name.replace('_', '-')} has no effect {reason}")


def resolved(options: TrainOptions, config: AlgorithmConfig) -> TrainOptions:
    """The options with the algorithm's defaults written in, so that a stored run outlives those defaults."""
    found: dict[str, Any] = {}
    for name, field in LearningOptions.model_fields.items():
        value = getattr(config, ATTRIBUTES.get(name, name), None)
        # RLlib writes "auto" for some numbers.
        if isinstance(value, int | float) or (
            isinstance(value, str) and repr(value) in str(field.annotation)
        ):
            found[name] = value
    if not hasattr(config, "clip_param"):
        found.pop("epochs", None)
    if not found.get("samples"):  # They had no part in the run, which must match those stored without them.
        found = {name: value for name, value in found.items() if name not in WholeEpisodeOptions.model_fields}
    return options.model_copy(update=found)
