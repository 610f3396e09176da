"""A packed environment from a few methods in plain Python."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self, TypeVar, cast

import numpy as np

from rllib_parse.core.base_env import BasePackedEnv, step_each
from rllib_parse.core.common_options import PlayOptions, SharedEpisodeOptions
from rllib_parse.core.metrics import episode_metrics
from rllib_parse.core.options import Options, combined
from rllib_parse.core.packed import Packed, Rows, offsets_of
from rllib_parse.core.protocol import Status, Trajectory, check_trajectories
from rllib_parse.core.registry import family_of
from rllib_parse.core.splits import CorpusOptions
from rllib_parse.core.task import BaseTask
from rllib_parse.utils.errors import InputError

ExampleT = TypeVar("ExampleT")  # One of the task's examples, or whatever `_prepare` makes of one.
Table = Sequence[Sequence[int]]


class Columns(NamedTuple):
    """The names of the numbers in a `View`. Models read them as `batch.states["name"]`, and so on."""

    state: tuple[str, ...]
    candidates: tuple[str, ...]
    sequences: Mapping[str, tuple[str, ...]] = {}

    @property
    def packed_state(self) -> tuple[str, ...]:
        """A packed state begins with the number of rows that it sees of each sequence."""
        return *self.sequences, *self.state


class View(NamedTuple):
    """What the agent sees of one state, in integers."""

    state: Sequence[int]
    candidates: Table  # A row for each licensed action. With none, the episode has ended.
    sequences: Mapping[str, Table] = {}  # Such as the words read. A step may add rows, and change none.


class PlainEnvOptions(SharedEpisodeOptions, CorpusOptions, PlayOptions):
    def __reduce__(self) -> tuple[object, ...]:
        """A family's subclass is made on the fly, so a pickle cannot name it."""
        return _plain_options, (type(self).__bases__[:-1], dict(self))


def _plain_options(groups: tuple[type[Options], ...], values: dict[str, object]) -> PlainEnvOptions:
    return combined(PlainEnvOptions, *groups).checked(values)


@dataclass
class _Episode:
    view: View
    choices: list[int] = field(default_factory=list)  # Masked actions change nothing, and are left out.
    rewards: list[float] = field(default_factory=list)


