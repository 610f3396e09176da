"""The decorator that gives a class or a function a stable name in pickles."""

from typing import TypeVar

T = TypeVar("T")


def public(definition: T) -> T:
    """Makes pickles name a class or a function as `rllib_parse.NAME`, so that its file is free to move.

    It must be exported in the package's `__init__.pyi`.
    """
    definition.__module__ = "rllib_parse"
    return definition
