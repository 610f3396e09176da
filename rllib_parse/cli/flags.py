"""The flags that commands share, and the code that generates a flag from each field of a group of options.

Generating them keeps flags and options from drifting apart. A generated flag passes its value on as text,
which the group of options then validates.
"""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo
from typer.models import OptionInfo

from rllib_parse.core.family import Family
from rllib_parse.core.family_options import FamilyOptions
from rllib_parse.core.options import Options, Repeated, flag_of
from rllib_parse.core.registry import built_in_families, family_named
from rllib_parse.core.splits import ENCODING_HELP
from rllib_parse.utils.types import Settings

Command = Callable[..., None]
Fields = Mapping[str, FieldInfo]  # By the option's name.
Groups = Mapping[str, Fields]  # By their titles in --help.

# The annotations of parameters that several commands have.
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]
Column = Annotated[list[str] | None, typer.Option(help="The column of sentences. Repeat for several.")]
Encoding = Annotated[str | None, typer.Option(help=ENCODING_HELP)]
Level = Annotated[int | None, typer.Option(help="Play the grammar of this level of the run's tier.")]
RegionMark = Annotated[
    str | None,
    typer.Option(help="What parts regions, where that is unclear: a sign such as /, space, or none."),
]
Track = Annotated[str | None, typer.Option(help=FamilyOptions.model_fields["track"].description)]
Device = Annotated[
    Literal["auto", "cpu", "cuda"] | None, typer.Option(help="Where to learn, if anything is trained.")
]
TrustPickle = Annotated[bool, typer.Option("--trust-pickle", help="Read pickles that could run any code.")]
Actions = Annotated[
    Literal["select", "generate"] | None,
    typer.Option(help="How a chart agent acts. By default, as it was trained to."),
]
StoredEncoder = Annotated[
    str | None, typer.Option(help="The model's module:Class, if it has moved or was only registered by name.")
]


def fields_of(*groups: type[Options], without: Collection[str] = ()) -> Fields:
    """Returns the fields of these groups that can be flags, which are those with a description."""
    return {
        name: field
        for group in groups
        for name, field in group.model_fields.items()
        if name not in without and field.description
    }


def chosen_family(arguments: list[str]) -> Family:
    """Returns the family that --env names, or the default. It decides which other flags exist."""
    return family_named(value_of("--env", arguments))


def value_of(flag: str, arguments: list[str]) -> str | None:
    """Returns the last value of `flag` in the raw arguments, or None, before Typer has parsed them."""
    words = [part for word in arguments for part in word.split("=", 1)]
    values = [value for word, value in pairwise(words) if word == flag]
    return values[-1] if values else None


def has_unknown_flag(arguments: list[str], command: Command, names: Collection[str]) -> bool:
    """Returns whether some flag in the raw arguments is neither the command's nor that of one of `names`."""
    known = {"help", "help_all", "json", *inspect.signature(command).parameters, *names}
    typed = (word[2:].partition("=")[0].replace("-", "_") for word in arguments if word.startswith("--"))
    return any(name and name.removeprefix("no_") not in known for name in typed)


def with_family_flags(
    command: Command, groups_of: Callable[[Family], Groups], arguments: list[str]
) -> Command:
    """Returns the command with a flag for each of the chosen family's fields in `groups_of`.

    The other built-in families' flags are hidden but accepted, since a file or a run may choose one of those.
    Those families are imported only if `arguments` have a flag that the chosen one lacks.
    """
    flags: dict[str, inspect.Parameter] = {}

    def add_flags(family: Family, is_hidden: bool) -> None:
        for title, fields in groups_of(family).items():
            for name, field in fields.items():
                if name not in flags:
                    default = family.defaults.get(name, field.default)
                    flags[name] = flag_for(name, field, default, title, is_hidden)

    add_flags(chosen_family(arguments), is_hidden=False)
    if has_unknown_flag(arguments, command, flags):
        for other_family in built_in_families():
            add_flags(other_family, is_hidden=True)
    return with_parameters(command, list(flags.values()))


def with_parameters(command: Command, flags: list[inspect.Parameter]) -> Command:
    """Returns the command under a signature, for Typer to read, that has `flags` in place of `**options`.

    Typer passes every flag to `**options`, so the command must filter them with `typed_flags`.
    """
    signed = functools.update_wrapper(functools.partial(command), command)
    *declared, _ = inspect.signature(command).parameters.values()
    parameters = [*declared, *flags]
    signed.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    signed.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return signed


def typed_flags(options: Mapping[str, object]) -> Settings:
    """Returns the flags that the user typed, so that the others override no configuration.

    Typer gives a list for a flag that may be repeated. It becomes its only value, or else a `Repeated`.
    """
    typed: Settings = {}
    for name, value in options.items():
        if isinstance(value, list):
            if value:
                typed[name] = Repeated(value) if len(value) > 1 else value[0]
        elif value is not None:
            typed[name] = value
    return typed


def flag_for(name: str, field: FieldInfo, default: Any, title: str, is_hidden: bool) -> inspect.Parameter:
    """Returns the Typer parameter for one option. `default` is only shown, in the help under `title`."""
    field_types = (field.annotation, *get_args(field.annotation))
    is_switch = bool in field_types
    is_repeatable = ... in field_types  # As in `tuple[str, ...]`.
    if is_repeatable and default:
        default = default[0]
    help_text = str(field.description)
    if default not in (None, {}, []) and not isinstance(default, tuple):
        help_text += f"  [default: {default}]"
    option = typer.Option(
        flag_declaration(name, is_switch),
        help=help_text,
        metavar=None if is_switch else _metavar(field),
        show_default=False,
        hidden=is_hidden,
        rich_help_panel=title,
    )
    if is_switch:
        return optional_parameter(name, bool, option)
    return optional_parameter(name, list[str] if is_repeatable else str, option)


def _metavar(field: FieldInfo) -> str:
    """Returns the placeholder for a flag's value in the help: its choices, N or TEXT."""
    field_types = (field.annotation, *get_args(field.annotation))
    choices = [choice for kind in field_types if get_origin(kind) is Literal for choice in get_args(kind)]
    if choices:
        # A bounded number beside the choices, as in N|all.
        takes_count = any(get_origin(kind) is Annotated for kind in field_types)
        return "|".join(["N", *choices] if takes_count else choices)
    is_number = get_origin(field.annotation) is not tuple and (int in field_types or float in field_types)
    return "N" if is_number else "TEXT"


def flag_declaration(name: str, is_switch: bool) -> str:
    """Returns how Typer declares an option's flag: `--name`, or `--name/--no-name` for a switch."""
    flag = flag_of(name)
    return f"{flag}/--no-{flag[2:]}" if is_switch else flag


def optional_parameter(name: str, value_type: Any, option: OptionInfo) -> inspect.Parameter:
    """Returns a keyword parameter for Typer, which is None unless its flag is typed."""
    annotation = Annotated[value_type | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
