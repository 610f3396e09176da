"""The input layers of a `ChartEncoder`, which turn edges and candidates into vectors.

`CueInputs` is the default, and carries over to rules and words that training never saw. `PaperInputs`
follows the paper. Both are linear maps of the symbols' vectors, computed by look-ups. A symbol's vector has
an entry for each category: it is one-hot for a category, and a row of `word_vectors` for a word.
"""

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.core.packed import Packed
from rllib_parse.envs.chart.features.boundary_inputs import form_entries
from rllib_parse.envs.chart.features.input_indices import (
    action_parts,
    candidate_forms,
    distinct_parts,
    edge_indices,
    next_word_indices,
)
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.kernels.cues import CUES, candidate_cues, corner_tables
from rllib_parse.envs.chart.kernels.views import host_views
from rllib_parse.nn.fused import can_use_kernels
from rllib_parse.nn.interface import Memory, Term
from rllib_parse.nn.lookups import WEIGHT_SCALE, distinct, weights, with_zero_row
from rllib_parse.nn.sparse import sparse_product, sum_rows
from rllib_parse.nn.transfer import Arrays, Preparing

POSITIONS = 32  # Later positions share the last row, so that no weight depends on a sentence's length.
SYMBOLS_AHEAD = 3  # How many symbols after the dot `dotted_symbols` lists.
ACTION_PARTS = "first", "second"
FIRST_CUE_ROWS = np.cumsum([0, *CUES.values()])[:-1]  # Where each cue's values begin in `CueLayer.hidden`.


def stand_in_vectors(grammar: Grammar) -> Tensor:
    """Returns fixed random word vectors [words + 1, categories], of about unit length.

    They come from `RandomState`, whose output NumPy promises never to change.
    """
    shape = (len(grammar.words) + 1, len(grammar.categories))
    return torch.from_numpy(np.random.RandomState(0).normal(size=shape) / np.sqrt(shape[1])).float()


def lexicon_vectors(grammar: Grammar) -> Tensor:
    """Returns word vectors [words + 1, categories] that mark the categories with a rule that the word begins.

    Unlike learned embeddings, they carry over to words that training never saw.
    """
    category_count = len(grammar.categories)
    vectors = np.zeros((len(grammar.words) + 1, category_count), np.float32)
    for lhs, (corner, *_) in grammar.rules:
        if corner >= category_count:
            vectors[corner - category_count, lhs] = 1
    return torch.from_numpy(vectors)


def dotted_symbols(grammar: Grammar) -> list[list[int]]:
    """Returns for each item its left side, the symbol before its dot, and the next `SYMBOLS_AHEAD`."""
    return [
        _padded([lhs, *rhs[dot - 1 : dot + SYMBOLS_AHEAD]], 2 + SYMBOLS_AHEAD)
        for lhs, rhs in grammar.rules
        for dot in range(1, len(rhs) + 1)
    ]


def _padded(symbols: list[int], length: int) -> list[int]:
    return symbols + [-1] * (length - len(symbols))


