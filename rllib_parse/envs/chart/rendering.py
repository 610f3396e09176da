"""Describes the steps of a chart episode as text."""

import numpy as np

from rllib_parse.core.rendering import Step
from rllib_parse.envs.chart.kernels import stepping
from rllib_parse.envs.chart.kernels.edges import Action, Edge
from rllib_parse.envs.chart.packed import PackedChartEnv


def episode_steps(env: PackedChartEnv, slot: int) -> list[Step]:
    """Returns the action, the added edge and the reward of each step of a slot's episode.

    It replays the episode in a copy of the environment, so that ordinary stepping need keep no log.
    """
    sentence = env.playing(slot)
    grammar, words = sentence.grammar, sentence.words
    replay_env = env.variant()
    replay_env.restart_from(env, slot)
    replay_slots = np.zeros(1, np.int64)
    steps = []
    for choice in env.trajectory(slot).choices.tolist():
        _, edges_before, candidates, _ = stepping.view(replay_env.pool, 0)
        action = None
        if choice >= 0:
            action = Action.from_row(candidates[choice].tolist(), edges_before, grammar, words)
        [reward], _ = replay_env.step(replay_slots, np.array([choice]))
        _, edges_after, _, _ = stepping.view(replay_env.pool, 0)
        if len(edges_after) > len(edges_before):
            added = str(Edge.from_row(edges_after[len(edges_before)].tolist(), grammar, words))
        else:
            added = "(end of sentence)" if action else ""
        steps.append(Step(str(action or "masked action"), added, float(reward)))
    return steps
