"""The base of every group of options: one validation behind keywords, flags and YAML files."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from functools import cache
from typing import Any, NamedTuple, Self, TypeVar, cast, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.fields import FieldInfo

from rllib_parse.core.outside_code import imported, reference_to_class
from rllib_parse.utils.errors import InputError, warn

T = TypeVar("T")
OptionsT = TypeVar("OptionsT", bound="Options")
Idle = Callable[[Any], object]


class Traits(NamedTuple):
    idle: Idle | None = None
    sets: str | None = None
    shapes: bool = False


def option(
    default: Any,
    description: str,
    *,
    idle: Idle | None = None,
    sets: str | None = None,
    shapes: bool = False,
    **bounds: Any,
) -> Any:
    """A field of `Options`, which is also a flag, a key of a configuration and a keyword.

    `idle` takes all the options, and if they leave this one with no effect, says why: "without --overlap".
    `sets` is the attribute of an algorithm's configuration, where RLlib has another name for the option.
    `shapes` marks an option that decides a model's weights, which a warm start therefore cannot change.
    """
    extra: Any = {"traits": Traits(idle, sets, shapes)}
    return Field(default, description=description, json_schema_extra=extra, **bounds)


def traits_of(field: FieldInfo) -> Traits:
    return cast(dict, field.json_schema_extra or {}).get("traits", Traits())


def inherited(group: type["Options"], name: str, idle: Idle) -> Any:
    """An option of `group`, for a subclass in which it may have no effect."""
    field = group.model_fields[name]
    own = option(field.default, str(field.description), **traits_of(field)._replace(idle=idle)._asdict())
    own.metadata = copy(field.metadata)
    return own


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def warn_of_no_effect(name: str, reason: object) -> None:
    warn(f"{flag_of(name)} has no effect {reason}")


def nearest(name: object, valid: Iterable[str]) -> str:
    return difflib.get_close_matches(str(name).lower(), list(valid), n=1, cutoff=0)[0]


class Repeated(list[str]):
    """The values of a flag that was given several times. An option that takes one value takes the last."""


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def checked(cls, values: Mapping[str, object]) -> Self:
        """Validates `values`, and turns any faults into one readable error."""
        given = dict(values)
        for key, value in values.items():
            if key not in cls.model_fields:
                raise InputError(
                    f"unknown option {key!r}; the nearest valid one is {nearest(key, cls.model_fields)!r}"
                )
            kind = cls.model_fields[key].annotation
            if isinstance(value, bool) and "bool" not in str(kind):
                raise InputError(f"bad value {value} for {key!r}: it is not a yes-or-no option")
            if isinstance(value, Repeated) and get_origin(kind) not in (tuple, list):
                given[key] = value[-1]
        try:
            return cls(**given)
        except ValidationError as error:
            faults = [
                (f"bad value {fault['input']!r} for {fault['loc'][0]!r}: " if fault["loc"] else "")
                + fault["msg"].removeprefix("Value error, ")
                for fault in error.errors()
            ]
            raise InputError("; ".join(faults)) from None

    def warn_of_idle_options(self, defaults: Mapping[str, object] = {}) -> None:
        """Stored configurations list every option, so one at its default is not taken to be meant."""
        for name, field in type(self).model_fields.items():
            idle, is_meant = traits_of(field).idle, getattr(self, name) != defaults.get(name, field.default)
            if idle and is_meant and (reason := idle(self)):
                warn_of_no_effect(name, reason)

    def part(self, group: type[OptionsT]) -> OptionsT:
        """This object's values for the fields of `group`, as an instance of that."""
        return group(**{name: getattr(self, name) for name in group.model_fields})


def find_class(name: str, built_in: Mapping[str, type[T] | str], base: type[T], role: str) -> type[T]:
    """The subclass of `base` that a built-in name or a `module:Class` stands for."""
    if name not in built_in and ":" not in name[1:]:
        raise InputError(
            f"unknown {role} {name!r}; the nearest is {nearest(name, built_in)!r}. "
            f"Give one of {', '.join(built_in)}, or module:Class"
        )
    reference = built_in.get(name, name)
    found = imported(reference, role) if isinstance(reference, str) else reference
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"the {role} {name!r} is not a subclass of {base.__module__}.{base.__name__}")
    return found


@cache
def combined(base: type[OptionsT], *groups: type[Options]) -> type[OptionsT]:
    """One class with the fields of all. Where two define a field, a subclass wins, and then the earlier."""
    every = dict.fromkeys([*groups, base])
    bases: list[Any] = [
        one for one in every if not any(other is not one and issubclass(other, one) for other in every)
    ]
    if len(bases) == 1:
        return cast(type[OptionsT], bases[0])
    return create_model(base.__name__, __base__=tuple(bases), __module__=base.__module__)


def built_in_name(value: object) -> object:
    """A validator. Our own names are in lower case, and `PPO` or `GRU` is how people write them.

    A class becomes its `module:Class`.
    """
    if isinstance(value, type):
        return reference_to_class(value)
    return value.lower() if isinstance(value, str) and ":" not in value else value
