"""`PlainEnv`, which builds a packed environment from a few methods in plain Python, and its data types."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self, TypeVar, cast

import numpy as np

from rllib_parse.core.base_env import BasePackedEnv
from rllib_parse.core.common_options import PlayOptions, SharedEpisodeOptions
from rllib_parse.core.metrics import episode_metrics
from rllib_parse.core.options import Options, combined
from rllib_parse.core.packed import Packed, Rows, offsets_of
from rllib_parse.core.protocol import Status, Trajectory
from rllib_parse.core.registry import family_of
from rllib_parse.core.splits import CorpusOptions
from rllib_parse.core.task import BaseTask
from rllib_parse.utils.errors import InputError

ExampleT = TypeVar("ExampleT")  # One of the task's examples, or whatever `_prepare` makes of one.
Table = Sequence[Sequence[int]]  # Rows of integers.


class Columns(NamedTuple):
    """The names of the integers in a `View`. Models read them as `batch.states["name"]`, and so on.

    Attributes:
        state: The name of each integer of `View.state`.
        candidates: The name of each column of `View.candidates`.
        sequences: For each table of `View.sequences`, the name of each column.
    """

    state: tuple[str, ...]
    candidates: tuple[str, ...]
    sequences: Mapping[str, tuple[str, ...]] = {}

    @property
    def packed_state(self) -> tuple[str, ...]:
        """The columns of `Packed.states`: the number of rows seen of each sequence, and then `state`."""
        return *self.sequences, *self.state


class View(NamedTuple):
    """What the agent sees of one state, in integers. `Columns` names them.

    Attributes:
        state: [len(columns.state)]: the state's features.
        candidates: [candidates, len(columns.candidates)]: one row for each licensed action. If there are
            none, the episode has ended.
        sequences: Tables such as the words read, by name, each [rows, len(columns.sequences[name])]. A step
            may append rows, but must not change earlier ones.
    """

    state: Sequence[int]
    candidates: Table
    sequences: Mapping[str, Table] = {}


class PlainEnvOptions(SharedEpisodeOptions, CorpusOptions, PlayOptions):
    """The keywords of any `PlainEnv`. Each family's options are combined with these at run time."""

    def __reduce__(self) -> tuple[object, ...]:
        """Pickles the family's groups and the values, since the combined class cannot be imported."""
        return _plain_options, (type(self).__bases__[:-1], dict(self))


def _plain_options(groups: tuple[type[Options], ...], values: dict[str, object]) -> PlainEnvOptions:
    return combined(PlainEnvOptions, *groups).checked(values)


@dataclass
class _Episode:
    """The contents of one slot."""

    view: View  # Of the current state.
    choices: list[int] = field(default_factory=list)  # Masked actions change nothing, and are left out.
    rewards: list[float] = field(default_factory=list)  # One for each step, masked or not.


