"""`Family`: the one object through which commands, algorithms and stored runs reach a kind of environment."""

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
from rllib_parse.utils.types import Json, Results

TaskT = TypeVar("TaskT", bound=Dataset)
EnvT = TypeVar("EnvT", bound=PackedEnv)
INSTANCES: list["Family"] = []  # Every family that has been constructed, so that a task can find its own.


class Family(ABC, Generic[TaskT, EnvT]):
    """A kind of task, with its environment, options, models and metrics.

    Subclass it, or the simpler `PlainFamily`, and pass an instance to `--env` as `module:object`. It then
    works with every algorithm and command. The protocols in core/abilities.py add what only some families can
    do. Methods that need Numba or torch should import them when they are called, so that `--help` stays fast.

    Every field of the five groups of options is a flag, a key of a configuration file and a keyword.

    Attributes:
        name: The name in messages and results.
        env_id: The Gymnasium id, with a version.
        task_class: A subclass of `BaseTask` that no other family uses.
        task_options: The options that choose the examples.
        episode_options: The options that set the rules and the rewards.
        practice_options: Keywords of the environment that are passed only in training.
        model_options: The options of the models. They are stored with a policy.
        vector_options: The options that `read_word_vectors` takes. They are not stored with a policy.
        defaults: Default values for any training options whose usual default does not suit the family.
        presets: A folder of named configurations.
        agents: A folder of trained policies, each of which can be named in place of a run.
        preset_keys: The options whose values name the subfolders of `presets`, outermost first.
        metrics: What is measured, and which measure ranks agents.
        tracks: The benchmark's tracks, by name.
        baseline_divisions: The benchmark's division of each baseline that has one, by its name.
        has_oracle: Whether the environment's `reference_costs` works. DAgger and LOLS need it.
        bounds_cut_episodes: Whether detailed metrics score a truncated episode at the worst that it could
            have reached. If they do not, validation plays every episode to its end.
    """

    name: str
    env_id: str
    task_class: type[TaskT]

    task_options: type[CorpusOptions] = CorpusOptions
    episode_options: type[SharedEpisodeOptions] = SharedEpisodeOptions
    practice_options: type[Options] = Options
    model_options: type[ModelOptions] = ModelOptions
    vector_options: type[Options] = Options

    defaults: ClassVar[Mapping[str, object]] = {}
    presets: Path | None = None
    agents: Path | None = None
    preset_keys: tuple[str, ...] = ()
    metrics: Metrics = Metrics()
    tracks: Mapping[str, Track] = {}
    baseline_divisions: Mapping[str, str] = {}
    has_oracle = True
    bounds_cut_episodes = False

    def __init__(self) -> None:
        INSTANCES.append(self)

    @property
    def option_groups(self) -> tuple[type[Options], ...]:
        """The five groups of options."""
        return (
            self.practice_options,
            self.episode_options,
            self.vector_options,
            self.model_options,
            self.task_options,
        )

    @property
    def option_names(self) -> set[str]:
        """The names of the options in all five groups."""
        return {name for group in self.option_groups for name in group.model_fields}

    def track_named(self, name: object) -> Track | None:
        """Returns the track of this name, or None if the name is None.

        Raises:
            InputError: If the family has no such track.
        """
        if name is not None and name not in self.tracks:
            advice = f"give {', '.join(self.tracks)}" if self.tracks else f"--env {self.name} has none"
            raise InputError(f"bad value {name!r} for 'track': {advice}")
        return self.tracks.get(str(name))

    def metrics_on(self, track: object) -> Metrics:
        """Returns `metrics`, with the named track's headline as the objective. `track` may be None."""
        named_track = self.track_named(track)
        if named_track is None:
            return self.metrics
        return self.metrics._replace(
            objective=named_track.headline, higher_is_better=named_track.higher_is_better
        )

    @abstractmethod
    def build_task(self, options: CorpusOptions) -> TaskT:
        """Reads a corpus, and builds a task. Only the driver calls it: workers are sent the task.

        Args:
            options: An object with the fields of `task_options`.

        Returns:
            An instance of `task_class`.
        """

    def build_task_for(self, run_task: TaskT, options: CorpusOptions) -> TaskT:
        """Builds another task for a trained run to play. Override it if tasks have trained parts to reuse.

        Args:
            run_task: The task that the run was trained on.
            options: An object with the fields of `task_options`, which choose the new task.

        Returns:
            The new task. By default it is that of `build_task`.
        """
        return self.build_task(options)

    def read_task(self, data: Json) -> TaskT:
        """Rebuilds a stored task.

        Args:
            data: What the task's `to_json` returned.

        Returns:
            The task. By default it is that of `task_class.from_json`.
        """
        return self.task_class.from_json(data)  # type: ignore[attr-defined]

    @abstractmethod
    def make_packed(self, **keywords: object) -> EnvT:
        """Builds the family's packed environment.

        Args:
            **keywords: A `task` or the task options, the episode options, `split` and `step_limit`. In
                training, also the practice options.

        Returns:
            A `PackedEnv` with no episodes.
        """

    @abstractmethod
    def pack(self, padded: Mapping[str, np.ndarray]) -> tuple[Packed[np.ndarray], np.ndarray]:
        """Packs a batch of the Gymnasium environment's observations.

        Args:
            padded: The observations, with the batch as the first axis of each array.

        Returns:
            The packed batch, which has an episode with one state for each observation, and a mask,
            [batch, actions] bool, of the actions that its candidates stand for.
        """

    def unpack(self, packed: Packed[np.ndarray], boxes: Boxes, trim: bool, grammar: object) -> Padded:
        """Pads each state of a packed batch, as the Gymnasium environment would have: the inverse of `pack`.

        Args:
            packed: The batch.
            boxes: The observation space, as a `BoxSpec` for each key.
            trim: Whether to pad tables only to the longest in the batch, and not to the size of their box.
            grammar: The task's `grammar`, for a family whose observations may show it.

        Returns:
            The `observations`, whose arrays have the states as their first axis, and the `actions`,
            [candidates], that stand for the candidates.
        """
        return unpack(packed, boxes, trim)

    def observation_boxes(self, **keywords: Any) -> Boxes | None:
        """Describes the observation space of the Gymnasium environment.

        Args:
            **keywords: Those of the environment.

        Returns:
            A `BoxSpec` for each key, or None if `env_id` is not registered.
        """
        if self.env_id not in gym.registry:
            return None
        return boxes_of(cast(gym.spaces.Dict, gym.make(self.env_id, **keywords).observation_space))

    def shows_grammar(self, boxes: Boxes) -> bool:
        """Returns whether the observations that `boxes` describes hold their grammar, which may then vary."""
        return False

    @abstractmethod
    def encoders(self) -> Mapping[str, type]:
        """Returns what `--encoder` can name: subclasses of `Encoder` or of `Model`, by name."""

    @abstractmethod
    def baselines(self, env: EnvT) -> dict[str, Results]:
        """Plays the policies that need no training.

        Args:
            env: An environment on the split to be played.

        Returns:
            A summary of each policy's episodes, by the policy's name.
        """

    @abstractmethod
    def stats(self, env: EnvT) -> Results:
        """Describes a task, for the `stats` command.

        Args:
            env: An environment on the split to be described.

        Returns:
            Figures by name, which include at least `name`, `splits`, `baselines` and `selection`.
        """

    def remarks(self, results: Results) -> list[str]:
        """Returns lines to print under an agent's `results`. By default there are none."""
        return []

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"
