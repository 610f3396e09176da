"""A family of environments, as the one object that commands, algorithms and stored runs know it by."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np

from rllib_parse.core.common_options import ModelOptions, SharedEpisodeOptions
from rllib_parse.core.errors import InputError
from rllib_parse.core.files import StrPath
from rllib_parse.core.metrics import Metrics
from rllib_parse.core.options import Options
from rllib_parse.core.packed import Packed
from rllib_parse.core.parses import Item, Parses
from rllib_parse.core.protocol import Dataset, PackedEnv, Player
from rllib_parse.core.splits import CorpusOptions
from rllib_parse.core.tracks import Track

TaskT = TypeVar("TaskT", bound=Dataset)
EnvT = TypeVar("EnvT", bound=PackedEnv)
Results = dict[str, Any]  # Figures by name, as JSON holds them.
INSTANCES: list["Family"] = []  # Every family that has been made, so that a task can find its own.


class Agent(Protocol[EnvT]):
    """What a family needs of a trained policy."""

    def make_env(self, **keywords: object) -> EnvT: ...

    def player(self, env: EnvT) -> Player: ...


class Family(ABC, Generic[TaskT, EnvT]):
    """Subclass it, or the simpler `toolkit.family.PlainFamily`, and give an instance to `--env`.

    Methods that need Numba or torch should import them when they are called, so that `--help` stays quick.
    """

    name: str
    env_id: str  # Its Gymnasium id, with a version.
    task_class: type[TaskT]  # A `BaseTask` that no other family uses.

    # Every field of these groups is a flag, a key of a configuration and a keyword.
    task_options: type[CorpusOptions] = CorpusOptions  # They choose the examples.
    episode_options: type[SharedEpisodeOptions] = SharedEpisodeOptions  # They set the rules and rewards.
    practice_options: type[Options] = Options  # Keywords of the environment that only training is given.
    model_options: type[ModelOptions] = ModelOptions  # They are stored with a policy.
    vector_options: type[Options] = Options  # They are for `read_word_vectors`, and are not.

    defaults: ClassVar[Mapping[str, object]] = {}  # For options whose usual default does not suit it.
    implied_options: ClassVar[Mapping[str, object]] = {}  # The values of those that older runs lack.
    presets: Path | None = None  # A folder of named configurations.
    metrics: Metrics = Metrics()
    tracks: Mapping[str, Track] = {}  # By name.
    has_oracle = True  # Whether `reference_costs` works. DAgger and LOLS need it.

    def __init__(self) -> None:
        INSTANCES.append(self)

    @property
    def option_groups(self) -> tuple[type[Options], ...]:
        of_the_model = self.vector_options, self.model_options
        return self.practice_options, self.episode_options, *of_the_model, self.task_options

    def track_named(self, name: object) -> Track | None:
        if name is not None and name not in self.tracks:
            offered = f"give {', '.join(self.tracks)}" if self.tracks else f"--env {self.name} has none"
            raise InputError(f"bad value {name!r} for 'track': {offered}")
        return self.tracks.get(str(name))

    def metrics_on(self, track: object) -> Metrics:
        """A track ranks agents by its own headline."""
        if not (found := self.track_named(track)):
            return self.metrics
        return self.metrics._replace(objective=found.headline, higher_is_better=found.higher_is_better)

    @abstractmethod
    def build_task(self, options: CorpusOptions) -> TaskT:
        """Reads a corpus. `options` has the fields of `task_options`. Only the driver calls it."""

    def build_task_for(self, own: TaskT, options: CorpusOptions) -> TaskT:
        """Another task for a run whose task is `own`. A family whose tasks have trained parts keeps them."""
        return self.build_task(options)

    def test_set(self, source: StrPath, reference: StrPath) -> dict[str, object]:
        """The task options that make two line-aligned files the test split."""
        raise InputError(
            f"--source and --reference do not apply to the {self.name} environment. See --corpus"
        )

    @abstractmethod
    def make_packed(self, **keywords: object) -> EnvT:
        """The keywords are `task` or the task's options, the episode's options, and `PlayOptions`."""

    @abstractmethod
    def pack(self, padded: Mapping[str, np.ndarray]) -> tuple[Packed[np.ndarray], np.ndarray]:
        """Packs a batch of Gymnasium's observations. Also returns the action mask, [batch, actions]."""

    @abstractmethod
    def encoders(self) -> Mapping[str, type]:
        """What `--encoder` can name: subclasses of `Encoder`, or whole `Model`s."""

    @abstractmethod
    def baselines(self, env: EnvT) -> dict[str, Results]:
        """The summary of each policy that needs no training, on the environment's split."""

    @abstractmethod
    def stats(self, env: EnvT) -> Results:
        """What `stats` prints. It has at least `name`, `splits`, `baselines` and `selection`."""

    def parse(
        self,
        policy: Agent[EnvT],
        items: list[Item],
        file: StrPath | None,
        columns: Sequence[str],
        options: Mapping[str, object],
        encoding: str | None = None,
    ) -> Parses:
        """Plays a user's own `items`, and then those of `file`. `options` override the episode's."""
        raise InputError(f"the {self.name} environment cannot parse your own sentences")

    def parse_with_grammar(
        self, grammar: object, items: list[Item], options: Mapping[str, object], encoding: str | None = None
    ) -> Parses:
        """As `parse`, with the oracle in place of an agent."""
        raise InputError(f"the {self.name} environment takes no grammar")

    def agreement(self, a: Sequence[Path], b: Sequence[Path]) -> dict[str, float]:
        """For `compare`: how alike the runs' structures are, `within_a`, `within_b` and `between`."""
        return {}

    def read_word_vectors(self, task: TaskT, options: Options) -> np.ndarray | None:
        """What `vector_options` ask for. It fills the model's buffers that are named `word_vectors`."""
        return None

    def stand_in_vectors(self, task: TaskT) -> np.ndarray | None:
        """What those buffers hold if none were read."""
        return None

    def replaced_by(self, changes: Mapping[str, object]) -> dict[str, object]:
        """The task options that go back to their defaults, when `evaluate` is given these changes."""
        return {}

    def about_scores(self) -> Results:
        """What results carry to say how they were scored."""
        return {}

    def settled_options(self, policy: Agent[EnvT]) -> dict[str, object]:
        """The episode options that are chosen on validation, once training has ended."""
        return {}

    def remarks(self, results: Results) -> list[str]:
        """Lines to print under an agent's results."""
        return []

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"
