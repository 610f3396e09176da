"""The packed agenda environment. An episode is a `Search`, and an action chooses the state to expand."""

import base64
import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from rllib_parse.core.base_env import BasePackedEnv, replayed_state_offsets
from rllib_parse.core.common_options import PlayOptions
from rllib_parse.core.metrics import episode_metrics
from rllib_parse.core.packed import Packed, Rows, offsets_of
from rllib_parse.core.plain_env import Columns
from rllib_parse.core.protocol import USER_SENTENCE, Sentence, Status, Trajectory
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

SearchView = tuple[np.ndarray, np.ndarray]  # What `Search.view` returns: the state's row, and its candidates.


class AgendaEnvOptions(SearcherTaskOptions, AgendaOptions, PlayOptions):
    """All the keywords of the packed agenda environment."""


class AgendaSentence(NamedTuple):
    """A sentence prepared for play."""

    words: tuple[str, ...]
    vectors: bytes  # The words' vectors, as the generative model encodes them.
    gold: Tree | None


@dataclass
class _Episode:
    """The contents of one slot."""

    search: Search
    choices: list[int] = field(default_factory=list)  # Masked actions change nothing, and are left out.
    masked_actions: int = 0
    status: int = Status.RUNNING


class PackedAgendaEnv(BasePackedEnv[SearcherTask, AgendaSentence]):
    """Runs many searches for a parse, each in a numbered slot. See `PackedEnv` for the protocol.

    Args:
        task: The task. If it is given, no corpus is read and no model is trained.
        **keywords: Those of `AgendaEnvOptions`.

    Attributes:
        model: The task's generative model, whose analyses are searched.
    """

    task_class = SearcherTask
    columns = Columns(agenda.STATE_COLUMNS, agenda.CANDIDATE_COLUMNS)

    def __init__(self, task: SearcherTask | None = None, **keywords: object) -> None:
        self.options = options = self.checked_options(AgendaEnvOptions, keywords)
        super().__init__(task or SearcherTask.of(options.part(SearcherTaskOptions)), options)
        # The sentences that the model was trained on, which have no stored vectors, need hardly any search.
        # They are played only if the split has no others.
        if unseen := [index for index in self.examples if self.task.examples[index].vectors]:
            self.examples = unseen
        self.model = self.task.grammar
        self._max_candidates = 1 if options.order == "best-first" else agenda.OFFERED
        self._episodes: dict[int, _Episode] = {}  # By slot.

    def reset_to_sentence(self, slot: int, sentence: Sentence, context: np.ndarray | None = None) -> None:
        """Starts an episode on a user's sentence.

        `context` is the language model's output for its words. If it is left out, that model is run.
        """
        self._begin_episode(slot, USER_SENTENCE, self._prepare_sentence(sentence, context))

    def _prepare(self, example: int) -> AgendaSentence:
        words, tree, _, _, stored_vectors = self.task.examples[example]
        return AgendaSentence(words, base64.b64decode(stored_vectors) or self.model.vectors(words), tree)

    def _prepare_sentence(self, sentence: Sentence, context: np.ndarray | None = None) -> AgendaSentence:
        words = as_words(sentence)
        if not words:
            raise InputError("a sentence has no words")
        self.options.check_length(len(words))
        return AgendaSentence(words, self.model.vectors(words, context), None)

    def _new_search(self, sentence: AgendaSentence) -> Search:
        words = self.model.words(sentence.words, sentence.vectors)
        return Search(self.model.network, words, self.options.word_budget)

    def _start(self, slot: int, example: int, prepared: AgendaSentence) -> None:
        self._episodes[slot] = _Episode(self._new_search(prepared))

    def _copy(self, source: Self, source_slot: int, slot: int) -> None:
        episode = source._episodes[source_slot]
        network = episode.search.network
        self._episodes[slot] = copy.deepcopy(episode, memo={id(network): network})  # The network is shared.

    def search(self, slot: int) -> Search:
        """Returns the slot's search. Raises InputError if the slot has no episode."""
        self.playing(slot)
        return self._episodes[slot].search

    def finish_best_first(self, slot: int) -> None:
        """Plays the episode to its end, always expanding the likeliest state."""
        while self.step_one(slot, 0)[1] == Status.RUNNING:
            pass

    def step_one(self, slot: int, choice: int) -> tuple[float, int]:
        search = self.search(slot)
        episode = self._episodes[slot]
        if episode.status != Status.RUNNING:
            return 0.0, episode.status
        states_before = len(search.states)
        if choice < self._max_candidates and search.expand(choice):
            episode.choices.append(choice)
            reward = self.options.expansion_cost * (states_before - len(search.states))
        else:
            episode.masked_actions += 1
            reward = self.options.reward_invalid
        if search.has_ended:
            episode.status = Status.PARSED
            reward += self._tree_reward(slot)
        elif len(episode.choices) + episode.masked_actions == self.options.step_limit:
            episode.status = Status.STEP_LIMIT
        return reward, episode.status

    def status(self, slot: int) -> int:
        return self._episodes[slot].status

    def observe(self, slots: np.ndarray) -> Packed[np.ndarray]:
        return self._pack([self.search(slot).view() for slot in slots.tolist()], np.arange(len(slots) + 1))

    def _choices(self, slot: int) -> np.ndarray:
        return np.array(self._episodes[slot].choices, np.int32)

    def _replay(
        self, trajectories: Sequence[Trajectory], prepared: list[AgendaSentence]
    ) -> Packed[np.ndarray]:
        views = []
        for sentence, (_, choices, first) in zip(prepared, trajectories, strict=True):
            search = self._new_search(sentence)
            for step, choice in enumerate(choices.tolist()):
                if step >= first:
                    views.append(search.view())
                search.expand(choice)
            views.append(search.view())
        return self._pack(views, replayed_state_offsets(trajectories))

    def _pack(self, views: list[SearchView], state_offsets: np.ndarray) -> Packed[np.ndarray]:
        """Builds a batch from the views of states, which `state_offsets`, [episodes + 1], groups."""
        states = Rows(np.array([state for state, _ in views]), state_offsets, agenda.STATE_COLUMNS)
        offered = [candidates[: self._max_candidates] for _, candidates in views]
        offsets = offsets_of(np.array(list(map(len, offered))))
        return Packed({}, states, Rows(np.concatenate(offered), offsets, agenda.CANDIDATE_COLUMNS))

    def _tree_reward(self, slot: int) -> float:
        """Returns the F1 of the episode's tree times the number of words, or 0 with no gold tree."""
        words, _, gold = self.playing(slot)
        return len(words) * f1(*bracket_tallies(gold.brackets(), self.tree(slot))) if gold else 0.0

    def metrics(self, slot: int, detailed: bool = False) -> dict[str, float]:
        """Measures an ended episode, and counts its `expansions`. No optimal return is known."""
        words, _, gold = self.playing(slot)
        episode = self._episodes[slot]
        expansions = len(episode.search.states) - 1
        total_reward = (
            self._tree_reward(slot)
            - self.options.expansion_cost * expansions
            + self.options.reward_invalid * episode.masked_actions
        )
        steps = len(episode.choices) + episode.masked_actions
        metrics = episode_metrics(total_reward, steps, math.nan, episode.status, episode.masked_actions)
        metrics["expansions"] = expansions
        if detailed and gold:
            tree = self.tree(slot)
            metrics.update(zip(BRACKET_TALLIES, bracket_tallies(gold.brackets(), tree), strict=True))
            metrics.update(zip(EVALB_TALLIES, evalb_tallies(gold, tree), strict=True))
            metrics["tokens"] = len(words)
        return metrics

    def tree(self, slot: int) -> Tree | None:
        search = self.search(slot)
        if not search.has_ended:
            return None
        actions = search.states[path_to(search.states, len(search.states) - 1), ACTION]
        return self.model.inventory.stack_after(actions.tolist(), self.playing(slot).words)[0]
