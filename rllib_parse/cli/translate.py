import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

import rllib_parse
from rllib_parse.cli.flags import Encoding, Json
from rllib_parse.cli.output import print_json, print_text, stdout_to_stderr
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import decoded, json_text
from rllib_parse.utils.outputs import output_file, write_output


def translate(
    run: Annotated[Path, typer.Option(help="A run that was trained to translate.")],
    sentences: Annotated[
        list[str] | None, typer.Argument(help="Each in quotes. With none, words are read as they arrive.")
    ] = None,
    file: Annotated[Path | None, typer.Option(help="A sentence on each line.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the outputs here, one on each line.")] = None,
    as_json: Json = False,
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
        with stdout_to_stderr():
            agent = rllib_parse.Interpreting(run)
        for event in agent.listen(_arriving_words(encoding)):
            _show(event)
        return
    with stdout_to_stderr():
        rows = rllib_parse.translate(sentences or (), run=run, file=file, encoding=encoding)
    if out:
        lines = (" ".join(filter(None, (event["said"] for event in row["events"]))) + "\n" for row in rows)
        write_output(out, json_text(rows) if as_json else "".join(lines))
    elif as_json:
        print_json(rows)
    else:
        for event in (event for row in rows for event in row["events"]):
            _show(event)


def _arriving_words(encoding: str | None) -> Iterator[str]:
    """Each word as soon as a space or a newline ends it, and each newline."""
    if not hasattr(sys.stdin, "buffer"):  # A program has put text in its place.
        yield from (word for line in sys.stdin for word in re.findall(r"\S+|\n", line))
        return
    word = b""
    for byte in iter(lambda: sys.stdin.buffer.read(1), b""):
        if not byte.isspace():
            word += byte
            continue
        yield from [decoded(word, "standard input", encoding)[0], *["\n"] * (byte == b"\n")]
        word = b""
    yield decoded(word, "standard input", encoding)[0]


def _show(event: dict[str, str]) -> None:
    heard = event["word"] + f" [{event['guess']}?]" * bool(event["guess"])
    print_text(f"{heard:<28} {event['action']:<10} {event['said']}".rstrip() + "\n" * (not event["word"]))
    sys.stdout.flush()
