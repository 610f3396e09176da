"""The rows of an .xlsx workbook, as its owner sees them."""

import io
from collections import defaultdict
from pathlib import Path
from typing import Any

from rllib_parse.utils.files import StrPath, naming, read_bytes

Line = tuple[int, list[str]]  # A row's number in the file, and its cells.


class Uncomputed(str):
    """The address of a formula whose value the file does not hold. A script that writes one stores none."""


def workbook_rows(path: StrPath) -> list[list[Line]]:
    """By sheet, the rows that are not empty. Empty columns are left out."""
    from openpyxl import load_workbook

    data = read_bytes(path)
    with naming(Path(path)):
        values, formulas = (load_workbook(io.BytesIO(data), data_only=only) for only in (True, False))
        return [_rows(*pair) for pair in zip(values.worksheets, formulas.worksheets, strict=True)]


def _rows(values: Any, formulas: Any) -> list[Line]:
    from openpyxl.utils.escape import unescape

    rows: dict[int, dict[int, str]] = defaultdict(dict)
    # The public iterators make every cell up to the last one that has a format, which may be a million.
    for (row, column), cell in values._cells.items():
        if cell.value is not None:
            if (text := unescape(str(cell.value)).removesuffix(" 00:00:00")).strip():
                rows[row][column] = text
        elif cell.data_type == "n" and formulas.cell(row, column).data_type == "f":
            rows[row][column] = Uncomputed(cell.coordinate)
    for merged in values.merged_cells.ranges:
        # A value that is merged across columns is a title, and stands once.
        if shared := rows.get(merged.min_row, {}).get(merged.min_col):
            for row in filter(rows.__contains__, range(merged.min_row, merged.max_row + 1)):
                rows[row][merged.min_col] = shared
    columns = sorted({column for cells in rows.values() for column in cells})
    return [(row, [rows[row].get(column, "") for column in columns]) for row in sorted(rows)]
