"""From validated options to an RLlib configuration."""

import numpy as np
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.appo import APPO
from ray.rllib.algorithms.impala import IMPALA

from rllib_parse.core.options import Options, nearest
from rllib_parse.core.registry import make_packed
from rllib_parse.core.task import BaseTask
from rllib_parse.nn.building import model_class, model_options_of
from rllib_parse.nn.interface import RewardModel
from rllib_parse.nn.policy import Policy
from rllib_parse.nn.warm_start import carried_weights
from rllib_parse.rllib.array_config import ArrayConfig
from rllib_parse.rllib.module import model_settings_of, module_spec
from rllib_parse.rllib.nodes import check_unshared
from rllib_parse.rllib.options import attribute_of
from rllib_parse.rllib.stock import on_stock_runner
from rllib_parse.runs.options import TrainOptions
from rllib_parse.runs.resolving import algorithm_named, learning_options, model_part
from rllib_parse.utils.errors import InputError


def algorithm_config(
    options: TrainOptions, task: BaseTask, vectors: np.ndarray | None = None, start: Policy | None = None
) -> AlgorithmConfig:
    """Needs no running Ray. The model begins with the weights of `start`."""
    algorithm, model_kind = (
        algorithm_named(options.algo, options.api_stack),
        model_class(task, options.encoder),
    )
    config = algorithm.get_default_config()
    if issubclass(model_kind, RewardModel) and not isinstance(config, ArrayConfig):
        raise InputError(f"RLlib's own learners cannot train {options.encoder!r}, which learns its reward")
    config.algo_class = algorithm if isinstance(config, ArrayConfig) else on_stock_runner(algorithm)
    if algorithm in (IMPALA, APPO):  # Their iterations of ten seconds would run far past a small budget.
        config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=1024)
    _set_learning(config, options)

    episode = options.part(task.family.episode_options).model_dump()
    practice = options.part(task.family.practice_options).model_dump()
    config.environment(
        task.family.env_id,
        env_config={"task": task, "step_limit": options.train_step_limit or None, **episode, **practice},
    )
    env = make_packed(config.env, **config.env_config)  # Whatever it refuses, it refuses before Ray starts.
    if isinstance(config, ArrayConfig):
        config.check_fits(env, model_kind)
    model = model_settings_of(model_part(options), config.env_config)
    if start:
        model_options = model_options_of({"task": task, **model})
        model["first_weights"] = carried_weights(start, task.grammar, model_options, options.seed)
    if options.api_stack == "modelv2":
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
        config.workers, config.wait_minutes = options.workers, options.wait_minutes
    elif options.overlap or options.workers:
        flag = "--workers" if options.workers else "--overlap"
        raise InputError(
            f"{options.algo} on the {options.api_stack} stack uses RLlib's own runners: leave out {flag}"
        )
    check_unshared(options.remote_learners, options.wants_gpu and options.gpus_per_learner)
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


def _set_learning(config: AlgorithmConfig, options: TrainOptions) -> None:
    group, defaults = learning_options(algorithm_named(options.algo, options.api_stack))
    changed = {name: getattr(options, name) for name in defaults if getattr(options, name) != defaults[name]}
    for name, value in changed.items():
        setattr(config, attribute_of(group, name), value or None if name == "grad_clip" else value)
    if "batch_size" in changed and not isinstance(config, ArrayConfig) and config.num_epochs == 1:
        config.train_batch_size = changed["batch_size"]  # With one pass, RLlib's update is its whole batch.
    settable = [*vars(config), "train_batch_size_per_learner"]  # That one is a property.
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
            value = _Switch.checked({"algo_options": value}).algo_options
        if name == "train_batch_size":
            config.training(train_batch_size=value)
        else:
            setattr(config, name, value)
    if options.api_stack == "modelv2" and (
        batch_size := options.algo_options.get("train_batch_size_per_learner")
    ):
        config.train_batch_size = batch_size  # That stack has one learner, and reads only this name.


class _Switch(Options):
    algo_options: bool
