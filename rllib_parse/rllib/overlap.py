"""Asks remote runners for rounds of sampling: in turn with learning, or ahead of it."""

import pickle
from collections import deque
from operator import methodcaller
from typing import Any, NamedTuple

from rllib_parse.rllib.runner import Report


class _Request(NamedTuple):
    tag: str
    steps: int


class RoundQueue:
    """Rounds of sampling that have been asked of all the runners, and not yet learnt from.

    They are taken in order and whole, so no round lags by more than `max_lag` updates, and a fast runner
    cannot crowd out a slow one's episodes. With a `max_lag` of 0, sampling and learning take turns.

    A call and its weights can cost half as much as a small round, so each asks for as many rounds as the
    lag allows. Three requests are under way: one being learnt from, one being played, and one in hand.
    """

    def __init__(self, runners: Any, max_lag: int) -> None:
        self.runners, self.rounds_a_request = runners, max(1, (max_lag + 1) // 3)
        self._requests, self._arrived = deque[_Request](), deque[list[Report]]()
        # RLlib limits the calls in flight for each tag, and never forgets one. So a few go round.
        self._free_tags = [f"request{number}" for number in range((max_lag + 1) // self.rounds_a_request)]

    @property
    def has_room(self) -> bool:
        return len(self._free_tags) > bool(self._arrived)

    @property
    def steps(self) -> int:
        arrived = sum(report.rollout.steps for reports in self._arrived for report in reports)
        return arrived + sum(request.steps for request in self._requests)

    def ask(self, calls: list[dict[str, Any]], weights: Any, steps: int) -> None:
        tag = self._free_tags.pop()
        self.runners.foreach_env_runner_async(methodcaller("pickled_reports", calls, weights), tag)
        self._requests.append(_Request(tag, steps))

    def take(self) -> list[Report]:
        """Waits for the oldest round. RLlib drops the calls of a runner that is lost, so some may lack."""
        while self._requests and not self._arrived:
            tag = self._requests.popleft().tag
            self._free_tags.append(tag)
            answers = sorted(self.runners.fetch_ready_async_reqs(tags=tag, timeout_seconds=None))
            self._arrived += map(list, zip(*[pickle.loads(answer) for _, answer in answers], strict=True))
        return self._arrived.popleft() if self._arrived else []

    def discard(self) -> None:
        while self.take():
            pass
