"""Reads users' sentences from plain lines, CSV, TSV, JSON Lines or an .xlsx workbook.

It accepts files as people really save them: with titles above the header, any common delimiter, and stray
quotes. Where a file could be read in two ways, it raises InputError and does not guess.
"""

import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from rllib_parse.data.sheet_headers import (
    Sheet,
    normalise_name,
    plain_lines,
    read_table,
)
from rllib_parse.data.text_sheets import json_lines, read_text_file
from rllib_parse.data.texts import listed
from rllib_parse.data.workbooks import read_workbook
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import OTHER_WORKBOOKS, WORKBOOKS, StrPath, read_bytes, read_text

TABLES = (".csv", ".tsv", ".tab")
JSON_LINES = (".jsonl", ".ndjson")
WORKBOOK_MAGIC = (b"\xd0\xcf\x11\xe0", b"PK\x03\x04", b"<")  # How binary, zipped and XML workbooks begin.


def read_sheet(path: StrPath, columns: Sequence[str] = (), encoding: str | None = None) -> Sheet:
    """Reads a file of sentences, in the format that its suffix and contents indicate.

    The header is the row that has all of `columns` or, if there are none, a name such as "sentence". A file
    of plain lines becomes a table with the one column "sentence".
    """
    suffix = Path(str(path).lower().removesuffix(".gz")).suffix
    if suffix in OTHER_WORKBOOKS and not _is_tab_delimited(path):
        raise InputError(f"{path}: {suffix} files are not read. Save it as .xlsx or .csv")
    if suffix in WORKBOOKS:
        return read_workbook(path, columns)
    texts = read_text(path, encoding).split("\n")
    if suffix in JSON_LINES:
        return read_table(path, json_lines(path, texts), columns)
    return read_text_file(path, texts, columns, must_be_table=bool(columns) or suffix in TABLES)


def _is_tab_delimited(path: StrPath) -> bool:
    """Returns whether a file with a workbook's name is really text, as EyeLink's `.xls` reports are."""
    data = read_bytes(path)
    return b"\t" in data and not data.startswith(WORKBOOK_MAGIC)


def stimulus_sheet(
    stimuli: StrPath | Iterable[str], columns: str | Sequence[str] = (), encoding: str | None = None
) -> Sheet:
    """Returns the table for either a file's path or a list of sentences."""
    if isinstance(stimuli, str | os.PathLike):
        return read_sheet(stimuli, [columns] if isinstance(columns, str) else columns, encoding)
    sentences = listed(stimuli)
    if not sentences:
        raise InputError("give at least one sentence")
    return plain_lines(dict(enumerate(sentences, 1)))


def matching_column(names: Iterable[str], wanted: Iterable[str]) -> str | None:
    """Returns the first of `wanted` that is among `names`, as those spell it. Case and spacing may differ."""
    names = list(names)
    spellings = {normalise_name(name): name for name in reversed(names)}
    matches = (name if name in names else spellings.get(normalise_name(name)) for name in wanted)
    return next(filter(None, matches), None)


def numeric_column(sheet: Sheet, column: str, path: StrPath, allow_gaps: bool = False) -> list[float]:
    """Returns a column as numbers. With `allow_gaps`, an empty cell or R's NA becomes NaN."""
    numbers = []
    for row, line_number in zip(sheet.rows, sheet.lines, strict=True):
        cell = row[column]
        try:
            number = math.nan if cell in ("", "NA") else float(cell)
        except ValueError:
            number = None
        if number is None or not (allow_gaps or math.isfinite(number)):
            raise InputError(
                f"{path}, line {line_number}: {column} is {cell!r}, which is not a number such as 12.5"
            )
        numbers.append(number)
    return numbers


def rename_clashing_columns(theirs: Sequence[str], ours: Sequence[str]) -> dict[str, str]:
    """Maps each of the user's column names to its name in an output that also has our columns.

    A name that clashes with one of ours gets the prefix `own_`, with a warning.
    """
    output_names = {}
    for name in theirs:
        new_name = name
        while new_name in ours or (new_name != name and new_name in theirs):
            new_name = f"own_{new_name}"
        output_names[name] = new_name
        if new_name != name:
            warn(f"your column {name!r} has the name of one of ours, so it is written as {new_name!r}")
    return output_names
