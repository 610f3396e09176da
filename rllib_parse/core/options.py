"""`Options`, the base of every group of options, and the functions that declare and combine them.

Keywords, flags and YAML files all pass through the same pydantic models, and so get the same checks.
"""

import difflib
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from functools import cache
from typing import Any, NamedTuple, Self, TypeVar, cast, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.fields import FieldInfo

from rllib_parse.core.outside_code import imported, reference_to_class
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.types import Settings

T = TypeVar("T")
OptionsT = TypeVar("OptionsT", bound="Options")

# Takes all the options, and returns the reason why one of them has no effect, or else something false.
IdleTest = Callable[[Any], object]


class Traits(NamedTuple):
    """What `option` records about a field, beyond what pydantic knows. See its arguments."""

    idle: IdleTest | None = None
    sets: str | None = None
    shapes: bool = False


def option(
    default: object,
    description: str,
    *,
    idle: IdleTest | None = None,
    sets: str | None = None,
    shapes: bool = False,
    **bounds: Any,
) -> Any:
    """Declares a field of `Options`, which is then also a flag, a key of a configuration and a keyword.

    For example, `loss_scale: float = option(1.0, "Multiplies the loss.", gt=0)`.

    Args:
        default: The default value, or `...` for none.
        description: The text for `--help`.
        idle: Takes all the options. If they leave this one with no effect, it returns the reason, such as
            "without --overlap", and otherwise something false. A user who sets the option is then warned.
        sets: The attribute of the algorithm's configuration, if RLlib has another name for the option.
        shapes: Whether the option determines a model's weights, so that a warm start cannot change it.
        **bounds: Constraints of `pydantic.Field`, such as `ge`, `gt`, `le` and `lt`.

    Returns:
        The pydantic field.
    """
    extra: Settings = {"traits": Traits(idle, sets, shapes)}
    return Field(default, description=description, json_schema_extra=extra, **bounds)


def traits_of(field: FieldInfo) -> Traits:
    """Returns what `option` recorded about a field."""
    return cast(dict, field.json_schema_extra or {}).get("traits", Traits())


def inherited(group: type["Options"], name: str, idle: IdleTest) -> Any:
    """Declares an option of `group` again with another `idle`, for a subclass where it may have no effect."""
    original = group.model_fields[name]
    traits = traits_of(original)
    field = option(
        original.default, str(original.description), idle=idle, sets=traits.sets, shapes=traits.shapes
    )
    field.metadata = copy(original.metadata)  # The bounds.
    return field


def flag_of(name: str) -> str:
    """Returns the command-line flag of an option: `--max-cost` for `max_cost`."""
    return "--" + name.replace("_", "-")


def warn_of_no_effect(name: str, reason: object) -> None:
    """Warns that the flag of the option `name` has no effect, ending the message with `reason`."""
    warn(f"{flag_of(name)} has no effect {reason}")


def nearest(name: object, valid: Iterable[str]) -> str:
    """Returns the valid name that is most like a mistyped one."""
    return difflib.get_close_matches(str(name).lower(), list(valid), n=1, cutoff=0)[0]


class Repeated(list[str]):
    """The values of a flag that was passed several times. An option that takes one value takes the last."""


class Options(BaseModel):
    """The base class of every group of options: a frozen pydantic model whose fields `option` declares.

    It refuses unknown names, and numbers that are not finite. Build one with `checked`, whose errors are
    meant for users.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def checked(cls, values: Mapping[str, object]) -> Self:
        """Validates values that came from a user.

        Args:
            values: Values by name. Options that are left out take their defaults.

        Returns:
            The options.

        Raises:
            InputError: If a name is unknown, or values are bad. One message lists all that pydantic refuses.
        """
        keywords = dict(values)
        for name, value in values.items():
            if name not in cls.model_fields:
                raise InputError(
                    f"unknown option {name!r}; the nearest valid one is {nearest(name, cls.model_fields)!r}"
                )
            annotation = cls.model_fields[name].annotation
            if isinstance(value, bool) and "bool" not in str(annotation):  # pydantic would take True for 1.
                raise InputError(f"bad value {value} for {name!r}: it is not a yes-or-no option")
            if isinstance(value, Repeated) and get_origin(annotation) not in (tuple, list):
                keywords[name] = value[-1]
        try:
            return cls(**keywords)
        except ValidationError as error:
            raise InputError(_describe_faults(error)) from None

    def warn_of_idle_options(self, defaults: Mapping[str, object] = {}) -> None:
        """Warns of each option that has been set, but that the other options leave with no effect.

        An option at its default does not count as set, since stored configurations list every option.

        Args:
            defaults: Defaults that take the place of the fields' own.
        """
        for name, field in type(self).model_fields.items():
            idle = traits_of(field).idle
            is_set = getattr(self, name) != defaults.get(name, field.default)
            if idle and is_set and (reason := idle(self)):
                warn_of_no_effect(name, reason)

    def part(self, group: type[OptionsT]) -> OptionsT:
        """Extracts one group from a larger set of options.

        Args:
            group: A class whose fields this object has too, such as one of its bases.

        Returns:
            An instance of `group` with this object's values.
        """
        return group(**{name: getattr(self, name) for name in group.model_fields})


def _describe_faults(error: ValidationError) -> str:
    """Returns one line that names each bad value and says what is wrong with it."""
    messages = []
    for fault in error.errors():
        message = fault["msg"].removeprefix("Value error, ")
        if fault["loc"]:  # A validator of the whole model names no field.
            message = f"bad value {fault['input']!r} for {fault['loc'][0]!r}: {message}"
        messages.append(message)
    return "; ".join(messages)


def find_class(name: str, built_in: Mapping[str, type[T] | str], base: type[T], role: str) -> type[T]:
    """Returns the class that an option such as `--encoder` or `--algo` names.

    Args:
        name: A key of `built_in`, or a `module:Class`.
        built_in: Classes, or the `module:Class` of each, by name.
        base: The class that it must be a subclass of.
        role: What it is called in error messages, such as "encoder".

    Raises:
        InputError: If the name is unknown, cannot be imported, or is not of a subclass of `base`.
    """
    if name not in built_in and ":" not in name[1:]:
        raise InputError(
            f"unknown {role} {name!r}; the nearest is {nearest(name, built_in)!r}. "
            f"Give one of {', '.join(built_in)}, or module:Class"
        )
    reference = built_in.get(name, name)
    named_class = imported(reference, role) if isinstance(reference, str) else reference
    if not (isinstance(named_class, type) and issubclass(named_class, base)):
        raise InputError(f"the {role} {name!r} is not a subclass of {base.__module__}.{base.__name__}")
    return named_class


@cache
def combined(base: type[OptionsT], *groups: type[Options]) -> type[OptionsT]:
    """Returns a class with the fields of `base` and of all the groups.

    Where two define a field, a subclass wins over its base. Otherwise the earlier group wins, and `base` is
    last.
    """
    classes = dict.fromkeys([*groups, base])
    most_derived = tuple(
        group
        for group in classes
        if not any(other is not group and issubclass(other, group) for other in classes)
    )
    if len(most_derived) == 1:
        return cast(type[OptionsT], most_derived[0])
    return cast(
        type[OptionsT], create_model(base.__name__, __base__=most_derived, __module__=base.__module__)
    )


def normalise_class_name(value: object) -> object:
    """Normalises the value of an option that names a class. Use it as a pydantic validator.

    A class becomes its `module:Class`. A built-in name is lower-cased, since people write `PPO` or `GRU`.
    """
    if isinstance(value, type):
        return reference_to_class(value)
    return value.lower() if isinstance(value, str) and ":" not in value else value
