"""The kinds of environment, by the name that `--env` takes, and what each one brings.

Commands, algorithms and saved runs find a family's parts here, and never ask which family it is. A part is
imported only when it is used.
"""

import importlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from rllib_parse.errors import InputError

DEFAULT_FAMILY = "chart"  # Also that of whatever is stored with no family's name.


class _Part:
    """An attribute that gives what a family's `module:name` stands for."""

    def __set_name__(self, _: type, name: str) -> None:
        self.name = name

    def __get__(self, family: "Family", _: type) -> Any:
        module, _colon, name = family.homes[self.name].partition(":")
        return getattr(importlib.import_module(f"rllib_parse.{module}"), name)


@dataclass(frozen=True)
class Family:
    name: str
    env_id: str
    homes: dict[str, str]
    defaults: dict[str, Any] = field(default_factory=dict)  # Where training's own do not suit it.
    model_options: tuple[str, ...] = ()  # Those that only its models read.

    task_options = _Part()
    episode_options = _Part()
    task_class = _Part()
    build_task = _Part()  # (task options) -> task
    pack = _Part()  # (padded observations) -> packed ones, and the mask
    baselines = _Part()  # (packed environment) -> results by name
    stats = _Part()  # (packed environment) -> figures
    parse = _Part()  # (policy, items, file, columns, episode options) -> `Parses`

    def takes(self, option: str) -> bool:
        """False for an option that only other families have."""
        return option in self._own_options or all(option not in one._own_options for one in FAMILIES.values())

    @cached_property
    def _own_options(self) -> set[str]:
        return {*self.task_options.model_fields, *self.episode_options.model_fields, *self.model_options}


CHART = Family(
    "chart",
    "rllib_parse/Chart-v0",
    {
        "task_options": "envs.options:TaskOptions",
        "episode_options": "envs.options:EpisodeOptions",
        "task_class": "envs.task:Task",
        "build_task": "envs.task:build_task",
        "pack": "envs.padding:pack",
        "baselines": "evaluation.baselines:baseline_results",
        "stats": "evaluation.stats:rung_stats",
        "parse": "evaluation.sentences:chart_parses",
    },
    model_options=("inputs", "vectors", "without_cues"),
)
DEPENDENCY = Family(
    "dependency",
    "rllib_parse/Dependency-v0",
    {
        "task_options": "corpora.options:CorpusOptions",
        "episode_options": "envs.options:DependencyOptions",
        "task_class": "envs.dependency_task:DependencyTask",
        "build_task": "envs.dependency_task:build_task",
        "pack": "envs.dependency:pack",
        "baselines": "evaluation.references:reference_results",
        "stats": "evaluation.dependencies:treebank_stats",
        "parse": "evaluation.dependencies:dependency_parses",
    },
    # Its episodes always end, so none needs cutting short.
    defaults={"encoder": "window", "train_step_limit": 0},
)
FAMILIES = {family.name: family for family in (CHART, DEPENDENCY)}


def family_named(name: Any) -> Family:
    if not isinstance(name, str) or name not in FAMILIES:
        raise InputError(f"bad value {name!r} for 'env': give {' or '.join(FAMILIES)}")
    return FAMILIES[name]


def refuse_foreign(family: Family, options: Iterable[str]) -> None:
    for name in options:
        if not family.takes(name):
            raise InputError(f"the option {name!r} does not apply to the {family.name} environment (--env)")
