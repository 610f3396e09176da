"""One table as Markdown, LaTeX or CSV. Users' text stays text in each."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

Table = Sequence[dict[str, Any]]
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_FORMULA = re.compile(r"(?![-+]?[\d.,]+(?:[eE][-+]?\d+)?\Z|-+\Z)[=+\-@]")


def _cells(table: Table) -> list[list[str]]:
    def text(value: object) -> str:
        return (
            ""
            if value is None
            else f"{value:.4g}"
            if isinstance(value, float)
            else " ".join(str(value).split())
        )

    columns = list(dict.fromkeys(column for row in table for column in row))
    return [columns, *([text(row.get(column)) for column in columns] for row in table)]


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


def csv_text(table: Table) -> str:
    def cell(value: object) -> Any:
        """A spreadsheet would run text that starts like a formula. A number or a dash is none."""
        return "'" + value if isinstance(value, str) and _FORMULA.match(value) else value

    text = io.StringIO()
    writer = csv.DictWriter(text, _cells(table)[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows({column: cell(value) for column, value in row.items()} for row in table)
    return text.getvalue()
