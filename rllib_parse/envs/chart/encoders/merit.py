"""The merit encoder, which has no weight for any symbol, and so plays any grammar.

It scores only a shortlist of each state's candidates: the best by the figure of merit of `features.merits`.
Shortlists are costly, so they are cached, and later steps and the learner reuse them.
"""

import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import ClassVar, TypeVar

import numpy as np
from torch import nn

from rllib_parse.core.options import option
from rllib_parse.core.packed import Packed
from rllib_parse.envs.chart.encoders.options import ChartModelOptions
from rllib_parse.envs.chart.features.batch_grammars import Grammars, grammars_of
from rllib_parse.envs.chart.features.merits import CHOICE, FEATURES, MOST_CATEGORIES, MOST_WORDS, shortlist
from rllib_parse.envs.chart.features.odds import grammar_odds
from rllib_parse.envs.chart.features.span_fit import span_fit_tables
from rllib_parse.envs.chart.grammar.grammar import AnyGrammar, Grammar
from rllib_parse.envs.chart.grammar.tables import tables_from_rows
from rllib_parse.envs.chart.kernels.views import host_views, rows_digest, view_digests
from rllib_parse.nn.interface import Batch, Memory, Model, Scores
from rllib_parse.nn.transfer import Arrays, Preparing
from rllib_parse.utils.compiled import Record, hash_combine, jit
from rllib_parse.utils.errors import InputError

# In one short run on `long`, 24 gained only 0.003 of validation efficiency over 12.
SHORTLIST_LENGTH = 16
UNLISTED = -1e3  # The score of a candidate that is not on the shortlist.
SPARE_EPISODES = 32  # How many episodes' tables are cached, beyond those of the current batch.
CACHED_STATES = 30_000  # More than hindsight's replay buffer spans.

ValueT = TypeVar("ValueT")


class MeritOptions(ChartModelOptions):
    """The options of the merit encoder."""

    hidden_size: int = option(64, "The units of the encoder and of each head.", shapes=True, ge=1, le=8192)

    @property
    def has_cues(self) -> bool:
        return True


class MeritModel(Model, Preparing):
    """A small network that chooses among scan and a shortlist, so its work does not grow with the chart."""

    options_class = MeritOptions
    reads = (Grammar, AnyGrammar)
    is_portable = True

    def __init__(self, grammar: Grammar | AnyGrammar, options: MeritOptions) -> None:
        super().__init__()
        size = options.hidden_size
        self.detach_value = options.detach_value
        self.grammar = grammar if isinstance(grammar, Grammar) else None
        self.cache = ShortlistCache.shared()
        self.candidate = nn.Linear(FEATURES, size)
        self.state = nn.Linear(FEATURES, size)
        # A candidate's second layer has one map for its own vector, and one for its state's.
        self.own = nn.Linear(size, size)
        self.context = nn.Linear(size, size)
        self.output = nn.Linear(size, 1)
        self.scan = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, 1))
        self.value_head = nn.Sequential(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, 1))

    def prepare(self, observations: Packed[np.ndarray]) -> Arrays:
        """Returns the features of the states and of the listed candidates, and their rows in the batch."""
        tables = self.cache.shortlists(observations, self.grammar)
        offsets = observations.candidates.offsets
        choices = tables[..., CHOICE].astype(np.int64)
        states, ranks = np.nonzero(choices[:, 1:] >= 0)
        return {
            "states": tables[:, 0, :FEATURES].copy(),
            # A state that cannot scan gets a spare row, past the last candidate.
            "scans": np.where(choices[:, 0] < 0, offsets[-1], offsets[:-1]),
            "listed": tables[states, ranks + 1, :FEATURES],
            "state_of": states.copy(),
            "rows": offsets[states] + choices[states, ranks + 1],
        }

    def forward(self, batch: Batch, memory: Memory | None = None, values: bool = False) -> Scores:
        inputs = self.prepared(batch)
        state_of = inputs["state_of"]
        listed = self.candidate(inputs["listed"]).relu()
        states = self.state(inputs["states"]).index_add(0, state_of, listed, alpha=0.25).relu()
        hidden = (self.own(listed) + self.context(states).index_select(0, state_of)).relu()
        scores = listed.new_full((len(batch.candidates) + 1,), UNLISTED)
        scores = scores.index_put((inputs["scans"],), self.scan(states)[:, 0])
        scores = scores.index_put((inputs["rows"],), self.output(hidden)[:, 0])[:-1]
        value_inputs = states.detach() if self.detach_value else states
        return Scores(scores, self.value_head(value_inputs)[:, 0] if values else None)


class _LRUCache(OrderedDict[int, ValueT]):
    """Values by hash, with the most recently stored last."""

    def store(self, digest: int, value: ValueT, limit: int) -> None:
        """Adds a value that is not in the cache, and drops the oldest until at most `limit` are left."""
        self[digest] = value
        while len(self) > limit:
            self.popitem(last=False)


