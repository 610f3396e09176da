"""Refuses, with a reason, each setting and hook of RLlib that our engine would otherwise ignore.

Every other setting of `AlgorithmConfig` is honoured. A test goes through them all.
"""

import fnmatch
from collections.abc import Iterator
from functools import cache

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from rllib_parse.nn.rllib_config import changed_model_keys
from rllib_parse.rllib.learner import ArrayLearner
from rllib_parse.rllib.options import config_attribute_of
from rllib_parse.rllib.runner import ArrayEnvRunner
from rllib_parse.utils.errors import InputError

# The settings that must keep their defaults, by the reason. A * in a name is a wildcard.
REFUSED = {
    "our engine takes a ModelV2 as it is. For RLlib's older stack, use ModelV2PPOConfig and its like": """
        enable_rl_module_and_learner enable_env_runner_and_connector_v2""",
    "observations go from the environment to the model with no connectors or filters. Transform them in the "
    "model": """
        _env_to_module_connector _module_to_env_connector _learner_connector add_default_connectors_to_*
        observation_filter update_worker_filter_stats use_worker_filter_stats preprocessor_pref observation_fn
        sync_filters_on_rollout_workers_timeout_s episode_lookback_horizon _disable_preprocessor_api""",
    "our runner steps one compiled environment, and sends only the choices made": """
        gym_env_vectorize_mode remote_worker_envs remote_env_batch_wait_ms episodes_to_numpy
        compress_observations sample_collector sampler_perf_stats_ema_coef fake_sampler disable_env_checking
        render_env restart_failed_sub_environments create_env_on_local_worker _is_atari""",
    "the environment decides its spaces, and every action is a licensed one": """
        observation_space action_space normalize_actions clip_actions action_mask_key
        _disable_action_flattening""",
    "a round is rollout_fragment_length steps of each episode. For whole episodes, see --samples": """
        batch_mode""",
    "the algorithm's own options set its exploration": "explore exploration_config _prior_exploration_config",
    "every call to a runner brings the weights, and is waited for": """
        merge_env_runner_states broadcast_env_runner_states use_env_runner_state_server
        env_runner_state_server_max_concurrency _dont_auto_sync_env_runner_states sample_timeout_s
        max_requests_in_flight_per_learner num_aggregator_actors_per_learner
        max_requests_in_flight_per_aggregator_actor""",
    "runners act on CPUs, and one in the driver stands in for any that are lost": """
        num_gpus_per_env_runner create_local_env_runner""",
    "set num_gpus_per_learner in its place": "num_gpus _fake_gpus",
    "set environment variables through Ray's runtime_env": "extra_python_environs_for_*",
    "the models are in torch": """
        framework_str eager_* enable_tf1_exec_eagerly tf_session_args local_tf_session_args
        _tf_policy_handles_more_than_one_loss""",
    "the shapes of our batches change at every step, so they are not compiled": "torch_compile_*",
    "the learner takes plain Adam steps, clipped by the global norm, and a gradient that is not finite ends "
    "the run. See weight_decay, final_lr_fraction and configure_optimizers_for_module": """
        optimizer grad_clip_by torch_skip_nan_gradients never_skip_update _torch_grad_scaler_class
        _torch_lr_scheduler_classes log_gradients simple_optimizer""",
    "minibatches are whole fragments of episodes, taken in a new order in each epoch": """
        shuffle_batch_per_epoch""",
    "there is one agent, with one policy": """
        policies policy_map* policies_to_train policy_states_are_swappable count_steps_by
        algorithm_config_overrides_per_module _per_module_overrides checkpoint_trainable_policies_only""",
    "experience is neither read from files nor written to them": """
        input_* output output_* offline_* *offline_eval* *evaluate_offline* prelearner_* materialize_*
        map_batches_kwargs iter_batches_kwargs ignore_final_observation dataset_num_iters_*
        shuffle_buffer_size actions_in_input_normalized postprocess_inputs off_policy_estimation_methods
        ope_split_batch_by_episode _is_online""",
    "evaluation plays each sentence of a split once, in this process. To validate in the background, set "
    "training(validations=N, overlap=True)": """
        evaluation_num_env_runners evaluation_parallel_to_training evaluation_duration* evaluation_auto_*
        evaluation_sample_timeout_s evaluation_unhealthy_workers_timeout_s
        evaluation_error_after_n_consecutive_skips evaluation_force_reset_envs_before_iteration""",
    "a result describes the episodes that ended in its iteration, whose length is steps_per_iteration": """
        metrics_num_episodes_for_smoothing keep_per_episode_custom_metrics
        min_train_timesteps_per_iteration metrics_episode_collection_timeout_s""",
    "each checkpoint has its policy as safetensors": "export_native_model_files",
    "it belongs to an older RLlib": """
        env_task_fn enable_connectors monitor evaluation_num_episodes metrics_smoothing_episodes
        timesteps_per_iteration min_iter_time_s collect_metrics_timeout min_*_per_reporting worker_cls
        synchronize_filters enable_async_evaluation custom_async_evaluation_function _enable_rl_module_api
        auto_wrap_old_gym_envs always_attach_evaluation_results buffer_size prioritized_replay*
        learning_starts replay_batch_size replay_sequence_length replay_mode _disable_execution_plan_api
        _disable_initialize_loss_from_dummy_batch""",
}
# A user's learner may read these. Ours read them only if the algorithm has an option that sets them.
FOR_LEARNERS = "gamma", "num_epochs", "learner_config_dict"
# Methods of RLlib's `Learner` that `ArrayLearner.update` never reaches.
UNCALLED_HOOKS = (
    "compute_losses",
    "compute_gradients",
    "apply_gradients",
    "postprocess_gradients",
    "postprocess_gradients_for_module",
)


