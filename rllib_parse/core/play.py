"""Plays each example of a split to its end."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from rllib_parse.core.protocol import PackedEnv, Player, Status
from rllib_parse.utils.progress import tracked

EnvT = TypeVar("EnvT", bound=PackedEnv)
PlayerMaker = Callable[[EnvT], Player]
BATCH = 256


def play_out(env: PackedEnv, slots: np.ndarray, player: Player) -> None:
    while len(slots):
        _, statuses = env.step(slots, player(slots))
        slots = slots[statuses == Status.RUNNING]


def play(
    env: EnvT,
    make_player: PlayerMaker[EnvT],
    examples: Sequence[int] | None = None,
    detailed: bool = True,
    description: str = "Playing sentences",
) -> list[dict[str, float]]:
    """The metrics of one episode for each example, by default those of the environment's split."""
    examples = env.examples if examples is None else examples
    episodes = []
    for first in tracked(range(0, len(examples), BATCH), description):
        batch = examples[first : first + BATCH]
        for slot, example in enumerate(batch):
            env.reset(slot, example)
        play_out(env, np.arange(len(batch)), make_player(env))
        episodes += [env.metrics(slot, detailed) for slot in range(len(batch))]
    return episodes
