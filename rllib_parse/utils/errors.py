"""The errors and warnings that are meant for users, including the error for a missing optional library."""

import re
import warnings
from importlib import import_module
from types import ModuleType

_WARNING_REGISTRY: dict = {}  # Where `warnings` notes what it has shown, so as not to repeat it.


class InputError(ValueError):
    """A fault in what the user supplied, such as a bad option or a damaged file.

    The message says what is wrong and, where it can, what to do. The command line prints it without a
    traceback, and exits with status 1.
    """


class OutputError(InputError, OSError):
    """A file cannot be written: the disk is full, say, or its folder is read-only."""


class DivergedError(ArithmeticError):
    """Training has produced numbers that are not finite."""


class InputWarning(UserWarning):
    """A warning that some input was skipped, had no effect, or was read under an assumption.

    To make these errors, call `warnings.simplefilter("error", InputWarning)`.
    """


def escaped(text: str) -> str:
    """Returns `text` with control characters escaped, so that a user's words cannot control a terminal.

    Tabs and newlines are kept.
    """
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)


def warn(message: str) -> None:
    """Issues an `InputWarning`. The fault is in the user's input, so it points at no line of Python."""
    warnings.warn_explicit(escaped(message), InputWarning, "rllib-parse", 0, "rllib_parse", _WARNING_REGISTRY)


def import_optional(module: str, name: str) -> ModuleType:
    """Imports an optional library, or raises an `InputError` that says to install the pip extra `name`."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"this needs {module}. Install it with: pip install 'rllib-parse[{name}]'") from None
