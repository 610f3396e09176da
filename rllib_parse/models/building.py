"""From a task and its model options to a model."""

import numpy as np
import torch
from torch import nn

from rllib_parse.core.common_options import TABLE, ModelOptions
from rllib_parse.core.errors import InputError
from rllib_parse.core.options import find_class
from rllib_parse.core.registry import built_in_families
from rllib_parse.core.task import BaseTask
from rllib_parse.models.interface import Encoder, Model
from rllib_parse.models.scorer import CandidateScorer


def model_class(task: BaseTask, name: str) -> type[Encoder | Model]:
    """What `--encoder` names, if it can read the task."""
    own = task.family.encoders()
    if name in own or ":" in name or not any(name in other.encoders() for other in built_in_families()):
        found = find_class(name, own, object, "encoder")
        if not issubclass(found, Encoder | Model):
            raise InputError(
                f"the encoder {name!r} is not a subclass of Encoder or Model, in {Model.__module__}"
            )
        if isinstance(task.grammar, found.reads):
            return found
    kind = "tabular Q-learning" if name == TABLE else f"the encoder {name!r}"
    raise InputError(
        f"{kind} cannot read this environment, which takes {', '.join(own)}. See --env and --encoder"
    )


def build_model(task: BaseTask, options: ModelOptions, word_vectors: np.ndarray | None = None) -> Model:
    """`word_vectors` take the place of the model's own buffers of that name."""
    built = model_class(task, options.encoder)(task.grammar, options)
    model = built if isinstance(built, Model) else CandidateScorer(built, options)
    if word_vectors is not None:
        for buffer in word_vector_buffers(model):
            buffer.copy_(torch.tensor(word_vectors))
    return model


def word_vector_buffers(model: nn.Module) -> list[torch.Tensor]:
    return [buffer for name, buffer in model.named_buffers() if name.endswith("word_vectors")]
