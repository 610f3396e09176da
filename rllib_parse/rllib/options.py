"""The options that the algorithms share. Each declares the rest beside its loss."""

from collections.abc import Mapping
from typing import Any, ClassVar

from rllib_parse.core.options import Options, option, traits_of


class LearningOptions(Options):
    defaults: ClassVar[Mapping[str, object]] = {}  # A subclass's own, for the options that it inherits.

    lr: float = option(2e-3, "The learning rate at the start.", gt=0)
    final_lr_fraction: float = option(0.1, "The share of --lr that is left at the end.", ge=0, le=1)
    grad_clip: float = option(1.0, "The largest gradient norm; 0 for no limit.", ge=0)
    envs_per_runner: int = option(
        32, "The episodes that each runner plays at once.", sets="num_envs_per_env_runner", ge=1
    )
    rollout_length: int = option(
        16, "The steps of each of those between updates.", sets="rollout_fragment_length", ge=1
    )
    batch_size: int | None = option(
        None,
        "The steps in one update, over all learners; or else a whole round.",
        sets="minibatch_size",
        ge=1,
    )
    weight_decay: float = option(0.0, "Adam's decoupled weight decay.", ge=0)
    average_fraction: float = option(
        0.0, "Give the policy whose weights are averaged over this last share of the budget.", ge=0, le=1
    )

    @classmethod
    def default_values(cls) -> dict[str, Any]:
        values = {name: field.default for name, field in cls.model_fields.items()}
        for base in reversed(cls.__mro__):
            values |= vars(base).get("defaults", {})
        return values


class ReturnOptions(LearningOptions):
    """For an algorithm that estimates returns."""

    gamma: float = option(0.5, "The discount.", ge=0, le=1)
    td_lambda: float = option(0.0, "The λ of the returns; 0 is one-step TD.", sets="lambda_", ge=0, le=1)


def attribute_of(group: type[Options], name: str) -> str:
    """What an option sets on an RLlib configuration."""
    return traits_of(group.model_fields[name]).sets or name