@cache
def refusal_reasons() -> dict[str, str]:
    """Returns the reason for each refused setting, by its name."""
    return {
        name: reason
        for reason, patterns in REFUSED.items()
        for pattern in patterns.split()
        for name in fnmatch.filter(vars(AlgorithmConfig()), pattern)
    }


def unused_settings(config: AlgorithmConfig, defaults: AlgorithmConfig) -> Iterator[tuple[str, str]]:
    """Yields the name of each setting that has been changed and would have no effect, with the reason."""
    for name, reason in refusal_reasons().items():
        if name == "policies":  # RLlib rewrites the one default policy as it builds.
            is_changed = list(config.policies) != [DEFAULT_MODULE_ID]
        elif name in ("simple_optimizer", "_is_atari"):  # It sets these to False.
            is_changed = getattr(config, name) is True
        else:
            is_changed = getattr(config, name) != getattr(defaults, name)
        if is_changed:
            yield name, reason
    if config.learner_class.__module__ == "rllib_parse":
        for name in _settings_unread_by_loss(config, defaults):
            yield name, "this algorithm's loss does not read it"


def _settings_unread_by_loss(config: AlgorithmConfig, defaults: AlgorithmConfig) -> list[str]:
    """Returns the changed settings that only a loss could read, and that a built-in learner's does not."""
    options_class = config.options_class
    used = {config_attribute_of(options_class, name) for name in options_class.model_fields}
    changed = [name for name in FOR_LEARNERS if getattr(config, name) != getattr(AlgorithmConfig(), name)]
    if config.clip_rewards and "gamma" not in used:  # An algorithm with no discount reads no rewards.
        changed.append("clip_rewards")
    # Tune and `update_from_dict` set any name at all, such as that of an option of RLlib's own PPO.
    added = vars(config).keys() - vars(defaults).keys() - {"class"}
    changed += sorted(added & _settings_of_stock_algorithms())
    return [name for name in changed if name not in used]


def check_settings(config: AlgorithmConfig, defaults: AlgorithmConfig) -> None:
    """Raises `InputError` for the first setting, or hook of the learner, that would be ignored."""
    has_our_runner = issubclass(config.env_runner_cls, ArrayEnvRunner)
    if not (has_our_runner and issubclass(config.learner_class, ArrayLearner)):
        raise InputError("env_runner_cls must subclass ArrayEnvRunner, and learner_class ArrayLearner")
    if config.model["custom_model_config"] or changed_model_keys(config.model):
        raise InputError("'model' is for a custom_model. Our models take rl_module(model_config={...})")
    spec = config._rl_module_spec
    if spec and (not isinstance(spec, RLModuleSpec) or spec.catalog_class or spec.load_state_path):
        raise InputError("rl_module_spec must be one RLModuleSpec, with no catalog_class or load_state_path")
    for name, reason in unused_settings(config, defaults):
        raise InputError(f"RLlib's setting {name.strip('_')!r} is not used here: {reason}")
    for hook in UNCALLED_HOOKS:
        if getattr(config.learner_class, hook) is not getattr(TorchLearner, hook):
            raise InputError(
                f"the learner's {hook} is never called here. Override compute_loss_for_module for the loss, "
                "or descend for the gradient step"
            )
    evaluation = config.evaluation_config
    if isinstance(evaluation, dict) and (
        evaluation.get("explore") or evaluation.keys() - {"env_config", "explore"}
    ):
        raise InputError("evaluation is greedy play, so evaluation_config may change only env_config")


@cache
def _settings_of_stock_algorithms() -> set[str]:
    from ray.rllib.algorithms import dqn, ppo

    return {*vars(ppo.PPOConfig()), *vars(dqn.DQNConfig())}
