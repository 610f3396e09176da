"""From validated options to an RLlib configuration."""

import warnings
from typing import Any

import numpy as np
import ray
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.appo import APPO
from ray.rllib.algorithms.impala import IMPALA

from rllib_parse.envs.base_task import BaseTask
from rllib_parse.envs.registry import make_packed
from rllib_parse.errors import InputError, InputWarning
from rllib_parse.models.options import TABLE, ModelOptions
from rllib_parse.models.policy import Policy
from rllib_parse.models.scorer import check_fit
from rllib_parse.models.warm_start import carried_weights
from rllib_parse.options import find_class, nearest
from rllib_parse.training.array_algorithm import ArrayConfig
from rllib_parse.training.cluster import check_resources
from rllib_parse.training.devices import check_unshared
from rllib_parse.training.module import module_spec
from rllib_parse.training.options import ALGORITHMS, LearningOptions, TrainOptions
from rllib_parse.training.stock import check_supported, on_stock_runner

MODELV2_ALGORITHMS = {
    name: f"rllib_parse.training.modelv2:ModelV2{name.upper()}" for name in ("dqn", "ppo", "a2c")
}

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


def algorithm_config(
    options: TrainOptions, task: BaseTask, vectors: np.ndarray | None = None, start: Policy | None = None
) -> AlgorithmConfig:
    """Needs no running Ray. The model begins with the weights of `start`."""
    is_modelv2 = options.api_stack == "modelv2"
    algorithm = find_class(
        options.algo, MODELV2_ALGORITHMS if is_modelv2 else ALGORITHMS, Algorithm, "algorithm"
    )
    check_fit(TABLE if options.algo == "tabular" else options.encoder, task.grammar)
    check_supported(algorithm)
    config = algorithm.get_default_config()
    config.algo_class = algorithm if isinstance(config, ArrayConfig) else on_stock_runner(algorithm)
    if algorithm in (IMPALA, APPO):  # Their iterations of ten seconds would run far past a small budget.
        config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=1024)
    _set_learning(config, options)

    episode = options.part(task.family.episode_options).model_dump()
    config.environment(
        task.family.env_id,
        env_config={"task": task, "step_limit": options.train_step_limit or None, **episode},
    )
    make_packed(config.env, **config.env_config)  # Whatever it refuses, it refuses before Ray starts.
    model = options.part(ModelOptions).model_dump(exclude={"encoder"} if options.algo == "tabular" else None)
    if start:
        shaped = options.part(ModelOptions).model_copy(
            update={} if "encoder" in model else {"encoder": TABLE}
        )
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


def _set_learning(config: AlgorithmConfig, options: TrainOptions) -> None:
    for name, value in options.part(LearningOptions).model_dump(exclude_none=True).items():
        attribute = ATTRIBUTES.get(name, name)
        # Every RLlib configuration has `num_epochs`, but only one that clips can use it.
        if not hasattr(config, "clip_param" if name == "epochs" else attribute):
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
        setattr(config, name, value)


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
    return options.model_copy(update=found)


def claim_resources(config: AlgorithmConfig, options: TrainOptions) -> None:
    """Settles the use of GPUs on the running Ray, and refuses what it cannot supply."""
    learners, gpus = options.learners, settled_gpus(options)
    use_gpus(config, options, gpus)
    cpus = options.env_runners * config.num_cpus_per_env_runner + (0 if gpus else learners * options.threads)
    check_resources({"CPU": cpus}, f"{options.env_runners} runners and {learners} learners")
    check_resources({"GPU": learners * gpus}, f"{learners} learners, which cannot share one")


def settled_gpus(options: TrainOptions) -> float:
    """The GPUs for each learner. One that was asked for must work, and one that was not is only a bonus."""
    wanted, learners = options.wants_gpu, options.learners
    if wanted is False or (wanted is None and options.algo == "tabular"):  # A table stays on the host.
        return 0.0
    share, present = options.gpus_per_learner or 1.0, ray.cluster_resources().get("GPU", 0)
    if not learners and not torch.cuda.is_available():
        if wanted:
            raise InputError(
                "a GPU was asked for, but torch finds none on this machine. Use --device cpu or, for a "
                "cluster's GPU, add --learners 1"
            )
        return 0.0
    if present < learners * share:
        if present and not wanted:
            warnings.warn(
                f"{learners} learners cannot share {present:g} GPUs, so they use CPUs", InputWarning, 2
            )
        return share if wanted else 0.0  # The cluster may yet grow.
    fault = ray.get(ray.remote(num_cpus=0, num_gpus=share)(gpu_fault).remote()) if learners else gpu_fault()
    if fault and wanted:
        raise InputError(
            f"the GPU cannot be used: {fault}. Install a torch that fits it, or use --device cpu"
        )
    if fault:
        warnings.warn(f"the GPU cannot be used, so learning is on the CPU: {fault}", InputWarning, 2)
    return 0.0 if fault else share


def gpu_fault() -> str | None:
    """Why this process cannot compute on its GPU. Torch lists cards that its build has no kernels for."""
    try:
        square = torch.ones(2, 2, device=torch.device("cuda"))
        (square @ square).sum().item()
    except (RuntimeError, AssertionError) as error:  # A build without CUDA asserts.
        return str(error).strip().partition("\n")[0]
    return None


def use_gpus(config: AlgorithmConfig, options: TrainOptions, gpus: float) -> None:
    if options.api_stack == "modelv2":
        config.resources(num_gpus=config.num_gpus or gpus)
    else:
        config.learners(num_gpus_per_learner=gpus, num_cpus_per_learner=0 if gpus else options.threads)
