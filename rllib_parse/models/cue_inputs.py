"""The default inputs, which are made to carry over to rules and words that training never saw."""

import numpy as np
import torch
from torch import Tensor

from rllib_parse.envs.protocol import Packed
from rllib_parse.models.features import (
    POSITIONS,
    Inputs,
    Term,
    position,
    summed,
    weights,
)
from rllib_parse.models.transfer import Arrays, Preparing, host_of
from rllib_parse.parsing.compiled import checked
from rllib_parse.parsing.cues import CUES, candidate_cues, corner_tables
from rllib_parse.parsing.edges import END, START
from rllib_parse.parsing.grammar import Grammar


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


def state_views(batch: Packed[Tensor]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    return host_views(host_of(batch))


def host_views(observations: Packed[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The words, the edges, the views and the candidates, as compiled cues take them."""
    states, candidates = observations.states, observations.candidates
    words, edges = observations.sequences["words"], observations.sequences["edges"]
    seen = states["words"], states["edges"], states["end_seen"]
    views = _views(states.offsets, words.offsets, edges.offsets, candidates.offsets, *seen)
    return words.values.ravel(), edges.values, views, candidates.values


@checked
def _views(
    states: np.ndarray,
    words: np.ndarray,
    edges: np.ndarray,
    candidates: np.ndarray,
    words_seen: np.ndarray,
    edges_seen: np.ndarray,
    end_seen: np.ndarray,
) -> np.ndarray:
    """The first four are offsets, and the others are by state."""
    views = np.empty((len(end_seen), 7), np.int64)
    for episode in range(len(states) - 1):
        for state in range(states[episode], states[episode + 1]):
            views[state, 0], views[state, 1] = words[episode], words[episode] + words_seen[state]
            views[state, 2], views[state, 3] = edges[episode], edges[episode] + edges_seen[state]
            views[state, 4], views[state, 5] = candidates[state], candidates[state + 1]
            views[state, 6] = end_seen[state]
    return views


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

    def edge_vectors(self, rows: Tensor) -> Tensor:
        start, end = self.edge_span
        span = [Term(start, position(rows[:, START])), Term(end, position(rows[:, END]))]
        return summed([self.form_term(self.forms(rows), self.edge_symbols), *span])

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
