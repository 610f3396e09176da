"""DQN, PPO and A2C on RLlib's old API stack, with our models wrapped in a custom `TorchModelV2`.

Importing this module registers the wrapper with `ModelCatalog`, under the name "rllib_parse".
"""

from typing import Any

import numpy as np
import torch
from gymnasium import Space
from ray.rllib.algorithms import dqn, ppo
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.ppo.ppo_torch_policy import PPOTorchPolicy
from ray.rllib.evaluation.postprocessing import Postprocessing
from ray.rllib.models import MODEL_DEFAULTS, ModelCatalog
from ray.rllib.models.torch.torch_action_dist import TorchDistributionWrapper
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils.from_config import from_config
from ray.rllib.utils.replay_buffers import MultiAgentReplayBuffer
from ray.rllib.utils.torch_utils import FLOAT_MIN, explained_variance
from torch import Tensor, nn

from rllib_parse.core.registry import make_packed
from rllib_parse.core.task import BaseTask
from rllib_parse.nn.building import model_from_config
from rllib_parse.nn.interface import Model
from rllib_parse.nn.rllib_config import custom_model_class, modelv2_settings
from rllib_parse.rllib.module import TensorBatch, module_spec, observation_boxes
from rllib_parse.rllib.stock import StockRunnerAlgorithm
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.public import public
from rllib_parse.utils.types import Results, Settings

MODEL_NAME = "rllib_parse"


@public
class CandidateModelV2(TorchModelV2, nn.Module):
    """A `TorchModelV2` around one of our models, which scores only the licensed actions.

    Args:
        obs_space: The environment's observation space.
        action_space: The environment's action space.
        num_outputs: The number of actions.
        model_config: RLlib's model configuration. Its `custom_model_config` holds the `task` and any of the
            family's model options.
        name: RLlib's name for the model.

    Attributes:
        model: The `Model`.
        family: The family of the task's environment.
        has_values: Whether `forward` computes the states' values too. DQN does not need them.
    """

    def __init__(
        self,
        obs_space: Space,
        action_space: Space,
        num_outputs: int,
        model_config: Settings,
        name: str,
        **_: object,
    ) -> None:
        nn.Module.__init__(self)
        TorchModelV2.__init__(self, obs_space, action_space, num_outputs, model_config, name)
        settings = model_config["custom_model_config"]
        self.model = model_from_config(settings)
        self.family = settings["task"].family
        self.has_values = settings.get("has_values", True)

    def forward(
        self, input_dict: TensorBatch, state: list[Tensor], seq_lens: Tensor | None
    ) -> tuple[Tensor, list[Tensor]]:
        """Scores the actions of padded observations.

        Args:
            input_dict: Holds the observations under `obs`.
            state: RLlib's recurrent state, which is not used.
            seq_lens: Is not used.

        Returns:
            The scores [batch, actions], and `state`. An unlicensed action scores exactly `FLOAT_MIN`, which
            is how RLlib's exploration recognises a masked action.
        """
        scores, self._values = self.model.score_padded(
            input_dict["obs"], self.family, FLOAT_MIN, self.has_values
        )
        return scores, state

    def value_function(self) -> Tensor | None:
        """Returns the values [batch] from the latest `forward`, or None without `has_values`."""
        return self._values

    def custom_loss(self, policy_loss: list[Tensor], loss_inputs: TensorBatch) -> list[Tensor]:
        """Returns a list of one loss: the policy's, as changed by the wrapped model's `custom_loss`."""
        loss, self._metrics = self.model.custom_loss(policy_loss[0], loss_inputs)
        return [loss]

    def metrics(self) -> Results:
        """Returns the wrapped model's metrics from the latest `custom_loss`."""
        return dict(getattr(self, "_metrics", {}))


ModelCatalog.register_custom_model(MODEL_NAME, CandidateModelV2)


class _OldStackConfig:
    """A mixin for an `AlgorithmConfig`, with what the three algorithms' configurations share."""

    def _use_old_stack(self: AlgorithmConfig) -> None:
        """Selects the old API stack, and sets the shared defaults."""
        self.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
        self.experimental(_disable_preprocessor_api=True)  # The preprocessor would flatten the Dict.
        self.env_runners(num_env_runners=0, num_envs_per_env_runner=16)
        self.gamma = 0.5
        self.lr = 2e-3
        self.grad_clip = 1.0

    def use_model(
        self: AlgorithmConfig, task: BaseTask, word_vectors: np.ndarray | None = None, **options: Any
    ) -> AlgorithmConfig:
        """Sets the custom model to a `CandidateModelV2` for a task.

        Args:
            task: The task that the model is for.
            word_vectors: Pretrained vectors [words, size], for an encoder that takes them.
            **options: The family's model options, such as `encoder` and `hidden_size`.

        Returns:
            This configuration.

        Raises:
            InputError: If an option is unknown or has a bad value.
        """
        # The class, unlike its registered name, also reaches a process that has not imported this file.
        self.model["custom_model"] = CandidateModelV2
        self.model["custom_model_config"] = module_spec(task, word_vectors, **options).model_config
        return self


class _ModelV2Algorithm(StockRunnerAlgorithm):
    """The base class of our algorithms on the old stack. It comes before RLlib's class among their bases."""

    def setup(self, config: AlgorithmConfig) -> None:
        """Wraps a user's own `custom_model` in ours, which masks its scores and can be saved as a policy."""
        config = config.copy(copy_frozen=False)
        if not config.model["custom_model"]:
            raise InputError("give a model: call use_model(task), or training(model={'custom_model': ...})")
        if not issubclass(custom_model_class(config.model["custom_model"]), CandidateModelV2):
            env_config = make_packed(config.env, **config.env_config).arguments
            settings = modelv2_settings(config.model, env_config["task"].family)
            config.model = MODEL_DEFAULTS | {"_disable_preprocessor_api": True}
            config.use_model(env_config["task"], observation_boxes=observation_boxes(env_config), **settings)
        config.model["custom_model_config"]["has_values"] = not isinstance(config, dqn.DQNConfig)
        super().setup(config)

    def model_settings(self) -> Settings:
        return self.config.model["custom_model_config"]

    def current_model(self) -> Model:
        return self.get_policy().model.model


