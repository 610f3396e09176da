"""How a command that trains ends when it is stopped: with one line, which says how to go on."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil
import typer

from rllib_parse.utils import progress
from rllib_parse.utils.errors import OutputError, escaped
from rllib_parse.utils.interrupts import Interrupted, handling

STOPPED = 130


@contextmanager
def resumable(out: object, grace: float = 0) -> Iterator[None]:
    """`grace` is the seconds from SIGTERM in which to save. Tune has recorded its state already."""
    hint = f"Continue with --out {out} --resume"
    saying, has_said = threading.RLock(), threading.Event()  # Two threads may hear of one signal.

    def say(message: object) -> None:
        with saying:
            if not has_said.is_set():
                has_said.set()
                progress.clear()
                print(escaped(f"Stopped. {message}"), file=sys.stderr, flush=True)

    def leave(*_: object) -> None:
        """Until Ray starts there is nothing to save, and an import would mangle or swallow an exception."""
        say(hint)
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
        os._exit(STOPPED)

    try:
        with handling(leave), _deadline(leave, grace):
            yield
    except KeyboardInterrupt as stop:
        # A sweep's last runs have folders of their own, which are not what to resume.
        say(stop if isinstance(stop, Interrupted) and f"--out {out} " in str(stop) else hint)
        raise typer.Exit(STOPPED) from None
    except OutputError as error:
        raise OutputError(f"{error}. Once that is mended, add --resume") from error


@contextmanager
def _deadline(leave: Callable[[], None], grace: float) -> Iterator[None]:
    """A scheduler's SIGTERM ends Ray's services too, and a call to those then blocks until Ray aborts.

    No handler runs meanwhile, so a thread hears of the signal through a socket.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    (heard, told), has_ended = socket.socketpair(), threading.Event()

    def watch() -> None:
        with heard:
            while number := heard.recv(1):
                if number[0] == signal.SIGTERM and not has_ended.wait(grace):
                    leave()

    told.setblocking(False)
    before = signal.set_wakeup_fd(told.fileno())
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()
        signal.set_wakeup_fd(before)
        told.close()
