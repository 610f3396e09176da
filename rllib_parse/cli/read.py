import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from rllib_parse.cli.flags import Column, Device, with_flags
from rllib_parse.cli.output import print_document, stdout_to_stderr
from rllib_parse.envs.options import EpisodeOptions

LIMITS = ("word_budget", "max_sentence")


@with_flags(EpisodeOptions, without=tuple(name for name in EpisodeOptions.model_fields if name not in LIMITS))
def read(
    stimuli: Annotated[Path, typer.Argument(help="Plain lines, or a CSV, TSV or .xlsx file with a header.")],
    run: Annotated[str | None, typer.Option(help="The reader. By default, the standard one.")] = None,
    grammar: Annotated[
        Path | None, typer.Option(help="Read with least effort, under this NLTK CFG file.")
    ] = None,
    column: Column = None,
    samples: Annotated[int, typer.Option(min=0, help="Average this many stochastic readings.")] = 0,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the samples.")] = 0,
    train: Annotated[
        bool, typer.Option("--train", help="Train the standard reader if need be, without asking.")
    ] = False,
    device: Device = None,
    out: Annotated[
        Path | None, typer.Option(help="The CSV file to write. By default, standard output.")
    ] = None,
    **options: Any,
) -> None:
    """Write a table of the effort at each word of your stimuli.

    Example: rllib-parse read stimuli.xlsx --column sentence --out effort.csv
    """
    from rllib_parse import tables
    from rllib_parse.analysis import reading

    with stdout_to_stderr():
        if not (run or grammar):
            _offer_standard_reader(train, stimuli, column or [], device or "auto")
        rows = reading.read(
            stimuli,
            run=run,
            grammar=grammar,
            columns=column or (),
            samples=samples,
            seed=seed,
            out=out,
            **options,
        )
    if not out:
        print_document(tables.csv_text(rows))
        return
    unknown, gave_up = (sum(bool(row[flag]) for row in rows) for flag in reading.FLAGS)
    print(f"Wrote {len(rows):,} rows to {out}. Unknown words: {unknown:,}. Given up on: {gave_up:,}.")


def _offer_standard_reader(is_agreed: bool, stimuli: Path, columns: list[str], device: str) -> None:
    from rllib_parse.corpora.sheets import read_sheet
    from rllib_parse.evaluation.effort import has_standard_reader, standard_reader_folder

    folder = standard_reader_folder()
    if has_standard_reader():
        return
    read_sheet(stimuli, columns)  # A fault in the file should not wait for the training.
    question = f"Train the standard reader now, and keep it in {folder}? It takes up to an hour, once"
    if is_agreed or (sys.stdin.isatty() and typer.confirm(question, default=True, err=True)):
        from rllib_parse.cli.train import train_with_progress

        train_with_progress("reader", corpus="open", out=folder, resume=True, device=device)
