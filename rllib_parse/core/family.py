"""A family of environments, as the one object that commands, algorithms and stored runs know it by."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar, cast

import gymnasium as gym
import numpy as np

from rllib_parse.core.common_options import ModelOptions, SharedEpisodeOptions
from rllib_parse.core.metrics import Metrics
from rllib_parse.core.options import Options
from rllib_parse.core.packed import Packed
from rllib_parse.core.protocol import Dataset, PackedEnv
from rllib_parse.core.splits import CorpusOptions
from rllib_parse.core.tracks import Track
from rllib_parse.core.unpacking import Boxes, Padded, boxes_of, unpack
from rllib_parse.utils.errors import InputError

TaskT = TypeVar("TaskT", bound=Dataset)
EnvT = TypeVar("EnvT", bound=PackedEnv)
Results = dict[str, Any]  # Figures by name, as JSON holds them.
INSTANCES: list["Family"] = []  # Every family that has been made, so that a task can find its own.


class Family(ABC, Generic[TaskT, EnvT]):
    """Subclass it, or the simpler `PlainFamily`, and give an instance to `--env`.

    What only some families can do is in abilities.py.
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
    vector_options: type[Options] = Options  # They are for `ReadsWordVectors`, and are not.

    defaults: ClassVar[Mapping[str, object]] = {}  # For options whose usual default does not suit it.
    presets: Path | None = None  # A folder of named configurations.
    agents: Path | None = None  # A folder of trained policies, each of which is named in place of a run.
    preset_keys: tuple[str, ...] = ()  # The options whose values name its subfolders, outermost first.
    metrics: Metrics = Metrics()
    tracks: Mapping[str, Track] = {}  # By name.
    has_oracle = True  # Whether `reference_costs` works. DAgger and LOLS need it.
    # Whether detailed metrics score a cut episode at its worst. If not, validation plays each to its end.
    bounds_cut_episodes = False

    def __init__(self) -> None:
        INSTANCES.append(self)

    @property
    def option_groups(self) -> tuple[type[Options], ...]:
        of_the_model = self.vector_options, self.model_options
        return self.practice_options, self.episode_options, *of_the_model, self.task_options

    @property
    def option_names(self) -> set[str]:
        return {name for group in self.option_groups for name in group.model_fields}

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

    def read_task(self, data: dict[str, Any]) -> TaskT:
        """From what its `to_json` gave."""
        return self.task_class.from_json(data)  # type: ignore[attr-defined]

    @abstractmethod
    def make_packed(self, **keywords: object) -> EnvT:
        """The keywords are `task` or the task's options, the episode's options, and `PlayOptions`."""

    @abstractmethod
    def pack(self, padded: Mapping[str, np.ndarray]) -> tuple[Packed[np.ndarray], np.ndarray]:
        """Packs a batch of Gymnasium's observations. Also returns the action mask, [batch, actions]."""

    def unpack(self, packed: Packed[np.ndarray], boxes: Boxes, trim: bool, grammar: object) -> Padded:
        """Pads a packed batch, as Gymnasium's environment would have. See `unpacking.unpack`."""
        return unpack(packed, boxes, trim)

    def observation_boxes(self, **keywords: Any) -> Boxes | None:
        """Returns the observation space of Gymnasium's environment, or None if none is registered."""
        if self.env_id not in gym.registry:
            return None
        return boxes_of(cast(gym.spaces.Dict, gym.make(self.env_id, **keywords).observation_space))

    def shows_grammar(self, boxes: Boxes) -> bool:
        """Returns whether such observations hold their grammar, so that a model of them can play any."""
        return False

    @abstractmethod
    def encoders(self) -> Mapping[str, type]:
        """What `--encoder` can name: subclasses of `Encoder`, or whole `Model`s."""

    @abstractmethod
    def baselines(self, env: EnvT) -> dict[str, Results]:
        """The summary of each policy that needs no training, on the environment's split."""

    @abstractmethod
    def stats(self, env: EnvT) -> Results:
        """What `stats` prints. It has at least `name`, `splits`, `baselines` and `selection`."""

    def remarks(self, results: Results) -> list[str]:
        """Lines to print under an agent's results."""
        return []

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"
