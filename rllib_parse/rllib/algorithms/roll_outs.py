"""The experience of DAgger and LOLS: roll-ins whose states are labelled with their actions' costs.

`SearchCollector` rolls in and labels. It needs no Ray, and asks the environment only for its reference costs
and for copies of its state.

A state that the agent already gets right adds little to the gradient, but takes as long to learn from as any
other. With `easy_share` below 1, the collector subsamples those states and importance-weights them, so that
the gradient stays unbiased. `SelectedStates` is a minibatch of the states that were kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from torch import Tensor

from rllib_parse.core.packed import Packed, Rows, offsets_of
from rllib_parse.core.protocol import PackedEnv, Status
from rllib_parse.core.references import best_choices, reference_choices, reference_player
from rllib_parse.nn.interface import Model
from rllib_parse.nn.policy import Actor
from rllib_parse.nn.transfer import upload
from rllib_parse.rllib.collector import Collector, CollectorSnapshot, Explore
from rllib_parse.rllib.experience import CostedFragment, step_count

HARD_MISTAKE_PROBABILITY = 0.1  # A state is always kept if a mistake in it is at least this likely.


class SearchSettings(NamedTuple):
    """How a `SearchCollector` labels states. The defaults are DAgger's."""

    reference: str  # The name of the reference policy.
    rolls_out: bool = False  # Whether the costs come from roll-outs, or else straight from the reference.
    beta: float = 1.0  # The probability that a state's roll-outs follow the reference, and not the model.
    max_actions: int = 0  # The most actions to roll out in a state.
    horizon: int = 0  # The most steps of a roll-out, or 0 for no limit.
    easy_share: float = 1.0  # The least probability with which a state is kept.


@dataclass(frozen=True)
class RollIn:
    """The roll-in policy, as an `Explore`. A call gives the greedy choices.

    `SearchCollector` replaces each of those by the reference's, with probability `reference_share`.
    """

    reference_share: float

    def __call__(
        self, scores: np.ndarray, candidates: Rows[np.ndarray], rng: np.random.Generator
    ) -> np.ndarray:
        return best_choices(scores, candidates)


