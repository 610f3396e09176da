"""The base classes of packed environments, which manage slots, copying and replay for every family."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Generic, Self, TypeVar

import numpy as np

from rllib_parse.core.common_options import PlayOptions
from rllib_parse.core.family_options import reject_foreign_options
from rllib_parse.core.options import OptionsT
from rllib_parse.core.packed import Packed, offsets_of
from rllib_parse.core.protocol import USER_SENTENCE, Sentence, Status, Trajectory, check_trajectories
from rllib_parse.core.registry import family_of
from rllib_parse.core.task import BaseTask, require_family
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.types import Settings

TaskT = TypeVar("TaskT", bound=BaseTask)
PreparedT = TypeVar("PreparedT")
PoolT = TypeVar("PoolT", bound=tuple[np.ndarray, ...])


class BasePackedEnv(ABC, Generic[TaskT, PreparedT]):
    """The base class for implementations of `PackedEnv`. `PlainEnv` is simpler to extend, and slower.

    It holds the task and the split, records which example each slot plays, caches prepared examples and
    checks arguments. `PreparedT` is the type of a *prepared example*: an example with whatever is worth
    computing only once, such as its word indices.

    A subclass sets `task_class`, and implements `observe`, `step_one`, `status`, `metrics`, `tree` and these
    hooks. It may instead override the public method that calls a hook.

    | Hook | Called by | Default |
    |---|---|---|
    | `_prepare` | `prepared`, `reset` | Abstract |
    | `_start` | `reset`, `reset_to_sentence`, `restart_from` | Abstract |
    | `_copy` | `copy_from` | None |
    | `_choices` | `trajectory` | None |
    | `_replay` | `replay` | None |
    | `_step` | `step` | Calls `step_one` for each slot |
    | `_reserve` | All that start or copy an episode | Does nothing |
    | `_prepare_sentence` | `reset_to_sentence` | Refuses |

    Args:
        task: The task, which must belong to the family of `task_class`.
        options: The environment's validated keywords, as `checked_options` returns them. They include
            `split` and `step_limit`.

    Attributes:
        task_class: The class of the family's tasks, by which the environment finds its family.
        task: The task.
        examples: The indices of the examples in the split.
        arguments: Keywords that build this environment again, without reading a corpus.

    Raises:
        InputError: If the task is another family's, or the split is unknown or empty.
    """

    task_class: type[TaskT]

    def __init__(self, task: TaskT, options: PlayOptions) -> None:
        family = family_of(self.task_class)
        require_family(task, family)
        self.task = task
        self.examples: Sequence[int] = task.indices(options.split) if task.examples else []
        rules = {name: value for name, value in options if name not in family.task_options.model_fields}
        self.arguments: Settings = {"task": task, **rules}
        self._step_limit = options.step_limit
        self._prepared: dict[int, PreparedT] = {}  # By example index.
        self._playing: dict[int, tuple[int, PreparedT]] = {}  # By slot: the example's index, and the example.

    @classmethod
    def checked_options(cls, group: type[OptionsT], keywords: Mapping[str, object]) -> OptionsT:
        """Validates a constructor's keywords, and warns of any that have no effect.

        Args:
            group: The class of all the environment's options.
            keywords: The values to validate, by name.

        Returns:
            An instance of `group`.

        Raises:
            InputError: If a keyword is unknown, belongs to another family, or has a bad value.
        """
        reject_foreign_options(family_of(cls.task_class), keywords.keys() - group.model_fields.keys())
        options = group.checked(keywords)
        options.warn_of_idle_options()
        return options

    def variant(self, **changes: object) -> Self:
        """Builds an environment like this one, with no episodes. See `PackedEnv.variant`.

        The two share their cache of prepared examples, unless the task or the rules of play change.
        """
        arguments: Settings = self.arguments | changes
        variant = type(self)(**arguments)
        family = self.task.family
        rule_names = {*family.episode_options.model_fields, *family.practice_options.model_fields}
        if changes.keys().isdisjoint({"task", *rule_names}):
            variant._prepared = self._prepared
        return variant

    def prepared(self, example: int) -> PreparedT:
        """Returns the example at this index of `task.examples`, prepared on first use and then cached."""
        if example not in self._prepared:
            self._prepared[example] = self._prepare(example)
        return self._prepared[example]

    def playing(self, slot: int) -> PreparedT:
        """Returns the prepared example that a slot is playing.

        Raises:
            InputError: If the slot has no episode.
        """
        if slot not in self._playing:
            raise InputError(f"slot {slot} has no episode: reset it first")
        return self._playing[slot][1]

    def reset(self, slot: int, example: int) -> None:
        """Starts an episode on one of the task's examples. See `PackedEnv.reset`."""
        self._begin_episode(slot, example, self.prepared(example))

    def reset_to_sentence(self, slot: int, sentence: Sentence) -> None:
        """Starts an episode on a user's sentence. See `PackedEnv.reset_to_sentence`."""
        self._begin_episode(slot, USER_SENTENCE, self._prepare_sentence(sentence))

    def restart_from(self, source: Self, source_slot: int, slot: int = 0) -> None:
        """Starts a new episode on the example or sentence that another slot is playing.

        Args:
            source: An environment with the same task and rules. It may be this one.
            source_slot: The slot of `source` whose sentence is wanted.
            slot: The slot of this environment in which to start.

        Raises:
            InputError: If the source slot has no episode.
        """
        prepared = source.playing(source_slot)
        self._begin_episode(slot, source._playing[source_slot][0], prepared)

    def copy_from(self, source: Self, source_slot: int, slot: int) -> None:
        """Copies an episode into a slot. See `PackedEnv.copy_from`."""
        self._reserve(slot, source.playing(source_slot))
        self._copy(source, source_slot, slot)
        self._playing[slot] = source._playing[source_slot]

    def step(self, slots: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Takes one step in each slot, and returns the rewards and the statuses. See `PackedEnv.step`."""
        if len(slots) != len(choices):  # Compiled code would read past the end of the shorter array.
            raise InputError(f"{len(choices)} actions were given for {len(slots)} episodes")
        return self._step(slots, choices)

    def step_one(self, slot: int, choice: int) -> tuple[float, int]:
        """Takes one step in one slot, and returns the reward and the status. See `PackedEnv.step_one`."""
        raise NotImplementedError

    def status(self, slot: int) -> int:
        """Returns the `Status` of the slot's episode."""
        raise NotImplementedError

    def trajectory(self, slot: int) -> Trajectory:
        """Returns the slot's episode so far. See `PackedEnv.trajectory`."""
        return Trajectory(self._playing[slot][0], self._choices(slot))

    def replay(self, trajectories: Sequence[Trajectory]) -> Packed[np.ndarray]:
        """Rebuilds the observations of stored episodes. See `PackedEnv.replay`."""
        check_trajectories(trajectories)
        return self._replay(trajectories, [self.prepared(trajectory.example) for trajectory in trajectories])

    def reference_costs(self, slots: np.ndarray) -> np.ndarray:
        """Raises InputError. An environment with an oracle overrides it: see `PackedEnv.reference_costs`."""
        raise InputError(f"the {self.task.family.name} environment has no oracle")

    def reward_inputs(self, examples: Sequence[int]) -> Mapping[str, np.ndarray]:
        """Returns no arrays. A family with a `RewardModel` overrides it: see `PackedEnv.reward_inputs`."""
        return {}

    def why_unfinished(self, slot: int) -> str | None:
        """Returns a message if the episode was truncated at the step limit, and otherwise None."""
        if self.status(slot) == Status.STEP_LIMIT:
            return f"step_limit={self._step_limit} was reached"
        return None

    def _begin_episode(self, slot: int, example: int, prepared: PreparedT) -> None:
        self._reserve(slot, prepared)
        self._start(slot, example, prepared)
        self._playing[slot] = example, prepared

    # The hooks.

    @abstractmethod
    def _prepare(self, example: int) -> PreparedT:
        """Prepares the example at this index of `task.examples`. Many episodes will share the result."""

    def _prepare_sentence(self, sentence: Sentence) -> PreparedT:
        """Prepares a user's sentence, or raises InputError if it cannot be played."""
        raise InputError(f"the {self.task.family.name} environment plays only its task's examples")

    def _reserve(self, slot: int, prepared: PreparedT) -> None:
        """Makes room for an episode on `prepared` in a slot, which may be new. Other slots must survive."""

    @abstractmethod
    def _start(self, slot: int, example: int, prepared: PreparedT) -> None:
        """Puts the slot in the initial state for `prepared`, whose index in the task is `example`."""

    def _copy(self, source: Self, source_slot: int, slot: int) -> None:
        """Overwrites the slot's state with that of `source_slot`, which may be the very same slot."""
        raise NotImplementedError

    def _step(self, slots: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Does the work of `step`, for arrays of equal length."""
        outcomes = list(map(self.step_one, slots.tolist(), choices.tolist()))
        rewards = np.array([reward for reward, _ in outcomes], float)
        statuses = np.array([status for _, status in outcomes], np.int64)
        return rewards, statuses

    def _choices(self, slot: int) -> np.ndarray:
        """Returns a new array, [steps] int32, of the choices from which `_replay` can rebuild the episode."""
        raise NotImplementedError

    def _replay(self, trajectories: Sequence[Trajectory], prepared: list[PreparedT]) -> Packed[np.ndarray]:
        """Does the work of `replay`, for checked trajectories and the prepared example of each."""
        raise NotImplementedError


class PooledEnv(BasePackedEnv[TaskT, PreparedT], Generic[TaskT, PreparedT, PoolT]):
    """A packed environment whose episodes live in NumPy arrays, which compiled kernels step in place.

    The *pool* is a tuple of arrays whose first axis is the slot. This class replaces it with a larger one
    when a slot or a sentence does not fit. A subclass implements `_new_pool` and `_length`, and calls
    `_allocate` in its constructor.
    """

    pool: PoolT

    @abstractmethod
    def _new_pool(self, slots: int, length: int) -> PoolT:
        """Builds a pool of empty slots for sentences of up to this `_length`. Steps in them do nothing."""

    @abstractmethod
    def _length(self, prepared: PreparedT) -> int:
        """Returns the number of rows that a slot needs for this example."""

    def _allocate(self, slots: int, length: int) -> None:
        """Replaces the pool with an empty one of this size."""
        self.pool = self._new_pool(slots, length)
        self._pool_size = slots, length

    def _reserve(self, slot: int, prepared: PreparedT) -> None:
        slots, length = self._pool_size
        needed_length = self._length(prepared)
        if slot < slots and needed_length <= length:
            return
        # Doubling the axis that is too small keeps the total cost of copying linear.
        if slot >= slots:
            slots = 2 * slot + 1
        if needed_length > length:
            length = 2 * needed_length
        old_pool = self.pool
        self._allocate(slots, length)
        for old_array, new_array in zip(old_pool, self.pool, strict=True):
            new_array[tuple(map(slice, old_array.shape))] = old_array


def concatenated_choices(trajectories: Sequence[Trajectory]) -> np.ndarray:
    """Returns the choices of all the trajectories end to end, [steps] int32, as replay kernels take them."""
    return np.concatenate([trajectory.choices for trajectory in trajectories], dtype=np.int32)


def replayed_state_offsets(trajectories: Sequence[Trajectory]) -> np.ndarray:
    """Returns the offsets, [trajectories + 1], that group the states of `replay` by episode."""
    return offsets_of(np.array([len(choices) - first + 1 for _, choices, first in trajectories]))
