"""Ends a training command that is stopped by a signal, with one line that says how to resume it."""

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

STOPPED_STATUS = 130  # The shell's exit status for Ctrl-C.


@contextmanager
def resumable(out: object, grace: float = 0) -> Iterator[None]:
    """Runs a block that trains into the folder `out`. If it is stopped, says how to resume, and exits.

    `grace` is the number of seconds after SIGTERM that the block has to save its work, before the process is
    ended. A block that runs on Tune needs none, since Tune has recorded its state already.
    """
    hint = f"Continue with --out {out} --resume"
    # Both the main thread and the watchdog may react to one signal.
    print_lock = threading.RLock()
    has_printed = threading.Event()

    def print_once(message: object) -> None:
        with print_lock:
            if not has_printed.is_set():
                has_printed.set()
                progress.clear()
                print(escaped(f"Stopped. {message}"), file=sys.stderr, flush=True)

    def exit_now(*_: object) -> None:
        """Kills the child processes and exits, without raising an exception.

        It handles signals until Ray starts. There is nothing to save before then, and an import that is in
        progress could mangle or swallow an exception.
        """
        print_once(hint)
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
        os._exit(STOPPED_STATUS)

    try:
        with handling(exit_now), _sigterm_watchdog(exit_now, grace):
            yield
    except KeyboardInterrupt as stop:
        # A sweep's final runs name their separate folders in their messages, but the sweep is what to resume.
        names_this_folder = isinstance(stop, Interrupted) and f"--out {out} " in str(stop)
        print_once(stop if names_this_folder else hint)
        raise typer.Exit(STOPPED_STATUS) from None
    except OutputError as error:
        raise OutputError(f"{error}. Once that is mended, add --resume") from error


@contextmanager
def _sigterm_watchdog(exit_now: Callable[[], None], grace: float) -> Iterator[None]:
    """Calls `exit_now` from a thread if the block is still running `grace` seconds after a SIGTERM.

    A scheduler's SIGTERM ends Ray's services too, and a call to those then blocks until Ray aborts. No Python
    handler runs meanwhile, so the thread learns of the signal through a wake-up socket.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    receiver, sender = socket.socketpair()
    has_ended = threading.Event()

    def watch() -> None:
        with receiver:
            while signal_byte := receiver.recv(1):
                if signal_byte[0] == signal.SIGTERM and not has_ended.wait(grace):
                    exit_now()

    sender.setblocking(False)
    previous_descriptor = signal.set_wakeup_fd(sender.fileno())
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()
        signal.set_wakeup_fd(previous_descriptor)
        sender.close()
