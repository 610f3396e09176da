"""The disk cache of compiled code, and the bar that shows while it is filled."""

from contextlib import ExitStack, suppress
from typing import Any

import numba
from numba.core import caching, event

from rllib_parse.utils.digests import code_digest
from rllib_parse.utils.files import cache_folder
from rllib_parse.utils.progress import waiting


class _ForgivingCache(caching.FunctionCache):
    """A damaged file, or a full disk, costs only another compile."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):
            super().save_overload(*arguments)


def cached(dispatcher: Any) -> Any:
    """Numba does not notice when a function that is called from another file changes, so the cache's
    folder is named after the function's file and all that it imports."""
    if numba.config.DISABLE_JIT:
        return dispatcher
    usual, digest = numba.config.CACHE_DIR, code_digest(dispatcher.py_func.__code__.co_filename)
    numba.config.CACHE_DIR = str(cache_folder() / "compiled" / digest)
    try:
        with suppress(RuntimeError):  # No folder can be written.
            dispatcher._cache = _ForgivingCache(dispatcher.py_func)
    finally:
        numba.config.CACHE_DIR = usual
    return dispatcher


class _Announcer(event.Listener):
    """One bar for a function of ours and all that it calls."""

    def __init__(self) -> None:
        self._depth, self._bar = 0, ExitStack()

    def on_start(self, compiling: Any) -> None:
        self._depth += 1
        if self._depth == 1 and isinstance(compiling.data["dispatcher"]._cache, _ForgivingCache):
            self._bar.enter_context(waiting("Compiling. Later commands find this in the cache"))

    def on_end(self, _: Any) -> None:
        self._depth -= 1
        if not self._depth:
            self._bar.close()


event.register("numba:compile", _Announcer())
