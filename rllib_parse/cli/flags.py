"""Makes a flag of every field of a group of options, so that the two cannot drift apart."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from rllib_parse.options import Options

Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]
Column = Annotated[list[str] | None, typer.Option(help="The column of sentences. Repeat for several.")]
Device = Annotated[
    Literal["auto", "cpu", "cuda"] | None, typer.Option(help="Where to learn, if anything is trained.")
]
Command = Callable[..., None]


def with_flags(*groups: type[Options], without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """The command's `**options` get the flags that were given, as text for the groups to validate."""
    fields = {
        name: field for group in groups for name, field in group.model_fields.items() if name not in without
    }

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_given(**values: Any) -> None:
            command(
                **{
                    name: value
                    for name, value in values.items()
                    if name not in fields or value not in (None, [])
                }
            )

        *own, _ = inspect.signature(command).parameters.values()
        parameters = [*own, *(_flag(name, field) for name, field in fields.items())]
        with_given.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_given.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_given

    return decorate


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    kinds = (field.annotation, *get_args(field.annotation))
    choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    given: Any = bool if bool in kinds else list[str] if ... in kinds else str
    is_number = get_origin(field.annotation) is not tuple and (int in kinds or float in kinds)
    default = field.default[0] if ... in kinds and field.default else field.default
    shows_default = default not in (None, {}, []) and not isinstance(default, tuple)
    flag = "--" + name.replace("_", "-")
    option = typer.Option(
        f"{flag}/--no-{flag[2:]}" if given is bool else flag,
        help=f"{field.description}" + (f"  [default: {default}]" if shows_default else ""),
        metavar=None if given is bool else "|".join(choices) or ("N" if is_number else "TEXT"),
        show_default=False,
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[given | None, option]
    )
