"""What the commands print. Users' words are never read as terminal markup."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from rllib_parse.core.registry import family_named
from rllib_parse.utils.errors import escaped
from rllib_parse.utils.files import json_text
from rllib_parse.utils.outputs import is_same_file


def print_json(value: object) -> None:
    print(json_text(value))


def print_text(text: str) -> None:
    print(escaped(text))


def print_document(text: str) -> None:
    """A terminal gets it made safe, and a file or a pipe gets it exactly, as UTF-8."""
    if sys.stdout.isatty():
        sys.stdout.write(escaped(text))
    elif hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.write(text.encode())
    else:  # A notebook's output, or a program's own stream, takes only text.
        sys.stdout.write(text)
    sys.stdout.flush()


def print_written(text: str, *outputs: Path | None) -> None:
    """Says what was written: on standard error, if one of the `outputs` is standard output itself."""
    is_taken = any(path and is_same_file(path, "/dev/stdout") for path in outputs)
    print(escaped(text), file=sys.stderr if is_taken else sys.stdout)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    print_text(title)
    table = Table(box=box.SIMPLE, show_header=any(header))
    for index, name in enumerate(header):
        table.add_column(escaped(name), justify="right" if index else "left")
    for row in rows:
        table.add_row(
            *(
                "-" if cell is None else f"{cell:,.3f}" if isinstance(cell, float) else escaped(str(cell))
                for cell in row
            )
        )
    console = Console(markup=False, emoji=False, highlight=False)
    # In a pipe, a figure is never cut short to fit a width.
    console.width = console.width if console.is_terminal else 10_000
    console.print(table)


def print_policies(title: str, policies: dict[str, dict[str, Any]], env: str | None = None) -> None:
    measures = ("regret", "return", "steps", *family_named(env).metrics.score_names, "unfinished")
    columns = [name for name in measures if any(one.get(name) is not None for one in policies.values())]
    rows = [[name, *map(results.get, columns)] for name, results in policies.items()]
    print_table(title, ["policy", *columns], rows)


def print_results(results: dict[str, Any]) -> None:
    if "objective" in results:
        print_pooled(results)
        return
    for part in results.get("by_task", {}).values():
        print_results(part)
    title = "{name}: {episodes} {split} sentences. The agent: {agent}".format_map(results)
    print_policies(title, {"agent": results, **results["baselines"]}, results.get("env"))
    for remark in family_named(results.get("env")).remarks(results):
        print_text(remark)
    if "grammar" in results and "by_task" not in results:
        print_text(f"It was played under {results['grammar']} grammar or vocabulary.")
    print_verdict(results.get("track"))


def print_verdict(track: dict[str, Any] | None) -> None:
    if track:
        name, reasons = (
            "the track {name}, version {version}".format_map(track),
            "; ".join(track["departures"]),
        )
        print_text(f"This keeps to {name}." if track["listed"] else f"Not listed under {name}: {reasons}.")


def print_pooled(results: dict[str, Any]) -> None:
    """Several runs, with the interval of the measure that ranks them."""
    objective = results["objective"]
    scores = [name for name in family_named(results["env"]).metrics.score_names if name != objective]
    others = ["regret_median", "regret_p95"] if objective == "regret" else ["steps_per_word"]
    for name, task in results["by_task"].items():
        columns = [
            objective,
            "low",
            "high",
            *others,
            *(one for one in scores if task[one] is not None),
            "unfinished",
        ]
        print_table(
            f"{name}: {task['runs']} runs, {task['sentences']:,} {results['split']} sentences",
            ["policy", *(column.removeprefix("regret_") for column in columns)],
            [[label, *map(own.get, columns)] for label, own in {"agent": task, **task["baselines"]}.items()],
        )
    print_verdict(results["track"])


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Keeps standard output for the results, whatever Ray's processes or a user's class may print."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)
