"""Names that checkpoints may hold."""

from typing import TypeVar

T = TypeVar("T")


def public(named: T) -> T:
    """Has pickles name a class or a function as `rllib_parse.NAME`, so that its file is free to move.

    It must be exported in the package's `__init__.pyi`.
    """
    named.__module__ = "rllib_parse"
    return named
