"""Reads the rows and cells of an .xlsx workbook."""

import io
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rllib_parse.data.sheet_headers import (
    Line,
    Sheet,
    UncomputedFormula,
    find_header,
    read_table,
)
from rllib_parse.utils.errors import warn
from rllib_parse.utils.files import StrPath, naming, read_bytes

if TYPE_CHECKING:
    from openpyxl.worksheet.worksheet import Worksheet


def read_workbook(path: StrPath, columns: Sequence[str]) -> Sheet:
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
    with_header = [lines for lines in worksheets if find_header(lines, columns, path)]
    if len(with_header) > 1:
        warn(f"{path}: {len(with_header)} sheets hold sentences, and only the first is read")
    # If none has a header, the error describes the first that is not empty.
    lines = next((lines for lines in with_header + worksheets if lines), [])
    return read_table(path, lines, columns)


def _worksheet_lines(values: "Worksheet", formulas: "Worksheet") -> list[Line]:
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
            rows[row][column] = UncomputedFormula(cell.coordinate)
    # A value that is merged across rows belongs to each. Across columns it is a title, and is not repeated.
    for merged in values.merged_cells.ranges:
        if merged_text := rows.get(merged.min_row, {}).get(merged.min_col):
            for row in range(merged.min_row, merged.max_row + 1):
                if row in rows:
                    rows[row][merged.min_col] = merged_text
    columns = sorted({column for cells in rows.values() for column in cells})
    return [Line(row, [rows[row].get(column, "") for column in columns]) for row in sorted(rows)]
