"""Writes a table as Markdown, LaTeX, CSV or an Excel workbook.

Cells are escaped in each format, so that a user's text is never read as markup or as a formula.
"""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from zipfile import ZipFile

from rllib_parse.utils.errors import InputError, escaped
from rllib_parse.utils.outputs import saving, write_output

Table = Sequence[Mapping[str, object]]  # Each row has its cells by column name.

# Excel's limits.
MAX_SHEET_ROWS = 1_048_576
MAX_CELL_CHARACTERS = 32_767
NO_ROOM = "No space left in the folder for temporary files"
_LATEX_COMMANDS = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
# Text that a spreadsheet would run as a formula. A signed number, or a run of dashes, is not one.
_FORMULA = re.compile(r"(?![-+]?[\d.,]+(?:[eE][-+]?\d+)?\Z|-+\Z)[=+\-@]")


def _rows(table: Table) -> Iterator[Sequence[object]]:
    """Yields the header, and then each row's cells, with None where the row lacks a column."""
    columns = list(dict.fromkeys(column for row in table for column in row))
    yield columns
    yield from (list(map(row.get, columns)) for row in table)


def _text_rows(table: Table) -> list[list[str]]:
    """Returns the header and the rows with each cell as one line of text, for people to read."""

    def text(value: object) -> str:
        if value is None:
            return ""
        if isinstance(value, float):
            return f"{value:.4g}"
        return " ".join(str(value).split())

    return [list(map(text, row)) for row in _rows(table)]


def markdown_text(text: str) -> str:
    """Returns `text` with Markdown's special characters escaped."""
    return re.sub(r"[\\|<>*`\[]", r"\\\g<0>", text)


def markdown(table: Table) -> str:
    """Returns the table as Markdown."""
    header, *rows = ([markdown_text(cell) for cell in row] for row in _text_rows(table))
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def latex(table: Table, caption: str) -> str:
    """Returns the table as a LaTeX `table` environment."""

    def escape(text: str) -> str:
        return re.sub(r"[\\~^&%$#_{}]", lambda match: _LATEX_COMMANDS.get(match[0], "\\" + match[0]), text)

    header, *rows = (" & ".join(map(escape, row)) + r" \\" for row in _text_rows(table))
    begin = r"\begin{table}\begin{tabular}{l" + "r" * header.count(" & ") + "}"
    end = r"\end{tabular}\caption{" + escape(caption) + r"}\end{table}"
    return "\n".join([begin, header, r"\hline", *rows, end, ""])


def csv_text(table: Table, delimiter: str = ",") -> str:
    """Returns the table as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(value: object) -> object:
        return "'" + value if isinstance(value, str) and _FORMULA.match(value.lstrip()) else value

    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerows(map(cell, row) for row in _rows(table))
    return text.getvalue()


def check_size(path: Path, rows: int) -> None:
    """Raises `InputError` if `path` is a workbook, and this many rows and a header would not fit in it."""
    if path.suffix.lower() == ".xlsx" and rows >= MAX_SHEET_ROWS:
        raise InputError(f"{path}: a workbook holds {MAX_SHEET_ROWS:,} rows. Write a .csv file")


def write_table(path: Path, table: Table) -> None:
    """Writes the table as a workbook, TSV or CSV, according to the file's suffix."""
    suffix = path.suffix.lower()
    if suffix != ".xlsx":
        write_output(path, csv_text(table, "\t" if suffix in (".tsv", ".tab") else ","))
        return
    check_size(path, len(table))
    with saving(path) as buffer:
        _write_workbook(buffer, table, path)


def _write_workbook(buffer: io.BytesIO, table: Table, path: Path) -> None:
    """Writes the table into `buffer` as a workbook. `path` is for messages.

    openpyxl passes the rows through a temporary file. Raises an `OSError` if that cannot be written.
    """
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    def cell(value: object) -> object:
        if isinstance(value, Decimal):  # As a number, it would be read as 0.
            value = str(value)
        if not isinstance(value, str):
            return value
        if len(value) > MAX_CELL_CHARACTERS:
            raise InputError(
                f"{path}: a workbook's cell holds {MAX_CELL_CHARACTERS:,} characters. Write a .csv file"
            )
        text = WriteOnlyCell(sheet, escaped(value))
        text.data_type = "s"  # Whatever it starts with, it is no formula.
        return text

    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    try:
        for row in _rows(table):
            sheet.append(list(map(cell, row)))
        sheet.close()
    except Exception as error:
        with suppress(Exception):  # Left open, the sheet would fail again as it is collected.
            sheet.close()
        if str(error).startswith("IO_"):  # A failed write in lxml, which openpyxl uses if it can.
            raise OSError(NO_ROOM) from error
        raise
    book.save(buffer)
    # lxml does not report a failure of its last write.
    if not ZipFile(buffer).read(sheet.path.lstrip("/")).endswith(b"</worksheet>"):
        raise OSError(NO_ROOM)
