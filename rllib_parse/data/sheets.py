"""Reads users' sentences from plain lines, CSV, TSV, JSON Lines or an .xlsx workbook.

It accepts files as people really save them: with titles above the header, any common delimiter, and stray
quotes. Where a file could be read in two ways, it raises InputError and does not guess.
"""

import csv
import io
import json
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rllib_parse.data.texts import check_not_a_script, listed
from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import OTHER_WORKBOOKS, WORKBOOKS, StrPath, naming, read_bytes, read_text

if TYPE_CHECKING:
    from _csv import Reader

    from openpyxl.worksheet.worksheet import Worksheet

SENTENCE_COLUMN_NAMES = (
    "sentence",
    "sentences",
    "stimulus",
    "stimuli",
    "text",
)  # Tried if no column is asked for.
TABLES = (".csv", ".tsv", ".tab")
JSON_LINES = (".jsonl", ".ndjson")
WORKBOOK_MAGIC = (b"\xd0\xcf\x11\xe0", b"PK\x03\x04", b"<")  # How binary, zipped and XML workbooks begin.
DELIMITERS = "\t,;"
NO_DELIMITER = (
    "\x1f"  # Stands for the delimiter of a table with one column, where a comma is part of the text.
)
HEADER_ROWS = 50  # The header is looked for in this many rows.
# A cell that is not a column's name: a number, a sentence, or six words or more.
_NOT_A_NAME = re.compile(r'[-+]?[\d.,]+|.*[.?!]["\u201d]?|(?:\S+\s+){5,}\S+')


class MissingColumnError(InputError):
    """A column that was asked for is missing. Only the caller can say which option, if any, named it."""


class Sheet(NamedTuple):
    """The rows of a table."""

    rows: list[dict[str, str]]  # Each row's cells, by the name of their column.
    lines: list[int]  # Each row's line number in the file.
    chosen: list[str]  # The columns that were asked for, as the file spells them.


class _Line(NamedTuple):
    """A row of a file, before the header is known."""

    number: int  # From 1.
    cells: list[str]


class _UncomputedFormula(str):
    """The address of a cell with a formula but no stored value, as in a workbook that a script wrote."""


def read_sheet(path: StrPath, columns: Sequence[str] = (), encoding: str | None = None) -> Sheet:
    """Reads a file of sentences, in the format that its suffix and contents indicate.

    The header is the row that has all of `columns` or, if there are none, a name such as "sentence". A file
    of plain lines becomes a table with the one column "sentence".
    """
    suffix = Path(str(path).lower().removesuffix(".gz")).suffix
    if suffix in OTHER_WORKBOOKS and not _is_tab_delimited(path):
        raise InputError(f"{path}: {suffix} files are not read. Save it as .xlsx or .csv")
    if suffix in WORKBOOKS:
        return _read_workbook(path, columns)
    texts = read_text(path, encoding).split("\n")
    if suffix in JSON_LINES:
        return _read_table(path, _json_lines(path, texts), columns)
    return _read_text_file(path, texts, columns, must_be_table=bool(columns) or suffix in TABLES)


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
    return _single_column(dict(enumerate(sentences, 1)))


def matching_column(names: Iterable[str], wanted: Iterable[str]) -> str | None:
    """Returns the first of `wanted` that is among `names`, as those spell it. Case and spacing may differ."""
    names = list(names)
    spellings = {_normalise_name(name): name for name in reversed(names)}
    matches = (name if name in names else spellings.get(_normalise_name(name)) for name in wanted)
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


def _single_column(sentences_by_line: dict[int, str]) -> Sheet:
    column = SENTENCE_COLUMN_NAMES[0]
    return Sheet([{column: text} for text in sentences_by_line.values()], list(sentences_by_line), [column])


# Text files


