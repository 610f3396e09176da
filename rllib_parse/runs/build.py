"""Builds RLlib's `AlgorithmConfig` from a run's resolved options and its data."""

import numpy as np
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.appo import APPO
from ray.rllib.algorithms.impala import IMPALA

from rllib_parse.core.options import Options, nearest
from rllib_parse.core.registry import make_packed
from rllib_parse.core.task import BaseTask
from rllib_parse.nn.building import model_class, model_options_from_config
from rllib_parse.nn.interface import RewardModel
from rllib_parse.nn.policy import Policy
from rllib_parse.nn.proposing import build_proposer
from rllib_parse.nn.warm_start import warm_start_weights
from rllib_parse.rllib.array_config import ArrayConfig
from rllib_parse.rllib.module import model_settings_of, module_spec
from rllib_parse.rllib.options import config_attribute_of
from rllib_parse.rllib.stock import on_stock_runner
from rllib_parse.runs.data import RunData
from rllib_parse.runs.options import TrainOptions
from rllib_parse.runs.resolving import RunSpec
from rllib_parse.utils.errors import InputError


def algorithm_config(
    options: TrainOptions, task: BaseTask, vectors: np.ndarray | None = None, start: Policy | None = None
) -> AlgorithmConfig:
    """Calls `build_config`, for options from `train_options`. The model starts from `start`'s weights."""
    return build_config(RunSpec.from_options(options), RunData(task, vectors, start))


def build_config(spec: RunSpec, run_data: RunData) -> AlgorithmConfig:
    """Builds and validates the RLlib config. Raises `InputError` for bad options, before Ray starts."""
    options, algorithm_class = spec.options, spec.algorithm_class
    encoder_class = model_class(run_data.task, options.encoder)
    config = algorithm_class.get_default_config()
    _check_proposer(config, spec, run_data.task)
    if isinstance(config, ArrayConfig):
        config.algo_class = algorithm_class
    elif issubclass(encoder_class, RewardModel):
        raise InputError(f"RLlib's own learners cannot train {options.encoder!r}, which learns its reward")
    else:
        config.algo_class = on_stock_runner(algorithm_class)
    if algorithm_class in (IMPALA, APPO):  # Their iterations of ten seconds would overrun a small budget.
        config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=1024)

    _set_learning_options(config, spec)
    _set_algo_options(config, options)
    _set_environment(config, options, run_data.task, encoder_class)
    _set_model(config, spec, run_data)
    _set_processes(config, options)
    config.debugging(seed=options.seed, log_level="ERROR")
    config.budget = options.budget
    config.validations = options.validations
    config.validation_sample = options.validation_sample
    config.torch_threads = options.threads
    try:
        config.validate()
    except ValueError as error:
        raise InputError(str(error).partition("\n")[0]) from error
    return config


def _set_learning_options(config: AlgorithmConfig, spec: RunSpec) -> None:
    """Sets the algorithm's options that differ from its defaults."""
    for name, default in spec.learning_defaults.items():
        value = getattr(spec.options, name)
        if value == default:
            continue
        if name == "grad_clip" and not value:  # RLlib takes None for no clipping.
            value = None
        setattr(config, config_attribute_of(spec.learning_group, name), value)
    batch_size = getattr(spec.options, "batch_size", None)
    has_new_batch_size = batch_size != spec.learning_defaults.get("batch_size", batch_size)
    if has_new_batch_size and not isinstance(config, ArrayConfig) and config.num_epochs == 1:
        config.train_batch_size = batch_size  # With one pass, RLlib's update is its whole batch.


class _BooleanSetting(Options):
    """Parses text as a boolean. The field's name is the option that an error message blames."""

    algo_options: bool


def _set_algo_options(config: AlgorithmConfig, options: TrainOptions) -> None:
    """Sets the attributes that `--algo-options` names, and refuses any that the config lacks."""
    settable = [*vars(config), "train_batch_size_per_learner"]  # The last is a property.
    for name, value in options.algo_options.items():
        if name == "model" and isinstance(config, ArrayConfig):
            raise InputError("give a model as --encoder, with --custom-model-config and --modelv2-config")
        if name not in settable:
            raise InputError(
                f"{options.algo} has no setting {name!r}; the nearest is {nearest(name, settable)!r}"
            )
        if isinstance(value, dict) and isinstance(getattr(config, name), int | float | str):
            raise InputError(
                f"the setting {name!r} takes one value. Search spaces are for `rllib-parse sweep`"
            )
        if isinstance(getattr(config, name), bool) and isinstance(value, str):  # YAML 1.2's `no` is text.
            value = _BooleanSetting.checked({"algo_options": value}).algo_options
        if name == "train_batch_size":
            config.training(train_batch_size=value)
        else:
            setattr(config, name, value)
    learner_batch_size = options.algo_options.get("train_batch_size_per_learner")
    if learner_batch_size and options.api_stack == "modelv2":
        config.train_batch_size = learner_batch_size  # That stack has one learner, and reads only this name.


def _set_environment(
    config: AlgorithmConfig, options: TrainOptions, task: BaseTask, encoder_class: type
) -> None:
    """Sets the environment, and builds one so that any error in its options shows before Ray starts."""
    family = task.family
    env_config = {
        "task": task,
        "step_limit": options.train_step_limit or None,
        **options.part(family.episode_options).model_dump(),
        **options.part(family.practice_options).model_dump(),
    }
    config.environment(family.env_id, env_config=env_config)
    env = make_packed(config.env, **config.env_config)
    if isinstance(config, ArrayConfig):
        config.check_fits(env, encoder_class)


def _check_proposer(config: AlgorithmConfig, spec: RunSpec, task: BaseTask) -> None:
    """Raises `InputError` if the model has an action proposer that the run could not train, or not play."""
    if not (proposer := build_proposer(task, spec.model_options)):
        return
    if not isinstance(config, ArrayConfig) or config.fixed_encoder:
        raise InputError(
            "--actions generate needs a network, and one of our algorithms on the rlmodule stack"
        )
    proposer.check_rules(dict(spec.options))


def _set_model(config: AlgorithmConfig, spec: RunSpec, run_data: RunData) -> None:
    """Sets the model, with any word vectors and warm start, in the form that the API stack takes."""
    options = spec.options
    task, word_vectors, start = run_data
    model_settings = model_settings_of(spec.model_options, config.env_config)
    if start:
        model_options = model_options_from_config({"task": task, **model_settings})
        model_settings["first_weights"] = warm_start_weights(start, task.grammar, model_options, options.seed)
    if options.api_stack == "modelv2":
        if options.learners:
            raise InputError("the ModelV2 stack has no remote learners: leave out --learners")
        config.use_model(task, word_vectors, **model_settings)
    elif isinstance(config, ArrayConfig):
        config.rl_module(model_config={"word_vectors": word_vectors, **model_settings})
    else:
        config.rl_module(rl_module_spec=module_spec(task, word_vectors, **model_settings))


def _set_processes(config: AlgorithmConfig, options: TrainOptions) -> None:
    """Sets the numbers of remote runners, learners and workers, and whether sampling overlaps learning."""
    config.env_runners(num_env_runners=options.env_runners).learners(num_learners=options.learners)
    if isinstance(config, ArrayConfig):
        config.overlap = options.overlap or config.overlap
        config.max_lag = options.max_lag or config.max_lag
        config.workers = options.workers
        config.wait_minutes = options.wait_minutes
    elif options.overlap or options.workers:
        flag = "--workers" if options.workers else "--overlap"
        raise InputError(
            f"{options.algo} on the {options.api_stack} stack uses RLlib's own runners: leave out {flag}"
        )