class ShortlistCache:
    """Computes shortlists, and keeps the recent ones and the tables behind them, by hashes of their inputs.

    Nothing in it depends on weights. The runner and the learner build separate models, so all the merit
    models of a process hold the instance from `shared`, which is freed with the last of them. A copy or a
    pickle of a model carries none of the contents, and joins the cache of the process that loads it.
    """

    _shared: ClassVar["weakref.ref[ShortlistCache] | None"] = None

    def __init__(self, state_limit: int = CACHED_STATES) -> None:
        self.state_limit = state_limit
        self.odds_by_grammar: _LRUCache[Record] = _LRUCache()
        self.span_fit_by_prefix: _LRUCache[Record] = _LRUCache()
        self.shortlist_by_state: _LRUCache[np.ndarray] = _LRUCache()

    @classmethod
    def shared(cls) -> "ShortlistCache":
        """Returns the cache that the process's models hold, or a new one if there are none."""
        cache = cls._shared() if cls._shared else None
        if cache is None:
            cache = cls()
            cls._shared = weakref.ref(cache)
        return cache

    def __reduce__(self) -> tuple[Callable[[], "ShortlistCache"], tuple[()]]:
        return ShortlistCache.shared, ()

    def shortlists(self, observations: Packed[np.ndarray], grammar: Grammar | None) -> np.ndarray:
        """Returns each state's result of `shortlist` [states, 1 + SHORTLIST_LENGTH, FEATURES + 1].

        With no `grammar`, the observations hold each episode's grammar.

        Raises:
            InputError: If a grammar is malformed or too large, or a state has read too many words.
        """
        batch = host_views(observations)
        grammars = grammars_of(observations, grammar)
        grammar_digests = _grammar_digests(grammars.rows, grammars.offsets, grammars.headers)[
            grammars.of_state
        ]
        episode_limit = len(observations.states.sizes) + SPARE_EPISODES
        tables = []
        for state, digests in enumerate(view_digests(batch, grammar_digests).tolist()):
            shorter_prefix_digest, prefix_digest, state_digest = digests
            table = self.shortlist_by_state.pop(state_digest, None)
            if table is None:
                words_from, words_to, edges_from, edges_to, first, stop, end_seen = batch.views[
                    state
                ].tolist()
                span_fit = self.span_fit_by_prefix.pop(prefix_digest, None)
                if span_fit is None:
                    # The episode has read on, and these tables are large.
                    self.span_fit_by_prefix.pop(shorter_prefix_digest, None)
                    odds = self._odds(grammars, state, int(grammar_digests[state]), episode_limit)
                    span_fit = _checked_span_fit(odds, batch.words[words_from:words_to], bool(end_seen))
                self.span_fit_by_prefix.store(prefix_digest, span_fit, episode_limit)
                chart, candidates = batch.edges[edges_from:edges_to], batch.candidates[first:stop]
                table = shortlist(span_fit, chart, candidates, SHORTLIST_LENGTH)
            self.shortlist_by_state.store(state_digest, table, self.state_limit)
            tables.append(table)
        return np.array(tables)

    def _odds(self, grammars: Grammars, state: int, digest: int, limit: int) -> Record:
        """Returns the result of `grammar_odds` for the state's grammar, whose hash is `digest`."""
        odds = self.odds_by_grammar.pop(digest, None)
        if odds is None:
            number = grammars.of_state[state]
            rows = grammars.rows[grammars.offsets[number] : grammars.offsets[number + 1]]
            odds = _checked_odds(rows, *grammars.headers[number].tolist())
        self.odds_by_grammar.store(digest, odds, limit)
        return odds


@jit(boundscheck=True)
def _grammar_digests(rows: np.ndarray, offsets: np.ndarray, headers: np.ndarray) -> np.ndarray:
    """Returns a hash of each grammar, from the fields of `Grammars`."""
    digests = np.empty(len(headers), np.int64)
    for number in range(len(headers)):
        header_digest = hash_combine(headers[number, 0] << 32, headers[number, 1])
        digests[number] = rows_digest(header_digest, rows[offsets[number] : offsets[number + 1]])
    return digests


def _checked_odds(rows: np.ndarray, category_count: int, start: int) -> Record:
    """Returns `grammar_odds` of a grammar's rows. Raises InputError if it is too large or malformed."""
    if category_count > MOST_CATEGORIES:
        raise InputError(
            f"the merit encoder takes {MOST_CATEGORIES:,} categories at most, and not {category_count:,}"
        )
    # Compiled code does not check its indices, and a caller may have made the observation.
    is_in_order = len(rows) and rows[0, 0] == 0 and np.ptp(np.diff(rows[:, 0], prepend=0)) <= 1
    if not (
        is_in_order and 0 <= start < category_count and rows.min() >= 0 and rows[:, 1].max() < category_count
    ):
        raise InputError("the observation's rules do not fit its categories")
    return grammar_odds(tables_from_rows(rows.astype(np.int32), category_count, start))


def _checked_span_fit(odds: Record, words: np.ndarray, end_seen: bool) -> Record:
    if len(words) > MOST_WORDS:
        raise InputError(f"the merit encoder reads {MOST_WORDS} words at most")
    return span_fit_tables(odds, words, end_seen)
