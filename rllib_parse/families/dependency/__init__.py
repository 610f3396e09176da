"""Dependency parsing of CoNLL-U, with the arc-hybrid shift-reduce system."""

from typing import TYPE_CHECKING

from rllib_parse.core import registry

if TYPE_CHECKING:
    from rllib_parse.core.family import Family

ID = "rllib_parse/Dependency-v0"


def register() -> None:
    registry.register(
        "dependency",
        _load,
        {ID: {}},
        f"{__name__}.environment:DependencyEnv",
        f"{__name__}.environment:DependencyVectorEnv",
    )


def _load() -> "Family":
    from rllib_parse.families.dependency.family import DEPENDENCY

    return DEPENDENCY
