"""The queue of rounds that remote runners are sampling, either in turn with learning or ahead of it."""

import pickle
from collections import deque
from operator import methodcaller
from typing import NamedTuple

from ray import ObjectRef
from ray.rllib.env.env_runner_group import EnvRunnerGroup

from rllib_parse.rllib.runner import RoundRequest, RoundResult


class _Call(NamedTuple):
    """One asynchronous call to all the runners."""

    tag: str  # RLlib's handle on it.
    steps: int  # The total that it asks for.


class RoundQueue:
    """Rounds that have been requested from all the remote runners, and not yet learnt from.

    Each round is taken whole, in the order requested. So no round is more than `max_lag` updates behind the
    learner, and a fast runner cannot crowd out a slow one's episodes. With a `max_lag` of 0, sampling and
    learning take turns.

    A remote call with its weights can cost half as much as a small round, so each call asks for as many
    rounds as the lag allows with three calls under way: one being learnt from, one being sampled, and one
    waiting.
    """

    def __init__(self, runners: EnvRunnerGroup, max_lag: int) -> None:
        self.runners = runners
        self.rounds_per_call = max(1, (max_lag + 1) // 3)
        self._calls: deque[_Call] = deque()
        self._arrived: deque[list[RoundResult]] = deque()  # For each round, a result from each runner.
        # RLlib limits the calls in flight for each tag, and never forgets a tag. So a few are reused.
        self._free_tags = [f"request{index}" for index in range((max_lag + 1) // self.rounds_per_call)]

    @property
    def has_room(self) -> bool:
        """Whether another call fits in the lag. One counts until all its rounds have been taken."""
        reserved_tags = 1 if self._arrived else 0
        return len(self._free_tags) > reserved_tags

    @property
    def pending_steps(self) -> int:
        """The steps that have been requested and not yet taken from the queue."""
        arrived_steps = sum(result.rollout.steps for results in self._arrived for result in results)
        return arrived_steps + sum(call.steps for call in self._calls)

    def request(self, rounds: list[RoundRequest], weights: ObjectRef, steps: int) -> None:
        """Asks every runner to sample these rounds with these weights, which makes `steps` in all."""
        tag = self._free_tags.pop()
        self.runners.foreach_env_runner_async(methodcaller("sample_pickled_rounds", rounds, weights), tag)
        self._calls.append(_Call(tag, steps))

    def take(self) -> list[RoundResult]:
        """Waits for the oldest round, and returns each runner's result, or none if the queue is empty.

        RLlib drops the calls of a runner that is lost, so its result may be missing.
        """
        while self._calls and not self._arrived:
            tag = self._calls.popleft().tag
            self._free_tags.append(tag)
            replies = sorted(self.runners.fetch_ready_async_reqs(tags=tag, timeout_seconds=None))
            rounds_by_runner = [pickle.loads(reply) for _, reply in replies]
            self._arrived += [list(results) for results in zip(*rounds_by_runner, strict=True)]
        return self._arrived.popleft() if self._arrived else []

    def discard(self) -> None:
        """Waits for all the requested rounds, and drops them."""
        while self.take():
            pass
