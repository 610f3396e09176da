"""The `RLModule` around our models, and the `model_config` that it is built from."""

import json

import numpy as np
import torch
from ray.rllib.algorithms.dqn.dqn_learner import QF_NEXT_PREDS, QF_PREDS, QF_TARGET_NEXT_PREDS
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.utils import make_target_network
from ray.rllib.core.rl_module.apis import (
    TARGET_NETWORK_ACTION_DIST_INPUTS,
    QNetAPI,
    TargetNetworkAPI,
    ValueFunctionAPI,
)
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.utils.schedules.scheduler import Scheduler
from ray.rllib.utils.typing import TensorStructType
from torch import Tensor

from rllib_parse import migrations
from rllib_parse.core.common_options import ModelOptions
from rllib_parse.core.outside_code import class_or_reference
from rllib_parse.core.task import BaseTask
from rllib_parse.core.unpacking import Boxes
from rllib_parse.nn.building import model_from_config, model_options, model_options_from_config
from rllib_parse.nn.interface import Model, RewardModel
from rllib_parse.nn.proposing import proposer_of
from rllib_parse.nn.rllib_options import RLlibModelOptions
from rllib_parse.nn.weights import numpy_weights
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.public import public
from rllib_parse.utils.types import Settings

Weights = dict[str, np.ndarray]
TensorBatch = dict[str, TensorStructType]  # The inputs or outputs of a forward pass, by column name.

PACKED = "packed"  # The column under which our learners pass a packed batch.
MASKED_LOGIT = -1e9  # Finite, so that entropy and KL divergence are too.


def module_spec(
    task: BaseTask,
    word_vectors: np.ndarray | None = None,
    first_weights: Weights | None = None,
    **options: object,
) -> RLModuleSpec:
    """Builds the spec of a `CandidateModule`, for `config.rl_module(rl_module_spec=...)`.

    Args:
        task: The task that the model is for.
        word_vectors: Pretrained vectors [words, size], for an encoder that takes them.
        first_weights: Weights to start from, by name.
        **options: The family's model options, such as `encoder` and `hidden_size`.

    Returns:
        A spec that serves both our algorithms and RLlib's own PPO, APPO, IMPALA and DQN.

    Raises:
        InputError: If an option is unknown or has a bad value.
    """
    inputs = {"task": task, "word_vectors": word_vectors, "first_weights": first_weights}
    settings = model_settings_of(model_options(task.family, options), {"task": task})
    return RLModuleSpec(CandidateModule, model_config=inputs | settings)


def observation_boxes(env_config: Settings) -> Boxes | None:
    """Returns Gymnasium's observation space for these keywords, leaving out any practice sentences."""
    family = env_config["task"].family
    practice = family.practice_options.model_fields
    return family.observation_boxes(
        **{name: value for name, value in env_config.items() if name not in practice}
    )


def is_rllib_model(model_config: Settings) -> bool:
    """Returns whether the model is a ModelV2 or an RLModule, and so is built from Gymnasium's spaces."""
    return isinstance(model_options_from_config(model_config), RLlibModelOptions)


def model_settings_of(options: ModelOptions, env_config: Settings) -> Settings:
    """Returns the options as they go into RLlib's configuration. A model of RLlib's gains its spaces."""
    settings = options.model_dump() | {"encoder": class_or_reference(options.encoder)}
    if "observation_boxes" in settings and settings["observation_boxes"] is None:
        settings["observation_boxes"] = observation_boxes(env_config)
    return settings


def check_model_settings(model_config: Settings) -> None:
    """Raises `InputError` for a setting that no model would read, or that a policy's JSON could not hold."""
    inputs = "task", "word_vectors", "first_weights", "observation_boxes"
    settings = migrations.model_options(model_config, is_whole=False)
    model_options(model_config["task"].family, {name: settings[name] for name in settings.keys() - inputs})
    try:
        json.dumps(model_options_from_config(model_config).model_dump())
    except TypeError as error:
        raise InputError(
            f"a model's settings are stored as JSON, so they must be plain data: {error}"
        ) from None


