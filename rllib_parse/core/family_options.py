"""The option that chooses a family, and what becomes of options that belong to another."""

from collections.abc import Callable, Iterable
from itertools import chain

from pydantic import field_validator

from rllib_parse.core.family import Family
from rllib_parse.core.options import Options, option
from rllib_parse.core.registry import built_in_families, built_in_names, family_named, reference_to
from rllib_parse.utils.errors import InputError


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


def refuse_foreign(
    family: Family, names: Iterable[str], more: Callable[[Family], Iterable[str]] = lambda _: ()
) -> None:
    """Says so if one of the names is an option of another built-in family, and not of this one.

    `more` gives a family's options beyond those of its own groups.
    """
    for name in names:
        owners = (
            one for one in chain([family], built_in_families()) if name in {*one.option_names, *more(one)}
        )
        if next(owners, family) is not family:
            raise InputError(f"the option {name!r} does not apply to the {family.name} environment (--env)")
