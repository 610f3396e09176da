"""The options that all our algorithms share, and the budget of a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from rllib_parse.core.options import Options, option, traits_of
from rllib_parse.utils.public import public
from rllib_parse.utils.types import Settings

WAIT_MINUTES = 20.0  # The default wait for a new node. One in a cloud must boot, and then install torch.


@dataclass
class Counters:
    """How much training a run has done. Checkpoints store it as JSON."""

    steps: int = 0
    episodes: int = 0
    seconds: float = 0.0
    # The greatest progress so far. Exploration follows it, so that extending the budget does not undo that.
    explored: float = 0.0
    validated: float = 0.0  # The progress at the last validation.


@public
class Budget(NamedTuple):
    """How long to train. It is spent as soon as any one of its limits is reached.

    Schedules, such as those of the learning rate and of exploration, run over the budget, and so fit a run of
    any length.

    Attributes:
        steps: The limit on environment steps, over all runners and workers.
        episodes: The limit on episodes that have ended.
        minutes: The limit on training time, which leaves out validating and saving.
    """

    steps: int | None = None
    episodes: int | None = None
    minutes: float | None = None

    def progress(self, counters: Counters) -> float:
        """Returns the fraction that has been used, from 0 to 1. A budget of nothing is spent at once."""
        usage = (counters.steps, counters.episodes, counters.seconds / 60)
        fractions = [used / limit for used, limit in zip(usage, self, strict=True) if limit]
        return min(1.0, max(fractions, default=1.0))


DEFAULT_BUDGET = Budget(steps=100_000)


class LearningOptions(Options):
    """The options of every algorithm of ours. Each field is a flag, a YAML key and a setting of the config.

    Attributes:
        defaults: A subclass's new defaults for the options that it inherits, by name.
        lr: The learning rate at the start.
        final_lr_fraction: The fraction of `lr` that the rate falls to, linearly, over the budget.
        grad_clip: The largest global norm of the gradient, or 0 for no limit.
        envs_per_runner: The number of episodes that each runner plays at once. On the config it is
            `num_envs_per_env_runner`.
        rollout_length: The steps that each of those takes in a round. On the config it is
            `rollout_fragment_length`.
        batch_size: The steps in one gradient step, over all learners, or None for a whole round. On the
            config it is `minibatch_size`.
        weight_decay: Adam's decoupled weight decay.
        average_fraction: The last fraction of the budget, over which the saved policy's weights are averaged.
    """

    defaults: ClassVar[Mapping[str, object]] = {}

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
    def default_values(cls) -> Settings:
        """Returns each option's default, after applying the `defaults` of this class and of its bases."""
        values = {name: field.default for name, field in cls.model_fields.items()}
        for base in reversed(cls.__mro__):
            values |= vars(base).get("defaults", {})
        return values


class ReturnOptions(LearningOptions):
    """The options of an algorithm that estimates returns.

    Attributes:
        gamma: The discount.
        td_lambda: The λ of the returns, where 0 is one-step TD. On the config it is `lambda_`.
    """

    gamma: float = option(0.5, "The discount.", ge=0, le=1)
    td_lambda: float = option(0.0, "The λ of the returns; 0 is one-step TD.", sets="lambda_", ge=0, le=1)


def config_attribute_of(group: type[Options], name: str) -> str:
    """Returns the name of the attribute that an option sets on an RLlib configuration."""
    return traits_of(group.model_fields[name]).sets or name
