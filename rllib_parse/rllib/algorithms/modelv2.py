"""The same models as custom `TorchModelV2` classes, with DQN, A2C and PPO on RLlib's older stack.

Importing this registers the model with `ModelCatalog`.
"""

from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms import dqn, ppo
from ray.rllib.algorithms.ppo.ppo_torch_policy import PPOTorchPolicy
from ray.rllib.evaluation.postprocessing import Postprocessing
from ray.rllib.models import MODEL_DEFAULTS, ModelCatalog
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
from rllib_parse.rllib.module import module_spec, observation_boxes
from rllib_parse.rllib.stock import StockRunnerAlgorithm
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.public import public

MODEL_NAME = "rllib_parse"


@public
class CandidateModelV2(TorchModelV2, nn.Module):
    """Its `custom_model_config` holds the `task` and any of its family's model options."""

    def __init__(
        self, obs_space: Any, action_space: Any, num_outputs: int, model_config: dict, name: str, **_: Any
    ) -> None:
        nn.Module.__init__(self)
        TorchModelV2.__init__(self, obs_space, action_space, num_outputs, model_config, name)
        self.model = model_from_config(model_config["custom_model_config"])
        self.family = model_config["custom_model_config"]["task"].family
        self.has_values = model_config["custom_model_config"].get("has_values", True)

    def forward(self, input_dict: Any, state: list, seq_lens: Any) -> tuple[Tensor, list]:
        # Stock exploration takes exactly FLOAT_MIN to mean a masked action.
        scores, self._values = self.model.score_padded(
            input_dict["obs"], self.family, FLOAT_MIN, self.has_values
        )
        return scores, state

    def value_function(self) -> Tensor | None:
        return self._values

    def custom_loss(self, policy_loss: list[Tensor], loss_inputs: Any) -> list[Tensor]:
        loss, self._metrics = self.model.custom_loss(policy_loss[0], loss_inputs)
        return [loss]

    def metrics(self) -> dict[str, Any]:
        return dict(getattr(self, "_metrics", {}))


ModelCatalog.register_custom_model(MODEL_NAME, CandidateModelV2)


class _OldStack:
    """Settings that all three need. Mixed into an RLlib configuration."""

    def _use_old_stack(self: Any) -> None:
        self.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
        self.experimental(_disable_preprocessor_api=True)  # The preprocessor would flatten the Dict.
        self.env_runners(num_env_runners=0, num_envs_per_env_runner=16)
        self.gamma, self.lr, self.grad_clip = 0.5, 2e-3, 1.0

    def use_model(self: Any, task: BaseTask, word_vectors: np.ndarray | None = None, **options: Any) -> Any:
        """The keywords are the family's model options."""
        # The class, unlike its registered name, also reaches a process that has not imported this file.
        self.model["custom_model"] = CandidateModelV2
        self.model["custom_model_config"] = module_spec(task, word_vectors, **options).model_config
        return self


class _ModelV2Algorithm(StockRunnerAlgorithm):
    def setup(self, config: Any) -> None:
        """Puts a user's own `custom_model` inside ours, which masks its scores and saves it as a policy."""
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

    def model_settings(self) -> dict[str, Any]:
        return self.config.model["custom_model_config"]

    def current_model(self) -> Model:
        return self.get_policy().model.model


@public
class ModelV2DQNConfig(dqn.DQNConfig, _OldStack):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or ModelV2DQN)
        self._use_old_stack()
        self.training(hiddens=[], dueling=False)
        self.compress_observations = True  # They are mostly zeros. On `grammars`, replay would take 10 GB.
        self.replay_buffer_config = {"type": MultiAgentReplayBuffer, "capacity": 10_000}
        self.exploration_config = {
            "type": "EpsilonGreedy",
            "initial_epsilon": 1.0,
            "final_epsilon": 0.01,
            "epsilon_timesteps": 5000,
        }
        self.rollout_fragment_length, self.train_batch_size = 2, 64
        self.num_steps_sampled_before_learning_starts = 500


@public
class ModelV2DQN(_ModelV2Algorithm, dqn.DQN):
    @classmethod
    def get_default_config(cls) -> ModelV2DQNConfig:
        return ModelV2DQNConfig(cls)

    def _create_local_replay_buffer_if_necessary(self, config: Any) -> Any:
        """RLlib's own fails on this stack: it looks for a substring in what is by then a class."""
        return from_config(MultiAgentReplayBuffer, dict(config.replay_buffer_config))


@public
class ModelV2PPOConfig(ppo.PPOConfig, _OldStack):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or ModelV2PPO)
        self._use_old_stack()
        self.train_batch_size, self.minibatch_size, self.num_epochs = 512, 128, 3
        self.lambda_, self.vf_loss_coeff, self.entropy_coeff = 0.5, 0.25, 0.01
        self.use_kl_loss, self.kl_coeff = False, 0.0


@public
class ModelV2PPO(_ModelV2Algorithm, ppo.PPO):
    @classmethod
    def get_default_config(cls) -> ModelV2PPOConfig:
        return ModelV2PPOConfig(cls)


@public
class A2CTorchPolicy(PPOTorchPolicy):
    def loss(self, model: Any, dist_class: Any, train_batch: SampleBatch) -> Tensor:
        distribution = dist_class(model(train_batch)[0], model)
        targets, values = train_batch[Postprocessing.VALUE_TARGETS], model.value_function()
        # RLlib has standardised its `advantages`, which A2C does not want.
        policy_loss = -(
            distribution.logp(train_batch[SampleBatch.ACTIONS]) * (targets - values).detach()
        ).mean()
        value_loss, entropy = (targets - values).square().mean(), distribution.entropy().mean()
        total = policy_loss + self.config["vf_loss_coeff"] * value_loss - self.entropy_coeff * entropy
        model.tower_stats.update(
            total_loss=total,
            mean_policy_loss=policy_loss,
            mean_vf_loss=value_loss,
            vf_explained_var=explained_variance(targets, values),
            mean_entropy=entropy,
            mean_kl_loss=torch.zeros_like(total),
        )
        return total


@public
class ModelV2A2CConfig(ModelV2PPOConfig):
    """RLlib has no A2C. This is PPO's loop with one pass, in one batch, over the plain policy gradient."""

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or ModelV2A2C)
        self.train_batch_size, self.minibatch_size, self.num_epochs = 128, 128, 1
        self.min_sample_timesteps_per_iteration = 1024


@public
class ModelV2A2C(ModelV2PPO):
    @classmethod
    def get_default_config(cls) -> ModelV2A2CConfig:
        return ModelV2A2CConfig(cls)

    @classmethod
    def get_default_policy_class(cls, config: Any) -> type:
        return A2CTorchPolicy


MODELV2_ALGORITHMS: dict[str, type] = {"dqn": ModelV2DQN, "ppo": ModelV2PPO, "a2c": ModelV2A2C}
