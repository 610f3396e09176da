"""A sweep's file: a training configuration in which any value may be a search space."""

import copy
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic.fields import FieldInfo

from rllib_parse import migrations
from rllib_parse.core.family import Family
from rllib_parse.core.metrics import Metrics
from rllib_parse.core.options import Options, nearest, option
from rllib_parse.core.registry import family_named
from rllib_parse.runs.data import read_options
from rllib_parse.runs.resolving import learning_group, train_options
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath, read_text
from rllib_parse.utils.yaml_files import parse_yaml, placed

LISTS, RANGES = ("grid", "choice"), ("uniform", "log_uniform", "integer")
NESTED_OPTIONS = "algo_options", "custom_model_config", "modelv2_config"  # Their values are mappings.


class SweepOptions(Options):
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
    kind: str
    values: list[Any]  # A list's members, or a range's two ends, both included.
    when: Mapping[str, list[Any]] = {}  # It is drawn only if each of these settings has one of its values.


@dataclass
class SweepPlan:
    options: SweepOptions
    fixed: dict[str, Any]
    spaces: dict[str, Space]  # One inside a nested option is named by its path, with dots.

    def settings(self, drawn: Mapping[str, object]) -> dict[str, Any]:
        """The training options for one value from each space."""
        settings = copy.deepcopy(self.fixed)
        for name, value in drawn.items():
            *outer, last = name.split(".")
            reduce(getitem, outer, settings)[last] = value
        return settings

    @property
    def families(self) -> list[Family]:
        return list(
            map(family_named, self.spaces["env"].values if "env" in self.spaces else [self.fixed.get("env")])
        )

    @property
    def metrics(self) -> Metrics:
        return self.families[0].metrics_on(self.fixed.get("track"))

    @property
    def measures(self) -> list[str]:
        """What a trial reports of its validation. It is ranked by the first."""
        scores = [name for family in self.families for name in family.metrics.score_names]
        return [f"validation_{name}" for name in dict.fromkeys([self.metrics.objective, *scores])]

    @property
    def first_values(self) -> dict[str, Any]:
        return {name: space.values[0] for name, space in self.spaces.items()}

    def active(self, drawn: Mapping[str, Any]) -> dict[str, Any]:
        """Returns those of the drawn values whose spaces' conditions hold."""
        kept: dict[str, Any] = {}
        for name, space in self.spaces.items():
            if all(parent in kept and kept[parent] in values for parent, values in space.when.items()):
                kept[name] = drawn[name]
        return kept

    def draws_with(self, name: str) -> Iterator[dict[str, Any]]:
        """Yields a draw for each way to meet that space's conditions. The rest have their first values."""
        parents = set(self.spaces[name].when)
        for other in reversed(self.spaces):
            parents |= self.spaces[other].when.keys() if other in parents else set()
        names = [other for other in self.spaces if other in parents]
        for values in itertools.product(*(self.spaces[parent].values for parent in names)):
            if name in self.active(drawn := self.first_values | dict(zip(names, values, strict=True))):
                yield drawn

    def probes(self) -> Iterator[dict[str, Any]]:
        """Yields settings that between them hold every listed value and both ends of every range."""
        draws = [self.first_values]
        for name, space in self.spaces.items():
            draws += [drawn | {name: value} for drawn in self.draws_with(name) for value in space.values]
        return map(self.settings, {repr(drawn): drawn for drawn in map(self.active, draws)}.values())

    def holds(self, drawn: Mapping[str, Any]) -> bool:
        """Whether these are one value from each space whose conditions they meet."""
        return drawn.keys() == self.active(self.first_values | dict(drawn)).keys() and all(
            value in space.values
            if (space := self.spaces[name]).kind in LISTS
            else isinstance(value, int | float)
            for name, value in drawn.items()
        )

    def readings(self) -> Iterator[dict[str, Any]]:
        """Settings that between them need every task and every set of word vectors."""
        names = [name for name in self.spaces if any(name in read_options(one) for one in self.families)]
        for values in itertools.product(*(self.spaces[name].values for name in names)):
            yield self.settings(self.active(self.first_values | dict(zip(names, values, strict=True))))

    def mutable(self) -> dict[str, Space]:
        """What population-based training may change in a model that is already learning."""
        learning = learning_group(train_options(next(self.probes()))).model_fields
        parents = {parent for space in self.spaces.values() for parent in space.when}
        return {
            name: space
            for name, space in self.spaces.items()
            if name in learning and space.kind != "grid" and not space.when and name not in parents
        }


