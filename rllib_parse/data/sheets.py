"""Reads users' sentences from plain lines, CSV, TSV, JSON Lines or a workbook, as people really save them."""

import csv
import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rllib_parse.data.texts import check_not_a_script, listed
from rllib_parse.data.workbooks import Line, Uncomputed, workbook_rows
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import OTHER_WORKBOOKS, WORKBOOKS, StrPath, read_text

USUAL_NAMES = ("sentence", "sentences", "stimulus", "stimuli", "text")
TABLES = (".csv", ".tsv", ".tab")
JSON_LINES = (".jsonl", ".ndjson")
DELIMITERS = "\t,;"
NO_DELIMITER = "\x1f"  # With one column, a comma is part of a sentence.
HEADER_ROWS = 50  # The header is among the first of a file.
_NOT_A_NAME = re.compile(r'[-+]?[\d.,]+|.*[.?!]["\u201d]?|(?:\S+\s+){5,}\S+')


class MissingColumnError(InputError):
    """Only the caller knows whether an option chose the columns that it asked for."""


class Sheet(NamedTuple):
    rows: list[dict[str, str]]
    lines: list[int]  # By row, where it stands in the file.
    chosen: list[str]  # The columns that were asked for, as the file spells them.


def read_sheet(path: StrPath, columns: Sequence[str] = (), encoding: str | None = None) -> Sheet:
    """The header is the row that has all of `columns`, or with none given, one of the usual names."""
    suffix = Path(str(path).lower().removesuffix(".gz")).suffix
    if suffix in OTHER_WORKBOOKS:
        raise InputError(f"{path}: {suffix} files are not read. Save it as .xlsx or .csv")
    if suffix in WORKBOOKS:
        sheets = workbook_rows(path)
        if len(named := [lines for lines in sheets if _header(lines, columns, path)]) > 1:
            warn(f"{path}: {len(named)} sheets hold sentences, and only the first is read")
        return _table(path, next(filter(None, named + sheets), []), columns)
    texts = read_text(path, encoding).split("\n")
    if suffix in JSON_LINES:
        return _table(path, _json_rows(path, texts), columns)
    top = [(number, text) for number, text in enumerate(texts, 1) if text.strip()][:HEADER_ROWS]
    # The header gives the delimiter too: it is the one that sets the column's name apart.
    splits = [
        (number, _cells(text, mark), mark) for number, text in top for mark in NO_DELIMITER + DELIMITERS
    ]
    header = _header([split[:2] for split in splits], columns, path)
    is_table = bool(columns) or suffix in TABLES
    if header and (is_table or (_are_names(header[1]) and (len(header[1]) > 1 or header[0] == top[0][0]))):
        delimiter = next(mark for number, cells, mark in splits if (number, cells) == header)
        if delimiter == NO_DELIMITER and not columns and _is_grid([one for one in top if one[0] > header[0]]):
            raise _perhaps_a_title(path, header[0])
        above = [(number, [text]) for number, text in top if number < header[0]]
        return _table(path, [*above, *_text_rows(path, texts, header[0], delimiter)], columns, header)
    if not is_table:
        check_not_a_script(path, top)
    if is_table or _is_grid(top) or not top:
        raise _no_header(path, [split[:2] for split in splits[:20]], columns)
    lines = {number: text.strip() for number, text in enumerate(texts, 1) if text.strip()}
    return Sheet([{USUAL_NAMES[0]: line} for line in lines.values()], list(lines), [USUAL_NAMES[0]])


def stimulus_sheet(
    stimuli: StrPath | Iterable[str], columns: str | Sequence[str] = (), encoding: str | None = None
) -> Sheet:
    if isinstance(stimuli, str | os.PathLike):
        return read_sheet(stimuli, [columns] if isinstance(columns, str) else columns, encoding)
    rows = [{USUAL_NAMES[0]: text} for text in listed(stimuli)]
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