@public
class ModelV2DQNConfig(dqn.DQNConfig, _OldStackConfig):
    """RLlib's `DQNConfig`, with defaults for our environments. Call `use_model`, or set a `custom_model`.

    Args:
        algo_class: The algorithm to build. By default, `ModelV2DQN`.
    """

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or ModelV2DQN)
        self._use_old_stack()
        self.training(hiddens=[], dueling=False)  # The model's masked scores are the Q-values.
        self.compress_observations = True  # They are mostly zeros. On `grammars`, replay would take 10 GB.
        self.replay_buffer_config = {"type": MultiAgentReplayBuffer, "capacity": 10_000}
        self.exploration_config = {
            "type": "EpsilonGreedy",
            "initial_epsilon": 1.0,
            "final_epsilon": 0.01,
            "epsilon_timesteps": 5000,
        }
        self.rollout_fragment_length = 2
        self.train_batch_size = 64
        self.num_steps_sampled_before_learning_starts = 500


@public
class ModelV2DQN(_ModelV2Algorithm, dqn.DQN):
    """RLlib's DQN on the old stack, with our budget, validation and saved policies."""

    @classmethod
    def get_default_config(cls) -> ModelV2DQNConfig:
        return ModelV2DQNConfig(cls)

    def _create_local_replay_buffer_if_necessary(self, config: AlgorithmConfig) -> MultiAgentReplayBuffer:
        """Builds the buffer. RLlib's method fails on this stack, by looking for a substring in a class."""
        return from_config(MultiAgentReplayBuffer, dict(config.replay_buffer_config))


@public
class ModelV2PPOConfig(ppo.PPOConfig, _OldStackConfig):
    """RLlib's `PPOConfig`, with defaults for our environments. Call `use_model`, or set a `custom_model`.

    Args:
        algo_class: The algorithm to build. By default, `ModelV2PPO`.
    """

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or ModelV2PPO)
        self._use_old_stack()
        self.train_batch_size = 512
        self.minibatch_size = 128
        self.num_epochs = 3
        self.lambda_ = 0.5
        self.vf_loss_coeff = 0.25
        self.entropy_coeff = 0.01
        self.use_kl_loss = False
        self.kl_coeff = 0.0


@public
class ModelV2PPO(_ModelV2Algorithm, ppo.PPO):
    """RLlib's PPO on the old stack, with our budget, validation and saved policies."""

    @classmethod
    def get_default_config(cls) -> ModelV2PPOConfig:
        return ModelV2PPOConfig(cls)


@public
class A2CTorchPolicy(PPOTorchPolicy):
    """RLlib's PPO policy, with A2C's loss in place of the clipped objective."""

    def loss(
        self, model: TorchModelV2, dist_class: type[TorchDistributionWrapper], train_batch: SampleBatch
    ) -> Tensor:
        """Computes the actor-critic loss, as a mean over steps.

            L = -A * log π(a|s) + vf_loss_coeff * (G - V(s))² - entropy_coeff * H(π(.|s))

        G is the λ-return, and the advantage A is G - V(s), with no gradient.

        Args:
            model: The model to compute it with.
            dist_class: The class of the action distribution.
            train_batch: The minibatch, with RLlib's value targets.

        Returns:
            The loss, as a scalar.
        """
        logits, _ = model(train_batch)
        distribution = dist_class(logits, model)
        returns = train_batch[Postprocessing.VALUE_TARGETS]
        values = model.value_function()
        log_probabilities = distribution.logp(train_batch[SampleBatch.ACTIONS])
        value_errors = returns - values
        # The batch's own `advantages` will not do, because RLlib's PPO has standardised them.
        policy_loss = -(log_probabilities * value_errors.detach()).mean()
        value_loss = value_errors.square().mean()
        entropy = distribution.entropy().mean()
        total_loss = policy_loss + self.config["vf_loss_coeff"] * value_loss - self.entropy_coeff * entropy
        model.tower_stats.update(
            total_loss=total_loss,
            mean_policy_loss=policy_loss,
            mean_vf_loss=value_loss,
            vf_explained_var=explained_variance(returns, values),
            mean_entropy=entropy,
            mean_kl_loss=torch.zeros_like(total_loss),
        )
        return total_loss


@public
class ModelV2A2CConfig(ModelV2PPOConfig):
    """The configuration of `ModelV2A2C`: PPO's, with one epoch of one minibatch.

    Args:
        algo_class: The algorithm to build. By default, `ModelV2A2C`.
    """

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or ModelV2A2C)
        self.train_batch_size = 128
        self.minibatch_size = 128
        self.num_epochs = 1
        self.min_sample_timesteps_per_iteration = 1024


@public
class ModelV2A2C(ModelV2PPO):
    """A2C on the old stack. RLlib has none, so this is its PPO training loop with `A2CTorchPolicy`."""

    @classmethod
    def get_default_config(cls) -> ModelV2A2CConfig:
        return ModelV2A2CConfig(cls)

    @classmethod
    def get_default_policy_class(cls, config: AlgorithmConfig) -> type[A2CTorchPolicy]:
        return A2CTorchPolicy


MODELV2_ALGORITHMS: dict[str, type] = {"dqn": ModelV2DQN, "ppo": ModelV2PPO, "a2c": ModelV2A2C}
