"""The commands that run an agent on a user's sentences: parse and translate.

Each command's docstring is its help text.
"""

import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

import typer

import rllib_parse
from rllib_parse.cli.flags import (
    Actions,
    Column,
    Encoding,
    Groups,
    JsonFlag,
    Level,
    RegionMark,
    StoredEncoder,
    TrustPickle,
    fields_of,
    typed_flags,
)
from rllib_parse.cli.output import print_document, print_json, print_text, stdout_to_stderr
from rllib_parse.core.family import Family
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import decoded, json_text
from rllib_parse.utils.outputs import output_file, write_output
from rllib_parse.utils.tables import write_table


def _parse_flags(family: Family) -> Groups:
    return {"Episodes (by default, the run's own)": fields_of(family.episode_options)}


FLAG_GROUPS = {"parse": _parse_flags}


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
    as_json: JsonFlag = False,
    encoding: Encoding = None,
    picture: Annotated[
        bool, typer.Option("--picture", help="Draw each tree, in place of its brackets.")
    ] = False,
    region_mark: RegionMark = None,
    trust_pickle: TrustPickle = False,
    encoder: StoredEncoder = None,
    actions: Actions = None,
    **options: object,
) -> None:
    """Show the tree and the steps for your own sentences. A dependency run writes CoNLL-U.

    Under each step that a chart agent wasted, it says what the oracle would have done.

    Example: rllib-parse parse --run runs/first "the horse fell"
    """
    from rllib_parse.data.sheets import TABLES
    from rllib_parse.evaluation.sentences import as_table, input_files

    if out:
        out = output_file(out, input_files(file, run=run, grammar=grammar), is_table=not as_json)
    with stdout_to_stderr():
        rows = rllib_parse.parse(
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
            actions=actions,
            **typed_flags(options),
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


def translate(
    run: Annotated[Path, typer.Option(help="A run that was trained to translate.")],
    sentences: Annotated[
        list[str] | None, typer.Argument(help="Each in quotes. With none, words are read as they arrive.")
    ] = None,
    file: Annotated[Path | None, typer.Option(help="A sentence on each line.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the outputs here, one on each line.")] = None,
    as_json: JsonFlag = False,
    encoding: Encoding = None,
) -> None:
    """Show what the agent says after each word. A guess is marked [so?].

    Example: rllib-parse translate --run runs/german "ein mann, der einen hut trägt, singt."
    """
    from rllib_parse.evaluation.sentences import input_files

    if out:
        output_file(out, input_files(file, run=run))
    if not (sentences or file):
        if out or as_json:
            raise InputError("--out and --json need sentences, or a --file of them")
        _translate_live(run, encoding)
        return
    with stdout_to_stderr():
        rows = rllib_parse.translate(sentences or (), run=run, file=file, encoding=encoding)
    if out and as_json:
        write_output(out, json_text(rows))
    elif out:
        outputs = (" ".join(event["said"] for event in row["events"] if event["said"]) for row in rows)
        write_output(out, "".join(f"{output}\n" for output in outputs))
    elif as_json:
        print_json(rows)
    else:
        for row in rows:
            for event in row["events"]:
                _print_event(event)


def _translate_live(run: Path, encoding: str | None) -> None:
    """Translates standard input word by word, and prints each of the agent's actions as it happens."""
    with stdout_to_stderr():
        agent = rllib_parse.Interpreting(run)
    for event in agent.listen(_arriving_words(encoding)):
        _print_event(event)


def _arriving_words(encoding: str | None) -> Iterator[str]:
    """Yields each word of standard input as soon as a space or a newline ends it, and each newline."""
    if not hasattr(sys.stdin, "buffer"):  # A program has replaced it with a text-only file.
        yield from (word for line in sys.stdin for word in re.findall(r"\S+|\n", line))
        return
    word = b""
    while byte := sys.stdin.buffer.read(1):
        if not byte.isspace():
            word += byte
            continue
        yield decoded(word, "standard input", encoding)[0]
        if byte == b"\n":
            yield "\n"
        word = b""
    yield decoded(word, "standard input", encoding)[0]


def _print_event(event: Mapping[str, str]) -> None:
    """Prints the word that the agent heard, with any guess, and then its action and what it said."""
    heard = event["word"]
    if event["guess"]:
        heard += f" [{event['guess']}?]"
    line = f"{heard:<28} {event['action']:<10} {event['said']}".rstrip()
    if not event["word"]:  # The sentence has ended.
        line += "\n"
    print_text(line)
    sys.stdout.flush()
