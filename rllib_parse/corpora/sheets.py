"""Reads users' sentences from plain lines, CSV, TSV or a workbook, as people really save them."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rllib_parse.core.errors import InputError, warn
from rllib_parse.core.files import StrPath, naming, read_bytes, read_text

USUAL_NAMES = ("sentence", "sentences", "stimulus", "stimuli", "text")
OTHER_WORKBOOKS = (".xls", ".ods", ".numbers")
WORKBOOKS, TABLES = (".xlsx", ".xlsm"), (".csv", ".tsv", ".tab")
DELIMITERS = "\t,;"
NO_DELIMITER = "\x1f"
Line = tuple[int, list[str]]  # A row's number in the file, and its cells.


class _Unclosed(str):
    """A cell with a quote left open, which is a fault only if its delimiter proves to be the file's."""


class Sheet(NamedTuple):
    rows: list[dict[str, str]]
    lines: list[int]  # By row, where it stands in the file.
    chosen: list[str]  # The columns that were asked for, as the file spells them.


def read_sheet(path: StrPath, columns: Sequence[str] = ()) -> Sheet:
    """The header is the first row that has all of `columns`, or with none given, one of the usual names."""
    suffix, readings = Path(path).suffix.lower(), _readings(path)
    found = [(lines, at) for lines in readings if (at := _header_at(lines, columns)) is not None]
    if not (columns or suffix in WORKBOOKS + TABLES):  # Only a header of several names makes text a table.
        found = [
            (lines, at) for lines, at in found if at == 0 and len(lines[0][1]) > 1 and "\t" in read_text(path)
        ]
        if not found:
            return _plain_lines(path)
    if not found:
        widest = max((cells for lines in readings for _, cells in lines[:5]), key=len, default=None)
        if widest is None:
            raise InputError(f"{path}: found no sentences")
        wanted = " and ".join(map(repr, columns)) or " or ".join(map(repr, USUAL_NAMES))
        first = next(cells for lines in readings for _, cells in lines[:5] if len(cells) == len(widest))
        raise InputError(
            f"{path}: no header names {wanted}; found {', '.join(repr(cell[:40]) for cell in first)}. "
            "Name the column with --column"
        )
    if suffix in WORKBOOKS and len(found) > 1:
        warn(f"{path}: {len(found)} sheets hold sentences, and only the first is read")
        found = found[:1]
    lines, at = max(found, key=lambda reading: len(reading[0][reading[1]][1]))
    if (
        not columns
        and len(set(lines[at][1]) - {""}) == 1
        and any(_is_grid(own[at + 1 :]) for own in readings)
    ):
        raise InputError(
            f"{path}, line {lines[at][0]}: this may be a title or a header, since the rows below "
            "it seem to have several columns. Name the column with --column"
        )
    if at:
        warn(f"{path}: the header is on line {lines[at][0]}, and what is above it is left out")
    return _named_rows(path, lines[at:], columns)


def stimulus_sheet(stimuli: StrPath | Iterable[str], columns: str | Sequence[str] = ()) -> Sheet:
    if isinstance(stimuli, str | Path):
        return read_sheet(stimuli, [columns] if isinstance(columns, str) else columns)
    rows = [{USUAL_NAMES[0]: text} for text in stimuli]  # type: ignore[union-attr]
    if not rows:
        raise InputError("give at least one sentence")
    return Sheet(rows, list(range(1, len(rows) + 1)), [USUAL_NAMES[0]])


def kept_apart(theirs: Sequence[str], ours: Sequence[str]) -> dict[str, str]:
    """By the name of a user's column, its name beside ours."""
    renamed = {}
    for name in theirs:
        new = name
        while new in ours or (new != name and new in theirs):
            new = f"own_{new}"
        renamed[name] = new
        if new != name:
            warn(f"your column {name!r} has the name of one of ours, so it is written as {new!r}")
    return renamed


def _plain_lines(path: StrPath) -> Sheet:
    lines = {
        number: line.strip() for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()
    }
    if not lines:
        raise InputError(f"{path}: found no sentences")
    return Sheet([{USUAL_NAMES[0]: line} for line in lines.values()], list(lines), [USUAL_NAMES[0]])


def _readings(path: StrPath) -> list[list[Line]]:
    """The rows that are not empty: of each sheet of a workbook, or of text under each delimiter."""
    suffix = Path(path).suffix.lower()
    if suffix in OTHER_WORKBOOKS:
        raise InputError(f"{path}: {suffix} files are not read. Save it as .xlsx or .csv")
    if suffix in WORKBOOKS:
        readings = _workbook_rows(path)
    else:
        text = read_text(path)
        # With one column, a comma is part of a sentence. That reading comes first, to win a tie.
        readings = [_text_rows(text, delimiter) for delimiter in NO_DELIMITER + DELIMITERS]
    return [[(number, cells) for number, cells in lines if any(map(str.strip, cells))] for lines in readings]


