"""Lets an algorithm that uses RLlib's stock runner, on either stack, train and be saved like ours."""

from typing import Any

import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME

from rllib_parse.nn.building import model_of
from rllib_parse.nn.interface import Model
from rllib_parse.nn.weights import load_weights
from rllib_parse.rllib.algorithm import ParsingAlgorithm
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.public import public

# By the package of RLlib that an algorithm, or one of its bases, comes from.
UNSUPPORTED = {
    "marwil": "it learns from recorded data, and not from an environment",
    "cql": "it learns from recorded data, and not from an environment",
    "sac": "it needs separate actor and critic networks",
    "dreamerv3": "it needs a world model of its own",
}


def check_supported(algorithm: type[Algorithm]) -> None:
    for base in algorithm.__mro__:
        if reason := UNSUPPORTED.get(base.__module__.partition("ray.rllib.algorithms.")[2].partition(".")[0]):
            raise InputError(
                f"{algorithm.__name__} cannot train our module: {reason}. Of RLlib's own algorithms, PPO, "
                "APPO, IMPALA and DQN can"
            )


@public
class KeepEpisodes(RLlibCallback):
    def on_episode_end(self, *, episode: Any, env_runner: Any = None, worker: Any = None, **_: Any) -> None:
        info = episode.last_info_for() if worker else episode.get_infos(-1)
        metrics = {name: value for name, value in info.items() if not isinstance(value, str)}
        vars(worker or env_runner).setdefault("ended_episodes", []).append(metrics)


def _keep_faults(learner: Any) -> None:
    """IMPALA and APPO learn in a thread. If an error ended it, they would wait for it for ever."""
    update, learner.fault = learner._learner_thread._update_method, None

    def guarded(**keywords: Any) -> None:
        try:
            update(**keywords)
        except Exception as error:
            learner.fault = error

    learner._learner_thread._update_method = guarded


@public
class StockRunnerAlgorithm(ParsingAlgorithm):
    def setup(self, config: Any) -> None:
        self.config = config = config.copy(copy_frozen=False)
        if config.callbacks_class is RLlibCallback:
            config.callbacks(KeepEpisodes)
        elif config.enable_env_runner_and_connector_v2:
            own = config.callbacks_class
            config.callbacks([*(own if isinstance(own, list) else [own]), KeepEpisodes])
        config.freeze()
        torch.set_num_threads(getattr(config, "torch_threads", torch.get_num_threads()))
        super().setup(config)
        self._learns_in_a_thread = isinstance(config, IMPALAConfig) and config.enable_rl_module_and_learner
        if self._learns_in_a_thread:
            self.learner_group.foreach_learner(_keep_faults)

    def count(self, result: dict[str, Any]) -> None:
        if self._learns_in_a_thread:
            for answer in self.learner_group.foreach_learner(lambda learner: learner.fault):
                if fault := answer.get():
                    raise fault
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
    return type(algorithm.__name__, (StockRunnerAlgorithm, algorithm), {"__module__": "rllib_parse"})
