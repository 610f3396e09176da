"""Shows what a long wait is for: as a bar on a terminal, and elsewhere as a line each minute."""

import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from rllib_parse.utils.errors import escaped

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")
PATIENCE = 0.5  # Seconds. A shorter wait would only flicker.
LOG_SECONDS = 60
_display: "Progress | None" = None


def is_shown() -> bool:
    return bool(sys.stderr) and sys.stderr.isatty()


@contextmanager
def waiting(description: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """A bar for the length of the block. What it yields takes `advance`, `completed` or `description`."""
    global _display
    if not is_shown():
        yield _logging(description, total)
        return
    display = _display = _display or _started_display()
    task = display.add_task(escaped(description), total=total)
    try:
        yield partial(display.update, task)
    finally:
        display.remove_task(task)
        if display is _display and not display.tasks:
            clear()


def _logging(first_description: str, total: float | None) -> Callable[..., None]:
    text, done, said_at = first_description, 0.0, time.monotonic()

    def update(
        advance: float = 0, completed: float | None = None, description: str = "", **_: object
    ) -> None:
        nonlocal text, done, said_at
        text, done = description or text, done + advance if completed is None else completed
        if time.monotonic() - said_at >= LOG_SECONDS:
            said_at = time.monotonic()
            say(f"{done / total:4.0%} {text}" if total else text)

    return update


def say(text: str) -> None:
    """A line on standard error, which logs get too."""
    print(escaped(text), file=sys.stderr, flush=True)


def tracked(items: Collection[T], description: str) -> Iterator[T]:
    with waiting(description, len(items) if len(items) > 1 else None) as update:
        for item in items:
            yield item
            update(advance=1)


def clear() -> None:
    """Takes every bar off the terminal, and brings the cursor back."""
    global _display
    display, _display = _display, None
    if display:
        display.stop()


def _started_display() -> "Progress":
    from rich import progress
    from rich.console import Console

    class Patient(progress.Progress):
        def get_renderables(self) -> Iterator[Any]:
            yield self.make_tasks_table(task for task in self.tasks if (task.elapsed or 0) > PATIENCE)

    display = Patient(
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
