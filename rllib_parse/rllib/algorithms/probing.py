"""Probing: DAgger with no oracle, for rewards that say whether each step was right.

Each example is played twice. The first episode is a *search*: it tries actions in the order of the model's
scores until it is rewarded, and remembers what was. The second is one of DAgger's, labelled from that memory.
Only the second is learnt from, and the steps of both count against the budget.
"""

from typing import cast

import numpy as np

from rllib_parse.core.protocol import PackedEnv, Probe, Status, SupportsProbing
from rllib_parse.nn.interface import Model
from rllib_parse.rllib.algorithms.lols import DAgger, DAggerConfig
from rllib_parse.rllib.algorithms.roll_outs import RollIn, SearchCollector, SearchSettings
from rllib_parse.rllib.collector import Collector, CollectorSnapshot, Explore, Rollout
from rllib_parse.rllib.experience import CostedFragment, Fragment
from rllib_parse.rllib.learner import Minibatches
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.public import public


class ProbingCollector(SearchCollector):
    """Alternates in each slot between a search and a labelled episode, on the same example.

    A search is cut when it has nothing left to try, and a labelled episode when the labels run out.
    """

    def __init__(
        self, env: PackedEnv, model: Model, size: int, rng: np.random.Generator, settings: SearchSettings
    ) -> None:
        self._probes: dict[int, Probe] = {}
        self._is_searching = np.zeros(size, bool)
        self._next_costs: dict[int, np.ndarray | None] = {}  # By slot. None if its episode cannot go on.
        super().__init__(env, model, size, rng, settings)

    def collect(self, length: int, explore: Explore, whole_episodes: bool) -> Rollout:
        """Returns a round without the fragments of its searches."""
        rollout = super().collect(length, explore, whole_episodes)
        fragments = [
            fragment for fragment in rollout.fragments if cast(CostedFragment, fragment).weights.any()
        ]
        return rollout._replace(fragments=fragments)

    def reference_costs(self) -> np.ndarray:
        return np.concatenate([cast(np.ndarray, self._next_costs[slot]) for slot in self.slots.tolist()])

    def follows_reference(self, roll_in: RollIn) -> np.ndarray:
        """A search always takes the best-scoring action that costs nothing, as the reference does."""
        return super().follows_reference(roll_in) | self._is_searching

    def step(self, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rewards, statuses = super().step(choices)
        for slot, (reward, status) in enumerate(zip(rewards.tolist(), statuses.tolist(), strict=True)):
            if self._is_searching[slot]:
                self._probes[slot].record(reward)
            if status == Status.RUNNING and not self._prepare_costs(slot):
                statuses[slot] = Status.STEP_LIMIT
                self._is_guided[slot] = True  # That keeps a cut episode out of the training figures.
        return rewards, statuses

    def cut(self, slot: int, terminated: bool) -> CostedFragment:  # type: ignore[override]
        fragment = super().cut(slot, terminated)
        return fragment._replace(weights=0 * fragment.weights) if self._is_searching[slot] else fragment

    def start_episode(self, slot: int) -> None:
        if self._is_searching[slot]:
            self.env.reset(slot, self.env.trajectory(slot).example)
        else:
            super().start_episode(slot)
            self._probes[slot] = cast(SupportsProbing, self.env).probe(slot)
        self._is_searching[slot] = not self._is_searching[slot]
        self._prepare_costs(slot)

    def _prepare_costs(self, slot: int) -> bool:
        """Computes the costs of the slot's state, and returns whether it has any."""
        probe = self._probes[slot]
        self._next_costs[slot] = probe.search_costs() if self._is_searching[slot] else probe.label_costs()
        return self._next_costs[slot] is not None

    def snapshot(self, whole_episodes: bool) -> CollectorSnapshot:
        rewarded = [self._probes[slot].rewarded for slot in self.slots.tolist()]
        return super().snapshot(whole_episodes) | {
            "searching": self._is_searching.tolist(),
            "rewarded": rewarded,
        }

    def resume(self, snapshot: CollectorSnapshot) -> None:
        super().resume(snapshot)
        self._is_searching[:] = snapshot["searching"]
        for slot, rewarded in enumerate(snapshot["rewarded"]):
            self._probes[slot] = cast(SupportsProbing, self.env).probe(slot, rewarded)
            self._prepare_costs(slot)


@public
class ProbingConfig(DAggerConfig):
    """The configuration of `Probing`. It has an attribute for each field of `DAggerOptions`."""

    def check_fits(self, env: PackedEnv, model_kind: type) -> None:
        """Raises `InputError` unless the rewards tell right steps from wrong ones."""
        if not (isinstance(env, SupportsProbing) and env.rewards_show_target):
            raise InputError(
                "probing needs rewards that say whether each step was right, as the chart's do with "
                "--target gold"
            )
        if self.reference != "optimal":
            raise InputError("probing imitates the steps that were rewarded, so it takes no --reference")

    def collector(self, env: PackedEnv, model: Model, rng: np.random.Generator) -> Collector:
        return ProbingCollector(env, model, self.num_envs_per_env_runner, rng, self.search_settings)


@public
class Probing(DAgger):
    """DAgger on labels that the agent finds from its rewards. Build it from a `ProbingConfig`."""

    config_class = ProbingConfig

    def minibatches(self, fragments: list[Fragment], new_steps: int) -> Minibatches:
        """Splits a round as DAgger does. A round that has only searched gives no minibatch."""
        return super().minibatches(fragments, new_steps) if fragments else []
