"""Collectors, which play many episodes at once and cut them into fragments. They need no Ray.

`Collector` takes a fixed number of steps in each slot. `WholeCollector` plays whole episodes, for rewards
that come only at the end.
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

# An exploration rule. It takes the scores [candidates], the candidates and a generator, and returns a choice
# for each state.
Explore = Callable[[np.ndarray, Rows[np.ndarray], np.random.Generator], np.ndarray]
# What a collector's later rounds depend on, as plain data for a checkpoint. A subclass may add keys.
CollectorSnapshot = dict[str, Any]

MIN_EXAMPLES = 100  # However low a `Round`'s `longest` is, it draws from this many of the shortest examples.


class Rollout(NamedTuple):
    """What one collector sampled in one round."""

    fragments: list[Fragment]
    episodes: list[dict[str, float]]  # The metrics of each episode that ended.
    steps: int


class Collector:
    """Plays an episode in each of `size` slots, and starts a random example whenever one ends.

    Attributes:
        deadline: The value of `time.perf_counter` after which a round is cut short.
    """

    deadline = math.inf

    def __init__(self, env: PackedEnv, model: Model, size: int, rng: np.random.Generator) -> None:
        self.env = env
        self.rng = rng
        self.actor = Actor(model, env, size)
        self.slots = np.arange(size)
        self._rewards: list[list[float]] = [[] for _ in range(size)]  # By slot, since its last fragment.
        self._start_episodes(self.slots.tolist())

    def collect(self, length: int, explore: Explore, whole_episodes: bool) -> Rollout:
        """Takes `length` steps in every slot, or fewer if the deadline passes, but always at least one.

        With `whole_episodes`, an episode's steps are held back until it ends.
        """
        self.actor.model.eval()
        if not whole_episodes:
            # The encoder's memory came from older weights. Replay is off-policy anyway, and so can keep it.
            self.actor.memory.forget()
        fragments: list[Fragment] = []
        episodes: list[dict[str, float]] = []
        steps_per_slot = 0
        while steps_per_slot < length:
            steps_per_slot += 1
            rewards, statuses = self.step(self.choose(explore))
            for slot_rewards, reward in zip(self._rewards, rewards.tolist(), strict=True):
                slot_rewards.append(reward)
            ended_slots = np.flatnonzero(statuses).tolist()
            fragments += [self.cut(slot, Status(statuses[slot]).terminated) for slot in ended_slots]
            episodes += [self.ended_metrics(slot) for slot in ended_slots]
            self._start_episodes(ended_slots)
            if time.perf_counter() > self.deadline:
                break
        if not whole_episodes:
            fragments += [self.cut(slot, False) for slot, pending in enumerate(self._rewards) if pending]
        return Rollout(fragments, episodes, steps_per_slot * len(self.slots))

    def choose(self, explore: Explore) -> np.ndarray:
        """Returns the next choice in each slot."""
        scores, observations = self.actor.scores(self.slots)
        return explore(scores, observations.candidates, self.rng)

    def step(self, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Takes a choice in each slot, and returns the rewards and the statuses."""
        return self.env.step(self.slots, choices)

    def start_episode(self, slot: int) -> None:
        """Starts an episode in the slot, on a random example."""
        self.env.reset(slot, self.env.examples[int(self.rng.integers(len(self.env.examples)))])

    def ended_metrics(self, slot: int) -> dict[str, float]:
        """Returns the metrics of the episode that has just ended in the slot."""
        return self.env.metrics(slot)

    def cut(self, slot: int, terminated: bool) -> Fragment:
        """Returns the slot's steps since its last fragment, and begins the next one."""
        trajectory = self.env.trajectory(slot)
        rewards = np.array(self._rewards[slot], np.float32)
        self._rewards[slot] = []
        first_step = len(trajectory.choices) - len(rewards)
        return Fragment(trajectory._replace(first=first_step), rewards, terminated)

    def snapshot(self, whole_episodes: bool) -> CollectorSnapshot:
        """Returns the state for `resume`.

        That is each slot's example, choices and pending rewards, and the generator's state. The encoder's
        memory outlasts a round only with `whole_episodes`, and so is saved only then.
        """
        return {
            "episodes": [self.env.trajectory(slot)[:2] for slot in self.slots.tolist()],
            "rewards": [list(slot_rewards) for slot_rewards in self._rewards],
            "stream": self.rng.bit_generator.state,
            "memory": self.actor.memory.to_arrays() if whole_episodes else None,
        }

    def resume(self, snapshot: CollectorSnapshot) -> None:
        """Restores a snapshot, by replaying each slot's choices."""
        for slot, (example, choices) in enumerate(snapshot["episodes"]):
            self.env.reset(slot, example)
            for choice in choices.tolist():
                self.env.step_one(slot, choice)
        self._rewards = [list(slot_rewards) for slot_rewards in snapshot["rewards"]]
        self.rng.bit_generator.state = snapshot["stream"]
        if snapshot["memory"] and self.actor.model.device.type == "cpu":
            self.actor.memory.load_arrays(snapshot["memory"])

    def _start_episodes(self, slots: list[int]) -> None:
        for slot in slots:
            self.start_episode(slot)
        if slots:
            self.actor.memory.forget(slots)


