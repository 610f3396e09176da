from pathlib import Path
from typing import Annotated

import typer

from rllib_parse.cli.flags import Json
from rllib_parse.cli.output import print_json, print_table, stdout_to_stderr


def report(
    runs: Annotated[list[Path], typer.Argument(help="Runs, or folders with runs under them.")],
    out: Annotated[Path, typer.Option(help="The folder for the tables and the figure.")] = Path("report"),
    as_json: Json = False,
) -> None:
    """Write the paper's tables and figure for any runs, with regret, intervals and the baselines.

    Example: rllib-parse report runs/paper --out report
    """
    from rllib_parse.runs.report import report as write

    with stdout_to_stderr():
        rows = write(runs, out)
    if as_json:
        print_json(rows)
        return
    columns = {name: name for name in ("task", "agent", "runs")}
    for objective in dict.fromkeys(row["objective"] for row in rows if "objective" in row):
        if objective in ("regret", "return"):
            columns |= {f"test_{objective}{end}": end[1:] or objective for end in ("", "_low", "_high")}
        else:
            columns[objective] = objective
    print_table(f"Written to {out}", list(columns.values()), [list(map(row.get, columns)) for row in rows])
