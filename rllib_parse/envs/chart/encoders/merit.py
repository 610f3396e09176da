"""The merit encoder, which has no weight for any symbol, and so plays any grammar.

Each state's best candidates by merit. Later steps and learning reuse what a step has worked out.
"""

from collections import OrderedDict
from typing import Any

import numpy as np
from torch import Tensor, nn

from rllib_parse.core.options import option
from rllib_parse.core.packed import Packed
from rllib_parse.envs.chart.encoders.options import ChartModelOptions
from rllib_parse.envs.chart.features.merits import CHOICE, FEATURES, MOST_CATEGORIES, MOST_WORDS, shortlist
from rllib_parse.envs.chart.features.odds import grammar_odds
from rllib_parse.envs.chart.features.span_fit import new_prospects
from rllib_parse.envs.chart.grammar.grammar import AnyGrammar, Grammar
from rllib_parse.envs.chart.grammar.tables import tables_of_rows
from rllib_parse.envs.chart.kernels.grammar_rows import GRAMMAR_COLUMNS
from rllib_parse.envs.chart.kernels.views import host_views, rows_digest, view_digests
from rllib_parse.nn.interface import Batch, Memory, Model, Scores
from rllib_parse.nn.transfer import Arrays, Preparing
from rllib_parse.utils.compiled import Record, jit, mixed
from rllib_parse.utils.errors import InputError

LENGTH = 16  # In one short run on `long`, 24 gained only 0.003 of validation efficiency over 12.
SPARE_EPISODES = 32  # Kept beyond those of the batch at hand.
KEPT_STATES = 30_000  # More than hindsight's replay spans.


class Recent(OrderedDict[int, Any]):
    """By digest, the values that were used last."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def keep(self, digest: int, value: Any) -> Any:
        self[digest] = value
        while len(self) > self.size:
            self.popitem(last=False)
        return value

    def take(self, digest: int) -> Any:
        return self.pop(digest, None)


ODDS, PROSPECTS, SHORTLISTS = Recent(SPARE_EPISODES), Recent(SPARE_EPISODES), Recent(KEPT_STATES)


def shortlists(observations: Packed[np.ndarray], grammar: Grammar | None) -> np.ndarray:
    """[states, 1 + LENGTH, FEATURES + 1]. With no `grammar`, the observations hold each episode's own."""
    words, edges, views, candidates = host_views(observations)
    rows, offsets, about, owner = _grammars(observations, grammar)
    seeds = _grammar_digests(rows, offsets, about)[owner]
    ODDS.size = PROSPECTS.size = len(observations.states.sizes) + SPARE_EPISODES
    found = []
    for state, (shorter, read, whole) in enumerate(
        view_digests(words, edges, views, candidates, seeds).tolist()
    ):
        if (table := SHORTLISTS.take(whole)) is None:
            first_word, last_word, first_edge, last_edge, first, last, end_seen = views[state].tolist()
            if (prospects := PROSPECTS.take(read)) is None:
                PROSPECTS.take(shorter)  # The episode has read on, and these tables are large.
                own, seed = owner[state], int(seeds[state])
                odds = ODDS.take(seed) or _odds(rows[offsets[own] : offsets[own + 1]], *about[own].tolist())
                prospects = _prospects(ODDS.keep(seed, odds), words[first_word:last_word], bool(end_seen))
            table = shortlist(
                PROSPECTS.keep(read, prospects), edges[first_edge:last_edge], candidates[first:last], LENGTH
            )
        found.append(SHORTLISTS.keep(whole, table))
    return np.array(found)


def _grammars(observations: Packed[np.ndarray], grammar: Grammar | None) -> tuple[np.ndarray, ...]:
    """Their rows, their offsets in those, their categories and start symbols, and each state's grammar."""
    states = observations.states
    if grammar:
        about = np.array([[len(grammar.categories), grammar.start]], np.int32)
        return grammar.rows, np.array([0, len(grammar.rows)]), about, np.zeros(len(states), np.int64)
    rules = observations.sequences["rules"]
    about = np.stack([states[name][states.offsets[:-1]] for name in GRAMMAR_COLUMNS[1:]], 1)
    return rules.values, rules.offsets, about, states.group


