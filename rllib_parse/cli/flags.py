"""Makes a flag of every field of a group of options, so that the two cannot drift apart."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from rllib_parse.core.family import Family
from rllib_parse.core.family_options import FamilyOptions
from rllib_parse.core.options import Options, flag_of
from rllib_parse.core.registry import built_in_families, family_named
from rllib_parse.core.splits import ENCODING_HELP

Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]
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
StoredEncoder = Annotated[
    str | None, typer.Option(help="The model's module:Class, if it has moved or was only registered by name.")
]
Command = Callable[..., None]
Fields = Mapping[str, FieldInfo]
Groups = Mapping[str, Fields]  # By their titles in --help.


def fields_of(*groups: type[Options], without: Collection[str] = ()) -> Fields:
    return {
        name: field
        for group in groups
        for name, field in group.model_fields.items()
        if name not in without and field.description
    }


def chosen_family(arguments: list[str]) -> Family:
    """What --env names. It must be known before the other flags can be."""
    return family_named(value_of("--env", arguments))


def value_of(flag: str, arguments: list[str]) -> str | None:
    words = [part for word in arguments for part in word.split("=", 1)]
    return [None, *(value for word, value in pairwise(words) if word == flag)][-1]


def with_family_flags(command: Command, groups: Callable[[Family], Groups], family: Family) -> Command:
    """The command's `**options` get the flags that were given, as text for the groups to validate.

    The other built-in families' flags are hidden but accepted, since a file or a run may choose one of those.
    """
    flags = {}
    for owner in (family, *built_in_families()):
        for title, fields in groups(owner).items():
            for name, field in fields.items():
                if name not in flags:
                    default = owner.defaults.get(name, field.default)
                    flags[name] = flag_for(name, field, default, title, is_hidden=owner is not family)
    return with_parameters(command, list(flags.values()))


def with_parameters(command: Command, flags: list[inspect.Parameter]) -> Command:
    names = {flag.name for flag in flags}

    @functools.wraps(command)
    def with_given(**values: object) -> None:
        command(**{name: one for name, one in values.items() if name not in names or one not in (None, [])})

    *own, _ = inspect.signature(command).parameters.values()
    with_given.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    with_given.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *flags)}
    return with_given


def flag_for(
    name: str, field: FieldInfo, default: Any, title: str, is_hidden: bool = False
) -> inspect.Parameter:
    kinds = (field.annotation, *get_args(field.annotation))
    choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    given: Any = bool if bool in kinds else list[str] if ... in kinds else str
    is_number = get_origin(field.annotation) is not tuple and (int in kinds or float in kinds)
    default = default[0] if ... in kinds and default else default
    shows_default = default not in (None, {}, []) and not isinstance(default, tuple)
    flag = flag_of(name)
    takes_count = any(get_origin(kind) is Annotated for kind in kinds)  # Beside its choices, as in N|all.
    metavar = "|".join(["N", *choices] if takes_count and choices else choices) or (
        "N" if is_number else "TEXT"
    )
    option = typer.Option(
        f"{flag}/--no-{flag[2:]}" if given is bool else flag,
        help=f"{field.description}" + (f"  [default: {default}]" if shows_default else ""),
        metavar=None if given is bool else metavar,
        show_default=False,
        hidden=is_hidden,
        rich_help_panel=title,
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[given | None, option]
    )
