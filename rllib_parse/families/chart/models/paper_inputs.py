"""The paper's way of turning edges and actions into vectors."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_parse.core.packed import Packed
from rllib_parse.families.chart.grammar.grammar import Grammar
from rllib_parse.families.chart.kernels.edges import COMPLETE, DOT, END, PREDICT, START
from rllib_parse.families.chart.models.inputs import POSITIONS, Inputs, position
from rllib_parse.models.features import distinct, summed, weights, with_zero_row
from rllib_parse.models.interface import Term


def stand_in_vectors(grammar: Grammar) -> Tensor:
    """Random vectors of about unit length. NumPy promises that this generator's stream will not change."""
    shape = (len(grammar.words) + 1, len(grammar.categories))
    return torch.from_numpy(np.random.RandomState(0).normal(size=shape) / np.sqrt(shape[1])).float()


class PaperInputs(Inputs):
    """Section 3.1 of the paper. An edge is its left side, its right side, its start, end and dot.

    An action is two edges: those that a complete joins; a predict's child, and its rule with no
    numbers; or, for a scan, nothing. The word vectors start as seeded stand-ins.
    """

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
        self.symbol_axes = {f"symbols.{name}": (1, grammar.categories) for name in sizes}
        self.symbol_axes |= {f"numbers.{name}": (0, tuple(map(str, range(numbers)))) for name in sizes}

    def edge_vectors(self, rows: Tensor, role: str = "edge") -> Tensor:
        ones = (position(rows[:, START]), POSITIONS + position(rows[:, END]), 2 * POSITIONS + rows[:, DOT])
        numbers = [Term(self.numbers[role], index) for index in ones]
        return summed([self.form_term(self.forms(rows), self.symbols[role]), *numbers])

    def candidate_terms(self, batch: Packed[Tensor]) -> list[Term]:
        edges, candidates = batch.sequences["edges"], batch.candidates
        first_edge = edges.offsets[batch.states.group].index_select(0, candidates.group)
        is_predict, is_complete = candidates["kind"] == PREDICT, candidates["kind"] == COMPLETE

        def edge_term(role: str, source: Tensor) -> Term:
            # One row past the edges stands for no edge. It is always counted, so that it is always the last.
            rows = torch.where(source >= 0, first_edge + source, len(edges))
            used, index = distinct(functional.pad(rows, (0, 1), value=len(edges)), len(edges) + 1)
            return Term(with_zero_row(self.edge_vectors(edges.values[used[:-1]], role)), index[:-1])

        rule_forms = torch.where(is_predict, self.forms(candidates.values), self.item_count)
        return [
            edge_term("first", torch.where(is_complete, candidates["extends"], candidates["child"])),
            edge_term("second", torch.where(is_complete, candidates["child"], -1)),
            self.form_term(rule_forms, self.symbols["second"]),
        ]