class Inputs(nn.Module):
    """The base of the input layers.

    An edge's *form* is its dotted rule, or a leaf's word. A form has a fixed number of *places*, each with
    one symbol or -1 for none. `items` gives the symbols of the dotted rules.
    """

    word_vectors: Tensor  # [words + 1, categories]. The last row is for unknown words.
    form_symbols: Tensor  # [forms, places]

    def __init__(self, grammar: Grammar, items: list[list[int]], word_vectors: Tensor) -> None:
        super().__init__()
        self.category_count = len(grammar.categories)
        self.place_count = len(items[0])
        # After the items come a scan's form, which is empty, and then one form for each symbol.
        leaves = [_padded([symbol], self.place_count) for symbol in range(-1, grammar.symbol_count)]
        self.register_buffer("form_symbols", torch.tensor(items + leaves), persistent=False)
        self.first_item = np.cumsum([0] + [len(rule.rhs) for rule in grammar.rules])
        self.register_buffer("word_vectors", word_vectors)

    def symbol_weights(self, width: int, scale: float = WEIGHT_SCALE) -> nn.Parameter:
        """Returns a new parameter [places, categories, width], for `form_term`."""
        return weights(self.place_count, self.category_count, width, scale=scale)

    def sum_vectors(self, indices: Tensor, symbols: Tensor, numbers: Tensor) -> Tensor:
        """Returns a vector for each row of `indices`, which holds a form and then some rows of `numbers`.

        The vector is the sum of those rows, and of the form's symbols mapped through `symbols`.
        """
        forms = self.form_term(indices[:, 0], symbols)
        index = torch.cat([forms.index[:, None] + len(numbers), indices[:, 1:]], 1)
        return sum_rows(torch.cat([numbers, forms.rows]), index)

    def form_term(self, forms: Tensor, weight: Tensor) -> Term:
        """Returns a term that maps the symbols of `forms` through `weight` [places, categories, width]."""
        if not can_use_kernels(weight):
            return self._dense_form_term(forms, weight)
        used, index = distinct(forms, len(self.form_symbols))
        entries = form_entries(used.numpy(), self.form_symbols.numpy(), self.word_vectors.numpy())
        return Term(sparse_product(torch.from_numpy(entries), weight.flatten(0, 1), len(used)), index)

    def _dense_form_term(self, forms: Tensor, weight: Tensor) -> Term:
        """Computes `form_term` by one dense product, over `forms` or over all forms, whichever are fewer.

        The host knows the product's shape, so it never has to wait for the device.
        """
        symbols, index = self.form_symbols, forms
        if len(forms) < len(symbols):
            symbols, index = symbols.index_select(0, forms), torch.arange(len(forms), device=forms.device)
        one_hot = torch.eye(self.category_count, device=forms.device, dtype=weight.dtype)
        vectors = with_zero_row(torch.cat([one_hot, self.word_vectors]))[symbols]
        return Term(vectors.flatten(1) @ weight.flatten(0, 1), index)

    def edge_vectors(self, batch: Packed[Tensor], rows: Tensor | None = None) -> Tensor:
        """Returns a vector for each of the batch's edges, or for those in `rows`."""
        raise NotImplementedError

    def candidate_terms(self, batch: Packed[Tensor], memory: Memory | None = None) -> list[Term]:
        """Returns the terms of the candidates' vectors."""
        raise NotImplementedError


class PaperInputs(Inputs, Preparing):
    """The inputs of section 3.1 of the paper.

    An edge is its rule's left side and right side, and three numbers: its start, end and dot. An action has
    two parts: the edges that a complete joins; a predict's child, and its rule with no numbers; or, for a
    scan, nothing. The word vectors start as those of `stand_in_vectors`.
    """

    def __init__(self, grammar: Grammar, edge_size: int, candidate_size: int) -> None:
        items = [_padded([lhs, *rhs], 1 + grammar.max_rhs) for lhs, rhs in grammar.rules for _ in rhs]
        super().__init__(grammar, items, stand_in_vectors(grammar))
        self.longest_rule = grammar.max_rhs
        scale = 768**-0.5  # The standard deviation that torch gives a dense layer of 256 inputs.
        number_rows = 2 * POSITIONS + self.longest_rule + 1
        sizes = {"edge": edge_size, "first": candidate_size, "second": candidate_size}
        self.symbols = nn.ParameterDict(
            {name: self.symbol_weights(size, scale) for name, size in sizes.items()}
        )
        self.numbers = nn.ParameterDict(
            {name: weights(number_rows, size, scale=scale) for name, size in sizes.items()}
        )
        self.symbol_axes = {f"symbols.{name}": (1, grammar.categories) for name in sizes}
        self.symbol_axes |= {f"numbers.{name}": (0, tuple(map(str, range(number_rows)))) for name in sizes}

    def prepare(self, observations: Packed[np.ndarray]) -> Arrays:
        """Returns the indices of the edges, and of the distinct first and second parts of the actions."""
        edges, candidates = observations.sequences["edges"], observations.candidates
        indices = edge_indices(edges.values, self.first_item, POSITIONS, self.longest_rule)
        first_edges = edges.offsets[observations.states.group][candidates.group]
        both_parts = action_parts(candidates.values, first_edges, len(edges), self.first_item)
        inputs = {"edges": indices}
        for name, parts in zip(ACTION_PARTS, both_parts, strict=True):
            inputs[name], inputs[f"{name}_index"] = distinct_parts(parts, indices, self.first_item)
        return inputs

    def edge_vectors(self, batch: Packed[Tensor], rows: Tensor | None = None) -> Tensor:
        indices = self.prepared(batch)["edges"]
        return self._vectors(indices if rows is None else indices.index_select(0, rows), "edge")

    def candidate_terms(self, batch: Packed[Tensor], memory: Memory | None = None) -> list[Term]:
        inputs = self.prepared(batch)
        return [Term(self._vectors(inputs[name], name), inputs[f"{name}_index"]) for name in ACTION_PARTS]

    def _vectors(self, indices: Tensor, name: str) -> Tensor:
        return self.sum_vectors(indices, self.symbols[name], self.numbers[name])


