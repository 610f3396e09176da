from pathlib import Path
from typing import Annotated

import typer

from rllib_parse.cli.flags import Json
from rllib_parse.cli.output import print_json, print_text


def export(
    run: Annotated[Path, typer.Argument(help="A run, or one of its checkpoints.")],
    out: Annotated[Path | None, typer.Option(help="A new folder. By default, RUN-export.")] = None,
    as_json: Json = False,
) -> None:
    """Write a policy fit to publish, without the corpus's trees.

    Example: rllib-parse export runs/first --out first-policy
    """
    from rllib_parse.nn.export import export as write

    folder = write(run, out or f"{run.resolve()}-export")
    if as_json:
        print_json({"export": str(folder)})
    else:
        print_text(f"Exported. To evaluate it: rllib-parse evaluate {folder} --corpus CORPUS")
