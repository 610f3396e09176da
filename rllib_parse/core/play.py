"""Plays episodes to their ends with a `Player`, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from rllib_parse.core.protocol import PackedEnv, Player, Status
from rllib_parse.utils.progress import waiting

EnvT = TypeVar("EnvT", bound=PackedEnv)
PlayerMaker = Callable[[EnvT], Player]  # Called for each batch, once its episodes have been reset.
BATCH = 256  # The number of episodes that are played at once.


def _step_until_ended(env: PackedEnv, slots: np.ndarray, player: Player) -> Iterator[int]:
    """Plays the slots' episodes to their ends, and yields the number of episodes that took each step."""
    while len(slots):
        _, statuses = env.step(slots, player(slots))
        yield len(slots)
        slots = slots[statuses == Status.RUNNING]


def play_out(env: PackedEnv, slots: np.ndarray, player: Player) -> None:
    """Plays the episodes in `slots` from their current states to their ends."""
    for _ in _step_until_ended(env, slots, player):
        pass


def play(
    env: EnvT,
    make_player: PlayerMaker[EnvT],
    examples: Sequence[int] | None = None,
    detailed: bool = True,
    description: str = "Playing sentences",
    amend: Callable[[list[dict[str, float]]], None] | None = None,
) -> list[dict[str, float]]:
    """Plays one episode on each example, and returns their metrics in order.

    Args:
        env: The environment, whose first `BATCH` slots are overwritten.
        make_player: Makes the player of each batch.
        examples: The examples' indices. By default they are those of the environment's split.
        detailed: Whether the metrics include the tallies of the family's scores.
        description: The label of the progress bar.
        amend: May change each batch's metrics in place, while its episodes are still in the first slots.
    """
    examples = env.examples if examples is None else examples
    episodes: list[dict[str, float]] = []
    steps = 0
    with waiting(description, len(examples)) as update:
        for start in range(0, len(examples), BATCH):
            batch = examples[start : start + BATCH]
            for slot, example in enumerate(batch):
                env.reset(slot, example)
            for running in _step_until_ended(env, np.arange(len(batch)), make_player(env)):
                steps += running
                update(completed=start + len(batch) - running, description=f"{description}: {steps:,} steps")
            batch_metrics = [env.metrics(slot, detailed) for slot in range(len(batch))]
            if amend:
                amend(batch_metrics)
            episodes += batch_metrics
    return episodes
