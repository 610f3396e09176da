"""Policy gradients with random restarts, for a model that learns its own reward, as latent trees do.

A `RewardModel` adapts to whatever the policy first does, and then penalises any change, even a good one. So
the budget has up to three phases:

1. Restarts: `searches` short runs from fresh weights, on short examples, with a floor on the entropy.
2. Training, from the best restart's policy and a fresh reward model.
3. Settling, in which the policy is frozen and greedy, and only the reward model learns.
"""

import math
from collections.abc import Collection, Iterable
from copy import deepcopy
from statistics import fmean
from typing import ClassVar, NamedTuple, TypedDict

import torch
from ray.rllib.utils.typing import StateDict
from torch import Tensor

from rllib_parse.core.options import inherited, option
from rllib_parse.core.protocol import PackedEnv
from rllib_parse.nn.building import model_from_config
from rllib_parse.nn.interface import RewardModel
from rllib_parse.nn.weights import numpy_weights
from rllib_parse.rllib.algorithms.a2c import A2C, A2CConfig, A2CLearner, A2COptions
from rllib_parse.rllib.algorithms.ppo import PPOLearner, PPOOptions
from rllib_parse.rllib.array_config import ArrayConfig
from rllib_parse.rllib.collector import Rollout, Round
from rllib_parse.rllib.experience import Batched, Steps
from rllib_parse.rllib.learner import Minibatches
from rllib_parse.rllib.module import Weights
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.public import public

RANKING_FRACTION = 0.25  # Restarts are ranked by the reward model's loss over this last fraction of each.
RESTART_LENGTH_GROWTH = 2.5  # The limit on an example's length grows by this factor over a restart,
SETTLING_LENGTH_GROWTH = 10  # and by this factor over the settling phase.
INITIAL_ENTROPY_FLOOR = 0.3  # In nats. The floor falls to a third of this over a restart.


def _without_restarts(options: "RestartsOptions") -> object:
    return not options.searches and "without --searches"


class RestartsOptions(A2COptions):
    """The options of `--algo restarts`: A2C's, those of the phases, and optionally PPO's."""

    defaults: ClassVar = {"samples": 4}

    searches: int = option(
        0, "The restarts. The policy whose learned reward had the least loss goes on.", ge=0
    )
    search_fraction: float = option(
        0.25, "The budget's share for all the restarts.", idle=_without_restarts, gt=0, lt=1
    )
    search_length: int = option(
        0, "The longest example at a restart's end; 0 for any.", idle=_without_restarts, ge=0
    )
    settle_fraction: float = option(
        0.0, "The last share of the budget, in which the policy is frozen and greedy.", ge=0, le=1
    )
    settle_length: int = option(
        0,
        "The longest example at the end of that; 0 for any.",
        idle=lambda options: not options.settle_fraction and "without --settle-fraction",
        ge=0,
    )
    epochs: int = option(0, "PPO's passes over a round; 0 for A2C's one step.", sets="num_epochs", ge=0)
    clip: float = inherited(PPOOptions, "clip", lambda options: not options.epochs and "without --epochs")


class Phase(NamedTuple):
    """What the schedule prescribes at one point of the budget."""

    restart: int  # The index of the current restart. After the last, the number of restarts.
    restart_progress: float  # The fraction of that restart that is done. After the last, 0.
    plan: Round
    entropy_floor: float = 0.0


class RestartHistory(TypedDict):
    """What the restarts have measured so far, as it is stored in a checkpoint."""

    losses: list[float]  # The reward model's loss in each round that ranks the current restart.
    means: list[float]  # The mean of those, for each finished restart.
    best: Weights  # The policy's weights from the restart with the lowest mean.


@public
class RestartsLearner(PPOLearner):
    """The learner of `Restarts`. Its loss is A2C's, or PPO's if `num_epochs` is above 0."""

    @property
    def phase(self) -> Phase:
        """The schedule's phase in the current round."""
        return self.config.phase(self.progress)

    def prepare_minibatches(self, minibatches: Minibatches, steps_sampled: int) -> Iterable[Batched]:
        """Returns PPO's epochs, or one pass if there are none or the policy is frozen."""
        if self.config.num_epochs and not self.phase.plan.is_greedy:
            return super().prepare_minibatches(minibatches, steps_sampled)
        return A2CLearner.prepare_minibatches(self, minibatches, steps_sampled)

    def loss(self, steps: Steps) -> Tensor:
        """Computes the policy's loss, to which `descend` adds the reward model's.

        Args:
            steps: The minibatch.

        Returns:
            A scalar: A2C's or PPO's loss, or 0 while the policy is frozen.
        """
        if self.phase.plan.is_greedy:
            scores = self.score(steps)  # This pass computes the reward model's loss.
            return scores.candidates.new_zeros(())
        return super().loss(steps)

    def entropy_loss(self, steps: Steps, entropy: Tensor) -> Tensor:
        """Computes A2C's entropy term, plus, during a restart, a penalty for entropy below the floor.

            L = max(0, entropy_floor - entropy / f) - entropy_coeff * entropy

        f is the fraction of steps that had more than one action, since the others have no entropy.

        Args:
            steps: The minibatch.
            entropy: A scalar: the policy's mean entropy over its steps, in nats.

        Returns:
            The term, as a scalar.
        """
        entropy_floor = self.phase.entropy_floor
        if not entropy_floor:
            return super().entropy_loss(steps, entropy)
        has_choice = steps.batch.candidates.sizes[steps.state] > 1
        entropy_per_choice = entropy / has_choice.float().mean().clamp(min=1e-6)
        return (entropy_floor - entropy_per_choice).relu() + super().entropy_loss(steps, entropy)


