"""`EncoderModelV2`, which presents an `Encoder` to RLlib as a `TorchModelV2`."""

from collections.abc import Mapping
from typing import ClassVar

from gymnasium import spaces
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from ray.rllib.utils.torch_utils import FLOAT_MIN
from torch import Tensor, nn

from rllib_parse.core.options import nearest
from rllib_parse.nn.interface import Batch, Encoder, Memory, Scores, pad_scores, to_numpy
from rllib_parse.nn.rllib_options import options_class_for
from rllib_parse.nn.scorer import CandidateScorer
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.public import public
from rllib_parse.utils.types import Settings


@public
class EncoderModelV2(TorchModelV2, nn.Module):
    """A `TorchModelV2` that scores the legal actions with one of our encoders, and masks the others.

    Both RLlib's algorithms and ours can train it. A subclass sets `encoder_class`, and may override `score`.
    Our algorithms call `score` with packed batches. If a subclass overrides `forward` or `value_function`,
    they call those instead, with padded batches, which is slower.

    Args:
        obs_space: The environment's observation space.
        action_space: The environment's action space.
        num_outputs: The number of actions.
        model_config: RLlib's `model` dict. Its `custom_model_config` holds the `task`, which our algorithms
            add themselves, and any of the encoder's options, such as `hidden_size`.
        name: RLlib's name for the model.
        **settings: The entries of `custom_model_config`, which RLlib also passes as keywords.

    Raises:
        InputError: If the task is missing, or a setting is unknown or invalid.

    Attributes:
        encoder_class: The `Encoder` subclass to build.
        task: The task that the model was built for.
        options: The validated model options.
        scorer: The encoder, with the heads for scores and values.
    """

    encoder_class: ClassVar[type[Encoder]]

    def __init__(
        self,
        obs_space: spaces.Space,
        action_space: spaces.Space,
        num_outputs: int,
        model_config: Settings,
        name: str,
        **settings: object,
    ) -> None:
        nn.Module.__init__(self)
        TorchModelV2.__init__(self, obs_space, action_space, num_outputs, model_config, name)
        custom_model_config = model_config["custom_model_config"]
        if "task" not in custom_model_config:
            raise InputError(
                f"{type(self).__name__} needs the task's grammar: put task in custom_model_config"
            )
        self.task = custom_model_config["task"]
        options_class = options_class_for(self.task.family, type(self))
        fields = options_class.model_fields
        unknown_names = settings.keys() - {"task", *fields}
        # A subclass that defines a constructor may take further settings.
        if unknown_names and type(self).__init__ is EncoderModelV2.__init__:
            setting = unknown_names.pop()
            raise InputError(
                f"unknown setting {setting!r} of the model; the nearest is {nearest(setting, fields)!r}"
            )
        known_settings = {key: value for key, value in custom_model_config.items() if key in fields}
        self.options = options_class.checked({"encoder": type(self).__name__, **known_settings})
        self.scorer = CandidateScorer(self.encoder_class(self.task.grammar, self.options), self.options)
        self.is_portable = self.scorer.is_portable

    @classmethod
    def takes_packed_batches(cls) -> bool:
        """Returns whether `score` can stand in for `forward` and `value_function`: neither is overridden."""
        return cls.forward is EncoderModelV2.forward and cls.value_function is EncoderModelV2.value_function

    def score(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        """Scores a packed batch.

        Args:
            batch: The observations.
            memory: A cache of earlier steps while our algorithms act, and otherwise None.
            values: Whether to compute the states' values too.

        Returns:
            The scores [candidates], and the values [states] or None.
        """
        return self.scorer(batch, memory, values)

    def forward(
        self, input_dict: Mapping[str, Mapping[str, Tensor]], state: list[Tensor], seq_lens: Tensor | None
    ) -> tuple[Tensor, list[Tensor]]:
        """Scores a batch of padded observations, as RLlib's ModelV2 API requires.

        Args:
            input_dict: Holds under "obs" the entries of the observation space, each [states, ...].
            state: RLlib's recurrent state, which is not used: an observation holds the whole episode so far.
            seq_lens: Not used.

        Returns:
            The scores [states, actions], and `state`. Illegal actions score exactly RLlib's `FLOAT_MIN`,
            which its exploration takes to mean that they are masked.
        """
        packed, mask = self.task.family.pack(to_numpy(input_dict["obs"]))
        scores, self._values = self.score(self.scorer.tensors(packed), values=True)
        return pad_scores(scores, mask, FLOAT_MIN), state

    def value_function(self) -> Tensor | None:
        """Returns the values [states] of the batch that `forward` saw last."""
        return self._values
