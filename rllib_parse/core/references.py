"""The reference policies of learning to search. They need only the environment's protocol."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from rllib_parse.core.family import Results
from rllib_parse.core.play import play
from rllib_parse.core.protocol import PackedEnv, Player
from rllib_parse.core.registry import family_of
from rllib_parse.core.summary import summarise
from rllib_parse.utils.compiled import jit

# How often each reference takes an action at random, in place of one of the best.
REFERENCE_NOISE = {"optimal": 0.0, "suboptimal": 0.25, "bad": 1.0}
BASELINE_NAMES = {"optimal": "oracle", "suboptimal": "suboptimal", "bad": "random"}


def reference_choices(
    reference: str,
    costs: np.ndarray,
    offsets: np.ndarray,
    preference: np.ndarray,
    stream: np.random.Generator,
) -> np.ndarray:
    """[states]: the reference's choices. Among the lowest `costs`, it takes the highest `preference`."""
    sizes = np.diff(offsets)
    errs = stream.random(len(sizes)) < REFERENCE_NOISE[reference]
    return np.where(errs, stream.integers(sizes), _cheapest(costs, offsets, preference))


@jit(boundscheck=True)
def _cheapest(costs: np.ndarray, offsets: np.ndarray, preference: np.ndarray) -> np.ndarray:
    choices = np.empty(len(offsets) - 1, np.int64)
    for state in range(len(choices)):
        best = offsets[state]
        for row in range(best + 1, offsets[state + 1]):
            if costs[row] < costs[best] or (costs[row] == costs[best] and preference[row] > preference[best]):
                best = row
        choices[state] = best - offsets[state]
    return choices


def reference_player(env: PackedEnv, reference: str, stream: np.random.Generator) -> Player:
    def choose(slots: np.ndarray) -> np.ndarray:
        costs, offsets = env.reference_costs(slots), env.observe(slots).candidates.offsets
        return reference_choices(reference, costs, offsets, np.zeros_like(costs), stream)

    return choose


def random_player(env: PackedEnv, stream: np.random.Generator) -> Player:
    """Uniform over the licensed actions. Unlike the bad reference, it needs no oracle."""
    return lambda slots: stream.integers(env.observe(slots).candidates.sizes)


def reference_results(env: PackedEnv, references: Iterable[str] = BASELINE_NAMES) -> dict[str, Results]:
    """The optimal reference is the oracle, and the bad one is the random policy."""
    metrics, results = family_of(type(env.task)).metrics, {}
    for reference in references:
        name = BASELINE_NAMES[reference]
        make_player = partial(reference_player, reference=reference, stream=np.random.default_rng(0))
        results[name] = summarise(play(env, make_player, description=f"Playing the {name} baseline"), metrics)
    return results