def _read_text_file(path: StrPath, texts: list[str], columns: Sequence[str], must_be_table: bool) -> Sheet:
    """Reads the lines of a file as a delimited table if they have a header, and otherwise as sentences."""
    top_lines = [(number, text) for number, text in enumerate(texts, 1) if text.strip()][:HEADER_ROWS]
    # Each line is split by every delimiter. The split that gives the best header decides the delimiter too.
    delimiters = NO_DELIMITER + DELIMITERS
    splits = [_Line(number, _split_line(text, mark)) for number, text in top_lines for mark in delimiters]
    header = _find_header(splits, columns, path)
    if header and (must_be_table or _is_clearly_a_header(header, first_number=top_lines[0][0])):
        delimiter = delimiters[splits.index(header) % len(delimiters)]
        texts_below = [text for number, text in top_lines if number > header.number]
        if delimiter == NO_DELIMITER and not columns and _looks_like_table(texts_below):
            raise _title_or_header_error(path, header.number)
        lines = [_Line(number, [text]) for number, text in top_lines if number < header.number]
        lines += _delimited_lines(path, texts, header.number, delimiter)
        return _read_table(path, lines, columns, header)

    if not must_be_table:
        check_not_a_script(path, top_lines)
    if must_be_table or not top_lines or _looks_like_table([text for _, text in top_lines]):
        raise _no_header_error(path, splits[: 5 * len(delimiters)], columns)
    return _single_column({number: text.strip() for number, text in enumerate(texts, 1) if text.strip()})


def _is_clearly_a_header(header: _Line, first_number: int) -> bool:
    """Returns whether a line cannot be one of a list of sentences. A lone name must be on the first line."""
    return _are_names(header.cells) and (len(header.cells) > 1 or header.number == first_number)


def _looks_like_table(texts: list[str]) -> bool:
    """Returns whether the lines seem to be a header and rows. In prose, a space would follow each comma."""
    return len(texts) > 1 and any(
        all(re.search(rf"\S{delimiter}\S", text) for text in texts)
        and _are_names(_split_line(texts[0], delimiter))
        for delimiter in DELIMITERS
    )


