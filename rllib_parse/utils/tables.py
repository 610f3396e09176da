"""One table as Markdown, LaTeX, CSV or a workbook. Users' text stays text in each."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from rllib_parse.utils.errors import InputError, escaped
from rllib_parse.utils.outputs import saving, write_output

SHEET_ROWS, SHEET_CELL = 1_048_576, 32_767
NO_ROOM = "No space left in the folder for temporary files"
Table = Sequence[dict[str, Any]]
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_FORMULA = re.compile(r"(?![-+]?[\d.,]+(?:[eE][-+]?\d+)?\Z|-+\Z)[=+\-@]")


def _rows(table: Table) -> Iterator[list[Any]]:
    """The header comes first."""
    yield (columns := list(dict.fromkeys(column for row in table for column in row)))
    yield from (list(map(row.get, columns)) for row in table)


def _cells(table: Table) -> list[list[str]]:
    def text(value: object) -> str:
        return (
            ""
            if value is None
            else f"{value:.4g}"
            if isinstance(value, float)
            else " ".join(str(value).split())
        )

    return [list(map(text, row)) for row in _rows(table)]


def markdown_text(text: str) -> str:
    return re.sub(r"[\\|<>*`\[]", r"\\\g<0>", text)


def markdown(table: Table) -> str:
    header, *rows = ([markdown_text(cell) for cell in row] for row in _cells(table))
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def latex(table: Table, caption: str) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\~^&%$#_{}]", lambda match: _LATEX.get(match[0], "\\" + match[0]), text)

    header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in _cells(table))
    begin = r"\begin{table}\begin{tabular}{l" + "r" * header.count(" & ") + "}"
    return "\n".join(
        [begin, header, r"\hline", *rows, rf"\end{{tabular}}\caption{{{escaped(caption)}}}\end{{table}}", ""]
    )


def csv_text(table: Table, delimiter: str = ",") -> str:
    def cell(value: object) -> Any:
        """A spreadsheet would run text that starts like a formula. A number or a dash is none."""
        return "'" + value if isinstance(value, str) and _FORMULA.match(value.lstrip()) else value

    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(
        map(cell, row) for row in _rows(table)
    )
    return text.getvalue()


def check_size(path: Path, rows: int) -> None:
    if path.suffix.lower() == ".xlsx" and rows >= SHEET_ROWS:
        raise InputError(f"{path}: a workbook holds {SHEET_ROWS:,} rows. Write a .csv file")


def write_table(path: Path, table: Table) -> None:
    """As a workbook, TSV or CSV, by the file's name."""
    suffix = path.suffix.lower()
    if suffix != ".xlsx":
        write_output(path, csv_text(table, "\t" if suffix in (".tsv", ".tab") else ","))
        return
    check_size(path, len(table))
    with saving(path) as buffer:
        _write_workbook(buffer, table, path)


def _write_workbook(buffer: io.BytesIO, table: Table, path: Path) -> None:
    """openpyxl passes the rows through a temporary file. Raises an `OSError` if that cannot be written."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    def cell(value: object) -> object:
        if isinstance(value, Decimal):  # As a number, it would be read as 0.
            value = str(value)
        if not isinstance(value, str):
            return value
        if len(value) > SHEET_CELL:
            raise InputError(f"{path}: a workbook's cell holds {SHEET_CELL:,} characters. Write a .csv file")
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
        if str(error).startswith("IO_"):  # As lxml reports it, where openpyxl finds that installed.
            raise OSError(NO_ROOM) from error
        raise
    book.save(buffer)
    # lxml does not report a failure of its last write.
    if not ZipFile(buffer).read(sheet.path.lstrip("/")).endswith(b"</worksheet>"):
        raise OSError(NO_ROOM)
