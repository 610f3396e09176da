"""From the rows of words to those of regions."""

from itertools import groupby
from typing import Any

from rllib_parse.reading.rows import FLAGS
from rllib_parse.reading.structure import FINAL_TAG

# A region has its last word's.
STATES = ("open_constituents", "entropy", "prefix_probability", "log_prefix_probability")


def by_region(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """`rows` are one item's. Costs are summed, and a measure that any word lacks stays empty."""
    return [_joined(list(own)) for _, own in groupby(rows, lambda row: row["region"])]


def _joined(rows: list[dict[str, Any]]) -> dict[str, Any]:
    def joined(name: str, values: list[Any]) -> Any:
        if name in ("region", "position", "sentence_number"):
            return values[0]
        if name in ("word", "tag", FINAL_TAG):
            return " ".join(filter(None, values))
        if name == "note":
            return "; ".join(dict.fromkeys(filter(None, values)))
        if name in STATES:
            return values[-1]
        if None in values:
            return None
        return max(values) if name in (*FLAGS, "reach") else round(sum(values), 4)

    return {name: joined(name, [row[name] for row in rows]) for name in rows[0]}