def _csv_reader(texts: Iterable[str], delimiter: str) -> "Reader":
    csv.field_size_limit(2**31 - 1)  # The default limit would refuse a long text, such as a review.
    return csv.reader(texts, delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t")


def _split_line(text: str, delimiter: str) -> list[str]:
    try:
        return next(_csv_reader([text], delimiter))
    except csv.Error:
        return text.split(delimiter)


def _delimited_lines(path: StrPath, texts: list[str], header_number: int, delimiter: str) -> Iterator[_Line]:
    """Yields the rows that are not empty, from the header on. A quoted cell may span several lines."""
    start = header_number - 1
    if delimiter == "\t" and _is_unquoted_tsv(texts[start:]):
        numbered = enumerate(texts[start:], header_number)
        yield from (_Line(number, text.split("\t")) for number, text in numbered if text.strip())
        return
    while start < len(texts):
        cells, line_count = _read_record(path, texts, start, delimiter)
        if line_count > 1 and _may_have_swallowed_rows(cells, delimiter):
            header_delimiters = texts[header_number - 1].count(delimiter)
            spanned = [text for text in texts[start : start + line_count] if text.strip()]
            each_fits_header = all(text.count(delimiter) == header_delimiters for text in spanned)
            if delimiter == "\t" and each_fits_header:  # TSV is often written with no quoting at all.
                cells = texts[start].split(delimiter)
                line_count = 1
            elif delimiter == "\t" or each_fits_header:
                raise InputError(
                    f"{path}, line {start + 1}: a quote opens a cell that runs on to line "
                    f"{start + line_count}, over what seem to be other rows. Close it, or take out the "
                    "cell's line breaks"
                )
        if any(map(str.strip, cells)):
            yield _Line(start + 1, cells)
        start += line_count


def _is_unquoted_tsv(texts: list[str]) -> bool:
    """Returns whether the quotes in a header and its rows are all text, as in a list of a story's words.

    They are if each line has the header's cells, none escapes a quote, and some cell's quote never closes.
    """
    tab_count = texts[0].count("\t")
    if '"' in texts[0] or any(
        text.count("\t") != tab_count or '""' in text for text in texts if text.strip()
    ):
        return False
    cells = (cell for text in texts if '"' in text for cell in text.split("\t"))
    return any(cell.startswith('"') and cell.count('"') == 1 for cell in cells)


def _read_record(path: StrPath, texts: list[str], start: int, delimiter: str) -> tuple[list[str], int]:
    """Returns the cells of the record that begins at `texts[start]`, and the number of lines that it takes.

    Quotes that break CSV's rules are taken to be part of the text, as in `"Go," he said.`
    """
    reader = _csv_reader((texts[index] + "\n" for index in range(start, len(texts))), delimiter)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        cells = texts[start].split(delimiter)
        if delimiter in ",;" and any(cell.startswith('"') and cell.count('"') % 2 for cell in cells):
            raise InputError(f"{path}, line {start + 1}: a quote opens a cell, and none closes it") from None
        return cells, 1


def _may_have_swallowed_rows(cells: list[str], delimiter: str) -> bool:
    """Returns whether a cell of several lines holds a delimiter that no space follows, unlike in prose."""
    return any("\n" in cell and re.search(rf"{delimiter}(?! )", cell) for cell in cells)


def _json_lines(path: StrPath, texts: list[str]) -> list[_Line]:
    """Returns a row for each JSON object, after a header, numbered 0, that has all their keys."""
    records: dict[int, dict[str, object]] = {}
    for number, text in enumerate(texts, 1):
        if text.strip():
            try:
                records[number] = {**json.loads(text)}
            except (ValueError, TypeError, RecursionError):
                raise InputError(f"{path}, line {number}: expected one JSON object on each line") from None
    names = list(dict.fromkeys(name for record in records.values() for name in record))
    lines = [
        _Line(number, ["" if record.get(name) is None else str(record[name]) for name in names])
        for number, record in records.items()
    ]
    return [_Line(0, names), *lines] if lines else []


# Workbooks


def _read_workbook(path: StrPath, columns: Sequence[str]) -> Sheet:
    """Reads the first worksheet that has a header."""
    from openpyxl import load_workbook

    data = read_bytes(path)
    with naming(Path(path)):
        # Openpyxl gives either the stored values or the formulas, so the file is read once for each.
        values = load_workbook(io.BytesIO(data), data_only=True)
        formulas = load_workbook(io.BytesIO(data), data_only=False)
        worksheets = [
            _worksheet_lines(*pair) for pair in zip(values.worksheets, formulas.worksheets, strict=True)
        ]
    with_header = [lines for lines in worksheets if _find_header(lines, columns, path)]
    if len(with_header) > 1:
        warn(f"{path}: {len(with_header)} sheets hold sentences, and only the first is read")
    # If none has a header, the error describes the first that is not empty.
    lines = next((lines for lines in with_header + worksheets if lines), [])
    return _read_table(path, lines, columns)


def _worksheet_lines(values: "Worksheet", formulas: "Worksheet") -> list[_Line]:
    """Returns a worksheet's cells as a spreadsheet program shows them, without empty rows and columns."""
    from openpyxl.utils.escape import unescape

    rows: dict[int, dict[int, str]] = defaultdict(dict)
    # The public iterators create every cell up to the last one that has a format, which may be a million.
    for (row, column), cell in values._cells.items():
        if cell.value is not None:
            text = unescape(str(cell.value)).removesuffix(" 00:00:00")  # A date is stored with a time.
            if text.strip():
                rows[row][column] = text
        elif cell.data_type == "n" and formulas.cell(row, column).data_type == "f":
            rows[row][column] = _UncomputedFormula(cell.coordinate)
    # A value that is merged across rows belongs to each. Across columns it is a title, and is not repeated.
    for merged in values.merged_cells.ranges:
        if merged_text := rows.get(merged.min_row, {}).get(merged.min_col):
            for row in range(merged.min_row, merged.max_row + 1):
                if row in rows:
                    rows[row][merged.min_col] = merged_text
    columns = sorted({column for cells in rows.values() for column in cells})
    return [_Line(row, [rows[row].get(column, "") for column in columns]) for row in sorted(rows)]


# Headers and rows, for every format


def _normalise_name(name: str) -> str:
    return " ".join(name.casefold().split())


def _name_set(cells: list[str]) -> set[str]:
    return set(map(_normalise_name, cells)) - {""}


def _are_names(cells: list[str]) -> bool:
    return not any(_NOT_A_NAME.fullmatch(cell.strip()) for cell in cells)


def _find_header(lines: list[_Line], columns: Sequence[str], path: StrPath) -> _Line | None:
    """Returns the line that names the wanted columns, or None.

    A title or a value may be spelt like a column's name, so of several such lines, the one with the most
    names wins. Raises InputError for a tie between lines that would choose different columns.
    """

    def has_wanted_names(line: _Line) -> bool:
        if columns:
            return _name_set(line.cells) >= set(map(_normalise_name, columns))
        return not _name_set(line.cells).isdisjoint(SENTENCE_COLUMN_NAMES)

    matches = [line for line in lines[: HEADER_ROWS * (1 + len(DELIMITERS))] if has_wanted_names(line)]
    if not matches:
        return None

    def name_count(line: _Line) -> int:
        may_be_header = line.number == matches[0].number or _are_names(line.cells)
        return len(_name_set(line.cells)) if may_be_header else 0

    header = max(matches, key=name_count)
    if not columns:
        sentence_names = _name_set(header.cells) & set(SENTENCE_COLUMN_NAMES)
        for rival in matches:
            if name_count(rival) == name_count(header) and _name_set(rival.cells).isdisjoint(sentence_names):
                raise InputError(
                    f"{path}: either line {header.number} or line {rival.number} may be the header. "
                    "Name the column with --column"
                )
    return header


def _read_table(
    path: StrPath, lines: list[_Line], columns: Sequence[str], header: _Line | None = None
) -> Sheet:
    """Builds the table under the header. It drops titles and repeats of the header, with a warning."""
    header = header or _find_header(lines, columns, path)
    if not header:
        raise _no_header_error(path, lines[:5], columns)
    body = [line for line in lines if line.number > header.number]
    if body and not columns:
        next_cells = body[0].cells
        if len(_name_set(next_cells)) > len(_name_set(header.cells)) and _are_names(next_cells):
            raise _title_or_header_error(path, header.number)
    if lines[0].number < header.number:
        warn(f"{path}: the header is on line {header.number}, and what is above it is left out")
    repeats = [line.number for line in body if line.cells == header.cells]  # As when files are concatenated.
    if repeats:
        warn(f"{path}, line {repeats[0]}: the header is repeated, and that is left out")
    return _build_sheet(path, header, [line for line in body if line.cells != header.cells], columns)


def _build_sheet(path: StrPath, header: _Line, body: list[_Line], columns: Sequence[str]) -> Sheet:
    """Checks the rows, and keys their cells by the names of the columns."""
    if not body:
        raise InputError(f"{path}: found a header on line {header.number}, but no sentences")
    header_names = [_normalise_name(cell) for cell in header.cells]
    if columns:
        wanted = list(dict.fromkeys(map(_normalise_name, columns)))
    else:
        wanted = [next(name for name in SENTENCE_COLUMN_NAMES if name in header_names)]
    if repeated := [name for name in wanted if header_names.count(name) > 1]:
        raise InputError(f"{path}, line {header.number}: several columns are named {repeated[0]!r}")
    for line in body:
        _check_cells(path, line, len(header.cells))
    names = _column_names(header, body)
    rows = [{name: _cell_text(line, index) for index, name in names.items()} for line in body]
    return Sheet(rows, [line.number for line in body], [names[header_names.index(name)] for name in wanted])


def _cell_text(line: _Line, index: int) -> str:
    return line.cells[index].strip() if index < len(line.cells) else ""


def _column_names(header: _Line, body: list[_Line]) -> dict[int, str]:
    """Returns a unique name for each column that is not wholly empty, by its index."""
    names: dict[int, str] = {}
    for index, name in enumerate(map(str.strip, header.cells)):
        if name and name not in names.values():
            names[index] = name
        elif name or any(_cell_text(line, index) for line in body):
            names[index] = f"{name or 'column'}_{index + 1}"
    return names


def _check_cells(path: StrPath, line: _Line, column_count: int) -> None:
    """Raises InputError for a formula with no value, or for text beyond the header's last column."""
    for cell in line.cells:
        if isinstance(cell, _UncomputedFormula):
            raise InputError(
                f"{path}, line {line.number}: the formula in {cell} has no stored value. Open the workbook "
                "in a spreadsheet program, and save it"
            )
    if any(map(str.strip, line.cells[column_count:])):
        raise InputError(
            f"{path}, line {line.number}: {len(line.cells)} cells, but the header has {column_count}. "
            "A cell that holds the separator needs double quotes around it"
        )


def _title_or_header_error(path: StrPath, number: int) -> InputError:
    return InputError(
        f"{path}, line {number}: this may be a title or a header, since the rows below it seem to have "
        "several columns. Name the column with --column"
    )


def _no_header_error(path: StrPath, lines: list[_Line], columns: Sequence[str]) -> InputError:
    """Builds an error that shows the widest of `lines`, which is the likeliest to be the user's header."""
    if not lines:
        return InputError(f"{path}: found no sentences")
    wanted = " and ".join(map(repr, columns)) or " or ".join(map(repr, SENTENCE_COLUMN_NAMES))
    widest = max((line.cells for line in lines), key=len)
    present = ", ".join(repr(cell[:40]) for cell in widest[:20])
    message = f"{path}: no header names {wanted}; found {present}"
    if columns:
        return MissingColumnError(message)
    return InputError(f"{message}. Name the column with --column")
