"""Wraps a user's `TorchModelV2` or `TorchRLModule` as a `Model`, so that it works wherever ours do.

This file imports RLlib, so it is itself imported only when such a class is named.
"""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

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

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.core.family import Family
from rllib_parse.core.packed import Packed
from rllib_parse.core.task import BaseTask
from rllib_parse.core.unpacking import BoxSpec, spaces_of
from rllib_parse.nn.interface import Batch, Memory, Model, Scores
from rllib_parse.nn.modelv2 import EncoderModelV2
from rllib_parse.nn.proposing import proposer_of
from rllib_parse.nn.rllib_options import RLlibModelOptions
from rllib_parse.nn.transfer import Arrays, Preparing
from rllib_parse.utils.errors import InputError

if TYPE_CHECKING:

    class WrapperOptions(RLlibModelOptions, ModelOptions):
        """The type of a wrapped model's options, whose class `options_class_for` creates at run time."""

        observation_boxes: dict[str, BoxSpec]


Observations = dict[str, Tensor]  # The entries of a Gymnasium observation, each [states, ...].
MAX_PADDED_ACTIONS = 2**18  # Without gradients, a batch is scored in chunks of this many, to bound memory.
STATEFUL_MESSAGE = (
    "keeps a state between steps, which is not carried here. An observation holds the whole episode so far, "
    "so run the recurrence over its rows"
)


class RLlibModel(Model):
    """The base class of the wrappers. It holds the user's model as `network`."""

    has_learned_buffers = True

    def __init__(self, network_class: type, task: BaseTask, options: "WrapperOptions") -> None:
        super().__init__()
        self._constructor_arguments = network_class, task, options
        self.name = options.encoder
        self.boxes = options.observation_boxes
        self.network = self._build_network(network_class, task, options)
        claims_portable = getattr(self.network, "is_portable", False)
        self.is_portable = claims_portable or task.family.shows_grammar(self.boxes)

    def __deepcopy__(self, memo: dict) -> Self:
        """Copies by building anew, since a ModelV2 keeps its last outputs, which torch cannot deep-copy."""
        with torch.random.fork_rng(devices=[]):
            clone = type(self)(*self._constructor_arguments).to(self.device)
        if proposer := proposer_of(self):
            clone.action_proposer = copy.deepcopy(proposer)
        clone.load_state_dict(self.state_dict())
        return clone.train(self.training)

    def custom_loss(self, loss: Tensor, columns: Mapping[str, Any]) -> tuple[Tensor, Mapping[str, Any]]:
        """Returns the loss after a ModelV2's `custom_loss`, and the ModelV2's metrics."""
        if not isinstance(self.network, TorchModelV2):
            return loss, {}
        losses = self.network.custom_loss([loss], columns)
        return torch.stack([part.sum() for part in force_list(losses)]).sum(), self.network.metrics()

    def _build_network(self, network_class: type, task: BaseTask, options: "WrapperOptions") -> TorchModelV2:
        """Builds a ModelV2 through RLlib's `ModelCatalog`, and refuses features that are not supported."""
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
            raise InputError(f"with use_lstm or use_attention, {self.name} {STATEFUL_MESSAGE}")
        if config["custom_action_dist"]:
            raise InputError("custom_action_dist is not used here: actions are drawn from a masked softmax")
        if config["_disable_preprocessor_api"]:
            # A model that was written for flattened observations looks for the Dict space here.
            observation_space.original_space = copy.copy(observation_space)  # type: ignore[attr-defined]
        else:
            observation_space = get_preprocessor(observation_space)(observation_space).observation_space
        network = ModelCatalog.get_model_v2(
            observation_space, action_space, int(action_space.n), config, "torch"
        )
        if len(network.get_initial_state()):
            raise InputError(f"{self.name} {STATEFUL_MESSAGE}")
        if extra_views := network.view_requirements.keys() - {SampleBatch.OBS}:
            raise InputError(
                f"{self.name} asks to see {extra_views.pop()!r}, and only the observation is given"
            )
        return network