def _text_rows(text: str, delimiter: str) -> list[Line]:
    """A line whose quotes break CSV's rules has them as part of its text, as in `"Go," he said.`"""
    lines, rows, done = text.split("\n"), [], 0

    def rest() -> Iterator[str]:
        return (lines[number] + "\n" for number in range(done, len(lines)))

    while done < len(lines):
        reader = csv.reader(rest(), delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t")
        try:
            cells, used = next(reader), reader.line_num
        except csv.Error:
            cells, used = lines[done].split(delimiter), 1
            if delimiter in ",;":
                cells = [
                    _Unclosed(cell) if cell.startswith('"') and cell.count('"') % 2 else cell
                    for cell in cells
                ]
        rows.append((done + 1, cells))
        done += used
    return rows


def _workbook_rows(path: StrPath) -> list[list[Line]]:
    import openpyxl

    def text(value: object) -> str:
        return "" if value is None else str(value).removesuffix(" 00:00:00")

    data = read_bytes(path)
    with naming(Path(path)):
        sheets = openpyxl.load_workbook(io.BytesIO(data), data_only=True).worksheets
        return [
            [(number, list(map(text, row))) for number, row in enumerate(sheet.values, 1)] for sheet in sheets
        ]


def _key(name: str) -> str:
    return " ".join(name.casefold().split())


def _header_at(lines: list[Line], columns: Sequence[str]) -> int | None:
    """A title may be spelt like a column, so a row of one cell gives way to a fuller header below it."""
    found = []
    for at, (_, cells) in enumerate(lines[:50]):
        names = set(map(_key, cells)) - {""}
        if names >= set(map(_key, columns)) if columns else not names.isdisjoint(USUAL_NAMES):
            found.append((len(names) == 1, at))
    return min(found)[1] if found else None


def _is_grid(lines: list[Line]) -> bool:
    """Whether each row has several cells, of which the first row's could be names."""
    cells = [[cell for cell in own if cell.strip()] for _, own in lines]
    return (
        len(cells) > 1 and min(map(len, cells)) > 1 and not cells[0][-1].rstrip('"').endswith((".", "?", "!"))
    )


def _named_rows(path: StrPath, lines: list[Line], columns: Sequence[str]) -> Sheet:
    (header_line, header), *body = lines
    if not body:
        raise InputError(f"{path}: found a header on line {header_line}, but no sentences")
    keys = list(map(_key, header))
    names: dict[int, str] = {}
    for place, name in enumerate(map(str.strip, header)):
        if name or any(place < len(cells) and cells[place].strip() for _, cells in body):
            names[place] = name if name and name not in names.values() else f"{name or 'column'}_{place + 1}"
    wanted = list(dict.fromkeys(map(_key, columns))) or [next(name for name in USUAL_NAMES if name in keys)]
    if repeated := [name for name in wanted if keys.count(name) > 1]:
        raise InputError(f"{path}, line {header_line}: several columns are named {repeated[0]!r}")
    for number, cells in body:
        if any(isinstance(cell, _Unclosed) for cell in cells):
            raise InputError(f"{path}, line {number}: a quote opens a cell, and none closes it")
        if any(map(str.strip, cells[len(header) :])):
            raise InputError(
                f"{path}, line {number}: {len(cells)} cells, but the header has {len(header)}. "
                "A cell that holds the separator needs double quotes around it"
            )
    rows = [
        {name: cells[place].strip() if place < len(cells) else "" for place, name in names.items()}
        for _, cells in body
    ]
    return Sheet(rows, [number for number, _ in body], [names[keys.index(name)] for name in wanted])


def numbers_in(sheet: Sheet, column: str, path: StrPath, allow_gaps: bool = False) -> list[float]:
    """A gap is an empty cell or R's NA, and becomes NaN."""
    numbers = []
    for row, line in zip(sheet.rows, sheet.lines, strict=True):
        try:
            numbers.append(float("nan" if row[column] in ("", "NA") else row[column]))
            if not (allow_gaps or math.isfinite(numbers[-1])):
                raise ValueError
        except ValueError:
            raise InputError(
                f"{path}, line {line}: {column} is {row[column]!r}, which is not a number such as 12.5"
            ) from None
    return numbers