@public
class CandidateModule(TorchRLModule, ValueFunctionAPI, QNetAPI, TargetNetworkAPI):
    """An `RLModule` around one of our models, which scores only the licensed actions.

    It takes packed batches from our algorithms, and padded observations from RLlib's own. For those it is a
    policy with a value function, or under RLlib's DQN a Q-network. `module_spec` builds its spec.

    Attributes:
        model: The `Model`.
        target: Its target network, once `make_target_networks` has been called.
        is_q_network: Whether RLlib's own DQN is training it.
    """

    def setup(self) -> None:
        self.model = model_from_config(self.model_config)
        # Only RLlib's DQN puts an exploration schedule in the model's configuration.
        self.is_q_network = "epsilon" in self.model_config
        if self.is_q_network:
            if self.model_config["num_atoms"] > 1:
                raise InputError("the candidate scorer gives one value an action: set num_atoms=1")
            self.epsilon = Scheduler(self.model_config["epsilon"], framework="torch")

    def _score(
        self, model: Model, observations: dict[str, Tensor], masked: float
    ) -> tuple[Tensor, Tensor | None]:
        """Returns scores [batch, actions], with `masked` for unlicensed actions, and any values [batch]."""
        family = self.model_config["task"].family
        return model.score_padded(observations, family, masked, values=not self.is_q_network)

    def _forward(self, batch: TensorBatch, **_: object) -> TensorBatch:
        if self.is_q_network:
            return {Columns.ACTIONS: self.compute_q_values(batch)[QF_PREDS].argmax(1)}
        logits, values = self._score(self.model, batch[Columns.OBS], MASKED_LOGIT)
        # RLlib passes the embeddings to `compute_values`, which saves a second forward pass.
        return {Columns.ACTION_DIST_INPUTS: logits, Columns.EMBEDDINGS: values}

    def _forward_exploration(self, batch: TensorBatch, t: int = 0, **_: object) -> TensorBatch:
        output = self._forward_inference(batch)
        if self.is_q_network:
            # RLlib's own ε-greedy infers the mask from the Q-values, and gets it wrong.
            mask = batch[Columns.OBS]["action_mask"].float()
            explores = torch.rand(len(mask), device=mask.device) < self.epsilon.update(t)
            random_actions = mask.multinomial(1)[:, 0]
            output[Columns.ACTIONS] = torch.where(explores, random_actions, output[Columns.ACTIONS])
        return output

    def _forward_train(self, batch: TensorBatch, **_: object) -> TensorBatch:
        if PACKED in batch:
            outputs = self.model(batch[PACKED], values=batch["values"])._asdict()
            if isinstance(self.model, RewardModel):  # In this pass, so that learners share its gradients too.
                outputs["appraisal"] = self.model.appraise(batch[PACKED], batch["reward_inputs"])
            if proposer := proposer_of(self.model):
                outputs["proposer_loss"] = proposer.loss(batch[PACKED])
            return outputs
        if not self.is_q_network:
            return self._forward(batch)
        next_batch = {Columns.OBS: batch[Columns.NEXT_OBS]}
        with torch.no_grad():
            output = {QF_TARGET_NEXT_PREDS: self.forward_target(next_batch)[QF_PREDS]}
            if self.model_config["double_q"]:
                output[QF_NEXT_PREDS] = self.compute_q_values(next_batch)[QF_PREDS]
        return output | self.compute_q_values(batch)

    def get_state(self, *_: object, **__: object) -> Weights:
        """Returns a copy of the weights. RLlib's own method would cut a look-up table's keys to 32 bits."""
        return {name: array.copy() for name, array in numpy_weights(self).items()}

    def compute_values(self, batch: TensorBatch, embeddings: Tensor | None = None) -> Tensor | None:
        """Returns the values [batch] of padded observations. Any `embeddings` are those values already."""
        if embeddings is not None:
            return embeddings
        _, values = self._score(self.model, batch[Columns.OBS], MASKED_LOGIT)
        return values

    def compute_q_values(self, batch: TensorBatch) -> dict[str, Tensor]:
        """Returns `qf_preds` [batch, actions], with minus infinity for each unlicensed action."""
        q_values, _ = self._score(self.model, batch[Columns.OBS], -torch.inf)
        return {QF_PREDS: q_values}

    def make_target_networks(self) -> None:
        self.target = make_target_network(self.model)

    def get_target_network_pairs(self) -> list[tuple[Model, Model]]:
        return [(self.model, self.target)]

    def forward_target(self, batch: TensorBatch) -> dict[str, Tensor]:
        """Returns the target network's scores [batch, actions]: Q-values for DQN, and logits for APPO."""
        if self.is_q_network:
            q_values, _ = self._score(self.target, batch[Columns.OBS], -torch.inf)
            return {QF_PREDS: q_values}
        logits, _ = self._score(self.target, batch[Columns.OBS], MASKED_LOGIT)
        return {TARGET_NETWORK_ACTION_DIST_INPUTS: logits}