class PaddedModel(RLlibModel, Preparing):
    """Wraps a network that takes padded Gymnasium observations and scores every action.

    It pads each packed batch, and picks the legal actions' scores out of the result. With `trims`, a batch is
    padded only to its largest observation, and not to the size of the observation space.
    """

    def __init__(self, network_class: type, task: BaseTask, options: "WrapperOptions") -> None:
        super().__init__(network_class, task, options)
        self.task = task
        self.input_key = "padded"  # A fixed key lets a target network, which is built anew, share the batch.
        padding = options.padding or getattr(self.network, "observation_padding", "capacity")
        if padding not in ("capacity", "batch"):
            raise InputError(
                f"{self.name}.observation_padding must be 'capacity' or 'batch', not {padding!r}"
            )
        self.trims = padding == "batch"

    def prepare(self, observations: Packed[np.ndarray]) -> Arrays:
        """Pads the observations, and finds each candidate in the flattened [states, actions] scores."""
        padded = self.task.family.unpack(observations, self.boxes, self.trims, self.task.grammar)
        action_count = padded.observations["action_mask"].shape[1]
        legal_indices = observations.candidates.group * action_count + padded.actions
        return {"observations": padded.observations, "legal_indices": legal_indices}

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        inputs = self.prepared(batch)
        scores, state_values = self._scores(inputs["observations"], values)
        return Scores(scores.flatten().index_select(0, inputs["legal_indices"]), state_values)

    def score_padded(
        self, observations: Mapping[str, Tensor], family: Family, masked: float, values: bool = True
    ) -> tuple[Tensor, Tensor | None]:
        if self.trims:  # Packing the batch and padding it again drops the rows that are not in use.
            return super().score_padded(observations, family, masked, values)
        scores, state_values = self._scores(dict(observations), values)
        is_masked = observations["action_mask"] == 0
        # RLlib probes a model with all-zero observations, whose actions must not all be masked.
        is_masked &= ~is_masked.all(1, keepdim=True)
        return scores.masked_fill(is_masked, masked), state_values

    def _scores(self, observations: Observations, values: bool) -> tuple[Tensor, Tensor | None]:
        """Returns the scores [states, actions], and if asked, the values [states]."""
        state_count, action_count = observations["action_mask"].shape
        chunk_size = max(1, MAX_PADDED_ACTIONS // action_count)
        if torch.is_grad_enabled() or state_count <= chunk_size:
            return self._checked_scores(observations, values)
        chunks = [
            {name: tensor[start : start + chunk_size] for name, tensor in observations.items()}
            for start in range(0, state_count, chunk_size)
        ]
        scores, state_values = zip(*(self._checked_scores(chunk, values) for chunk in chunks), strict=True)
        return torch.cat(scores), torch.cat(state_values) if values else None

    def _checked_scores(self, observations: Observations, values: bool) -> tuple[Tensor, Tensor | None]:
        """Calls the network, and explains a failure that the size of the observations may have caused."""
        shape = observations["action_mask"].shape
        try:
            scores, state_values = self._call_network(observations, values)
        except (RuntimeError, IndexError) as error:
            if not (hint := self._size_hint(observations)):
                raise
            raise InputError(f"{self.name} failed ({error}). {hint}") from error
        if scores.shape != shape:
            raise InputError(
                f"{self.name} gave scores of shape {list(scores.shape)}, for a mask of {list(shape)}. "
                + self._size_hint(observations)
            )
        return scores.float(), None if state_values is None else state_values.float().reshape(shape[0])

    def _size_hint(self, observations: Observations) -> str:
        """Returns a hint if the observations have more or fewer rows than their space, and otherwise ""."""
        for name, box in self.boxes.items():
            if (rows := observations[name].shape[1]) < box.shape[0]:
                return "If it depends on the number of rows, give --padding capacity"
            if rows > box.shape[0]:
                return f"An episode has {rows} rows of {name}, and the model was built for {box.shape[0]}"
        return ""

    def _call_network(self, observations: Observations, values: bool) -> tuple[Tensor, Tensor | None]:
        """Returns the network's scores [states, actions] and, if asked, its values."""
        raise NotImplementedError


class PaddedModelV2(PaddedModel):
    """Wraps a `TorchModelV2`, which takes either a dict of observations or their flattened form."""

    def _call_network(self, observations: Observations, values: bool) -> tuple[Tensor, Tensor | None]:
        inputs: Observations | Tensor = observations
        if not self.network.model_config["_disable_preprocessor_api"]:
            inputs = torch.cat([observations[name].flatten(1).float() for name in sorted(observations)], 1)
        scores, _ = self.network(SampleBatch({SampleBatch.OBS: inputs}, _is_training=self.training))
        try:
            return scores, self.network.value_function() if values else None
        except NotImplementedError:
            raise InputError(f"this algorithm needs values, and {self.name} has no value_function") from None


class PaddedRLModule(PaddedModel):
    """Wraps a `TorchRLModule`, which returns either logits or Q-values."""

    def _build_network(self, network_class: type, task: BaseTask, options: "WrapperOptions") -> TorchRLModule:
        observation_space, action_space = spaces_of(self.boxes)
        network = network_class(
            observation_space=observation_space,
            action_space=action_space,
            inference_only=False,
            model_config=copy.deepcopy(options.custom_model_config),
        )
        if network.is_stateful():
            raise InputError(f"{self.name} {STATEFUL_MESSAGE}")
        if isinstance(network, SelfSupervisedLossAPI):
            raise InputError(
                f"{self.name} has a loss of its own: put it in a learner's compute_loss_for_module"
            )
        return network

    def _call_network(self, observations: Observations, values: bool) -> tuple[Tensor, Tensor | None]:
        network = self.network
        batch = {Columns.OBS: observations}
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
    """Wraps an `EncoderModelV2`, and gives it packed batches, so that nothing is padded."""

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        return self.network.score(batch, memory, values)


def build_rllib_model(network_class: type, task: BaseTask, options: "WrapperOptions") -> RLlibModel:
    """Builds the network, inside the wrapper that suits its class."""
    if issubclass(network_class, TorchRLModule):
        return PaddedRLModule(network_class, task, options)
    if issubclass(network_class, EncoderModelV2) and network_class.takes_packed_batches():
        return PackedModelV2(network_class, task, options)
    return PaddedModelV2(network_class, task, options)