class PlainEnv(BasePackedEnv[BaseTask, ExampleT]):
    """The simplest base class for an environment. It implements `PackedEnv` from `view` and `reward`.

    A state is an example and the choices made so far. A subclass says what they mean, and keeps no state of
    its own, since learners rebuild observations from those two alone. It sets `task_class` and `columns`, and
    defines `view` and `reward`. It may also define `costs`, `optimal_return`, `tallies` and `output`.
    examples/tagging.py has a complete one.

    Args:
        task: The task. By default it is built from the keywords, which reads a corpus.
        **keywords: The family's task options and episode options, `split` and `step_limit`.

    Attributes:
        columns: The names of the integers that `view` returns.
        options: The validated keywords.

    Raises:
        InputError: If a keyword is bad, or a sentence is longer than `max_sentence`.
    """

    columns: ClassVar[Columns]

    def __init__(self, task: BaseTask | None = None, **keywords: object) -> None:
        family = family_of(self.task_class)
        group = combined(PlainEnvOptions, family.episode_options, family.task_options)
        self.options = self.checked_options(group, keywords)
        super().__init__(task or family.build_task(self.options.part(family.task_options)), self.options)
        self.options.check_length(max((len(example.words) for example in self.task.examples), default=0))
        self._episodes: dict[int, _Episode] = {}  # By slot.

    @abstractmethod
    def view(self, example: ExampleT, choices: Sequence[int]) -> View:
        """Describes the state that some choices lead to.

        Args:
            example: The episode's example.
            choices: The choices so far, each an index into the candidates of the state before it.

        Returns:
            What the agent sees. A view with no candidates ends the episode.
        """

    @abstractmethod
    def reward(self, example: ExampleT, choices: Sequence[int]) -> float:
        """Computes the reward of one step.

        Args:
            example: The episode's example.
            choices: The choices so far, of which there is at least one.

        Returns:
            The reward for the last of the choices.
        """

    def costs(self, example: ExampleT, choices: Sequence[int]) -> Sequence[float]:
        """Computes the oracle's costs. Override it to train with DAgger or LOLS.

        Args:
            example: The episode's example.
            choices: The choices so far. The episode has not ended.

        Returns:
            [candidates]: the return that each candidate loses, if the best play follows it.

        Raises:
            InputError: Unless it is overridden.
        """
        raise InputError(f"the {self.task.family.name} environment has no oracle")

    def optimal_return(self, example: ExampleT) -> float:
        """Computes the best possible return, from which regret is measured.

        Args:
            example: The episode's example.

        Returns:
            That return, or NaN (the default) if it is not known.
        """
        return math.nan

    def tallies(self, example: ExampleT, choices: Sequence[int]) -> Mapping[str, float]:
        """Counts what the family's `Score`s sum over a split.

        Args:
            example: The episode's example.
            choices: All the choices of an episode that has terminated or has been truncated.

        Returns:
            The tallies by name. By default there are none.
        """
        return {}

    def output(self, example: ExampleT, choices: Sequence[int]) -> str:
        """Describes what an episode has built, for people to read.

        Args:
            example: The episode's example.
            choices: All the choices of a finished episode.

        Returns:
            The text that becomes `info["parse"]`. By default it lists the choices.
        """
        return " ".join(map(str, choices))

    # The rest implements `PackedEnv` and the hooks of `BasePackedEnv`, which document it.

    def status(self, slot: int) -> Status:
        episode = self._episodes[slot]
        if not episode.view.candidates:
            return Status.PARSED
        return Status.STEP_LIMIT if len(episode.rewards) == self.options.step_limit else Status.RUNNING

    def step_one(self, slot: int, choice: int) -> tuple[float, int]:
        example = self.playing(slot)
        episode = self._episodes[slot]
        if self.status(slot) != Status.RUNNING:
            return 0.0, self.status(slot)
        reward = self.options.reward_invalid
        if 0 <= choice < len(episode.view.candidates):
            episode.choices.append(choice)
            reward = self.reward(example, episode.choices)
            episode.view = self.view(example, episode.choices)
        episode.rewards.append(float(reward))
        return float(reward), self.status(slot)

    def observe(self, slots: np.ndarray) -> Packed[np.ndarray]:
        return self.packed([[self._episodes[slot].view] for slot in slots.tolist()])

    def reference_costs(self, slots: np.ndarray) -> np.ndarray:
        costs: list[float] = []
        for slot in slots.tolist():
            episode = self._episodes[slot]
            if episode.view.candidates:
                costs += self.costs(self.playing(slot), episode.choices)
            else:
                costs.append(0)  # For the placeholder candidate of an ended episode.
        return np.array(costs, np.float32)

    def metrics(self, slot: int, detailed: bool = False) -> dict[str, float]:
        example = self.playing(slot)
        episode = self._episodes[slot]
        steps = len(episode.rewards)
        masked_actions = steps - len(episode.choices)
        metrics = episode_metrics(
            sum(episode.rewards), steps, self.optimal_return(example), self.status(slot), masked_actions
        )
        if detailed:
            metrics.update(self.tallies(example, episode.choices))
        return metrics

    def tree(self, slot: int) -> str | None:
        if self.status(slot) != Status.PARSED:
            return None
        return self.output(self.playing(slot), self._episodes[slot].choices)

    def _prepare(self, example: int) -> ExampleT:
        return cast(ExampleT, self.task.examples[example])

    def _start(self, slot: int, example: int, prepared: ExampleT) -> None:
        self._episodes[slot] = _Episode(self.view(prepared, ()))

    def _copy(self, source: Self, source_slot: int, slot: int) -> None:
        episode = source._episodes[source_slot]
        self._episodes[slot] = replace(episode, choices=list(episode.choices), rewards=list(episode.rewards))

    def _choices(self, slot: int) -> np.ndarray:
        return np.array(self._episodes[slot].choices, np.int32)

    def _replay(self, trajectories: Sequence[Trajectory], prepared: list[ExampleT]) -> Packed[np.ndarray]:
        episodes = []
        for example, (_, choices, first) in zip(prepared, trajectories, strict=True):
            steps = range(first, len(choices) + 1)
            episodes.append([self.view(example, choices[:step].tolist()) for step in steps])
        return self.packed(episodes)

    def packed(self, episodes: list[list[View]]) -> Packed[np.ndarray]:
        """Packs the successive views of each episode. The last view has the most rows of every sequence."""
        columns = self.columns
        sequences = {
            name: _pack_rows([views[-1].sequences[name] for views in episodes], sequence_columns)
            for name, sequence_columns in columns.sequences.items()
        }

        def state_row(view: View) -> list[int]:
            sequence_lengths = [len(view.sequences[name]) for name in sequences]
            return [*sequence_lengths, *view.state]

        states = [[state_row(view) for view in views] for views in episodes]
        placeholder = [[0] * len(columns.candidates)]  # No model should meet a state with no candidate.
        candidates = [view.candidates or placeholder for views in episodes for view in views]
        return Packed(
            sequences, _pack_rows(states, columns.packed_state), _pack_rows(candidates, columns.candidates)
        )


def _pack_rows(groups: Sequence[Table], columns: tuple[str, ...]) -> Rows[np.ndarray]:
    """Joins groups of rows into one table. Raises InputError if a row has the wrong number of columns."""
    rows = [row for group in groups for row in group]
    if bad_rows := [row for row in rows if len(row) != len(columns)]:
        raise InputError(f"the row {list(bad_rows[0])} of a view does not fit the columns {columns}")
    values = np.array(rows, np.int32).reshape(len(rows), len(columns))
    return Rows(values, offsets_of(np.array(list(map(len, groups)))), columns)
