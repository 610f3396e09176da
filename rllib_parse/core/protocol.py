"""What an environment offers, if an agent can learn from its own ended episodes.

All that algorithms and models know of an environment.

Environments are deterministic, so an example's number and the choices made are the whole of an
episode. Experience is stored and sent in that form, and `replay` rebuilds its observations.
"""

from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from rllib_parse.core.packed import Packed
from rllib_parse.utils.errors import InputError

Sentence = str | Sequence[str]
OWN_SENTENCE = -1  # In place of an example's number.


class Status(IntEnum):
    RUNNING = 0
    PARSED = 1
    STUCK = 2  # Nothing is licensed.
    STEP_LIMIT = 3
    CAPACITY = 4

    @property
    def terminated(self) -> bool:
        return self in (Status.PARSED, Status.STUCK)


class Trajectory(NamedTuple):
    """An episode so far. Only the steps from `first` on are observed and learnt from."""

    example: int
    choices: np.ndarray
    first: int = 0


def check_trajectories(trajectories: Sequence[Trajectory]) -> None:
    if any(example < 0 or not 0 <= first <= len(choices) for example, choices, first in trajectories):
        raise InputError("a trajectory must be of one of the task's examples, and hold its first step")


class Example(Protocol):
    """One item of a task: a named tuple with at least these fields."""

    @property
    def words(self) -> tuple[str, ...]: ...

    @property
    def split(self) -> str: ...

    @property
    def source(self) -> str:
        """The corpus that it came from."""

    def _asdict(self) -> dict[str, Any]: ...


class Dataset(Protocol):
    """What an environment needs of its task."""

    @property
    def examples(self) -> Sequence[Example]: ...

    def indices(self, split: str) -> Sequence[int]: ...


class PackedEnv(Protocol):
    """Any number of episodes, each in a numbered *slot*. `slots` is an int64 array of such numbers.

    An action is given as a *choice*: its place among its state's candidates.
    """

    examples: Sequence[int]  # The numbers of the examples in the split that it plays.
    arguments: dict[str, Any]  # Keywords that make this environment again, without reading a corpus.

    @property
    def task(self) -> Dataset: ...

    def variant(self, **changes: object) -> Self:
        """A new environment with no episodes, and with other keywords, such as `split` or `step_limit`."""

    def reset(self, slot: int, example: int) -> None:
        """Starts an episode on one of the task's examples."""

    def reset_to_sentence(self, slot: int, sentence: Sentence) -> None:
        """Starts an episode on a user's own sentence."""

    def observe(self, slots: np.ndarray) -> Packed[np.ndarray]:
        """The present state of each slot."""

    def step(self, slots: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rewards [slots] and the `Status` [slots]. An ended episode ignores its choice."""

    def step_one(self, slot: int, choice: int) -> tuple[float, int]:
        """`step` for one slot, with no arrays."""

    def trajectory(self, slot: int) -> Trajectory: ...

    def replay(self, trajectories: Sequence[Trajectory]) -> Packed[np.ndarray]:
        """The state before each step from `first` on, and the state after the last."""

    def copy_from(self, source: Self, source_slot: int, slot: int) -> None:
        """Puts an independent copy of one of `source`'s episodes in `slot`."""

    def reference_costs(self, slots: np.ndarray) -> np.ndarray:
        """[candidates] float32: the return that each loses, if the oracle plays on from it."""

    def reward_inputs(self, examples: Sequence[int]) -> Mapping[str, np.ndarray]:
        """What a `RewardModel` may know of these examples and a policy may not, such as their labels."""

    def metrics(self, slot: int, detailed: bool = False) -> dict[str, float]:
        """An ended episode's `episode_metrics`. If `detailed`, also the tallies of the family's scores."""

    def tree(self, slot: int) -> object | None:
        """What a finished episode has built. Its `str` is shown to users."""

    def why_unfinished(self, slot: int) -> str | None:
        """For an episode that has ended with no `tree`."""


# A player is made for one batch of episodes. It maps the slots that are still running to their choices.
Player = Callable[[np.ndarray], np.ndarray]


class LabelledState(NamedTuple):
    """A visited state, which is the last of `trajectory`, and what its actions turned out to cost."""

    trajectory: Trajectory
    costs: np.ndarray  # [candidates] float32. Those on a shortest way are 0.


@runtime_checkable
class LooksBack(Protocol):
    """A `PackedEnv` that `--algo hindsight` can train on."""

    def labelled_states(self, trajectory: Trajectory, steps: np.ndarray) -> list[LabelledState]:
        """One for the state before each of `steps`, which ascend. An episode that failed has none.

        The costs are those of the shortest way to the episode's own result, by what the episode itself
        built. They owe nothing to an oracle, or to rewards that an oracle shapes.
        """
