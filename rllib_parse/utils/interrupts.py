"""Handlers for the signals that stop a run: Ctrl-C and a scheduler's SIGTERM, which are treated alike."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(KeyboardInterrupt):
    """Training was stopped by a signal, and has been saved."""


def interrupt(*_: object) -> None:
    """A signal handler that raises `KeyboardInterrupt`."""
    raise KeyboardInterrupt


@contextmanager
def handling(handler: Callable[..., None], numbers: tuple[int, ...] = STOP_SIGNALS) -> Iterator[None]:
    """Installs `handler` for the signals `numbers` during the block. Off the main thread, it does nothing.

    The previous handlers are restored afterwards, even if other code has replaced this one meanwhile.
    """
    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():
        previous_handlers = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in previous_handlers.items():
            signal.signal(number, signal.SIG_DFL if previous is None else previous)


@contextmanager
def deferring_stop_signals(on_first: Callable[[], None] = lambda: None) -> Iterator[threading.Event]:
    """Yields an event that the first stop signal sets, so that the block can save its work and end.

    The first signal also calls `on_first`. A second raises `KeyboardInterrupt` at once.
    """
    stop_requested = threading.Event()

    def request_stop(*_: object) -> None:
        if stop_requested.is_set():
            raise KeyboardInterrupt
        stop_requested.set()
        on_first()

    with handling(request_stop):
        yield stop_requested
