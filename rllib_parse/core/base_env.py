"""What the packed environments of all families have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, Self, TypeVar

import numpy as np

from rllib_parse.core.common_options import PlayOptions
from rllib_parse.core.family_options import refuse_foreign
from rllib_parse.core.options import OptionsT
from rllib_parse.core.protocol import Sentence
from rllib_parse.core.registry import family_of
from rllib_parse.core.task import BaseTask, require_family
from rllib_parse.utils.errors import InputError

TaskT = TypeVar("TaskT", bound=BaseTask)
PreparedT = TypeVar("PreparedT")


class BasePackedEnv(ABC, Generic[TaskT, PreparedT]):
    """It keeps the task, the split and which example each slot plays. A subclass does the stepping.

    `PreparedT` is an example made ready to play, with whatever is worth computing only once.
    """

    task_class: type[TaskT]

    def __init__(self, task: TaskT, options: PlayOptions) -> None:
        family = family_of(self.task_class)
        require_family(task, family)
        self.task = task
        self.examples: Sequence[int] = task.indices(options.split) if task.examples else []
        rules = {name: value for name, value in options if name not in family.task_options.model_fields}
        self.arguments: dict[str, Any] = {"task": task, **rules}
        self._prepared: dict[int, PreparedT] = {}  # By example.
        self._playing: dict[int, tuple[int, PreparedT]] = {}  # By slot, with the example's number.

    @classmethod
    def checked_options(cls, group: type[OptionsT], keywords: Mapping[str, object]) -> OptionsT:
        refuse_foreign(family_of(cls.task_class), keywords.keys() - group.model_fields.keys())
        options = group.checked(keywords)
        options.warn_of_idle_options()
        return options

    @abstractmethod
    def _prepare(self, example: int) -> PreparedT: ...

    @abstractmethod
    def _start(self, slot: int, example: int, prepared: PreparedT) -> None:
        """Begins an episode, and notes it in `_playing`."""

    def variant(self, **changes: object) -> Self:
        other = type(self)(**(self.arguments | changes))  # type: ignore[arg-type]
        family = self.task.family
        shaping = {"task", *family.episode_options.model_fields, *family.practice_options.model_fields}
        if changes.keys().isdisjoint(shaping):
            other._prepared = self._prepared
        return other

    def prepared(self, example: int) -> PreparedT:
        if example not in self._prepared:
            self._prepared[example] = self._prepare(example)
        return self._prepared[example]

    def playing(self, slot: int) -> PreparedT:
        if slot not in self._playing:
            raise InputError(f"slot {slot} has no episode: reset it first")
        return self._playing[slot][1]

    def reset(self, slot: int, example: int) -> None:
        self._start(slot, example, self.prepared(example))

    def reset_to_sentence(self, slot: int, sentence: Sentence) -> None:
        raise InputError(f"the {self.task.family.name} environment plays only its task's examples")

    def restart_from(self, source: Self, source_slot: int, slot: int = 0) -> None:
        """Puts the sentence that `source` is playing in `slot`, from its beginning."""
        source.playing(source_slot)
        self._start(slot, *source._playing[source_slot])

    def reward_inputs(self, examples: Sequence[int]) -> Mapping[str, np.ndarray]:
        return {}


def check_choices(slots: np.ndarray, choices: np.ndarray) -> None:
    """Compiled code would read past the shorter array."""
    if len(slots) != len(choices):
        raise InputError(f"{len(choices)} actions were given for {len(slots)} episodes")


def step_each(
    step_one: Callable[[int, int], tuple[float, int]], slots: np.ndarray, choices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`step`, for an environment that steps one slot at a time."""
    check_choices(slots, choices)
    results = list(map(step_one, slots.tolist(), choices.tolist()))
    return np.array([one for one, _ in results], float), np.array([one for _, one in results], np.int64)