class CueLayer(nn.Module):
    """A small network over the cues of a candidate."""

    WIDTH = 64

    def __init__(self, size: int) -> None:
        super().__init__()
        self.hidden = weights(sum(CUES.values()), self.WIDTH, scale=0.3)
        self.output = weights(self.WIDTH, size, scale=0.1)

    def forward(self, cues: Tensor) -> Tensor:
        """Returns vectors [any, size]. `cues` [any, cues] has the row of `hidden` for each cue's value."""
        return sum_rows(self.hidden, cues).relu() @ self.output


class CueInputs(Inputs, Preparing):
    """The default inputs, which have no weights for any one rule or word.

    An edge is the symbols around its dot, and its span. A candidate is the symbols around its dot, the cues
    of `kernels.cues`, and the word after it.
    """

    def __init__(self, grammar: Grammar, edge_size: int, candidate_size: int) -> None:
        super().__init__(grammar, dotted_symbols(grammar), lexicon_vectors(grammar))
        self.grammar = grammar
        self.corners = corner_tables(grammar)
        self.edge_symbols = self.symbol_weights(edge_size)
        self.edge_span = weights(2, POSITIONS, edge_size)
        self.symbols = self.symbol_weights(candidate_size)
        self.cues = CueLayer(candidate_size)
        self.next_word = weights(self.category_count, candidate_size)
        self.no_next_word = weights(2, candidate_size)  # By `end_seen`.
        self.symbol_axes = dict.fromkeys(("edge_symbols", "symbols"), (1, grammar.categories))
        self.symbol_axes["next_word"] = 0, grammar.categories

    def prepare(self, observations: Packed[np.ndarray]) -> Arrays:
        """Returns the rows that the edges and the candidates look up."""
        batch = host_views(observations)
        cues, cue_index = candidate_cues(self.grammar.tables, self.corners, batch)
        return {
            "edges": edge_indices(batch.edges, self.first_item, POSITIONS, 0)[:, :3],  # The form has the dot.
            "forms": candidate_forms(batch.candidates, self.first_item),
            "cues": cues + FIRST_CUE_ROWS,
            "cue_index": cue_index,
            "words": batch.words.astype(np.int64) - self.category_count,
            "next_words": next_word_indices(batch.views, batch.candidates),
        }

    def edge_vectors(self, batch: Packed[Tensor], rows: Tensor | None = None) -> Tensor:
        indices = self.prepared(batch)["edges"]
        indices = indices if rows is None else indices.index_select(0, rows)
        return self.sum_vectors(indices, self.edge_symbols, self.edge_span.flatten(0, 1))

    def candidate_terms(self, batch: Packed[Tensor], memory: Memory | None = None) -> list[Term]:
        inputs = self.prepared(batch)
        word_rows = self.word_vectors.index_select(0, inputs["words"]) @ self.next_word
        return [
            self.form_term(inputs["forms"], self.symbols),
            Term(self.cues(inputs["cues"]), inputs["cue_index"]),
            Term(torch.cat([self.no_next_word, word_rows]), inputs["next_words"]),
        ]
