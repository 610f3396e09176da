"""The default inputs, which are made to carry over to rules and words that training never saw."""

import numpy as np
import torch
from torch import Tensor, nn

from rllib_parse.core.packed import Packed
from rllib_parse.families.chart.grammar.grammar import Grammar
from rllib_parse.families.chart.kernels.cues import CUES, candidate_cues, corner_tables
from rllib_parse.families.chart.kernels.input_indices import edge_indices, next_word_indices
from rllib_parse.families.chart.kernels.views import host_views
from rllib_parse.families.chart.models.inputs import POSITIONS, Inputs
from rllib_parse.models.features import weights
from rllib_parse.models.interface import Term
from rllib_parse.models.sparse import sum_rows
from rllib_parse.models.transfer import Arrays, Preparing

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
