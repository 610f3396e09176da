"""Ctrl-C, and the SIGTERM that a scheduler sends, which mean the same here."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(KeyboardInterrupt):
    """Training was stopped by a signal, and has been saved."""


def interrupt(*_: object) -> None:
    raise KeyboardInterrupt


@contextmanager
def handling(handler: Callable[..., None], numbers: tuple[int, ...] = STOP_SIGNALS) -> Iterator[None]:
    """The earlier handlers return afterwards, whoever has replaced this one meanwhile."""
    is_allowed = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in numbers if is_allowed}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, signal.SIG_DFL if earlier is None else earlier)


@contextmanager
def noting_stops(on_first: Callable[[], None] = lambda: None) -> Iterator[threading.Event]:
    """The first signal only sets the event, so that the block can end tidily. A second stops it at once."""
    stop = threading.Event()

    def note(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()
        on_first()

    with handling(note):
        yield stop
