"""The default inputs, which are made to carry over to rules and words that training never saw."""

import numpy as np
import torch
from torch import Tensor

from rllib_parse.core.packed import Packed
from rllib_parse.families.chart.grammar.grammar import Grammar
from rllib_parse.families.chart.kernels.cues import CUES, candidate_cues, corner_tables
from rllib_parse.families.chart.kernels.edges import END, START
from rllib_parse.families.chart.kernels.views import host_views
from rllib_parse.families.chart.models.inputs import POSITIONS, Inputs, position
from rllib_parse.models.features import weights
from rllib_parse.models.interface import Term
from rllib_parse.models.sparse import sum_rows
from rllib_parse.models.transfer import Arrays, Preparing, host_of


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


class CueLayer(Preparing):
    """A small network over each distinct combination of cues."""

    WIDTH = 64
    first_value: Tensor

    def __init__(self, grammar: Grammar, size: int) -> None:
        super().__init__()
        self.grammar, self.corners = grammar, corner_tables(grammar)
        self.register_buffer(
            "first_value", torch.tensor([0, *CUES.values()]).cumsum(0)[:-1], persistent=False
        )
        self.value_count = sum(CUES.values())
        self.hidden, self.output = (
            weights(self.value_count, self.WIDTH, scale=0.3),
            weights(self.WIDTH, size, scale=0.1),
        )

    def prepare(self, observations: Packed[np.ndarray]) -> Arrays:
        cues, index = candidate_cues(self.grammar.tables, self.corners, *host_views(observations))
        return {"cues": cues, "index": index}

    def forward(self, batch: Packed[Tensor]) -> Term:
        cues, index = self.prepared(batch).values()
        one_hot = self.hidden.new_zeros(len(cues), self.value_count).scatter_(1, cues + self.first_value, 1.0)
        return Term((one_hot @ self.hidden).relu() @ self.output, index)

    def cues(self, batch: Packed[Tensor]) -> tuple[np.ndarray, np.ndarray]:
        cues, index = self.prepare(host_of(batch)).values()
        return cues, index


class CueInputs(Inputs):
    """Symbols by their place around the dot, and candidates with their cues and the next word."""

    AHEAD = 3

    def __init__(self, grammar: Grammar, edge_size: int, candidate_size: int) -> None:
        super().__init__(grammar, dotted_symbols(grammar, self.AHEAD), lexicon_vectors(grammar))
        self.edge_symbols, self.edge_span = self.symbol_weights(edge_size), weights(2, POSITIONS, edge_size)
        self.symbols = self.symbol_weights(candidate_size)
        self.cues = CueLayer(grammar, candidate_size)
        self.next_word = weights(self.category_count, candidate_size)
        self.no_next_word = weights(2, candidate_size)  # By `end_seen`.
        self.symbol_axes = dict.fromkeys(("edge_symbols", "symbols"), (1, grammar.categories))
        self.symbol_axes["next_word"] = 0, grammar.categories

    def edge_vectors(self, batch: Packed[Tensor], rows: Tensor | None = None) -> Tensor:
        edges = batch.sequences["edges"].values
        edges = edges if rows is None else edges.index_select(0, rows)
        forms, spans = self.form_term(self.forms(edges), self.edge_symbols), self.edge_span.flatten(0, 1)
        index = forms.index + len(spans), position(edges[:, START]), POSITIONS + position(edges[:, END])
        return sum_rows(torch.cat([spans, forms.rows]), torch.stack(index, 1))

    def candidate_terms(self, batch: Packed[Tensor]) -> list[Term]:
        rows, state, words = batch.candidates.values, batch.candidates.group, batch.sequences["words"]
        end = rows[:, END]
        lag = batch.states["words"].index_select(0, state) - end
        first_word = words.offsets[batch.states.group].index_select(0, state)
        next_word = torch.where(
            lag > 0, 2 + first_word + end, batch.states["end_seen"].index_select(0, state)
        )
        word_rows = self.word_vectors.index_select(0, words["symbol"] - self.category_count) @ self.next_word
        return [
            self.form_term(self.forms(rows), self.symbols),
            self.cues(batch),
            Term(torch.cat([self.no_next_word, word_rows]), next_word),
        ]