@jit(boundscheck=True)
def _grammar_digests(rows: np.ndarray, offsets: np.ndarray, about: np.ndarray) -> np.ndarray:
    digests = np.empty(len(about), np.int64)
    for own in range(len(about)):
        digests[own] = rows_digest(
            mixed(about[own, 0] << 32, about[own, 1]), rows[offsets[own] : offsets[own + 1]]
        )
    return digests


def _odds(rows: np.ndarray, categories: int, start: int) -> Record:
    if categories > MOST_CATEGORIES:
        raise InputError(
            f"the merit encoder takes {MOST_CATEGORIES:,} categories at most, and not {categories:,}"
        )
    # Compiled code does not check its indices, and a caller may have made the observation.
    is_in_order = len(rows) and rows[0, 0] == 0 and np.ptp(np.diff(rows[:, 0], prepend=0)) <= 1
    if not (is_in_order and 0 <= start < categories and rows.min() >= 0 and rows[:, 1].max() < categories):
        raise InputError("the observation's rules do not fit its categories")
    return grammar_odds(tables_of_rows(rows.astype(np.int32), categories, start))


def _prospects(odds: Record, words: np.ndarray, end_seen: bool) -> Record:
    if len(words) > MOST_WORDS:
        raise InputError(f"the merit encoder reads {MOST_WORDS} words at most")
    return new_prospects(odds, words, end_seen)


UNLISTED = -1e3  # The score of a candidate that is not on the shortlist.


class MeritOptions(ChartModelOptions):
    hidden_size: int = option(64, "The units of the encoder and of each head.", shapes=True, ge=1, le=8192)

    @property
    def has_cues(self) -> bool:
        return True


class MeritModel(Model, Preparing):
    """A small network chooses among scan and a shortlist, so its work does not grow with the chart."""

    options_class, reads, is_portable = MeritOptions, (Grammar, AnyGrammar), True

    def __init__(self, grammar: Grammar | AnyGrammar, options: MeritOptions) -> None:
        super().__init__()
        size, self.detach_value = options.hidden_size, options.detach_value
        self.grammar = grammar if isinstance(grammar, Grammar) else None
        self.candidate, self.state = nn.Linear(FEATURES, size), nn.Linear(FEATURES, size)
        self.own, self.context, self.output = nn.Linear(size, size), nn.Linear(size, size), nn.Linear(size, 1)
        self.scan = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, 1))
        self.value_head = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, 1))

    def prepare(self, observations: Packed[np.ndarray]) -> Arrays:
        tables, first = shortlists(observations, self.grammar), observations.candidates.offsets
        choices = tables[..., CHOICE].astype(np.int64)
        states, ranks = np.nonzero(choices[:, 1:] >= 0)
        return {
            "states": tables[:, 0, :FEATURES].copy(),
            "scans": np.where(choices[:, 0] < 0, first[-1], first[:-1]),  # Past the last, if there is none.
            "listed": tables[states, ranks + 1, :FEATURES],
            "state_of": states.copy(),
            "rows": first[states] + choices[states, ranks + 1],
        }

    def listed_vectors(self, batch: Batch, inputs: dict[str, Tensor]) -> Tensor:
        return self.candidate(inputs["listed"])

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        inputs = self.prepared(batch)
        listed, state_of = self.listed_vectors(batch, inputs).relu(), inputs["state_of"]
        states = self.state(inputs["states"]).index_add(0, state_of, listed, alpha=0.25).relu()
        hidden = (self.own(listed) + self.context(states).index_select(0, state_of)).relu()
        scores = listed.new_full((len(batch.candidates) + 1,), UNLISTED)
        scores = scores.index_put((inputs["scans"],), self.scan(states)[:, 0])
        scores = scores.index_put((inputs["rows"],), self.output(hidden)[:, 0])[:-1]
        kept = states.detach() if self.detach_value else states
        return Scores(scores, self.value_head(kept)[:, 0] if values else None)
