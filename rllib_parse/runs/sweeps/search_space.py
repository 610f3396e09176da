"""Reads and checks a sweep's file: a training configuration in which any value may be a search space."""

import copy
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, Literal, NamedTuple

from rllib_parse import migrations
from rllib_parse.core.family import Family
from rllib_parse.core.metrics import Metrics
from rllib_parse.core.options import Options, nearest, option
from rllib_parse.core.registry import family_named
from rllib_parse.runs.data import data_option_names
from rllib_parse.runs.resolving import resolve, train_options
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath, read_text
from rllib_parse.utils.types import Settings
from rllib_parse.utils.yaml_files import parse_yaml, placed

# The kinds of search space.
LISTS = ("grid", "choice")
RANGES = ("uniform", "log_uniform", "integer")
NESTED_OPTIONS = "algo_options", "custom_model_config", "modelv2_config"  # Their values are mappings.


class SweepOptions(Options):
    """The `sweep:` section of a sweep's file."""

    searcher: Literal["random", "optuna"] = option("random", "How settings are drawn.")
    scheduler: Literal["none", "asha", "pbt"] = option("none", "How trials are stopped or replaced.")
    trials: int = option(1, "The settings to draw, for each point of any grid.", ge=1)
    minutes: float | None = option(None, "Stop the search after this long.", gt=0)
    trial_minutes: float | None = option(None, "Stop a trial after this much training.", gt=0)
    stages: int = option(4, "How often a trial is validated, and may be stopped or replaced.", ge=1)
    seeds: int = option(1, "The training seeds that each setting is averaged over.", ge=1)
    final_seeds: int = option(3, "The fresh seeds that the winner is trained and tested on.", ge=0)
    search_seed: int = option(0, "The seed of the searcher.", ge=0)
    cpus_per_trial: float = option(
        1, "Besides its runners' and learners'. A trial with workers has only theirs.", gt=0
    )
    gpus_per_trial: float = option(0, "A fraction lets trials share a GPU.", ge=0)
    concurrent: int | None = option(None, "The most trials at once. By default, all that fit.", ge=1)
    retries: int | None = option(
        None, "How often to restore a failed trial. By default 3 on a cluster, which may lose nodes.", ge=0
    )


class Space(NamedTuple):
    """The search space of one setting."""

    kind: str  # One of `LISTS` or `RANGES`.
    values: list[Any]  # A list's members, or a range's two ends, both included.
    when: Mapping[str, list[Any]] = {}  # It is drawn only if each of these settings has one of its values.


