"""What A2C and PPO share for whole episodes: several samples of an example, and searches for structure.

A `RewardModel` gets used to whatever the policy first does, and then punishes anything better. So a budget
may have three parts: searches, each from fresh weights; learning, with the policy of the best search and a
fresh reward model; and settling, in which the policy is fixed.
"""

import math
from copy import deepcopy
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch

from rllib_parse.core.errors import InputError
from rllib_parse.core.protocol import PackedEnv
from rllib_parse.models.interface import Model, RewardModel
from rllib_parse.models.weights import numpy_weights
from rllib_parse.training.engine.array_algorithm import ArrayAlgorithm
from rllib_parse.training.engine.array_config import ArrayConfig
from rllib_parse.training.engine.collector import Collector, Explore, Rollout
from rllib_parse.training.engine.experience import Fragment, step_count
from rllib_parse.training.engine.learner import Minibatches
from rllib_parse.training.engine.module import model_of
from rllib_parse.training.engine.whole_episodes import Round, WholeCollector

JUDGED_SHARE = 0.25  # A search is judged by the reward model's loss over this last share of it.
SEARCH_GROWTH, SETTLE_GROWTH = 2.5, 10  # Over each, the longest example grows by this factor.


class Phase(NamedTuple):
    search: int  # From 0. After the searches, their number.
    within: float  # The share of that search that is done.
    plan: Round
    least_entropy: float = 0.0


class SearchesConfig(ArrayConfig):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class)
        self.samples, self.settle_fraction, self.settle_length = 0, 0.0, 0
        self.searches, self.search_fraction, self.search_length, self.search_entropy = 0, 0.25, 0, 0.3

    def phase(self, progress: float) -> Phase:
        if self.searches and progress < self.search_fraction:
            search, within = divmod(progress / self.search_fraction * self.searches, 1)
            longest = (self.search_length or math.inf) * SEARCH_GROWTH ** (within - 1)
            entropy = self.search_entropy * (1 - within * 2 / 3)
            return Phase(int(search), within, Round(self.samples, longest), entropy)
        if self.settle_fraction and progress >= 1 - self.settle_fraction:
            longest = (self.settle_length or math.inf) * SETTLE_GROWTH ** (
                (progress - 1) / self.settle_fraction
            )
            return Phase(self.searches, 0, Round(1, longest, is_greedy=True))
        return Phase(self.searches, 0, Round(self.samples))

    def validate(self) -> None:
        if (self.searches or self.settle_fraction) and not self.samples:
            raise InputError("--searches and --settle-fraction need whole episodes: give --samples")
        if self.samples > self.num_envs_per_env_runner:
            raise InputError(f"{self.samples} samples of an example need as many --envs-per-runner")
        if self.searches and self.search_fraction + self.settle_fraction > 1:
            raise InputError("--search-fraction and --settle-fraction add up to more than the budget")
        super().validate()

    @property
    def is_on_policy(self) -> bool:
        return self.samples > 0 or super().is_on_policy

    def explorer(self, progress: float) -> Explore:
        return self.phase(progress).plan if self.samples else super().explorer(progress)

    def collector(self, env: PackedEnv, model: Model, stream: np.random.Generator) -> Collector:
        if not self.samples:
            return super().collector(env, model, stream)
        return WholeCollector(env, model, self.num_envs_per_env_runner, stream, self.overlap)


class SearchesAlgorithm(ArrayAlgorithm):
    def setup(self, config: Any) -> None:
        super().setup(config)
        # The running search's losses, each ended one's mean, and the policy's weights from the best.
        self.searched: dict[str, Any] = {"losses": [], "means": [], "best": {}}

    def minibatches(self, fragments: list[Fragment], new_steps: int) -> Minibatches:
        """The samples of one example stay together."""
        if not self.config.samples:
            return super().minibatches(fragments, new_steps)
        samples = self.config.phase(self.counters.explored).plan.samples
        groups = [fragments[first : first + samples] for first in range(0, len(fragments), samples)]
        updates = round(step_count(fragments) / (self.config.minibatch_size or math.inf))
        count = max(1, min(updates, len(groups) // self.learner_count)) * self.learner_count
        return [
            [fragment for group in groups[place % len(groups) :: count] for fragment in group]
            for place in range(count)
        ]

    def _sample(self) -> list[Rollout]:
        while len(self.searched["means"]) < self.config.phase(self.counters.explored).search:
            self._end_search()
        return super()._sample()

    def _learn(self, minibatches: Minibatches) -> None:
        super()._learn(minibatches)
        if self.config.phase(self.counters.explored).within > 1 - JUDGED_SHARE:
            self.searched["losses"].append(self._losses[-1]["reward_loss"])

    def _end_search(self) -> None:
        searched, model = self.searched, self.current_model()
        assert isinstance(model, RewardModel)
        mean = fmean(searched["losses"] or [math.inf])
        if mean <= min(searched["means"], default=math.inf):
            own = numpy_weights(model).items()
            searched["best"] = {
                name: one.copy() for name, one in own if name.startswith(model.policy_weights)
            }
        searched.update(losses=[], means=[*searched["means"], mean])
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(self.stream.integers(2**31)))
            weights = numpy_weights(model_of(self.config.model_settings))
        self.begin_again(
            weights | (searched["best"] if len(searched["means"]) == self.config.searches else {})
        )

    def extra_metrics(self) -> dict[str, float]:
        means = enumerate(self.searched["means"], 1)
        return {f"search_{number}_loss": mean for number, mean in means if math.isfinite(mean)}

    def get_state(self, components: Any = None, **keywords: Any) -> dict[str, Any]:
        state = super().get_state(components, **keywords)
        return state if components else state | {"searched": deepcopy(self.searched)}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self.searched = deepcopy(state.get("searched", self.searched))
