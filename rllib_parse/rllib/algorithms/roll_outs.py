"""Learning to search: rolls in, and finds what each action would cost. It needs no Ray.

It asks the environment only for its reference costs and for copies of its state.

Learns mostly from the states that the agent may get wrong.

The others add little to the gradient, and cost as much. A few are drawn, and weighed up to stand for the
rest, so the gradient's mean is as it was.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from rllib_parse.core.choices import best_choices
from rllib_parse.core.packed import Packed, Rows, offsets_of
from rllib_parse.core.protocol import PackedEnv, Status
from rllib_parse.core.references import reference_choices, reference_player
from rllib_parse.nn.interface import Model
from rllib_parse.nn.policy import Actor
from rllib_parse.nn.transfer import upload
from rllib_parse.rllib.collector import Collector, Explore
from rllib_parse.rllib.experience import CostedFragment, step_count

HARD = 0.1  # A state is always kept if a mistake is at least this likely.


def drawn_weights(
    scores: np.ndarray,
    costs: np.ndarray,
    candidates: Rows[np.ndarray],
    least: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """[states]: zero, or the inverse of the chance of being kept, which is `least` or more."""
    first = candidates.offsets[:-1]
    odds = np.exp(scores - np.repeat(np.maximum.reduceat(scores, first), candidates.sizes))
    wrong = np.add.reduceat(odds * (costs > 0), first) / np.add.reduceat(odds, first)
    chances = np.sqrt(wrong / HARD).clip(least, 1)
    return (rng.random(len(chances)) < chances) / chances


class SelectedStates:
    """A minibatch of the states that have a weight. `weights` is [states], and `costs` [candidates]."""

    def __init__(self, fragments: Sequence[CostedFragment], env: PackedEnv, model: Model) -> None:
        self.step_count = step_count(fragments)  # Of those that the states were drawn from.
        # With none kept, one state of no weight stands in, since every learner must take each update.
        used = [one for one in fragments if one.weights.any()] or fragments[:1]
        observed = env.replay([one.trajectory for one in used])
        states, candidates = observed.states, observed.candidates
        has_step = np.ones(len(states), bool)
        has_step[states.offsets[1:] - 1] = False
        weights = np.zeros(len(states), np.float32)
        weights[has_step] = np.concatenate([one.weights for one in used])
        is_kept = weights > 0
        is_kept[0] |= not is_kept.any()
        kept_rows = candidates.values.compress(np.repeat(is_kept, candidates.sizes), 0)
        self.batch = model.tensors(
            Packed(
                observed.sequences,
                Rows(states.values[is_kept], offsets_of(np.bincount(states.group[is_kept])), states.columns),
                Rows(kept_rows, offsets_of(candidates.sizes[is_kept]), candidates.columns),
            )
        )
        costs = np.concatenate([one.costs for one in used])
        costs = costs[np.repeat(is_kept[has_step], candidates.sizes[has_step])]
        sent = upload({"costs": costs, "weights": weights[is_kept]}, model.device)
        self.costs: Tensor = sent["costs"]
        self.weights: Tensor = sent["weights"]


class Search(NamedTuple):
    reference: str
    rolls_out: bool  # If not, the reference's own costs are used.
    beta: float  # The chance that a state's roll-outs follow the reference.
    actions: int  # How many are tried in a state.
    horizon: int  # The most steps of a roll-out, or 0 for no limit.
    easy_share: float = 1.0  # See `drawn_weights`.


@dataclass(frozen=True)
class RollIn:
    """Greedy play, but for the share of steps that the reference takes."""

    reference_share: float

    def __call__(
        self, scores: np.ndarray, candidates: Rows[np.ndarray], _: np.random.Generator
    ) -> np.ndarray:
        return best_choices(scores, candidates)


class SearchCollector(Collector):
    def __init__(
        self, env: PackedEnv, model: Model, size: int, rng: np.random.Generator, search: Search
    ) -> None:
        super().__init__(env, model, size, rng)
        self.search, self.copies = search, env.variant()
        self.copy_actor = Actor(model, self.copies, size * search.actions)
        self.copy_reference = reference_player(self.copies, search.reference, rng)
        self._costs: list[list[np.ndarray]] = [[] for _ in range(size)]
        self._weights: list[list[float]] = [[] for _ in range(size)]
        self._guided = np.zeros(size, bool)  # Whether the reference has taken a step of the episode.

    def choose(self, explore: Explore) -> np.ndarray:
        assert isinstance(explore, RollIn)
        scores, observations = self.actor.scores(self.slots)
        candidates, exact = observations.candidates, self.env.reference_costs(self.slots)
        # Among equally good actions the reference takes the learner's favourite, as it will itself.
        advised = reference_choices(self.search.reference, exact, candidates.offsets, scores, self.rng)
        if self.search.rolls_out:
            costs = self._rolled_out_costs(scores, candidates, advised)
        elif self.search.reference == "optimal":
            costs = exact
        else:
            costs = np.ones_like(exact)
            costs[candidates.offsets[:-1] + advised] = 0
        weights = np.ones(len(self.slots))
        if self.search.easy_share < 1:
            weights = drawn_weights(scores, costs, candidates, self.search.easy_share, self.rng)
        for slot, ((first, stop), weight) in enumerate(
            zip(pairwise(candidates.offsets.tolist()), weights.tolist(), strict=True)
        ):
            self._costs[slot].append(costs[first:stop])
            self._weights[slot].append(weight)
        follows = self.rng.random(len(self.slots)) < explore.reference_share
        self._guided |= follows
        return np.where(follows, advised, explore(scores, candidates, self.rng))

    def _rolled_out_costs(
        self, scores: np.ndarray, candidates: Rows[np.ndarray], advised: np.ndarray
    ) -> np.ndarray:
        """Tries the reference's action and the learner's best, unless there is no choice."""
        first, sizes, state = candidates.offsets[:-1], candidates.sizes, candidates.group
        priority = scores.copy()
        priority[first + advised] = np.inf
        order = np.lexsort((-priority, state))
        tried = order[(np.arange(len(order)) - first[state] < self.search.actions) & (sizes[state] > 1)]
        for copy, slot in enumerate(state[tried].tolist()):
            self.copies.copy_from(self.env, slot, copy)
        # One draw serves all of a state's actions, or the costs would compare the two policies.
        by_reference = (self.rng.random(len(sizes)) < self.search.beta)[state[tried]]
        returns = np.full(len(scores), np.nan, np.float32)
        returns[tried] = self._roll_out(tried - first[state[tried]], by_reference)
        return np.fmax.reduceat(returns, first)[state] - returns

    def _roll_out(self, choices: np.ndarray, by_reference: np.ndarray) -> np.ndarray:
        """By copy, the return from its choice on."""
        slots, returns, steps = np.arange(len(choices)), np.zeros(len(choices)), 0
        self.copy_actor.memory.forget()
        while len(slots):
            rewards, statuses = self.copies.step(slots, choices)
            returns[slots] += rewards
            steps += 1
            slots = slots[(statuses == Status.RUNNING) & (steps != self.search.horizon)]
            choices, guided = np.empty(len(slots), np.int64), by_reference[slots]
            if guided.any():
                choices[guided] = self.copy_reference(slots[guided])
            if not guided.all():
                scores, observations = self.copy_actor.scores(slots[~guided])
                choices[~guided] = best_choices(scores, observations.candidates)
        return returns

    def ended_metrics(self, slot: int) -> dict[str, float]:
        guided, self._guided[slot] = int(self._guided[slot]), False
        return super().ended_metrics(slot) | {"guided": guided}

    def snapshot(self, whole_episodes: bool) -> dict[str, Any]:
        return super().snapshot(whole_episodes) | {"guided": self._guided.tolist()}

    def resume(self, snapshot: dict[str, Any]) -> None:
        super().resume(snapshot)
        self._guided[:] = snapshot.get("guided", False)

    def cut(self, slot: int, terminated: bool) -> CostedFragment:  # type: ignore[override]
        costs, self._costs[slot] = np.concatenate(self._costs[slot]), []
        weights, self._weights[slot] = np.array(self._weights[slot], np.float32), []
        return CostedFragment(*super().cut(slot, terminated), costs, weights)
