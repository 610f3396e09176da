"""Shows an episode as a table of actions, edges added and rewards."""

from typing import NamedTuple

import numpy as np

from rllib_parse.envs import core
from rllib_parse.envs.packed import PackedChartEnv
from rllib_parse.parsing.edges import Action, Edge


class Step(NamedTuple):
    action: str
    added: str
    reward: float


def episode_steps(env: PackedChartEnv, slot: int) -> list[Step]:
    """Plays the slot's episode again on a copy, so that ordinary stepping need keep no log."""
    words, copy, only = env.playing(slot).words, env.variant(), np.zeros(1, np.int64)
    copy.restart_from(env, slot)
    steps = []
    for choice in env.trajectory(slot).choices.tolist():
        _, before, candidates, _ = core.view(copy.pool, 0)
        action = (
            Action.from_row(candidates[choice].tolist(), before, env.grammar, words) if choice >= 0 else None
        )
        [reward], _ = copy.step(only, np.array([choice]))
        after = core.view(copy.pool, 0)[1]
        if len(after) > len(before):
            added = str(Edge.from_row(after[len(before)].tolist(), env.grammar, words))
        else:
            added = "(end of sentence)" if action else ""
        steps.append(Step(str(action or "masked action"), added, float(reward)))
    return steps


def as_table(steps: list[Step]) -> str:
    rows = [("", "action", "state", "reward")]
    rows += [
        (f"{number}.", step.action, step.added, f"{step.reward:.2f}") for number, step in enumerate(steps, 1)
    ]
    rows += [("", "return", "", f"{sum(step.reward for step in steps):.2f}")]
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    return "".join(
        f"{number:>{widths[0]}}  {action:<{widths[1]}}  {added:<{widths[2]}}  {reward:>{widths[3]}}\n"
        for number, action, added, reward in rows
    )
