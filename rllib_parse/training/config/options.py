"""The one configuration behind `train`'s flags, its YAML files and the saved run."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from rllib_parse.core.common_options import ModelOptions
from rllib_parse.core.errors import warn
from rllib_parse.core.family import Family
from rllib_parse.core.family_options import FamilyOptions, without_foreign
from rllib_parse.core.options import Options, built_in_name, combined, option
from rllib_parse.core.registry import family_named
from rllib_parse.core.splits import CorpusOptions
from rllib_parse.core.yaml_files import parse_yaml
from rllib_parse.training.config.budget import DEFAULT_BUDGET, Budget
from rllib_parse.training.config.learning import LearningOptions


class RunOptions(Options):
    """These may change when a run is resumed."""

    steps: int | None = option(None, f"A budget of steps. With no budget, {DEFAULT_BUDGET.steps:,}.", ge=1)
    episodes: int | None = option(None, "A budget of episodes.", ge=1)
    minutes: float | None = option(None, "A budget of training time, which no seed makes repeatable.", gt=0)
    validations: int = option(10, "How many times to play the validation split.", ge=0)
    test: bool = option(True, "Play the test split at the end. Without it, the results are on validation.")
    checkpoint_seconds: float = option(20, "The time between checkpoints.", ge=0)
    env_runners: int = option(0, "Remote runners; 0 samples in this process.", ge=0)
    learners: int = option(0, "Remote learners; 0 learns in this process.", ge=0)
    overlap: bool = option(False, "Let the runners go on sampling while the learners update.")
    max_lag: int | None = option(
        None,
        "With --overlap: the most rounds that runners may be behind. By default 2 to 8.",
        ge=1,
        le=64,
    )
    device: Literal["auto", "cpu", "cuda"] = option(
        "auto", "Where to learn. auto takes a GPU if one is usable."
    )
    gpus_per_learner: float | None = option(None, "By default 1 where there is a GPU, else 0.", ge=0, le=1)
    threads: int = option(1, "Torch threads for each learner.", ge=1)
    cpus: int | None = option(
        None, "The CPUs that a local Ray may hand out. By default, the machine's.", ge=1
    )
    address: str | None = option(None, "Join this running Ray cluster, or 'auto'.")

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if sum(limit is not None for limit in (self.steps, self.episodes, self.minutes)) > 1:
            raise ValueError("give only one of steps, episodes and minutes")
        return self

    def idle_options(self) -> Iterator[tuple[str, str]]:
        yield from super().idle_options()
        if not self.overlap:
            yield "max_lag", "without --overlap"
        if self.address:
            yield "cpus", "with --address"

    @property
    def wants_gpu(self) -> bool | None:
        """None leaves it to what is there. `device` has the last word, so one flag moves a stored run."""
        if self.device != "auto":
            return self.device == "cuda"
        return None if self.gpus_per_learner is None else self.gpus_per_learner > 0

    @field_validator("steps", "episodes", mode="before")
    @classmethod
    def _scientific(cls, value: object) -> object:
        return float(value) if isinstance(value, str) and "e" in value.lower() else value

    @property
    def budget(self) -> Budget:
        budget = Budget(self.steps, self.episodes, self.minutes)
        return budget if any(budget) else DEFAULT_BUDGET


class AgentOptions(Options):
    algo: str = option(
        "dqn", "The algorithm: dqn, ppo, a2c, tabular, lols, dagger, hindsight, or module:Class."
    )
    api_stack: Literal["rlmodule", "modelv2"] = option("rlmodule", "RLlib's current stack, or its older one.")
    seed: int = option(0, "The training seed.", ge=0, lt=2**31)
    train_step_limit: int = option(128, "Cut training episodes short here; 0 for never.", ge=0)
    algo_options: dict[str, Any] = option({}, "More attributes of the algorithm's configuration, as YAML.")
    init_from: str | None = option(None, "Begin with this run's weights, whatever its algorithm and corpus.")
    curriculum: list[dict[str, Any]] = option(
        [], "Stages to train first, each from the one before: a YAML list of the options that differ."
    )

    _lower_algo = field_validator("algo", mode="before")(built_in_name)

    @field_validator("algo_options", mode="before")
    @classmethod
    def _from_flag(cls, value: object) -> object:
        return parse_yaml(value, "--algo-options") if isinstance(value, str) else value

    @field_validator("curriculum", mode="before")
    @classmethod
    def _list_from_flag(cls, value: object) -> object:
        return parse_yaml(f"stages: {value}", "--curriculum")["stages"] if isinstance(value, str) else value

    @field_validator("init_from", mode="before")
    @classmethod
    def _run_as_text(cls, value: object) -> object:
        return str(value) if isinstance(value, Path) else value


class TrainOptions(RunOptions, LearningOptions, AgentOptions, ModelOptions, CorpusOptions, FamilyOptions):
    """The options that every family has. `train_options` gives a subclass with one family's own."""

    def idle_options(self) -> Iterator[tuple[str, str]]:
        yield from super().idle_options()
        if self.algo == "tabular":
            yield from ((name, "with a look-up table") for name in self.family.model_options.model_fields)
        if self.algo == "dqn" or (self.algo in ("dagger", "lols") and not self.value_coeff):
            yield "detach_value", "where no values are learnt"

    @property
    def verdict(self) -> dict[str, Any] | None:
        """Whether the run is listed under its track, and if not, why."""
        track = self.family.track_named(self.track)
        if not track:
            return None
        untested = [] if self.test else ["it is not tested"]
        return track.verdict(track.departures(self.family, self.model_dump()) + untested)

    def warn_of_departures(self) -> None:
        if (verdict := self.verdict) and not verdict["listed"]:
            warn(f"this is not listed under the {self.track} track: {'; '.join(verdict['departures'])}")

    def __reduce__(self) -> tuple[object, ...]:
        return train_options, (self.model_dump(exclude_unset=True),)


def options_class(family: Family) -> type[TrainOptions]:
    return combined(TrainOptions, *family.option_groups)


def train_options(values: Mapping[str, object] | None = None, /, **more: object) -> TrainOptions:
    """Validates the options of `train`, for the family that `env` names."""
    given = {**(values or {}), **more}
    family = family_named(given.get("env"))
    group = options_class(family)
    own, track = without_foreign(family, given, group.model_fields), family.track_named(given.get("track"))
    return group.checked({**family.defaults, **(overridden(track.defaults, own) if track else own)})


def overridden(values: Mapping[str, object], changes: Mapping[str, object]) -> dict[str, Any]:
    """A budget among the changes replaces the old one, of whatever kind."""
    cleared = dict.fromkeys(Budget._fields) if any(changes.get(name) for name in Budget._fields) else {}
    return {**values, **cleared, **changes}
