"""The reference policies of learning to search. They need only the environment's protocol."""

from functools import partial
from typing import Any

import numpy as np

from rllib_parse.envs.protocol import PackedEnv
from rllib_parse.evaluation.play import Player, play, summarise
from rllib_parse.parsing.compiled import checked

# How often each reference takes an action at random, in place of one of the best.
REFERENCE_NOISE = {"optimal": 0.0, "suboptimal": 0.25, "bad": 1.0}
BASELINE_NAMES = {"optimal": "oracle", "suboptimal": "suboptimal", "bad": "random"}


def advice(
    reference: str,
    costs: np.ndarray,
    offsets: np.ndarray,
    preference: np.ndarray,
    stream: np.random.Generator,
) -> np.ndarray:
    """By state, the reference's choice. Among the cheapest it takes the most preferred."""
    sizes = np.diff(offsets)
    errs = stream.random(len(sizes)) < REFERENCE_NOISE[reference]
    return np.where(errs, stream.integers(sizes), _cheapest(costs, offsets, preference))


@checked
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
        return advice(reference, costs, offsets, np.zeros_like(costs), stream)

    return choose


def reference_results(env: PackedEnv) -> dict[str, dict[str, Any]]:
    """The optimal reference is the oracle, and the bad one is the random policy."""
    return {
        name: summarise(play(env, partial(reference_player, reference=own, stream=np.random.default_rng(0))))
        for own, name in BASELINE_NAMES.items()
    }
