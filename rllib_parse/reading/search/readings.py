"""Has the searcher read sentences, and measures the work at each word."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rllib_parse.core.choices import best_choices
from rllib_parse.core.protocol import Status
from rllib_parse.data.stimuli import Stimulus
from rllib_parse.data.tree import Tree
from rllib_parse.envs.agenda.agenda import OFFERED
from rllib_parse.envs.agenda.packed import PackedAgendaEnv
from rllib_parse.envs.agenda.search import first_readings, path_to
from rllib_parse.envs.agenda.transitions import ACTION, DEPTH, END, READ
from rllib_parse.utils.progress import tracked

if TYPE_CHECKING:
    from rllib_parse.nn.policy import Policy

SEARCH_MEASURES = ("off_path", "reach", "belief_update", "syntactic_surprisal", "lm_surprisal")
BATCH = 32  # A long search holds tens of megabytes.


class TokenWork(NamedTuple):
    expanded: range  # The numbers of the states expanded since the token before was first read.
    path: list[int]  # The states that lead to the last of them.
    reread_from: int | None  # The first token that this path reads otherwise than the last token's did.


class Searched(NamedTuple):
    """One sentence as it was searched."""

    states: np.ndarray
    vectors: bytes
    given_up: list[int]
    tree: Tree | None

    def work(self) -> list[TokenWork]:
        """By token. The last one's includes the wrap-up."""
        stops, found, before = first_readings(self.states), [], [0]
        for first, last in pairwise([*stops[:-2], stops[-1]]):
            path = [0, *path_to(self.states, last)]
            parting = max(set(path) & set(before))
            reread = None if parting == first else int(self.states[parting, READ])
            found.append(TokenWork(range(first + 1, last + 1), before := path, reread))
        return found


def searched_in(env: PackedAgendaEnv, slot: int) -> Searched:
    search = env.search(slot)
    return Searched(
        search.states.copy(),
        env.playing(slot).vectors,
        search.tokens_past_budget(),
        env.tree(slot),
    )


def search_all(
    env: PackedAgendaEnv, policy: "Policy", sentences: Sequence[Sequence[str]], seed: Sequence[int] | None
) -> list[Searched]:
    """In the run's order, or with a seed, by draws from the learned one that all sentences share."""
    env = env.variant(order="learned") if seed else env
    # All at once, so that the language model's batches hold sentences of like length.
    contexts, readings = env.model.contexts(sentences), []
    # Only a learned order gains from a batch. A lone search takes over the memory of the one before.
    size = BATCH if env.options.order == "learned" else 1
    for first in tracked(range(0, len(sentences), size), "Reading sentences"):
        batch = sentences[first : first + size]
        for slot, tokens in enumerate(batch):
            env.reset_to_sentence(slot, tokens, contexts[first + slot])
        finish(env, policy, np.arange(len(batch)), seed)
        readings += [searched_in(env, slot) for slot in range(len(batch))]
    return readings


def finish(
    env: PackedAgendaEnv, policy: "Policy", slots: np.ndarray, seed: Sequence[int] | None = None
) -> None:
    if env.options.order != "learned":
        for slot in slots.tolist():
            env.finish_best_first(slot)
        return
    stream = np.random.default_rng(seed)
    while len(slots):
        observations = env.observe(slots)
        scores, offers = policy.model.infer(observations)[0], observations.candidates
        if seed:
            scores = (
                scores + stream.gumbel(size=OFFERED)[np.arange(len(offers)) - offers.offsets[offers.group]]
            )
        slots = slots[env.step(slots, best_choices(scores, offers))[1] == Status.RUNNING]


def search_measures(word_count: int, sentences: list[tuple[Stimulus, Searched]]) -> dict[str, np.ndarray]:
    """By word. Those that the search does not have are left out."""
    names = "steps", "predicts", "completes", "reopens", "open_constituents", "gave_up", "off_path", "reach"
    found = {name: np.zeros(word_count) for name in names}
    for (_, owners), reading in sentences:
        for token, (owner, (expanded, path, reread)) in enumerate(zip(owners, reading.work(), strict=True)):
            states = reading.states[expanded.start : expanded.stop]
            found["predicts"][owner] += (states[:, ACTION] > END).sum()
            found["completes"][owner] += (states[:, ACTION] <= END).sum()
            found["reopens"][owner] += (states[:, READ] < owners.index(owner)).sum()
            found["open_constituents"][owner] = states[-1, DEPTH]
            found["off_path"][owner] += len(expanded) - sum(number in expanded for number in path)
            found["reach"][owner] = max(
                found["reach"][owner], owner - owners[token if reread is None else reread]
            )
        found["gave_up"][np.array(owners)[reading.given_up]] = 1
    return found | {"steps": found["predicts"] + found["completes"]}
