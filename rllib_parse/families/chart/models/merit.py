"""The merit encoder, which has no weight for any symbol, and so plays any grammar."""

from functools import lru_cache
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from rllib_parse.core.options import option
from rllib_parse.core.packed import Packed
from rllib_parse.families.chart.grammar.grammar import RULE_COLUMNS, AnyGrammar, Grammar
from rllib_parse.families.chart.grammar.tables import tables_of_rows
from rllib_parse.families.chart.kernels.best_first import MOST_CATEGORIES, MOST_WORDS
from rllib_parse.families.chart.kernels.merits import FEATURES, SCANNING, STATE_FEATURES, write_features
from rllib_parse.families.chart.kernels.odds import Odds, grammar_odds
from rllib_parse.families.chart.kernels.prospects import Prospects, new_prospects
from rllib_parse.families.chart.kernels.views import host_views
from rllib_parse.families.chart.models.encoder import GrammarEncoder
from rllib_parse.families.chart.models.options import ChartModelOptions
from rllib_parse.models.features import weights
from rllib_parse.models.interface import Batch, Encoding, Term
from rllib_parse.models.memory import Memory
from rllib_parse.models.transfer import Arrays, Preparing
from rllib_parse.utils.compiled import Record
from rllib_parse.utils.errors import InputError

KEPT = 300  # More than the episodes that an evaluation plays at once.
GrammarKey = tuple[bytes, int, int]  # Its rows, its number of categories, and its start symbol.


@lru_cache(KEPT)
def _summary(grammar: GrammarKey) -> tuple[Record, Odds]:
    rows, categories, start = grammar
    if categories > MOST_CATEGORIES:
        raise InputError(
            f"the merit encoder takes {MOST_CATEGORIES:,} categories at most, and not {categories:,}"
        )
    tables = tables_of_rows(
        np.frombuffer(rows, np.int32).reshape(-1, len(RULE_COLUMNS)).copy(), categories, start
    )
    return tables, grammar_odds(tables)


@lru_cache(KEPT)
def _prospects(grammar: GrammarKey, words: bytes, end_seen: bool) -> tuple[Record, Odds, Prospects]:
    if len(read := np.frombuffer(words, np.int32).copy()) > MOST_WORDS:
        raise InputError(f"the merit encoder reads {MOST_WORDS} words at most")
    tables, odds = _summary(grammar)
    return tables, odds, new_prospects(tables, odds, read, end_seen)


class MeritOptions(ChartModelOptions):
    hidden_size: int = option(64, "The units of the encoder and of each head.", shapes=True, ge=1, le=8192)


class MeritEncoder(GrammarEncoder, Preparing):
    """A small network over each candidate's figure of merit, its rivals' and its place in the chart."""

    options_class, reads, is_portable = MeritOptions, (Grammar, AnyGrammar), True

    def __init__(self, grammar: Grammar | AnyGrammar, options: MeritOptions) -> None:
        super().__init__(grammar, options)
        size = options.hidden_size
        self.grammar: GrammarKey | None = None
        if isinstance(grammar, Grammar):
            self.grammar = grammar.rows.tobytes(), len(grammar.categories), grammar.start
        self.candidate = nn.Sequential(nn.Linear(FEATURES, size), nn.ReLU(), nn.Linear(size, size))
        self.state = nn.Sequential(nn.Linear(STATE_FEATURES, size), nn.ReLU())
        self.shared = weights(SCANNING + 1, size, scale=0.3)

    def _grammars(self, observations: Packed[np.ndarray]) -> list[GrammarKey]:
        """By episode."""
        states = observations.states
        if self.grammar:
            return [self.grammar] * len(states.sizes)
        rules, first = observations.sequences["rules"], states.offsets[:-1]
        rows = [rules.values[start:stop].tobytes() for start, stop in pairwise(rules.offsets.tolist())]
        return list(
            zip(
                rows,
                states["categories"][first].tolist(),
                states["start_symbol"][first].tolist(),
                strict=True,
            )
        )

    def prepare(self, observations: Packed[np.ndarray]) -> Arrays:
        words, edges, views, candidates = host_views(observations)
        grammars, row = self._grammars(observations), SCANNING + 1
        states = np.zeros((len(views), STATE_FEATURES), np.float32)
        features = np.empty((row + len(candidates), FEATURES), np.float32)
        index = np.full(len(candidates), SCANNING)
        for state, episode, view in zip(
            states, observations.states.group.tolist(), views.tolist(), strict=True
        ):
            read, chart, own = (slice(*view[first : first + 2]) for first in (0, 2, 4))
            if read.start < read.stop:  # Before the first word there is only scan.
                found = _prospects(grammars[episode], words[read].tobytes(), bool(view[-1]))
                row = write_features(*found, edges[chart], candidates[own], state, features, row, index[own])
        return {"states": states, "features": features[SCANNING + 1 : row], "index": index}

    def forward(self, batch: Batch, memory: Memory | None = None) -> Encoding:
        inputs = self.prepared(batch)
        rows = torch.cat([self.shared, self.candidate(inputs["features"])])
        return Encoding(self.state(inputs["states"]), [Term(rows, inputs["index"])])
