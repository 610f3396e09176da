"""The interface between environments and the algorithms and models that use them.

Environments are deterministic, so an example's index and the choices made determine a whole episode.
Experience is stored and sent in that form, as a `Trajectory`, and `PackedEnv.replay` rebuilds its
observations.
"""

from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from rllib_parse.core.packed import Packed
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.types import Json, Settings

Sentence = str | Sequence[str]  # Text, or its words.
USER_SENTENCE = -1  # The example index of an episode on a user's sentence, which is not in the task.

# A policy for one batch of episodes. It maps the slots that are still running, [slots], to their choices.
Player = Callable[[np.ndarray], np.ndarray]


class Status(IntEnum):
    """Whether an episode is running, or how it ended. `STEP_LIMIT` and all above it are truncations.

    Attributes:
        RUNNING: 0. The episode has not ended.
        PARSED: 1. It reached its goal.
        STUCK: 2. No action is licensed.
        STEP_LIMIT: 3. It took as many steps as the limit allows.
        CAPACITY: 4. The state outgrew the padded observation.
    """

    RUNNING = 0
    PARSED = 1
    STUCK = 2
    STEP_LIMIT = 3
    CAPACITY = 4

    @property
    def terminated(self) -> bool:
        """Gymnasium's `terminated`: the episode has ended, and was not truncated."""
        return self in (Status.PARSED, Status.STUCK)


class Trajectory(NamedTuple):
    """An episode, or its beginning, in the form in which it is stored and sent.

    Attributes:
        example: The index of the task's example.
        choices: [steps] int32: the choices made since the start of the episode.
        first: The first step that is observed and learnt from. Earlier steps only rebuild the state.
    """

    example: int
    choices: np.ndarray
    first: int = 0


def check_trajectories(trajectories: Sequence[Trajectory]) -> None:
    """Raises InputError if a trajectory is of a user's sentence, or its `first` step is out of range."""
    if any(example < 0 or not 0 <= first <= len(choices) for example, choices, first in trajectories):
        raise InputError("a trajectory must be of one of the task's examples, and hold its first step")


class Example(Protocol):
    """One example of a task: a named tuple with at least these fields."""

    @property
    def words(self) -> tuple[str, ...]: ...

    @property
    def split(self) -> str:
        """`train`, `validation` or `test`."""

    @property
    def source(self) -> str:
        """The corpus that it came from."""

    def _asdict(self) -> Json: ...


class Dataset(Protocol):
    """The part of `BaseTask` that algorithms use."""

    @property
    def examples(self) -> Sequence[Example]: ...

    def indices(self, split: str) -> Sequence[int]:
        """Returns the indices of the split's examples."""


