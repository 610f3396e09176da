"""The policies that need no training. Among equal actions, the searching ones take the oldest."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from rllib_parse.core.play import PlayerMaker, play
from rllib_parse.core.protocol import Player
from rllib_parse.core.summary import summarise
from rllib_parse.envs.chart.features.merits import MOST_CATEGORIES, MOST_WORDS, best_first_choices
from rllib_parse.envs.chart.features.odds import grammar_odds
from rllib_parse.envs.chart.grammar.grammar import Grammar
from rllib_parse.envs.chart.kernels import stepping
from rllib_parse.envs.chart.kernels.forest import Forest
from rllib_parse.envs.chart.kernels.lookahead import word_roles
from rllib_parse.envs.chart.kernels.textbook import (
    FITTED,
    LEFT_CORNER,
    LOOK_AHEAD,
    Summary,
    distances_and_lengths,
    textbook_choices,
)
from rllib_parse.envs.chart.measures import METRICS
from rllib_parse.envs.chart.packed import PackedChartEnv

SCAN_OR_OLDEST = 0
RANDOM_EPISODES = 1000
FILTERS = {"fitted": FITTED, "look-ahead": LOOK_AHEAD, "left-corner": LEFT_CORNER}


def _first_shortest(env: PackedChartEnv, slot: int, forest: Forest | None = None) -> int:
    choices = env.shortest_finish(slot, forest)[1]
    return choices[0] if len(choices) else SCAN_OR_OLDEST


def oracle(env: PackedChartEnv) -> Player:
    """Knows the whole sentence, and takes a shortest way."""
    return lambda slots: np.array([_first_shortest(env, slot) for slot in slots])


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


def textbook(env: PackedChartEnv, kind: int) -> Player:
    """`kind` says which of the textbook's filters it has."""

    def summary(grammar: Grammar) -> Summary:
        return Summary(word_roles(grammar), *distances_and_lengths(grammar.tables))

    return _planned(env, summary, lambda *arguments: textbook_choices(*arguments, kind))  # type: ignore[call-arg]


def best_first(env: PackedChartEnv) -> Player:
    return _planned(env, lambda grammar: grammar_odds(grammar.tables), best_first_choices)


def _planned(
    env: PackedChartEnv, prepare: Callable[[Grammar], object], plan: Callable[..., np.ndarray]
) -> Player:
    """Compiled code plays each episode through at once, and its choices are handed over a step at a time."""
    plans: list[Iterator[int]] = []
    shared = None if env.is_generated else prepare(env.grammar)

    def choose(slots: np.ndarray) -> np.ndarray:
        for own in map(env.playing, range(len(plans), slots.max() + 1)):
            choices = plan(env.pool, own.grammar.tables, own.symbols, shared or prepare(own.grammar))
            plans.append(iter(choices.tolist()))
        return np.array([next(plans[slot]) for slot in slots.tolist()])

    return choose


def _suits_best_first(env: PackedChartEnv) -> bool:
    return env.is_generated or (
        len(env.grammar.categories) <= MOST_CATEGORIES
        and all(len(env.task.examples[example].words) <= MOST_WORDS for example in env.examples)
    )


def random(env: PackedChartEnv, stream: np.random.Generator) -> Player:
    """Uniform over the licensed actions."""
    return lambda slots: stream.integers(env.action_counts(slots).sum(1))


def random_examples(env: PackedChartEnv) -> list[int]:
    """The split, repeated until the random policy's mean is steady. A generated one is slow enough once."""
    return list(env.examples) * (1 if env.is_generated else -(-RANDOM_EPISODES // len(env.examples)))


def baseline_results(
    env: PackedChartEnv, random_player: PlayerMaker[PackedChartEnv] | None = None
) -> dict[str, dict[str, Any]]:
    """All but the oracle and random play look for any parse, so a gold target has only those two.

    Generated grammars have no planner or prober, since those tell only what a hidden end costs.
    """
    makers: dict[str, PlayerMaker[PackedChartEnv]] = {"oracle": oracle}
    if env.options.target == "forest":
        makers |= {} if env.is_generated else {"planner": planner, "prober": prober}
        makers |= {"best-first": best_first} if _suits_best_first(env) else {}
        makers |= {name: partial(textbook, kind=kind) for name, kind in FILTERS.items()}
    results = {
        name: summarise(play(env, maker, description=f"Playing the {name} baseline"), METRICS)
        for name, maker in makers.items()
    }
    random_player = random_player or partial(random, stream=np.random.default_rng(0))
    episodes = play(env, random_player, random_examples(env), description="Playing at random")
    return results | {"random": summarise(episodes, METRICS)}
