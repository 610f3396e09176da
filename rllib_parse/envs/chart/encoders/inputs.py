"""The default inputs, which are made to carry over to rules and words that training never saw.

The paper's way of turning edges and actions into vectors.

Edges and candidates as vectors. Each is a linear map of one-hot and word vectors, done by look-ups.

A symbol is a vector as long as the number of categories: one-hot for a category, and a row of `word_vectors`
for a word.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.core.packed import Packed
from rllib_parse.envs.chart.features.boundary_inputs import form_entries
from rllib_parse.envs.chart.features.input_indices import (
    action_parts,
    distinct_parts,
    edge_indices,
    next_word_indices,
)
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.kernels.cues import CUES, candidate_cues, corner_tables
from rllib_parse.envs.chart.kernels.views import host_views
from rllib_parse.nn.fused import is_compiled
from rllib_parse.nn.interface import Term
from rllib_parse.nn.lookups import WEIGHT_SCALE, distinct, weights, with_zero_row
from rllib_parse.nn.sparse import sparse_product, sum_rows
from rllib_parse.nn.transfer import Arrays, Preparing

POSITIONS = 32  # Later ones share the last row, so that no weight depends on a sentence's length.


class Inputs(nn.Module):
    """The base of the ways to turn edges and candidates into vectors.

    An edge's *form* is its rule and dot, or a leaf's word. `form_symbols` [forms, place_count] has the
    symbols of each, with -1 for none.
    """

    word_vectors: Tensor
    form_symbols: Tensor

    def __init__(self, grammar: Grammar, items: list[list[int]], word_vectors: Tensor) -> None:
        super().__init__()
        self.category_count, self.place_count = len(grammar.categories), len(items[0])
        # After the items come a scan's form, which is empty, and then one form for each symbol.
        leaves = [[symbol] + [-1] * (self.place_count - 1) for symbol in range(-1, grammar.symbol_count)]
        self.register_buffer("form_symbols", torch.tensor(items + leaves), persistent=False)
        self.first_item = np.cumsum([0] + [len(rule.rhs) for rule in grammar.rules])
        self.register_buffer("word_vectors", word_vectors)  # The last row is for unknown words.

    @property
    def word_places(self) -> list[int]:
        """The places of a form that can hold a word."""
        return (self.form_symbols >= self.category_count).any(0).nonzero()[:, 0].tolist()

    def symbol_weights(self, width: int, scale: float = WEIGHT_SCALE) -> nn.Parameter:
        return weights(self.place_count, self.category_count, width, scale=scale)

    def sum_vectors(self, indices: Tensor, symbols: Tensor, numbers: Tensor) -> Tensor:
        """Returns a vector for each row of `indices`, which has a form and then rows of `numbers`."""
        forms = self.form_term(indices[:, 0], symbols)
        index = torch.cat([forms.index[:, None] + len(numbers), indices[:, 1:]], 1)
        return sum_rows(torch.cat([numbers, forms.rows]), index)

    def form_term(self, forms: Tensor, weight: Tensor) -> Term:
        """Each distinct form's symbols through `weight` [places, categories, width]."""
        if not is_compiled(weight):
            return self._dense_form_term(forms, weight)
        used, index = distinct(forms, len(self.form_symbols))
        entries = form_entries(used.numpy(), self.form_symbols.numpy(), self.word_vectors.numpy())
        return Term(sparse_product(torch.from_numpy(entries), weight.flatten(0, 1), len(used)), index)

    def _dense_form_term(self, forms: Tensor, weight: Tensor) -> Term:
        """One product, whose shape the host knows. It is over `forms` or all forms, whichever are fewer."""
        symbols, index = self.form_symbols, forms
        if len(forms) < len(symbols):
            symbols, index = symbols.index_select(0, forms), torch.arange(len(forms), device=forms.device)
        one_hot = torch.eye(self.category_count, device=forms.device, dtype=weight.dtype)
        vectors = with_zero_row(torch.cat([one_hot, self.word_vectors]))[symbols]
        return Term(vectors.flatten(1) @ weight.flatten(0, 1), index)

    def edge_vectors(self, batch: Packed[Tensor], rows: Tensor | None = None) -> Tensor:
        """Returns a vector for each of the batch's edges, or for those in `rows`."""
        raise NotImplementedError

    def candidate_terms(self, batch: Packed[Tensor]) -> list[Term]:
        raise NotImplementedError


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


