"""How a command that trains ends when it is stopped: with one line, which says how to go on."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from rllib_parse.core import progress
from rllib_parse.core.errors import OutputError, escaped
from rllib_parse.core.interrupts import Interrupted, handling

STOPPED = 130


@contextmanager
def resumable(out: object) -> Iterator[None]:
    hint = f"Continue with --out {out} --resume"

    def say(message: object) -> None:
        progress.clear()
        print(escaped(f"Stopped. {message}"), file=sys.stderr, flush=True)

    def leave(*_: object) -> None:
        """Until Ray starts there is nothing to save, and an import would mangle or swallow an exception."""
        say(hint)
        os._exit(STOPPED)

    try:
        with handling(leave):
            yield
    except KeyboardInterrupt as stop:
        # A sweep's last runs have folders of their own, which are not what to resume.
        say(stop if isinstance(stop, Interrupted) and f"--out {out} " in str(stop) else hint)
        raise typer.Exit(STOPPED) from None
    except OutputError as error:
        raise OutputError(f"{error}. Once that is mended, add --resume") from error
