"""Lets an algorithm that uses RLlib's stock runner, on either stack, train and be saved like ours."""

from typing import Any

import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME

from rllib_parse.models.scorer import Model, load_weights
from rllib_parse.training.algorithm import ParsingAlgorithm
from rllib_parse.training.module import model_of


class _KeepEpisodes(RLlibCallback):
    def on_episode_end(self, *, episode: Any, env_runner: Any = None, worker: Any = None, **_: Any) -> None:
        info = episode.last_info_for() if worker else episode.get_infos(-1)
        metrics = {name: value for name, value in info.items() if not isinstance(value, str)}
        vars(worker or env_runner).setdefault("ended_episodes", []).append(metrics)


class StockRunnerAlgorithm(ParsingAlgorithm):
    def setup(self, config: Any) -> None:
        self.config = config = config.copy(copy_frozen=False)
        if config.callbacks_class is RLlibCallback:
            config.callbacks(_KeepEpisodes)
        elif config.enable_env_runner_and_connector_v2:
            own = config.callbacks_class
            config.callbacks([*(own if isinstance(own, list) else [own]), _KeepEpisodes])
        config.freeze()
        torch.set_num_threads(getattr(config, "torch_threads", torch.get_num_threads()))
        super().setup(config)

    def count(self, result: dict[str, Any]) -> None:
        kept = self.env_runner_group.foreach_env_runner(
            lambda runner: runner.__dict__.pop("ended_episodes", [])
        )
        self.ended_episodes = [episode for episodes in kept for episode in episodes]
        self.counters.episodes += len(self.ended_episodes)
        self.counters.steps = int(result[NUM_ENV_STEPS_SAMPLED_LIFETIME])

    def model_settings(self) -> dict[str, Any]:
        return self.config.rl_module_spec.model_config

    def current_model(self) -> Model:
        with torch.random.fork_rng(devices=[]):
            model = model_of(self.model_settings())
        weights = self.learner_group.get_weights()[DEFAULT_MODULE_ID]
        load_weights(model, weights, prefix="model.")
        return model


def on_stock_runner(algorithm: type[Algorithm]) -> type[ParsingAlgorithm]:
    if issubclass(algorithm, ParsingAlgorithm):
        return algorithm
    return type(algorithm.__name__, (StockRunnerAlgorithm, algorithm), {})