class SearchCollector(Collector):
    """A collector whose fragments hold the cost of each candidate, and the weight of each step."""

    def __init__(
        self, env: PackedEnv, model: Model, size: int, rng: np.random.Generator, settings: SearchSettings
    ) -> None:
        super().__init__(env, model, size, rng)
        self.settings = settings
        # Roll-outs are played in a second environment, with a slot for each action that is tried.
        self.roll_out_env = env.variant()
        self.roll_out_actor = Actor(model, self.roll_out_env, size * settings.max_actions)
        self.roll_out_reference = reference_player(self.roll_out_env, settings.reference, rng)
        self._costs: list[list[np.ndarray]] = [[] for _ in range(size)]  # By slot, since its last fragment.
        self._weights: list[list[float]] = [[] for _ in range(size)]
        self._is_guided = np.zeros(size, bool)  # Whether the reference has taken a step of the episode.

    def choose(self, explore: Explore) -> np.ndarray:
        """Labels each slot's state, and returns the roll-in's next choices. `explore` must be a `RollIn`."""
        assert isinstance(explore, RollIn)
        settings = self.settings
        scores, observations = self.actor.scores(self.slots)
        candidates = observations.candidates
        oracle_costs = self.reference_costs()
        # The reference breaks ties by the model's scores, so it reaches the states that the model will.
        reference = reference_choices(settings.reference, oracle_costs, candidates.offsets, scores, self.rng)
        if settings.rolls_out:
            costs = self._roll_out_costs(scores, candidates, reference)
        elif settings.reference == "optimal":
            costs = oracle_costs
        else:  # A noisy reference reveals only its choice, so every other action costs 1.
            costs = np.ones_like(oracle_costs)
            costs[candidates.offsets[:-1] + reference] = 0
        self._record_labels(scores, costs, candidates)
        follows_reference = self.follows_reference(explore)
        self._is_guided |= follows_reference
        return np.where(follows_reference, reference, explore(scores, candidates, self.rng))

    def reference_costs(self) -> np.ndarray:
        """Returns the costs [candidates] of every slot's state, by which the reference chooses."""
        return self.env.reference_costs(self.slots)

    def follows_reference(self, roll_in: RollIn) -> np.ndarray:
        """Draws for each slot whether the reference takes its next step."""
        return self.rng.random(len(self.slots)) < roll_in.reference_share

    def _record_labels(self, scores: np.ndarray, costs: np.ndarray, candidates: Rows[np.ndarray]) -> None:
        """Adds the costs and the importance weight of each slot's state to its next fragment."""
        if self.settings.easy_share < 1:
            weights = sample_state_weights(scores, costs, candidates, self.settings.easy_share, self.rng)
        else:
            weights = np.ones(len(self.slots))
        row_ranges = pairwise(candidates.offsets.tolist())
        for slot, ((start, stop), weight) in enumerate(zip(row_ranges, weights.tolist(), strict=True)):
            self._costs[slot].append(costs[start:stop])
            self._weights[slot].append(weight)

    def _roll_out_costs(
        self, scores: np.ndarray, candidates: Rows[np.ndarray], reference: np.ndarray
    ) -> np.ndarray:
        """Returns costs [candidates]: the state's best roll-out return minus the action's, or NaN if untried.

        It tries the `reference` choice [states] and then the highest-scoring actions, up to `max_actions`. It
        tries nothing in a state that has only one action.
        """
        first_rows = candidates.offsets[:-1]
        state_of_row = candidates.group
        priority = scores.copy()
        priority[first_rows + reference] = np.inf
        order = np.lexsort((-priority, state_of_row))  # By state, and then by falling priority.
        rank_in_state = np.arange(len(order)) - first_rows[state_of_row]
        has_choice = candidates.sizes[state_of_row] > 1
        tried_rows = order[(rank_in_state < self.settings.max_actions) & has_choice]
        tried_states = state_of_row[tried_rows]
        for roll_out_slot, slot in enumerate(tried_states.tolist()):
            self.roll_out_env.copy_from(self.env, slot, roll_out_slot)
        # One draw serves all of a state's actions. Otherwise the costs would compare the two policies.
        uses_reference = self.rng.random(len(first_rows)) < self.settings.beta
        returns = np.full(len(scores), np.nan, np.float32)
        returns[tried_rows] = self._roll_out(
            tried_rows - first_rows[tried_states], uses_reference[tried_states]
        )
        best_returns = np.fmax.reduceat(returns, first_rows)
        return best_returns[state_of_row] - returns

    def _roll_out(self, choices: np.ndarray, uses_reference: np.ndarray) -> np.ndarray:
        """Returns the undiscounted return of each roll-out, to the episode's end or to the horizon.

        Each starts with its entry of `choices`, and then follows the reference or the greedy learned policy.
        """
        running = np.arange(len(choices))
        returns = np.zeros(len(choices))
        steps = 0
        self.roll_out_actor.memory.forget()
        while len(running):
            rewards, statuses = self.roll_out_env.step(running, choices)
            returns[running] += rewards
            steps += 1
            running = running[(statuses == Status.RUNNING) & (steps != self.settings.horizon)]
            choices = np.empty(len(running), np.int64)
            by_reference = uses_reference[running]
            if by_reference.any():
                choices[by_reference] = self.roll_out_reference(running[by_reference])
            if not by_reference.all():
                scores, observations = self.roll_out_actor.scores(running[~by_reference])
                choices[~by_reference] = best_choices(scores, observations.candidates)
        return returns

    def ended_metrics(self, slot: int) -> dict[str, float]:
        """Returns the episode's metrics, with `guided`, which keeps it out of the `train_*` figures."""
        guided = int(self._is_guided[slot])
        self._is_guided[slot] = False
        return super().ended_metrics(slot) | {"guided": guided}

    def cut(self, slot: int, terminated: bool) -> CostedFragment:  # type: ignore[override]
        costs = np.concatenate(self._costs[slot])
        weights = np.array(self._weights[slot], np.float32)
        self._costs[slot] = []
        self._weights[slot] = []
        return CostedFragment(*super().cut(slot, terminated), costs, weights)

    def snapshot(self, whole_episodes: bool) -> CollectorSnapshot:
        return super().snapshot(whole_episodes) | {"guided": self._is_guided.tolist()}

    def resume(self, snapshot: CollectorSnapshot) -> None:
        super().resume(snapshot)
        self._is_guided[:] = snapshot.get("guided", False)


