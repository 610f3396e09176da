"""The searcher, as a reader."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from rllib_parse.data.stimuli import Stimulus, Vocabulary
from rllib_parse.envs.agenda.packed import PackedAgendaEnv
from rllib_parse.envs.agenda.version import version_of
from rllib_parse.reading.protocol import MEASURES, Analysis, Parse
from rllib_parse.reading.search.beliefs import beliefs_of, leading_analyses
from rllib_parse.reading.search.episodes import search_episode
from rllib_parse.reading.search.orders import both_orders
from rllib_parse.reading.search.readings import SEARCH_MEASURES, Searched, search_all, search_measures
from rllib_parse.utils.progress import waiting

if TYPE_CHECKING:
    from rllib_parse.nn.policy import Policy

THREADS = 4  # About a third of a beam's time is in Python, so more would gain little.


class SearchReader:
    columns: tuple[str, ...] = (*MEASURES, *SEARCH_MEASURES)
    is_paced = has_heavy_tail = has_beam = True
    is_stochastic = True  # Samples are drawn from the learned order.

    def __init__(self, policy: "Policy", **options: Any) -> None:
        self.policy, self.env = policy, cast(PackedAgendaEnv, policy.make_env(**(options | {"split": "all"})))
        self.task: Any = policy.task
        self.vocabulary: Vocabulary = self.env.model.inventory
        self.language_model: str | None = self.env.model.language_model
        self.version: str | None = version_of(policy)
        self._beliefs = cache(partial(beliefs_of, self.env.model))  # Every sample has the same.
        budget = self.env.options.word_budget
        self.give_up_note = f"{budget} expansions did not read it, so only the newest analyses went on"

    def check_limits(self, tokens: Sequence[str]) -> None:
        self.env.options.check_length(len(tokens))

    def read_all(
        self, sentences: Sequence[Sequence[str]], seed: Sequence[int] | None = None
    ) -> list[Searched]:
        readings = search_all(self.env, self.policy, sentences, seed)
        # The beams run side by side. The measures, the tags and the trees then find them in the cache.
        with ThreadPoolExecutor(THREADS) as pool, waiting("Weighing analyses", len(readings)) as update:
            for _ in pool.map(self._beliefs, map(tuple, sentences), [one.vectors for one in readings]):
                update(advance=1)
        return readings

    def measures(self, word_count: int, sentences: list[tuple[Stimulus, Searched]]) -> dict[str, np.ndarray]:
        found = search_measures(word_count, sentences)
        updates, surprisals, entropies = np.zeros((3, word_count))
        for (tokens, owners), reading in sentences:
            beliefs, ends = self._beliefs(tuple(tokens), reading.vectors), [*owners, owners[-1]]
            np.add.at(updates, ends, beliefs.updates)
            np.add.at(surprisals, ends, beliefs.surprisals)
            entropies[ends] = beliefs.entropies  # A word keeps its last token's.
        return found | {"belief_update": updates, "syntactic_surprisal": surprisals, "entropy": entropies}

    def tags(self, tokens: Sequence[str], reading: Searched) -> list[str]:
        return self._beliefs(tuple(tokens), reading.vectors).tags[:-1]

    def analyses(self, tokens: Sequence[str], reading: Searched, read: int) -> list[Analysis]:
        derivations = self._beliefs(tuple(tokens), reading.vectors).derivations
        return leading_analyses(self.env.model.inventory, tokens, derivations, read)

    def episode(self, tokens: list[str]) -> dict[str, Any]:
        return search_episode(self.env, tokens, *search_all(self.env, self.policy, [tokens], None))

    def held_out(self, split: str) -> tuple[list[Parse], dict[str, Any]]:
        examples, readings, orders = both_orders(self.env, self.policy, split)
        pairs = zip(examples, readings, strict=True)
        return [Parse(one.tree, reading.tree, not reading.given_up) for one, reading in pairs], {
            "orders": orders
        }
