import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

import rllib_parse
from rllib_parse.cli.flags import Encoding, Level, RegionMark
from rllib_parse.cli.output import print_written
from rllib_parse.cli.read import flag_groups as flag_groups


def view(
    run: Annotated[
        str, typer.Argument(help="A run, 'standard', or an NLTK CFG file for the least-effort policy.")
    ],
    sentence: Annotated[str, typer.Argument(help="In quotes. A --level has one of its own.")] = "",
    out: Annotated[Path, typer.Option(help="The page to write.")] = Path("episode.html"),
    encoding: Encoding = None,
    grammar: Annotated[Path | None, typer.Option(help="An NLTK CFG file for the run to play.")] = None,
    level: Level = None,
    region_mark: RegionMark = None,
    **options: Any,
) -> None:
    """Write a page that steps through the reading of one sentence.

    Example: rllib-parse view runs/reader "The old horse fell." --out horse.html
    """
    with redirect_stdout(sys.stderr):
        rllib_parse.view(
            run, sentence, out, encoding, grammar=grammar, level=level, region_mark=region_mark, **options
        )
    print_written(f"Open {out} in a browser, and use the arrow keys.", out)
