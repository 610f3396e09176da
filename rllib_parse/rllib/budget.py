"""How long a run lasts, and how far it has come."""

from dataclasses import dataclass
from typing import NamedTuple

from rllib_parse.utils.public import public


@dataclass
class Counters:
    steps: int = 0
    episodes: int = 0
    seconds: float = 0.0
    explored: float = 0.0  # The furthest progress, so that a longer budget does not bring exploration back.
    validated: float = 0.0  # The progress at the last validation.


@public
class Budget(NamedTuple):
    """Schedules run over the budget, so they fit a run of any length."""

    steps: int | None = None
    episodes: int | None = None
    minutes: float | None = None

    def progress(self, counters: Counters) -> float:
        """From 0 to 1. A budget of no steps is spent from the start."""
        spent = (counters.steps, counters.episodes, counters.seconds / 60)
        return min(
            1.0, max((used / limit for used, limit in zip(spent, self, strict=True) if limit), default=1.0)
        )


DEFAULT_BUDGET = Budget(steps=100_000)
WAIT_MINUTES = 20.0  # For a node. One in a cloud must boot, and then install torch.
