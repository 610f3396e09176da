"""A chart episode's steps, in words."""

import numpy as np

from rllib_parse.core.rendering import Step
from rllib_parse.envs.chart.kernels import stepping
from rllib_parse.envs.chart.kernels.edges import Action, Edge
from rllib_parse.envs.chart.packed import PackedChartEnv


def episode_steps(env: PackedChartEnv, slot: int) -> list[Step]:
    """Plays the slot's episode again on a copy, so that ordinary stepping need keep no log."""
    grammar, words = env.playing(slot).grammar, env.playing(slot).words
    copy, only = env.variant(), np.zeros(1, np.int64)
    copy.restart_from(env, slot)
    steps = []
    for choice in env.trajectory(slot).choices.tolist():
        _, before, candidates, _ = stepping.view(copy.pool, 0)
        action = Action.from_row(candidates[choice].tolist(), before, grammar, words) if choice >= 0 else None
        [reward], _ = copy.step(only, np.array([choice]))
        after = stepping.view(copy.pool, 0)[1]
        if len(after) > len(before):
            added = str(Edge.from_row(after[len(before)].tolist(), grammar, words))
        else:
            added = "(end of sentence)" if action else ""
        steps.append(Step(str(action or "masked action"), added, float(reward)))
    return steps
