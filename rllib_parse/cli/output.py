"""Prints the commands' text, JSON and tables. Users' words are escaped, and never read as terminal markup."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from rllib_parse.core.registry import family_named
from rllib_parse.utils.errors import escaped
from rllib_parse.utils.files import json_text
from rllib_parse.utils.outputs import is_same_file
from rllib_parse.utils.types import Results

STDOUT, STDERR = 1, 2  # File descriptors.


def print_json(value: object) -> None:
    """Prints `value` as strict JSON."""
    print(json_text(value))


def print_text(text: str) -> None:
    """Prints `text` with its control characters escaped, except tabs and newlines."""
    print(escaped(text))


def print_document(text: str) -> None:
    """Prints the contents of a file: escaped on a terminal, and exactly, as UTF-8, to a file or a pipe."""
    if sys.stdout.isatty():
        sys.stdout.write(escaped(text))
    elif hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.write(text.encode())
    else:  # A notebook's output, or a `StringIO`, takes only text.
        sys.stdout.write(text)
    sys.stdout.flush()


def print_written(text: str, *outputs: Path | None) -> None:
    """Prints a note on what was written: to standard error, if one of the `outputs` is standard output."""
    stdout_is_taken = any(path and is_same_file(path, "/dev/stdout") for path in outputs)
    print(escaped(text), file=sys.stderr if stdout_is_taken else sys.stdout)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a title and a table. A header of empty strings is not shown."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    print_text(title)
    table = Table(box=box.SIMPLE, show_header=any(header))
    for index, name in enumerate(header):
        table.add_column(escaped(name), justify="right" if index else "left")
    for row in rows:
        table.add_row(*map(_cell_text, row))
    console = Console(markup=False, emoji=False, highlight=False)
    # In a pipe, a figure is never cut short to fit a width.
    console.width = console.width if console.is_terminal else 10_000
    console.print(table)


def _cell_text(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:,.3f}"
    return escaped(str(value))


def print_policies(title: str, policies: Mapping[str, Results], env: str | None = None) -> None:
    """Prints a row for each policy, with a column for each of the family's measures that any of them has."""
    measures = ("regret", "return", "steps", *family_named(env).metrics.score_names, "unfinished")
    columns = [
        measure
        for measure in measures
        if any(results.get(measure) is not None for results in policies.values())
    ]
    rows = [[name, *map(results.get, columns)] for name, results in policies.items()]
    print_table(title, ["policy", *columns], rows)


def print_results(results: Results) -> None:
    """Prints what `train` or `evaluate` returned: the agent beside the baselines, on each task."""
    if "objective" in results:  # Only the results of several runs have this.
        print_pooled(results)
        return
    for task_results in results.get("by_task", {}).values():
        print_results(task_results)
    title = "{name}: {episodes} {split} sentences. The agent: {agent}".format_map(results)
    print_policies(title, {"agent": results, **results["baselines"]}, results.get("env"))
    for remark in family_named(results.get("env")).remarks(results):
        print_text(remark)
    if "grammar" in results and "by_task" not in results:
        print_text(f"It was played under {results['grammar']} grammar or vocabulary.")
    print_verdict(results.get("track"))


def print_verdict(verdict: Results | None) -> None:
    """Prints whether results keep to their track's rules, and if not, why. With no track, prints nothing."""
    if not verdict:
        return
    track = f"the track {verdict['name']}, version {verdict['version']}"
    if verdict["listed"]:
        print_text(f"This keeps to {track}.")
    else:
        print_text(f"Not listed under {track}: {'; '.join(verdict['departures'])}.")


def print_pooled(results: Results) -> None:
    """Prints the pooled results of several runs, with the interval of the measure that ranks them."""
    objective = results["objective"]
    scores = [name for name in family_named(results["env"]).metrics.score_names if name != objective]
    details = ["regret_median", "regret_p95"] if objective == "regret" else ["steps_per_word"]
    for name, task in results["by_task"].items():
        measured_scores = [score for score in scores if task[score] is not None]
        columns = [objective, "low", "high", *details, *measured_scores, "unfinished"]
        policies = {"agent": task, **task["baselines"]}
        runs = "1 run" if task["runs"] == 1 else f"{task['runs']} runs"
        print_table(
            f"{name}: {runs}, {task['sentences']:,} {results['split']} sentences",
            ["policy", *(column.removeprefix("regret_") for column in columns)],
            [[label, *map(figures.get, columns)] for label, figures in policies.items()],
        )
    print_verdict(results["track"])


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Sends standard output to standard error during the block, for child processes too.

    That keeps standard output for the results, whatever Ray's processes or a user's class may print.
    """
    sys.stdout.flush()
    original_stdout = os.dup(STDOUT)
    os.dup2(STDERR, STDOUT)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(original_stdout, STDOUT)
        os.close(original_stdout)
