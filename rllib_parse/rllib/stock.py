"""Gives algorithms that use RLlib's stock runners, on either API stack, our budget, results and policies."""

import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.learner import Learner
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME
from ray.rllib.utils.typing import EpisodeType

from rllib_parse.nn.building import model_from_config
from rllib_parse.nn.interface import Model
from rllib_parse.nn.weights import load_weights
from rllib_parse.rllib.algorithm import ParsingAlgorithm
from rllib_parse.utils import ray_internals
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.public import public
from rllib_parse.utils.types import Results, Settings

# Why an algorithm cannot be used, by the package of RLlib that it or one of its bases comes from.
UNSUPPORTED = {
    "marwil": "it learns from recorded data, and not from an environment",
    "cql": "it learns from recorded data, and not from an environment",
    "sac": "it needs separate actor and critic networks",
    "dreamerv3": "it needs a world model of its own",
}


def check_supported(algorithm: type[Algorithm]) -> None:
    """Raises `InputError` if the algorithm is, or extends, one of RLlib's that cannot train our module."""
    for base in algorithm.__mro__:
        package = base.__module__.partition("ray.rllib.algorithms.")[2].partition(".")[0]
        if reason := UNSUPPORTED.get(package):
            raise InputError(
                f"{algorithm.__name__} cannot train our module: {reason}. Of RLlib's own algorithms, PPO, "
                "APPO, IMPALA and DQN can"
            )


@public
class KeepEpisodes(RLlibCallback):
    """An RLlib callback that stores each episode's final metrics on its runner, as `ended_episodes`.

    `StockRunnerAlgorithm` adds it to the configuration, and collects the metrics after each iteration.
    """

    def on_episode_end(
        self,
        *,
        episode: EpisodeType,
        env_runner: EnvRunner | None = None,
        worker: EnvRunner | None = None,  # The older stack's name for the runner.
        **_: object,
    ) -> None:
        info = episode.last_info_for() if worker else episode.get_infos(-1)
        metrics = {name: value for name, value in info.items() if not isinstance(value, str)}
        vars(worker or env_runner).setdefault("ended_episodes", []).append(metrics)


def _catch_thread_errors(learner: Learner) -> None:
    """Has an IMPALA or APPO learner store any error of its learning thread as `thread_error`.

    Otherwise the error would end the thread, and the algorithm would wait for it for ever.
    """
    learner.thread_error = None
    ray_internals.on_learner_thread_error(learner, lambda error: setattr(learner, "thread_error", error))


@public
class StockRunnerAlgorithm(ParsingAlgorithm):
    """A mixin that gives one of RLlib's own algorithms our budget, validation, results and saved policy.

    It goes before that algorithm among the bases, as in `class MyPPO(StockRunnerAlgorithm, PPO)`. The
    configuration's `rl_module_spec` must come from `module_spec`.
    """

    def setup(self, config: AlgorithmConfig) -> None:
        self.config = config = config.copy(copy_frozen=False)
        if config.callbacks_class is RLlibCallback:
            config.callbacks(KeepEpisodes)
        elif config.enable_env_runner_and_connector_v2:
            user_classes = config.callbacks_class
            if not isinstance(user_classes, list):
                user_classes = [user_classes]
            config.callbacks([*user_classes, KeepEpisodes])
        config.freeze()
        torch.set_num_threads(getattr(config, "torch_threads", torch.get_num_threads()))
        super().setup(config)
        self._learns_in_a_thread = isinstance(config, IMPALAConfig) and config.enable_rl_module_and_learner
        if self._learns_in_a_thread:
            self.learner_group.foreach_learner(_catch_thread_errors)

    def _after_step(self, result: Results) -> None:
        """Raises any error of a learning thread, and collects the episodes that `KeepEpisodes` stored."""
        if self._learns_in_a_thread:
            for reply in self.learner_group.foreach_learner(lambda learner: learner.thread_error):
                if error := reply.get():
                    raise error
        episodes_by_runner = self.env_runner_group.foreach_env_runner(
            lambda runner: runner.__dict__.pop("ended_episodes", [])
        )
        self.ended_episodes = [episode for episodes in episodes_by_runner for episode in episodes]
        self.counters.episodes += len(self.ended_episodes)
        self.counters.steps = int(result[NUM_ENV_STEPS_SAMPLED_LIFETIME])

    def model_settings(self) -> Settings:
        return self.config.rl_module_spec.model_config

    def current_model(self) -> Model:
        """Returns a new model with a copy of the learner's weights."""
        with torch.random.fork_rng(devices=[]):
            model = model_from_config(self.model_settings())
        weights = self.learner_group.get_weights()[DEFAULT_MODULE_ID]
        load_weights(model, weights, prefix="model.")
        return model


def on_stock_runner(algorithm: type[Algorithm]) -> type[ParsingAlgorithm]:
    """Returns the algorithm with `StockRunnerAlgorithm` mixed in, unless it is one of ours already."""
    if issubclass(algorithm, ParsingAlgorithm):
        return algorithm
    return type(algorithm.__name__, (StockRunnerAlgorithm, algorithm), {"__module__": "rllib_parse"})
