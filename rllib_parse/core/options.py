"""The base of every group of options: one validation behind keywords, flags and YAML files."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from rllib_parse.core.errors import InputError, warn
from rllib_parse.core.outside_code import imported as imported

T = TypeVar("T")
OptionsT = TypeVar("OptionsT", bound="Options")


def option(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default, description=description, **bounds)


def nearest(name: object, valid: Iterable[str]) -> str:
    return difflib.get_close_matches(str(name).lower(), list(valid), n=1, cutoff=0)[0]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def checked(cls, values: Mapping[str, object]) -> Self:
        """Validates `values`, and turns any faults into one readable error."""
        for key in values:
            if key not in cls.model_fields:
                raise InputError(
                    f"unknown option {key!r}; the nearest valid one is {nearest(key, cls.model_fields)!r}"
                )
            if isinstance(values[key], bool) and "bool" not in str(cls.model_fields[key].annotation):
                raise InputError(f"bad value {values[key]} for {key!r}: it is not a yes-or-no option")
        try:
            return cls(**values)
        except ValidationError as error:
            faults = [
                (f"bad value {fault['input']!r} for {fault['loc'][0]!r}: " if fault["loc"] else "")
                + fault["msg"].removeprefix("Value error, ")
                for fault in error.errors()
            ]
            raise InputError("; ".join(faults)) from None

    def idle_options(self) -> Iterator[tuple[str, str]]:
        """The options that the others leave with no effect, each with the reason. Subclasses add theirs."""
        return iter(())

    def warn_of_idle_options(self, defaults: Mapping[str, object] = {}) -> None:
        """Stored configurations list every option, so one at its default is not taken to be meant."""
        for name, reason in dict(self.idle_options()).items():
            if getattr(self, name) != defaults.get(name, type(self).model_fields[name].default):
                warn(f"--{name.replace('_', '-')} has no effect {reason}")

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
    """One class with the fields of all. Where two define a field, the earlier of `groups` wins."""
    distinct = [one for one in dict.fromkeys(groups) if not issubclass(base, one)]
    return create_model(base.__name__, __base__=(*distinct, base), __module__=base.__module__)  # type: ignore[arg-type]


def built_in_name(value: object) -> object:
    """A validator. Our own names are in lower case, and `PPO` or `GRU` is how people write them."""
    return value.lower() if isinstance(value, str) and ":" not in value else value
