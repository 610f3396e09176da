from pathlib import Path
from typing import Annotated, Any

import typer

from rllib_parse.cli.flags import Column, Json, with_flags
from rllib_parse.cli.output import print_json, print_text, stdout_to_stderr
from rllib_parse.envs.options import EpisodeOptions


@with_flags(EpisodeOptions)
def parse(
    sentences: Annotated[
        list[str] | None, typer.Argument(help="Each in quotes, with spaces between words.")
    ] = None,
    run: Annotated[Path | None, typer.Option(help="Parse with this run's agent.")] = None,
    grammar: Annotated[
        Path | None, typer.Option(help="Parse with the oracle, under this NLTK CFG file.")
    ] = None,
    file: Annotated[Path | None, typer.Option(help="Plain lines, or a CSV, TSV or .xlsx file.")] = None,
    column: Column = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Show the tree and the steps for your own sentences.

    Example: rllib-parse parse --run runs/first "the horse fell"
    """
    from rllib_parse.envs.rendering import Step, as_table
    from rllib_parse.evaluation.sentences import parse as parse_all

    with stdout_to_stderr():
        rows = parse_all(
            sentences or (), run=run, grammar=grammar, file=file, columns=column or (), **options
        )
    if as_json:
        print_json(rows)
        return
    for row in rows:
        print_text(" ".join(row["words"]))
        if row["tree"] is None:
            print_text(f"No parse: {row['reason']}.\n")
        else:
            print_text(as_table([Step(**step) for step in row["actions"]]) + row["tree"])
            parses = f" Parses under the grammar: {row['parses']}." if row["parses"] else ""
            print(f"Steps: {row['steps']}.{parses}\n")
