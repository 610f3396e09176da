"""Rounds of whole episodes, for rewards that come only at the end."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from rllib_parse.core.packed import Rows
from rllib_parse.core.protocol import PackedEnv, Status
from rllib_parse.models.groups import best_choices, chosen_log_probabilities, sampled_choices
from rllib_parse.models.interface import Model
from rllib_parse.training.engine.collector import Collector, Explore, Rollout
from rllib_parse.training.engine.experience import Fragment, OffPolicyFragment

FEWEST_EXAMPLES = 100  # However low a round's `longest` is, it draws from this many of the shortest.


@dataclass(frozen=True)
class Round:
    """What a round plays. It is an `Explore`, which is how a schedule reaches the runners."""

    samples: int  # The episodes of each example.
    longest: float = math.inf  # In words.
    is_greedy: bool = False

    def __call__(
        self, scores: np.ndarray, candidates: Rows[np.ndarray], stream: np.random.Generator
    ) -> np.ndarray:
        if self.is_greedy:
            return best_choices(scores, candidates)
        return sampled_choices(scores, candidates, stream)


class WholeCollector(Collector):
    """Each slot plays one episode a round. The fragments of one example stand together."""

    def __init__(
        self, env: PackedEnv, model: Model, size: int, stream: np.random.Generator, is_off_policy: bool
    ) -> None:
        super().__init__(env, model, size, stream)
        self.is_off_policy = is_off_policy
        lengths = np.array([len(example.words) for example in env.task.examples])[list(env.examples)]
        order = lengths.argsort(kind="stable")
        self._lengths, self._shortest_first = lengths[order], np.array(env.examples)[order]

    def collect(self, length: int, explore: Explore, whole_episodes: bool) -> Rollout:
        assert isinstance(explore, Round)
        live = self._start(explore)
        ends = np.zeros(len(live), np.int64)
        slots, rewards, log_probabilities = [], [], []
        while len(live):
            scores, observations = self.actor.scores(live)
            choices = explore(scores, observations.candidates, self.stream)
            if self.is_off_policy:
                log_probabilities.append(chosen_log_probabilities(scores, observations.candidates, choices))
            earned, statuses = self.env.step(live, choices)
            slots.append(live)
            rewards.append(earned)
            ends[live], live = statuses, live[statuses == Status.RUNNING]
        slot_of = np.concatenate(slots)
        order, stops = slot_of.argsort(kind="stable"), np.bincount(slot_of).cumsum()[:-1]

        def by_episode(by_step: list[np.ndarray]) -> list[np.ndarray]:
            return np.split(np.concatenate(by_step, dtype=np.float32)[order], stops)

        played = range(len(ends))
        fields = map(self.env.trajectory, played), by_episode(rewards), (ends < Status.STEP_LIMIT).tolist()
        fragments: list[Any] = list(
            map(OffPolicyFragment, *fields, by_episode(log_probabilities))
            if self.is_off_policy
            else map(Fragment, *fields)
        )
        return Rollout(fragments, list(map(self.env.metrics, played)), len(slot_of))

    def _start(self, plan: Round) -> np.ndarray:
        """Returns the slots that play."""
        offered = self._shortest_first[
            : max(self._lengths.searchsorted(plan.longest, "right"), FEWEST_EXAMPLES)
        ]
        drawn = offered[self.stream.integers(len(offered), size=len(self.slots) // plan.samples)]
        for slot, example in enumerate(drawn.repeat(plan.samples).tolist()):
            self.env.reset(slot, example)
        self.actor.model.eval()
        self.actor.memory.forget()
        return self.slots[: len(drawn) * plan.samples]

    def _restart(self, slots: list[int]) -> None:
        """No episode outlasts its round."""

    def snapshot(self, whole_episodes: bool) -> dict[str, Any]:
        return {"episodes": [], "rewards": [], "stream": self.stream.bit_generator.state, "memory": None}
