"""The errors and warnings that are meant for users."""

import warnings


class InputError(ValueError):
    """A fault in what the user supplied. The command line shows its message without a traceback."""


class UntrainedError(InputError):
    """A standard run is needed and has not been trained. `train(config, **settings)` would make it."""

    def __init__(self, message: str, config: str, settings: dict[str, str]) -> None:
        super().__init__(message)
        self.config, self.settings = config, settings


class DivergedError(ArithmeticError):
    """Training has produced numbers that are not finite."""


class InputWarning(UserWarning):
    """Input that was skipped, or read under an assumption."""


def warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=3)
