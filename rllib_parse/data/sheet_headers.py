"""Finds the header among the lines of a file in any format, and builds the table under it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rllib_parse.utils.errors import InputError, warn
from rllib_parse.utils.files import StrPath

SENTENCE_COLUMN_NAMES = ("sentence", "sentences", "stimulus", "stimuli", "text")  # Tried by default.
DELIMITERS = "\t,;"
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


class PlainLines(Sheet):
    """Lines of text that had no header, as a table with the one column "sentence"."""


class Line(NamedTuple):
    """A row of a file, before the header is known."""

    number: int  # From 1.
    cells: list[str]


class UncomputedFormula(str):
    """The address of a cell with a formula but no stored value, as in a workbook that a script wrote."""


def plain_lines(sentences_by_line: dict[int, str]) -> PlainLines:
    """Returns the table of some sentences, which are keyed by their line numbers."""
    column = SENTENCE_COLUMN_NAMES[0]
    return PlainLines(
        [{column: text} for text in sentences_by_line.values()], list(sentences_by_line), [column]
    )


def normalise_name(name: str) -> str:
    """Returns a column's name in lower case, with single spaces."""
    return " ".join(name.casefold().split())


def _name_set(cells: list[str]) -> set[str]:
    return set(map(normalise_name, cells)) - {""}


def are_names(cells: list[str]) -> bool:
    """Returns whether every cell could be the name of a column."""
    return not any(_NOT_A_NAME.fullmatch(cell.strip()) for cell in cells)


def find_header(lines: list[Line], columns: Sequence[str], path: StrPath) -> Line | None:
    """Returns the line that names the wanted columns, or None.

    A title or a value may be spelt like a column's name, so of several such lines, the one with the most
    names wins. Raises InputError for a tie between lines that would choose different columns.
    """

    def has_wanted_names(line: Line) -> bool:
        if columns:
            return _name_set(line.cells) >= set(map(normalise_name, columns))
        return not _name_set(line.cells).isdisjoint(SENTENCE_COLUMN_NAMES)

    matches = [line for line in lines[: HEADER_ROWS * (1 + len(DELIMITERS))] if has_wanted_names(line)]
    if not matches:
        return None

    def name_count(line: Line) -> int:
        may_be_header = line.number == matches[0].number or are_names(line.cells)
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


def read_table(path: StrPath, lines: list[Line], columns: Sequence[str], header: Line | None = None) -> Sheet:
    """Builds the table under the header. It drops titles and repeats of the header, with a warning."""
    header = header or find_header(lines, columns, path)
    if not header:
        raise no_header_error(path, lines[:5], columns)
    body = [line for line in lines if line.number > header.number]
    if body and not columns:
        next_cells = body[0].cells
        if len(_name_set(next_cells)) > len(_name_set(header.cells)) and are_names(next_cells):
            raise title_or_header_error(path, header.number)
    if lines[0].number < header.number:
        warn(f"{path}: the header is on line {header.number}, and what is above it is left out")
    repeats = [line.number for line in body if line.cells == header.cells]  # As when files are concatenated.
    if repeats:
        warn(f"{path}, line {repeats[0]}: the header is repeated, and that is left out")
    return _build_sheet(path, header, [line for line in body if line.cells != header.cells], columns)


def _build_sheet(path: StrPath, header: Line, body: list[Line], columns: Sequence[str]) -> Sheet:
    """Checks the rows, and keys their cells by the names of the columns."""
    if not body:
        raise InputError(f"{path}: found a header on line {header.number}, but no sentences")
    header_names = [normalise_name(cell) for cell in header.cells]
    if columns:
        wanted = list(dict.fromkeys(map(normalise_name, columns)))
    else:
        wanted = [next(name for name in SENTENCE_COLUMN_NAMES if name in header_names)]
    if repeated := [name for name in wanted if header_names.count(name) > 1]:
        raise InputError(f"{path}, line {header.number}: several columns are named {repeated[0]!r}")
    for line in body:
        _check_cells(path, line, len(header.cells))
    names = _column_names(header, body)
    rows = [{name: _cell_text(line, index) for index, name in names.items()} for line in body]
    return Sheet(rows, [line.number for line in body], [names[header_names.index(name)] for name in wanted])


def _cell_text(line: Line, index: int) -> str:
    return line.cells[index].strip() if index < len(line.cells) else ""


def _column_names(header: Line, body: list[Line]) -> dict[int, str]:
    """Returns a unique name for each column that is not wholly empty, by its index."""
    names: dict[int, str] = {}
    for index, name in enumerate(map(str.strip, header.cells)):
        if name and name not in names.values():
            names[index] = name
        elif name or any(_cell_text(line, index) for line in body):
            names[index] = f"{name or 'column'}_{index + 1}"
    return names


def _check_cells(path: StrPath, line: Line, column_count: int) -> None:
    """Raises InputError for a formula with no value, or for text beyond the header's last column."""
    for cell in line.cells:
        if isinstance(cell, UncomputedFormula):
            raise InputError(
                f"{path}, line {line.number}: the formula in {cell} has no stored value. Open the workbook "
                "in a spreadsheet program, and save it"
            )
    if any(map(str.strip, line.cells[column_count:])):
        raise InputError(
            f"{path}, line {line.number}: {len(line.cells)} cells, but the header has {column_count}. "
            "A cell that holds the separator needs double quotes around it"
        )


def title_or_header_error(path: StrPath, number: int) -> InputError:
    """Builds the error for a line that could be either a title or a header."""
    return InputError(
        f"{path}, line {number}: this may be a title or a header, since the rows below it seem to have "
        "several columns. Name the column with --column"
    )


def no_header_error(path: StrPath, lines: list[Line], columns: Sequence[str]) -> InputError:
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
