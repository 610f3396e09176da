"""The reference policies of learning to search. They need only the environment's protocol."""

from functools import partial
from typing import Any

import numpy as np

from rllib_parse.envs.choices import best_choices
from rllib_parse.envs.protocol import PackedEnv, Rows
from rllib_parse.evaluation.play import Player, play, summarise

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
    groups: Rows[np.ndarray] = Rows(costs, offsets, ())
    errs = stream.random(len(groups.sizes)) < REFERENCE_NOISE[reference]
    is_best = costs == np.repeat(np.minimum.reduceat(costs, offsets[:-1]), groups.sizes)
    best = best_choices(np.where(is_best, preference, -np.inf), groups)
    return np.where(errs, stream.integers(groups.sizes), best)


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