class OffPolicyCollector(Collector):
    """Also records each choice's log-probability, which a learner with newer weights cannot recompute."""

    def __init__(self, env: PackedEnv, model: Model, size: int, rng: np.random.Generator) -> None:
        super().__init__(env, model, size, rng)
        self._log_probabilities: list[list[float]] = [[] for _ in range(size)]

    def choose(self, explore: Explore) -> np.ndarray:
        scores, observations = self.actor.scores(self.slots)
        choices = explore(scores, observations.candidates, self.rng)
        log_probabilities = chosen_log_probabilities(scores, observations.candidates, choices)
        for pending, log_probability in zip(self._log_probabilities, log_probabilities.tolist(), strict=True):
            pending.append(log_probability)
        return choices

    def cut(self, slot: int, terminated: bool) -> OffPolicyFragment:  # type: ignore[override]
        log_probabilities = np.array(self._log_probabilities[slot], np.float32)
        self._log_probabilities[slot] = []
        return OffPolicyFragment(*super().cut(slot, terminated), log_probabilities)


@dataclass(frozen=True)
class Round:
    """The plan for one round of a `WholeCollector`.

    It is also an `Explore`, because that is the one way in which a schedule reaches the collectors.
    """

    samples: int  # The number of episodes to play of each example.
    longest: float = math.inf  # The length in words of the longest example to draw.
    is_greedy: bool = False

    def __call__(
        self, scores: np.ndarray, candidates: Rows[np.ndarray], rng: np.random.Generator
    ) -> np.ndarray:
        if self.is_greedy:
            return best_choices(scores, candidates)
        return sampled_choices(scores, candidates, rng)


class WholeCollector(Collector):
    """Plays one whole episode in each slot per round. The episodes of one example are adjacent."""

    def __init__(
        self, env: PackedEnv, model: Model, size: int, rng: np.random.Generator, is_off_policy: bool
    ) -> None:
        super().__init__(env, model, size, rng)
        self.is_off_policy = is_off_policy
        lengths = np.array([len(example.words) for example in env.task.examples])[list(env.examples)]
        order = lengths.argsort(kind="stable")
        self._sorted_lengths = lengths[order]
        self._examples_by_length = np.array(env.examples)[order]

    def collect(self, length: int, explore: Explore, whole_episodes: bool) -> Rollout:
        """Plays the round that `explore` plans, which must be a `Round`. It ignores the other arguments."""
        assert isinstance(explore, Round)
        running = self._start_round(explore)
        final_statuses = np.zeros(len(running), np.int64)
        # Each has an array for each step, over the slots that were still running.
        step_slots, step_rewards, step_log_probabilities = [], [], []
        while len(running):
            scores, observations = self.actor.scores(running)
            candidates = observations.candidates
            choices = explore(scores, candidates, self.rng)
            if self.is_off_policy:
                step_log_probabilities.append(chosen_log_probabilities(scores, candidates, choices))
            rewards, statuses = self.env.step(running, choices)
            step_slots.append(running)
            step_rewards.append(rewards)
            final_statuses[running] = statuses
            running = running[statuses == Status.RUNNING]

        slot_of_step = np.concatenate(step_slots)
        order = slot_of_step.argsort(kind="stable")
        boundaries = np.bincount(slot_of_step).cumsum()[:-1]

        def by_episode(by_step: list[np.ndarray]) -> list[np.ndarray]:
            return np.split(np.concatenate(by_step, dtype=np.float32)[order], boundaries)

        played_slots = range(len(final_statuses))
        trajectories = [self.env.trajectory(slot) for slot in played_slots]
        fields = trajectories, by_episode(step_rewards), (final_statuses < Status.STEP_LIMIT).tolist()
        fragments: list[Any]
        if self.is_off_policy:
            fragments = list(map(OffPolicyFragment, *fields, by_episode(step_log_probabilities)))
        else:
            fragments = list(map(Fragment, *fields))
        return Rollout(fragments, [self.env.metrics(slot) for slot in played_slots], len(slot_of_step))

    def _start_round(self, plan: Round) -> np.ndarray:
        """Draws the round's examples and starts their episodes. Returns the slots that they are in."""
        short_enough = self._sorted_lengths.searchsorted(plan.longest, "right")
        eligible = self._examples_by_length[: max(short_enough, MIN_EXAMPLES)]
        drawn = eligible[self.rng.integers(len(eligible), size=len(self.slots) // plan.samples)]
        for slot, example in enumerate(drawn.repeat(plan.samples).tolist()):
            self.env.reset(slot, example)
        self.actor.model.eval()
        self.actor.memory.forget()
        return self.slots[: len(drawn) * plan.samples]

    def _start_episodes(self, slots: list[int]) -> None:
        """Does nothing, since each round starts its own episodes."""

    def snapshot(self, whole_episodes: bool) -> CollectorSnapshot:
        return {"episodes": [], "rewards": [], "stream": self.rng.bit_generator.state, "memory": None}
