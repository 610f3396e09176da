"""The errors and warnings that are meant for users."""

import warnings


class InputError(ValueError):
    """A fault in what the user supplied. The command line shows its message without a traceback."""


class DivergedError(ArithmeticError):
    """Training has produced numbers that are not finite."""


class InputWarning(UserWarning):
    """Input that was skipped, or read under an assumption."""


def warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=3)
