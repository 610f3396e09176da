"""Libraries that only some users need.

The errors and warnings that are meant for users.
"""

import re
import warnings
from importlib import import_module
from typing import Any


class InputError(ValueError):
    """A fault in what the user supplied. The command line shows its message without a traceback."""


class OutputError(InputError, OSError):
    """A file cannot be written: the disk is full, say, or its folder is read-only."""


class DivergedError(ArithmeticError):
    """Training has produced numbers that are not finite."""


class InputWarning(UserWarning):
    """Input that was skipped, or read under an assumption."""


def escaped(text: str) -> str:
    """Shows control characters but tab and newline as escapes, so that no word can drive a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)


_SHOWN: dict = {}


def warn(message: str) -> None:
    """The fault is in the user's input, so the warning points at no line of Python."""
    warnings.warn_explicit(escaped(message), InputWarning, "rllib-parse", 0, "rllib_parse", _SHOWN)


def extra(module: str, name: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"this needs {module}. Install it with: pip install 'rllib-parse[{name}]'") from None
