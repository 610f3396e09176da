"""Edges and candidates as vectors. Each is a linear map of one-hot and word vectors, done by look-ups.

A symbol is a vector as long as the number of categories: one-hot for a category, and a
row of `word_vectors` for a word.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from rllib_parse.envs.protocol import Packed
from rllib_parse.parsing.edges import DOT, RULE, SYMBOL
from rllib_parse.parsing.grammar import Grammar

POSITIONS = 32  # Later positions share the last row, so that no weight depends on a sentence's length.
WEIGHT_SCALE = 0.15


class Term(NamedTuple):
    rows: Tensor
    index: Tensor  # type: ignore[assignment]


def weights(*shape: int, scale: float = WEIGHT_SCALE) -> nn.Parameter:
    return nn.Parameter(torch.randn(*shape) * scale)


def with_zero_row(rows: Tensor) -> Tensor:
    """The row that is added, at index `len(rows)`, stands for nothing."""
    return functional.pad(rows, (0, 0, 0, 1))


def distinct(numbers: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """As `torch.unique` with its inverse, for numbers below `size`, but with no sorting.

    Off the CPU all the numbers below `size` are given: counting those present would mean a wait.
    """
    if not numbers.is_cpu:
        return torch.arange(size, device=numbers.device), numbers
    present = torch.zeros(size, dtype=torch.bool, device=numbers.device).index_fill_(0, numbers, True)
    return present.nonzero()[:, 0], (present.cumsum(0) - 1).index_select(0, numbers)


class Inputs(nn.Module):
    """An edge's *form* is its rule and dot, or a leaf's word; `form_symbols` lays out its symbols."""

    word_vectors: Tensor
    form_symbols: Tensor
    first_item: Tensor

    def __init__(self, grammar: Grammar, items: list[list[int]], word_vectors: Tensor) -> None:
        super().__init__()
        self.category_count, self.item_count, self.slot_count = (
            len(grammar.categories),
            len(items),
            len(items[0]),
        )
        # After the items come a scan's form, which is empty, and then one form for each symbol.
        leaves = [[symbol] + [-1] * (self.slot_count - 1) for symbol in range(-1, grammar.symbol_count)]
        form_symbols = torch.tensor(items + leaves)
        self.word_slots = (form_symbols >= self.category_count).any(0).nonzero()[:, 0].tolist()
        self.register_buffer("form_symbols", form_symbols, persistent=False)
        sizes = torch.tensor([0] + [len(rule.rhs) for rule in grammar.rules])
        self.register_buffer("first_item", sizes.cumsum(0), persistent=False)
        self.register_buffer("word_vectors", word_vectors)  # The last row is for unknown words.

    def symbol_weights(self, width: int, scale: float = WEIGHT_SCALE) -> nn.Parameter:
        return weights(self.slot_count, self.category_count, width, scale=scale)

    def forms(self, rows: Tensor) -> Tensor:
        rule = rows[:, RULE]
        item = self.first_item.index_select(0, rule.clamp(min=0)) + rows[:, DOT] - 1
        return torch.where(rule >= 0, item, self.item_count + 1 + rows[:, SYMBOL])

    def form_term(self, forms: Tensor, weight: Tensor) -> Term:
        """Each distinct form's symbols through `weight` [slots, categories, width]."""
        if not forms.is_cpu:
            return self._dense_form_term(forms, weight)
        used, index = distinct(forms, len(self.form_symbols))
        symbols = self.form_symbols.index_select(0, used)
        row, slot = ((symbols >= 0) & (symbols < self.category_count)).nonzero().unbind(1)
        looked_up = weight.flatten(0, 1).index_select(0, slot * self.category_count + symbols[row, slot])
        vectors = weight.new_zeros(len(used), weight.shape[2]).index_add_(0, row, looked_up)
        for word_slot in self.word_slots:
            row = (symbols[:, word_slot] >= self.category_count).nonzero()[:, 0]
            if len(row):
                words = self.word_vectors.index_select(0, symbols[row, word_slot] - self.category_count)
                vectors.index_add_(0, row, words @ weight[word_slot])
        return Term(vectors, index)

    def _dense_form_term(self, forms: Tensor, weight: Tensor) -> Term:
        """One product, whose shape the host knows. It is over `forms` or all forms, whichever are fewer."""
        symbols, index = self.form_symbols, forms
        if len(forms) < len(symbols):
            symbols, index = symbols.index_select(0, forms), torch.arange(len(forms), device=forms.device)
        one_hot = torch.eye(self.category_count, device=forms.device)
        vectors = with_zero_row(torch.cat([one_hot, self.word_vectors]))[symbols]
        return Term(vectors.flatten(1) @ weight.flatten(0, 1), index)

    def edge_vectors(self, rows: Tensor) -> Tensor:
        raise NotImplementedError

    def candidate_terms(self, batch: Packed[Tensor]) -> list[Term]:
        raise NotImplementedError


def summed(terms: list[Term]) -> Tensor:
    total = terms[0].rows.index_select(0, terms[0].index)
    for rows, index in terms[1:]:
        total += rows.index_select(0, index)
    return total


def position(numbers: Tensor) -> Tensor:
    return numbers.clamp(max=POSITIONS - 1)
