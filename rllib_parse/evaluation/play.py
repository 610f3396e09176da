"""Plays each sentence of a split to its end, and sums the results up."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rllib_parse.envs.protocol import PackedEnv, Status

# A player is made for one batch of episodes. It is given the slots that are still running.
Player = Callable[[np.ndarray], np.ndarray]
PlayerMaker = Callable[[Any], Player]
BATCH = 256
# What detailed metrics count: brackets for F1, or words for the attachment scores.
TALLIES = ("matched", "built", "gold", "tokens", "right_heads", "right_arcs")
ACCURACIES = ("f1", "uas", "las")


def play_out(env: PackedEnv, slots: np.ndarray, player: Player) -> None:
    while len(slots):
        _, statuses = env.step(slots, player(slots))
        slots = slots[statuses == Status.RUNNING]


def play(
    env: PackedEnv, make_player: PlayerMaker, examples: Sequence[int] | None = None, detailed: bool = True
) -> list[dict[str, float]]:
    """The metrics of one episode for each example, by default those of the environment's split."""
    examples = env.examples if examples is None else examples
    episodes = []
    for first in range(0, len(examples), BATCH):
        batch = examples[first : first + BATCH]
        for slot, example in enumerate(batch):
            env.reset(slot, example)
        play_out(env, np.arange(len(batch)), make_player(env))
        episodes += [env.metrics(slot, detailed) for slot in range(len(batch))]
    return episodes


def f1_of(matched: float, built: float, gold: float) -> float | None:
    return float(2 * matched / (built + gold)) if built + gold else None


def accuracies(tallies: Mapping[str, Any]) -> dict[str, float | None]:
    """From the episodes' `TALLIES`: F1 from 0 to 1, and where there are arcs, UAS and LAS as percentages."""
    totals = {name: sum(tallies[name]) for name in TALLIES}
    found = {"f1": f1_of(totals["matched"], totals["built"], totals["gold"])}
    for name, right in (("uas", "right_heads"), ("las", "right_arcs")) if totals["tokens"] else ():
        found[name] = float(100 * totals[right] / totals["tokens"]) if len(tallies[right]) else None
    return found


def summarise(episodes: Sequence[dict[str, float]]) -> dict[str, Any]:
    """Means over episodes, with accuracies over them all. What cannot be measured is None."""

    def measured(name: str) -> list[float]:
        return [episode[name] for episode in episodes if not math.isnan(episode.get(name, math.nan))]

    def over(name: str, statistic: Callable[[list[float]], Any] = np.mean) -> float | None:
        return float(statistic(values)) if (values := measured(name)) else None

    return {
        "episodes": len(episodes),
        **{name: over(name) for name in ("return", "steps", "optimal_return", "regret")},
        "regret_median": over("regret", np.median),
        "regret_p95": over("regret", lambda values: np.percentile(values, 95)),
        "unfinished": int(sum(measured("unfinished"))),
        "no_parse": len(episodes) - len(measured("optimal_return")),
        "masked_actions": int(sum(measured("masked_actions"))),
        **accuracies({name: measured(name) for name in TALLIES}),
        **{name: int(sum(measured(name))) for name in ("gave_up", "non_projective") if measured(name)},
    }
