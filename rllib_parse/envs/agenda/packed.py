"""Searches behind the packed protocol. An action chooses the state to expand."""

import base64
import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from rllib_parse.core.base_env import BasePackedEnv, step_each
from rllib_parse.core.common_options import PlayOptions
from rllib_parse.core.metrics import episode_metrics
from rllib_parse.core.packed import Packed, Rows, offsets_of
from rllib_parse.core.plain_env import Columns
from rllib_parse.core.protocol import OWN_SENTENCE, Sentence, Status, Trajectory, check_trajectories
from rllib_parse.core.task import as_words
from rllib_parse.data.tree import Tree
from rllib_parse.data.treebank_scores import (
    BRACKET_TALLIES,
    EVALB_TALLIES,
    bracket_tallies,
    evalb_tallies,
    f1,
)
from rllib_parse.envs.agenda import agenda
from rllib_parse.envs.agenda.options import AgendaOptions, SearcherTaskOptions
from rllib_parse.envs.agenda.search import Search, path_to
from rllib_parse.envs.agenda.task import SearcherTask
from rllib_parse.envs.agenda.transitions import ACTION
from rllib_parse.utils.errors import InputError


class AgendaEnvOptions(SearcherTaskOptions, AgendaOptions, PlayOptions):
    pass


class Encoded(NamedTuple):
    words: tuple[str, ...]
    vectors: bytes
    gold: Tree | None


@dataclass
class _Episode:
    search: Search
    choices: list[int] = field(default_factory=list)
    masked_actions: int = 0
    status: int = Status.RUNNING


class PackedAgendaEnv(BasePackedEnv[SearcherTask, Encoded]):
    """Any number of episodes, each in a numbered slot. The keywords are those of `AgendaEnvOptions`."""

    task_class, columns = SearcherTask, Columns(agenda.STATE_COLUMNS, agenda.CANDIDATE_COLUMNS)

    def __init__(self, task: SearcherTask | None = None, **keywords: Any) -> None:
        self.options = options = self.checked_options(AgendaEnvOptions, keywords)
        super().__init__(task or SearcherTask.of(options.part(SearcherTaskOptions)), options)
        # The model's own train sentences need hardly any search, so they are played only if no others are.
        self.examples = [
            number for number in self.examples if self.task.examples[number].vectors
        ] or self.examples
        self.model, self._offered = self.task.grammar, 1 if options.order == "best-first" else agenda.OFFERED
        self._episodes: dict[int, _Episode] = {}

    def _prepare(self, example: int) -> Encoded:
        words, tree, _, _, vectors = self.task.examples[example]
        return Encoded(words, base64.b64decode(vectors) or self.model.vectors(words), tree)

    def reset_to_sentence(self, slot: int, sentence: Sentence, context: np.ndarray | None = None) -> None:
        if not (words := as_words(sentence)):
            raise InputError("a sentence has no words")
        self.options.check_length(len(words))
        self._start(slot, OWN_SENTENCE, Encoded(words, self.model.vectors(words, context), None))

    def _new_search(self, prepared: Encoded) -> Search:
        return Search(self.model.network, self.model.words(*prepared[:2]), self.options.word_budget)

    def _start(self, slot: int, example: int, prepared: Encoded) -> None:
        self._playing[slot], self._episodes[slot] = (example, prepared), _Episode(self._new_search(prepared))

    def copy_from(self, source: Self, source_slot: int, slot: int) -> None:
        source.playing(source_slot)
        self._playing[slot], episode = source._playing[source_slot], source._episodes[source_slot]
        self._episodes[slot] = copy.deepcopy(episode, {id(episode.search.network): episode.search.network})

    def search(self, slot: int) -> Search:
        self.playing(slot)
        return self._episodes[slot].search

    def finish_best_first(self, slot: int) -> None:
        while self.step_one(slot, 0)[1] == Status.RUNNING:
            pass

    def step_one(self, slot: int, choice: int) -> tuple[float, int]:
        search, episode = self.search(slot), self._episodes[slot]
        if episode.status != Status.RUNNING:
            return 0.0, episode.status
        before = len(search.states)
        if choice < self._offered and search.expand(choice):
            episode.choices.append(choice)
            reward = self.options.expansion_cost * (before - len(search.states))
        else:
            episode.masked_actions, reward = episode.masked_actions + 1, self.options.reward_invalid
        if search.has_ended:
            episode.status = Status.PARSED
            reward += self._worth(slot)
        elif len(episode.choices) + episode.masked_actions == self.options.step_limit:
            episode.status = Status.STEP_LIMIT
        return reward, episode.status

    def step(self, slots: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return step_each(self.step_one, slots, choices)

    def observe(self, slots: np.ndarray) -> Packed[np.ndarray]:
        return self._packed([self.search(slot).view() for slot in slots.tolist()], [1] * len(slots))

    def replay(self, trajectories: Sequence[Trajectory]) -> Packed[np.ndarray]:
        check_trajectories(trajectories)
        views = []
        for example, choices, first in trajectories:
            search = self._new_search(self.prepared(example))
            for step, choice in enumerate(choices.tolist()):
                if step >= first:
                    views.append(search.view())
                search.expand(choice)
            views.append(search.view())
        return self._packed(views, [len(choices) + 1 - first for _, choices, first in trajectories])

    def _packed(self, views: list[tuple[np.ndarray, np.ndarray]], counts: list[int]) -> Packed[np.ndarray]:
        offered = [rows[: self._offered] for _, rows in views]
        states = Rows(
            np.array([state for state, _ in views]), offsets_of(np.array(counts)), agenda.STATE_COLUMNS
        )
        sizes = np.array(list(map(len, offered)))
        return Packed({}, states, Rows(np.concatenate(offered), offsets_of(sizes), agenda.CANDIDATE_COLUMNS))

    def trajectory(self, slot: int) -> Trajectory:
        return Trajectory(self._playing[slot][0], np.array(self._episodes[slot].choices, np.int32))

    def reference_costs(self, slots: np.ndarray) -> np.ndarray:
        raise InputError("the agenda environment has no oracle")

    def _worth(self, slot: int) -> float:
        words, _, gold = self.playing(slot)
        return len(words) * f1(*bracket_tallies(gold.brackets(), self.tree(slot))) if gold else 0.0

    def metrics(self, slot: int, detailed: bool = False) -> dict[str, float]:
        (words, _, gold), episode = self.playing(slot), self._episodes[slot]
        expansions, masked = len(episode.search.states) - 1, episode.masked_actions
        total = (
            self._worth(slot)
            - self.options.expansion_cost * expansions
            + self.options.reward_invalid * masked
        )
        found = episode_metrics(total, len(episode.choices) + masked, math.nan, episode.status, masked)
        found["expansions"] = expansions
        if detailed and gold:
            tree = self.tree(slot)
            tallies = (*bracket_tallies(gold.brackets(), tree), *evalb_tallies(gold, tree), len(words))
            found |= dict(zip((*BRACKET_TALLIES, *EVALB_TALLIES, "tokens"), tallies, strict=True))
        return found

    def tree(self, slot: int) -> Tree | None:
        if not (search := self.search(slot)).has_ended:
            return None
        actions = search.states[path_to(search.states, len(search.states) - 1), ACTION]
        return self.model.inventory.built_by(actions.tolist(), self.playing(slot).words)[0]

    def why_unfinished(self, slot: int) -> str | None:
        is_cut = self._episodes[slot].status == Status.STEP_LIMIT
        return f"step_limit={self.options.step_limit} was reached" if is_cut else None
