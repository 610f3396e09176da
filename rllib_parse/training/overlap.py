"""Asks remote runners for rounds of sampling: in turn with learning, or ahead of it."""

from collections import deque
from operator import methodcaller
from typing import Any, NamedTuple

from rllib_parse.training.runner import Report


class _Round(NamedTuple):
    tag: str
    steps: int


class RoundQueue:
    """Rounds of sampling that have been asked of all the runners, and not yet learnt from.

    They are taken in order and whole, so no round lags by more than `max_lag` updates, and a fast runner
    cannot crowd out a slow one's episodes. With a `max_lag` of 0, sampling and learning take turns.
    """

    def __init__(self, runners: Any, max_lag: int) -> None:
        self.runners, self._rounds = runners, deque[_Round]()
        # RLlib limits the calls in flight for each tag, and never forgets one. So a few go round.
        self._free_tags = [f"round{number}" for number in range(max_lag + 1)]

    @property
    def has_room(self) -> bool:
        return bool(self._free_tags)

    @property
    def steps(self) -> int:
        return sum(asked.steps for asked in self._rounds)

    def ask(self, call: dict[str, Any], steps: int) -> None:
        tag = self._free_tags.pop()
        self.runners.foreach_env_runner_async(methodcaller("report", **call), tag)
        self._rounds.append(_Round(tag, steps))

    def take(self) -> list[Report]:
        """Waits for the oldest round. RLlib drops the calls of a runner that is lost, so some may lack."""
        while self._rounds:
            tag = self._rounds.popleft().tag
            self._free_tags.append(tag)
            if answers := self.runners.fetch_ready_async_reqs(tags=tag, timeout_seconds=None):
                return [report for _, report in sorted(answers, key=lambda answer: answer[0])]
        return []

    def discard(self) -> None:
        while self.take():
            pass