FIRST_CUE_ROWS = np.cumsum([0, *CUES.values()])[:-1]


def lexicon_vectors(grammar: Grammar) -> Tensor:
    """Each word as the categories that it can begin, which carries over to words unseen in training."""
    vectors = np.zeros((len(grammar.words) + 1, len(grammar.categories)), np.float32)
    for lhs, (corner, *_) in grammar.rules:
        if corner >= len(grammar.categories):
            vectors[corner - len(grammar.categories), lhs] = 1
    return torch.from_numpy(vectors)


def dotted_symbols(grammar: Grammar, ahead: int = 3) -> list[list[int]]:
    """By item: its left side, the symbol before its dot, and the next few."""
    return [
        [lhs, *(*rhs, *[-1] * ahead)[dot - 1 : dot + ahead]]
        for lhs, rhs in grammar.rules
        for dot in range(1, len(rhs) + 1)
    ]


class CueLayer(nn.Module):
    """A small network over the cues of a candidate."""

    WIDTH = 64

    def __init__(self, size: int) -> None:
        super().__init__()
        self.hidden = weights(sum(CUES.values()), self.WIDTH, scale=0.3)
        self.output = weights(self.WIDTH, size, scale=0.1)

    def forward(self, cues: Tensor) -> Tensor:
        """`cues` [any, cues] has the row of `hidden` for each cue's value."""
        return sum_rows(self.hidden, cues).relu() @ self.output


class CueInputs(Inputs, Preparing):
    """Symbols by their place around the dot, and candidates with their cues and the next word."""

    AHEAD = 3

    def __init__(self, grammar: Grammar, edge_size: int, candidate_size: int) -> None:
        super().__init__(grammar, dotted_symbols(grammar, self.AHEAD), lexicon_vectors(grammar))
        self.edge_symbols, self.edge_span = self.symbol_weights(edge_size), weights(2, POSITIONS, edge_size)
        self.symbols = self.symbol_weights(candidate_size)
        self.cues, self.grammar, self.corners = CueLayer(candidate_size), grammar, corner_tables(grammar)
        self.next_word = weights(self.category_count, candidate_size)
        self.no_next_word = weights(2, candidate_size)  # By `end_seen`.
        self.symbol_axes = dict.fromkeys(("edge_symbols", "symbols"), (1, grammar.categories))
        self.symbol_axes["next_word"] = 0, grammar.categories

    def prepare(self, observations: Packed[np.ndarray]) -> Arrays:
        """Returns the rows that the edges and the candidates look up."""
        words, edges, views, candidates = host_views(observations)
        cues, cue_index = candidate_cues(self.grammar.tables, self.corners, words, edges, views, candidates)
        return {
            "edges": edge_indices(edges, self.first_item, POSITIONS, 0)[:, :3],
            "forms": edge_indices(candidates, self.first_item, POSITIONS, 0)[:, 0],
            "cues": cues + FIRST_CUE_ROWS,
            "cue_index": cue_index,
            "words": words.astype(np.int64) - self.category_count,
            "next_words": next_word_indices(views, candidates),
        }

    def edge_vectors(self, batch: Packed[Tensor], rows: Tensor | None = None) -> Tensor:
        indices = self.prepared(batch)["edges"]
        indices = indices if rows is None else indices.index_select(0, rows)
        return self.sum_vectors(indices, self.edge_symbols, self.edge_span.flatten(0, 1))

    def candidate_terms(self, batch: Packed[Tensor]) -> list[Term]:
        inputs = self.prepared(batch)
        word_rows = self.word_vectors.index_select(0, inputs["words"]) @ self.next_word
        return [
            self.form_term(inputs["forms"], self.symbols),
            Term(self.cues(inputs["cues"]), inputs["cue_index"]),
            Term(torch.cat([self.no_next_word, word_rows]), inputs["next_words"]),
        ]
