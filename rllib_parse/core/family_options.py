"""The option that chooses a family, and what becomes of options that belong to another."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from pydantic import field_validator

from rllib_parse.core.errors import InputError
from rllib_parse.core.family import Family
from rllib_parse.core.options import Options, option
from rllib_parse.core.registry import built_in_families, built_in_names, family_named, reference_to


class FamilyOptions(Options):
    env: str = option(
        built_in_names()[0], f"The family: {', '.join(built_in_names())}, an installed one, or module:object."
    )

    track: str | None = option(None, "A benchmark track, which sets the task, the rules and the budget.")

    @field_validator("env", mode="before")
    @classmethod
    def _by_reference(cls, value: object) -> object:
        if (reference := reference_to(family_named(value))).startswith("__main__:"):
            raise ValueError("workers and later commands import a family, so define it outside the script")
        return reference

    @property
    def family(self) -> Family:
        return family_named(self.env)


def foreign_group(family: Family, name: str) -> type[Options] | None:
    """The group of another built-in family that has this option, unless `family` has it too."""
    if any(name in group.model_fields for group in family.option_groups):
        return None
    groups = (group for other in built_in_families() for group in other.option_groups)
    return next((group for group in groups if name in group.model_fields), None)


def refuse_foreign(family: Family, options: Iterable[str]) -> None:
    for name in options:
        if foreign_group(family, name):
            raise InputError(f"the option {name!r} does not apply to the {family.name} environment (--env)")


def without_foreign(
    family: Family, values: Mapping[str, object], known: Collection[str]
) -> dict[str, object]:
    """Refuses other families' options, but drops those at their defaults, which stored runs may list."""
    foreign = {name: group for name in values if name not in known and (group := foreign_group(family, name))}
    refuse_foreign(
        family, [name for name, group in foreign.items() if not _is_default(group, name, values[name])]
    )
    return {name: value for name, value in values.items() if name not in foreign}


def _is_default(group: type[Options], name: str, value: object) -> bool:
    with suppress(InputError):
        return getattr(group.checked({name: value}), name) == group.model_fields[name].default
    return False
