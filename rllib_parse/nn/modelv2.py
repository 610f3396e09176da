"""A `TorchModelV2` around one of our encoders, which either engine trains."""

from typing import Any, ClassVar

from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from ray.rllib.utils.torch_utils import FLOAT_MIN
from torch import Tensor, nn

from rllib_parse.core.options import nearest
from rllib_parse.nn.interface import Batch, Encoder, Memory, Scores, at_actions, on_host
from rllib_parse.nn.model_classes import options_class_of
from rllib_parse.nn.scorer import CandidateScorer
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.public import public


@public
class EncoderModelV2(TorchModelV2, nn.Module):
    """Scores each licensed action from the vectors of `encoder_class`, and masks the rest.

    `custom_model_config` holds the `task`, and any of the encoder's options, such as `hidden_size`. Our own
    algorithms add the task. A subclass may set `encoder_class` or override `score`, and our engine still
    gives it packed batches. If it overrides `forward` or `value_function`, it gets padded ones.
    """

    encoder_class: ClassVar[type[Encoder]]

    def __init__(
        self,
        obs_space: Any,
        action_space: Any,
        num_outputs: int,
        model_config: dict,
        name: str,
        **settings: Any,
    ) -> None:
        nn.Module.__init__(self)
        TorchModelV2.__init__(self, obs_space, action_space, num_outputs, model_config, name)
        custom_model_config = model_config["custom_model_config"]
        if "task" not in custom_model_config:
            raise InputError(
                f"{type(self).__name__} needs the task's grammar: put task in custom_model_config"
            )
        self.task = custom_model_config["task"]
        options_class = options_class_of(self.task.family, type(self))
        fields = options_class.model_fields
        if type(self).__init__ is EncoderModelV2.__init__ and (
            unknown := settings.keys() - {"task", *fields}
        ):
            setting = unknown.pop()
            raise InputError(
                f"unknown setting {setting!r} of the model; the nearest is {nearest(setting, fields)!r}"
            )
        known = {name: value for name, value in custom_model_config.items() if name in fields}
        self.options = options_class.checked({"encoder": type(self).__name__, **known})
        self.scorer = CandidateScorer(self.encoder_class(self.task.grammar, self.options), self.options)
        self.is_portable = self.scorer.is_portable

    @classmethod
    def takes_packed_batches(cls) -> bool:
        return cls.forward is EncoderModelV2.forward and cls.value_function is EncoderModelV2.value_function

    def score(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        """Returns a score for each candidate of a packed batch and, if asked, a value for each state."""
        return self.scorer(batch, memory, values)

    def forward(self, input_dict: Any, state: list, seq_lens: Any) -> tuple[Tensor, list]:
        # Stock exploration takes exactly FLOAT_MIN to mean a masked action.
        packed, mask = self.task.family.pack(on_host(input_dict["obs"]))
        scores, self._values = self.score(self.scorer.tensors(packed), values=True)
        return at_actions(scores, mask, FLOAT_MIN), state

    def value_function(self) -> Tensor | None:
        return self._values
