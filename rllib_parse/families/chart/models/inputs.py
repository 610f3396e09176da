"""Edges and candidates as vectors. Each is a linear map of one-hot and word vectors, done by look-ups.

A symbol is a vector as long as the number of categories: one-hot for a category, and a row of `word_vectors`
for a word.
"""

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.core.packed import Packed
from rllib_parse.families.chart.grammar.grammar import Grammar
from rllib_parse.families.chart.kernels.boundary_inputs import form_entries
from rllib_parse.models.features import WEIGHT_SCALE, distinct, weights, with_zero_row
from rllib_parse.models.fused import is_compiled
from rllib_parse.models.interface import Term
from rllib_parse.models.sparse import sparse_product, sum_rows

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
