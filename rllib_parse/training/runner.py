"""The array path's EnvRunner."""

from typing import Any

import numpy as np
import ray
import torch
from gymnasium import spaces
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env import INPUT_ENV_SINGLE_SPACES, INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner

from rllib_parse.envs.registry import make_packed
from rllib_parse.models.scorer import load_weights
from rllib_parse.training.collector import Collector, Rollout
from rllib_parse.training.module import model_of


class ArrayEnvRunner(EnvRunner):
    """Every call brings the weights and the schedule, so a restarted runner has nothing to restore."""

    def __init__(self, *, config: Any, **keywords: Any) -> None:
        super().__init__(config=config, **keywords)
        if self.worker_index:
            torch.set_num_threads(max(1, int(config.num_cpus_per_env_runner)))
        self.env = make_packed(config.env, **config.env_config)
        self.model = model_of(config.model_settings)
        self._collector: Collector | None = None

    def sample(self, length: int = 1, progress: float = 1.0, steps: int = 0, weights: Any = None) -> Rollout:
        """`weights` is a reference to NumPy weights. `steps` is the number that all runners have taken."""
        if weights is not None:
            load_weights(self.model, ray.get(weights))
        if self._collector is None:
            # With the steps in its seed, a resumed or restarted runner does not repeat its episodes.
            seed = None if self.config.seed is None else [self.config.seed, self.worker_index, steps]
            self._collector = self.config.collector(self.env, self.model, np.random.default_rng(seed))
        return self._collector.collect(length, self.config.explorer(progress), self.config.learns_from_replay)

    def get_spaces(self) -> dict[str, tuple[spaces.Space, spaces.Space]]:
        # RLlib insists on spaces, but packed batches have no fixed shape and nothing reads these.
        nominal: Any = spaces.Box(0, 1, (1,)), spaces.Discrete(1)
        return dict.fromkeys([INPUT_ENV_SPACES, INPUT_ENV_SINGLE_SPACES, DEFAULT_MODULE_ID], nominal)

    def assert_healthy(self) -> None:
        assert self.env.examples

    def get_state(self, *_: Any, **__: Any) -> dict[str, Any]:
        return {}

    def set_state(self, state: Any) -> None:
        """RLlib's own broadcasts carry nothing that `sample` is not given."""
