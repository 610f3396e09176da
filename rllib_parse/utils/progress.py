"""Shows on a terminal what a long wait is for. A pipe or a log gets no bars."""

import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from rllib_parse.utils.errors import escaped

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")
PATIENCE = 0.5  # Seconds. A shorter wait would only flicker.
_display: "Progress | None" = None


def is_shown() -> bool:
    return bool(sys.stderr) and sys.stderr.isatty()


@contextmanager
def waiting(description: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """A bar for the length of the block. What it yields takes `advance`, `completed` or `description`."""
    global _display
    if not is_shown():
        yield lambda **_: None
        return
    display = _display = _display or _started_display()
    task = display.add_task(escaped(description), total=total)
    try:
        yield partial(display.update, task)
    finally:
        display.remove_task(task)
        if display is _display and not display.tasks:
            clear()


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