def _reader(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    csv.field_size_limit(2**31 - 1)  # By default, a long review is an error.
    return csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t")


def _cells(text: str, delimiter: str) -> list[str]:
    try:
        return next(_reader([text], delimiter))
    except csv.Error:
        return text.split(delimiter)


def _text_rows(path: StrPath, texts: list[str], first: int, delimiter: str) -> Iterator[Line]:
    """From line `first` on. Quotes that break CSV's rules are part of the text, as in `"Go," he said.`"""
    done = first - 1
    while done < len(texts):
        reader = _reader((texts[number] + "\n" for number in range(done, len(texts))), delimiter)
        try:
            cells, used = next(reader), reader.line_num  # type: ignore[attr-defined]
        except csv.Error:
            cells, used = texts[done].split(delimiter), 1
            if delimiter in ",;" and any(cell.startswith('"') and cell.count('"') % 2 for cell in cells):
                raise InputError(
                    f"{path}, line {done + 1}: a quote opens a cell, and none closes it"
                ) from None
        if used > 1 and _swallows_rows(cells, delimiter):
            width = texts[first - 1].count(delimiter)
            spanned = filter(str.strip, texts[done : done + used])
            is_row = [text.count(delimiter) == width for text in spanned]
            if delimiter == "\t" and all(is_row):
                cells, used = texts[done].split(delimiter), 1
            elif delimiter == "\t" or all(is_row):
                raise InputError(
                    f"{path}, line {done + 1}: a quote opens a cell that runs on to line {done + used}, over "
                    "what seem to be other rows. Close it, or take out the cell's line breaks"
                )
        if any(map(str.strip, cells)):
            yield done + 1, cells
        done += used


def _swallows_rows(cells: list[str], delimiter: str) -> bool:
    """Whether a cell of several lines holds a delimiter too. In prose, a space follows a comma."""
    return any("\n" in cell and re.search(rf"{delimiter}(?! )", cell) for cell in cells)


def _json_rows(path: StrPath, texts: list[str]) -> list[Line]:
    """The objects' keys stand first, as a header."""
    objects: dict[int, dict[str, object]] = {}
    for number, text in enumerate(texts, 1):
        if text.strip():
            try:
                objects[number] = {**json.loads(text)}
            except (ValueError, TypeError, RecursionError):
                raise InputError(f"{path}, line {number}: expected one JSON object on each line") from None
    names = list(dict.fromkeys(name for one in objects.values() for name in one))
    rows = [
        (number, ["" if one.get(name) is None else str(one[name]) for name in names])
        for number, one in objects.items()
    ]
    return [(0, names), *rows] if rows else []


def _key(name: str) -> str:
    return " ".join(name.casefold().split())


def _names(cells: list[str]) -> set[str]:
    return set(map(_key, cells)) - {""}


def _are_names(cells: list[str]) -> bool:
    return not any(_NOT_A_NAME.fullmatch(cell.strip()) for cell in cells)


def _header(lines: list[Line], columns: Sequence[str], path: StrPath) -> Line | None:
    """A title or a value may be spelt like a column, so the row with the most names is the header."""
    found = [
        (number, cells)
        for number, cells in lines[: HEADER_ROWS * (1 + len(DELIMITERS))]
        if (_names(cells) >= set(map(_key, columns)) if columns else _names(cells) & set(USUAL_NAMES))
    ]

    def fitness(line: Line) -> int:
        return len(_names(line[1])) if line[0] == found[0][0] or _are_names(line[1]) else 0

    best = max(found, key=fitness, default=None)
    if best and not columns:
        usual = _names(best[1]) & set(USUAL_NAMES)
        if rival := next(
            (one for one in found if fitness(one) == fitness(best) and not _names(one[1]) & usual), None
        ):
            raise InputError(
                f"{path}: either line {best[0]} or line {rival[0]} may be the header. "
                "Name the column with --column"
            )
    return best


def _is_grid(texts: list[tuple[int, str]]) -> bool:
    """Whether the lines look like a header and its rows. In prose, a space follows a comma."""
    return len(texts) > 1 and any(
        all(re.search(rf"\S{mark}\S", text) for _, text in texts) and _are_names(_cells(texts[0][1], mark))
        for mark in DELIMITERS
    )


def _perhaps_a_title(path: StrPath, number: int) -> InputError:
    return InputError(
        f"{path}, line {number}: this may be a title or a header, since the rows below it seem to have "
        "several columns. Name the column with --column"
    )


def _no_header(path: StrPath, lines: list[Line], columns: Sequence[str]) -> InputError:
    if not lines:
        return InputError(f"{path}: found no sentences")
    wanted = " and ".join(map(repr, columns)) or " or ".join(map(repr, USUAL_NAMES))
    found = ", ".join(repr(cell[:40]) for cell in max((cells for _, cells in lines), key=len)[:20])
    fault = f"{path}: no header names {wanted}; found {found}"
    return MissingColumnError(fault) if columns else InputError(f"{fault}. Name the column with --column")


def _table(path: StrPath, lines: list[Line], columns: Sequence[str], header: Line | None = None) -> Sheet:
    if not (header := header or _header(lines, columns, path)):
        raise _no_header(path, lines[:5], columns)
    body = [line for line in lines if line[0] > header[0]]
    below = [
        cells for _, cells in body[:1] if len(_names(cells)) > len(_names(header[1])) and _are_names(cells)
    ]
    if below and not columns:
        raise _perhaps_a_title(path, header[0])
    if lines[0][0] < header[0]:
        warn(f"{path}: the header is on line {header[0]}, and what is above it is left out")
    if repeats := [number for number, cells in body if cells == header[1]]:  # As where files were joined.
        warn(f"{path}, line {repeats[0]}: the header is repeated, and that is left out")
    return _named_rows(path, [header, *(line for line in body if line[1] != header[1])], columns)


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
        if formula := next((cell for cell in cells if isinstance(cell, Uncomputed)), None):
            raise InputError(
                f"{path}, line {number}: the formula in {formula} has no stored value. Open the workbook "
                "in a spreadsheet program, and save it"
            )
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