@dataclass
class SweepPlan:
    """A sweep's file, parsed. A draw is a mapping from the names of spaces to one value of each."""

    options: SweepOptions
    fixed: Settings  # The training settings that are the same for all trials.
    spaces: dict[str, Space]  # One inside a nested option is named by its path, with dots.

    def settings(self, drawn: Mapping[str, object]) -> Settings:
        """Returns a trial's training settings: the fixed ones, with the drawn values put in."""
        settings = copy.deepcopy(self.fixed)
        for name, value in drawn.items():
            *outer, last = name.split(".")
            reduce(getitem, outer, settings)[last] = value
        return settings

    @property
    def families(self) -> list[Family]:
        names = self.spaces["env"].values if "env" in self.spaces else [self.fixed.get("env")]
        return [family_named(name) for name in names]

    @property
    def metrics(self) -> Metrics:
        return self.families[0].metrics_on(self.fixed.get("track"))

    @property
    def measures(self) -> list[str]:
        """The validation results that a trial reports. Trials are ranked by the first."""
        scores = [name for family in self.families for name in family.metrics.score_names]
        return [f"validation_{name}" for name in dict.fromkeys([self.metrics.objective, *scores])]

    @property
    def first_values(self) -> Settings:
        return {name: space.values[0] for name, space in self.spaces.items()}

    def active(self, drawn: Settings) -> Settings:
        """Returns those of the drawn values whose spaces' conditions hold."""
        kept: Settings = {}
        for name, space in self.spaces.items():
            if all(parent in kept and kept[parent] in values for parent, values in space.when.items()):
                kept[name] = drawn[name]
        return kept

    def _combinations(self, names: list[str]) -> Iterator[Settings]:
        """Yields a draw for each combination of these spaces' values. The rest have their first values."""
        for values in itertools.product(*(self.spaces[name].values for name in names)):
            yield self.first_values | dict(zip(names, values, strict=True))

    def draws_with(self, name: str) -> Iterator[Settings]:
        """Yields a draw for each way to meet that space's conditions. The rest have their first values."""
        ancestors = set(self.spaces[name].when)
        for other in reversed(self.spaces):  # A condition names only spaces above its own.
            if other in ancestors:
                ancestors |= self.spaces[other].when.keys()
        for drawn in self._combinations([other for other in self.spaces if other in ancestors]):
            if name in self.active(drawn):
                yield drawn

    def probes(self) -> Iterator[Settings]:
        """Yields settings that between them hold every listed value and both ends of every range."""
        draws = [self.first_values]
        for name, space in self.spaces.items():
            draws += [drawn | {name: value} for drawn in self.draws_with(name) for value in space.values]
        distinct = {repr(drawn): drawn for drawn in map(self.active, draws)}
        return map(self.settings, distinct.values())

    def holds(self, drawn: Settings) -> bool:
        """Returns whether this plan could have made the draw. A range is taken to hold any number."""
        if drawn.keys() != self.active(self.first_values | drawn).keys():
            return False
        for name, value in drawn.items():
            space = self.spaces[name]
            is_member = value in space.values if space.kind in LISTS else isinstance(value, int | float)
            if not is_member:
                return False
        return True

    def readings(self) -> Iterator[Settings]:
        """Yields settings that between them need every task and every set of word vectors."""
        for drawn in self._combinations([name for name in self.spaces if self.decides_data(name)]):
            yield self.settings(self.active(drawn))

    def decides_data(self, name: str) -> bool:
        """Returns whether the setting decides what is read from files, which happens before the search."""
        return any(name in data_option_names(family) for family in self.families)

    def mutable(self) -> dict[str, Space]:
        """Returns the spaces that population-based training may change in a model that is learning."""
        learning_names = resolve(next(self.probes())).learning_group.model_fields
        parents = {parent for space in self.spaces.values() for parent in space.when}
        return {
            name: space
            for name, space in self.spaces.items()
            if name in learning_names and space.kind != "grid" and not space.when and name not in parents
        }


def read_plan(path: StrPath, encoding: str | None = None, track: str | None = None) -> SweepPlan:
    """Reads a sweep's file, with `track` in place of its own. Raises `InputError`, with the line, if bad."""
    text = read_text(path, encoding)
    values = migrations.configuration(Path(path), parse_yaml(text, str(path)))
    if track:
        values["track"] = track
    with placed(text, str(path)):
        section = values.pop("sweep", None) or {}
        if not isinstance(section, dict):
            raise InputError("expected lines of `key: value` for 'sweep'")
        if isinstance(values.get("track"), dict):
            raise InputError("a sweep keeps to one track, so the value for 'track' cannot be a space")
        if dotted := [name for name in values if "." in str(name)]:
            raise InputError(f"unknown option {dotted[0]!r}; indent a setting under algo_options instead")
        spaces = {name: _parse_space(name, value) for name, value in values.items() if _is_space(name, value)}
        fixed = {name: value for name, value in values.items() if name not in spaces}
        for name in NESTED_OPTIONS:
            spaces |= _take_inner_spaces(name, fixed.get(name))
        plan = SweepPlan(SweepOptions.checked(section), fixed, spaces)
        _check_conditions(plan)
        _check_ranges(plan)
        _check_trials(plan)
        _check_searcher(plan)
    return plan


def _is_space(name: str, value: object) -> bool:
    """Returns whether an option's value is a space. A nested option's is one only if it lists mappings."""
    return isinstance(value, dict) and (name not in NESTED_OPTIONS or not value.keys().isdisjoint(LISTS))


def _take_inner_spaces(path: str, settings: object) -> dict[str, Space]:
    """Removes the spaces from nested settings, and returns them by dotted path. Other mappings stay."""
    if not isinstance(settings, dict):
        return {}
    spaces = {}
    for name, value in list(settings.items()):
        if isinstance(value, dict) and not value.keys().isdisjoint(LISTS + RANGES):
            spaces[f"{path}.{name}"] = _parse_space(f"{path}.{name}", settings.pop(name))
        else:
            spaces |= _take_inner_spaces(f"{path}.{name}", value)
    return spaces