@public
class RestartsConfig(A2CConfig):
    """The configuration of `Restarts`. It has an attribute for each field of `RestartsOptions`."""

    options_class = RestartsOptions
    default_learner = RestartsLearner

    def phase(self, progress: float) -> Phase:
        """Returns the current restart, the plan of a round, and the floor on the entropy.

        Args:
            progress: The fraction of the budget that has been used.
        """
        if self.searches and progress < self.search_fraction:
            restart, restart_progress = divmod(progress / self.search_fraction * self.searches, 1)
            longest = (self.search_length or math.inf) * RESTART_LENGTH_GROWTH ** (restart_progress - 1)
            entropy_floor = INITIAL_ENTROPY_FLOOR * (1 - restart_progress * 2 / 3)
            return Phase(int(restart), restart_progress, Round(self.samples, longest), entropy_floor)
        if self.settle_fraction and progress >= 1 - self.settle_fraction:
            length_fraction = SETTLING_LENGTH_GROWTH ** ((progress - 1) / self.settle_fraction)
            longest = (self.settle_length or math.inf) * length_fraction
            return Phase(self.searches, 0, Round(samples=1, longest=longest, is_greedy=True))
        return Phase(self.searches, 0, Round(self.samples))

    def round_at(self, progress: float) -> Round:
        return self.phase(progress).plan

    def validate(self) -> None:
        """Checks the settings.

        Raises:
            InputError: If `samples` is 0, or if the phases add up to more than the budget.
        """
        if not self.samples:
            raise InputError("restarts need whole episodes: give --samples above 0")
        if self.searches and self.search_fraction + self.settle_fraction > 1:
            raise InputError("--search-fraction and --settle-fraction add up to more than the budget")
        super().validate()

    def check_fits(self, env: PackedEnv, model_kind: type) -> None:
        """Raises `InputError` unless the model is a `RewardModel`."""
        if not issubclass(model_kind, RewardModel):
            raise InputError("restarts are for a model that learns its reward")


@public
class Restarts(A2C):
    """Policy gradients for a `RewardModel`, from the best of several restarts.

    Build it from a `RestartsConfig`. `RestartsLearner.loss` gives its loss.

    Attributes:
        restarts: The restarts' losses and the best one's policy, which are saved in checkpoints.
    """

    config_class = RestartsConfig

    def setup(self, config: ArrayConfig) -> None:
        super().setup(config)
        self.restarts: RestartHistory = {"losses": [], "means": [], "best": {}}

    def _sample(self) -> list[Rollout]:
        """Ends every restart whose part of the budget is spent, and then samples."""
        while len(self.restarts["means"]) < self.config.phase(self.counters.explored).restart:
            self._end_restart()
        return super()._sample()

    def _after_update(self, losses: list[dict[str, float]]) -> None:
        super()._after_update(losses)
        if self.config.phase(self.counters.explored).restart_progress > 1 - RANKING_FRACTION:
            self.restarts["losses"].append(losses[-1]["reward_loss"])

    def _end_restart(self) -> None:
        """Ranks the current restart, and resets the weights. After the last, it keeps the best policy."""
        history = self.restarts
        model = self.current_model()
        assert isinstance(model, RewardModel)
        local_loss = fmean(history["losses"] or [math.inf])
        local_seed = int(self.rng.integers(2**31))
        # Workers must agree on the best restart, and must begin the next from the same weights.
        mean_loss, seed = self.worker_group.gather(local_loss, local_seed).mean(0).tolist()
        if mean_loss <= min(history["means"], default=math.inf):
            history["best"] = {
                name: array.copy()
                for name, array in numpy_weights(model).items()
                if name.startswith(model.policy_weights)
            }
        history["losses"] = []
        history["means"].append(mean_loss)

        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(seed))
            weights = numpy_weights(model_from_config(self.config.model_settings))
        if len(history["means"]) == self.config.searches:
            weights |= history["best"]
        self.begin_again(weights)

    def extra_metrics(self) -> dict[str, float]:
        """Returns `search_N_loss` for each finished restart that was measured, counting from 1."""
        numbered_losses = enumerate(self.restarts["means"], 1)
        return {f"search_{number}_loss": loss for number, loss in numbered_losses if math.isfinite(loss)}

    def get_state(self, components: str | Collection[str] | None = None, **kwargs: object) -> StateDict:
        state = super().get_state(components, **kwargs)
        if not components:
            state["restarts"] = deepcopy(self.restarts)
        return state

    def set_state(self, state: StateDict) -> None:
        super().set_state(state)
        if "restarts" in state:
            self.restarts = deepcopy(state["restarts"])
