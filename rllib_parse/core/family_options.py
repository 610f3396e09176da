"""The options that choose a family and a track, and the check for options of the wrong family."""

from collections.abc import Callable, Iterable

from pydantic import field_validator

from rllib_parse.core.family import Family
from rllib_parse.core.options import Options, option
from rllib_parse.core.registry import built_in_families, built_in_names, family_named, reference_to
from rllib_parse.utils.errors import InputError


class FamilyOptions(Options):
    """The options that are read first, since they decide which other options exist."""

    env: str = option(
        built_in_names()[0], f"The family: {', '.join(built_in_names())}, an installed one, or module:object."
    )

    track: str | None = option(None, "A benchmark track, which sets the task, the rules and the budget.")

    @field_validator("env", mode="before")
    @classmethod
    def _as_reference(cls, value: object) -> object:
        """Turns a family or its name into the reference that is stored and sent to workers."""
        reference = reference_to(family_named(value))
        if reference.startswith("__main__:"):
            raise ValueError("workers and later commands import a family, so define it outside the script")
        return reference

    @property
    def family(self) -> Family:
        return family_named(self.env)


def reject_foreign_options(
    family: Family, names: Iterable[str], more: Callable[[Family], Iterable[str]] = lambda _: ()
) -> None:
    """Raises InputError if a name is an option of another built-in family, and not of this one.

    That is a clearer message than "unknown option". Names that no family has are left for validation.

    Args:
        family: The family in use.
        names: The names of the options that a user has set.
        more: Returns the options that a family has beyond its five groups, such as those of its encoders.
    """

    def has_option(owner: Family, name: str) -> bool:
        return name in {*owner.option_names, *more(owner)}

    for name in names:
        if not has_option(family, name) and any(has_option(other, name) for other in built_in_families()):
            raise InputError(f"the option {name!r} does not apply to the {family.name} environment (--env)")
