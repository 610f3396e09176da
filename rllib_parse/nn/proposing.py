"""The interface of an action proposer, with which a model plays with no list of candidates."""

from collections.abc import Mapping
from typing import ClassVar, Protocol, runtime_checkable

from torch import Tensor, nn

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.core.protocol import PackedEnv, Player
from rllib_parse.core.task import BaseTask
from rllib_parse.nn.interface import Batch, Model


class ActionProposer(nn.Module):
    """A network that learns which actions are licensed. A model holds it, and it is trained with the model.

    Attributes:
        env_keywords: Keywords for the environments in which it plays.
    """

    env_keywords: ClassVar[Mapping[str, object]] = {}

    def loss(self, batch: Batch) -> Tensor:
        """Returns its loss on a minibatch, as a scalar. The batch's candidates are the labels."""
        raise NotImplementedError

    def check_rules(self, rules: dict[str, object]) -> None:
        """Raises `InputError` if it cannot play in an environment with these keywords."""

    def player(self, model: Model, env: PackedEnv) -> Player:
        """Returns a greedy player for one batch of episodes, in which `model` scores the proposals."""
        raise NotImplementedError


@runtime_checkable
class ProposesActions(Protocol):
    """A family whose agents can generate their actions."""

    def action_proposer(self, task: BaseTask, options: ModelOptions) -> ActionProposer | None:
        """Builds a proposer with fresh weights, or returns None if the options ask for none."""


def build_proposer(task: BaseTask, options: ModelOptions) -> ActionProposer | None:
    """Builds the proposer that the model's options ask for, or returns None if they ask for none."""
    return task.family.action_proposer(task, options) if isinstance(task.family, ProposesActions) else None


def proposer_of(model: nn.Module) -> ActionProposer | None:
    """Returns the model's proposer, or None if it selects among the candidates."""
    return getattr(model, "action_proposer", None)
