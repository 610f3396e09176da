"""Splits a text file into rows and cells, be it plain lines, CSV, TSV or JSON Lines."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from rllib_parse.data.sheet_headers import (
    DELIMITERS,
    HEADER_ROWS,
    Line,
    Sheet,
    are_names,
    find_header,
    no_header_error,
    plain_lines,
    read_table,
    title_or_header_error,
)
from rllib_parse.data.texts import check_not_a_script
from rllib_parse.utils.errors import InputError
from rllib_parse.utils.files import StrPath

if TYPE_CHECKING:
    from _csv import Reader

# Stands for the delimiter of a table with one column, where a comma is part of the text.
NO_DELIMITER = "\x1f"


def read_text_file(path: StrPath, texts: list[str], columns: Sequence[str], must_be_table: bool) -> Sheet:
    """Reads the lines of a file as a delimited table if they have a header, and otherwise as sentences."""
    top_lines = [(number, text) for number, text in enumerate(texts, 1) if text.strip()][:HEADER_ROWS]
    # Each line is split by every delimiter. The split that gives the best header decides the delimiter too.
    delimiters = NO_DELIMITER + DELIMITERS
    splits = [Line(number, _split_line(text, mark)) for number, text in top_lines for mark in delimiters]
    header = find_header(splits, columns, path)
    if header and (must_be_table or _is_clearly_a_header(header, first_number=top_lines[0][0])):
        delimiter = delimiters[splits.index(header) % len(delimiters)]
        texts_below = [text for number, text in top_lines if number > header.number]
        if delimiter == NO_DELIMITER and not columns and _looks_like_table(texts_below):
            raise title_or_header_error(path, header.number)
        lines = [Line(number, [text]) for number, text in top_lines if number < header.number]
        lines += _delimited_lines(path, texts, header.number, delimiter)
        return read_table(path, lines, columns, header)

    if not must_be_table:
        check_not_a_script(path, top_lines)
    if must_be_table or not top_lines or _looks_like_table([text for _, text in top_lines]):
        raise no_header_error(path, splits[: 5 * len(delimiters)], columns)
    return plain_lines({number: text.strip() for number, text in enumerate(texts, 1) if text.strip()})


def _is_clearly_a_header(header: Line, first_number: int) -> bool:
    """Returns whether a line cannot be one of a list of sentences. A lone name must be on the first line."""
    return are_names(header.cells) and (len(header.cells) > 1 or header.number == first_number)


def _looks_like_table(texts: list[str]) -> bool:
    """Returns whether the lines seem to be a header and rows. In prose, a space would follow each comma."""
    return len(texts) > 1 and any(
        all(re.search(rf"\S{delimiter}\S", text) for text in texts)
        and are_names(_split_line(texts[0], delimiter))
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


def _delimited_lines(path: StrPath, texts: list[str], header_number: int, delimiter: str) -> Iterator[Line]:
    """Yields the rows that are not empty, from the header on. A quoted cell may span several lines."""
    start = header_number - 1
    if delimiter == "\t" and _is_unquoted_tsv(texts[start:]):
        numbered = enumerate(texts[start:], header_number)
        yield from (Line(number, text.split("\t")) for number, text in numbered if text.strip())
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
            yield Line(start + 1, cells)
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


def json_lines(path: StrPath, texts: list[str]) -> list[Line]:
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
        Line(number, ["" if record.get(name) is None else str(record[name]) for name in names])
        for number, record in records.items()
    ]
    return [Line(0, names), *lines] if lines else []