class PackedEnv(Protocol):
    """An environment that runs any number of episodes at once, and observes them without padding.

    Each episode lives in a numbered *slot*, which `reset` creates if it is new. Arguments named `slots` are
    int64 arrays of slot numbers. An action is a *choice*: an index into its state's *candidates*, which are
    the licensed actions. A choice outside that range is a masked action: it earns `reward_invalid`, and
    leaves the state as it was.

    `BasePackedEnv` implements much of this protocol, and `PlainEnv` all of it.

    Attributes:
        examples: The indices of the task's examples that are in the split being played.
        arguments: Keywords that build this environment again, without reading a corpus.
    """

    examples: Sequence[int]
    arguments: Settings

    @property
    def task(self) -> Dataset:
        """The task, with the examples of every split."""

    def variant(self, **changes: object) -> Self:
        """Builds an environment like this one, with no episodes.

        Args:
            **changes: The keywords that differ, such as `split` or `step_limit`.

        Returns:
            The new environment.
        """

    def reset(self, slot: int, example: int) -> None:
        """Starts an episode on one of the task's examples, replacing whatever the slot held.

        Args:
            slot: The slot's number.
            example: An index into `task.examples`.
        """

    def reset_to_sentence(self, slot: int, sentence: Sentence) -> None:
        """Starts an episode on a sentence that is not in the task. Such an episode cannot be replayed.

        Args:
            slot: The slot's number.
            sentence: Text, or a sequence of words.

        Raises:
            InputError: If the environment cannot play this sentence, or plays only its task's examples.
        """

    def observe(self, slots: np.ndarray) -> Packed[np.ndarray]:
        """Observes the current state of each slot.

        Args:
            slots: [slots] int64.

        Returns:
            A batch with one episode and one state for each slot, in order.
        """

    def step(self, slots: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Takes one step in each slot. An ended episode ignores its choice, and earns 0.

        Args:
            slots: [slots] int64.
            choices: [slots] int64: an index into each state's candidates.

        Returns:
            The rewards, [slots] float64, and each episode's `Status`, [slots] int64.

        Raises:
            InputError: If the two arrays differ in length.
        """

    def step_one(self, slot: int, choice: int) -> tuple[float, int]:
        """Takes one step in one slot, without the overhead of arrays.

        Args:
            slot: The slot's number.
            choice: An index into the state's candidates.

        Returns:
            The reward, and the episode's `Status`.
        """

    def trajectory(self, slot: int) -> Trajectory:
        """Returns the slot's episode so far: its example's index, and its choices, [steps] int32."""

    def replay(self, trajectories: Sequence[Trajectory]) -> Packed[np.ndarray]:
        """Rebuilds the observations of stored episodes. The slots are not affected.

        Args:
            trajectories: Episodes on this task's examples.

        Returns:
            A batch with one episode for each trajectory. Its `len(choices) - first + 1` states are those
            before each step from `first` on, and the state after the last step.

        Raises:
            InputError: If a trajectory is of a user's sentence, or its `first` is out of range.
        """

    def copy_from(self, source: Self, source_slot: int, slot: int) -> None:
        """Copies an episode into a slot. The copy and the original then go on independently.

        Args:
            source: An environment with the same task and rules. It may be this one.
            source_slot: The slot of `source` to copy.
            slot: The slot of this environment to overwrite.
        """

    def reference_costs(self, slots: np.ndarray) -> np.ndarray:
        """Asks the oracle for the cost of each candidate.

        Args:
            slots: [slots] int64.

        Returns:
            [candidates] float32, in the order of `observe(slots).candidates`: the return that is lost by
            taking the candidate, if the oracle plays on from there.

        Raises:
            InputError: If the environment has no oracle.
        """

    def reward_inputs(self, examples: Sequence[int]) -> Mapping[str, np.ndarray]:
        """Returns what a `RewardModel` may know of some examples and a policy may not, such as their labels.

        Args:
            examples: Indices into `task.examples`.

        Returns:
            Arrays by name, whose shapes the family defines. Most families have none.
        """

    def metrics(self, slot: int, detailed: bool = False) -> dict[str, float]:
        """Measures an ended episode.

        Args:
            slot: The slot's number.
            detailed: Whether to add the tallies of the family's `Score`s, which can be slow to compute.

        Returns:
            At least `return`, `steps`, `optimal_return`, `regret`, `unfinished` and `masked_actions`. A value
            that is not known is NaN.
        """

    def tree(self, slot: int) -> object | None:
        """Returns what the slot's episode has built, or None if it is unfinished. Users see its `str`."""

    def why_unfinished(self, slot: int) -> str | None:
        """Returns the reason why the slot's episode ended with no `tree`, or None if it did not."""


class LabelledState(NamedTuple):
    """A visited state, or several consecutive ones, with the costs that their actions turned out to have.

    Attributes:
        trajectory: The episode up to the last state. The states are those from `trajectory.first` on.
        costs: [candidates] float32, state after state. An action on a shortest path to the episode's result
            costs 0.
    """

    trajectory: Trajectory
    costs: np.ndarray


@runtime_checkable
class SupportsHindsight(Protocol):
    """A `PackedEnv` that can label the states of an ended episode, so that `--algo hindsight` can train."""

    def labelled_states(self, trajectory: Trajectory, steps: np.ndarray) -> list[LabelledState]:
        """Labels states with the costs of the shortest path to the episode's own result.

        The path may use only what the episode itself built. The costs must not depend on an oracle, or on
        rewards that an oracle shapes.

        Args:
            trajectory: An ended episode.
            steps: [states], ascending: the steps before which the states are taken.

        Returns:
            One labelled state for each of `steps`, or none if the episode failed.
        """


class Probe(Protocol):
    """What an agent has learned from its rewards about the right way to play the example in one slot.

    It serves two episodes on that example: a search, and then an episode that it labels. It must use only
    the observations and the rewards.

    Attributes:
        rewarded: Its record of the search's rewarded steps, which a checkpoint stores.
    """

    rewarded: np.ndarray

    def record(self, reward: float) -> None:
        """Takes note of the reward for the search's latest step."""

    def search_costs(self) -> np.ndarray | None:
        """Returns [candidates] float32: 0 for those worth trying, and 1 for the rest. None if none is."""

    def label_costs(self) -> np.ndarray | None:
        """Returns [candidates] float32: the costs that the oracle would give. None past the search's end."""


@runtime_checkable
class SupportsProbing(Protocol):
    """A `PackedEnv` on which `--algo probing` can train."""

    @property
    def rewards_show_target(self) -> bool:
        """Whether, under this environment's options, a step's reward says if the step was right."""

    def probe(self, slot: int, rewarded: np.ndarray | None = None) -> Probe:
        """Returns a probe for the slot's example.

        Args:
            slot: The slot's number.
            rewarded: An earlier probe's record, to go on from. With none, the episode must be at its start.
        """
