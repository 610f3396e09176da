"""The paper's way of turning edges and actions into vectors."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_parse.core.packed import Packed
from rllib_parse.families.chart.grammar.grammar import Grammar
from rllib_parse.families.chart.kernels.edges import COMPLETE, DOT, END, PREDICT, START
from rllib_parse.families.chart.models.inputs import POSITIONS, Inputs
from rllib_parse.models.features import distinct_arrays, summed, weights, with_zero_row
from rllib_parse.models.interface import Term
from rllib_parse.models.transfer import Arrays, Preparing


def stand_in_vectors(grammar: Grammar) -> Tensor:
    """Random vectors of about unit length. NumPy promises that this generator's stream will not change."""
    shape = (len(grammar.words) + 1, len(grammar.categories))
    return torch.from_numpy(np.random.RandomState(0).normal(size=shape) / np.sqrt(shape[1])).float()


class PaperInputs(Inputs, Preparing):
    """Section 3.1 of the paper. An edge is its left side, its right side, its start, end and dot.

    An action is two edges: those that a complete joins; a predict's child, and its rule with no
    numbers; or, for a scan, nothing. The word vectors start as seeded stand-ins.
    """

    number_columns: Tensor
    largest: Tensor
    first_number: Tensor

    def __init__(self, grammar: Grammar, edge_size: int, candidate_size: int) -> None:
        longest = grammar.max_rhs
        items = [[lhs, *rhs, *[-1] * (longest - len(rhs))] for lhs, rhs in grammar.rules for _ in rhs]
        super().__init__(grammar, items, stand_in_vectors(grammar))
        # Every map has the spread that torch gives a dense layer of 256 inputs.
        scale, numbers = 768**-0.5, 2 * POSITIONS + longest + 1
        sizes = {"edge": edge_size, "first": candidate_size, "second": candidate_size}
        self.symbols = nn.ParameterDict(
            {name: self.symbol_weights(size, scale) for name, size in sizes.items()}
        )
        self.numbers = nn.ParameterDict(
            {name: weights(numbers, size, scale=scale) for name, size in sizes.items()}
        )
        for name, values in {
            "number_columns": (START, END, DOT),
            "largest": (POSITIONS - 1, POSITIONS - 1, longest),
            "first_number": (0, POSITIONS, 2 * POSITIONS),
        }.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)
        self.symbol_axes = {f"symbols.{name}": (1, grammar.categories) for name in sizes}
        self.symbol_axes |= {f"numbers.{name}": (0, tuple(map(str, range(numbers)))) for name in sizes}

    def edge_vectors(self, rows: Tensor, role: str = "edge") -> Tensor:
        numbers = rows.index_select(1, self.number_columns).clamp_(max=self.largest) + self.first_number
        ones = functional.embedding(numbers, self.numbers[role]).sum(1)
        return summed([self.form_term(self.forms(rows), self.symbols[role])]) + ones

    def prepare(self, observations: Packed[np.ndarray]) -> Arrays:
        """For each role, the edges that take it, and each candidate's place among those."""
        edges, candidates = observations.sequences["edges"], observations.candidates
        first_edge = edges.offsets[observations.states.group][candidates.group]
        kind, child = candidates["kind"], candidates["child"]
        sources = {
            "first": np.where(kind == COMPLETE, candidates["extends"], child),
            "second": np.where(kind == COMPLETE, child, -1),
        }
        found: dict[str, Any] = {}
        for role, source in sources.items():
            # One row past the edges stands for no edge. It is always counted, so that it is always the last.
            rows = np.append(np.where(source >= 0, first_edge + source, len(edges)), len(edges))
            used, index = distinct_arrays(rows, len(edges) + 1)
            found[role] = {"edges": edges.values[used[:-1]].astype(np.int64), "index": index[:-1]}
        found["rules"] = np.where(kind == PREDICT, self.host_first_item[candidates["rule"]], self.item_count)
        return found

    def candidate_terms(self, batch: Packed[Tensor]) -> list[Term]:
        inputs = self.prepared(batch)
        terms = [
            Term(with_zero_row(self.edge_vectors(inputs[role]["edges"], role)), inputs[role]["index"])
            for role in ("first", "second")
        ]
        return [*terms, self.form_term(inputs["rules"], self.symbols["second"])]
