"""A track of the benchmark: the data, rules, budgets and measure that make results comparable."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from rllib_parse.core.options import Options

Settings = Mapping[str, Any]
RUNS = 5  # Behind a listed result.
# Options that change what is refused or how a file is read, and never an episode.
HARMLESS = frozenset({"encoding", "strict", "max_depth", "max_sentence", "max_forest"})


class Groups(Protocol):
    """A family's options."""

    @property
    def task_options(self) -> "type[Options]": ...

    @property
    def episode_options(self) -> "type[Options]": ...


def _within(group: "type[Options]", settings: Settings) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name in group.model_fields}


@dataclass(frozen=True)
class Track:
    """Once released, a track never changes. A change gets a new version."""

    name: str
    version: int
    env_id: str
    settings: Settings  # Task and episode options. Those that it leaves out are fixed at their defaults.
    budgets: Mapping[str, int]  # In steps, by name. The first is the default.
    choices: Mapping[str, Collection[object]] = field(default_factory=dict)  # What a run may change.
    tasks: tuple[dict[str, Any], ...] = ({},)  # `benchmark` trains on each.
    tests: tuple[Settings, ...] = ()  # Other tasks, played whole, in place of a run's own test split.
    headline: str = "regret"
    higher_is_better: bool = False
    plays_all: bool = True  # Whether `stats` can play every sentence, and not only the test ones.
    training: Settings = field(default_factory=dict)  # Defaults for `train`, which a listed run may change.
    runs: int = RUNS

    @property
    def defaults(self) -> dict[str, Any]:
        """For `train`."""
        return {**self.settings, **self.training, "steps": next(iter(self.budgets.values()))}

    def settings_in(self, group: "type[Options]") -> dict[str, Any]:
        return _within(group, self.settings)

    def departures(self, family: Groups, options: Settings) -> list[str]:
        """Why a run with these options, some or all of `train`'s, is not listed under the track."""
        found = []
        for group in (family.task_options, family.episode_options):
            fixed = group.checked(self.settings_in(group))
            given = group.checked(_within(group, {**self.settings, **options}))
            for name, value in given:
                if name not in HARMLESS and value not in self.choices.get(name, [getattr(fixed, name)]):
                    found.append(f"it has {name}={value!r}")
        if "steps" in options and options["steps"] not in self.budgets.values():
            found.append(
                f"its budget is not {' or '.join(f'{one:,}' for one in self.budgets.values())} steps"
            )
        if options.get("init_from") or options.get("curriculum"):
            found.append("it begins from other training, which the budget does not count")
        if options.get("algo") == "lols":
            found.append("its roll-outs take steps that the budget does not count")
        return found

    def verdict(self, departures: list[str]) -> dict[str, Any]:
        """What results say under `track`."""
        about = {"name": self.name, "version": self.version, "headline": self.headline}
        return about | {"listed": not departures, "departures": departures}
