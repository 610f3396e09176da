"""Runs a user's `TorchModelV2` or `TorchRLModule` as a `Model`, so that all that takes ours takes theirs.

Importing this file imports RLlib, which such a class has done already.
"""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import QNetAPI, SelfSupervisedLossAPI, ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.models import MODEL_DEFAULTS, ModelCatalog
from ray.rllib.models.preprocessors import get_preprocessor
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils import force_list
from torch import Tensor

from rllib_parse.core.family import Family
from rllib_parse.core.packed import Packed
from rllib_parse.core.task import BaseTask
from rllib_parse.core.unpacking import spaces_of
from rllib_parse.nn.interface import Batch, Memory, Model, Scores
from rllib_parse.nn.modelv2 import EncoderModelV2
from rllib_parse.nn.rllib_options import RLlibModelOptions
from rllib_parse.nn.transfer import Arrays, Preparing
from rllib_parse.utils.errors import InputError

Observations = dict[str, Tensor]  # Gymnasium's, each with a first axis of states.
ROWS_AT_ONCE = 2**18  # With no gradient, a batch is scored in pieces of this many padded candidates.
NO_STATE = (
    "keeps a state between steps, which is not carried here. An observation holds the whole episode so far, "
    "so run the recurrence over its rows"
)


class RLlibModel(Model):
    """The base of the wrappers. `network` is the user's model."""

    has_learned_buffers = True

    def __init__(self, network_class: type, task: BaseTask, options: Any) -> None:
        super().__init__()
        self._recipe = network_class, task, options
        self.name, self.boxes = options.encoder, options.observation_boxes
        self.network = self._build_network(network_class, task, options)
        self.is_portable = getattr(self.network, "is_portable", False) or task.family.shows_grammar(
            self.boxes
        )

    def __deepcopy__(self, memo: dict) -> Self:
        """Builds a new one. A ModelV2 keeps its last outputs, which torch refuses to copy."""
        with torch.random.fork_rng(devices=[]):
            twin = type(self)(*self._recipe).to(self.device)
        twin.load_state_dict(self.state_dict())
        return twin.train(self.training)

    def custom_loss(self, loss: Tensor, columns: Mapping[str, Any]) -> tuple[Tensor, Mapping[str, Any]]:
        if not isinstance(self.network, TorchModelV2):
            return loss, {}
        losses = self.network.custom_loss([loss], columns)
        return torch.stack([part.sum() for part in force_list(losses)]).sum(), self.network.metrics()

    def _build_network(self, network_class: type, task: BaseTask, options: Any) -> Any:
        """Builds a ModelV2, as RLlib's catalogue does."""
        custom_model_config = copy.deepcopy(options.custom_model_config)
        if issubclass(network_class, EncoderModelV2):
            custom_model_config |= {
                "task": task,
                **options.model_dump(exclude={*RLlibModelOptions.model_fields}),
            }
        observation_space, action_space = spaces_of(self.boxes)
        config = MODEL_DEFAULTS | {"_disable_preprocessor_api": True} | options.modelv2_config
        config |= {"custom_model": network_class, "custom_model_config": custom_model_config}
        if config["use_lstm"] or config["use_attention"]:
            raise InputError(f"with use_lstm or use_attention, {self.name} {NO_STATE}")
        if config["custom_action_dist"]:
            raise InputError("custom_action_dist is not used here: actions are drawn from a masked softmax")
        if config["_disable_preprocessor_api"]:  # Models that were written for flat observations look here.
            observation_space.original_space = copy.copy(observation_space)  # type: ignore[attr-defined]
        else:
            observation_space = get_preprocessor(observation_space)(observation_space).observation_space
        network = ModelCatalog.get_model_v2(
            observation_space, action_space, int(action_space.n), config, "torch"
        )
        if len(network.get_initial_state()):
            raise InputError(f"{self.name} {NO_STATE}")
        if others := network.view_requirements.keys() - {SampleBatch.OBS}:
            raise InputError(f"{self.name} asks to see {others.pop()!r}, and only the observation is given")
        return network


