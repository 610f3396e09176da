"""The four policies that need no training. Among equal actions, the searching ones take the oldest."""

from functools import cache, partial
from typing import Any

import numpy as np

from rllib_parse.core.play import PlayerMaker, play
from rllib_parse.core.protocol import Player
from rllib_parse.core.summary import summarise
from rllib_parse.corpora.treebank.scores import METRICS
from rllib_parse.families.chart.kernels import stepping
from rllib_parse.families.chart.kernels.derivation import thinned
from rllib_parse.families.chart.kernels.forest import Forest
from rllib_parse.families.chart.packed import PackedChartEnv

SCAN_OR_OLDEST = 0
RANDOM_EPISODES = 1000


def _first_shortest(env: PackedChartEnv, slot: int, forest: Forest | None = None) -> int:
    choices = env.shortest_finish(slot, forest)[1]
    return choices[0] if len(choices) else SCAN_OR_OLDEST


def oracle(env: PackedChartEnv) -> Player:
    """Knows the whole sentence, and takes a shortest way."""
    return lambda slots: np.array([_first_shortest(env, slot) for slot in slots])


def quick_oracle(env: PackedChartEnv) -> Player:
    """As good as `oracle`. On a very ambiguous sentence, it keeps to one way from the start."""
    if env.options.target == "gold":
        return oracle(env)

    @cache
    def forest(slot: int) -> Forest:
        return thinned(env.playing(slot).forest, env.grammar, env.playing(slot).symbols)

    return lambda slots: np.array([_first_shortest(env, slot, forest(slot)) for slot in slots])


def planner(env: PackedChartEnv) -> Player:
    """Scans until it has seen the end, or as many words as the task allows, and then follows the oracle."""
    limit = env.task.word_limit

    def choose_one(slot: int, can_scan: int) -> int:
        reads_on = can_scan and len(stepping.view(env.pool, slot)[0]) != limit
        return SCAN_OR_OLDEST if reads_on else _first_shortest(env, slot)

    return lambda slots: np.array(list(map(choose_one, slots, env.action_counts(slots)[:, 0])))


def prober(env: PackedChartEnv) -> Player:
    """Finishes each prefix that parses, by a shortest way, and scans if the episode goes on."""

    @cache
    def prefix_forest(slot: int, length: int) -> Forest:
        return Forest(env.grammar, env.playing(slot).symbols[:length], env.options.max_forest)

    def choose_one(slot: int) -> int:
        words_read = len(stepping.view(env.pool, slot)[0])
        return _first_shortest(env, slot, prefix_forest(slot, words_read))

    return lambda slots: np.array([choose_one(slot) for slot in slots])


def random(env: PackedChartEnv, stream: np.random.Generator) -> Player:
    """Uniform over the licensed actions."""
    return lambda slots: stream.integers(env.action_counts(slots).sum(1))


def random_examples(env: PackedChartEnv) -> list[int]:
    """The split, repeated until the random policy's mean is steady."""
    return list(env.examples) * -(-RANDOM_EPISODES // len(env.examples))


def baseline_results(
    env: PackedChartEnv, random_player: PlayerMaker[PackedChartEnv] | None = None
) -> dict[str, dict[str, Any]]:
    """The planner and the prober search the forest, so a gold target has neither."""
    makers = (oracle,) if env.options.target == "gold" else (oracle, planner, prober)
    results = {
        maker.__name__: summarise(play(env, maker, description=f"Playing the {maker.__name__}"), METRICS)
        for maker in makers
    }
    random_player = random_player or partial(random, stream=np.random.default_rng(0))
    episodes = play(env, random_player, random_examples(env), description="Playing at random")
    return results | {"random": summarise(episodes, METRICS)}
