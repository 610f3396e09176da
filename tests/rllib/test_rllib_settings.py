"""Each of RLlib's settings is honoured, or refused with the reason."""

import inspect
import traceback
from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.utils.actor_manager import FaultAwareApply
from ray.rllib.utils.framework import get_device

import rllib_parse
from rllib_parse import InputError
from rllib_parse.nn.weights import numpy_weights
from rllib_parse.rllib.rllib_settings import FOR_LEARNERS, REFUSED, refusal_reasons
from rllib_parse.rllib.workers import worker_bundle
from rllib_parse.runs.build import algorithm_config
from rllib_parse.runs.resolving import train_options

pytestmark = pytest.mark.usefixtures("ray_session")


def small(task, config_class=rllib_parse.PPOConfig):
    config = config_class().environment("rllib_parse/Height4-v0", env_config={"task": task})
    config.rl_module(model_config={"hidden_size": 8}).debugging(seed=0)
    return config.training(validations=0, steps_per_iteration=1024)


def trained(config):
    algorithm = config.build_algo()
    algorithm.train()
    return algorithm


# What reads the settings that matter only on a GPU, in another process, or after a failure.
READ_ELSEWHERE = {
    "local_gpu_idx": get_device,
    "torch_ddp_kwargs": TorchLearner._make_modules_ddp_if_necessary,
    "custom_resources_per_learner": worker_bundle,
    "delay_between_env_runner_restarts_s": FaultAwareApply.apply,
    "env_runner_restore_timeout_s": Algorithm.restore_env_runners,
    "callbacks_on_env_runners_recreated": Algorithm._make_on_env_runners_recreated_callbacks,
    "_validate_config": AlgorithmConfig._value_error,
}


def test_every_setting_of_rllibs_is_used_or_refused(task, tmp_path, monkeypatch):
    """A setting is used if a run reads it, other than to check it or to copy it."""
    unread = vars(AlgorithmConfig()).keys() - refusal_reasons().keys()
    assert len(unread) > 60

    def noting_reads(config, name):
        if name in unread:
            callers = " ".join(frame.f_code.co_name for frame, _ in traceback.walk_stack(None))
            if not any(word in callers for word in ("validate", "to_dict", "from_dict", "get_state", "copy")):
                unread.discard(name)
        return object.__getattribute__(config, name)

    config = small(task).evaluation(evaluation_interval=1)
    monkeypatch.setattr(AlgorithmConfig, "__getattribute__", noting_reads, raising=False)
    rllib_parse.PPO.default_resource_request(config)
    algorithm = trained(config)
    algorithm.restore(algorithm.save(str(tmp_path)))
    assert unread <= {*READ_ELSEWHERE, *FOR_LEARNERS}
    for name, reader in READ_ELSEWHERE.items():
        assert f".{name}" in inspect.getsource(reader)


def test_a_setting_for_learners_is_refused_unless_the_learner_is_the_users(task):
    config = small(task).learners(learner_config_dict={"weight": 2})
    with pytest.raises(InputError, match="'learner_config_dict' is not used here"):
        config.validate()
    config.learners(learner_class=type("MyLearner", (rllib_parse.PPOLearner,), {})).validate()


def test_every_refused_setting_is_refused_with_its_reason(task):
    patterns = " ".join(REFUSED).split()
    assert patterns and len(refusal_reasons()) > 100
    for name, reason in refusal_reasons().items():
        config = small(task)
        default = getattr(config, name)
        other = {"simple_optimizer": True, "_is_atari": True, "policies": {"first": None, "second": None}}
        setattr(config, name, other.get(name, not default if isinstance(default, bool) else "changed"))
        with pytest.raises(InputError) as refusal:
            config.validate()
        assert str(refusal.value).endswith(reason) and name.strip("_") in str(refusal.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda config: config.env_runners(env_to_module_connector=lambda *_: []), "no connectors"),
        (lambda config: config.learners(learner_connector=lambda *_: []), "no connectors"),
        (lambda config: config.training(kl_coeff=0.3), "no setting 'kl_coeff'"),
        (lambda config: config.update_from_dict({"use_kl_loss": True}), "use_kl_loss"),
        (lambda config: config.training(model={"fcnet_hiddens": [8]}), "is for a custom_model"),
        (lambda config: config.rl_module(model_config={"fcnet_hiddens": [8]}), "fcnet_hiddens"),
        (
            lambda config: config.learners(learner_class=ClippingLearner),
            "postprocess_gradients is never called",
        ),
        (lambda config: config.training(train_batch_size_per_learner=4), "lower --envs-per-runner"),
    ],
)
def test_what_would_be_ignored_is_refused_through_rllibs_own_methods(task, change, message):
    with pytest.raises(InputError, match=message):
        change(small(task)).build_algo()


