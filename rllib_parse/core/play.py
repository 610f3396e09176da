"""Plays each example of a split to its end."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from rllib_parse.core.protocol import PackedEnv, Player, Status
from rllib_parse.utils.progress import waiting

EnvT = TypeVar("EnvT", bound=PackedEnv)
PlayerMaker = Callable[[EnvT], Player]
BATCH = 256


def _steps(env: PackedEnv, slots: np.ndarray, player: Player) -> Iterator[int]:
    """Plays the episodes to their ends, and yields how many took each step."""
    while len(slots):
        _, statuses = env.step(slots, player(slots))
        yield len(slots)
        slots = slots[statuses == Status.RUNNING]


def play_out(env: PackedEnv, slots: np.ndarray, player: Player) -> None:
    for _ in _steps(env, slots, player):
        pass


def play(
    env: EnvT,
    make_player: PlayerMaker[EnvT],
    examples: Sequence[int] | None = None,
    detailed: bool = True,
    description: str = "Playing sentences",
    amend: Callable[[list[dict[str, float]]], None] = lambda _: None,
) -> list[dict[str, float]]:
    """The metrics of one episode for each example, by default those of the environment's split.

    `amend` is given each batch's metrics, while its episodes still stand in the first slots.
    """
    examples = env.examples if examples is None else examples
    episodes: list[dict[str, float]] = []
    steps = 0
    with waiting(description, len(examples)) as update:
        for first in range(0, len(examples), BATCH):
            batch = examples[first : first + BATCH]
            for slot, example in enumerate(batch):
                env.reset(slot, example)
            for running in _steps(env, np.arange(len(batch)), make_player(env)):
                steps += running
                update(completed=first + len(batch) - running, description=f"{description}: {steps:,} steps")
            amend(played := [env.metrics(slot, detailed) for slot in range(len(batch))])
            episodes += played
    return episodes