def _parse_space(name: str, value: Settings) -> Space:
    """Parses a mapping such as `{uniform: [0, 1], when: {algo: dqn}}`."""
    value = dict(value)
    when = value.pop("when", {})
    if not isinstance(when, dict):
        raise InputError(
            f"the condition for {name!r} needs settings and their values, such as when: {{algo: dqn}}"
        )
    if len(value) != 1:
        raise InputError(f"the space for {name!r} needs exactly one of {', '.join(LISTS + RANGES)}")
    [(kind, values)] = value.items()
    if kind not in LISTS + RANGES:
        raise InputError(
            f"unknown space {kind!r} for {name!r}; the nearest is {nearest(kind, LISTS + RANGES)!r}"
        )
    if not (isinstance(values, list) and values):
        raise InputError(f"the space for {name!r} needs a list, such as {kind}: [1, 2]")
    if kind in RANGES:
        numbers = (int,) if kind == "integer" else (int, float)
        if len(values) != 2 or any(type(end) not in numbers for end in values) or not values[0] < values[1]:
            noun = "whole numbers" if kind == "integer" else "numbers"
            raise InputError(f"the range for {name!r} needs two {noun}, the lower first")
        if kind == "log_uniform" and values[0] <= 0:
            raise InputError(f"the log-uniform range for {name!r} must be above zero")
    allowed = {parent: listed if isinstance(listed, list) else [listed] for parent, listed in when.items()}
    return Space(kind, values, allowed)


def _check_conditions(plan: SweepPlan) -> None:
    """Refuses a `when` that does not name listed values of earlier spaces, or that can never hold."""
    earlier: dict[str, Space] = {}
    for name, space in plan.spaces.items():
        for parent, values in space.when.items():
            if parent not in earlier or earlier[parent].kind not in LISTS:
                raise InputError(
                    f"the condition for {name!r} needs {parent!r} to be a grid or a choice above it"
                )
            if unlisted := [value for value in values if value not in earlier[parent].values]:
                raise InputError(
                    f"the condition for {name!r} has {unlisted[0]!r}, which is no value of {parent}"
                )
        if space.when and plan.decides_data(name):
            raise InputError(
                f"the space for {name!r} takes no condition, since each value is read beforehand"
            )
        if next(plan.draws_with(name), None) is None:
            raise InputError(f"the condition for {name!r} can never hold")
        earlier[name] = space


def _check_ranges(plan: SweepPlan) -> None:
    """Refuses a range for an option that decides the data, and a real range for one that takes no floats."""
    ranges = {name: space for name, space in plan.spaces.items() if space.kind in RANGES}
    for family, (name, space) in itertools.product(plan.families, ranges.items()):
        settings = plan.settings(plan.active(next(plan.draws_with(name))))
        without_ranges = {key: value for key, value in settings.items() if key not in ranges}
        field = type(train_options(without_ranges, env=family)).model_fields.get(name)
        if name in data_option_names(family):
            raise InputError(
                f"the space for {name!r} must be a grid or a choice, since each value is read beforehand"
            )
        if field and space.kind != "integer" and "float" not in str(field.annotation):
            raise InputError(f"the space for {name!r} must be a grid, a choice or an integer range")


def _check_trials(plan: SweepPlan) -> None:
    """Refuses invalid training options, and those under which trials cannot be run or ranked."""
    if len({(family.metrics.objective, family.metrics.higher_is_better) for family in plan.families}) > 1:
        raise InputError("the values for 'env' rank their agents by different measures: sweep each apart")
    for settings in plan.probes():
        options = train_options(settings)
        if not options.shares[1] and options.fold is None:
            raise InputError(
                "trials are ranked on the validation split, so the value for 'shares' must have one"
            )
        if options.curriculum:
            raise InputError(
                "a sweep's trials have no curriculum: train its stages first, and give init_from"
            )
        if options.address or options.cpus:
            raise InputError("a sweep takes its address and cpus from the command line")


def _check_searcher(plan: SweepPlan) -> None:
    """Refuses a searcher or a scheduler that cannot work with the plan's spaces."""
    sweep = plan.options
    if sweep.searcher == "optuna" and any(space.kind == "grid" for space in plan.spaces.values()):
        raise InputError("Optuna cannot search a grid: use a choice, or the random searcher")
    if sweep.searcher == "optuna" and not plan.spaces:
        raise InputError("Optuna needs at least one search space")
    if sweep.scheduler == "pbt" and (sweep.searcher == "optuna" or not plan.mutable()):
        raise InputError("population-based training needs the random searcher, and a learning option to vary")
