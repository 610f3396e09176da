"""Progress on standard error: a bar on a terminal, and elsewhere a log line each minute."""

import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from rllib_parse.utils.errors import escaped

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.progress import Progress

T = TypeVar("T")
BAR_DELAY_SECONDS = 0.5  # The bar of a shorter wait would only flicker.
LOG_SECONDS = 60
_display: "Progress | None" = None  # Shared by all the bars that are open.


def is_shown() -> bool:
    """Returns whether bars are drawn, which needs a terminal."""
    return bool(sys.stderr) and sys.stderr.isatty()


@contextmanager
def waiting(description: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """Shows a progress bar during the block, and yields the function that updates it.

    That function takes the keywords `advance`, `completed` and `description`.
    """
    global _display
    if not is_shown():
        yield _log_updater(description, total)
        return
    _display = _display or _start_display()
    display = _display
    task = display.add_task(escaped(description), total=total)
    try:
        yield partial(display.update, task)
    finally:
        display.remove_task(task)
        if display is _display and not display.tasks:
            clear()


def _log_updater(first_description: str, total: float | None) -> Callable[..., None]:
    """Returns an update function for `waiting` that prints a line at most once in `LOG_SECONDS`."""
    text = first_description
    done = 0.0
    logged_at = time.monotonic()

    def update(
        advance: float = 0, completed: float | None = None, description: str = "", **_: object
    ) -> None:
        nonlocal text, done, logged_at
        text = description or text
        done = done + advance if completed is None else completed
        if time.monotonic() - logged_at >= LOG_SECONDS:
            logged_at = time.monotonic()
            say(f"{done / total:4.0%} {text}" if total else text)

    return update


def say(text: str) -> None:
    """Prints a line on standard error, whether or not that is a terminal."""
    print(escaped(text), file=sys.stderr, flush=True)


def tracked(items: Collection[T], description: str) -> Iterator[T]:
    """Yields the items, and shows a bar that advances after each."""
    with waiting(description, len(items) if len(items) > 1 else None) as update:
        for element in items:
            yield element
            update(advance=1)


def clear() -> None:
    """Takes every bar off the terminal, and brings the cursor back."""
    global _display
    display, _display = _display, None
    if display:
        display.stop()


def _start_display() -> "Progress":
    """Starts and returns Rich's live display, in which a bar appears only after `BAR_DELAY_SECONDS`."""
    from rich import progress
    from rich.console import Console

    class DelayedProgress(progress.Progress):
        def get_renderables(self) -> Iterator["RenderableType"]:
            yield self.make_tasks_table(
                task for task in self.tasks if (task.elapsed or 0) > BAR_DELAY_SECONDS
            )

    display = DelayedProgress(
        progress.BarColumn(bar_width=16),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )
    display.start()
    return display
