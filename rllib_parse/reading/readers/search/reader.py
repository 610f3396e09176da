"""The searcher's implementation of the `Reader` protocol."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import TYPE_CHECKING, cast

import numpy as np

from rllib_parse.data.stimuli import Stimulus, Vocabulary
from rllib_parse.envs.agenda.packed import PackedAgendaEnv
from rllib_parse.envs.agenda.version import searcher_version
from rllib_parse.reading.readers.protocol import MEASURES, Analysis, Parse
from rllib_parse.reading.readers.search.beliefs import compute_beliefs
from rllib_parse.reading.readers.search.derivations import likeliest_trees
from rllib_parse.reading.readers.search.episodes import search_episode
from rllib_parse.reading.readers.search.orders import compare_orders
from rllib_parse.reading.readers.search.readings import (
    SEARCH_MEASURES,
    SearchReading,
    scored_words,
    search_measures,
    search_sentences,
)
from rllib_parse.utils.progress import waiting
from rllib_parse.utils.types import Json, Results

if TYPE_CHECKING:
    from rllib_parse.nn.policy import Policy

THREADS = 4  # About a third of a beam's time is in Python, so more would gain little.


class SearchReader:
    """Reads with two searches over one generative model. `Reader` documents the methods.

    The agenda search gives the measures of effort. A beam search gives the probabilistic measures, the tags
    and the likeliest trees. `options` override the policy's episode options.
    """

    columns: tuple[str, ...] = (*MEASURES, *SEARCH_MEASURES)
    is_paced = True
    has_heavy_tail = True
    has_beam = True
    is_stochastic = True  # Samples are drawn from the learned order.

    def __init__(self, policy: "Policy", **options: object) -> None:
        self.policy = policy
        self.task = policy.task
        self.env = cast(PackedAgendaEnv, policy.make_env(**(options | {"split": "all"})))
        self.vocabulary: Vocabulary = self.env.model.inventory
        self.language_model: str | None = self.env.model.language_model
        self.version: str | None = searcher_version(policy)
        budget = self.env.options.word_budget
        self.give_up_note = f"{budget} expansions did not read it, so only the newest analyses went on"
        # The beam does not depend on the order of the agenda search, so all samples share it.
        self._beliefs = cache(partial(compute_beliefs, self.env.model))
        self._cached_sentences: Sequence[Sequence[str]] = ()

    def check_limits(self, tokens: Sequence[str]) -> None:
        self.env.options.check_length(len(tokens))

    def read_all(
        self, sentences: Sequence[Sequence[str]], seed: Sequence[int] | None = None
    ) -> list[SearchReading]:
        if sentences != self._cached_sentences:  # So that memory does not grow with the text.
            self._beliefs.cache_clear()
            self._cached_sentences = sentences
        readings = search_sentences(self.env, self.policy, sentences, seed)
        # The beams run in parallel now. The measures, the tags and the trees then find them in the cache.
        vectors = [reading.vectors for reading in readings]
        with ThreadPoolExecutor(THREADS) as pool, waiting("Weighing analyses", len(readings)) as update:
            for _ in pool.map(self._beliefs, map(tuple, sentences), vectors):
                update(advance=1)
        return readings

    def measures(
        self, word_count: int, sentences: list[tuple[Stimulus, SearchReading]]
    ) -> dict[str, np.ndarray]:
        measures = search_measures(word_count, sentences)
        updates, surprisals, entropies, reductions, depths = np.zeros((5, word_count))
        for sentence, reading in sentences:
            beliefs = self._beliefs(tuple(sentence.tokens), reading.vectors)
            words = scored_words(sentence)
            np.add.at(updates, words, beliefs.updates[: len(words)])
            np.add.at(surprisals, words, beliefs.surprisals[: len(words)])
            # A word keeps the entropy and the depth of its last token.
            entropies[words] = beliefs.entropies[: len(words)]
            depths[sentence.owners] = beliefs.depths[:-1]
            distinct_words = np.unique(words)
            reductions[distinct_words] += (-np.diff(entropies[distinct_words], prepend=0)).clip(min=0)
        return measures | {
            "belief_update": updates,
            "syntactic_surprisal": surprisals,
            "entropy": entropies,
            "entropy_reduction": reductions,
            "embedding_depth": depths,
        }

    def tags(self, tokens: Sequence[str], reading: SearchReading) -> list[str]:
        return self._beliefs(tuple(tokens), reading.vectors).tags[:-1]

    def analyses(self, tokens: Sequence[str], reading: SearchReading, read: int) -> list[Analysis]:
        derivations = self._beliefs(tuple(tokens), reading.vectors).derivations
        return likeliest_trees(self.env.model.inventory, tokens, derivations, read)

    def prefix_analyses(self, tokens: Sequence[str], reading: SearchReading) -> list[Analysis]:
        derivations = self._beliefs(tuple(tokens), reading.vectors).derivations
        return likeliest_trees(self.env.model.inventory, tokens, derivations[:-1], len(tokens))

    def episode(self, tokens: list[str]) -> Json:
        [reading] = search_sentences(self.env, self.policy, [tokens], seed=None)
        return search_episode(self.env, tokens, reading)

    def held_out(self, split: str) -> tuple[list[Parse], Results]:
        parses, rows = compare_orders(self.env, self.policy, split)
        return parses, {"orders": rows}
