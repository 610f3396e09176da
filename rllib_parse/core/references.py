"""Policies that need no model: greedy choice among candidates, and the references of learning to search."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from rllib_parse.core.metrics import summarise
from rllib_parse.core.packed import Rows
from rllib_parse.core.play import play
from rllib_parse.core.protocol import PackedEnv, Player
from rllib_parse.core.registry import family_of
from rllib_parse.utils.compiled import jit
from rllib_parse.utils.errors import DivergedError
from rllib_parse.utils.types import Results

# The probability that each reference takes a uniformly random action, in place of one of the oracle's best.
REFERENCE_NOISE = {"optimal": 0.0, "suboptimal": 0.25, "bad": 1.0}
BASELINE_NAMES = {"optimal": "oracle", "suboptimal": "suboptimal", "bad": "random"}  # Each one's in results.


def best_choices(scores: np.ndarray, candidates: Rows[np.ndarray]) -> np.ndarray:
    """Returns the choices, [states], that have the highest of `scores`, [candidates]. The first wins a tie.

    Raises:
        DivergedError: If a score is NaN, or a state's highest score is infinite.
    """
    choices, is_finite = _argmax_by_state(np.ascontiguousarray(scores), candidates.offsets)
    if not is_finite:
        raise DivergedError("the model's scores are not finite: training has diverged. Try a lower --lr")
    return choices


@jit(boundscheck=True)
def _argmax_by_state(scores: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, bool]:
    choices = np.zeros(len(offsets) - 1, np.int64)
    is_finite = True
    for state in range(len(choices)):
        state_scores = scores[offsets[state] : offsets[state + 1]]
        best_score = state_scores[0]
        for choice in range(1, len(state_scores)):
            if not state_scores[choice] <= best_score:  # Unlike `>`, this is true if either is NaN.
                is_finite &= not np.isnan(best_score)
                choices[state] = choice
                best_score = state_scores[choice]
        is_finite &= np.isfinite(best_score)
    return choices, is_finite


def reference_choices(
    reference: str,
    costs: np.ndarray,
    offsets: np.ndarray,
    preference: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Returns a reference policy's choice in each state, [states].

    Args:
        reference: `optimal`, `suboptimal` or `bad`.
        costs: [candidates]: the oracle's costs.
        offsets: [states + 1], which group the candidates by state.
        preference: [candidates]. Among the lowest costs, the highest preference wins.
        rng: Draws the reference's mistakes.
    """
    sizes = np.diff(offsets)
    is_random = rng.random(len(sizes)) < REFERENCE_NOISE[reference]
    return np.where(is_random, rng.integers(sizes), _cheapest_choices(costs, offsets, preference))


@jit(boundscheck=True)
def _cheapest_choices(costs: np.ndarray, offsets: np.ndarray, preference: np.ndarray) -> np.ndarray:
    choices = np.empty(len(offsets) - 1, np.int64)
    for state in range(len(choices)):
        best = offsets[state]
        for row in range(best + 1, offsets[state + 1]):
            if costs[row] < costs[best] or (costs[row] == costs[best] and preference[row] > preference[best]):
                best = row
        choices[state] = best - offsets[state]
    return choices


def reference_player(env: PackedEnv, reference: str, rng: np.random.Generator) -> Player:
    """Returns a player that follows a reference policy. Of equally cheap candidates it takes the first."""

    def choose(slots: np.ndarray) -> np.ndarray:
        costs = env.reference_costs(slots)
        offsets = env.observe(slots).candidates.offsets
        return reference_choices(reference, costs, offsets, np.zeros_like(costs), rng)

    return choose


def random_player(env: PackedEnv, rng: np.random.Generator) -> Player:
    """Returns a player that is uniform over the licensed actions. Unlike `bad`, it needs no oracle."""
    return lambda slots: rng.integers(env.observe(slots).candidates.sizes)


def reference_results(env: PackedEnv, references: Iterable[str] = BASELINE_NAMES) -> dict[str, Results]:
    """Plays the environment's split with each reference, and returns the summaries by `BASELINE_NAMES`."""
    metrics = family_of(type(env.task)).metrics
    results = {}
    for reference in references:
        name = BASELINE_NAMES[reference]
        make_player = partial(reference_player, reference=reference, rng=np.random.default_rng(0))
        results[name] = summarise(play(env, make_player, description=f"Playing the {name} baseline"), metrics)
    return results