class PaddedModel(RLlibModel, Preparing):
    """Gives the network Gymnasium's observations, and keeps its scores of the licensed actions."""

    def __init__(self, network_class: type, task: BaseTask, options: Any) -> None:
        super().__init__(network_class, task, options)
        self.task, self.input_key = task, "padded"  # A target network shares the padded batch.
        padding = options.padding or getattr(self.network, "observation_padding", "capacity")
        if padding not in ("capacity", "batch"):
            raise InputError(
                f"{self.name}.observation_padding must be 'capacity' or 'batch', not {padding!r}"
            )
        self.trims = padding == "batch"

    def prepare(self, observations: Packed[np.ndarray]) -> Arrays:
        padded = self.task.family.unpack(observations, self.boxes, self.trims, self.task.grammar)
        action_count = padded.observations["action_mask"].shape[1]
        licensed = observations.candidates.group * action_count + padded.actions
        return {"observations": padded.observations, "licensed": licensed}

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        inputs = self.prepared(batch)
        scores, state_values = self._scores(inputs["observations"], values)
        return Scores(scores.flatten().index_select(0, inputs["licensed"]), state_values)

    def score_padded(
        self, observations: Mapping[str, Tensor], family: Family, masked: float, values: bool = True
    ) -> tuple[Tensor, Tensor | None]:
        if self.trims:  # Packing finds the rows that are in use.
            return super().score_padded(observations, family, masked, values)
        scores, state_values = self._scores(dict(observations), values)
        is_masked = observations["action_mask"] == 0
        is_masked &= ~is_masked.all(1, keepdim=True)  # RLlib probes models with observations of zeros.
        return scores.masked_fill(is_masked, masked), state_values

    def _scores(self, observations: Observations, values: bool) -> tuple[Tensor, Tensor | None]:
        """Returns the scores [states, actions], and if asked, the values [states]."""
        states, action_count = observations["action_mask"].shape
        piece = max(1, ROWS_AT_ONCE // action_count)
        if torch.is_grad_enabled() or states <= piece:
            return self._checked_scores(observations, values)
        pieces = [
            self._checked_scores(
                {name: part[first : first + piece] for name, part in observations.items()}, values
            )
            for first in range(0, states, piece)
        ]
        scores, state_values = zip(*pieces, strict=True)
        return torch.cat(scores), torch.cat(state_values) if values else None

    def _checked_scores(self, observations: Observations, values: bool) -> tuple[Tensor, Tensor | None]:
        shape = observations["action_mask"].shape
        try:
            scores, state_values = self._call_network(observations, values)
        except (RuntimeError, IndexError) as error:
            if not (advice := self._advice_on_size(observations)):
                raise
            raise InputError(f"{self.name} failed ({error}). {advice}") from error
        if scores.shape != shape:
            raise InputError(
                f"{self.name} gave scores of shape {list(scores.shape)}, for a mask of {list(shape)}. "
                + self._advice_on_size(observations)
            )
        return scores.float(), None if state_values is None else state_values.float().reshape(shape[0])

    def _advice_on_size(self, observations: Observations) -> str:
        """Says how the observations differ from their space, if they do."""
        for name, box in self.boxes.items():
            if (rows := observations[name].shape[1]) < box.shape[0]:
                return "If it depends on the number of rows, give --padding capacity"
            if rows > box.shape[0]:
                return f"An episode has {rows} rows of {name}, and the model was built for {box.shape[0]}"
        return ""

    def _call_network(self, observations: Observations, values: bool) -> tuple[Tensor, Tensor | None]:
        raise NotImplementedError


class PaddedModelV2(PaddedModel):
    def _call_network(self, observations: Observations, values: bool) -> tuple[Tensor, Tensor | None]:
        inputs: Any = observations
        if not self.network.model_config["_disable_preprocessor_api"]:
            inputs = torch.cat([observations[name].flatten(1).float() for name in sorted(observations)], 1)
        scores, _ = self.network(SampleBatch({SampleBatch.OBS: inputs}, _is_training=self.training))
        try:
            return scores, self.network.value_function() if values else None
        except NotImplementedError:
            raise InputError(f"this algorithm needs values, and {self.name} has no value_function") from None


class PaddedRLModule(PaddedModel):
    def _build_network(self, network_class: type, task: BaseTask, options: Any) -> Any:
        observation_space, action_space = spaces_of(self.boxes)
        network = network_class(
            observation_space=observation_space,
            action_space=action_space,
            inference_only=False,
            model_config=copy.deepcopy(options.custom_model_config),
        )
        if network.is_stateful():
            raise InputError(f"{self.name} {NO_STATE}")
        if isinstance(network, SelfSupervisedLossAPI):
            raise InputError(
                f"{self.name} has a loss of its own: put it in a learner's compute_loss_for_module"
            )
        return network

    def _call_network(self, observations: Observations, values: bool) -> tuple[Tensor, Tensor | None]:
        network, batch = self.network, {Columns.OBS: observations}
        has_values = isinstance(network, ValueFunctionAPI)
        if values and not has_values:
            raise InputError(f"this algorithm needs values, and {self.name} does not have ValueFunctionAPI")
        if isinstance(network, QNetAPI) and not has_values:
            return network.compute_q_values(batch)["qf_preds"], None
        outputs = network.forward_train(batch) if self.training else network.forward_exploration(batch)
        if Columns.ACTION_DIST_INPUTS not in outputs:
            raise InputError(f"{self.name} gave no {Columns.ACTION_DIST_INPUTS!r}, and does not have QNetAPI")
        state_values = network.compute_values(batch, outputs.get(Columns.EMBEDDINGS)) if values else None
        return outputs[Columns.ACTION_DIST_INPUTS], state_values


class PackedModelV2(RLlibModel):
    """Calls an `EncoderModelV2` on packed batches, so that nothing is padded."""

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        return self.network.score(batch, memory, values)


def wrapped(network_class: type, task: BaseTask, options: Any) -> RLlibModel:
    """Builds the network, inside the wrapper that suits its class."""
    if issubclass(network_class, TorchRLModule):
        return PaddedRLModule(network_class, task, options)
    if issubclass(network_class, EncoderModelV2) and network_class.takes_packed_batches():
        return PackedModelV2(network_class, task, options)
    return PaddedModelV2(network_class, task, options)
