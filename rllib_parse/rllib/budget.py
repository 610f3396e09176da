"""How long a run is to last, and how far it has come."""

from dataclasses import dataclass
from typing import NamedTuple

from rllib_parse.utils.public import public

WAIT_MINUTES = 20.0  # The default wait for a new node. One in a cloud must boot, and then install torch.


@dataclass
class Counters:
    """How much training a run has done. Checkpoints store it as JSON."""

    steps: int = 0
    episodes: int = 0
    seconds: float = 0.0
    # The greatest progress so far. Exploration follows it, so that extending the budget does not undo that.
    explored: float = 0.0
    validated: float = 0.0  # The progress at the last validation.


@public
class Budget(NamedTuple):
    """How long to train. It is spent as soon as any one of its limits is reached.

    Schedules, such as those of the learning rate and of exploration, run over the budget, and so fit a run of
    any length.

    Attributes:
        steps: The limit on environment steps, over all runners and workers.
        episodes: The limit on episodes that have ended.
        minutes: The limit on training time, which leaves out validating and saving.
    """

    steps: int | None = None
    episodes: int | None = None
    minutes: float | None = None

    def progress(self, counters: Counters) -> float:
        """Returns the fraction that has been used, from 0 to 1. A budget of nothing is spent at once."""
        usage = (counters.steps, counters.episodes, counters.seconds / 60)
        fractions = [used / limit for used, limit in zip(usage, self, strict=True) if limit]
        return min(1.0, max(fractions, default=1.0))


DEFAULT_BUDGET = Budget(steps=100_000)
