from pathlib import Path
from typing import Annotated

import typer

from rllib_parse.cli.flags import (
    Column,
    Encoding,
    Groups,
    Json,
    Level,
    RegionMark,
    StoredEncoder,
    TrustPickle,
    fields_of,
)
from rllib_parse.cli.output import print_document, print_json, print_text, stdout_to_stderr
from rllib_parse.core.family import Family
from rllib_parse.utils.files import json_text
from rllib_parse.utils.outputs import output_file, write_output
from rllib_parse.utils.tables import write_table


def flag_groups(family: Family) -> Groups:
    return {"Episodes (by default, the run's own)": fields_of(family.episode_options)}


def parse(
    sentences: Annotated[
        list[str] | None, typer.Argument(help="Each in quotes, with spaces between words.")
    ] = None,
    run: Annotated[Path | None, typer.Option(help="Parse with this run, checkpoint or Tune trial.")] = None,
    grammar: Annotated[
        Path | None, typer.Option(help="An NLTK CFG file to parse under. With no --run, the oracle parses.")
    ] = None,
    level: Level = None,
    file: Annotated[
        Path | None,
        typer.Option(help="Plain lines, a CSV, TSV or .xlsx file, or for a dependency run CoNLL-U."),
    ] = None,
    column: Column = None,
    out: Annotated[
        Path | None, typer.Option(help="The file to write: text, or by its name a CSV, TSV or .xlsx table.")
    ] = None,
    as_json: Json = False,
    encoding: Encoding = None,
    picture: Annotated[
        bool, typer.Option("--picture", help="Draw each tree, in place of its brackets.")
    ] = False,
    region_mark: RegionMark = None,
    trust_pickle: TrustPickle = False,
    encoder: StoredEncoder = None,
    **options: object,
) -> None:
    """Show the tree and the steps for your own sentences. A dependency run writes CoNLL-U.

    Example: rllib-parse parse --run runs/first "the horse fell"
    """
    from rllib_parse.data.sheets import TABLES
    from rllib_parse.evaluation.sentences import as_table, input_files
    from rllib_parse.evaluation.sentences import parse as parse_all

    if out:
        out = output_file(out, input_files(file, run=run, grammar=grammar), is_table=not as_json)
    with stdout_to_stderr():
        rows = parse_all(
            sentences or (),
            run=run,
            grammar=grammar,
            level=level,
            file=file,
            columns=column or (),
            encoding=encoding,
            picture=picture,
            region_mark=region_mark,
            trust_pickle=trust_pickle,
            encoder=encoder,
            **options,
        )
    if out and not as_json and out.suffix.lower() in (*TABLES, ".xlsx"):
        write_table(out, as_table(rows))
    elif out:
        write_output(out, json_text(rows) if as_json else rows.text)
    elif as_json:
        print_json(rows)
    elif rows.is_format:
        print_document(rows.text)
    else:
        print_text(rows.text.removesuffix("\n"))
