"""Fails if Ray drops or renames anything private that we use, and holds the depth of the training loop."""

import inspect
from importlib import import_module
from operator import attrgetter

import pytest

from rllib_parse.utils import ray_internals

CONFIG = "ray.rllib.algorithms.algorithm_config:AlgorithmConfig"
ALGORITHM = "ray.rllib.algorithms.algorithm:Algorithm"
IMPALA = "ray.rllib.algorithms.impala.impala_learner"


@pytest.mark.parametrize(
    ("reader", "usage"),
    [
        # What utils/ray_internals.py patches or reads. Its imports fail by themselves.
        ("ray._private.auto_init_hook:wrap_auto_init", "auto_init_ray()"),
        ("ray._private.services:get_node_ip_address", "ray_constants.ENABLE_RAY_CLUSTER"),
        ("ray._private.ray_constants:", '"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"'),
        ("ray._private.ray_constants:", f'"{ray_internals.STATUS_KEY.decode()}"'),
        ("ray._private.ray_constants:", f'"{ray_internals.ERROR_KEY.decode()}"'),
        ("ray.rllib.env.env_runner_group:EnvRunnerGroup", "ray.put("),
        ("ray.rllib.core.learner.learner_group:LearnerGroup", "_get_backend_config(learner_class)"),
        (ALGORITHM, "self.spaces = self.env_runner_group.get_spaces()"),
        (f"{IMPALA}:IMPALALearner", "self._learner_thread"),
        (f"{IMPALA}:_LearnerThread", "self._update_method("),
        # Attributes that our subclasses inherit.
        (CONFIG, "self._rl_module_spec"),
        (CONFIG, "self._model_config "),
        (CONFIG, "self._train_batch_size_per_learner"),
        (ALGORITHM, "self.config._dont_auto_sync_env_runner_states"),
        ("ray.tune.trainable.trainable:Trainable", "self._logdir"),
        # Hooks that our subclasses override.
        ("ray.tune.trainable.trainable:Trainable", "self._setup_logdir()"),
        (ALGORITHM, "._should_create_evaluation_env_runners("),
        (ALGORITHM, "self._evaluate_on_local_env_runner("),
        (CONFIG, "self._model_config_auto_includes"),
    ],
)
def test_ray_still_uses_the_private_name(reader, usage):
    module_name, _, name = reader.partition(":")
    module = import_module(module_name)
    assert usage in inspect.getsource(attrgetter(name)(module) if name else module)
