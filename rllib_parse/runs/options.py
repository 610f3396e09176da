"""The options that every run has. They are the flags of `train`, and the keys of its YAML files."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

from pydantic import PositiveInt, field_validator, model_validator

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.core.family_options import FamilyOptions
from rllib_parse.core.options import Options, normalise_class_name, option
from rllib_parse.core.registry import family_named, reference_to
from rllib_parse.core.splits import CorpusOptions
from rllib_parse.rllib.options import DEFAULT_BUDGET, WAIT_MINUTES, Budget
from rllib_parse.utils.errors import warn
from rllib_parse.utils.types import Json, Settings
from rllib_parse.utils.yaml_files import parse_yaml


class RunOptions(Options):
    """A run's budget and resources, which are the options that may change when it is resumed."""

    steps: int | None = option(None, f"A budget of steps. With no budget, {DEFAULT_BUDGET.steps:,}.", ge=0)
    episodes: int | None = option(None, "A budget of episodes.", ge=1)
    minutes: float | None = option(None, "A budget of training time, which no seed makes repeatable.", gt=0)
    validations: int = option(10, "How many times to play the validation split.", ge=0)
    test: bool = option(True, "Play the test split at the end. Without it, the results are on validation.")
    checkpoint_seconds: float = option(20, "The time between checkpoints.", ge=0)
    keep_checkpoints: PositiveInt | Literal["all"] = option(
        2, "How many of the latest checkpoints to keep, or all. The best by validation is kept too."
    )
    workers: int = option(0, "Processes that each sample and learn; 0 does both in this one.", ge=0)
    env_runners: int = option(0, "Remote runners; 0 samples in this process.", ge=0)
    learners: int = option(0, "Remote learners; 0 learns in this process.", ge=0)
    overlap: bool = option(False, "Let the runners go on sampling while the learners update.")
    max_lag: int | None = option(
        None,
        "With --overlap: the most rounds that runners may be behind. By default 2 to 8.",
        idle=lambda options: not options.overlap and "without --overlap",
        ge=1,
        le=64,
    )
    device: Literal["auto", "cpu", "cuda"] = option(
        "auto", "Where to learn. auto takes a GPU if one is usable."
    )
    gpus_per_learner: float | None = option(None, "By default 1 where there is a GPU, else 0.", ge=0, le=1)
    threads: int = option(1, "Torch threads for each learner or worker.", ge=1)
    cpus: int | None = option(
        None,
        "The CPUs that a local Ray may hand out. By default, the machine's.",
        idle=lambda options: options.address and "with --address",
        ge=1,
    )
    address: str | None = option(None, "Join this running Ray cluster, or 'auto'.")
    wait_minutes: float = option(WAIT_MINUTES, "How long to wait for a cluster to add a node.", gt=0)

    @model_validator(mode="after")
    def _check_single_budget(self) -> Self:
        if sum(limit is not None for limit in (self.steps, self.episodes, self.minutes)) > 1:
            raise ValueError("give only one of steps, episodes and minutes")
        return self

    @property
    def remote_learners(self) -> int:
        """The number of learners outside the driver. Each worker has one."""
        return self.workers or self.learners

    @property
    def wants_gpu(self) -> bool | None:
        """Whether a GPU was asked for, or None to use one only if it is there.

        `device` overrides `gpus_per_learner`, so that one flag moves a stored run to another device.
        """
        if self.device != "auto":
            return self.device == "cuda"
        return None if self.gpus_per_learner is None else self.gpus_per_learner > 0

    @field_validator("steps", "episodes", mode="before")
    @classmethod
    def _parse_scientific(cls, value: object) -> object:
        """Accepts a flag such as `--steps 1e6`."""
        return float(value) if isinstance(value, str) and "e" in value.lower() else value

    @property
    def budget(self) -> Budget:
        budget = Budget(self.steps, self.episodes, self.minutes)
        return DEFAULT_BUDGET if budget == Budget() else budget


class AgentOptions(Options):
    """The algorithm, its seed, the weights that it starts from, and what it plays while it trains."""

    algo: str = option(
        "dqn", "dqn, ppo, a2c, dagger, lols, hindsight, probing, tabular, restarts, or module:Class."
    )
    api_stack: Literal["rlmodule", "modelv2"] = option("rlmodule", "RLlib's current stack, or its older one.")
    seed: int = option(0, "The training seed.", ge=0, lt=2**31)
    train_step_limit: int = option(128, "Cut training episodes short here; 0 for never.", ge=0)
    validation_sample: int = option(
        0, "The sentences that a validation during training plays; 0 for all.", ge=0
    )
    algo_options: Settings = option({}, "More attributes of the algorithm's configuration, as YAML.")
    init_from: str | None = option(None, "Begin with this run's weights, whatever its algorithm and corpus.")
    curriculum: list[Settings] = option(
        [], "Stages to train first, each from the one before: a YAML list of the options that differ."
    )

    _lower_algo = field_validator("algo", mode="before")(normalise_class_name)

    @field_validator("algo_options", mode="before")
    @classmethod
    def _parse_algo_options(cls, value: object) -> object:
        return parse_yaml(value, "--algo-options") if isinstance(value, str) else value

    @field_validator("curriculum", mode="before")
    @classmethod
    def _parse_curriculum(cls, value: object) -> object:
        return parse_yaml(f"stages: {value}", "--curriculum")["stages"] if isinstance(value, str) else value

    @field_validator("init_from", mode="before")
    @classmethod
    def _init_from_as_text(cls, value: object) -> object:
        return str(value) if isinstance(value, Path) else value


class TrainOptions(RunOptions, AgentOptions, ModelOptions, CorpusOptions, FamilyOptions):
    """The options of every run. `resolve` adds those of its family, encoder and algorithm."""

    @property
    def verdict(self) -> Json | None:
        """Whether the run is listed under its track, and if not, why."""
        track = self.family.track_named(self.track)
        if not track:
            return None
        untested = [] if self.test else ["it is not tested"]
        return track.verdict(track.departures(self.family, self.model_dump()) + untested)

    def warn_of_departures(self) -> None:
        """Warns if the run breaks the rules of its track."""
        verdict = self.verdict
        if verdict and not verdict["listed"]:
            warn(f"this is not listed under the {self.track} track: {'; '.join(verdict['departures'])}")


def overridden(values: Mapping[str, object], changes: Mapping[str, object]) -> Settings:
    """Returns `values` with `changes` applied. A budget among them replaces the old one, in any unit."""
    has_budget = any(changes.get(name) is not None for name in Budget._fields)
    cleared = dict.fromkeys(Budget._fields) if has_budget else {}
    return {**values, **cleared, **changes}


def as_json(settings: Settings) -> Settings:
    """Returns settings that have not been validated yet, converted to values that a file can hold."""
    if settings.get("env"):
        settings = settings | {"env": reference_to(family_named(settings["env"]))}
    return json.loads(json.dumps(settings, default=_as_plain))


def _as_plain(value: object) -> object:
    """Converts a class to its `module:Class`, a NumPy value to Python's, and anything else to text."""
    if isinstance(value, type):
        return normalise_class_name(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)
