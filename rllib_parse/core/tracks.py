"""A track of the benchmark: the data, rules, budgets and measure that make results comparable."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from rllib_parse.utils.types import Results, Settings

if TYPE_CHECKING:  # `import rllib_parse` loads this file, and need not load pydantic.
    from rllib_parse.core.family import Family
    from rllib_parse.core.options import Options

RUNS = 5  # The usual number of runs behind a listed result.
# A run may set these as it likes. They change what input is refused or how a file is read, never an episode.
UNRESTRICTED_OPTIONS = frozenset({"encoding", "strict", "max_depth", "max_sentence", "max_forest"})


def _values_for(group: "type[Options]", settings: Mapping[str, object]) -> Settings:
    return {name: value for name, value in settings.items() if name in group.model_fields}


@dataclass(frozen=True)
class Track:
    """The conditions under which a run's result is listed in the benchmark.

    Once released, a track never changes. A change gets a new version.

    Attributes:
        name: What `--track` takes.
        version: The version of the conditions.
        env_id: The Gymnasium id that has these settings.
        settings: Task options and episode options. Those that are left out are fixed at their defaults.
        budgets: The allowed numbers of training steps, by name. The first is the default.
        choices: The options that a run may change, each with its allowed values.
        tasks: The options of each task that `benchmark` trains on.
        tests: The options of other tasks, which are played whole in place of a run's own test split.
        headline: The measure that ranks agents.
        higher_is_better: Its direction.
        plays_all: Whether `stats` can play every sentence, and not only those of the test split.
        training: Defaults for `train`, which a listed run may change.
        runs: The number of runs behind a listed result.
    """

    name: str
    version: int
    env_id: str
    settings: Settings
    budgets: Mapping[str, int]
    choices: Mapping[str, Collection[object]] = field(default_factory=dict)
    tasks: tuple[Settings, ...] = ({},)
    tests: tuple[Settings, ...] = ()
    headline: str = "regret"
    higher_is_better: bool = False
    plays_all: bool = True
    training: Settings = field(default_factory=dict)
    runs: int = RUNS

    @property
    def defaults(self) -> Settings:
        """The options that `train` defaults to on this track."""
        return {**self.settings, **self.training, "steps": next(iter(self.budgets.values()))}

    def settings_in(self, group: "type[Options]") -> Settings:
        """Returns those of `settings` that are options of `group`."""
        return _values_for(group, self.settings)

    @property
    def budget_departure(self) -> str:
        """The reason why a run with another budget is not listed."""
        budgets = " or ".join(f"{steps:,}" for steps in self.budgets.values())
        return f"its budget is not {budgets} steps"

    def departures(self, family: "Family", options: Mapping[str, object]) -> list[str]:
        """Returns the reasons, if any, why a run is not listed. `options` are some or all of `train`'s."""
        reasons = []
        for group in (family.task_options, family.episode_options):
            track_options = group.checked(self.settings_in(group))
            run_options = group.checked(_values_for(group, {**self.settings, **options}))
            for name, value in run_options:
                allowed = self.choices.get(name, [getattr(track_options, name)])
                if name not in UNRESTRICTED_OPTIONS and value not in allowed:
                    reasons.append(f"it has {name}={value!r}")
        if "steps" in options and options["steps"] not in self.budgets.values():
            reasons.append(self.budget_departure)
        if options.get("init_from") or options.get("curriculum"):
            reasons.append("it begins from other training, which the budget does not count")
        if options.get("algo") == "lols":
            reasons.append("its roll-outs take steps that the budget does not count")
        return reasons

    def verdict(self, departures: list[str]) -> Results:
        """Returns the `track` entry of a run's results. The run is `listed` if it has no departures."""
        return {
            "name": self.name,
            "version": self.version,
            "headline": self.headline,
            "listed": not departures,
            "departures": departures,
        }
