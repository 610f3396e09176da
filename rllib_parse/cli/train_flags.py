"""The flags of the commands that train.

An algorithm or an encoder declares its own options, and takes seconds to import. So its flags are accepted as
they were typed, and checked later with all the others. Only their help imports it.
"""

import functools
import inspect
import keyword
import re
from collections.abc import Collection, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import typer

from rllib_parse.cli.flags import (
    Command,
    Groups,
    chosen_family,
    fields_of,
    flag_for,
    value_of,
    with_parameters,
)
from rllib_parse.core.family import Family
from rllib_parse.core.family_options import FamilyOptions
from rllib_parse.core.options import Repeated, built_in_name, flag_of
from rllib_parse.core.registry import built_in_families
from rllib_parse.runs.options import AgentOptions, RunOptions
from rllib_parse.runs.presets import presets_of

MAIN = {  # What --help shows, by title.
    "The task": ("env", "track", "corpus", "height"),
    "The agent": ("algo", "encoder", "hidden_size", "seed", "init_from"),
    "Budget and resources": ("steps", "workers", "device", "address"),
}
MORE_HELP = """\b
More options:
  --algo ppo --help          an algorithm's own, such as --lr
  --encoder boundary --help  an encoder's own
  --env chart --help         a family's: its corpus, rules and rewards
  --help-all                 that family's, and those of every run"""
NOT_OPTIONS = {"help", "json", "config", "watcher", "materials", "every_task"}


def _family_groups(family: Family) -> Groups:
    return {
        f"The task, for --env {family.name}": fields_of(FamilyOptions, family.task_options),
        "Episodes": fields_of(family.episode_options, family.practice_options),
        "The model": fields_of(family.model_options, family.vector_options),
    }


def _all_groups(family: Family) -> Groups:
    own = {
        "The agent": fields_of(AgentOptions),
        "Budget and resources (free on --resume)": fields_of(RunOptions),
    }
    return {**_family_groups(family), **own}


def _help(arguments: list[str], family: Family) -> tuple[Groups, Mapping[str, Any]]:
    """The groups to show, and any defaults that their fields do not have."""
    groups, defaults = dict[str, Any](), dict[str, Any](hidden_size=None)  # Its default is the encoder's.
    algo, encoder = (built_in_name(value_of(flag, arguments)) for flag in ("--algo", "--encoder"))
    if algo:
        from rllib_parse.runs.resolving import algorithm_named, learning_options

        stack = value_of("--api-stack", arguments) or "rlmodule"
        group, own_defaults = learning_options(algorithm_named(str(algo), stack))
        defaults |= own_defaults
        groups[f"The options of --algo {algo}"] = fields_of(group)
    if encoder:
        from rllib_parse.nn.building import model_options_class

        own = model_options_class(family, str(encoder))
        groups[f"The options of --encoder {encoder}"] = fields_of(own, without=["encoder"])
        defaults.pop("hidden_size")
    if "--help-all" in arguments:
        return {**_all_groups(family), **groups}, defaults
    if groups or value_of("--env", arguments):
        return groups or _family_groups(family), defaults
    fields = {name: field for own in _all_groups(family).values() for name, field in own.items()}
    return {title: {name: fields[name] for name in names} for title, names in MAIN.items()}, defaults


def _typed_flags(arguments: list[str], known: Collection[str]) -> dict[str, bool]:
    """Whether each flag that is not `known` is a switch: no value follows it, or only the configuration."""
    presets = {Path(name).name for family in built_in_families() for name in presets_of(family)}
    has_config = len(arguments) > 1 and not arguments[1].startswith("-")
    found = {}
    for word, following in pairwise([*arguments, "--"]):
        if match := re.fullmatch(r"--([a-z][a-z0-9-]*)(=.*)?", word, re.DOTALL):
            is_config = not has_config and (following in presets or following.endswith((".yaml", ".yml")))
            is_switch = not match[2] and (following.startswith("--") or is_config or word.startswith("--no-"))
            name = (match[1].removeprefix("no-") if is_switch else match[1]).replace("-", "_")
            if name not in known and name.isidentifier() and not keyword.iskeyword(name):
                found[name] = is_switch
    return found


def _hidden_flag(name: str, is_switch: bool) -> inspect.Parameter:
    flag = flag_of(name)
    kind: Any = bool if is_switch else list[str]
    option = typer.Option(f"{flag}/--no-{flag[2:]}" if is_switch else flag, hidden=True)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )


def with_training_flags(command: Command, arguments: list[str], left_out: Collection[str] = ()) -> Command:
    """The command's `**options` get the flags that were given, as text. Its help omits those `left_out`."""
    family, flags = chosen_family(arguments), {}
    shown, defaults = _help(arguments, family) if {"--help", "--help-all"} & set(arguments) else ({}, {})
    for groups in (shown, *map(_all_groups, (family, *built_in_families()))):
        for title, fields in groups.items():
            for name in [name for name in fields if name not in flags]:
                default = {**defaults, **family.defaults}.get(name, fields[name].default)
                flags[name] = flag_for(
                    name, fields[name], default, title, groups is not shown or name in left_out
                )
    typed = _typed_flags(
        arguments, {*flags, *inspect.signature(command).parameters, *NOT_OPTIONS, "help_all"}
    )

    @functools.wraps(command)
    def with_single_values(**values: Any) -> None:
        lists = {name: values[name] for name in typed if isinstance(values.get(name), list)}
        command(**values | {name: Repeated(own) if len(own) > 1 else own[0] for name, own in lists.items()})

    return with_parameters(with_single_values, [*flags.values(), *map(_hidden_flag, typed, typed.values())])