class ClippingLearner(rllib_parse.PPOLearner):
    def postprocess_gradients(self, gradients_dict):
        return gradients_dict


@pytest.mark.parametrize("algo", ["ppo", "a2c", "dqn", "dagger", "hindsight"])
def test_the_loss_is_what_compute_loss_for_module_returns(task, algo):
    config = algorithm_config(train_options(algo=algo, hidden_size=8, validations=0), task)
    losses = []

    class FlatLearner(config.learner_class):
        def compute_loss_for_module(self, **arguments):
            losses.append(super().compute_loss_for_module(**arguments))
            return 0 * losses[-1]

    algorithm = config.learners(learner_class=FlatLearner).training(weight_decay=0).build_algo()
    before = deepcopy(numpy_weights(algorithm.current_model()))
    algorithm.train()
    assert losses and all(losses)
    np.testing.assert_equal(numpy_weights(algorithm.current_model()), before)


def test_a_loss_in_rllibs_columns_learns(task):
    class PolicyGradient(rllib_parse.PPOLearner):
        def compute_loss_for_module(self, *, module_id, config, batch, fwd_out):
            actions = batch[Columns.ACTIONS][:, None]
            assert batch[Columns.OBS]["action_mask"].gather(1, actions).all()
            taken = fwd_out[Columns.ACTION_DIST_INPUTS].log_softmax(1).gather(1, actions)[:, 0]
            gaps.append((taken - batch[Columns.ACTION_LOGP]).abs().max().item())
            value_loss = torch.nn.functional.mse_loss(fwd_out[Columns.VF_PREDS], batch[Columns.VALUE_TARGETS])
            return 0.25 * value_loss - (taken * batch[Columns.ADVANTAGES]).mean()

    gaps, config = [], small(task).learners(learner_class=PolicyGradient)
    algorithm = trained(config.training(lr=0.01, num_epochs=1, steps_per_iteration=12000))
    assert gaps[0] < 1e-5  # Before the first update, the policy is the old one.
    assert algorithm.validate()["validation_regret"] < 2  # The random policy's is over 4.


@pytest.mark.parametrize("by_flag", [False, True])
@pytest.mark.parametrize(("algo", "size"), [("ppo", 1536), ("a2c", 320), ("dqn", 96)])
def test_the_train_batch_has_the_size_that_was_asked_for(task, algo, size, by_flag):
    settings, sizes = {"train_batch_size_per_learner": size}, []
    options = train_options(algo=algo, hidden_size=8, validations=0, algo_options=settings if by_flag else {})
    config = algorithm_config(options, task).training(**({} if by_flag else settings))

    class CountingLearner(config.learner_class):
        def learn(self, minibatches, steps_sampled):
            counts = [sum(len(fragment.rewards) for fragment in minibatch) for minibatch in minibatches]
            sizes.extend(counts if algo == "dqn" else [sum(counts)])
            super().learn(minibatches, steps_sampled)

    trained(config.learners(learner_class=CountingLearner))
    # Replay draws whole episodes, and so may go a little past the size.
    assert sizes and (size <= np.median(sizes) < 1.25 * size if algo == "dqn" else set(sizes) == {size})


@pytest.mark.parametrize(("limit", "rewards"), [(True, {-1, 1}), (0.5, {-0.5, -0.25, 0.5})])
def test_clip_rewards_clips_what_is_learnt_from_and_not_what_is_reported(task, limit, rewards):
    plain, clipped = (
        small(task).environment(clip_rewards=setting).build_algo().env_runner.sample(32)
        for setting in (None, limit)
    )
    assert set(np.concatenate([fragment.rewards for fragment in clipped.fragments])) == rewards
    assert clipped.episodes == plain.episodes != []


def test_the_runner_reports_gymnasiums_spaces(task):
    env = gym.make("rllib_parse/Height4-v0", task=task)
    algorithm = small(task).build_algo()
    for spaces in (algorithm.spaces, algorithm.env_runner.get_spaces()):
        assert spaces["default_policy"] == (env.observation_space, env.action_space)
    assert algorithm.get_module().observation_space == env.observation_space
