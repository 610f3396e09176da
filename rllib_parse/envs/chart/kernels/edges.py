"""The layout of the integer rows that hold edges and candidates, and `Edge` and `Action` to display them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from rllib_parse.envs.chart.grammar.grammar import Grammar

# An edge is a dotted rule over a span, and a leaf is a scanned word. `symbol` is the rule's left side, or the
# leaf's word. A leaf's `rule` is -1 and its `dot` 0.
EDGE_COLUMNS = ("start", "end", "symbol", "rule", "dot")
START, END, SYMBOL, RULE, DOT = range(5)

# A candidate is a licensed action. Its row has the edge that it would add, its kind, and the chart rows of
# its sources: the incomplete edge that it extends, and the complete edge or leaf that becomes a child.
# -1 stands for no source.
CANDIDATE_COLUMNS = (*EDGE_COLUMNS, "kind", "extends", "child")
KIND, EXTENDS, CHILD = range(5, 8)

Kind = Literal["scan", "predict", "complete"]
KINDS: tuple[Kind, ...] = ("scan", "predict", "complete")
SCAN, PREDICT, COMPLETE = range(3)


class Edge(NamedTuple):
    """A dotted rule over a span, with named symbols. A leaf has its word as `lhs`, and an empty `rhs`."""

    start: int
    end: int
    lhs: str
    rhs: tuple[str, ...]
    dot: int

    @classmethod
    def from_row(cls, row: Sequence[int], grammar: Grammar, words: Sequence[str]) -> "Edge":
        """Decodes the row of an edge, or the edge that a candidate's row would add."""
        if row[RULE] < 0:
            return cls(row[START], row[END], words[row[START]], (), 0)
        rhs = tuple(grammar.names[symbol] for symbol in grammar.rules[row[RULE]].rhs)
        return cls(row[START], row[END], grammar.names[row[SYMBOL]], rhs, row[DOT])

    def __str__(self) -> str:
        rule = ["->", *self.rhs[: self.dot], "*", *self.rhs[self.dot :]] if self.rhs else []
        return " ".join([f"[{self.start}:{self.end}]", self.lhs, *rule])


class Action(NamedTuple):
    """A scan, predict or complete action, with named symbols."""

    kind: Kind
    edge: Edge | None = None  # The edge that it adds. None for a scan, whose word is not known beforehand.
    sources: tuple[Edge, ...] = ()  # The chart's edges that license it.

    @classmethod
    def from_row(
        cls,
        row: Sequence[int],
        edges: Sequence[Sequence[int]] | np.ndarray,
        grammar: Grammar,
        words: Sequence[str],
    ) -> "Action":
        """Decodes a candidate's row. `edges` are the rows of the chart."""
        if row[KIND] == SCAN:
            return cls("scan")
        sources = [
            Edge.from_row(edges[index], grammar, words) for index in row[EXTENDS : CHILD + 1] if index >= 0
        ]
        return cls(KINDS[row[KIND]], Edge.from_row(row, grammar, words), tuple(sources))

    def __str__(self) -> str:
        if self.edge is None:
            return self.kind
        parts = [str(source) for source in self.sources]
        if self.kind == "predict":
            parts.append(" ".join([self.edge.lhs, "->", *self.edge.rhs]))
        return f"{self.kind}: {' | '.join(parts)}"
