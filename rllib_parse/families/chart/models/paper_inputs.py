"""The paper's way of turning edges and actions into vectors."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.core.packed import Packed
from rllib_parse.families.chart.grammar.grammar import Grammar
from rllib_parse.families.chart.kernels.input_indices import action_parts, distinct_parts, edge_indices
from rllib_parse.families.chart.models.inputs import POSITIONS, Inputs
from rllib_parse.models.features import weights
from rllib_parse.models.interface import Term
from rllib_parse.models.transfer import Arrays, Preparing

ROLES = "first", "second"  # The two parts of an action.


def stand_in_vectors(grammar: Grammar) -> Tensor:
    """Random vectors of about unit length. NumPy promises that this generator's stream will not change."""
    shape = (len(grammar.words) + 1, len(grammar.categories))
    return torch.from_numpy(np.random.RandomState(0).normal(size=shape) / np.sqrt(shape[1])).float()


class PaperInputs(Inputs, Preparing):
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
        self.longest_rule = longest
        self.symbol_axes = {f"symbols.{name}": (1, grammar.categories) for name in sizes}
        self.symbol_axes |= {f"numbers.{name}": (0, tuple(map(str, range(numbers)))) for name in sizes}

    def prepare(self, observations: Packed[np.ndarray]) -> Arrays:
        """Returns the indices of the edges, and for each role those of the distinct parts that take it."""
        edges, candidates, first_item = (
            observations.sequences["edges"],
            observations.candidates,
            self.first_item,
        )
        indices = edge_indices(edges.values, first_item, POSITIONS, self.longest_rule)
        first_edges = edges.offsets[observations.states.group][candidates.group]
        inputs: dict[str, Any] = {"edges": indices}
        for role, parts in zip(
            ROLES, action_parts(candidates.values, first_edges, len(edges), first_item), strict=True
        ):
            inputs[role], inputs[f"{role}_index"] = distinct_parts(parts, indices, first_item)
        return inputs

    def edge_vectors(self, batch: Packed[Tensor], rows: Tensor | None = None) -> Tensor:
        indices = self.prepared(batch)["edges"]
        return self._vectors(indices if rows is None else indices.index_select(0, rows), "edge")

    def candidate_terms(self, batch: Packed[Tensor]) -> list[Term]:
        inputs = self.prepared(batch)
        return [Term(self._vectors(inputs[role], role), inputs[f"{role}_index"]) for role in ROLES]

    def _vectors(self, indices: Tensor, role: str) -> Tensor:
        return self.sum_vectors(indices, self.symbols[role], self.numbers[role])
