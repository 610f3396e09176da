"""The reference policies of learning to search, which also serve as baselines for any `PackedEnv`."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from rllib_parse.core.play import play
from rllib_parse.core.protocol import PackedEnv, Player
from rllib_parse.core.registry import family_of
from rllib_parse.core.summary import summarise
from rllib_parse.utils.compiled import jit
from rllib_parse.utils.types import Results

# The probability that each reference takes a uniformly random action, in place of one of the oracle's best.
REFERENCE_NOISE = {"optimal": 0.0, "suboptimal": 0.25, "bad": 1.0}
BASELINE_NAMES = {"optimal": "oracle", "suboptimal": "suboptimal", "bad": "random"}  # Each one's in results.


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
