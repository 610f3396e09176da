"""Restarts: policy gradients for a model that learns its reward, as latent trees do.

A `RewardModel` gets used to whatever the policy first does, and then punishes anything better. So a budget
has up to three parts: restarts, each from fresh weights; learning, with the policy of the best restart and a
fresh reward model; and a last part in which the policy is frozen.
"""

import math
from collections.abc import Iterable
from copy import deepcopy
from statistics import fmean
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from rllib_parse.core.options import inherited, option
from rllib_parse.core.protocol import PackedEnv
from rllib_parse.nn.building import model_from_config
from rllib_parse.nn.interface import RewardModel
from rllib_parse.nn.weights import numpy_weights
from rllib_parse.rllib.algorithms.a2c import A2C, A2CConfig, A2CLearner, A2COptions
from rllib_parse.rllib.algorithms.ppo import PPOLearner, PPOOptions
from rllib_parse.rllib.collector import Rollout, Round
from rllib_parse.rllib.experience import Batched, Steps
from rllib_parse.rllib.learner import Minibatches
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.public import public

MEASURED_SHARE = 0.25  # Restarts are ranked by the reward model's loss over this last share of each.
RESTART_GROWTH, FROZEN_GROWTH = 2.5, 10  # Over each, the longest example grows by this factor.
LEAST_ENTROPY = 0.3  # Of a choice, as a restart begins. It falls to a third of this.


def _without_restarts(options: Any) -> object:
    return not options.searches and "without --searches"


class RestartsOptions(A2COptions):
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
        idle=lambda own: not own.settle_fraction and "without --settle-fraction",
        ge=0,
    )
    epochs: int = option(0, "PPO's passes over a round; 0 for A2C's one step.", sets="num_epochs", ge=0)
    clip: float = inherited(PPOOptions, "clip", lambda own: not own.epochs and "without --epochs")


class Phase(NamedTuple):
    restart: int  # From 0. After the restarts, their number.
    within: float  # The share of that restart that is done.
    plan: Round
    least_entropy: float = 0.0


@public
class RestartsLearner(PPOLearner):
    @property
    def phase(self) -> Phase:
        return self.config.phase(self.progress)

    def prepare_minibatches(self, minibatches: Minibatches, steps_sampled: int) -> Iterable[Batched]:
        is_clipped = self.config.num_epochs and not self.phase.plan.is_greedy
        learner_class = PPOLearner if is_clipped else A2CLearner
        return learner_class.prepare_minibatches(self, minibatches, steps_sampled)

    def loss(self, steps: Steps) -> Tensor:
        if self.phase.plan.is_greedy:  # Only the reward model learns.
            return self.score(steps).candidates.new_zeros(())
        return super().loss(steps)

    def entropy_loss(self, steps: Steps, entropy: Tensor) -> Tensor:
        if not (least := self.phase.least_entropy):
            return super().entropy_loss(steps, entropy)
        share_with_choice = (steps.batch.candidates.sizes[steps.state] > 1).float().mean().clamp(min=1e-6)
        return (least - entropy / share_with_choice).relu() + super().entropy_loss(steps, entropy)


@public
class RestartsConfig(A2CConfig):
    options_class, default_learner = RestartsOptions, RestartsLearner

    def phase(self, progress: float) -> Phase:
        if self.searches and progress < self.search_fraction:
            restart, within = divmod(progress / self.search_fraction * self.searches, 1)
            longest = (self.search_length or math.inf) * RESTART_GROWTH ** (within - 1)
            entropy = LEAST_ENTROPY * (1 - within * 2 / 3)
            return Phase(int(restart), within, Round(self.samples, longest), entropy)
        if self.settle_fraction and progress >= 1 - self.settle_fraction:
            growth = FROZEN_GROWTH ** ((progress - 1) / self.settle_fraction)
            return Phase(
                self.searches, 0, Round(1, (self.settle_length or math.inf) * growth, is_greedy=True)
            )
        return Phase(self.searches, 0, Round(self.samples))

    def round_at(self, progress: float) -> Round:
        return self.phase(progress).plan

    def validate(self) -> None:
        if not self.samples:
            raise InputError("restarts need whole episodes: give --samples above 0")
        if self.searches and self.search_fraction + self.settle_fraction > 1:
            raise InputError("--search-fraction and --settle-fraction add up to more than the budget")
        super().validate()

    def check_fits(self, env: PackedEnv, model_kind: type) -> None:
        if not issubclass(model_kind, RewardModel):
            raise InputError("restarts are for a model that learns its reward")


@public
class Restarts(A2C):
    config_class = RestartsConfig

    def setup(self, config: Any) -> None:
        super().setup(config)
        # The running restart's losses, each ended one's mean, and the policy's weights from the best.
        self.restarts: dict[str, Any] = {"losses": [], "means": [], "best": {}}

    def _sample(self) -> list[Rollout]:
        while len(self.restarts["means"]) < self.config.phase(self.counters.explored).restart:
            self._end_restart()
        return super()._sample()

    def _after_update(self, losses: list[dict[str, float]]) -> None:
        super()._after_update(losses)
        if self.config.phase(self.counters.explored).within > 1 - MEASURED_SHARE:
            self.restarts["losses"].append(losses[-1]["reward_loss"])

    def _end_restart(self) -> None:
        restarts, model = self.restarts, self.current_model()
        assert isinstance(model, RewardModel)
        # Workers must keep the same restart, and begin the next from the same weights.
        mean, seed = (
            self.worker_group.gather(fmean(restarts["losses"] or [math.inf]), int(self.rng.integers(2**31)))
            .mean(0)
            .tolist()
        )
        if mean <= min(restarts["means"], default=math.inf):
            own = numpy_weights(model).items()
            restarts["best"] = {
                name: one.copy() for name, one in own if name.startswith(model.policy_weights)
            }
        restarts.update(losses=[], means=[*restarts["means"], mean])
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(seed))
            weights = numpy_weights(model_from_config(self.config.model_settings))
        self.begin_again(
            weights | (restarts["best"] if len(restarts["means"]) == self.config.searches else {})
        )

    def extra_metrics(self) -> dict[str, float]:
        means = enumerate(self.restarts["means"], 1)
        return {f"search_{number}_loss": mean for number, mean in means if math.isfinite(mean)}

    def get_state(self, components: Any = None, **keywords: Any) -> dict[str, Any]:
        state = super().get_state(components, **keywords)
        return state if components else state | {"restarts": deepcopy(self.restarts)}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self.restarts = deepcopy(state.get("restarts", self.restarts))