def read_plan(path: StrPath, encoding: str | None = None, track: str | None = None) -> SweepPlan:
    text = read_text(path, encoding)
    values = migrations.configuration(Path(path), parse_yaml(text, str(path)))
    values.update({"track": track} if track else {})
    with placed(text, str(path)):
        section = values.pop("sweep", None) or {}
        if not isinstance(section, dict):
            raise InputError("expected lines of `key: value` for 'sweep'")
        if isinstance(values.get("track"), dict):
            raise InputError("a sweep keeps to one track, so the value for 'track' cannot be a space")
        if dotted := [name for name in values if "." in str(name)]:
            raise InputError(f"unknown option {dotted[0]!r}; indent a setting under algo_options instead")
        spaces = {name: _space(name, value) for name, value in values.items() if _is_space(name, value)}
        fixed = {name: value for name, value in values.items() if name not in spaces}
        for name in NESTED_OPTIONS:
            spaces |= _take_inner_spaces(name, fixed.get(name))
        plan = SweepPlan(SweepOptions.checked(section), fixed, spaces)
        _check(plan)
    return plan


def _is_space(name: str, value: object) -> bool:
    return isinstance(value, dict) and (name not in NESTED_OPTIONS or not value.keys().isdisjoint(LISTS))


def _take_inner_spaces(path: str, settings: Any) -> dict[str, Space]:
    """Removes the spaces from nested settings, in which a mapping may also be just a value."""
    spaces = {}
    for name, value in list(settings.items()) if isinstance(settings, dict) else ():
        if isinstance(value, dict) and not value.keys().isdisjoint(LISTS + RANGES):
            spaces[f"{path}.{name}"] = _space(f"{path}.{name}", settings.pop(name))
        else:
            spaces |= _take_inner_spaces(f"{path}.{name}", value)
    return spaces


def _space(name: str, value: dict[str, Any]) -> Space:
    value = dict(value)
    if not isinstance(when := value.pop("when", {}), dict):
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
            raise InputError(
                f"the range for {name!r} needs two {'whole ' * (kind == 'integer')}numbers, the lower first"
            )
        if kind == "log_uniform" and values[0] <= 0:
            raise InputError(f"the log-uniform range for {name!r} must be above zero")
    allowed = {parent: listed if isinstance(listed, list) else [listed] for parent, listed in when.items()}
    return Space(kind, values, allowed)


def _check_conditions(plan: SweepPlan) -> None:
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
        if space.when and any(name in read_options(family) for family in plan.families):
            raise InputError(
                f"the space for {name!r} takes no condition, since each value is read beforehand"
            )
        if next(plan.draws_with(name), None) is None:
            raise InputError(f"the condition for {name!r} can never hold")
        earlier[name] = space


def _check_range(name: str, kind: str, family: Family, field: FieldInfo | None) -> None:
    if name in read_options(family):
        raise InputError(
            f"the space for {name!r} must be a grid or a choice, since each value is read beforehand"
        )
    if field and kind != "integer" and "float" not in str(field.annotation):
        raise InputError(f"the space for {name!r} must be a grid, a choice or an integer range")


def _check(plan: SweepPlan) -> None:
    _check_conditions(plan)
    ranges = {name: space for name, space in plan.spaces.items() if space.kind in RANGES}
    for family, (name, space) in itertools.product(plan.families, ranges.items()):
        settings = plan.settings(plan.active(next(plan.draws_with(name))))
        rest = {key: value for key, value in settings.items() if key not in ranges}
        _check_range(name, space.kind, family, type(train_options(rest, env=family)).model_fields.get(name))
    if len({(one.metrics.objective, one.metrics.higher_is_better) for one in plan.families}) > 1:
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
    sweep = plan.options
    if sweep.searcher == "optuna" and any(space.kind == "grid" for space in plan.spaces.values()):
        raise InputError("Optuna cannot search a grid: use a choice, or the random searcher")
    if sweep.searcher == "optuna" and not plan.spaces:
        raise InputError("Optuna needs at least one search space")
    if sweep.scheduler == "pbt" and (sweep.searcher == "optuna" or not plan.mutable()):
        raise InputError("population-based training needs the random searcher, and a learning option to vary")