def sample_state_weights(
    scores: np.ndarray,
    costs: np.ndarray,
    candidates: Rows[np.ndarray],
    easy_share: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Subsamples states, and returns their importance weights [states]: 1 / p if kept, and otherwise 0.

        p = clip(sqrt(P(mistake) / HARD_MISTAKE_PROBABILITY), easy_share, 1)

    P(mistake) is the probability that the softmax of the `scores` gives to actions with a cost above 0.
    """
    first_rows = candidates.offsets[:-1]
    max_scores = np.maximum.reduceat(scores, first_rows)
    exp_scores = np.exp(scores - np.repeat(max_scores, candidates.sizes))
    mistake_mass = np.add.reduceat(exp_scores * (costs > 0), first_rows)
    mistake_probabilities = mistake_mass / np.add.reduceat(exp_scores, first_rows)
    keep_probabilities = np.sqrt(mistake_probabilities / HARD_MISTAKE_PROBABILITY).clip(easy_share, 1)
    is_kept = rng.random(len(keep_probabilities)) < keep_probabilities
    return is_kept / keep_probabilities


class SelectedStates:
    """A minibatch of the states that have a weight above 0, on the model's device.

    If no state has, it holds one of weight 0, because every learner must take part in each gradient step.

    Attributes:
        step_count: The number of steps that the states were sampled from.
        batch: Their observations.
        costs: [candidates].
        weights: [states]: their importance weights.
    """

    def __init__(self, fragments: Sequence[CostedFragment], env: PackedEnv, model: Model) -> None:
        self.step_count = step_count(fragments)
        fragments = [fragment for fragment in fragments if fragment.weights.any()] or fragments[:1]
        observations = env.replay([fragment.trajectory for fragment in fragments])

        # A fragment's last state has no step, and so no weight or costs.
        has_step = np.ones(len(observations.states), bool)
        has_step[observations.states.offsets[1:] - 1] = False
        weights = np.zeros(len(has_step), np.float32)
        weights[has_step] = np.concatenate([fragment.weights for fragment in fragments])
        is_kept = weights > 0
        if not is_kept.any():
            is_kept[0] = True

        self.batch = model.tensors(_select_states(observations, is_kept))
        costs = np.concatenate([fragment.costs for fragment in fragments])
        is_cost_kept = np.repeat(is_kept[has_step], observations.candidates.sizes[has_step])
        tensors = upload({"costs": costs[is_cost_kept], "weights": weights[is_kept]}, model.device)
        self.costs: Tensor = tensors["costs"]
        self.weights: Tensor = tensors["weights"]


def _select_states(observations: Packed[np.ndarray], is_kept: np.ndarray) -> Packed[np.ndarray]:
    """Returns the observations with only the kept states and their candidates. The sequences stay whole."""
    states, candidates = observations.states, observations.candidates
    states_per_episode = np.bincount(states.group[is_kept])
    candidate_values = candidates.values.compress(np.repeat(is_kept, candidates.sizes), 0)
    return Packed(
        observations.sequences,
        Rows(states.values[is_kept], offsets_of(states_per_episode), states.columns),
        Rows(candidate_values, offsets_of(candidates.sizes[is_kept]), candidates.columns),
    )
