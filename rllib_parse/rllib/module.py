"""The RLModule. It takes packed batches from our algorithms, and padded ones from RLlib's own."""

import json
from typing import Any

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
from torch import Tensor

from rllib_parse import migrations
from rllib_parse.core.common_options import ModelOptions
from rllib_parse.core.outside_code import sendable
from rllib_parse.core.task import BaseTask
from rllib_parse.core.unpacking import Boxes
from rllib_parse.nn.building import model_of, model_options, model_options_of
from rllib_parse.nn.interface import Model, RewardModel
from rllib_parse.nn.rllib_options import RLlibModelOptions
from rllib_parse.nn.weights import numpy_weights
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.public import public

Weights = dict[str, np.ndarray]
PACKED = "packed"
MASKED_LOGIT = -1e9  # Finite, so that entropy and KL divergence are too.


def module_spec(
    task: BaseTask,
    word_vectors: np.ndarray | None = None,
    first_weights: Weights | None = None,
    **options: object,
) -> RLModuleSpec:
    """For `config.rl_module(rl_module_spec=...)`. The keywords are the family's model options."""
    given = {"task": task, "word_vectors": word_vectors, "first_weights": first_weights}
    settings = model_settings_of(model_options(task.family, options), {"task": task})
    return RLModuleSpec(CandidateModule, model_config=given | settings)


def observation_boxes(env_config: dict[str, Any]) -> Boxes | None:
    """Returns Gymnasium's observation space for these keywords, leaving out any practice sentences."""
    family = env_config["task"].family
    practice = family.practice_options.model_fields
    return family.observation_boxes(
        **{name: value for name, value in env_config.items() if name not in practice}
    )


def is_rllib_model(model_config: dict[str, Any]) -> bool:
    """Returns whether the model is a ModelV2 or an RLModule, and so is built from Gymnasium's spaces."""
    return isinstance(model_options_of(model_config), RLlibModelOptions)


def model_settings_of(options: ModelOptions, env_config: dict[str, Any]) -> dict[str, Any]:
    """Returns the options as they go into RLlib's configuration. A model of RLlib's gains its spaces."""
    settings = options.model_dump() | {"encoder": sendable(options.encoder)}
    if settings.get("observation_boxes", ()) is None:
        settings["observation_boxes"] = observation_boxes(env_config)
    return settings


def check_model_settings(model_config: dict[str, Any]) -> None:
    """Raises `InputError` for a setting that no model would read, or that a policy's JSON could not hold."""
    inputs = "task", "word_vectors", "first_weights", "observation_boxes"
    settings = migrations.model_options(model_config, is_whole=False)
    model_options(model_config["task"].family, {name: settings[name] for name in settings.keys() - inputs})
    try:
        json.dumps(model_options_of(model_config).model_dump())
    except TypeError as error:
        raise InputError(
            f"a model's settings are stored as JSON, so they must be plain data: {error}"
        ) from None


@public
class CandidateModule(TorchRLModule, ValueFunctionAPI, QNetAPI, TargetNetworkAPI):
    def setup(self) -> None:
        self.model = model_of(self.model_config)
        # Stock DQN is the one that puts its schedule in the model's configuration.
        self.is_q_network = "epsilon" in self.model_config
        if self.is_q_network:
            if self.model_config["num_atoms"] > 1:
                raise InputError("the candidate scorer gives one value an action: set num_atoms=1")
            self.epsilon = Scheduler(self.model_config["epsilon"], framework="torch")

    def _score(self, model: Model, observations: dict[str, Tensor], masked: float) -> tuple[Tensor, Any]:
        family = self.model_config["task"].family
        return model.score_padded(observations, family, masked, values=not self.is_q_network)

    def _forward(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        if self.is_q_network:
            return {Columns.ACTIONS: self.compute_q_values(batch)[QF_PREDS].argmax(1)}
        logits, values = self._score(self.model, batch[Columns.OBS], MASKED_LOGIT)
        return {Columns.ACTION_DIST_INPUTS: logits, Columns.EMBEDDINGS: values}

    def _forward_exploration(self, batch: dict[str, Any], t: int = 0, **_: Any) -> dict[str, Any]:
        output = self._forward_inference(batch)
        if self.is_q_network:
            # Stock exploration guesses the mask from the values, and guesses wrong.
            mask = batch[Columns.OBS]["action_mask"].float()
            explores = torch.rand(len(mask), device=mask.device) < self.epsilon.update(t)
            output[Columns.ACTIONS] = torch.where(
                explores, mask.multinomial(1)[:, 0], output[Columns.ACTIONS]
            )
        return output

    def _forward_train(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        if PACKED in batch:
            outputs = self.model(batch[PACKED], values=batch["values"])._asdict()
            if isinstance(self.model, RewardModel):  # In this pass, so that learners share its gradients too.
                outputs["appraisal"] = self.model.appraise(batch[PACKED], batch["reward_inputs"])
            return outputs
        if not self.is_q_network:
            return self._forward(batch)
        following = {Columns.OBS: batch[Columns.NEXT_OBS]}
        with torch.no_grad():
            output = {QF_TARGET_NEXT_PREDS: self.forward_target(following)[QF_PREDS]}
            if self.model_config["double_q"]:
                output[QF_NEXT_PREDS] = self.compute_q_values(following)[QF_PREDS]
        return output | self.compute_q_values(batch)

    def get_state(self, *_: Any, **__: Any) -> Weights:
        """RLlib's own would cut a table's keys to 32 bits. Copies, so that training leaves them be."""
        return {name: array.copy() for name, array in numpy_weights(self).items()}

    def compute_values(self, batch: dict[str, Any], embeddings: Tensor | None = None) -> Tensor:
        return (
            self._score(self.model, batch[Columns.OBS], MASKED_LOGIT)[1] if embeddings is None else embeddings
        )

    def compute_q_values(self, batch: dict[str, Any]) -> dict[str, Tensor]:
        return {QF_PREDS: self._score(self.model, batch[Columns.OBS], -torch.inf)[0]}

    def make_target_networks(self) -> None:
        self.target = make_target_network(self.model)

    def get_target_network_pairs(self) -> list[tuple[Model, Model]]:
        return [(self.model, self.target)]

    def forward_target(self, batch: dict[str, Any]) -> dict[str, Tensor]:
        if not self.is_q_network:  # APPO's target is a policy.
            return {
                TARGET_NETWORK_ACTION_DIST_INPUTS: self._score(self.target, batch[Columns.OBS], MASKED_LOGIT)[
                    0
                ]
            }
        return {QF_PREDS: self._score(self.target, batch[Columns.OBS], -torch.inf)[0]}
