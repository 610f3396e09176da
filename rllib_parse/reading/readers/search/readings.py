"""Runs the agenda search over sentences, and measures its work at each word."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from rllib_parse.core.protocol import Status
from rllib_parse.core.references import best_choices
from rllib_parse.data.stimuli import Stimulus
from rllib_parse.data.tree import Tree
from rllib_parse.envs.agenda.agenda import OFFERED
from rllib_parse.envs.agenda.packed import PackedAgendaEnv
from rllib_parse.envs.agenda.search import counted_as_tokens, frontier_states, path_to
from rllib_parse.envs.agenda.transitions import ACTION, DEPTH, END, READ
from rllib_parse.utils.progress import tracked

if TYPE_CHECKING:
    from rllib_parse.nn.policy import Policy

# The columns that the searcher's table has beyond those of every reader.
SEARCH_MEASURES = (
    "off_path",
    "reach",
    "belief_update",
    "syntactic_surprisal",
    "entropy_reduction",
    "embedding_depth",
    "lm_surprisal",
)
BATCH = 32  # The searches that run at once. A long one holds tens of megabytes.


class TokenWork(NamedTuple):
    """The part of a search that it took to read one token."""

    expanded: range  # The ids of the states that were expanded since the token before was first read.
    path: list[int]  # The ids of the states that lead to the last of those.
    # After a repair, the first token that this path analyses differently from the previous token's path.
    reread_from: int | None


class SearchReading(NamedTuple):
    """The record of one sentence's finished search."""

    states: np.ndarray  # The start, and then the state of each expansion.
    vectors: bytes  # The sentence's word vectors, which the beam reuses.
    past_budget: list[int]  # The tokens at which the search ran past its budget. The end counts as one more.
    tree: Tree | None

    @classmethod
    def from_slot(cls, env: PackedAgendaEnv, slot: int) -> Self:
        search = env.search(slot)
        vectors = env.playing(slot).vectors
        return cls(search.states.copy(), vectors, search.positions_past_budget(), env.tree(slot))

    @property
    def given_up(self) -> list[int]:
        """The tokens at which the search ran past its budget. The end counts as the last token."""
        return counted_as_tokens(self.past_budget, length=int(self.states[-1, READ]) - 1)

    def work_by_token(self, is_finished: bool = True) -> list[TokenWork]:
        """Returns the work at each token. In a finished sentence, the last includes finishing the tree."""
        boundaries = frontier_states(self.states)  # The last two are the last token's and the end's.
        del boundaries[-2 if is_finished else -1]
        work = []
        previous_path = [0]
        for previous_last, last in pairwise(boundaries):
            path = [0, *path_to(self.states, last)]
            last_shared = max(set(path) & set(previous_path))
            reread_from = None if last_shared == previous_last else int(self.states[last_shared, READ])
            work.append(TokenWork(range(previous_last + 1, last + 1), path, reread_from))
            previous_path = path
        return work


def search_sentences(
    env: PackedAgendaEnv, policy: "Policy", sentences: Sequence[Sequence[str]], seed: Sequence[int] | None
) -> list[SearchReading]:
    """Searches each sentence in the environment's order, or with a seed, by sampling the learned order."""
    if seed:
        env = env.variant(order="learned")
    # All at once, so that the language model's batches hold sentences of similar length.
    contexts = env.model.contexts(sentences)
    # Only a learned order gains from a batch. A lone search reuses the memory of the one before.
    batch_size = BATCH if env.options.order == "learned" else 1
    readings = []
    for start in tracked(range(0, len(sentences), batch_size), "Reading sentences"):
        batch = sentences[start : start + batch_size]
        for slot, tokens in enumerate(batch):
            env.reset_to_sentence(slot, tokens, contexts[start + slot])
        readings += finish_searches(env, policy, len(batch), seed)
    return readings


def finish_searches(
    env: PackedAgendaEnv, policy: "Policy", slot_count: int, seed: Sequence[int] | None = None
) -> list[SearchReading]:
    """Plays the episodes in the first `slot_count` slots to their ends, and returns their records."""
    if env.options.order == "learned":
        _play_learned_order(env, policy, np.arange(slot_count), seed)
    else:
        for slot in range(slot_count):
            env.finish_best_first(slot)
    return [SearchReading.from_slot(env, slot) for slot in range(slot_count)]


def _play_learned_order(
    env: PackedAgendaEnv, policy: "Policy", slots: np.ndarray, seed: Sequence[int] | None
) -> None:
    """Plays the policy greedily, or with a seed, samples from it by the Gumbel-max trick.

    All the sentences share each step's noise, so that no reading depends on the others in its batch.
    """
    rng = np.random.default_rng(seed)
    while len(slots):
        observations = env.observe(slots)
        candidates = observations.candidates
        scores = policy.model.infer(observations)[0]
        if seed:
            ranks = np.arange(len(candidates)) - candidates.offsets[candidates.group]
            scores = scores + rng.gumbel(size=OFFERED)[ranks]
        _, statuses = env.step(slots, best_choices(scores, candidates))
        slots = slots[statuses == Status.RUNNING]


def scored_words(sentence: Stimulus) -> list[int]:
    """Returns each token's word, and then the last word again if the sentence's end is scored too."""
    return [*sentence.owners, sentence.owners[-1]] if sentence.is_finished else sentence.owners


def search_measures(
    word_count: int, sentences: list[tuple[Stimulus, SearchReading]]
) -> dict[str, np.ndarray]:
    """Returns the measures that come from the agenda search, each [words], for one item's sentences."""
    names = "steps", "predicts", "completes", "reopens", "open_constituents", "gave_up", "off_path", "reach"
    measures = {name: np.zeros(word_count) for name in names}
    for sentence, reading in sentences:
        token_words = sentence.owners
        for word, work in zip(token_words, reading.work_by_token(sentence.is_finished), strict=True):
            states = reading.states[work.expanded.start : work.expanded.stop]
            first_token = token_words.index(word)
            on_path = sum(state_id in work.expanded for state_id in work.path)
            measures["predicts"][word] += (states[:, ACTION] > END).sum()
            measures["completes"][word] += (states[:, ACTION] <= END).sum()
            measures["reopens"][word] += (states[:, READ] < first_token).sum()
            measures["open_constituents"][word] = states[-1, DEPTH]
            measures["off_path"][word] += len(work.expanded) - on_path
            if work.reread_from is not None:
                reach = word - token_words[work.reread_from]
                measures["reach"][word] = max(measures["reach"][word], reach)
        for position, word in enumerate(scored_words(sentence)):
            if position in reading.past_budget:
                measures["gave_up"][word] = 1
    measures["steps"] = measures["predicts"] + measures["completes"]
    return measures