class PlainEnv(BasePackedEnv[BaseTask, ExampleT]):
    """A state is an example and the choices made so far. Subclasses say what those mean, and keep no state.

    They set `task_class` and `columns`, and define `view` and `reward`. `self.options` has the family's
    episode options. The methods up to `output` are optional.
    """

    columns: ClassVar[Columns]

    def __init__(self, task: BaseTask | None = None, **keywords: object) -> None:
        family = family_of(self.task_class)
        group = combined(PlainEnvOptions, family.episode_options, family.task_options)
        self.options = self.checked_options(group, keywords)
        super().__init__(task or family.build_task(self.options.part(family.task_options)), self.options)
        self.options.check_length(max((len(example.words) for example in self.task.examples), default=0))
        self._episodes: dict[int, _Episode] = {}

    @abstractmethod
    def view(self, example: ExampleT, choices: Sequence[int]) -> View: ...

    @abstractmethod
    def reward(self, example: ExampleT, choices: Sequence[int]) -> float:
        """For the last of the choices."""

    def costs(self, example: ExampleT, choices: Sequence[int]) -> Sequence[float]:
        """The oracle: for each candidate, the return that it loses if the best play follows."""
        raise InputError(f"the {self.task.family.name} environment has no oracle")

    def optimal_return(self, example: ExampleT) -> float:
        return math.nan

    def tallies(self, example: ExampleT, choices: Sequence[int]) -> Mapping[str, float]:
        """What the family's scores add up, for an episode that has ended or has been cut short."""
        return {}

    def output(self, example: ExampleT, choices: Sequence[int]) -> str:
        """What a finished episode has built, for people."""
        return " ".join(map(str, choices))

    def _prepare(self, example: int) -> ExampleT:
        return cast(ExampleT, self.task.examples[example])

    def _start(self, slot: int, example: int, prepared: ExampleT) -> None:
        self._playing[slot], self._episodes[slot] = (example, prepared), _Episode(self.view(prepared, ()))

    def copy_from(self, source: Self, source_slot: int, slot: int) -> None:
        self._playing[slot], episode = source._playing[source_slot], source._episodes[source_slot]
        self._episodes[slot] = replace(episode, choices=list(episode.choices), rewards=list(episode.rewards))

    def status(self, slot: int) -> Status:
        episode = self._episodes[slot]
        if not episode.view.candidates:
            return Status.PARSED
        return Status.STEP_LIMIT if len(episode.rewards) == self.options.step_limit else Status.RUNNING

    def step_one(self, slot: int, choice: int) -> tuple[float, int]:
        example, episode = self.playing(slot), self._episodes[slot]
        if self.status(slot) != Status.RUNNING:
            return 0.0, self.status(slot)
        reward = self.options.reward_invalid
        if 0 <= choice < len(episode.view.candidates):
            episode.choices.append(choice)
            reward, episode.view = self.reward(example, episode.choices), self.view(example, episode.choices)
        episode.rewards.append(float(reward))
        return float(reward), self.status(slot)

    def step(self, slots: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return step_each(self.step_one, slots, choices)

    def observe(self, slots: np.ndarray) -> Packed[np.ndarray]:
        return self.packed([[self._episodes[slot].view] for slot in slots.tolist()])

    def replay(self, trajectories: Sequence[Trajectory]) -> Packed[np.ndarray]:
        check_trajectories(trajectories)
        return self.packed(
            [
                [
                    self.view(self.prepared(example), choices[:step].tolist())
                    for step in range(first, len(choices) + 1)
                ]
                for example, choices, first in trajectories
            ]
        )

    def packed(self, episodes: list[list[View]]) -> Packed[np.ndarray]:
        columns = self.columns
        sequences = {
            name: _rows([views[-1].sequences[name] for views in episodes], own)
            for name, own in columns.sequences.items()
        }
        states = [
            [[*(len(view.sequences[name]) for name in sequences), *view.state] for view in views]
            for views in episodes
        ]
        nothing = [[0] * len(columns.candidates)]  # No model should meet a state with no candidate.
        candidates = [view.candidates or nothing for views in episodes for view in views]
        return Packed(sequences, _rows(states, columns.packed_state), _rows(candidates, columns.candidates))

    def trajectory(self, slot: int) -> Trajectory:
        return Trajectory(self._playing[slot][0], np.array(self._episodes[slot].choices, np.int32))

    def reference_costs(self, slots: np.ndarray) -> np.ndarray:
        costs: list[float] = []
        for slot in slots.tolist():
            episode = self._episodes[slot]
            costs += self.costs(self.playing(slot), episode.choices) if episode.view.candidates else [0]
        return np.array(costs, np.float32)

    def metrics(self, slot: int, detailed: bool = False) -> dict[str, float]:
        example, episode = self.playing(slot), self._episodes[slot]
        steps, optimal = len(episode.rewards), self.optimal_return(example)
        found = episode_metrics(
            sum(episode.rewards), steps, optimal, self.status(slot), steps - len(episode.choices)
        )
        return {**found, **self.tallies(example, episode.choices)} if detailed else found

    def tree(self, slot: int) -> str | None:
        has_ended = self.status(slot) == Status.PARSED
        return self.output(self.playing(slot), self._episodes[slot].choices) if has_ended else None

    def why_unfinished(self, slot: int) -> str | None:
        is_cut = self.status(slot) == Status.STEP_LIMIT
        return f"step_limit={self.options.step_limit} was reached" if is_cut else None


def _rows(groups: Sequence[Table], columns: tuple[str, ...]) -> Rows[np.ndarray]:
    rows = [row for group in groups for row in group]
    if wrong := [row for row in rows if len(row) != len(columns)]:
        raise InputError(f"the row {list(wrong[0])} of a view does not fit the columns {columns}")
    values = np.array(rows, np.int32).reshape(len(rows), len(columns))
    return Rows(values, offsets_of(np.array(list(map(len, groups)))), columns)
