"""What the commands print. Users' words are never read as terminal markup."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from rllib_parse.files import json_text

RESULT_COLUMNS = ("regret", "return", "steps", "f1", "unfinished")


def print_json(value: Any) -> None:
    print(json_text(value))


def print_text(text: str) -> None:
    """Shows control characters as escapes, so that no word can drive the terminal."""
    print(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    print_text(title)
    table = Table(box=box.SIMPLE, show_header=any(header))
    for index, name in enumerate(header):
        table.add_column(name, justify="right" if index else "left")
    for row in rows:
        table.add_row(
            *(
                "-" if cell is None else f"{cell:,.3f}" if isinstance(cell, float) else str(cell)
                for cell in row
            )
        )
    Console(markup=False, emoji=False, highlight=False).print(table)


def print_policies(title: str, policies: dict[str, dict[str, Any]]) -> None:
    rows = [[name, *(results[column] for column in RESULT_COLUMNS)] for name, results in policies.items()]
    print_table(title, ["policy", *RESULT_COLUMNS], rows)


def print_results(results: dict[str, Any]) -> None:
    title = "{name}: {episodes} {split} sentences. The agent: {agent}".format_map(results)
    print_policies(title, {"agent": results, **results["baselines"]})
    if results["no_parse"]:
        print(f"{results['no_parse']} sentences have no parse under the grammar, and so no regret.")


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
