"""The flags of the commands that train.

An algorithm or an encoder declares its options itself, and takes seconds to import. Its flags are therefore
*undeclared* here: they are accepted as they were typed, and validated later with all the other options. Only
a request for its help imports it.
"""

import inspect
import keyword
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import typer

from rllib_parse.cli.flags import (
    Command,
    Fields,
    Groups,
    chosen_family,
    fields_of,
    flag_declaration,
    flag_for,
    has_unknown_flag,
    optional_parameter,
    value_of,
    with_parameters,
)
from rllib_parse.core.family import Family
from rllib_parse.core.family_options import FamilyOptions
from rllib_parse.core.options import normalise_class_name
from rllib_parse.core.registry import built_in_families
from rllib_parse.runs.options import AgentOptions, RunOptions
from rllib_parse.runs.presets import presets_of

HELP_FLAGS = ("--help", "--help-all")
MAIN_OPTIONS = {  # What a plain --help shows, by title.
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
# Never taken for undeclared options: Typer's flags, and keywords that only Python callers may pass.
RESERVED_NAMES = {"help", "help_all", "json", "config", "watcher", "every_task"}


def with_training_flags(command: Command, arguments: list[str], left_out: Collection[str] = ()) -> Command:
    """Returns the command with a flag for every option of a run. Its help omits the options in `left_out`.

    The command's `**options` receive their values as text. An undeclared flag is parsed as a list, because
    its option might take several values.
    """
    family = chosen_family(arguments)
    wants_help = any(flag in arguments for flag in HELP_FLAGS)
    shown_groups, help_defaults = _help_groups(arguments, family) if wants_help else ({}, {})
    defaults = {**help_defaults, **family.defaults}
    flags: dict[str, inspect.Parameter] = {}

    def add_flags(groups: Groups, is_hidden: bool) -> None:
        for title, fields in groups.items():
            for name, field in fields.items():
                if name not in flags:
                    default = defaults.get(name, field.default)
                    flags[name] = flag_for(name, field, default, title, is_hidden or name in left_out)

    add_flags(shown_groups, is_hidden=False)
    add_flags(_all_groups(family), is_hidden=True)
    # Without --env, a configuration or a resumed run may choose another family, whose flags then apply.
    possible_families = [family]
    if not value_of("--env", arguments) and has_unknown_flag(arguments, command, flags):
        possible_families = list(built_in_families())
        for other_family in possible_families:
            add_flags(_family_groups(other_family), is_hidden=True)

    known = {*flags, *inspect.signature(command).parameters, *RESERVED_NAMES}
    undeclared = _undeclared_flags(arguments, known, possible_families)
    for name, is_switch in undeclared.items():
        option = typer.Option(flag_declaration(name, is_switch), hidden=True)
        flags[name] = optional_parameter(name, bool if is_switch else list[str], option)
    return with_parameters(command, list(flags.values()))


def _family_groups(family: Family) -> Groups:
    return {
        f"The task, for --env {family.name}": fields_of(FamilyOptions, family.task_options),
        "Episodes": fields_of(family.episode_options, family.practice_options),
        "The model": fields_of(family.model_options, family.vector_options),
    }


def _all_groups(family: Family) -> Groups:
    """Returns the family's options, and those that every run has."""
    return {
        **_family_groups(family),
        "The agent": fields_of(AgentOptions),
        "Budget and resources (free on --resume)": fields_of(RunOptions),
    }


def _help_groups(arguments: list[str], family: Family) -> tuple[Groups, Mapping[str, object]]:
    """Returns the groups that the help shows, and the defaults to show in place of their fields' defaults."""
    groups: dict[str, Fields] = {}
    defaults: dict[str, object] = {"hidden_size": None}  # Its default depends on the encoder.
    if algo := normalise_class_name(value_of("--algo", arguments)):
        from rllib_parse.runs.resolving import algorithm_named, learning_options

        stack = value_of("--api-stack", arguments) or "rlmodule"
        algorithm_options, algorithm_defaults = learning_options(algorithm_named(str(algo), stack))
        defaults |= algorithm_defaults
        groups[f"The options of --algo {algo}"] = fields_of(algorithm_options)
    if encoder := normalise_class_name(value_of("--encoder", arguments)):
        from rllib_parse.nn.building import model_options_class

        encoder_options = model_options_class(family, str(encoder))
        groups[f"The options of --encoder {encoder}"] = fields_of(encoder_options, without=["encoder"])
        defaults.pop("hidden_size")

    if "--help-all" in arguments:
        return {**_all_groups(family), **groups}, defaults
    if groups:
        return groups, defaults
    if value_of("--env", arguments):
        return _family_groups(family), defaults
    fields = {name: field for group in _all_groups(family).values() for name, field in group.items()}
    return {title: {name: fields[name] for name in names} for title, names in MAIN_OPTIONS.items()}, defaults


def _undeclared_flags(
    arguments: list[str], known: Collection[str], families: Sequence[Family]
) -> dict[str, bool]:
    """Returns the option names of the typed flags that are not `known`, with whether each is a switch.

    A flag is taken for a switch if it starts with --no-, or if no value follows it. The configuration, which
    is a YAML file or a preset of one of the `families`, does not count as a value.
    """
    presets = {Path(name).name for family in families for name in presets_of(family)}
    config_comes_first = len(arguments) > 1 and not arguments[1].startswith("-")
    undeclared = {}
    for word, next_word in pairwise([*arguments, "--"]):
        match = re.fullmatch(r"--([a-z][a-z0-9-]*)(=.*)?", word, re.DOTALL)
        if not match:
            continue
        flag, attached_value = match.groups()
        config_follows = not config_comes_first and (
            next_word in presets or next_word.endswith((".yaml", ".yml"))
        )
        is_switch = not attached_value and (
            flag.startswith("no-") or next_word.startswith("--") or config_follows
        )
        name = (flag.removeprefix("no-") if is_switch else flag).replace("-", "_")
        if name not in known and name.isidentifier() and not keyword.iskeyword(name):
            undeclared[name] = is_switch
    return undeclared
