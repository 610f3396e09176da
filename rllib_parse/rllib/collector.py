"""Rounds of whole episodes, for rewards that come only at the end.

Plays many episodes at once, and cuts them into fragments. It needs no Ray.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rllib_parse.core.packed import Rows
from rllib_parse.core.protocol import PackedEnv, Status
from rllib_parse.nn.groups import best_choices, chosen_log_probabilities, sampled_choices
from rllib_parse.nn.interface import Model
from rllib_parse.nn.policy import Actor
from rllib_parse.rllib.experience import Fragment, OffPolicyFragment

Explore = Callable[[np.ndarray, Rows[np.ndarray], np.random.Generator], np.ndarray]


class Rollout(NamedTuple):
    fragments: list[Fragment]
    episodes: list[dict[str, float]]  # The metrics of those that ended.
    steps: int


class Collector:
    deadline = math.inf  # By `time.perf_counter`. A round that passes it is cut short.

    def __init__(self, env: PackedEnv, model: Model, size: int, stream: np.random.Generator) -> None:
        self.env, self.stream, self.actor = env, stream, Actor(model, env, size)
        self.slots = np.arange(size)
        self._rewards: list[list[float]] = [[] for _ in range(size)]  # Those not yet handed over.
        self._restart(self.slots.tolist())

    def collect(self, length: int, explore: Explore, whole_episodes: bool) -> Rollout:
        """Takes `length` steps in every slot. With `whole_episodes`, unfinished ones are held back."""
        self.actor.model.eval()
        if not whole_episodes:
            # The weights have changed. Replayed episodes are off-policy anyway, and skip this re-reading.
            self.actor.memory.forget()
        fragments, episodes, taken = [], [], 0
        while taken < length and not (taken and time.perf_counter() > self.deadline):
            taken += 1
            rewards, statuses = self.env.step(self.slots, self.choose(explore))
            for kept, reward in zip(self._rewards, rewards.tolist(), strict=True):
                kept.append(reward)
            ended = np.flatnonzero(statuses).tolist()
            fragments += [self.cut(slot, Status(statuses[slot]).terminated) for slot in ended]
            episodes += [self.ended_metrics(slot) for slot in ended]
            self._restart(ended)
        if not whole_episodes:
            fragments += [self.cut(slot, False) for slot, kept in enumerate(self._rewards) if kept]
        return Rollout(fragments, episodes, taken * len(self.slots))

    def choose(self, explore: Explore) -> np.ndarray:
        scores, observations = self.actor.scores(self.slots)
        return explore(scores, observations.candidates, self.stream)

    def ended_metrics(self, slot: int) -> dict[str, float]:
        return self.env.metrics(slot)

    def cut(self, slot: int, terminated: bool) -> Fragment:
        """Hands over the slot's steps since its last fragment."""
        trajectory, rewards = self.env.trajectory(slot), np.array(self._rewards[slot], np.float32)
        self._rewards[slot] = []
        return Fragment(
            trajectory._replace(first=len(trajectory.choices) - len(rewards)), rewards, terminated
        )

    def snapshot(self, whole_episodes: bool) -> dict[str, Any]:
        """All that later rounds depend on, as plain values. Only whole episodes keep their memory."""
        return {
            "episodes": [self.env.trajectory(slot)[:2] for slot in self.slots.tolist()],
            "rewards": [list(kept) for kept in self._rewards],
            "stream": self.stream.bit_generator.state,
            "memory": self.actor.memory.to_arrays() if whole_episodes else None,
        }

    def resume(self, snapshot: dict[str, Any]) -> None:
        for slot, (example, choices) in enumerate(snapshot["episodes"]):
            self.env.reset(slot, example)
            for choice in choices.tolist():
                self.env.step_one(slot, choice)
        self._rewards = [list(kept) for kept in snapshot["rewards"]]
        self.stream.bit_generator.state = snapshot["stream"]
        if snapshot["memory"] and self.actor.model.device.type == "cpu":
            self.actor.memory.load_arrays(snapshot["memory"])

    def _restart(self, slots: list[int]) -> None:
        for slot in slots:
            self.env.reset(slot, self.env.examples[int(self.stream.integers(len(self.env.examples)))])
        if slots:
            self.actor.memory.forget(slots)


class OffPolicyCollector(Collector):
    """It also keeps each choice's log-probability, which a learner with newer weights cannot work out."""

    def __init__(self, env: PackedEnv, model: Model, size: int, stream: np.random.Generator) -> None:
        super().__init__(env, model, size, stream)
        self._log_probabilities: list[list[float]] = [[] for _ in range(size)]

    def choose(self, explore: Explore) -> np.ndarray:
        scores, observations = self.actor.scores(self.slots)
        choices = explore(scores, observations.candidates, self.stream)
        found = chosen_log_probabilities(scores, observations.candidates, choices)
        for kept, value in zip(self._log_probabilities, found.tolist(), strict=True):
            kept.append(value)
        return choices

    def cut(self, slot: int, terminated: bool) -> OffPolicyFragment:  # type: ignore[override]
        kept, self._log_probabilities[slot] = self._log_probabilities[slot], []
        return OffPolicyFragment(*super().cut(slot, terminated), np.array(kept, np.float32))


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
